"""A supernet of three ragged edges in float64, and the least harness that trains a method on it."""

import copy
import io
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from methods import Batch, Context, Judge, SearchSpace
from methods.method import Method
from methods.registry import load_method

EDGES = (("skip", 1, 3), (1, "skip"), ("none", "skip", 1, 3))
"""A number is a convolution's kernel size. `none` cuts the network in two, so a search should learn to avoid it."""
CHOICES = tuple(map(len, EDGES))
WIDTH, CLASSES, BATCH, STEPS_PER_EPOCH = 3, 3, 12, 6
IMAGES = BATCH * STEPS_PER_EPOCH
LR = 0.1


def size(path):
    kernels = [edge[choice] for edge, choice in zip(EDGES, path, strict=True)]
    return 100 + sum((kernel * WIDTH) ** 2 for kernel in kernels if isinstance(kernel, int))


SPACE = SearchSpace(CHOICES, size)


class Toy(nn.Module):
    def __init__(self):
        super().__init__()
        rng = np.random.default_rng(0)

        def weight(*shape):
            values = torch.tensor(rng.normal(size=shape) / np.sqrt(4 * np.prod(shape[1:])))
            return nn.Parameter(values.contiguous(memory_format=torch.channels_last) if len(shape) == 4 else values)

        self.stem, self.classifier, self.bias = weight(WIDTH, 2, 3, 3), weight(CLASSES, 4 * WIDTH), weight(CLASSES)
        self.operations = {
            (edge, choice): [weight(WIDTH, WIDTH, kernel, kernel)]
            for edge, kernels in enumerate(EDGES)
            for choice, kernel in enumerate(kernels)
            if isinstance(kernel, int)
        }
        self.kernels = nn.ParameterList(kernel for (kernel,) in self.operations.values())
        self.watchers = []

    def convolve(self, x, weight, stride=1):
        for watcher in self.watchers:
            watcher(weight, x.detach(), stride)
        return torch.conv2d(x, weight, None, stride, weight.shape[-1] // 2).tanh()

    def operate(self, x, edge, choice):
        if (edge, choice) in self.operations:
            return x + self.convolve(x, *self.operations[edge, choice])
        return x if EDGES[edge][choice] == "skip" else 0 * x

    def forward(self, images, route, chosen=None):
        x = self.convolve(images, self.stem, 2)
        for edge, count in enumerate(CHOICES):
            if isinstance(route, tuple):
                x = self.operate(x, edge, route[edge])
            elif chosen is None:
                x = sum(route[edge, choice] * self.operate(x, edge, choice) for choice in range(count))
            else:
                gate = route[edge, chosen[edge]]
                x = gate * self.operate(x, edge, chosen[edge]) + route[edge].sum() - gate
        return nn.functional.linear(x.flatten(1), self.classifier, self.bias)

    def patches(self, weight, x, stride):
        return nn.functional.unfold(x, weight.shape[-1], padding=weight.shape[-1] // 2, stride=stride)[0]

    @contextmanager
    def watched(self, watcher):
        self.watchers.append(watcher)
        yield
        self.watchers.remove(watcher)


def _split(seed):
    labels = np.arange(IMAGES) % CLASSES
    patterns = np.random.default_rng(0).normal(size=(CLASSES, 2, 4, 4))
    images = patterns[labels] + np.random.default_rng(seed).normal(size=(IMAGES, 2, 4, 4))
    return Batch(torch.tensor(images), torch.tensor(labels), np.arange(IMAGES))


TRAINING, VALIDATION = _split(1), _split(2)


def take(split, indices):
    return Batch(split.images[indices], split.labels[indices], indices)


def nth_batch(split, number, order=None):
    return take(split, (split.indices if order is None else order).reshape(-1, BATCH)[number % STEPS_PER_EPOCH])


class Run:
    """Settings are given by section, as in `Run("gdas+ogl", ogl={"rank": 2})`."""

    def __init__(self, name, steps=60, seed=0, in_turns=False, supernet=None, **settings):
        self.supernet = supernet or Toy()
        self.weights = list(self.supernet.parameters())
        self.optimizer = torch.optim.SGD(
            [{"params": self.weights, "initial_lr": LR}], LR, momentum=0.5, weight_decay=1e-3, nesterov=True, fused=True
        )
        for weight in self.weights:
            self.optimizer.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
        self.order, self.validations = None, 0
        space = getattr(self.supernet, "rules", SPACE)
        self.context = Context(
            space, self.supernet, self.optimizer, self.validation_batch, IMAGES, steps, STEPS_PER_EPOCH, in_turns
        )
        self.context.trains = load_method(name)[0].part.trains
        values = {"enas": {"updates": 1, "samples": 4}} | settings
        self.sampler, *self.add_ons = [
            loaded.part(
                self.context, loaded.part.Settings(**values.get(loaded.section, {})), np.random.default_rng([seed, at])
            )
            for at, loaded in enumerate(load_method(name))
        ]
        self.method = Method(self.context, self.sampler, self.add_ons, clip=1e3)

    def validation_batch(self):
        self.validations += 1
        return nth_batch(VALIDATION, self.validations - 1)

    def next_batch(self):
        return nth_batch(TRAINING, self.context.step, self.order)

    def train(self, steps=1):
        """Returns all the routes that were drawn."""
        routes = []
        for _ in range(steps):
            if self.context.step % STEPS_PER_EPOCH == 0:
                self.order = self.sampler.order_images()
            self.optimizer.param_groups[0]["lr"] = LR
            routes += self.method.train_step(self.next_batch())[1]
        return routes

    def follow(self, *paths):
        """Train these paths, one a step, whatever the sampler would draw."""
        for path in paths:
            self.sampler.draw = lambda path=path: [path]
            self.train()
        del self.sampler.draw

    def gradients(self, batch, *terms):
        """Plain autograd's gradient of Σ share × loss over (route, share) terms. None for a weight not in use."""
        loss = sum(share * self.context.loss(batch, route) for route, share in terms)
        return dict(zip(self.weights, torch.autograd.grad(loss, self.weights, allow_unused=True), strict=True))

    def assert_gradients(self, expected):
        torch.testing.assert_close([weight.grad for weight in self.weights], [expected[each] for each in self.weights])

    @torch.no_grad()
    def losses(self, paths):
        return np.array([self.context.loss(VALIDATION, path).item() for path in paths])

    def pick(self):
        return self.method.pick(Judge(lambda paths: -self.losses(paths)))

    def state(self):
        owners = {name: getattr(self, name).state_dict() for name in ("supernet", "optimizer", "method")}
        order = None if self.order is None else self.order.tolist()
        return copy.deepcopy(owners) | {"order": order, "validations": self.validations}

    def load(self, state):
        for name in ("supernet", "optimizer", "method"):
            getattr(self, name).load_state_dict(copy.deepcopy(state[name]))
        self.order, self.validations = state["order"] and np.array(state["order"]), state["validations"]


def same(first, second):
    """Equality to the bit, through nested dicts, lists and tuples."""
    if isinstance(first, torch.Tensor):
        return first.dtype == second.dtype and torch.equal(first, second)
    if isinstance(first, dict):
        return same(list(first.items()), list(second.items()))
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(same, first, second))
    return first == second


def through_a_file(state):
    file = io.BytesIO()
    torch.save(state, file)
    file.seek(0)
    return torch.load(file, weights_only=True)
