"""Give every method the same number of trials, and write down the best settings."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna

from bench.experiments.experiment import Experiment
from bench.running.options import Options
from bench.running.runner import WAIT_SECONDS, Runner
from bench.studies import advice
from bench.studies.journal import OBJECTIVE, STATES, Journal, best_trial
from bench.studies.ranges import Ranges, plan_ranges
from bench.studies.study import Budget, MethodStudy, require_same
from bench.studies.tuned_file import write_tuned_file
from methods.errors import UserError


@dataclass(frozen=True)
class Tuned:
    trials: list[dict[str, Any]]
    """A flat record of each trial, in any shard."""
    trials_left: int
    file: Path | None
    """The experiment with the best settings, once every study has spent its budget and has a complete trial."""
    errors: list[str]
    """What keeps that file from being written. A trial that diverges is an outcome, and is not among them."""


def tune_experiment(experiment: Experiment, options: Options, budget: Budget, keep: Collection[str] = ()) -> Tuned:
    if options.force:
        raise UserError("--force cannot undo what a study has learned from its trials. Choose another --out.")
    runner = Runner(options)
    with _quiet_optuna():
        planned = plan_ranges(runner.planner, experiment, [key.strip().lower() for key in keep])
        for ranges in planned:
            _require_tunable(ranges, budget)
        with runner:
            journal = Journal(options.out)
            rules = {"--prune": budget.prune, "--window": budget.window}
            by_name = {ranges.base.method: ranges for ranges in planned}
            identities = {name: ranges.identity() | rules for name, ranges in by_name.items()}
            stored = journal.open(
                identities,
                lambda study: require_same(study, by_name[study.study_name], identities[study.study_name], options.out),
            )
            studies = [MethodStudy(journal, *pair, budget) for pair in zip(stored, planned, strict=True)]
            errors = _spend(runner, studies[options.share()])

    trials_left, file = sum(study.trials_left() for study in studies), None
    winners = [(study.ranges.base, best_trial(study.trials())) for study in studies]
    if not trials_left:
        errors += [
            f"Every trial of '{spec.method}' failed. Their result.json files say why; mend that, and use another --out."
            for spec, best in winners
            if best is None
        ]
    if not trials_left and not errors:
        chosen = [(spec, best.user_attrs["settings"]) for spec, best in winners if best]
        file = write_tuned_file(options.out, experiment, chosen, budget.trials)
    return Tuned([record for study in studies for record in _records(study)], trials_left, file, errors)


def _require_tunable(ranges: Ranges, budget: Budget) -> None:
    if budget.prune and not ranges.base.config["monitor"]["enabled"]:
        raise UserError("--prune follows tau during training, which is not measured. Set monitor.enabled=true.")
    for key, values in ranges.tuned.items():
        try:
            advice.distribution(values)
        except ValueError as error:
            raise UserError(f"The range of '{key}' is not valid: {error} Mend its `tune=`, or --keep it.") from None
    # A range from which nothing valid can be drawn would otherwise show only after the first trial.
    advice.propose(ranges.tuned, [], [], ranges.config)


def _spend(runner: Runner, studies: Sequence[MethodStudy]) -> list[str]:
    """Returns the faults of the machine, such as a full disk. They cost no trial, and no new one begins after them."""
    errors: list[str] = []

    def work(slot: int) -> None:
        while not (runner.should_stop() or errors) and any(study.trials_left() for study in studies):
            # The study that is furthest behind goes first, so that budgets stay level if the command is cut short.
            attempts = (study.advance(runner, slot) for study in sorted(studies, key=lambda each: len(each.trials())))
            if (result := next(filter(None, attempts), None)) is None:
                time.sleep(WAIT_SECONDS)
            elif result.status == "unfinished" and result.error:
                errors.append(f"A trial of '{result.method}' was stopped: {result.error}")

    if left := sum(study.trials_left() for study in studies):
        runner.bars.expect(left)
        for study in studies:
            runner.bars.console.print(f"{study.method}: tuning {', '.join(study.ranges.tuned)}")
        threads = max(study.ranges.base.config["train"]["threads"] for study in studies)
        runner.in_slots(work, min(left, runner.pool.slots(threads)))
    return errors


def _records(study: MethodStudy) -> Iterator[dict[str, Any]]:
    trials = study.trials()
    best = best_trial(trials)
    for trial in trials:
        yield {
            "method": study.method,
            "trial": trial.number,
            "state": STATES[trial.state],
            # Optuna gives a pruned trial its last tau on the panel, which is not the objective.
            OBJECTIVE: trial.value if trial.state == optuna.trial.TrialState.COMPLETE else None,
            "best": trial is best,
            "run": trial.user_attrs["run"],
            **trial.user_attrs["settings"],
        }


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)
