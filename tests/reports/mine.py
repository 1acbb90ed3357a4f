"""Runs of a reader's own on a published protocol, made from the published records."""

import json
from pathlib import Path

from bench.files import digest
from bench.runs.settings import SHARED_SECTIONS
from bench.runs.spec import protocol_of

RESULTS = Path(__file__).parents[2] / "results"


def published(method, seed, name="standard"):
    (file,) = (RESULTS / name).glob(f"*{method}-seed{seed}-*/result.json")
    return json.loads(file.read_text())


def mine(method, seed, tau, shared=(), overrides=(), device="cpu"):
    """`shared` settings are the experiment's, and `overrides` the method's alone."""
    document = published("randomnas", 0)

    def change(settings):
        for key, value in dict(settings).items():
            section, name = key.split(".")
            document["config"].setdefault(section, {})[name] = value

    change(shared)
    sections = {name: values for name, values in document["config"].items() if name in SHARED_SECTIONS}
    protocol = protocol_of("rank", sections, document["defaults"], device)
    change(overrides)
    document["metrics"]["kendall_tau"] = tau
    document["provenance"] |= {"device": device}
    identity = digest([method, seed, protocol, document["config"]])
    return document | {"id": identity, "method": method, "seed": seed, "protocol": protocol, "experiment": "mine"}
