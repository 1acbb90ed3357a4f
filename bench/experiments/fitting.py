"""Whether a space suits the experiment's settings and methods."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from bench.jobs.miniature import isolated
from bench.runs.settings import Sections
from bench.runs.spec import Kind
from bench.spaces.drop_path import DropPath
from bench.spaces.space import Shape, Space
from methods.errors import UserError
from methods.loading import printing_to_stderr
from methods.registry import LoadedPart


def with_sequence(forget: dict[str, Any], space: Space, *, has_own_overlaps: bool) -> dict[str, Any]:
    """The `forget.*` settings with their architectures written out."""
    given, edges = forget["cells"] or [], len(space.choices)
    # Elsewhere lost leading zeros are put back, but a short entry here is more likely a slip.
    if short := [each for each in given if each.isdigit() and len(each) != edges]:
        raise UserError(f"{short[0][:80]!r} in forget.cells is not an architecture. Give {edges} digits, in quotes.")
    try:
        cells = [space.read(each, "digits") for each in given] or space.sequence()
    except UserError as error:
        raise UserError(f"forget.cells is not valid: {error}") from None
    most = len(space.rules(space.shape).edges_of(cells[0]))
    overlaps = [shared for shared in forget["overlaps"] if 0 <= shared <= most]
    if has_own_overlaps and overlaps != forget["overlaps"]:
        raise UserError(f"forget.overlaps must lie between 0 and {most}.")
    return forget | {"cells": list(map(space.format, cells)), "overlaps": overlaps}


def require_meaning(space: Space, shape: Shape, parts: Sequence[LoadedPart], config: Sections) -> None:
    for part in parts:
        if objection := part.part.objection(space.rules(shape)):
            raise UserError(f"'{part.name}' has no meaning in {space.title}: {objection}. Leave it out.")
    is_smoothed = "smoothed" in config or config.get("evaluation", {}).get("score") == "smoothed"
    if is_smoothed and space.all is None:
        raise UserError(f"{space.title} is too large for the smoothed score. Choose another score.")


def require_regularisers(space: Space, shape: Shape, train: Mapping[str, Any], kind: Kind) -> None:
    if not (asked := [name for name in ("drop_path", "auxiliary") if train[name]]):
        return
    if kind != "retrain":
        raise UserError(f"Only `oglbench retrain` reads train.{asked[0]}. Leave it out.")
    with torch.device("meta"):
        network = space.network(space.sequence()[0], shape)
        if train["auxiliary"]:
            space.auxiliary_head(network, shape)
    if train["drop_path"] and not any(isinstance(module, DropPath) for module in network.modules()):
        raise UserError(f"The networks of {space.title} have no drop-path. Set train.drop_path=0.")


def require_working(space: Space, shape: Shape) -> None:
    """Runs every operation of a user's space, and checks that its supernet holds the networks that it builds alone."""
    if not space.source:
        space.size(space.sequence()[0], shape)  # Refuses a shape that the space does not have.
        return
    doing = "building its supernet"
    try:
        with isolated(torch.float32), printing_to_stderr():
            supernet = space.supernet(shape)
            images = torch.randn(4, shape.image_channels, shape.height, shape.width)
            for turn in range(max(space.choices)):
                path = tuple(turn % count for count in space.choices)
                doing = f"running {space.format(path)}"
                supernet(images, path).sum().backward()
                if space.parse(space.format(path)) != path:
                    raise ValueError("parse() does not undo format()")
                network = space.network(path, shape)
                network(images)
                if _shapes(network) != _shapes(supernet.extract(path)):
                    raise ValueError("build() gave other layers alone than in the supernet")
            doing = "counting its FLOPs"
            space.flops(path, shape)
    except (Exception, SystemExit) as error:
        raise UserError(
            f"The space '{space.title}' fails in {doing}, on images of {shape.image_channels} x {shape.height} x "
            f"{shape.width}: {type(error).__name__}: {error}. Mend the space."
        ) from error


def _shapes(network: torch.nn.Module) -> list[torch.Size]:
    return [weight.shape for weight in network.parameters()]
