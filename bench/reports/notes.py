"""The sentences around the tables: what was run, what it was judged against, and what went wrong."""

from collections.abc import Collection, Sequence

from bench.reports.caveats import FEWEST_ARCHITECTURES, runs_near_chance
from bench.reports.document import Block, Bullets, Code, Heading, Paragraph, Text
from bench.reports.metrics import DATASET_TITLES
from bench.reports.protocols import Peers, why_apart
from bench.reports.published import why_not_published
from bench.reports.rankings import DEFAULT_BASELINE
from bench.reports.records import Run, Runs
from bench.reports.rows import Row, shared_settings, spell
from bench.reports.view import View
from bench.runs.record import TableRecord
from bench.spaces.registry import DEFAULT

MOST_FAILURES_LISTED = 10
LONGEST_ERROR = 200
_ARCHITECTURES = ("architectures", "valid_architectures")
_SUMMARY_KEYS = {
    "rank": (
        "data.size",
        "network.channels",
        "network.cells",
        "train.steps",
        "train.epochs",
        "train.lr",
        "evaluation.score",
    ),
    "forget": ("data.size", "network.channels", "network.cells", "forget.steps", "forget.lr"),
}


def place(run: Run) -> str:
    """The data set, and the space unless it is the usual one."""
    data = DATASET_TITLES.get(run.data.name, run.data.name)
    return data if run.space_name == DEFAULT else f"{data} in {run.space.title if run.space else run.space_name}"


def heading(runs: Sequence[Run]) -> Heading:
    subject = "Forgetting in sequence" if runs[0].kind == "forget" else "Ranking"
    experiments = ", ".join(sorted({name for run in runs if (name := run.published or run.experiment)}))
    return Heading(f"{subject} on {place(runs[0])}{experiments and f': {experiments}'}")


def distinguishing_keys(runs: Sequence[Run]) -> set[str]:
    """The shared settings in which runs of one kind differ, given one run of each section of a report."""
    keys = {(run.kind, key) for run in runs for key in shared_settings(run)}
    return {key for kind, key in keys if len({spell(run.settings.get(key)) for run in runs if run.kind == kind}) > 1}


def why_each_is_apart(groups: Sequence[Peers], shown: Sequence[int]) -> dict[int, Paragraph]:
    """By position, what keeps the reader's runs from the published ones, or else from the first table of their kind."""
    published = [group for group in groups if group.published]
    firsts: dict[str, tuple[int, Peers]] = {}
    reasons = {}
    for number, position in enumerate(shown, start=1):
        group = groups[position]
        first_number, first = firsts.setdefault(group.typical.kind, (number, group))
        reason = None if group.published else why_not_published(group, published)
        if reason is None and group is not first and group.has_own_runs:
            reason = why_apart(group, first, f"those of section {first_number}")
        if reason:
            reasons[position] = Paragraph([reason])
    return reasons


def uncompared(view: View) -> list[Text]:
    """A note on the rows that are neither compared with a baseline nor serve as one."""
    compared = {*view.baselines.against, *view.baselines.against.values()}
    names = [row.name for row in view.rows if row not in compared and row.method != DEFAULT_BASELINE]
    note = ["No baseline among these runs for ", Code(", ".join(names)), ". Name one with ", Code("--baseline"), "."]
    return [note] if names and len(view.rows) > 1 else []


def protocol_note(rows: Sequence[Row], also: Collection[str]) -> Paragraph:
    """The main settings that all rows share, those in `also`, and the hardware."""
    runs = [run for row in rows for run in row.runs]
    first = rows[0].settings
    keys = [
        key
        for key in dict.fromkeys([*_SUMMARY_KEYS[runs[0].kind], *sorted(also)])
        if first.get(key) is not None and all(row.settings.get(key) == first[key] for row in rows)
    ]
    if first.get("train.steps") is not None:  # it replaces the epochs
        keys = [key for key in keys if key != "train.epochs"]
    protocols = {run.protocol for run in runs}
    text = [f"Protocol {min(protocols)[:8]}" if len(protocols) == 1 else "Shared settings"]
    if keys:
        text += [": ", Code(" ".join(f"{key}={spell(first[key])}" for key in keys))]
    hardware = sorted({spell(run.provenance["hardware"]) for run in runs if run.provenance.get("hardware")})
    if hardware:
        text.append(
            f". Run on {'; '.join(hardware)}" + (", so seconds cannot be compared" if len(hardware) > 1 else "")
        )
    return Paragraph([*text, "."])


