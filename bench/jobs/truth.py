"""Architectures trained alone, each from new weights: the rows of a ground-truth table."""

from typing import Any

from bench.jobs.job import Inputs, Job, Outcome, Pulse, Tick
from bench.measuring.scoring import Scorer
from bench.runs.spec import RunSpec
from bench.training.batches import Pixels
from bench.training.randomness import stream
from bench.training.trainer import Fixed, Trainer

BATCH_SIZE = 256


class TruthJob(Job):
    """It resumes between architectures."""

    def __init__(self, spec: RunSpec, inputs: Inputs, pulse: Pulse = lambda: None) -> None:
        super().__init__(spec, inputs, pulse)
        self.rows: dict[str, list[float]] = {}

    def run(self, tick: Tick) -> Outcome:
        workload = self.workload
        test = Pixels(workload.images, workload.images.test, workload.device, workload.dtype)
        splits = [pixels.fixed_batches(len(pixels), BATCH_SIZE) for pixels in (workload.valid, test)]
        for text in self.spec.architectures[len(self.rows) :]:
            cell = self.space.parse(text)
            # A seed of its own: a supernet that started from the same weights would know part of the answer.
            seed = int(stream(self.spec.seed, "truth", self.space.index(cell)).integers(2**62))
            settings = self.config.network, self.config.train
            self.trainer = trainer = Trainer(workload, *settings, [(Fixed, cell)], seed, build=self.space.supernet)
            with self.clocks.running("train"):
                while trainer.context.step < trainer.context.steps:
                    trainer.step()
                    tick("architectures", len(self.rows), len(self.spec.architectures))
            with self.clocks.running("scoring"):
                self.rows[text] = [Scorer(trainer.supernet, batches).accuracies([cell])[0] for batches in splits]
        return Outcome({}, {"rows": self.rows})

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"rows": self.rows}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.rows = state["rows"]
