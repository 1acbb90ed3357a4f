"""Makes `first_release.zip`. It is run from an empty folder, with commit caf0f81 on the import path."""

import shutil
from pathlib import Path

import bench

SETTINGS = {
    "network.channels": 2,
    "train.batch_size": 8,
    "train.steps": 12,
    "train.precision": "fp64",
    "evaluation.architectures": 6,
    "evaluation.images": 32,
    "randomnas.candidates": 3,
    "monitor.enabled": False,
    "forget.steps": 3,
    "forget.points": 1,
    "truth.architectures": 20,
    "truth.steps": 6,
}
OPTIONS = {"device": "cpu", "jobs": 1, "mlflow": False, "progress": False}
WITH_TABLE = SETTINGS | {"data.table": "truth/table.json"}
PLUG_INS = {
    "alone.py": "from methods import AddOn\nclass Mine(AddOn):\n    pass\n",
    "helped.py": "import helper\nfrom methods import AddOn\nclass Mine(AddOn):\n    pass\n",
    "helper.py": "RATE = 1\n",
}
METHODS = ["randomnas", "randomnas+ogl", "randomnas+alone.py:Mine", "randomnas+helped.py:Mine"]


def main():
    from bench.experiments.experiment import load_experiment
    from bench.experiments.plan import Planner
    from bench.running.execute import execute

    for name, text in PLUG_INS.items():
        Path(name).write_text(text)
    bench.truth("demo", [0], SETTINGS, out="truth", **OPTIONS)
    bench.run("demo", METHODS, [0], WITH_TABLE, out="rank", **OPTIONS)
    bench.forget("demo", METHODS[:2], [0], WITH_TABLE, out="forget", **OPTIONS)
    bench.tune("demo", 2, "randomnas", None, WITH_TABLE, out="tune", **OPTIONS)
    (spec,) = Planner("cpu").plan(load_experiment("demo").updated("randomnas+ogl", [0], WITH_TABLE))
    steps = iter(range(1, 99))
    execute(spec, Path("unfinished") / spec.folder_name, should_stop=lambda: next(steps) == 5)
    for path in [*Path().glob("[!u]*/*/checkpoint.pt"), *Path().glob("*/*/log.txt"), *Path().glob("*/*.png")]:
        path.unlink()
    shutil.rmtree("__pycache__", ignore_errors=True)
    # The records hold the table's place, which says nothing of the format.
    for path in (path for path in Path().rglob("*") if path.suffix in (".json", ".toml", ".log")):
        path.write_text(path.read_text().replace(f"{Path.cwd()}/", ""))
    shutil.make_archive(str(Path(__file__).with_suffix("")), "zip")


if __name__ == "__main__":
    main()
