"""The studies of one folder: Optuna's journal, and `study.json`, which sums it up for readers without Optuna."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import optuna
from filelock import FileLock
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from bench.files import write_json
from bench.tracking.studies import STUDIES
from methods.errors import UserError

JOURNAL, LOCKS = "optuna.log", ".tuning"
OBJECTIVE = "valid_kendall_tau"
STATES = {
    TrialState.RUNNING: "running",
    TrialState.COMPLETE: "complete",
    TrialState.PRUNED: "pruned",
    TrialState.FAIL: "failed",
}


class _MendingBackend(JournalFileBackend):
    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        """A full disk can leave half a line. Optuna skips it only for as long as it is the last."""
        content = Path(self._file_path).read_bytes()
        if content and not content.endswith(b"\n"):
            os.truncate(self._file_path, content.rfind(b"\n") + 1)
        super().append_logs(logs)


class Journal:
    """Every write needs `lock`, which threads and commands share."""

    def __init__(self, out: Path) -> None:
        self.out = out
        (out / LOCKS).mkdir(exist_ok=True)
        # Optuna's own lock is a file that outlives a killed holder. The kernel releases this one.
        self.lock = FileLock(out / LOCKS / "journal")
        try:
            self.storage = JournalStorage(_MendingBackend(str(out / JOURNAL), cast(Any, self.lock)))
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(
                f"{out / JOURNAL} is damaged ({error}). Delete it: the same command rebuilds it from the finished runs."
            ) from None

    @contextmanager
    def changing(self) -> Iterator[None]:
        with self.lock:
            yield
            studies = (self._load(name) for name in optuna.get_all_study_names(self.storage))
            write_json(self.out / STUDIES, {"studies": [_summary(study) for study in studies if study.user_attrs]})

    def open(
        self, identities: Mapping[str, dict[str, Any]], require_same: Callable[[optuna.Study], None]
    ) -> list[optuna.Study]:
        """The study of each name. Nothing is written unless those that were begun pass `require_same`."""
        with self.changing():
            for name in identities.keys() & set(optuna.get_all_study_names(self.storage)):
                if (study := self._load(name)).user_attrs:
                    require_same(study)
            return [self._create(name, identity) for name, identity in identities.items()]

    def report(self, study: optuna.Study, number: int, step: int, value: float) -> None:
        study_id = self.storage.get_study_id_from_name(study.study_name)
        trial_id = self.storage.get_trial_id_from_study_id_trial_number(study_id, number)
        with self.lock:
            self.storage.set_trial_intermediate_value(trial_id, step, value)

    def _load(self, name: str) -> optuna.Study:
        return optuna.load_study(study_name=name, storage=self.storage)

    def _create(self, name: str, identity: dict[str, Any]) -> optuna.Study:
        # `load_if_exists` would add a refused line to the journal each time.
        if name not in optuna.get_all_study_names(self.storage):
            optuna.create_study(storage=self.storage, study_name=name, direction="maximize")
        study = self._load(name)
        if not study.user_attrs:
            study.set_user_attr("identity", identity)
        return study


def best_trial(trials: list[FrozenTrial]) -> FrozenTrial | None:
    """The earliest of equals, so that the method's own settings win a tie."""
    complete = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    return max(complete, key=lambda trial: trial.values[0], default=None)


def _summary(study: optuna.Study) -> dict[str, Any]:
    trials, identity = study.get_trials(deepcopy=False), study.user_attrs["identity"]
    metrics = {f"trials_{name}": sum(trial.state == state for trial in trials) for state, name in STATES.items()}
    if best := best_trial(trials):
        metrics |= {f"best_{OBJECTIVE}": best.values[0], "best_trial": best.number}
    return {
        "name": study.study_name,
        "method": study.study_name,
        "params": {"objective": OBJECTIVE}
        | {key.removeprefix("the ").lstrip("-").replace(" ", "_"): value for key, value in identity.items()},
        "metrics": metrics,
        "trials": [
            {"number": trial.number, "run": trial.user_attrs["run"], "state": STATES[trial.state]} for trial in trials
        ],
    }
