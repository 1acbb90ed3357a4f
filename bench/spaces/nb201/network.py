"""The benchmark's stand-alone network, in ordinary modules."""

import torch
from torch import Tensor, nn

from bench.spaces.nb201.architecture import EDGES, OUTPUT_NODE
from bench.spaces.pooling import MeanPool
from bench.spaces.space import Choose, Shape


class Zero(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return torch.zeros_like(x)


def _relu_conv_norm(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(nn.ReLU(), convolution, nn.BatchNorm2d(outputs))


def _operations(width: int) -> list[nn.Module]:
    convolutions = (_relu_conv_norm(width, width, size) for size in (1, 3))
    return [Zero(), nn.Identity(), *convolutions, MeanPool()]


class Cell(nn.Module):
    def __init__(self, choose: Choose, width: int) -> None:
        super().__init__()
        self.edges = nn.ModuleList(choose(edge, _operations(width)) for edge in range(len(EDGES)))

    def forward(self, x: Tensor) -> Tensor:
        nodes = {0: x}

        def value(node: int) -> Tensor:
            return nodes[node] if node in nodes else torch.zeros_like(x)

        for (source, target), operation in zip(EDGES, self.edges, strict=True):
            if not isinstance(operation, Zero):
                term = operation(value(source))
                nodes[target] = nodes[target] + term if target in nodes else term
        return value(OUTPUT_NODE)


class Reduction(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.residual = nn.Sequential(_relu_conv_norm(width, 2 * width, 3, 2), _relu_conv_norm(2 * width, 2 * width, 3))
        self.shortcut = nn.Sequential(nn.AvgPool2d(2), nn.Conv2d(width, 2 * width, 1, bias=False))

    def forward(self, x: Tensor) -> Tensor:
        return self.residual(x) + self.shortcut(x)


def build(choose: Choose, shape: Shape) -> nn.Module:
    width = shape.channels
    layers: list[nn.Module] = [nn.Conv2d(shape.image_channels, width, 3, padding=1, bias=False), nn.BatchNorm2d(width)]
    for stage in range(3):
        if stage:
            layers.append(Reduction(width))
            width *= 2
        layers += [Cell(choose, width) for _ in range(shape.cells)]
    head = nn.BatchNorm2d(width), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, shape.classes)
    return nn.Sequential(*layers, *head)
