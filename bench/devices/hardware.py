"""Devices, and the precision that each does natively."""

import logging
import os
import platform
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch

from bench.devices import cards
from methods.errors import UserError

DTYPES = {"bf16": torch.bfloat16, "fp32": torch.float32, "fp64": torch.float64}
CPU_HAS_BF16 = any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))
FIRST_WITH_BF16 = 80
"""Ampere's compute capability."""


def usable_cards() -> list[int]:
    """The cards on which the installed PyTorch ran a kernel, and those that were only too busy or full to try."""
    return [card.number for card in cards.tried_cards() if not card.problem]


def resolve_device(name: str) -> str:
    """`cpu`, `cuda` (any usable card) or `cuda:N`. `auto` is `cuda` when a card is usable."""
    name = name.strip().lower()
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9][0-9]*))?", name):
        raise UserError(f"'{name}' is not a device. Choose auto, cpu, cuda or cuda:N.")
    device = name if name != "auto" else "cuda" if usable_cards() else "cpu"
    if device != "cpu":
        _cards_of(device)
    if name in ("auto", "cuda") and (problems := _problems(cards.tried_cards())):
        instead = "the CPU" if device == "cpu" else "the other cards"
        logging.getLogger(__name__).warning("%s The runs use %s.", problems, instead)
    return device


def native_precision(device: str) -> str:
    """For `cuda`, bf16 only if all usable cards have it, since a run may be placed on any of them."""
    if device == "cpu":
        return "bf16" if CPU_HAS_BF16 else "fp32"
    has_bf16 = torch.version.hip or all((card.capability or 0) >= FIRST_WITH_BF16 for card in _cards_of(device))
    return "bf16" if has_bf16 else "fp32"


def precision_warning(device: str, precision: str) -> str | None:
    if precision != "bf16" or native_precision(device) == "bf16":
        return None
    lacking = {"cpu": "This CPU", "cuda": "A card in use"}.get(device, f"The card {device}")
    return f"{lacking} has no native bf16, which makes it many times slower than fp32. Use --set train.precision=fp32."


def _cards_of(device: str) -> list[cards.Card]:
    """The usable cards that `cuda` or `cuda:N` stands for. There is at least one."""
    seen = cards.tried_cards()
    named = [card for card in seen if device in ("cuda", f"cuda:{card.number}")]
    if not named:
        remedy = "Use" if torch.backends.cuda.is_built() else "It was built without CUDA: install a CUDA build, or use"
        raise UserError(f"There is no device '{device}': PyTorch sees {len(seen)} GPUs here. {remedy} --device cpu.")
    if not (usable := [card for card in named if not card.problem]):
        raise UserError(f"{_problems(named)} Until then, use --device auto or --device cpu.")
    return usable


def _problems(tried: Sequence[cards.Card]) -> str:
    """Cards with the same problem share a sentence."""
    names: dict[str, list[str]] = {}
    for card in tried:
        if card.problem:
            names.setdefault(card.problem, []).append(f"cuda:{card.number}" + (card.name and f" ({card.name})"))
    return " ".join(
        f"PyTorch {torch.__version__} cannot use {', '.join(alike)}: {problem}" for problem, alike in names.items()
    )


@cache
def compile_for_each_shape(function: Callable[..., Any]) -> Callable[..., Any]:
    """A run has a few shapes for each of the three stages, which is more than the default limit of eight."""
    import torch._dynamo  # Takes a second to load.

    torch._dynamo.config.recompile_limit = 128
    return torch.compile(function, fullgraph=True, dynamic=False)


def make_repeatable(deterministic: bool) -> None:
    """For the whole process, and before its first product on a GPU."""
    if deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(deterministic)


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    return f"{name} ({torch.backends.cpu.get_cpu_capability()})"
