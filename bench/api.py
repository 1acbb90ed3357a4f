"""The commands as Python functions that return DataFrames."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bench.reports.choices import read_choices
from bench.reports.publish import publish, report_document
from bench.reports.records import runs_frame
from bench.runs.record import Record

Methods = str | Sequence[str] | None
Seeds = str | Iterable[int] | None
Changes = Mapping[str, Any] | None


def run(
    experiment: str | Path,
    methods: Methods = None,
    seeds: Seeds = None,
    settings: Changes = None,
    *,
    within: float | None = None,
    max_seeds: int | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Train and rank, with one row for each run.

    `settings` has dotted keys, such as `{"train.epochs": 10}`. `options` are `out`, `device`, `jobs` and the other
    fields of `bench.running.options.Options`. With `within`, seeds are added until each difference in tau from its
    baseline has that margin, up to `max_seeds`, and `attrs["within"]` says how each ended.
    """
    from bench.commands import prepare, run_experiment

    prepared = prepare("run", experiment, methods, seeds, settings, **options)
    return _runs(*run_experiment(*prepared, "rank", within, max_seeds))


def forget(
    experiment: str | Path,
    methods: Methods = None,
    seeds: Seeds = None,
    settings: Changes = None,
    *,
    within: float | None = None,
    max_seeds: int | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Train architectures in turn, with one row for each run. As `run`, but `within` is in points of forgetting."""
    from bench.commands import prepare, run_experiment

    prepared = prepare("forget", experiment, methods, seeds, settings, **options)
    return _runs(*run_experiment(*prepared, "forget", within, max_seeds))


def _runs(results: Sequence[Record], verdicts: Mapping[str, str]) -> pd.DataFrame:
    frame = runs_frame(results)
    frame.attrs = {"within": dict(verdicts)} if verdicts else {}
    return frame


def ablate(
    experiment: str | Path,
    vary: Mapping[str, Iterable[Any]] | None = None,
    methods: Methods = None,
    seeds: Seeds = None,
    settings: Changes = None,
    *,
    design: str | None = None,
    measure: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Vary settings, with one row of means and differences for each method and combination.

    `vary` has the values of each key, such as `{"train.lr": [0.05, 0.2]}`. `design` is `grid` or `each`, and `measure`
    is `ranking` or `forgetting`. The table and its plots are saved in `out` too.
    """
    from bench.commands import prepare
    from bench.studies.ablation import run_ablation
    from bench.studies.variants import read_variants

    loaded, chosen = prepare("ablate", experiment, methods, seeds, settings, **options)
    return run_ablation(loaded, chosen, read_variants(loaded.ablation, vary, design, measure)).effects


def tune(
    experiment: str | Path,
    trials: int,
    methods: Methods = None,
    seeds: Seeds = None,
    settings: Changes = None,
    *,
    keep: str | Sequence[str] = (),
    prune: bool = False,
    window: int = 4,
    **options: Any,
) -> pd.DataFrame:
    """Tune each method, with one row for each trial.

    `attrs["experiment"]` is the file with the best settings. It is None while trials are left, or if `attrs["errors"]`
    names a cause.
    """
    from bench.commands import prepare
    from bench.studies.study import Budget
    from bench.studies.tuning import tune_experiment

    prepared = prepare("tune", experiment, methods, seeds, settings, **options)
    tuned = tune_experiment(*prepared, Budget(trials, prune, window), [keep] if isinstance(keep, str) else keep)
    frame = pd.DataFrame(tuned.trials)
    frame.attrs = {"experiment": tuned.file and str(tuned.file), "errors": tuned.errors}
    return frame


def truth(experiment: str | Path, seeds: Seeds = None, settings: Changes = None, **options: Any) -> pd.DataFrame:
    """Train and save a table for the experiment's images, with one row for each architecture and seed."""
    from bench.commands import prepare, train_truth

    results, _ = train_truth(*prepare("truth", experiment, None, seeds, settings, **options))
    rows = [(cell, each.seed, *pair) for each in results for cell, pair in (each.rows or {}).items()]
    return pd.DataFrame(rows, columns=["arch", "seed", "valid", "test"])


def retrain(
    target: object, settings: Changes = None, *, seed: int = 0, encoding: str | None = None, **options: Any
) -> pd.DataFrame:
    """Train an architecture, or the pick of a run folder, alone. The one row has its `test_accuracy` and `folder`."""
    from bench.networks import retraining
    from bench.running.options import Options

    out = Path(options.pop("out", None) or retraining.OUT).expanduser()
    record, folder = retraining.retrain(target, settings, seed, encoding, Options(out, **options))
    return runs_frame([record]).assign(folder=str(folder))


def report(
    *folders: str | Path,
    out: str | Path | None = None,
    format: str = "md",
    choices: str | Path | None = None,
    **chosen: Any,
) -> pd.DataFrame:
    """The leaderboard. With `out`, the document and its figures are saved there too.

    `chosen` may have `published`, `baseline`, `rows`, `columns`, `rename` (a dict), `spread`, `bold`, `caption` and
    `tables`, as the file of `choices` may. They win over the file.
    """
    paths = [Path(folder).expanduser() for folder in folders]
    document = report_document(paths, "md" if out is None else format, read_choices(choices, **chosen))
    if out is not None:
        publish(document, Path(out).expanduser(), format)
    return document.data
