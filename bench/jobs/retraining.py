"""One architecture trained alone as an ordinary network, and then tested."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import torch

from bench.data.images import Images, Split
from bench.jobs.job import Inputs, Job, Outcome, Pulse, Tick
from bench.measuring.scoring import Scorer
from bench.runs.spec import RunSpec
from bench.spaces.space import Space
from bench.spaces.standalone import Standalone
from bench.training.batches import Pixels
from bench.training.regularisers import Regularisers
from bench.training.trainer import Fixed, Trainer

_TEST_BATCH = 256
_VALIDATES_ON_TRAINING_IMAGES = ("cifar10",)
"""Its search holds half of the training images back, and the benchmarks' test accuracies come from all of them."""
_VALIDATES_ON_TEST_IMAGES = ("cifar100", "imagenet16")
"""Papers test on all of those, unless a table that tested on half of them is to be matched."""


class RetrainingJob(Job):
    def __init__(self, spec: RunSpec, inputs: Inputs, pulse: Pulse = lambda: None) -> None:
        super().__init__(spec, replace(inputs, images=_with_all_images(inputs.images, inputs.space)), pulse)
        self.table, self.architecture = inputs.table, self.space.parse(spec.architectures[0])
        train = self.config.train
        parts: list[Any] = [(Fixed, self.architecture)]
        parts += [(Regularisers, train)] if train.drop_path or train.auxiliary else []
        build = partial(Standalone, self.space, architecture=self.architecture, auxiliary=train.auxiliary > 0)
        self.trainer = Trainer(self.workload, self.config.network, train, parts, spec.seed, build=build)

    def run(self, tick: Tick) -> Outcome:
        self.train(tick)
        workload = self.workload
        test = Pixels(workload.images, workload.images.test, workload.device, workload.dtype)
        with self.clocks.running("scoring"):
            scorer = Scorer(self.trainer.supernet, test.fixed_batches(len(test), _TEST_BATCH), pulse=self.pulse)
            (scores,) = scorer.each([self.architecture], probe=False)
        metrics = {
            "test_accuracy": scores.accuracy,
            "test_loss": scores.loss,
            "table_test_accuracy": self._listed_accuracy(),
            "parameters": sum(map(torch.numel, cast(Standalone, self.trainer.supernet).network.parameters())),
            "steps": self.trainer.context.step,
        }
        return Outcome(metrics, {"selected": self.spec.architectures[0]})

    def _listed_accuracy(self) -> float | None:
        if self.table is None:
            return None
        (accuracy,) = self.table.at(self.table.test[self.workload.images.name], [self.architecture]).tolist()
        return None if math.isnan(accuracy) else accuracy

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"trainer": self.trainer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.trainer.load_state_dict(state["trainer"])


def _with_all_images(images: Images, space: Space) -> Images:
    if images.name in _VALIDATES_ON_TRAINING_IMAGES:
        return replace(images, train=_joined(images.train, images.valid))
    if images.name in _VALIDATES_ON_TEST_IMAGES and images.name not in space.datasets:
        return replace(images, test=_joined(images.test, images.valid))
    return images


def _joined(first: Split, second: Split) -> Split:
    return Split(np.r_[first.images, second.images], np.r_[first.labels, second.labels])
