"""Optuna's two decisions: which values to try, and which trial to stop.

Both are functions of the trials that they are shown, and keep no state. A study therefore takes the same course
however often it is interrupted, and in whatever order its runs end.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from bench.training.randomness import derived_seed
from methods.errors import UserError
from methods.settings import Range, Tunable

RANDOM_TRIALS = 5
"""Outcomes that TPE waits for. Optuna's own ten would leave a small budget to chance alone."""
PEERS_TO_PRUNE = 3
WORST_TAU = -1.0
DRAWS = 100


def distribution(values: Tunable) -> BaseDistribution:
    if not isinstance(values, Range):
        return CategoricalDistribution(values)
    if isinstance(values.low, int) and isinstance(values.high, int):
        return IntDistribution(values.low, values.high, log=values.log)
    return FloatDistribution(values.low, values.high, log=values.log)


def holds(values: Tunable, value: Any) -> bool:
    if not isinstance(values, Range):
        return value in values
    kinds = int if isinstance(distribution(values), IntDistribution) else int | float
    return isinstance(value, kinds) and values.low <= value <= values.high


def propose(
    tuned: Mapping[str, Tunable],
    settled: Sequence[FrozenTrial],
    pending: Sequence[FrozenTrial],
    check: Callable[[dict[str, Any]], object],
) -> dict[str, Any]:
    """Values for the next trial that `check` accepts. Of the `pending` trials only the values are used."""
    seed = derived_seed(len(settled) + len(pending), "tuning")
    sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    history = [*map(_as_evidence, settled), *(_with_values_of(trial, state=TrialState.RUNNING) for trial in pending)]
    # The first trial lacks a value that lies outside its range, and would take that key out of the joint model.
    study.add_trials(trial for trial in history if len(trial.params) == len(tuned))
    distributions = {key: distribution(values) for key, values in tuned.items()}
    for _ in range(DRAWS):
        # A refused draw stays pending, which steers the next one away from it.
        values = study.ask(distributions).params
        try:
            check(values)
        except UserError as error:
            refusal = error
        else:
            return values
    raise UserError(f"None of {DRAWS} draws from the declared ranges is valid. {refusal} Mend the range, or --keep it.")


def falls_behind(curve: Mapping[int, float], settled: Sequence[FrozenTrial]) -> bool:
    """Whether the best tau so far is below the median of the complete trials at the same step."""
    peers = [trial for trial in settled if trial.state == TrialState.COMPLETE]
    end = max((trial.last_step or 0 for trial in peers), default=0)
    # A young supernet often ranks backwards, and one that has finished training may as well be scored.
    if not end / 2 <= max(curve) < end:
        return False
    study = optuna.create_study(direction="maximize")
    study.add_trials(peers)
    pruner = optuna.pruners.MedianPruner(n_startup_trials=PEERS_TO_PRUNE, n_min_trials=PEERS_TO_PRUNE)
    return bool(pruner.prune(study, create_trial(state=TrialState.RUNNING, intermediate_values=dict(curve))))


def _as_evidence(trial: FrozenTrial) -> FrozenTrial:
    """TPE ignores a failed trial, and would go on proposing rates that diverge."""
    return _with_values_of(trial, value=WORST_TAU) if trial.state == TrialState.FAIL else trial


def _with_values_of(trial: FrozenTrial, **outcome: Any) -> FrozenTrial:
    return create_trial(params=trial.params, distributions=trial.distributions, **outcome)
