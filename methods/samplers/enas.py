"""Efficient architecture search: a recurrent controller trained by REINFORCE."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from methods.contract import Judge, Path, Route, Sampler, Step
from methods.errors import require_finite
from methods.optimizers import LeanAdam
from methods.selection import RandomPickSettings, best_of
from methods.settings import Range, setting

_GRADIENT_LIMIT = 5.0


class ENASSettings(RandomPickSettings):
    lr: float = setting(1e-3, "Adam's rate for the controller", gt=0, tune=Range(1e-4, 1e-2, log=True))
    hidden: int = setting(32, "width of the LSTM", ge=1, le=4096)
    layers: int = setting(2, "layers of the LSTM", ge=1, le=16)
    temperature: float = setting(5.0, "divides the controller's logits", gt=0)
    tanh_constant: float = setting(2.5, "bounds the controller's logits", gt=0)
    entropy_weight: float = setting(1e-4, "weight of entropy in the reward", ge=0, tune=Range(1e-5, 1e-1, log=True))
    baseline_decay: float = setting(0.99, "decay of the mean reward, for each sample", ge=0, lt=1)
    updates: int = setting(50, "controller updates after each epoch", ge=1, le=100_000, miniature=2)
    samples: int = setting(20, "paths in a controller update", ge=1, le=10_000, miniature=3)


class Samples(NamedTuple):
    paths: list[Path]
    log_chances: Tensor
    entropies: Tensor


class Controller(nn.Module):
    """Chooses edge by edge, each time from the choice before."""

    def __init__(self, mask: Tensor, settings: ENASSettings, dtype: torch.dtype, generator: torch.Generator) -> None:
        super().__init__()
        self.padding, self.settings, self.generator = ~mask, settings, generator
        # Built without values, because the layers' own initialisation draws from the global generator.
        with torch.device("meta"):
            self.start = nn.Parameter(torch.empty(settings.hidden))
            self.embedding = nn.Parameter(torch.empty(mask.shape[1], settings.hidden))
            self.cells = nn.ModuleList(nn.LSTMCell(settings.hidden, settings.hidden) for _ in range(settings.layers))
            self.head = nn.Linear(settings.hidden, mask.shape[1])
        for weight in self.to_empty(device="cpu").to(dtype).parameters():
            nn.init.uniform_(weight, -0.1, 0.1, generator)

    def forward(self, count: int) -> Samples:
        x, states = self.start.expand(count, -1), [None] * len(self.cells)
        choices, log_chances, entropies = [], [], []
        for padding in self.padding:
            for layer, cell in enumerate(self.cells):
                states[layer] = state = cell(x, states[layer])
                x = state[0]
            logits = require_finite(self.head(x), "The controller's logits") / self.settings.temperature
            logs = (self.settings.tanh_constant * logits.tanh()).masked_fill(padding, -torch.inf).log_softmax(1)
            chances = logs.detach().exp()
            choices.append(torch.multinomial(chances, 1, generator=self.generator))
            log_chances.append(logs.gather(1, choices[-1]))
            entropies.append(torch.special.entr(chances))
            x = self.embedding[choices[-1][:, 0]]
        paths = [tuple(path) for path in torch.cat(choices, 1).tolist()]
        return Samples(paths, torch.cat(log_chances, 1).sum(1), torch.cat(entropies, 1).sum(1))


class ENAS(Sampler):
    """Trains paths from an LSTM that REINFORCE rewards with validation accuracy, and picks the best of its samples."""

    paper = "Pham et al. 2018"
    passes = "1, and enas.updates × enas.samples forward after each epoch"
    Settings = ENASSettings
    by_edge = True

    def setup(self) -> None:
        self.generator = torch.Generator().manual_seed(int(self.rng.integers(2**62)))
        dtype = next(self.context.supernet.parameters()).dtype
        self.controller = Controller(self.context.space.mask, self.settings, dtype, self.generator)
        self.adam = LeanAdam(self.controller.parameters(), self.settings.lr, betas=(0.0, 0.999), eps=1e-3)
        self.baseline: float | None = None
        self.entropy = 0.0
        self.waiting: list[Path] = []

    def draw(self) -> list[Route]:
        if not self.waiting:
            # The controller stands still during an epoch, so all its paths are one batch.
            self.waiting = self.sample(self.context.steps_per_epoch)
        return [self.waiting.pop()]

    @torch.no_grad()
    def sample(self, count: int) -> list[Path]:
        samples = self.controller(count)
        self.entropy = samples.entropies.mean().item() / len(self.context.space.choices)
        return samples.paths

    def after_step(self, step: Step) -> None:
        if not self.waiting or self.context.step + 1 == self.context.steps:
            for _ in range(self.settings.updates):
                self.reinforce()

    def reinforce(self) -> None:
        samples = self.controller(self.settings.samples)
        rewards = self.accuracies(samples.paths) + self.settings.entropy_weight * samples.entropies
        baseline = rewards.mean().item() if self.baseline is None else self.baseline
        self.adam.zero_grad()
        (-(rewards - baseline) * samples.log_chances).mean().backward()
        nn.utils.clip_grad_norm_(self.controller.parameters(), _GRADIENT_LIMIT)
        self.adam.step()
        for reward in rewards.tolist():
            baseline += (1 - self.settings.baseline_decay) * (reward - baseline)
        self.baseline = baseline

    @torch.no_grad()
    def accuracies(self, paths: list[Path]) -> Tensor:
        """Each on a validation batch of its own."""
        shares = []
        for path in paths:
            batch = self.context.validation_batch()
            best, predicted = self.context.supernet(batch.images, path).max(1)
            # An argmax of NaNs would pass for an answer.
            shares.append(torch.where(best.isfinite(), predicted == batch.labels, torch.nan).mean())
        return require_finite(torch.stack(shares).cpu(), "The controller's rewards")

    def pick(self, judge: Judge) -> Path:
        return best_of(list(dict.fromkeys(self.sample(self.settings.candidates))), judge)

    def diagnostics(self) -> dict[str, float]:
        return {"entropy": self.entropy, "baseline": self.baseline or 0.0}
