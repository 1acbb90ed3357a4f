"""The leaderboard's metrics and reference rows, for predictions that come from anyone's code."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.data.table import load_table
from bench.experiments.listed import read_listed
from bench.measuring.ranking import Metrics, mean_pick_metrics, rank_metrics
from bench.measuring.references import reference_rows
from bench.reports import metrics, notes
from bench.reports.caveats import equal_size_column
from bench.reports.document import Block, Bullets, Code, Document, Table, Text
from bench.reports.prediction_files import Reading, read_predictions
from bench.reports.tables import reference_lines
from bench.runs.record import TableRecord
from bench.spaces.registry import DEFAULT, load_space
from bench.spaces.table import Table as GroundTruth
from methods.errors import UserError

LABEL = "predictions"


@dataclass(frozen=True)
class Assessment:
    """`picks` share the highest score. `unmatched` counts the cells that the table lacks, and `last` those at -inf."""

    dataset: str
    table: GroundTruth
    measured: Metrics
    references: dict[str, Metrics]
    picks: list[str]
    unmatched: int
    last: int

    def frame(self) -> pd.DataFrame:
        rows = {LABEL: self.measured, **self.references}
        return pd.DataFrame([{"label": label, "reference": label != LABEL, **values} for label, values in rows.items()])

    def summary(self) -> dict[str, Any]:
        about = {
            "dataset": self.dataset,
            "table": self.table.summary(),
            "unmatched": self.unmatched,
            "tied_picks": len(self.picks),
        }
        return {
            **self.measured,
            "selected": self.picks[0],
            **about,
            "ranked_last": self.last,
            "references": self.references,
        }

    def document(self) -> Document:
        shown = [
            metrics.TAU,
            *metrics.TAU_BOUNDS,
            metrics.SPEARMAN,
            metrics.TOP_TAU,
            *equal_size_column([self.measured]),
        ]
        count = f"{self.measured['architectures']:,}"
        remarks: list[Text] = [["The highest score is that of ", Code(self.picks[0]), "."]]
        if len(self.picks) > 1:
            remarks.append(
                [f"{len(self.picks):,} architectures share that score, and the pick's figures are their mean."]
            )
        remarks += notes.few_architectures(int(self.measured["architectures"] or 0))
        if self.last:
            remarks.append([f"Architectures ranked last, for minus infinity or no score: {self.last:,}."])
        if self.unmatched:
            remarks.append([f"Left out, because the table lacks them: {self.unmatched:,} architectures."])
        if (self.measured["kendall_tau_high"] or 0) < 0:
            remarks.append(["Tau is negative. A higher score must mean better: if these are losses, negate them."])
        blocks: list[Block] = [
            notes.table_note(TableRecord.model_validate(self.table.summary()), self.table.space.name, self.dataset),
            self._table(f"Ranking of {count} architectures, with tau's 95% interval.", [*shown, metrics.PRECISION]),
            self._table("Test accuracy (%) and regret of the pick.", metrics.picks_on(list(self.table.test))),
            Bullets(remarks),
        ]
        return Document(
            f"Predictions for {metrics.DATASET_TITLES.get(self.dataset, self.dataset)}", blocks, self.frame()
        )

    def _table(self, caption: str, shown: list[metrics.Metric]) -> Table:
        own, references = (reference_lines(rows, shown) for rows in ({LABEL: self.measured}, self.references))
        return Table(caption, ["Ranker", *(metric.title for metric in shown)], own, references)


def score(
    source: Any,
    dataset: str = "cifar10",
    table: str = "auto",
    *,
    encoding: str | None = None,
    arch_column: str | None = None,
    score_column: str | None = None,
    missing_last: bool = False,
    space: str = DEFAULT,
    only: str | Path | None = None,
) -> pd.DataFrame:
    """The metrics of the predictions in the first row, then the reference rows on the same architectures.

    `source` is a file's path, or a DataFrame, Series, array, list or dictionary. The other arguments are the options
    of `oglbench score`.
    """
    reading = Reading(dataset, encoding, arch_column, score_column, missing_last, load_space(space))
    return assess(source, reading, table, only).frame()


def assess(source: Any, reading: Reading, table: str = "auto", only: str | Path | None = None) -> Assessment:
    predictions, dataset = read_predictions(source, reading), reading.dataset
    if only is not None:
        listed = read_listed(Path(only).expanduser(), reading.space, "--only")
        if lacking := [cell for cell in listed if cell not in predictions]:
            raise UserError(
                f"{len(lacking):,} of the {len(listed):,} architectures in {only} have no score, such as "
                f"{reading.space.format(lacking[0])}. Score them too, or leave them out of the list."
            )
        predictions = {cell: predictions[cell] for cell in listed}
    truth = load_table(dataset, table, reading.space)
    # Your own images are named by their path, and their table by the short name of its only data set.
    name = dataset if dataset in truth.test else next(iter(truth.test))
    cells = sorted(predictions.keys() & set(truth.known(name)))
    if len(cells) < 2:
        raise UserError(
            f"A ranking needs two architectures, and the table '{truth.name}' holds {len(cells)} of the "
            f"{len(predictions):,} given. Score more architectures, or check --dataset and --table."
        )
    scores = np.array([predictions[cell] for cell in cells])
    picks = [cells[at] for at in np.flatnonzero(scores == scores.max())]
    measured = rank_metrics(scores, truth.at(truth.test[name], cells), truth.live_sizes(cells))
    measured |= mean_pick_metrics({each: truth.at(column, picks) for each, column in truth.test.items()}, truth)
    strings = list(map(reading.space.format, picks))
    unmatched, last = len(predictions) - len(cells), int(np.isneginf(scores).sum())
    return Assessment(name, truth, measured, reference_rows(cells, truth, name), strings, unmatched, last)
