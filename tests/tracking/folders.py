"""Run folders and studies, made without training."""

from dataclasses import replace

from bench.files import write_json
from bench.runs import folder as files
from bench.runs.record import Record
from bench.runs.spec import RunSpec

CURVES = [(step, name, 1 / step) for step in (1, 2, 3) for name in ("train_loss", "peak_drop")]
METRICS = {"kendall_tau": 0.5, "peak_drop": 7.0, "tau_top20": None, "train_seconds": 60.0}


def make_spec(seed=0, experiment="tiny", kind="rank"):
    config = {"data": {"name": "digits", "size": None}, "train": {"lr": 0.1}, "monitor": {"lags": [1, 10]}}
    return RunSpec(kind, experiment, "randomnas+ogl", seed, "cpu", config, "p", {"name": "digits", "digest": "d"}, None)


def write_run(out, spec=None, status="finished", curves=CURVES, **fields):
    spec = spec or make_spec()
    folder = out / spec.folder_name
    metrics = METRICS if status == "finished" else {}
    files.write_record(folder, Record.begun(spec, **{"status": status, "metrics": metrics} | fields))
    files.write_curves(folder, curves)
    if status == "finished":
        files.write_scores(folder, {"arch": ["cell"], "score": [1]})
    return folder


def write_variant(out, rank, seed=0):
    spec = make_spec(seed)
    return write_run(out, replace(spec, config=spec.config | {"ogl": {"rank": rank, "scope": "all"}}))


def write_study(out, states, params=None, metrics=None):
    trials = [{"number": seed, "run": make_spec(seed).id, "state": state} for seed, state in enumerate(states)]
    study = {"name": "it's <ogl>", "method": "randomnas+ogl", "params": params or {}, "metrics": metrics or {}}
    write_json(out / "study.json", {"studies": [study | {"trials": trials}]})
