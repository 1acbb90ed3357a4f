"""The short table for a terminal."""

from collections.abc import Iterator
from dataclasses import replace

from bench.reports import notes
from bench.reports.choices import Choices
from bench.reports.columns import SEEDS, chosen_columns
from bench.reports.document import Block, Bullets, Paragraph
from bench.reports.lineup import Lineup
from bench.reports.tables import rows_table
from bench.reports.view import View

MOST_ROWS = 12


def short_table(view: View, choices: Choices) -> Iterator[Block | None]:
    """Rows that the author chose are all shown. A row's baseline is never left out for want of room."""
    headline, *others = view.baselines.metrics
    compared = [
        partner
        for partner, comparison in view.comparisons.items()
        if any(comparison.differences[headline].get(row) for row in view.rows)
    ]
    usual = [SEEDS, headline.key, *(f"{headline.key}_vs_{partner}" for partner in compared)]
    usual += [metric.key for metric in others[:1] if len(compared) < 2]
    rows = view.rows if choices.shown_rows else Lineup.of(view).few(MOST_ROWS)
    shown = replace(view, rows=rows)
    plain = choices.model_copy(update={"bold": False, "caption": None})
    yield rows_table("", "", shown, chosen_columns(view, choices.columns or usual), plain)
    if len(rows) < len(view.rows):
        yield Paragraph([f"These are {len(rows)} of the {len(view.rows)} rows."])
    # Any failure is told, since the exit status says that there was one.
    remarks = [*notes.row_notes(rows, []), *notes.failures(view.rows)]
    yield Bullets(remarks) if remarks else None
    yield notes.truth_note(view.runs[0])
