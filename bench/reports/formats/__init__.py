"""One document, written in four formats."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from bench.files import atomic_file, write_text
from bench.reports.document import Document, Figure
from bench.reports.figures.canvas import image
from bench.reports.formats import html, latex, markdown, spreadsheet
from methods.errors import UserError, suggest


@dataclass(frozen=True)
class Format:
    """`image_suffix` is that of any figure files beside the text. A `detailed` format has room for everything."""

    render: Callable[[Document], str]
    suffix: str
    image_suffix: str | None = None
    detailed: bool = False


FORMATS = {
    "md": Format(markdown.render, "md", markdown.IMAGE_SUFFIX),
    "csv": Format(spreadsheet.render, "csv"),
    "latex": Format(latex.render, "tex", latex.IMAGE_SUFFIX, detailed=True),
    "html": Format(html.render, "html", detailed=True),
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


def write(document: Document, format: Format, out: Path, stem: str) -> str:
    """Write the document and its figures directly into `out`, and return its text."""
    text = format.render(document)
    try:
        for block in document.blocks:
            if format.image_suffix and isinstance(block, Figure):
                with atomic_file(out / f"{block.name}.{format.image_suffix}") as file:
                    file.write(image(block, format.image_suffix))
        write_text(out / f"{stem}.{format.suffix}", text)
    except OSError as error:
        raise UserError(f"Cannot write to {out}: {error.strerror}. Free some space, or name another --out.") from error
    return text
