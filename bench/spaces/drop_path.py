"""Drop-path: during training, each image loses an operation's output by chance."""

from torch import Tensor, nn


class DropPath(nn.Module):
    """It does nothing until its `chance` is raised, as `oglbench retrain` does."""

    chance = 0.0

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.chance):
            return x
        return x * x.new_empty(len(x), 1, 1, 1).bernoulli_(1 - self.chance).div_(1 - self.chance)
