"""Strided 1x1 convolutions that are safe on a CPU without AVX-512.

There oneDNN's gradient of the weights writes past its buffer, if a channels-last input has under eight channels.
"""

from torch import Tensor, nn
from torch.nn import functional

SAFE_CHANNELS = 8


class _Subsampling(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        return functional.conv2d(
            x[..., :: self.stride[0], :: self.stride[1]], self.weight, self.bias, groups=self.groups
        )


def subsample_first(network: nn.Module) -> None:
    """Such layers then leave out the unread pixels themselves, and convolve without a stride."""
    for layer in network.modules():
        if type(layer) is nn.Conv2d and layer.kernel_size == (1, 1) and layer.padding in ((0, 0), "valid"):
            is_narrow = layer.in_channels // layer.groups < SAFE_CHANNELS
            if is_narrow and layer.stride != (1, 1):
                layer.__class__ = _Subsampling
