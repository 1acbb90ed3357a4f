"""Ablations: what each combination of the varied settings does, against the bare sampler and against the default."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from bench.reports import formats, notes
from bench.reports.comparison import Comparison
from bench.reports.document import Block, Bullets, Document, section
from bench.reports.figures import dots
from bench.reports.frames import comparison_record, row_record, with_settings
from bench.reports.metrics import TRAIN_SECONDS, compared_metrics
from bench.reports.records import Run, load_runs
from bench.reports.rows import Row, commonest, group_rows, group_runs, label_rows, shared_settings, spell
from bench.reports.tables import differences_table, main_table
from methods.errors import UserError, suggest

MOST_KEYS_IN_EVERY_LABEL = 3


@dataclass(frozen=True)
class Ablation:
    """Rows whose shared settings differ in nothing but the varied keys."""

    rows: list[Row]
    usual_settings: list[str]
    baselines: Comparison
    defaults: Comparison


def effects(folders: Sequence[Path], varied: Sequence[str], defaults: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """A row for each method and combination of the `varied` keys, with its means and differences.

    `defaults` gives the value that each key has when it is not varied. A key that it lacks takes its commonest value,
    which is the centre of an ablation of one factor at a time; a full grid has none.
    """
    return _frame(_ablations(load_runs(folders).runs, varied, defaults or {}))


def write_effects(
    folders: Sequence[Path], varied: Sequence[str], out: Path, defaults: Mapping[str, Any] | None = None
) -> str:
    """Write `effects.md`, `effects.csv` and the plots into `out`, and return the Markdown."""
    document = effects_document(folders, varied, defaults)
    formats.write(document, formats.FORMATS["csv"], Path(out), "effects", remember=True)
    return formats.write(document, formats.FORMATS["md"], Path(out), "effects", remember=True)


def effects_document(
    folders: Sequence[Path], varied: Sequence[str] | None = None, defaults: Mapping[str, Any] | None = None
) -> Document:
    """Without `varied`, every setting that has several values among the runs counts as varied."""
    loaded = load_runs(folders)
    if varied is None:
        spelled = {(key, spell(value)) for run in loaded.runs for key, value in run.settings.items()}
        varied = sorted(key for key, count in Counter(key for key, _ in spelled).items() if count > 1)
    ablations = _ablations(loaded.runs, varied, defaults or {})
    distinguishing = notes.distinguishing_keys([ablation.rows[0].runs[0] for ablation in ablations])
    blocks: list[Block] = []
    for number, ablation in enumerate(ablations, start=1):
        blocks += section(_section(ablation, distinguishing), number)
    return Document("Effects", blocks + notes.left_out(loaded), _frame(ablations))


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
    usual_settings = label_rows(rows, defaults, always=varied if len(varied) <= MOST_KEYS_IN_EVERY_LABEL else ())
    by_method = defaultdict(list)
    for row in rows:
        by_method[row.method].append(row)
    baselines: dict[Row, Row] = {}
    centres: dict[Row, Row] = {}
    for method_rows in by_method.values():
        centre = {key: _default(key, method_rows, defaults) for key in varied if key in method_rows[0].settings}
        # The default comes first, and the others follow in the order in which their keys were named.
        method_rows.sort(key=partial(_place, centre=centre))
        central = [row for row in method_rows if not _departures(row, centre)]
        for row in method_rows:
            bare = [] if row.method == row.sampler else by_method.get(row.sampler, [])
            if alike := [other for other in bare if not row.disagreements(other)]:
                baselines[row] = max(alike, key=row.builds_on)
            if central and row not in central:
                centres[row] = min(central, key=row.disagreements)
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


def _frame(ablations: Sequence[Ablation]) -> pd.DataFrame:
    records = [
        {"ablation": number, "kind": row.runs[0].kind}
        | row_record(row)
        | comparison_record(row, ablation.baselines, "baseline")
        | comparison_record(row, ablation.defaults, "default")
        for number, ablation in enumerate(ablations, start=1)
        for row in ablation.rows
    ]
    return with_settings(records, [row.settings for ablation in ablations for row in ablation.rows])


def _section(ablation: Ablation, distinguishing: Collection[str]) -> Iterator[Block | None]:
    rows, metrics = ablation.rows, ablation.baselines.metrics
    runs = [run for row in rows for run in row.runs]
    yield notes.heading(runs)
    yield notes.protocol_note(rows, distinguishing)
    yield notes.truth_note(runs[0])
    yield main_table("Each combination of settings.", rows, [*metrics, TRAIN_SECONDS], {})
    if remarks := notes.row_notes(rows, ablation.usual_settings):
        yield Bullets(remarks)
    yield differences_table(ablation.baselines, "baseline")
    yield differences_table(ablation.defaults, "default")
    yield dots.means_figure("effects-means", rows, metrics, {})
    yield dots.differences_figure("effects-vs-baseline", ablation.baselines, "baseline")
    yield dots.differences_figure("effects-vs-default", ablation.defaults, "default")
