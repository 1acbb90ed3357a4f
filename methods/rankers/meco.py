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
        by_width: dict[int, dict[int, Tensor]] = defaultdict(dict)

        def keep(module: nn.Module, inputs: Any, output: Any) -> None:
            if not (isinstance(output, Tensor) and output.dim() == 4):
                return
            if output.shape[1] >= output[0, 0].numel():
                return  # So few pixels leave the correlations singular, and the least eigenvalue 0.
            # A container gives the very tensor that its last layer gave.
            if not (seen and seen[-1][0] is output and seen[-1][1] == output._version):
                pixels = output[0].flatten(1).T
                centred = pixels - pixels.mean(0)
                by_width[output.shape[1]][len(seen)] = centred.T @ centred
                seen.append((output, output._version))
            places.append(len(seen) - 1)

        for module in network.modules():
            module.register_forward_hook(keep)
        network(self.networks.batch(1).images)
        least: dict[int, float] = {}
        for scatters in by_width.values():
            least.update(zip(scatters, _least_eigenvalues(torch.stack([*scatters.values()])).tolist(), strict=True))
        return sum(least[place] for place in places)


def _least_eigenvalues(scatters: Tensor) -> Tensor:
    """A constant channel has no correlation, which counts as 0."""
    scales = scatters.diagonal(0, 1, 2).double().rsqrt()
    return torch.linalg.eigvalsh((scatters * scales[:, None] * scales[..., None]).nan_to_num_(0, 0, 0))[:, 0]
