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
from bench.speed.duels import DUELS, PLAIN, duel
from bench.speed.race import race
from methods.errors import UserError, suggest

BASELINE = "xautodl fp32"


def main(
    device: str = "auto",
    threads: Annotated[int, typer.Option(min=1)] = FULL.train.threads,
    rounds: Annotated[int, typer.Option(min=1, help="Rounds in which five architectures each train for a step.")] = 10,
    scoring_rounds: Annotated[int, typer.Option(min=1, help="Rounds in which we score a block of 20.")] = 5,
    only: Annotated[
        list[str] | None, typer.Option(help=f"Time only this: full, {', '.join(DUELS)}. May be repeated.")
    ] = None,
    starts: Annotated[bool, typer.Option(help="Measure start and memory, in a new process for each row.")] = True,
    as_json: AsJson = False,
) -> None:
    """Time our code beside plain baselines, interleaved, on the same architectures and with the same allocator."""
    names = only or ["full", *DUELS]
    if unknown := [name for name in names if name not in ("full", *DUELS)]:
        raise typer.BadParameter(f"There is no row '{unknown[0]}'. {suggest(unknown[0], ['full', *DUELS])}")
    if ALLOCATOR not in os.environ.get("GLIBC_TUNABLES", ""):
        command = [sys.executable, "-m", "bench.speed", *sys.argv[1:]]
        raise typer.Exit(subprocess.run(command, env=worker_environment(threads), check=False).returncode)
    try:
        device = resolve_device(device)
        result = race(device, threads, rounds, scoring_rounds, starts=starts) if "full" in names else {}
        result["duels"] = {name: duel(name, device, rounds) for name in names if name in DUELS}
    except UserError as error:
        raise typer.BadParameter(str(error)) from None
    typer.echo(
        json.dumps(result, indent=1)
        if as_json
        else "\n\n".join(filter(None, [_table(result), _duels(result["duels"])]))
    )


def _table(result: dict[str, Any]) -> str:
    if "rows" not in result:
        return ""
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
            f"{row['start_seconds']:.1f}" if "start_seconds" in row else "",
            f"{row['peak_bytes'] / 1e6:.0f}" if "peak_bytes" in row else "",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _duels(duels: dict[str, dict[str, float]]) -> str:
    """Each has the seconds of the plain baseline in fp32, and then ours."""
    columns = list(dict.fromkeys(name for seconds in duels.values() for name in seconds if name != PLAIN))
    lines = [
        "| On one thread | Plain fp32 (ms) | " + " | ".join(f"Ours {name} (ms) | Ratio" for name in columns) + " |",
        "|---" + "|--:" * (1 + 2 * len(columns)) + "|",
    ]
    for name, seconds in duels.items():
        ours = (
            f"{1000 * seconds[each]:.1f} | {seconds[PLAIN] / seconds[each]:.2f}" if each in seconds else " | "
            for each in columns
        )
        lines.append(f"| {DUELS[name].title} | {1000 * seconds[PLAIN]:.1f} | {' | '.join(ours)} |")
    return "\n".join(lines) if duels else ""


if __name__ == "__main__":
    typer.run(main)
