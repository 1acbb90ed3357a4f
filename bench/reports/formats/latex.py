"""A whole LaTeX document, and each of its tables as a file for a paper to `\\input`."""

import re
import unicodedata
from collections.abc import Sequence

from bench.reports.document import Block, Bullets, Cell, Code, Document, Figure, Heading, Paragraph, Table, Text
from bench.reports.figures.canvas import WIDTH

IMAGE_SUFFIX = "pdf"
ROWS_ON_A_PAGE = 36
CHARACTERS_IN_A_COLUMN = 60
"""About what one column of a two-column paper holds, if the table shrinks by a tenth."""

_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,graphicx}
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}
\setlength{\belowcaptionskip}{1ex}
\raggedright
\begin{document}"""
_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"


def _greek(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    return name.capitalize() if letter.isupper() else name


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
    # In mathematics, since the daggers of text are bitmaps where cm-super is not installed.
    "†": r"$\dagger$",
    "‡": r"$\ddagger$",
    "–": "{--}",
    "—": "{---}",
    **{sign: f"$\\{name}$" for sign, name in zip("×≤≥↑↓", ["times", "le", "ge", "uparrow", "downarrow"], strict=True)},
    **{letter: f"$\\{_greek(letter)}$" for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"},
}
_MARGIN = re.compile(r" ± [\d.,]+")
_TYPESET = re.compile(r"[ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]")
"""What pdflatex can set in its default fonts."""


def render(document: Document) -> str:
    title = rf"{{\LARGE\bfseries {_escape(document.title)}\par}}"
    body = "\n\n".join([title, *filter(None, map(_block, document.blocks))])
    return f"{_PREAMBLE}\n{body}\n\\end{{document}}\n"


def table_files(document: Document) -> dict[str, str]:
    """By their names, which are those of their labels too."""
    needs = r"% Needs \usepackage{booktabs,graphicx}."
    tables = (block for block in document.blocks if isinstance(block, Table))
    return {table.name: f"{needs}\n{_table(table, _float_for(table), '[tbp]')}\n" for table in tables}


def _float_for(table: Table) -> str:
    """One that is too wide for a column spans the page. With one column, that changes nothing."""
    lines = [table.header, *([cell.text for cell in row] for row in (*table.rows, *table.references))]
    width = sum(max(map(len, texts)) + 2 for texts in zip(*lines, strict=True))
    return "table" if width <= CHARACTERS_IN_A_COLUMN else "table*"


def _block(block: Block) -> str:
    match block:
        case Heading(is_minor=True):
            return ""  # the floats would drift away from it
        case Heading():
            # Floats of one ranking must not drift among those of the next.
            return rf"\ifnum\value{{table}}>0 \clearpage\fi\section*{{{_escape(block.text)}}}"
        case Paragraph():
            return _text(block.text)
        case Bullets():
            return _environment("itemize", *(rf"\item {_text(item)}" for item in block.items))
        case Table():
            return _table(block, "table", "[!htbp]")
        case Figure():
            share = min(1, block.size[0] / WIDTH)
            graphic = (
                rf"\includegraphics[width={share:.2f}\linewidth,height=0.8\textheight,keepaspectratio]{{{block.name}}}"
            )
            return _float("figure", "[!htbp]", graphic, rf"\caption{{{_escape(block.caption)}}}")


def _table(table: Table, environment: str, placement: str) -> str:
    columns = "".join("r" if numeric else "l" for numeric in table.numeric)
    header = " & ".join(map(_escape, table.header)) + r" \\"
    margins = [_margin(column) for column in zip(*table.rows, strict=True)]
    lines = [" & ".join(map(_cell, row, margins)) + r" \\" for row in table.rows]
    references = [
        " & ".join([rf"\emph{{{_cell(row[0])}}}", *map(_cell, row[1:], margins[1:])]) + r" \\"
        for row in table.references
    ]
    pages = []
    for start in range(0, len(lines), ROWS_ON_A_PAGE):
        body = lines[start : start + ROWS_ON_A_PAGE] + ([r"\midrule", *references] if references else [])
        grid = _environment(
            "tabular", r"\toprule", header, r"\midrule", *body, r"\bottomrule", argument=f"{{{columns}}}"
        )
        caption = "Continued." if start else _escape(table.caption)
        label = [] if start else [rf"\label{{tab:{table.name}}}"]
        sized = [r"\smallskip\small\setlength{\tabcolsep}{5pt}", f"{_FIT}{{%\n{grid}}}"]
        pages.append(_float(environment, placement, rf"\caption{{{caption}}}", *label, *sized))
    return "\n\n".join(pages)


def _float(name: str, placement: str, *lines: str) -> str:
    return _environment(name, r"\centering", *lines, argument=placement)


def _environment(name: str, *lines: str, argument: str = "") -> str:
    return "\n".join([rf"\begin{{{name}}}{argument}", *lines, rf"\end{{{name}}}"])


def _margin(column: Sequence[Cell]) -> str:
    """The first ± of a column of numbers, with its digits."""
    return next((found[0] for cell in column if cell.value is not None and (found := _MARGIN.search(cell.text))), "")


def _cell(cell: Cell, margin: str = "") -> str:
    """A number without a ± leaves room for its column's `margin`, so that the means stand in line."""
    text, mark = (cell.text[:-2], _escape(cell.text[-1])) if cell.text.endswith((" †", " ‡")) else (cell.text, "")
    text = _escape(text) if cell.value is None else _escape(text).replace("-", "$-$")
    text = rf"\textbf{{{text}}}" if cell.strong else text
    if mark:
        raised = rf"\textsuperscript{{{mark}}}"
        return text + (raised if cell.value is None else rf"\rlap{{{raised}}}")
    is_bare = margin and cell.value is not None and " " not in cell.text
    return rf"{text}\phantom{{{_escape(margin)}}}" if is_bare else text


def _text(text: Text) -> str:
    return "".join(_code(piece) if isinstance(piece, Code) else _escape(piece) for piece in text)


def _code(text: str) -> str:
    """A long path may break after a slash."""
    return r"\texttt{" + _escape(text).replace("/", r"/\allowbreak{}") + "}"


def _escape(text: str) -> str:
    escaped = "".join(_character(character) for character in re.sub(r"\s+", " ", text))
    return re.sub("-(?=-)", "-{}", escaped)


def _character(character: str) -> str:
    if character in _REPLACEMENTS:
        return _REPLACEMENTS[character]
    return character if _TYPESET.match(character) else f"(U+{ord(character):04X})"
