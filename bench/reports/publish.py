"""The leaderboard as a document: compact in Markdown, and with every table and figure in LaTeX and HTML."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from bench.reports import formats, metrics, notes
from bench.reports.association import association_table
from bench.reports.caveats import NEAR_CHANCE, is_near_chance, marked
from bench.reports.document import Block, Bullets, Cell, Code, Document, Table, Text, section
from bench.reports.figures import cells, dots, forgetting, supernet
from bench.reports.leaderboard import leaderboard_frame
from bench.reports.rankings import DEFAULT_BASELINE, Ranking, rank
from bench.reports.records import load_runs
from bench.reports.sequences import sequence_blocks
from bench.reports.tables import GAP, count_cell, differences_table, main_table, means_table, number_cell


def write_report(
    folders: Sequence[Path], out: Path, format: str = "md", baseline: str | None = None, *, remember: bool = False
) -> str:
    """Write `leaderboard.<ext>` and its figures into `out`, and return its text."""
    return publish(report_document(folders, format, baseline), out, format, remember=remember)


def publish(document: Document, out: Path | None, format: str, *, remember: bool = False) -> str:
    """The document's text, which is also saved, with its figures, if there is an `out`."""
    chosen = formats.find_format(format)
    if out is None:
        return formats.render(document, chosen)
    return formats.write(document, chosen, Path(out), document.title.lower(), remember=remember)


def report_document(folders: Sequence[Path], format: str = "md", baseline: str | None = None) -> Document:
    detailed = formats.find_format(format).detailed
    loaded = load_runs(folders)
    rankings = rank(loaded.runs, baseline)
    distinguishing = notes.distinguishing_keys([ranking.first for ranking in rankings])
    blocks: list[Block] = []
    for number, ranking in enumerate(rankings, start=1):
        blocks += section(_section(ranking, distinguishing, detailed), number)
    blocks += notes.left_out(loaded, sum(run.is_tuning for run in loaded.runs))
    return Document("Leaderboard", blocks, leaderboard_frame(rankings))


def _section(ranking: Ranking, distinguishing: Collection[str], detailed: bool) -> Iterator[Block | None]:
    yield notes.heading(ranking.runs)
    yield notes.protocol_note(ranking.rows, distinguishing)
    yield notes.truth_note(ranking.first)
    yield _leaders(ranking)
    yield Bullets([_verdict(ranking), *_uncompared(ranking), *notes.row_notes(ranking.rows, ranking.usual_settings)])
    yield differences_table(ranking.baselines, "baseline")
    yield from _sequence_blocks(ranking) if ranking.first.kind == "forget" else _supernet_blocks(ranking, detailed)
    if detailed:
        yield means_table("Cost of a run, as means over seeds.", ranking.rows, metrics.COSTS, intervals=False)


def _leaders(ranking: Ranking) -> Table:
    run = ranking.first
    if run.kind == "forget":
        caption = "Fall in accuracy from the end of a cell's own turn to the end, and final accuracy."
        shown = [metrics.FORGETTING, metrics.FINAL_ACCURACY, metrics.TRAIN_SECONDS]
    elif run.table is None:
        caption, shown = "Validation accuracy of the pick, with the supernet's weights.", [metrics.INHERITED_ACCURACY]
    else:
        counts = sorted({round(count) for row in ranking.rows for count in row.values("architectures").values()})
        scope = f" on {' or '.join(f'{count:,}' for count in counts)} architectures" if counts else ""
        caption = f"Kendall tau{scope}, the forward passes of training, and the pick's test accuracy."
        shown = [
            metrics.TAU,
            metrics.PASSES,
            metrics.TOP_TAU,
            metrics.EQUAL_SIZE_TAU,
            metrics.pick_accuracy(run.data.name),
        ]
    return main_table(caption, ranking.rows, shown, ranking.references, ranking.winner)


