"""Every command and its Python twin, on a small and a large input: `python -m bench.speed.commands`.

The trainings are a few steps long, so these are the times around the training. `query` and `score` need the table.
"""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
from PIL import Image

from bench.spaces.registry import load_space

_EXPERIMENT = """
extends = "demo"
methods = ["randomnas+ogl"]
seeds = [0]
train.steps = 20
evaluation = { architectures = 20, images = 128 }
monitor.enabled = false
randomnas.candidates = 5
forget.steps = 5
truth = { architectures = 2, steps = 10 }
"""
_SHORT = {"data.name": "digits", "train.steps": 2, "train.batch_size": 8}
_PHOTOS = {"data.name": "../photos", "data.size": 16}
_GENOTYPE = load_space("darts").format(load_space("darts").sequence()[0])


def _sets(settings: dict) -> str:
    return " ".join(f"--set {key}={value}" for key, value in settings.items())


CASES = [
    ("one architecture", "query 11 --encoding index", "query(11, encoding='index')"),
    ("100 architectures", "score ../100.csv", "score('../100.csv')"),
    ("all 15,625", "score ../15625.csv", "score('../15625.csv')"),
    ("one short run, and a new MLflow database", "run ../e.toml", "run('../e.toml')"),
    ("the same, reused", "run ../e.toml", "run('../e.toml')"),
    ("2,000 new photographs of 256x256", f"run ../e.toml {_sets(_PHOTOS)}", f"run('../e.toml', settings={_PHOTOS})"),
    ("the same, reused", f"run ../e.toml {_sets(_PHOTOS)}", f"run('../e.toml', settings={_PHOTOS})"),
    ("one short run", "forget ../e.toml --out f", "forget('../e.toml', out='f')"),
    ("three short runs", "ablate ../e.toml --vary ogl.rank=1,2", "ablate('../e.toml', {'ogl.rank': [1, 2]})"),
    ("two short trials", "tune ../e.toml --trials 2", "tune('../e.toml', 2)"),
    ("two architectures", "truth ../e.toml", "truth('../e.toml')"),
    ("two steps", f"retrain 333133 {_sets(_SHORT)}", f"retrain('333133', {_SHORT})"),
    ("a cell", "export 333133 --out a.pt2", "export('333133', 'a.pt2')"),
    (
        "a genotype of 20 cells",
        f"export {shlex.quote(_GENOTYPE)} --set space.name=darts --out b.pt2",
        f"export({_GENOTYPE!r}, 'b.pt2', {{'space.name': 'darts'}})",
    ),
    ("one run", "report f", "report('f')"),
    ("1,000 runs in 100 rows", "report many", "report('many')"),
    ("1,000 runs in 100 rows", "mirror many", "mirror('many')"),
]
"""What it is given, the command, and the call."""


def _write_inputs(folder: Path) -> None:
    (folder / "e.toml").write_text(_EXPERIMENT)
    space, rng = load_space(), np.random.default_rng(0)
    for count in (100, space.count):
        rows = (f"{space.format(cell)},{rng.random()}" for cell in (space.all or ())[-count:])
        (folder / f"{count}.csv").write_text("\n".join(["arch,score", *rows]))
    for number in range(2000):
        (file := folder / "photos" / str(number % 4) / f"{number}.jpg").parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(16, 16, 3), dtype=np.uint8)).resize((256, 256)).save(file)


def _write_many_runs(folder: Path) -> None:
    """Copies of a real record, with other seeds, ranks and taus."""
    record, rng = json.loads(next(folder.glob("runs/e-ablate/*ogl*/result.json")).read_text()), np.random.default_rng(0)
    for number in range(1000):
        record["config"]["ogl"]["rank"], record["metrics"]["kendall_tau"] = 1 + number // 10, rng.random()
        (run := folder / "many" / str(number)).mkdir(parents=True)
        (run / "result.json").write_text(json.dumps(record | {"id": f"{number:016x}", "seed": number % 10}))


def _seconds(arguments: list[str], folder: Path, *, is_training: bool) -> float:
    """A training gets a data folder of its own, since it may save a table or decoded images."""
    own = {"OGLBENCH_DATA": str(folder / "data")} if is_training else {}
    environment = {name: value for name, value in os.environ.items() if name != "MLFLOW_TRACKING_URI"} | own
    start = perf_counter()
    done = subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, check=False)
    if done.returncode:
        sys.exit(done.stderr.decode(errors="replace"))
    return perf_counter() - start


def main() -> None:
    print("| Command | Given | Command line (s) | Python (s) |\n|---|---|--:|--:|")
    with TemporaryDirectory() as temporary:
        _write_inputs(root := Path(temporary))
        for given, command, call in CASES:
            name, seconds = command.split()[0], []
            twins = {
                "line": ["-m", "bench.cli", *shlex.split(command)],
                "python": ["-c", f"import bench; bench.{call}"],
            }
            for side, arguments in twins.items():
                (root / side).mkdir(exist_ok=True)
                if command == "report many":
                    _write_many_runs(root / side)
                seconds.append(_seconds(arguments, root / side, is_training=name not in ("query", "score")))
            print(f"| `{name}` | {given} | {seconds[0]:.1f} | {seconds[1]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
