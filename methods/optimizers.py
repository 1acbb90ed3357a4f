"""PyTorch's optimizers without their marks for its compiler, which load it: over a second and 150 MB a process."""

from inspect import unwrap

import torch
from torch.optim import Adam, Optimizer


class Unmarked(Optimizer):
    """Stands before a stock optimizer among a class's bases."""

    add_param_group = unwrap(Optimizer.add_param_group)
    zero_grad = unwrap(Optimizer.zero_grad)
    state_dict = unwrap(Optimizer.state_dict)
    load_state_dict = unwrap(Optimizer.load_state_dict)


class LeanAdam(Unmarked, Adam):
    step = torch.no_grad()(unwrap(Adam.step))
