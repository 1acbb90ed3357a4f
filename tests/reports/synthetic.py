"""Made-up run folders, whose true means and differences are known."""

import json
from pathlib import Path

import numpy as np

from bench.files import digest
from bench.reports.publish import publish, report_document
from bench.reports.records import Run
from bench.runs.spec import RunSpec
from bench.spaces.nb201.architecture import ALL, to_string
from bench.spaces.table_files import save_table_file
from tests.spaces.default import NB201

CELLS = [to_string(cell) for cell in ((3, 3, 3, 1, 3, 3), (3, 2, 3, 1, 3, 2), (2, 3, 3, 1, 1, 3))]
SKIPS = to_string((1,) * 6)
TABLE = {"name": "NAS-Bench-201", "digest": "7ab1e", "is_nas_bench_201": True}


def result(method, seed, tau=None, *, settings=(), metrics=(), **fields):
    """A `result.json`. `settings` are by dotted key."""
    config = {"data": {"name": "cifar10", "table": "auto"}, "train": {"epochs": 30}, "evaluation": {"split": "all"}}
    if "+ogl" in method:
        config["ogl"] = {"rank": 8, "scope": "operations"}
    for key, value in dict(settings).items():
        section, name = key.split(".")
        config.setdefault(section, {})[name] = value
    document = {
        "format": 1,
        "kind": "rank",
        "experiment": "quick",
        "method": method,
        "seed": seed,
        "status": "finished",
        "selected": CELLS[seed % len(CELLS)],
        "protocol": "9a07",
        "config": config,
        "data": {"name": "cifar10", "digest": "da7a"},
        "table": TABLE,
        **fields,
    }
    spec = RunSpec(device="cpu", **{key: value for key, value in document.items() if key in RunSpec.__annotations__})
    return {"id": spec.id, **document, "metrics": {"kendall_tau": tau, **dict(metrics)}}


def results(method, taus, **options):
    return [result(method, seed, tau, **options) for seed, tau in enumerate(taus)]


def forget_result(method, seed, forgetting, final_accuracy, **fields):
    metrics = {"forgetting": forgetting, "final_accuracy": final_accuracy}
    return result(method, seed, kind="forget", table=None, selected=None, metrics=metrics, **fields)


def in_memory(documents):
    return [Run(folder=Path("absent"), **document) for document in documents]


def save(folder, documents):
    """Write a run folder for each document, and return them."""
    # Repeats of one run lie in folders of their own.
    paths = [folder / f"{document['id']}-{digest(document)[:6]}" for document in documents]
    for path, document in zip(paths, documents, strict=True):
        path.mkdir(parents=True, exist_ok=True)
        (path / "result.json").write_text(json.dumps(document))
    return paths


def write_report(folders, out, format="md", **options):
    return publish(report_document(folders, format), out, format, **options)


def save_curves(folder, steps, curves):
    lines = [f"{step},{name},{value}" for name in curves for step, value in zip(steps, curves[name], strict=True)]
    (folder / "curves.csv").write_text("\n".join(["step,metric,value", *lines]))


def save_scores(folder, scores):
    lines = [f"{to_string(cell)},{score},0,0,0" for cell, score in scores.items()]
    (folder / "scores.csv").write_text("\n".join(["arch,score,accuracy,loss,probe", *lines]))


def save_table(folder, count=40):
    """An imported table in the data folder, and its CIFAR-10 test accuracy by architecture."""
    random = np.random.default_rng(0)
    cells = [ALL[position] for position in random.choice(len(ALL), count, replace=False)]
    truth = dict(zip(cells, random.uniform(70, 94, count).round(2).tolist(), strict=True))
    rows = {cell: {"cifar10": (test - random.uniform(0, 5), test)} for cell, test in truth.items()}
    save_table_file(folder / "nas-bench-201-imported.json", NB201, {"kind": "imported", "source": "a test"}, rows)
    return truth