def _verdict(ranking: Ranking) -> Text:
    if ranking.winner is None:
        return [f"No winner: {ranking.objection}."]
    merit = "forgets less" if ranking.first.kind == "forget" else "has a higher tau"
    return ["Winner: ", Code(ranking.winner.label), f" {merit} than every other method, at 95% confidence."]


def _uncompared(ranking: Ranking) -> list[Text]:
    """A note on the rows that are neither compared with a baseline nor serve as one."""
    compared = {*ranking.baselines.against, *ranking.baselines.against.values()}
    labels = [row.label for row in ranking.rows if row not in compared and row.method != DEFAULT_BASELINE]
    note = ["No baseline among these runs for ", Code(", ".join(labels)), ". Name one with ", Code("--baseline"), "."]
    return [note] if labels and len(ranking.rows) > 1 else []


def _supernet_blocks(ranking: Ranking, detailed: bool) -> Iterator[Block | None]:
    rows, references, lags = ranking.rows, ranking.references, metrics.lags(ranking.runs)
    yield means_table(
        "Forgetting, in points: the fall in a just-trained architecture's accuracy so many steps later, "
        "that of one not trained at that step, and the mean drop from the peak.",
        rows,
        [
            *map(metrics.fall, lags),
            *map(metrics.control_fall, lags if detailed else lags[-1:]),
            metrics.PEAK_DROP,
            metrics.TRAIN_SECONDS,
        ],
    )
    yield association_table(rows, [*map(metrics.fall, lags), metrics.PEAK_DROP])
    accuracy = metrics.pick_accuracy(ranking.first.data.name)
    # Where no table has its accuracy, the pick itself is the result.
    picks = [(row, run) for row in rows for run in row.finished if run.selected and run.metric(accuracy.key) is None]
    if picks:
        yield Bullets([[Code(row.label), f", seed {run.seed}, picked ", Code(run.selected)] for row, run in picks])
    yield dots.means_figure("means", rows, ranking.baselines.metrics, references)
    if not detailed:
        if ranking.first.settings.get("evaluation.score", "accuracy") != "accuracy":
            yield means_table("Tau of the same supernets by each plain score.", rows, list(metrics.OTHER_TAUS))
        return
    yield supernet.tau_over_training(rows)
    yield supernet.forgetting_over_training(rows, lags)
    yield supernet.predicted_against_true(rows)
    yield supernet.quality_against_cost(rows, ranking.headline, references)
    yield cells.chosen_cells(rows, accuracy)
    others = [metrics.SPEARMAN, metrics.PRECISION, *metrics.OTHER_TAUS]
    yield means_table("Other measures of the ranking, and tau by each of the three scores.", rows, others, references)
    datasets = dict.fromkeys(
        key.removeprefix("regret_") for run in ranking.runs for key in run.metrics if key.startswith("regret_")
    )
    caption = "Test accuracy (%) of the pick on each data set, and its distance from the table's best."
    yield means_table(caption, rows, metrics.picks_on(list(datasets)), references)
    yield _runs_table(ranking)


def _runs_table(ranking: Ranking) -> Table | None:
    pick = metrics.pick_accuracy(ranking.first.data.name)
    shown = [metrics.TAU, *metrics.TAU_BOUNDS, pick]
    lines = [
        [Cell(marked(row.label, [NEAR_CHANCE] * is_near_chance(run))), count_cell(run.seed)]
        + [number_cell(run.metric(metric.key), metric) for metric in shown]
        + [Cell(run.selected) if run.selected else GAP]
        for row in ranking.rows
        for run in row.finished
    ]
    header = ["Method", "Seed", *(metric.title for metric in shown), "Cell"]
    caption = "Each run: its tau with the 95% interval over architectures, and its pick."
    return Table(caption, header, lines) if lines and ranking.first.table else None


def _sequence_blocks(ranking: Ranking) -> Iterator[Block | None]:
    yield from sequence_blocks(ranking.rows)
    yield from forgetting.accuracy_in_turn(ranking.rows)
    yield forgetting.accuracy_by_overlap(ranking.rows)
    yield forgetting.room_to_learn(ranking.rows)
