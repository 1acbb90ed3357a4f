"""What `oglbench tune` prints."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import pandas as pd

from bench.reports.cells import GAP, count_cell, number_cell
from bench.reports.document import Block, Bullets, Cell, Code, Document, Table
from bench.reports.formats import markdown
from bench.reports.metrics import TUNING_TAU
from bench.reports.rows import brief

_ENDINGS = ("complete", "pruned", "failed")


def tuning_summary(trials: Sequence[dict[str, Any]]) -> str:
    rows, chosen = [], []
    for method in dict.fromkeys(trial["method"] for trial in trials):
        own = [trial for trial in trials if trial["method"] == method]
        states, best = Counter(trial["state"] for trial in own), next((trial for trial in own if trial["best"]), {})
        rows.append(
            [
                Cell(method),
                *(count_cell(states[state]) for state in _ENDINGS),
                *(number_cell(trial.get(TUNING_TAU.key), TUNING_TAU) for trial in (own[0], best)),
                count_cell(best["trial"]) if best else GAP,
            ]
        )
        if best:
            values = " ".join(f"{key}={brief(value)}" for key, value in best.items() if "." in key)
            chosen.append([Code(method), ": ", Code(values)])
    header = ["Method", *map(str.capitalize, _ENDINGS), "Tau, untuned", "Tau, best", "Best trial"]
    caption = "Validation tau on the tuning architectures. The best of many trials flatters: confirm it on new seeds."
    blocks: list[Block] = [Table(caption, header, rows), *([Bullets(chosen)] if chosen else [])]
    return markdown.render(Document("Tuning", blocks, pd.DataFrame(trials)))