def table_note(table: TableRecord, space_name: str, data_name: str) -> Paragraph:
    text = [f"Ground truth: {table.name}, digest {table.digest[:8]}."]
    if table.noise:
        text.append(f" {table.noise}")
    if space_name == DEFAULT and not table.is_nas_bench_201:
        text.append(" This is not the NAS-Bench-201 table.")
        if data_name == "digits":
            text += [" For that, run ", Code("oglbench run standard"), "."]
    return Paragraph(text)


def truth_note(run: Run) -> Paragraph | None:
    if run.kind != "rank":
        return None
    if run.table is None:
        return Paragraph(
            ["There is no ground truth for these runs, so no tau. ", Code("oglbench truth"), " trains a table."]
        )
    return table_note(run.table, run.space_name, run.data.name)


def few_architectures(count: int) -> list[Text]:
    if count >= FEWEST_ARCHITECTURES:
        return []
    return [[f"Tau rests on only {count} architectures. Another draw of them could give a very different one."]]


def row_notes(rows: Sequence[Row], usual_settings: Sequence[str]) -> list[Text]:
    notes: list[Text] = []
    if usual_settings:
        notes.append(["Unless a row says otherwise: ", Code(", ".join(usual_settings)), "."])
    for row in rows:
        if collapsed := sum(run.collapsed for run in row.finished):
            notes.append(
                [Code(row.name), f" collapsed: {collapsed} of {len(row.finished)} picks have no live convolution."]
            )
        if near := runs_near_chance(row):
            cause = f"in {near} of {len(row.finished)} runs the architectures are hardly more accurate than a guess"
            notes.append([Code(row.name), f" is near chance: {cause}, so its tau says little."])
        if row.published_seeds and (own := sum(not run.published for run in row.finished)):
            notes.append([Code(row.name), f" joins {row.published_seeds} published seeds with {own} of your runs."])
        if len(row.finished) > row.seeds:
            notes.append([Code(row.name), " has several runs of one seed. Their mean counts as that seed."])
    counts = [count for row in rows for key in _ARCHITECTURES for count in row.values(key).values()]
    notes += few_architectures(round(min(counts))) if counts else []
    if stopped := [row.name for row in rows if row.was_stopped]:
        cause = " chose how many seeds these have, and their intervals are widened for that: "
        notes.append([Code("--within"), cause, Code(", ".join(stopped)), "."])
    if twins := [row.name for row in rows if row.has_other_code]:
        notes.append([Code(", ".join(twins)), " have the same settings, but their code computes different things."])
    return notes


def failures(rows: Sequence[Row]) -> list[Text]:
    failed = [(row, run) for row in rows for run in row.runs if run.status == "failed"]
    notes: list[Text] = [
        [Code(row.name), f", seed {run.seed}, failed: {(run.error or 'no cause recorded')[:LONGEST_ERROR]}"]
        for row, run in failed[:MOST_FAILURES_LISTED]
    ]
    if len(failed) > MOST_FAILURES_LISTED:
        notes.append([f"{len(failed) - MOST_FAILURES_LISTED} more runs failed. Each has its cause in result.json."])
    return notes


def left_out(loaded: Runs, tuning_runs: int = 0) -> list[Block]:
    notes: list[Text] = [[Code(str(folder)), f": {reason}."] for folder, reason in loaded.damaged.items()]
    if tuning_runs:
        notes.append([f"Tuning runs ({tuning_runs:,}), which never enter a leaderboard."])
    return [Heading("Left out"), Bullets(notes)] if notes else []
