"""NAS-Bench-Macro's network, in ordinary modules."""

from torch import Tensor, nn

from bench.spaces.depthwise import Depthwise
from bench.spaces.macro import layout
from bench.spaces.pointwise import pointwise
from bench.spaces.space import Choose, Shape


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def _chain(convolutions: list[layout.Convolution]) -> list[nn.Module]:
    """With a ReLU between them."""
    modules: list[nn.Module] = []
    for inputs, outputs, size, stride, groups in convolutions:
        if groups > 1:
            modules.append(Depthwise(inputs, size, stride))
        elif size == 1:
            modules.append(pointwise(inputs, outputs, stride))
        else:
            modules.append(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False))
        modules += [nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    return modules[:-1]


def _operation(layer: layout.Layer, operation: int) -> nn.Module:
    is_residual = layer.stride == 1 and operation != layout.IDENTITY
    return (Residual if is_residual else nn.Sequential)(*_chain(layout.convolutions(layer, operation)))


def build(choose: Choose, shape: Shape) -> nn.Module:
    searched = [
        choose(edge, [_operation(layer, operation) for operation in (layout.IDENTITY, *layout.BLOCKS)])
        for edge, layer in enumerate(layout.layers(shape))
    ]
    stem, head = ([*_chain([each]), nn.ReLU(inplace=True)] for each in (layout.stem(shape), layout.head(shape)))
    classifier = nn.Linear(layout.head(shape).outputs, shape.classes)
    return nn.Sequential(*stem, *searched, *head, nn.AdaptiveAvgPool2d(1), nn.Flatten(), classifier)
