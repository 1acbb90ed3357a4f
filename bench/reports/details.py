"""What follows a leaderboard: forgetting and the means in every format, and the rest where there is room."""

from collections.abc import Iterator
from dataclasses import replace

from bench.reports import metrics
from bench.reports.association import association_table
from bench.reports.caveats import NEAR_CHANCE, is_near_chance, marked
from bench.reports.cells import GAP, count_cell, number_cell
from bench.reports.choices import Choices
from bench.reports.document import Block, Bullets, Cell, Code, Heading, Table
from bench.reports.figures import cells, dots, forgetting, supernet
from bench.reports.lineup import Lineup
from bench.reports.sequences import sequence_blocks
from bench.reports.tables import means_table
from bench.reports.view import View


def blocks(view: View, choices: Choices, detailed: bool) -> Iterator[Block | None]:
    if view.runs[0].kind == "forget":
        yield from _sequence(view, choices)
    else:
        yield from _supernet(view, choices, detailed)
    if detailed:
        yield Heading("Cost", is_minor=True)
        if view.runs[0].kind != "forget":
            yield supernet.quality_against_cost(Lineup.of(view), view.headline, view.shown_references)
        yield means_table("cost", "Cost of a run.", view, metrics.COSTS, choices.model_copy(update={"spread": "none"}))


def _sequence(view: View, choices: Choices) -> Iterator[Block | None]:
    lineup = Lineup.of(view)
    yield from sequence_blocks(view.rows, choices.spread)
    yield from forgetting.accuracy_in_turn(lineup)
    yield forgetting.accuracy_by_overlap(lineup)
    yield forgetting.room_to_learn(lineup)


def _supernet(view: View, choices: Choices, detailed: bool) -> Iterator[Block | None]:
    lags, first = metrics.lags(view.runs), view.runs[0]
    falls = list(map(metrics.fall, lags))
    caption = (
        "Forgetting, in points: the fall in a just-trained architecture's accuracy so many steps later, "
        "that of one not trained at that step, and the mean drop from the peak."
    )
    shown = [*falls, *map(metrics.control_fall, lags if detailed else lags[-1:]), metrics.PEAK_DROP]
    trained = replace(view, rows=[row for row in view.rows if not row.trains_nothing])
    forgotten = [
        means_table("falls", caption, trained, [*shown, *[metrics.TRAIN_SECONDS] * (not detailed)], choices),
        association_table(view.rows, [*falls, metrics.PEAK_DROP]),
    ]
    # A detailed report opens with a figure of the first.
    means = dots.means_figure("means", view, view.baselines.metrics[1:] if detailed else view.baselines.metrics)
    if not detailed:
        yield from [*forgotten, _unknown_picks(view), means]
        # Rankers that train nothing are in a table for their cost.
        if len(view.rows) > 1 and any(row.trains_nothing for row in view.rows):
            yield supernet.quality_against_cost(Lineup.of(view), view.headline, view.shown_references)
        if first.settings.get("evaluation.score", "accuracy") != "accuracy":
            caption = "Tau of the same supernets by each plain score."
            yield means_table("scores", caption, view, metrics.OTHER_TAUS, choices)
        return
    lineup = Lineup.of(view)
    yield means
    yield Heading("The ranking in detail", is_minor=True)
    yield from supernet.tau_over_training(lineup)
    yield supernet.predicted_against_true(lineup)
    caption = "Other measures of the ranking, and tau by each of the three scores."
    yield means_table("measures", caption, view, [metrics.SPEARMAN, metrics.PRECISION, *metrics.OTHER_TAUS], choices)
    yield Heading("Forgetting", is_minor=True)
    yield from forgotten
    yield supernet.forgetting_over_training(lineup, lags)
    yield Heading("Picks", is_minor=True)
    yield _unknown_picks(view)
    yield cells.chosen_cells(lineup, metrics.pick_accuracy(first.data.name))
    keys = dict.fromkeys(key for run in view.runs for key in run.metrics)
    datasets = [key.removeprefix("regret_") for key in keys if key.startswith("regret_")]
    caption = "Test accuracy (%) of the pick on each data set, and its distance from the table's best."
    yield means_table("picks", caption, view, metrics.picks_on(datasets), choices)
    yield _runs_table(view)


def _unknown_picks(view: View) -> Bullets | None:
    """Where no table has its accuracy, the pick itself is the result."""
    accuracy = metrics.pick_accuracy(view.runs[0].data.name)
    picks = [
        [Code(row.name), f", seed {run.seed}, picked ", Code(run.selected)]
        for row in view.rows
        for run in row.finished
        if run.selected and run.metric(accuracy.key) is None
    ]
    return Bullets(picks) if picks else None


def _runs_table(view: View) -> Table | None:
    shown = [metrics.TAU, *metrics.TAU_BOUNDS, metrics.pick_accuracy(view.runs[0].data.name)]
    lines = [
        [
            Cell(marked(row.name, ["published"] * bool(run.published) + [NEAR_CHANCE] * is_near_chance(run))),
            count_cell(run.seed),
            *(number_cell(run.metric(metric.key), metric) for metric in shown),
            Cell(run.selected) if run.selected else GAP,
        ]
        for row in view.rows
        for run in row.finished
    ]
    header = ["Method", "Seed", *(metric.title for metric in shown), "Cell"]
    caption = "Each run: its tau with the 95% interval over architectures, and its pick."
    return Table(caption, header, lines, name="runs") if lines and view.runs[0].table else None
