"""Small sequences of tasks. `python -m tests.ogl.continual` prints the table in docs/ogl.md."""

from functools import cache, partial
from statistics import fmean

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss

from ogl import OGL

TASKS, STEPS, BATCH = 5, 200, 32
TEST_IMAGES = 400


def plain(optimizer):
    return optimizer


by_task = partial(OGL, by_task=True)


@cache
def digits():
    images, labels = load_digits(return_X_y=True)
    return torch.tensor(images).float() / 16, torch.tensor(labels)


def permuted(images, labels):
    return [(images[:, torch.randperm(64)], labels, torch.ones_like(labels, dtype=bool)) for _ in range(TASKS)]


def two_classes(images, labels):
    return [(images, labels % 2, labels // 2 == task) for task in range(TASKS)]


def mlp(outputs):
    return nn.Sequential(nn.Linear(64, 100), nn.ReLU(), nn.Linear(100, outputs))


def conv_net(outputs):
    stem = [nn.Unflatten(1, (1, 8, 8)), nn.Conv2d(1, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU()]
    body = [nn.Conv2d(8, 16, 3, stride=2), nn.BatchNorm2d(16), nn.ReLU()]
    return nn.Sequential(*stem, *body, nn.Flatten(), nn.Linear(144, outputs))


def learn(model, wrap, tasks, loss):
    optimizer = wrap(torch.optim.AdamW(model.parameters(), lr=0.01))
    for inputs, targets in tasks:
        for batch in torch.randint(len(inputs), (STEPS, BATCH)):
            optimizer.zero_grad()
            loss(model(inputs[batch]), targets[batch]).backward()
            optimizer.step()
        if isinstance(optimizer, OGL):
            optimizer.end_task()
    model.eval().requires_grad_(False)


@torch.random.fork_rng()
def accuracy(make_tasks, make_model, wrap, seed):
    """The mean over all tasks, in percent, on held-out images once the last task is learned."""
    torch.manual_seed(seed)
    tasks = make_tasks(*digits())
    is_test = torch.randperm(len(digits()[1])) < TEST_IMAGES
    model = make_model(int(tasks[0][1].max()) + 1)
    learn(model, wrap, [(x[used & ~is_test], y[used & ~is_test]) for x, y, used in tasks], cross_entropy)
    return 100 * fmean((model(x).argmax(1) == y)[used & is_test].float().mean() for x, y, used in tasks)


@torch.random.fork_rng()
def regression_loss(dimensions, scale, wrap, seed):
    """One linear map of 20 inputs, with weights of this scale. Each task's inputs span that many dimensions."""
    torch.manual_seed(seed)
    weights, model = scale * torch.randn(20, 1), nn.Linear(20, 1)
    inputs = [torch.randn(256, dimensions) @ torch.randn(dimensions, 20) / dimensions**0.5 for _ in range(TASKS)]
    tasks = [(x, x @ weights + scale) for x in inputs]
    learn(model, wrap, tasks, mse_loss)
    return fmean(mse_loss(model(x), y) for x, y in tasks)


PROBLEMS = {
    "permuted": partial(accuracy, permuted, mlp),
    "two classes": partial(accuracy, two_classes, mlp),
    "conv net": partial(accuracy, two_classes, conv_net),
    "regression": partial(regression_loss, 4, 0.1),
    "unfinished regression": partial(regression_loss, 100, 1),
}


def mean_result(problem, wrap, seeds):
    return fmean(PROBLEMS[problem](wrap, seed) for seed in range(seeds))


if __name__ == "__main__":
    for name in PROBLEMS:
        print(name, *(f"{mean_result(name, wrap, seeds=10):.3g}" for wrap in (plain, by_task)), sep="\t")
