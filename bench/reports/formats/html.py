"""One page that needs no network and no other file."""

from base64 import b64encode

from jinja2 import Environment, PackageLoader, StrictUndefined

from bench.reports.document import Document, Figure, Heading
from bench.reports.figures.canvas import WIDTH, image


def render(document: Document) -> str:
    environment = Environment(
        loader=PackageLoader("bench.reports", "formats"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    page = environment.get_template("page.html")
    sections = [block for block in document.blocks if isinstance(block, Heading) and not block.is_minor]
    return page.render(
        document=document, sections=sections, wide=WIDTH, kind=lambda piece: type(piece).__name__, embed=_embed
    )


def _embed(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + b64encode(image(figure, "svg")).decode()
