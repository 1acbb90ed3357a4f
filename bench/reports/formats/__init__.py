"""One document, written in four formats."""

import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from bench.outputs import Outputs, endings
from bench.reports.document import Document, Figure
from bench.reports.figures.canvas import image
from bench.reports.formats import html, latex, markdown, spreadsheet
from methods.errors import UserError, suggest


@dataclass(frozen=True)
class Format:
    """`image_suffix` is that of any figure files beside the text. A `detailed` format has room for everything."""

    render: Callable[[Document], str]
    suffix: str
    signature: bytes
    """A pattern that is found in every report of this format."""
    image_suffix: str | None = None
    detailed: bool = False


_HEADING = rb"(Ranking|Forgetting in sequence) on "
FORMATS = {
    "md": Format(markdown.render, "md", rb"\A# \w+\s+## " + _HEADING, markdown.IMAGE_SUFFIX),
    "csv": Format(spreadsheet.render, "csv", rb"\A(ranking|ablation),kind,"),
    "latex": Format(latex.render, "tex", rb"\\section\*?\{" + _HEADING, latex.IMAGE_SUFFIX, detailed=True),
    "html": Format(html.render, "html", rb"<h2[^>]*>" + _HEADING, detailed=True),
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


def write(document: Document, format: Format, out: Path, stem: str, *, remember: bool = False) -> str:
    """Write the document and its figures directly into `out`, and return its text.

    Where that would replace a file of the user's, all their names get an ending. `remember` is that of `Outputs`.
    """
    outputs = Outputs(out, remember=remember)
    try:
        for ending in endings():
            blocks = [
                replace(each, name=each.name + ending) if isinstance(each, Figure) else each for each in document.blocks
            ]
            drawn = [each for each in blocks if isinstance(each, Figure) and format.image_suffix]
            figures = {f"{figure.name}.{format.image_suffix}": figure for figure in drawn}
            if _may_write(outputs, name := f"{stem}{ending}.{format.suffix}", figures, format):
                break
        if ending:
            log = logging.getLogger(__name__)
            log.warning("The report is saved as %s, to spare a file there that ogl-bench did not write.", out / name)
        text = format.render(replace(document, blocks=blocks))
        for file, figure in figures.items():
            outputs.write(file, image(figure, str(format.image_suffix)))
        outputs.write(name, text.encode())
    except OSError as error:
        raise UserError(f"Cannot write to {out}: {error.strerror}. Free some space, or name another --out.") from error
    return text


def _may_write(outputs: Outputs, name: str, figures: Mapping[str, Figure], format: Format) -> bool:
    if not outputs.may_write(name, lambda content: re.search(format.signature, content) is not None):
        return False
    earlier = path.read_bytes() if (path := outputs.folder / name).exists() else b""
    # A figure is ours if the report that we are replacing shows it.
    shown = {file for file, figure in figures.items() if figure.name.encode() in earlier or outputs.is_as_written(file)}
    return all(outputs.may_write(file, lambda _: True) if file in shown else outputs.is_free(file) for file in figures)
