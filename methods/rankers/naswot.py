"""Architecture search without training."""

from typing import Any

import torch
from torch import Tensor, nn

from methods.contract import Path
from methods.ranking import NetworkSettings, Ranker, images_setting
from methods.settings import Range


class NASWOTSettings(NetworkSettings):
    images: int = images_setting(128, "images that are compared", Range(16, 128, log=True))


class NASWOT(Ranker):
    """Takes ln |det K|, where K counts for each pair of images the ReLU units on which they agree."""

    paper = "Mellor et al. 2021"
    Settings = NASWOTSettings

    @torch.no_grad()
    def score(self, path: Path) -> Tensor:
        network, images = self.networks.build(path), self.networks.batch(self.settings.images).images
        both_on, units = images.new_zeros(len(images), len(images), dtype=torch.float64), 0

        def count(module: nn.Module, inputs: Any, output: Tensor) -> None:
            nonlocal units
            # In memory order, which saves a copy. The order of the units does not matter.
            is_on = (output.permute(0, 2, 3, 1) if output.dim() == 4 else output).flatten(1).sign()
            both_on.add_(is_on @ is_on.T)
            units += is_on.shape[1]

        for module in network.modules():
            if isinstance(module, nn.ReLU | nn.ReLU6):
                module.register_forward_hook(count)
        network(images)
        on = both_on.diagonal()
        both_off = units - on - on[:, None] + both_on
        return torch.linalg.slogdet(both_on + both_off).logabsdet
