"""From the sections of a report and an author's choices to the document. Names are checked before any drawing."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from bench.reports import labels
from bench.reports.choices import Choices
from bench.reports.citations import bibliography
from bench.reports.columns import chosen_columns, known_columns
from bench.reports.document import Block, Document, Table, section
from bench.reports.view import View
from methods.errors import UserError, suggest

_IDENTITY = ("ranking", "ablation", "kind", "label", "method", "reference", "published_seeds")
_BESIDE_A_MEAN = ("", "_low", "_high", "_sd", "_uninformative", "_survives")

Section = Callable[[int, View], Iterable[Block | None]]
"""Gives the blocks for a view, from its position among all the views."""


class Selection:
    """The views with the author's names and rows. `shown` has those with any row left, by their position."""

    def __init__(self, views: Sequence[View], choices: Choices) -> None:
        self.choices = choices
        self._titles = _rename(views, choices)
        views = [replace(view, renames=choices.rename) for view in views]
        _require_rows(views, choices.shown_rows or ())
        narrowed = {position: view.showing(choices.shown_rows) for position, view in enumerate(views)}
        self.shown = {position: view for position, view in narrowed.items() if view.rows}
        for table in (choices, *choices.leading_tables.values()):
            _require_columns(views, table.columns or ())
            if table.rows and not any(view.showing(table.rows).rows for view in views):
                raise UserError(f"The rows {', '.join(table.rows)} are all references. Choose a method too.")

    def blocks(self, blocks_of: Section) -> list[Block]:
        return [
            replace(block, header=[self._titles.get(title, title) for title in block.header])
            if isinstance(block, Table)
            else block
            for number, (position, view) in enumerate(self.shown.items(), start=1)
            for block in section(blocks_of(position, view), number)
        ]

    def document(self, title: str, blocks: Sequence[Block], summary: Section, frame: pd.DataFrame) -> Document:
        cited = [row for view in self.shown.values() for row in view.rows]
        return Document(title, blocks, frame, partial(self.blocks, summary), partial(bibliography, cited))

    def narrowed(self, frame: pd.DataFrame) -> pd.DataFrame:
        """With the chosen columns alone, after those that say what a row is."""
        if self.choices.columns is None:
            return frame
        chosen = (column.key for view in self.shown.values() for column in chosen_columns(view, self.choices.columns))
        wanted = [*_IDENTITY, *(key + ending for key in chosen for ending in _BESIDE_A_MEAN)]
        return frame[[name for name in dict.fromkeys(wanted) if name in frame.columns]]


def _rename(views: Sequence[View], choices: Choices) -> dict[str, str]:
    """Renames the rows, and returns the new titles of columns by their old ones."""
    if not choices.rename:
        return {}
    titles = {"method": "Method"}
    for view in views:
        known = known_columns(view)
        titles |= {column.title.casefold(): column.title for column in known.values()}
        titles |= {name: column.title for name, column in known.items()}
    others = {name.casefold() for view in views for name in view.references} | titles.keys()
    names = _row_names(views)
    found = {old for view in views for old in labels.rename(view.rows, choices.rename)}
    for old in choices.rename:
        if old not in found and old.casefold() not in others:
            raise UserError(f"There is no row or column '{old}' to rename. {suggest(old, names)}")
    return {titles[old.casefold()]: new for old, new in choices.rename.items() if old.casefold() in titles}


def _require_rows(views: Sequence[View], names: Iterable[str]) -> None:
    for name in names:
        if not any(view.knows(name) for view in views):
            raise UserError(f"There is no row '{name}'. {suggest(name, _row_names(views))}")


def _require_columns(views: Sequence[View], names: Sequence[str]) -> None:
    known = {name for view in views for name in known_columns(view)} if names else set()
    for name in names:
        if name.casefold() not in known:
            figures = [each for each in known if ("." in each) == ("." in name)]
            raise UserError(f"These runs have no column '{name}'. {suggest(name, figures)}")


def _row_names(views: Sequence[View]) -> set[str]:
    return {name for view in views for name in (*(row.name for row in view.rows), *view.references)}
