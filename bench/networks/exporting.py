"""A network as a `torch.export` file, which runs without this package."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from bench.experiments.experiment import Experiment
from bench.files import atomic_file
from bench.networks.opening import FinishedRun, find_target, shape_for
from bench.spaces.modular import take_statistics
from bench.spaces.registry import DEFAULT, load_space
from bench.spaces.space import Architecture, Shape
from bench.spaces.supernet import Supernet
from methods.errors import UserError

ABOUT = "about.json"
_CALIBRATION_IMAGES, _CALIBRATION_BATCH = 4096, 256


def export(
    target: object, out: str | Path, settings: Mapping[str, Any] | None = None, *, encoding: str | None = None
) -> dict[str, Any]:
    """Save an architecture with new weights, or a run's with that run's weights. Returns what the file holds."""
    out, given = Path(out).expanduser(), Experiment("").updated(settings=settings).settings
    if out.suffix != ".pt2" or out.is_dir():
        raise UserError(f"--out {out} must name a file that ends in .pt2.")
    if (run := find_target(target)) and not run.has_weights:
        given = {"space.name": run.space.name, "data.name": run.config.data.name, **given}
        target, run = run.record.selected, None
    if run is None:
        space = load_space(str(given.get("space.name", DEFAULT)))
        architecture, shape = space.read(target, encoding), shape_for(space, given)
        network, about = space.network(architecture, shape), {"weights": "untrained"}
    elif given:
        raise UserError("A run's weights fix the size of its network. Leave out --set, or name an architecture.")
    else:
        space, architecture, supernet = run.space, run.architecture, run.supernet()
        shape, (network, about) = supernet.shape, _trained(run, supernet, architecture)
    about = {"space": space.title, "architecture": space.format(architecture), **shape._asdict(), **about}
    _save(network, shape, out, about)
    return about | {"file": str(out)}


def _trained(run: FinishedRun, supernet: Supernet, architecture: Architecture) -> tuple[nn.Module, dict[str, Any]]:
    workload = run.workload()
    about = {"mean": [each / 255 for each in workload.images.mean], "std": [each / 255 for each in workload.images.std]}
    if run.record.kind == "retrain":
        return supernet.extract(architecture), {"weights": "retrained", **about}
    batches = [
        batch.images.contiguous() for batch in workload.train.fixed_batches(_CALIBRATION_IMAGES, _CALIBRATION_BATCH)
    ]
    with supernet.evaluating():
        # First, so that a method which swaps weights for each path has put this one's in place.
        scored = supernet(batches[0].contiguous(memory_format=torch.channels_last), architecture)
    network = supernet.extract(architecture)
    if supernet.is_altered():
        _require_same(network, batches[0], scored, run)
    take_statistics(network, batches, network)
    return network, {"weights": "inherited from the supernet", **about}


def _require_same(network: nn.Module, images: Tensor, scored: Tensor, run: FinishedRun) -> None:
    found: list[Tensor] = []
    take_statistics(network, [images], lambda batch: found.append(network(batch)))
    if not torch.allclose(found[0], scored, rtol=1e-3, atol=1e-3):
        raise UserError(
            f"'{run.record.method}' changes the network in a way that its weights alone do not hold. "
            "Retrain its pick and export that run, or open the supernet with bench.load."
        )


def _save(network: nn.Module, shape: Shape, out: Path, about: dict[str, Any]) -> None:
    network = network.float().to(memory_format=torch.contiguous_format).eval()
    images = torch.zeros(2, shape.image_channels, shape.height, shape.width)
    try:
        program = torch.export.export(network, (images,), dynamic_shapes=({0: torch.export.Dim("batch")},))
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"torch.export cannot trace this network for any batch size: {cause}") from error
    # The traces hold paths of this machine.
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)
    torch.export.save(program, content := io.BytesIO(), extra_files={ABOUT: json.dumps(about)})
    with atomic_file(out) as file:
        file.write(content.getbuffer())
