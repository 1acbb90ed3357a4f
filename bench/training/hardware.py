"""Devices, and the precision that each does natively."""

import os
import platform
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from bench.space.onednn import CPU_HAS_BF16
from methods.errors import UserError

DTYPES = {"bf16": torch.bfloat16, "fp32": torch.float32, "fp64": torch.float64}


def resolve_device(name: str) -> str:
    """`cpu`, `cuda` (any card) or `cuda:N`. `auto` is a GPU when there is one."""
    name = name.strip().lower()
    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise UserError(f"'{name}' is not a device. Choose auto, cpu, cuda or cuda:N.")
    if name != "cpu" and int(name.partition(":")[2] or 0) >= (cards := torch.cuda.device_count()):
        raise UserError(f"There is no device '{name}': PyTorch sees {cards} GPUs here. Use --device cpu.")
    return name


def native_precision(device: str) -> str:
    if device != "cpu":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "bf16" if CPU_HAS_BF16 else "fp32"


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
