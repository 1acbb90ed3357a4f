"""Ablations: what each combination of the varied settings does, against the bare sampler and against the default."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from bench.reports import notes
from bench.reports.authoring import Selection
from bench.reports.choices import Choices
from bench.reports.comparison import Comparison
from bench.reports.document import Block, Bullets, Document
from bench.reports.figures import dots
from bench.reports.frames import comparison_record, row_record, with_settings
from bench.reports.labels import label_rows
from bench.reports.metrics import TRAIN_SECONDS, compared_metrics
from bench.reports.nearness import Candidates
from bench.reports.publish import publish, summarise
from bench.reports.records import Run, load_runs
from bench.reports.rows import Row, commonest, group_rows, group_runs, shared_settings, spell, varying_keys
from bench.reports.summary import short_table
from bench.reports.tables import differences_table, leading_tables
from bench.reports.view import View
from methods.errors import UserError, suggest


@dataclass(frozen=True)
class Ablation:
    """Rows whose shared settings differ in nothing but the varied keys."""

    rows: list[Row]
    usual_settings: list[str]
    baselines: Comparison
    defaults: Comparison

    @property
    def view(self) -> View:
        return View(self.rows, {"baseline": self.baselines, "default": self.defaults})


def effects(folders: Sequence[Path], varied: Sequence[str], defaults: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """A row for each method and combination of the `varied` keys, with its means and differences.

    `defaults` gives the value that each key has when it is not varied. A key that it lacks takes its commonest value,
    which is the centre of an ablation of one factor at a time; a full grid has none.
    """
    return _frame(ablation.view for ablation in _ablations(load_runs(folders).runs, varied, defaults or {}))


def write_effects(
    folders: Sequence[Path], varied: Sequence[str], out: Path, defaults: Mapping[str, Any] | None = None
) -> str:
    """Write `effects.md`, `effects.csv` and the plots into `out`, and return the short table for a terminal."""
    document = effects_document(folders, varied, defaults)
    publish(document, out, "csv", remember=True)
    return summarise(document, out, remember=True)


def effects_document(
    folders: Sequence[Path],
    varied: Sequence[str] | None = None,
    defaults: Mapping[str, Any] | None = None,
    choices: Choices | None = None,
) -> Document:
    """Without `varied`, every setting that has several values among the runs counts as varied."""
    choices = choices or Choices()
    if choices.baseline or choices.published:
        raise UserError(
            "Effects are compared with the ablation's own bare sampler. Leave out --baseline and --published."
        )
    loaded = load_runs(folders)
    ablations = _ablations(loaded.runs, varying_keys(loaded.runs) if varied is None else varied, defaults or {})
    selection = Selection([ablation.view for ablation in ablations], choices)
    distinguishing = notes.distinguishing_keys([ablation.rows[0].runs[0] for ablation in ablations])

    def summary(_: int, view: View) -> Iterator[Block | None]:
        yield notes.heading(view.runs)
        yield from short_table(view, choices)

    def whole(position: int, view: View) -> Iterator[Block | None]:
        yield notes.heading(view.runs)
        yield notes.protocol_note(view.rows, distinguishing)
        yield notes.truth_note(view.runs[0])
        yield from _section(view, ablations[position].usual_settings, choices)

    blocks = selection.blocks(whole) + notes.left_out(loaded)
    return selection.document("Effects", blocks, summary, selection.narrowed(_frame(selection.shown.values())))


def _ablations(runs: Sequence[Run], varied: Sequence[str], defaults: Mapping[str, Any]) -> list[Ablation]:
    known = {key for run in runs for key in run.settings}
    for key in varied:
        if key not in known:
            raise UserError(f"None of these runs has the setting '{key}'. {suggest(key, known)}")

    def identity(run: Run) -> Any:
        fixed = {key: value for key, value in shared_settings(run).items() if key not in varied}
        # The digest of the data may follow its size. Means against different tables are never listed together.
        data = run.data.name if "data.size" in varied else run.data.digest
        return [run.kind != "rank", run.is_tuning, data, run.table and run.table.digest, fixed]

    return [_ablation(group, varied, defaults) for group in group_runs(runs, identity)]


def _ablation(runs: list[Run], varied: Sequence[str], defaults: Mapping[str, Any]) -> Ablation:
    rows, metrics = group_rows(runs), compared_metrics(runs)
    usual_settings = label_rows(rows, defaults, varied)
    by_method = defaultdict(list)
    for row in rows:
        by_method[row.method].append(row)
    baselines: dict[Row, Row] = {}
    centres: dict[Row, Row] = {}
    for method, method_rows in sorted(by_method.items()):
        centre = {key: _default(key, method_rows, defaults) for key in varied if key in method_rows[0].settings}
        # The default comes first, and the others follow in the order in which their keys were named.
        method_rows.sort(key=partial(_place, centre=centre))
        plainer = method_rows[0].plainer_method(by_method)
        bare = Candidates([] if method == plainer else by_method.get(plainer, []))
        central = Candidates([row for row in method_rows if not _departures(row, centre)])
        for row in method_rows:
            if partner := bare.best(row, among=bare.disagreements(row) == 0):
                baselines[row] = partner
            if row not in central and (partner := central.best(row, central.disagreements(row))):
                centres[row] = partner
    rows = [row for method in sorted(by_method) for row in by_method[method]]
    return Ablation(rows, usual_settings, Comparison(baselines, metrics), Comparison(centres, metrics))


def _default(key: str, rows: Sequence[Row], defaults: Mapping[str, Any]) -> str | None:
    return spell(defaults[key]) if key in defaults else commonest(spell(row.settings.get(key)) for row in rows)


def _departures(row: Row, centre: Mapping[str, str | None]) -> list[int]:
    """The positions of the keys in which the row is not at its default."""
    return [position for position, (key, value) in enumerate(centre.items()) if spell(row.settings.get(key)) != value]


def _place(row: Row, centre: Mapping[str, str | None]) -> tuple[int, list[int], list[tuple[float, str]]]:
    departures, values = _departures(row, centre), map(row.settings.get, centre)
    in_order = [(value, "") if isinstance(value, int | float) else (0, spell(value)) for value in values]
    return len(departures), departures, in_order


def _frame(views: Iterable[View]) -> pd.DataFrame:
    numbered = [(number, view, row) for number, view in enumerate(views, start=1) for row in view.rows]
    records = [
        {"ablation": number, "kind": row.runs[0].kind}
        | row_record(row)
        | comparison_record(row, view.baselines, "baseline")
        | comparison_record(row, view.comparisons["default"], "default")
        for number, view, row in numbered
    ]
    return with_settings(records, [row.settings for _, _, row in numbered])


def _section(view: View, usual_settings: Sequence[str], choices: Choices) -> Iterator[Block | None]:
    metrics = view.baselines.metrics
    yield from leading_tables("settings", view, [*metrics, TRAIN_SECONDS], choices, "Each combination of settings.")
    if remarks := [*notes.row_notes(view.rows, usual_settings), *notes.failures(view.rows)]:
        yield Bullets(remarks)
    for partner in view.comparisons:
        yield differences_table(view, partner)
    yield dots.means_figure("effects-means", view, metrics)
    for partner in view.comparisons:
        yield dots.differences_figure(f"effects-vs-{partner}", view, partner)
