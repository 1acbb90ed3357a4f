"""A few weights, and steps on seeded random gradients."""

import io
from functools import partial

import torch
from torch import nn
from torch.optim import SGD

from ogl import OGL

SHAPES = [(4, 3, 3, 3), (5, 4, 1, 1), (12,), (3, 20)]
momentum_sgd = partial(SGD, lr=0.1, momentum=0.9, nesterov=True, weight_decay=0.1)


def random_tensors(seed, dtype=torch.float64):
    generator = torch.Generator().manual_seed(seed)
    tensors = [torch.randn(shape, generator=generator).to(dtype) for shape in SHAPES]
    return [t.contiguous(memory_format=torch.channels_last) if t.ndim == 4 else t for t in tensors]


def new_weights(dtype=torch.float64):
    return [nn.Parameter(tensor) for tensor in random_tensors(1000, dtype)]


def wrapped(make_optimizer=momentum_sgd, dtype=torch.float64, **keywords):
    weights = new_weights(dtype)
    return OGL(make_optimizer(weights), **{"operations": [weights[:3], weights[3:]], **keywords})


def weights_of(optimizer):
    return [weight for group in optimizer.param_groups for weight in group["params"]]


def take_step(optimizer, seed, idle=()):
    """Step on the random gradients of this seed, and return how each weight moved."""
    weights = weights_of(optimizer)
    starts = [weight.detach().clone() for weight in weights]
    for index, (weight, gradient) in enumerate(zip(weights, random_tensors(seed, weights[0].dtype), strict=False)):
        weight.grad = None if index in idle else gradient
    optimizer.step()
    return [weight.detach() - start for weight, start in zip(weights, starts, strict=True)]


def train(optimizer, steps):
    for step in steps:
        take_step(optimizer, step, idle={step % 7})
        if step % 10 == 9 and getattr(optimizer, "by_task", False):
            optimizer.end_task()
    return flat(weights_of(optimizer))


def flat(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors]).double().numpy()


def resumed(optimizer, fresh):
    file = io.BytesIO()
    torch.save(optimizer.state_dict(), file)
    fresh.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    for weight, saved in zip(weights_of(fresh), weights_of(optimizer), strict=True):
        weight.data.copy_(saved)
    return fresh
