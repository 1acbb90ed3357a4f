"""Short float64 runs of every method. `python -m tests.pinned.trajectories` pins what they give now.

Pin anew only when a method is meant to compute something else, and say so in the changelog.
"""

import json
from pathlib import Path

import numpy as np
import torch

from bench.measuring.scoring import Scorer
from bench.training.settings import NetworkSettings, TrainSettings
from bench.training.trainer import Trainer
from methods.contract import Judge, Sampler
from methods.registry import load_method, load_part
from tests.tiny import TRAINING_PARTS, colour_workload

FILE = Path(__file__).with_name("trajectories.json")
STEPS = 14
"""Past the end of an epoch, and past WPL's first renewal."""
CELLS = [(3, 3, 3, 1, 3, 2), (2, 0, 4, 1, 3, 0), (4, 1, 2, 0, 0, 3)]
SHORTER = {"enas": {"updates": 2, "samples": 3}}
METHODS = [name if issubclass(load_part(name).part, Sampler) else f"randomnas+{name}" for name in TRAINING_PARTS]
METHODS += ["gdas+ogl", "darts+ogl", "weighted+muon+ogl"]


def trajectory(method):
    # Initial weights that are drawn in float32 round differently on CPUs without fused multiply-add.
    torch.set_default_dtype(torch.float64)
    try:
        return _trajectory(method)
    finally:
        torch.set_default_dtype(torch.float32)


def _trajectory(method):
    workload = colour_workload()
    parts = [(each.part, each.part.Settings(**SHORTER.get(each.name, {}))) for each in load_method(method)]
    trainer = Trainer(workload, NetworkSettings(channels=4), TrainSettings(batch_size=8, steps=STEPS), parts, 0)
    for _ in range(STEPS):
        trainer.step()
    scorer = Scorer(trainer.supernet, workload.valid.fixed_batches(32, 16))
    merits = np.random.RandomState(0).rand(6, 5)
    pick = trainer.method.pick(Judge(lambda paths: merits[range(6), np.array(paths)].sum(1)))
    weights = torch.cat([weight.detach().flatten() for weight in trainer.supernet.parameters()])
    return {
        "losses": [loss.item() for loss in trainer.losses],
        "scores": [value for scores in scorer.each(CELLS) for value in scores],
        "weights": [weights.norm().item(), weights.sum().item()],
        "pick": list(map(int, pick)),
    }


if __name__ == "__main__":
    lines = [f"{json.dumps(method)}: {json.dumps(trajectory(method))}" for method in METHODS]
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
