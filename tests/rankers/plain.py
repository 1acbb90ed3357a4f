"""The training-free scores, written as plainly as their papers state them, on xautodl's network."""

import numpy as np
import torch
from torch import nn


def hooked(network, kind, hook):
    for module in network.modules():
        if isinstance(module, kind):
            module.register_forward_hook(hook)


def layer_weights(network):
    return [module.weight for module in network.modules() if isinstance(module, nn.Conv2d | nn.Linear)]


def synflow(network, batch):
    for module in network.double().modules():
        if isinstance(module, nn.BatchNorm2d):
            module.forward = lambda x: x
    for weight in network.parameters():
        weight.data.abs_()
    network(torch.ones_like(batch(1).images).double())[1].sum().backward()
    return sum((weight * weight.grad).abs().sum().item() for weight in layer_weights(network))


def naswot(network, batch, images=128):
    kernels = []

    def count(module, inputs, output):
        on = (output.flatten(1) > 0).to(output.dtype)
        kernels.append(on @ on.T + (1 - on) @ (1 - on).T)

    hooked(network, nn.ReLU, count)
    with torch.no_grad():
        network(batch(images).images)
    return np.linalg.slogdet(sum(kernels).double().numpy())[1]


def jacov(network, batch, images=64):
    x = batch(images).images.clone().requires_grad_()
    network(x)[1].sum().backward()
    values = np.linalg.eigvals(np.corrcoef(x.grad.flatten(1).numpy())).real + 1e-5
    return -np.sum(np.log(values) + 1 / values)


def zico(network, batch, images=64):
    gradients = []
    for number in range(2):
        network.zero_grad()
        nn.functional.cross_entropy(network(batch(images, number).images)[1], batch(images, number).labels).backward()
        gradients.append([weight.grad.flatten().numpy().copy() for weight in layer_weights(network)])
    layers = [np.array(layer) for layer in zip(*gradients, strict=True)]
    return sum(np.log(np.sum(np.abs(each).mean(0) / np.where(each.std(0) > 0, each.std(0), np.inf))) for each in layers)


def meco(network, batch):
    least = []

    def keep(module, inputs, output):
        if isinstance(output, torch.Tensor) and output.dim() == 4 and output[0, 0].numel() > 1:
            least.append(torch.linalg.eigvalsh(torch.corrcoef(output[0].flatten(1)).nan_to_num(0, 0, 0))[0].item())

    hooked(network, nn.Module, keep)
    with torch.no_grad():
        network(batch(1).images)
    return sum(least)
