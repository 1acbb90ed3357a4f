"""The benchmark's command line."""

import json
import os
import subprocess
import sys
from typing import Annotated, Any

import typer

from bench.cli.options import AsJson
from bench.running.process import ALLOCATOR, worker_environment
from bench.speed.contestants import FULL, SCORED_IMAGES
from bench.speed.race import race
from bench.training.hardware import resolve_device
from methods.errors import UserError

BASELINE = "xautodl fp32"


def main(
    device: str = "auto",
    threads: Annotated[int, typer.Option(min=1)] = FULL.train.threads,
    steps: Annotated[int, typer.Option(min=1, help="Random architectures that each train for a step.")] = 40,
    scored: Annotated[int, typer.Option(min=1, help="Random architectures that are scored.")] = 12,
    as_json: AsJson = False,
) -> None:
    """Time the `full` supernet beside xautodl, interleaved, on the same architectures and with the same allocator."""
    if ALLOCATOR not in os.environ.get("GLIBC_TUNABLES", ""):
        command = [sys.executable, "-m", "bench.speed", *sys.argv[1:]]
        raise typer.Exit(subprocess.run(command, env=worker_environment(threads), check=False).returncode)
    try:
        result = race(resolve_device(device), threads, steps, scored)
    except UserError as error:
        raise typer.BadParameter(str(error)) from None
    typer.echo(json.dumps(result, indent=1) if as_json else _table(result))


def _table(result: dict[str, Any]) -> str:
    baseline = result["rows"][BASELINE]
    lines = [
        f"{result['hardware']}, {result['threads']} threads, torch {result['torch']}. Ratios are to {BASELINE}.\n",
        f"| | Step (ms) | Ratio | Floors | {SCORED_IMAGES} images (ms) | Space ratio | Start (s) | Peak (MB) |",
        "|---" + "|--:" * 7 + "|",
    ]
    for name, row in result["rows"].items():
        step, scores = row["step_seconds"], "score_seconds" in row
        cells = [
            name,
            f"{1000 * step:.1f}",
            f"{baseline['step_seconds'] / step:.2f}",
            f"{step / row['floor_seconds']:.1f}",
            f"{1000 * row['score_seconds']:.0f}" if scores else "",
            f"{baseline['space_seconds'] / row['space_seconds']:.1f}" if scores else "",
            f"{row['start_seconds']:.1f}",
            f"{row['peak_bytes'] / 1e6:.0f}",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    typer.run(main)
