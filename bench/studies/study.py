"""One method's trials: which of them may run now, and what becomes of each."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import optuna
from filelock import BaseFileLock, FileLock, Timeout
from optuna.trial import FrozenTrial, TrialState, create_trial

from bench.running.runner import Runner
from bench.runs import folder as files
from bench.runs.record import Record
from bench.runs.spec import RunSpec
from bench.studies import advice
from bench.studies.journal import LOCKS, OBJECTIVE, STATES, Journal
from bench.studies.ranges import Ranges
from methods.errors import UserError

PRUNED_ON = "panel_tau"


@dataclass(frozen=True)
class Budget:
    """The same for every method."""

    trials: int
    prune: bool = False
    window: int = 4
    """Trial n depends only on the outcomes up to trial n - window, so this many can run at a time."""

    def __post_init__(self) -> None:
        for name, count in (("trials", self.trials), ("window", self.window)):
            if not isinstance(count, int) or count < 1:
                raise UserError(f"--{name} {count} runs nothing. Give a whole number from 1 up.")


def require_same(study: optuna.Study, ranges: Ranges, identity: dict[str, Any], out: Path) -> None:
    """Refuse a study whose trials could not be compared with new ones."""
    stored, defaults = study.user_attrs["identity"], ranges.base.defaults
    refusal = f"The study of '{study.study_name}' in {out} was begun with"
    remedy = "Their trials cannot be compared, so it is left as it is: undo the change, or choose another --out."
    # The first release listed the plug-ins' sources here. The trials' ids cover them.
    for key in (key for key in identity | stored if not key.startswith("the source of")):
        old, new = (values.get(key, defaults.get(key)) for values in (stored, identity))
        if old != new:
            raise UserError(f"{refusal} {key} = {old}, and now it is {new}. {remedy}")
    for trial in study.get_trials(deepcopy=False):
        spec = ranges.spec(trial.user_attrs["settings"], trial.user_attrs["repeat"])
        if trial.user_attrs["run"] not in (spec.id, spec.first_id):
            raise UserError(f"{refusal} other code: a plug-in's source, or what the method computes. {remedy}")


class MethodStudy:
    def __init__(self, journal: Journal, study: optuna.Study, ranges: Ranges, budget: Budget) -> None:
        self.journal, self.study, self.ranges, self.budget = journal, study, ranges, budget
        self.method = ranges.base.method
        if (count := len(study.get_trials(deepcopy=False))) > budget.trials:
            raise UserError(
                f"The study of '{self.method}' in {journal.out} has {count} trials already, and a smaller budget "
                f"would understate its tuning. Give --trials {count} or more, or choose another --out."
            )

    def trials(self) -> list[FrozenTrial]:
        # Another command may be going on to a larger budget.
        return self.study.get_trials(deepcopy=False)[: self.budget.trials]

    def trials_left(self) -> int:
        return self.budget.trials - sum(trial.state.is_finished() for trial in self.trials())

    def spec(self, trial: FrozenTrial) -> RunSpec:
        spec = self.ranges.spec(trial.user_attrs["settings"], trial.user_attrs["repeat"])
        return replace(spec, stored_id=trial.user_attrs["run"])

    def advance(self, runner: Runner, slot: int) -> Record | None:
        """Continue a trial that nobody is running, or else begin one. None if there is nothing to do just now."""
        with self.journal.lock:
            claimed = self._claim()
            if claimed is None and self._may_begin():
                self._begin()
                claimed = self._claim()
        if claimed is None:
            return None
        trial, claim = claimed
        try:
            return self._run(trial, runner, slot)
        finally:
            claim.release()

    def _claim(self) -> tuple[FrozenTrial, BaseFileLock] | None:
        """The claim ends with its process, which tells an interrupted trial from one that another command has."""
        for trial in self.trials():
            if trial.state == TrialState.RUNNING:
                claim = FileLock(self.journal.out / LOCKS / trial.user_attrs["run"], timeout=0)
                with suppress(Timeout):
                    claim.acquire()
                    return trial, claim
        return None

    def _settled(self, number: int) -> list[FrozenTrial]:
        return self.trials()[: max(0, number + 1 - self.budget.window)]

    def _may_begin(self) -> bool:
        number = len(self.trials())
        return number < self.budget.trials and all(trial.state.is_finished() for trial in self._settled(number))

    def _begin(self) -> None:
        earlier, tuned = self.trials(), self.ranges.tuned
        settled = self._settled(len(earlier))
        settings = (
            advice.propose(tuned, settled, earlier[len(settled) :], self.ranges.config)
            if earlier
            else self.ranges.own_values()
        )
        # Among few choices the same settings come up again. Another seed then makes the trial worth its cost.
        repeat = sum(trial.user_attrs["settings"] == settings for trial in earlier)
        params = {key: value for key, value in settings.items() if advice.holds(tuned[key], value)}
        run = self.ranges.spec(settings, repeat).id
        # Added whole, in one line of the journal: `ask` writes several, and a kill could fall between them.
        trial = create_trial(
            state=TrialState.RUNNING,
            params=params,
            distributions={key: advice.distribution(tuned[key]) for key in params},
            user_attrs={"settings": settings, "repeat": repeat, "run": run},
        )
        with self.journal.changing():
            self.study.add_trial(trial)

    def _run(self, trial: FrozenTrial, runner: Runner, slot: int) -> Record | None:
        spec, settled = self.spec(trial), self._settled(trial.number)
        curve: dict[int, float] = {}
        is_pruned = False

        def follow(points: Iterable[Sequence[Any]]) -> None:
            nonlocal is_pruned
            for step, name, value in points:
                if name == PRUNED_ON and not is_pruned and step not in curve:
                    curve[step] = value
                    self.journal.report(self.study, trial.number, step, value)
                    is_pruned = self.budget.prune and advice.falls_behind(curve, settled)

        result = runner.run_one(spec, slot, lambda event: follow(event["curves"]), lambda: is_pruned)
        if result is None:
            return None
        # A run that ended before it could be stopped, or before this command, is judged by the same curve.
        with suppress(ValueError):
            follow(files.read_curves(runner.folder(spec)))
        if is_pruned or result.status != "unfinished":
            value = None if is_pruned else result.metric(OBJECTIVE)
            state = TrialState.PRUNED if is_pruned else TrialState.FAIL if value is None else TrialState.COMPLETE
            with self.journal.changing():
                self.study.tell(trial.number, value, state)
            tau = "" if value is None else f", tau {value:.3f}"
            runner.bars.console.print(f"{self.method}, trial {trial.number}: {STATES[state]}{tau}")
        return result
