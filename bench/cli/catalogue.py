"""`oglbench query` and `oglbench list`."""

import json
from typing import Annotated

import typer

from bench.cli.options import AsJson

Encoding = Annotated[
    str | None,
    typer.Option(
        metavar="index|digits|naslib",
        help="What numbers mean: the official index, a digit for each edge of the string, or NASLib's six numbers.",
    ),
]
SpaceName = Annotated[str, typer.Option("--space", help="nb201, macro, or your own as FILE.py:CLASS.")]
_ROLES = {
    "sampler": "Samplers",
    "add-on": "Add-ons, as in gdas+ogl",
    "ranker": "Rankers, as in jacov+params or spos+probe",
    "broken": "Broken plug-ins",
}


def query(
    arch: Annotated[
        str,
        typer.Argument(
            metavar="ARCH",
            help="An architecture, in quotes: the benchmark's string, xautodl's or NNI's form, or numbers.",
        ),
    ],
    dataset: Annotated[
        str, typer.Option(help="digits, or your own images, for a table other than NAS-Bench-201.")
    ] = "cifar10",
    table: Annotated[str, typer.Option(help="A table file, or auto for the data set's own.")] = "auto",
    space_name: SpaceName = "nb201",
    encoding: Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Look up the ground truth of one architecture."""
    from bench.data import table as tables
    from bench.spaces.registry import load_space

    space = load_space(space_name)
    architecture = space.read(arch, encoding)
    text, found = space.format(architecture), tables.query(tables.load_table(dataset, table, space), architecture)
    if as_json:
        typer.echo(json.dumps(found))
        return
    if text != arch:
        typer.echo(text)
    typer.echo(f"{'':<12}{'valid':>8}{'test':>8}")
    for name, accuracy in found.items():
        typer.echo(
            f"{name:<12}" + "".join(f"{'n/a' if each is None else f'{each:.3f}':>8}" for each in accuracy.values())
        )


def list_(as_json: AsJson = False) -> None:
    """Show the methods, the spaces, the bundled experiments, and every setting with its default."""
    from bench.experiments.catalogue import catalogue

    listed = catalogue()
    if as_json:
        typer.echo(json.dumps(listed, indent=1))
        return
    for role, title in _ROLES.items():
        if methods := {name: method for name, method in listed["methods"].items() if method["role"] == role}:
            typer.echo(f"{title}\n")
        for name, method in methods.items():
            typer.echo(f"  {name:<13}{method['rule']}")
            if role != "broken":
                uniform = " Uniform, so it suits `oglbench forget`." if method["uniform"] else ""
                settings = " ".join(f"{key}={_typed(value)}" for key, value in method["settings"].items())
                typer.echo(f"{'':<15}Paper: {method['paper']}. Passes a step: {method['passes']}.{uniform}")
                typer.echo(f"{'':<15}{settings}\n")
    typer.echo("Spaces, for --set space.name=NAME\n")
    for name, description in listed["spaces"].items():
        typer.echo(f"  {name:<13}{description}")
    typer.echo("\nExperiments\n")
    for name, description in listed["experiments"].items():
        typer.echo(f"  {name:<13}{description}")
    typer.echo("\nSettings, for --set KEY=VALUE or an experiment file\n")
    for key, about in listed["settings"].items():
        tuned = f" (tuned over {about['tuned']})" if about["tuned"] else ""
        typer.echo(f"  {key + '=' + _typed(about['default']):<36} {about['description']}{tuned}")


def _typed(value: object) -> str:
    """A value as it is written after --set."""
    if value is None:
        return "(unset)"
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
