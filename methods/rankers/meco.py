"""The least eigenvalue of the channels' correlation."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from methods.contract import Path
from methods.ranking import NetworkSettings, Ranker


class MeCo(Ranker):
    """Sums over the modules the least eigenvalue of the correlations between their output's channels, for one image."""

    paper = "Jiang et al. 2023"
    Settings = NetworkSettings

    @torch.no_grad()
    def score(self, path: Path) -> float:
        network = self.networks.build(path)
        seen: list[tuple[Tensor, int]] = []
        places: list[int] = []
        by_shape: dict[torch.Size, dict[int, Tensor]] = defaultdict(dict)

        def keep(module: nn.Module, inputs: Any, output: Any) -> None:
            if not (isinstance(output, Tensor) and output.dim() == 4):
                return
            # A container gives the very tensor that its last layer gave.
            if not (seen and seen[-1][0] is output and seen[-1][1] == output._version):
                by_shape[output.shape][len(seen)] = output[0].flatten(1).T.clone()
                seen.append((output, output._version))
            places.append(len(seen) - 1)

        for module in network.modules():
            module.register_forward_hook(keep)
        network(self.networks.batch(1).images)
        least: dict[int, float] = {}
        for outputs in by_shape.values():
            least.update(zip(outputs, _least_eigenvalues(torch.stack([*outputs.values()])).tolist(), strict=True))
        return sum(least[place] for place in places)


def _least_eigenvalues(outputs: Tensor) -> Tensor:
    """Each output has a column for each channel. A constant channel has no correlation, which counts as 0."""
    centred = outputs - outputs.mean(1, keepdim=True)
    directions = (centred * centred.square().sum(1, keepdim=True).rsqrt()).nan_to_num_(0, 0, 0)
    return torch.linalg.eigvalsh((directions.mT @ directions).double())[:, 0]
