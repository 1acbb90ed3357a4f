"""A first line by which a LaTeX or BibTeX file shows that nobody has edited it since a report wrote it."""

from bench.files import digest


def sealed(text: str) -> str:
    return f"% Written by oglbench report, which replaces this file unless it has been edited. {digest(text)}\n{text}"


def is_intact(content: bytes) -> bool:
    # Git may have changed the line endings.
    text = content.decode(errors="replace").replace("\r\n", "\n")
    return text == sealed(text.partition("\n")[2])
