"""The training-free scores, written as plainly as their papers state them, on xautodl's network."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from methods.contract import Batch

Batches = Callable[..., Batch]
"""From a count of images, and the number of the batch."""


def hooked(network: nn.Module, kind: type[nn.Module], hook: Callable[..., Any]) -> None:
    for module in network.modules():
        if isinstance(module, kind):
            module.register_forward_hook(hook)


def layer_weights(network: nn.Module) -> list[Any]:
    return [module.weight for module in network.modules() if isinstance(module, nn.Conv2d | nn.Linear)]


def synflow(network: nn.Module, batch: Batches) -> float:
    for module in network.double().modules():
        if isinstance(module, nn.BatchNorm2d):
            module.forward = lambda x: x  # type: ignore[method-assign, assignment]
    for weight in network.parameters():
        weight.data.abs_()
    network(torch.ones_like(batch(1).images).double())[1].sum().backward()
    return sum((weight * weight.grad).abs().sum().item() for weight in layer_weights(network))


def naswot(network: nn.Module, batch: Batches, images: int = 128) -> float:
    kernels = []

    def count(module: nn.Module, inputs: Any, output: Any) -> None:
        on = (output.flatten(1) > 0).to(output.dtype)
        kernels.append(on @ on.T + (1 - on) @ (1 - on).T)

    hooked(network, nn.ReLU, count)
    with torch.no_grad():
        network(batch(images).images)
    return np.linalg.slogdet(torch.stack(kernels).sum(0).double().cpu().numpy())[1]


def jacov(network: nn.Module, batch: Batches, images: int = 64) -> float:
    x = batch(images).images.clone().requires_grad_()
    network(x)[1].sum().backward()
    values = np.linalg.eigvals(np.corrcoef(cast(Tensor, x.grad).flatten(1).cpu().numpy())).real + 1e-5
    return -np.sum(np.log(values) + 1 / values)


def zico(network: nn.Module, batch: Batches, images: int = 64) -> float:
    gradients = []
    for number in range(2):
        network.zero_grad()
        nn.functional.cross_entropy(network(batch(images, number).images)[1], batch(images, number).labels).backward()
        gradients.append([weight.grad.flatten().cpu().numpy().copy() for weight in layer_weights(network)])
    layers = [np.array(layer) for layer in zip(*gradients, strict=True)]
    sums = [np.sum(np.abs(each).mean(0) / np.where(each.std(0) > 0, each.std(0), np.inf)) for each in layers]
    return sum(np.log(each) for each in sums if each)


def meco(network: nn.Module, batch: Batches) -> float:
    least = []

    def keep(module: nn.Module, inputs: Any, output: Any) -> None:
        if isinstance(output, torch.Tensor) and output.dim() == 4 and output[0, 0].numel() > 1:
            least.append(torch.linalg.eigvalsh(torch.corrcoef(output[0].flatten(1)).nan_to_num(0, 0, 0))[0].item())

    hooked(network, nn.Module, keep)
    with torch.no_grad():
        network(batch(1).images)
    return sum(least)


def aznas(network: Any, batch: Batches, images: int = 64) -> tuple[float, ...]:
    passages = _passages(network, batch, images)
    features = [passages[0].x, *(each.output for each in passages)]
    spectra = [torch.linalg.eigvalsh(torch.cov(_rows(each.detach()).T)).clamp(min=0) for each in features]
    entropies = [torch.special.entr(each / each.sum()).sum().item() for each in spectra]
    return sum(entropies), min(np.diff(entropies)), _trainability(passages)


def trainability(network: Any, batch: Batches, images: int = 32) -> float:
    return _trainability(_passages(network, batch, images))


def isometry(network: Any, batch: Batches, images: int = 32) -> float:
    passages = _passages(network, batch, images)
    growths = [(each.back.square().mean().sqrt() * each.x.norm() / each.output.norm()).item() for each in passages]
    return -np.abs(np.log(growths)).mean()


def _passages(network: Any, batch: Batches, images: int) -> list[SimpleNamespace]:
    for weight in layer_weights(network):
        nn.init.kaiming_normal_(weight)
    output, passages = network.stem(torch.randn_like(batch(images).images)), []
    for block in network.cells:
        output = block(x := output)
        (back,) = torch.autograd.grad(output, x, signs := torch.randint_like(output, 2) * 2 - 1)
        passages.append(SimpleNamespace(x=x, output=output, signs=signs, back=back))
    return passages


def _trainability(passages: list[SimpleNamespace]) -> float:
    gains = []
    for each in passages:
        back, signs = (
            nn.functional.pixel_unshuffle(each.back, each.x.shape[2] // each.output.shape[2]),
            _rows(each.signs),
        )
        gains.append(torch.linalg.svdvals(_rows(back).T @ signs / len(signs)).max().item())
    return float(np.mean([2 - gain - 1 / gain for gain in gains]))


def _rows(features: Tensor) -> Tensor:
    return features.permute(0, 2, 3, 1).flatten(0, 2)
