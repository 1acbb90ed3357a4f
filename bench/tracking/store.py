"""Brings MLflow into line with an entry. Every write can be repeated, so a kill at any point does no harm."""

import uuid
from collections import defaultdict

from mlflow import MlflowClient, MlflowException
from mlflow.entities import Metric, Param, Run, RunTag

from bench.tracking.database import create_database, database_uri, move_artifacts
from bench.tracking.destination import Destination
from bench.tracking.entries import ERROR_TAG, VARIANT_TAG, Entry, Point, run_name

KEY_TAG, OUTCOME_TAG, WRITER_TAG = "oglbench.id", "oglbench.outcome", "oglbench.writer"
ORIGIN_TAG, PARENT_TAG = "origin", "mlflow.parentRunId"
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}
"""Tells MLflow's pages that the experiment holds training runs, and not traces."""


class Store:
    """Use it only while holding the destination's lock."""

    def __init__(self, destination: Destination) -> None:
        self.destination, database = destination, destination.database
        if database is not None and not database.exists():
            destination.drop_receipts()
            create_database(database)
        self.client = MlflowClient(destination.uri or database_uri(database or destination.out))
        self.token = uuid.uuid4().hex
        self.steps: dict[str, dict[str, set[int]]] = {}
        """The stored steps of each metric of the runs that are training, valid while they bear our token."""

    def put(self, entry: Entry) -> str:
        """Returns the id of the MLflow run."""
        tags = dict(entry.tags)
        if entry.parent is not None:
            tags[PARENT_TAG] = self.put(entry.parent)
        run = self._find_or_create(entry, tags)
        run_id = run.info.run_id
        if OUTCOME_TAG not in run.data.tags:
            self._fill(run, entry, tags)
        elif entry.outcome is None:
            return run_id  # finished in a copy of the folder, or by another command since this entry was read
        elif run.data.tags.get(ORIGIN_TAG) != entry.origin:
            # It holds the same results from another machine, whose hardware and versions it keeps.
            tags = {name: value for name, value in tags.items() if name not in run.data.tags and name != ORIGIN_TAG}
        if VARIANT_TAG in tags:
            self._rename(run, entry)
        if ERROR_TAG in run.data.tags and ERROR_TAG not in tags:
            self.client.delete_tag(run_id, ERROR_TAG)
        if entry.outcome is not None:
            tags[OUTCOME_TAG] = entry.outcome
        self.client.log_batch(run_id, tags=[RunTag(*tag) for tag in tags.items() if tag not in run.data.tags.items()])
        self._set_status(run, entry)
        return run_id

    def _rename(self, run: Run, entry: Entry) -> None:
        """A name grows as other variants join the run's folder. One that a person gave it stays."""
        given = run_name(run.data.tags.get(VARIANT_TAG, entry.params["method"]), entry.params["seed"])
        if run.info.run_name == given != entry.name:
            self.client.update_run(run.info.run_id, name=entry.name)

    def _set_status(self, run: Run, entry: Entry) -> None:
        run_id, differs = run.info.run_id, run.info.status != entry.status
        if entry.status == "RUNNING":
            if differs:
                self.client.update_run(run_id, entry.status)
            return
        self.steps.pop(run_id, None)
        # A finished run keeps its end, whatever the dates of a copy of its folder.
        if differs or OUTCOME_TAG not in run.data.tags:
            self.client.set_terminated(run_id, entry.status, max(entry.changed, run.info.start_time))

    def _find_or_create(self, entry: Entry, tags: dict[str, str]) -> Run:
        experiment_id = self._experiment(entry.experiment)
        query = f"tags.`{KEY_TAG}` = '{entry.key}'"
        found = self.client.search_runs([experiment_id], query, order_by=["attributes.start_time ASC"])
        own = [run for run in found if run.data.tags.get(ORIGIN_TAG) == entry.origin]
        if entry.outcome is None:
            alike = own[:1] + [run for run in own[1:] if OUTCOME_TAG not in run.data.tags]
        else:
            # A finished run with another outcome is a repeat, as on other hardware, and counts too.
            alike = [run for run in found if run.data.tags.get(OUTCOME_TAG) == entry.outcome]
            alike += [run for run in own if OUTCOME_TAG not in run.data.tags]
        for twin in alike[1:]:
            self.client.delete_run(twin.info.run_id)
        return next(iter(alike), None) or self.client.create_run(
            experiment_id, entry.started, tags | {KEY_TAG: entry.key}, entry.name
        )

    def _experiment(self, name: str) -> str:
        destination = self.destination
        artifacts = None if destination.artifacts is None else destination.artifacts.as_uri()
        if (experiment := self.client.get_experiment_by_name(name)) is None:
            try:
                return self.client.create_experiment(name, artifacts, EXPERIMENT_TAGS)
            except MlflowException:
                if (experiment := self.client.get_experiment_by_name(name)) is None:
                    raise
        if experiment.lifecycle_stage != "active":
            raise MlflowException(f"The experiment '{name}' is deleted. Restore it, or set MLFLOW_EXPERIMENT_NAME")
        if destination.uri is None and destination.database and artifacts and experiment.artifact_location != artifacts:
            move_artifacts(destination.database, experiment.experiment_id, experiment.artifact_location, artifacts)
        return experiment.experiment_id

    def _fill(self, run: Run, entry: Entry, tags: dict[str, str]) -> None:
        run_id, stored = run.info.run_id, run.data.params
        steps = self._stored_steps(run)
        if entry.folder is None:
            # A study's figures and budget change as it goes. A parameter cannot, so a tag has its new value.
            moved = {name: value for name, value in entry.metrics.items() if run.data.metrics.get(name) != value}
            points: list[Point] = [(len(steps[name]), name, value) for name, value in moved.items()]
            tags |= {f"now.{name}": value for name, value in entry.params.items() if stored.get(name, value) != value}
        else:
            points = [*entry.points, *((0, name, value) for name, value in entry.metrics.items())]
        metrics = []
        for step, name, value in points:
            if step not in steps[name]:
                steps[name].add(step)
                # One timestamp for all, so that MLflow drops the repeat of a request that timed out and yet arrived.
                metrics.append(Metric(name, value, run.info.start_time, step))
        self.client.log_batch(run_id, metrics, [Param(*each) for each in entry.params.items() if each[0] not in stored])
        self.steps[run_id] = steps
        for path in entry.artifacts:
            self.client.log_artifact(run_id, str(path))

    def _stored_steps(self, run: Run) -> dict[str, set[int]]:
        """Taken out of the cache, so that a write which fails leaves nothing wrong in it."""
        run_id = run.info.run_id
        steps = self.steps.pop(run_id, None)
        if steps is None or run.data.tags.get(WRITER_TAG) != self.token:
            self.client.set_tag(run_id, WRITER_TAG, self.token)
            history = self.client.get_metric_history
            steps = defaultdict(set, {name: {each.step for each in history(run_id, name)} for name in run.data.metrics})
        return steps
