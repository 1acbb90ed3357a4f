"""Which CUDA cards the installed PyTorch can run. A child process tries them, so that this one opens no context."""

import json
import os
import subprocess
import sys
from functools import cache
from typing import NamedTuple

import torch

from bench.devices.faults import is_card_in_use, is_wrong_build

PATIENCE_SECONDS = 180
"""Importing torch from a cluster's file system can take minutes."""
_MARK = "card: "
"""Starts each of the child's answers, since libraries may print too."""


class Card(NamedTuple):
    number: int
    name: str = ""
    capability: int | None = None
    """As in sm_75."""
    problem: str = ""
    """Why the card cannot be used, with the remedy. Empty if it can."""


def tried_cards() -> tuple[Card, ...]:
    """Every card that PyTorch sees. One that is only busy or full has no problem."""
    return _tried(torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES"))


@cache
def _tried(count: int, visible: str | None) -> tuple[Card, ...]:
    """`visible` only keys the cache: a Ray worker is given other cards from task to task."""
    cards: list[Card] = []
    while len(cards) < count:
        cards += _ask_child(range(len(cards), count))
    return tuple(cards)


def _ask_child(numbers: range) -> list[Card]:
    """The answers up to the first card on which the child dies or hangs."""
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__, *map(str, numbers)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=PATIENCE_SECONDS,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(entry or os.curdir for entry in sys.path)},
        )
        output, ending = child.stdout, f"ended with status {child.returncode}"
        if complaints := child.stderr.decode(errors="replace").strip().splitlines():
            ending += f" ({complaints[-1]})"
    except subprocess.TimeoutExpired as late:
        output, ending = late.stdout or b"", f"gave no answer in {PATIENCE_SECONDS} seconds"
    lines = output.decode(errors="replace").splitlines()
    cards = [Card(*json.loads(line.removeprefix(_MARK))) for line in lines if line.startswith(_MARK)]
    if len(cards) < len(numbers):
        cards.append(
            Card(numbers[len(cards)], problem=f"The process that tried it {ending}. Check it with nvidia-smi.")
        )
    return cards


def _try(number: int) -> Card:
    card = Card(number)
    try:
        properties = torch.cuda.get_device_properties(number)
        card = Card(number, properties.name, 10 * properties.major + properties.minor)
        torch.ones(1, device=f"cuda:{number}").item()
    except Exception as error:  # noqa: BLE001 - whatever stops one kernel would stop a run
        if card.capability is None or not is_card_in_use(error):
            cause = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
            remedy = _build_to_install(card.capability) if is_wrong_build(error) else "Check it with nvidia-smi."
            return card._replace(problem=f"{cause}. {remedy}")
    return card


def _build_to_install(capability: int | None) -> str:
    """cu130 runs sm_75 and later, on a recent driver. cu126 runs sm_50 to sm_90, on older drivers too."""
    if capability is not None and capability < 50:
        return "No build of this PyTorch runs so old a card."
    build = "cu130" if capability is not None and capability >= 100 else "cu126"
    release, _, installed = torch.__version__.partition("+")
    if installed == build:
        return "Update the NVIDIA driver, or find a build for this card at https://pytorch.org/get-started/locally/."
    # A driver that is too old for the build does not even name the card.
    opening = "Update the NVIDIA driver, or install" if capability is None else "Install"
    command = f"pip install torch=={release}+{build} --index-url https://download.pytorch.org/whl/{build}"
    return f"{opening} PyTorch's {build} build: `{command}`."


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        print(f"\n{_MARK}{json.dumps(_try(int(argument)))}", flush=True)
