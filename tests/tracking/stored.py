"""What MLflow holds, in a form that can be compared with a run folder."""

import csv


def all_runs(client):
    return client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])


def curves_in_mlflow(client, run):
    names = [name for name in run.data.metrics if name.startswith("curves/")]
    points = (point for name in names for point in client.get_metric_history(run.info.run_id, name))
    return sorted((point.step, point.key.removeprefix("curves/"), point.value) for point in points)


def curves_in_folder(folder):
    with (folder / "curves.csv").open() as file:
        return sorted((int(row["step"]), row["metric"], float(row["value"])) for row in csv.DictReader(file))
