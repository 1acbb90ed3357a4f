"""A whole LaTeX document whose booktabs tables can be pasted into a paper."""

import re

from bench.reports.document import Block, Bullets, Cell, Code, Document, Figure, Heading, Paragraph, Table, Text

IMAGE_SUFFIX = "pdf"
ROWS_ON_A_PAGE = 36

_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,graphicx}
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}
\setlength{\belowcaptionskip}{1ex}
\raggedright
\begin{document}"""
_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"
_REPLACEMENTS = {
    **{character: "\\" + character for character in "&%#_{}"},
    **{character: "{" + character + "}" for character in "[]*"},
    "$": r"{\char36}",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\`{}",
    "±": r"$\pm$",
    "†": r"\dag{}",
}
_TYPESET = re.compile(r"[ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]")
"""What pdflatex can set in its default fonts."""


def render(document: Document) -> str:
    title = rf"{{\LARGE\bfseries {_escape(document.title)}\par}}"
    body = "\n\n".join([title, *map(_block, document.blocks)])
    return f"{_PREAMBLE}\n{body}\n\\end{{document}}\n"


def _block(block: Block) -> str:
    match block:
        case Heading():
            # Floats of one ranking must not drift among those of the next.
            return rf"\ifnum\value{{table}}>0 \clearpage\fi\section*{{{_escape(block.text)}}}"
        case Paragraph():
            return _text(block.text)
        case Bullets():
            return _environment("itemize", *(rf"\item {_text(item)}" for item in block.items))
        case Table():
            return _table(block)
        case Figure():
            graphic = rf"\includegraphics[width=\linewidth,height=0.8\textheight,keepaspectratio]{{{block.name}}}"
            return _float("figure", graphic, rf"\caption{{{_escape(block.caption)}}}")


def _table(table: Table) -> str:
    columns = "".join("r" if numeric else "l" for numeric in table.numeric)
    header = " & ".join(map(_escape, table.header)) + r" \\"
    lines = [" & ".join(map(_cell, row)) + r" \\" for row in table.rows]
    references = [" & ".join([rf"\emph{{{_cell(row[0])}}}", *map(_cell, row[1:])]) + r" \\" for row in table.references]
    pages = []
    for start in range(0, len(lines), ROWS_ON_A_PAGE):
        body = lines[start : start + ROWS_ON_A_PAGE] + ([r"\midrule", *references] if references else [])
        grid = _environment(
            "tabular", r"\toprule", header, r"\midrule", *body, r"\bottomrule", argument=f"{{{columns}}}"
        )
        caption = "Continued." if start else _escape(table.caption)
        pages.append(_float("table", rf"\caption{{{caption}}}", f"{_FIT}{{%\n{grid}}}"))
    return "\n\n".join(pages)


def _float(name: str, *lines: str) -> str:
    return _environment(name, r"\centering", *lines, argument="[!htbp]")


def _environment(name: str, *lines: str, argument: str = "") -> str:
    return "\n".join([rf"\begin{{{name}}}{argument}", *lines, rf"\end{{{name}}}"])


def _cell(cell: Cell) -> str:
    text = _escape(cell.text) if cell.value is None else _escape(cell.text).replace("-", "$-$")
    return rf"\textbf{{{text}}}" if cell.strong else text


def _text(text: Text) -> str:
    return "".join(rf"\texttt{{{_escape(piece)}}}" if isinstance(piece, Code) else _escape(piece) for piece in text)


def _escape(text: str) -> str:
    escaped = "".join(_character(character) for character in re.sub(r"\s+", " ", text))
    return re.sub("-(?=-)", "-{}", escaped)


def _character(character: str) -> str:
    if character in _REPLACEMENTS:
        return _REPLACEMENTS[character]
    return character if _TYPESET.match(character) else f"(U+{ord(character):04X})"
