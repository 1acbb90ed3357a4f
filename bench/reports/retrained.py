"""A pick that was retrained gives its search a further metric: the test error on each data set."""

import shlex
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from bench.reports import metrics
from bench.reports.document import Code, Text
from bench.reports.protocols import without_rounding
from bench.reports.records import Run, Runs
from bench.reports.rows import group_runs, spell
from bench.reports.view import View

MOST_COMMANDS = 6


def with_retrained(loaded: Runs) -> Runs:
    """Recipes are never averaged. Of several for one space and data set, the one with the most steps counts."""
    runs, left_out = loaded.runs, dict(loaded.damaged)
    for alike in group_runs(loaded.retrained, lambda run: [run.space_name, run.data.digest]):
        *others, kept = sorted(group_runs(alike, _recipe), key=lambda same: (same[0].metric("steps"), len(same)))
        reason = f"it has another recipe than {kept[0].folder.name}"
        left_out |= {run.folder: reason for same in others for run in same}
        by_pick = {same[0].selected: same for same in group_runs(kept, lambda run: run.selected)}
        found = (run.space_name == kept[0].space_name and by_pick.get(run.selected) for run in runs)
        runs = [_with_error(run, own) if own else run for run, own in zip(runs, list(found), strict=True)]
    return replace(loaded, runs=runs, damaged=left_out)


def _recipe(run: Run) -> object:
    return without_rounding(run.comparable_settings)


def _with_error(search: Run, retrainings: list[Run]) -> Run:
    first = retrainings[0]
    error = fmean(100 - (run.metric("test_accuracy") or 0) for run in retrainings)
    length = "train.epochs" if first.settings.get("train.steps") is None else "train.steps"
    recipe = " ".join(
        f"{key}={spell(first.settings.get(key))}" for key in (length, "network.channels", "network.cells")
    )
    added = {"metrics": search.metrics | {metrics.retrained_error(first.data.name).key: error}}
    return search.model_copy(update=added | {"recipes": search.recipes | {first.data.name: recipe}})


def caption(view: View) -> str:
    recipes = dict.fromkeys(recipe for run in view.runs for recipe in run.recipes.values())
    return f"Test error of each method's picks, retrained alone with {' or '.join(recipes)}."


def commands(view: View) -> list[Text]:
    """For the picks whose accuracy is in no table, and that have not been retrained."""
    accuracy = metrics.pick_accuracy(view.runs[0].data.name).key
    lacking = [
        (row, run)
        for row in view.rows
        for run in row.finished
        if run.is_own and run.table and run.selected and not run.recipes and run.metric(accuracy) is None
    ]
    notes: list[Text] = [
        [Code(row.name), f", seed {run.seed}, picked outside the table. For its accuracy: ", Code(_command(run.folder))]
        for row, run in lacking[:MOST_COMMANDS]
    ]
    more = len(lacking) - len(notes)
    return notes + ([[f"So did {more} more runs. Retrain each by its folder."]] if more else [])


def _command(folder: Path) -> str:
    shown = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
    return shlex.join(["oglbench", "retrain", shown.as_posix()])
