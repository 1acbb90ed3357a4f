"""The benchmark's command line."""

import json
import os
import subprocess
import sys
from typing import Annotated, Any

import typer

from bench.cli.options import AsJson
from bench.devices.hardware import resolve_device
from bench.processes import ALLOCATOR, worker_environment
from bench.speed.contestants import FULL
from bench.speed.race import race
from methods.errors import UserError

BASELINE = "xautodl fp32"


def main(
    device: str = "auto",
    threads: Annotated[int, typer.Option(min=1)] = FULL.train.threads,
    rounds: Annotated[int, typer.Option(min=1, help="Rounds in which five architectures each train for a step.")] = 10,
    scoring_rounds: Annotated[int, typer.Option(min=1, help="Rounds in which we score a block of 20.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Time the `full` supernet beside xautodl, interleaved, on the same architectures and with the same allocator."""
    if ALLOCATOR not in os.environ.get("GLIBC_TUNABLES", ""):
        command = [sys.executable, "-m", "bench.speed", *sys.argv[1:]]
        raise typer.Exit(subprocess.run(command, env=worker_environment(threads), check=False).returncode)
    try:
        result = race(resolve_device(device), threads, rounds, scoring_rounds)
    except UserError as error:
        raise typer.BadParameter(str(error)) from None
    typer.echo(json.dumps(result, indent=1) if as_json else _table(result))


def _table(result: dict[str, Any]) -> str:
    baseline = result["rows"][BASELINE]
    lines = [
        f"{result['hardware']}, {result['threads']} threads, torch {result['torch']}. Ratios are to {BASELINE}.\n",
        f"| | Step (ms) | Ratio | Floors | Space, {result['images']:,} images (s) | Ratio | Start (s) | Peak (MB) |",
        "|---" + "|--:" * 7 + "|",
    ]
    for name, row in result["rows"].items():
        step, scores = row["step_seconds"], "space_seconds" in row
        cells = [
            name,
            f"{1000 * step:.1f}",
            f"{baseline['step_seconds'] / step:.2f}",
            f"{step / row['floor_seconds']:.1f}",
            f"{row['space_seconds']:,.0f}" if scores else "",
            f"{baseline['space_seconds'] / row['space_seconds']:.1f}" if scores else "",
            f"{row['start_seconds']:.1f}",
            f"{row['peak_bytes'] / 1e6:.0f}",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    typer.run(main)
