"""One document, written in five formats."""

import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from bench.outputs import Outputs, endings
from bench.reports.document import Document, Figure
from bench.reports.figures.canvas import image
from bench.reports.formats import html, latex, markdown, seal, spreadsheet
from methods.errors import UserError, suggest

TABLES = "tables"
"""The folder of the LaTeX tables, each in a file of its own."""


@dataclass(frozen=True)
class Format:
    """`image_suffix` is that of any figure files beside the text. A `detailed` format has room for everything."""

    render: Callable[[Document], str]
    suffix: str
    is_report: Callable[[bytes], bool]
    """Whether a file's content is that of an earlier report."""
    image_suffix: str | None = None
    detailed: bool = False


class Written(NamedTuple):
    file: Path
    text: str


def _holding(pattern: bytes) -> Callable[[bytes], bool]:
    return lambda content: re.search(pattern, content) is not None


_HEADING = rb"(Ranking|Forgetting in sequence) on "
FORMATS = {
    "md": Format(markdown.render, "md", _holding(rb"\A# \w+\s+## " + _HEADING), markdown.IMAGE_SUFFIX),
    "csv": Format(spreadsheet.render, "csv", _holding(rb"\A(ranking|ablation),kind,")),
    "latex": Format(latex.render, "tex", _holding(rb"\\section\*?\{" + _HEADING), latex.IMAGE_SUFFIX, detailed=True),
    "html": Format(html.render, "html", _holding(rb"<h2[^>]*>" + _HEADING), detailed=True),
    "bib": Format(lambda document: seal.sealed(document.bibliography()), "bib", seal.is_intact),
}


def find_format(name: str) -> Format:
    if name.lower() not in FORMATS:
        raise UserError(f"There is no format '{name}'. {suggest(name, FORMATS)}")
    return FORMATS[name.lower()]


def render(document: Document, format: Format) -> str:
    """The text alone, without the figures that would need files beside it."""
    if format.image_suffix:
        document = replace(document, blocks=[block for block in document.blocks if not isinstance(block, Figure)])
    return format.render(document)


def write(document: Document, format: Format, out: Path, *, remember: bool = False) -> Written:
    """Write the document and its figures directly into `out`. LaTeX also gets its BibTeX, and a file for each table.

    Where that would replace a file of the user's, the new one's name gets an ending. `remember` is that of `Outputs`.
    """
    try:
        written = _write_with_figures(document, format, Outputs(out, remember=remember))
        if format is FORMATS["latex"]:
            _write_with_figures(document, FORMATS["bib"], Outputs(out, remember=remember))
            tables = Outputs(out / TABLES, remember=False)
            for stem, text in latex.table_files(document).items():
                names = (f"{stem}{ending}.tex" for ending in endings())
                name = next(name for name in names if tables.may_write(name, seal.is_intact))
                _tell_if_renamed(tables.folder / name, stem)
                tables.write(name, seal.sealed(text).encode())
    except OSError as error:
        raise UserError(f"Cannot write to {out}: {error.strerror}. Free some space, or name another --out.") from error
    return written


def _write_with_figures(document: Document, format: Format, outputs: Outputs) -> Written:
    stem = document.title.lower()
    for ending in endings():
        blocks = [
            replace(each, name=each.name + ending) if isinstance(each, Figure) else each for each in document.blocks
        ]
        drawn = [each for each in blocks if isinstance(each, Figure) and format.image_suffix]
        figures = {f"{figure.name}.{format.image_suffix}": figure for figure in drawn}
        if _may_write(outputs, name := f"{stem}{ending}.{format.suffix}", figures, format):
            break
    _tell_if_renamed(outputs.folder / name, stem)
    text = format.render(replace(document, blocks=blocks))
    for file, figure in figures.items():
        outputs.write(file, image(figure, str(format.image_suffix)))
    outputs.write(name, text.encode())
    return Written(outputs.folder / name, text)


def _tell_if_renamed(file: Path, stem: str) -> None:
    if file.stem != stem:
        log = logging.getLogger(__name__)
        log.warning("The report is saved as %s, to spare a file there that you wrote or edited.", file)


def _may_write(outputs: Outputs, name: str, figures: Mapping[str, Figure], format: Format) -> bool:
    if not outputs.may_write(name, format.is_report):
        return False
    earlier = path.read_bytes() if (path := outputs.folder / name).exists() else b""
    # A figure is ours if the report that we are replacing shows it.
    shown = {file for file, figure in figures.items() if figure.name.encode() in earlier or outputs.is_as_written(file)}
    return all(outputs.may_write(file, lambda _: True) if file in shown else outputs.is_free(file) for file in figures)
