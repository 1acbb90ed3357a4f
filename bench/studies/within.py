"""`--within`: add seeds until each difference from its baseline is known closely enough.

It keeps no state of its own. A look depends only on the runs in the output folder, and comes only when all that were
asked for have ended, so a command that was stopped goes on to the same seeds as one that never was.
"""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import count, islice
from statistics import fmean
from typing import Literal

from bench.experiments.experiment import Experiment
from bench.experiments.plan import MAX_RUNS
from bench.files import write_json
from bench.reports.metrics import FORGETTING, TAU
from bench.reports.published import notes_before_training
from bench.reports.rankings import DEFAULT_BASELINE, rank
from bench.reports.records import COMPARED, WITHIN, Run, load_runs
from bench.reports.rows import Row
from bench.running.options import Options
from bench.running.runner import Runner
from bench.runs import folder as files
from bench.runs.alignment import aligned
from bench.runs.record import Record
from bench.runs.spec import Kind, RunSpec
from bench.studies.stopping import FARTHEST_FORECAST, Goal, Standing
from methods.errors import UserError

Verdict = Literal["reached", "capped", "failed", "unfinished"]


def run_within(
    experiment: Experiment, options: Options, kind: Kind, goal: Goal
) -> tuple[list[Record], dict[str, Verdict]]:
    """The runs, and how the comparison of each method that has a baseline ended."""
    if options.shard is not None:
        raise UserError("--within decides from all the runs, and a shard has only some. Use --jobs or --ray instead.")
    runner = Runner(options)
    specs = runner.planner.plan(experiment.updated(seeds=_seeds(experiment, goal)), kind)
    if kind == "rank" and specs[0].table is None:
        raise UserError(
            "--within needs tau, and these runs have no table. Set data.table; `oglbench truth` trains one."
        )
    if specs[0].config["evaluation"]["split"] == "tuning":
        raise UserError("--within is for the leaderboard, which tuning runs never enter. Change evaluation.split.")
    runner.planner.notes += notes_before_training(experiment.bundled, specs)
    rounds = _Rounds(runner, specs, goal)
    with runner:
        rounds.run(experiment.seeds)
        verdicts = rounds.conclude()
    return [rounds.results[spec.id] for spec in specs if spec.id in rounds.results], verdicts


def _seeds(experiment: Experiment, goal: Goal) -> list[int]:
    """The experiment's own, and then those that follow its highest, up to the cap."""
    if (spare := goal.max_seeds - len(experiment.seeds)) < 0:
        raise UserError(
            f"There are {len(experiment.seeds)} seeds already, and --max-seeds is {goal.max_seeds}. Raise it."
        )
    if goal.max_seeds * len(experiment.methods) > MAX_RUNS:
        raise UserError(f"--max-seeds {goal.max_seeds} allows more than {MAX_RUNS:,} runs. Lower it.")
    return [*experiment.seeds, *islice(count(max(experiment.seeds) + 1), spare)]


class _Rounds:
    """`specs` are all the runs that the cap allows, ordered by seed."""

    def __init__(self, runner: Runner, specs: Sequence[RunSpec], goal: Goal) -> None:
        self.runner, self.specs, self.goal = runner, specs, goal
        self.metric = FORGETTING if specs[0].kind == "forget" else TAU
        self.results: dict[str, Record] = {}
        self.rows, self.baselines = self._read()
        compared = {*self.baselines, *self.baselines.values()}
        if alone := [method for method in self.rows if method not in compared]:
            raise UserError(
                f"--within needs a baseline for {', '.join(alone)}, or a method that it is the baseline of. "
                f"An add-on's is its bare sampler, and a sampler's is {DEFAULT_BASELINE}: put both in --methods. "
                f"If they are there, other runs in {runner.options.out} take the baseline's place: change --out."
            )

    def run(self, first_seeds: Collection[int]) -> None:
        batch = [spec for spec in self.specs if spec.seed in first_seeds or self._was_asked_for(spec)]
        self._say(
            f"Seeds are added until each difference in {self.metric.title.split()[0].lower()} is known within "
            f"±{self.goal.within:g}, up to {self.goal.max_seeds} for a method (--max-seeds)."
        )
        while batch:
            self._say(self._forecast(batch))
            for spec in batch:
                if not (mark := self.runner.folder(spec) / WITHIN).exists():
                    write_json(mark, {"metric": self.metric.key, "within": float(self.goal.within)})
            self.results |= {record.id: record for record in self.runner.run(batch)}
            self.rows, _ = self._read()
            if self.runner.should_stop() or any(not (each.finished or each.error) for each in self.results.values()):
                return
            batch = self._lacking(self._standing().next_seeds(self.goal))

    def conclude(self) -> dict[str, Verdict]:
        verdicts = {method: self._verdict(method) for method in self.baselines}
        for method, verdict in verdicts.items():
            # A goal that was missed is told even where progress is not shown.
            tell = self._say if verdict == "reached" else logging.getLogger(__name__).warning
            tell(self._sentence(method, verdict))
        return verdicts

    def _was_asked_for(self, spec: RunSpec) -> bool:
        return any((self.runner.folder(spec) / name).exists() for name in (WITHIN, files.RESULT))

    def _read(self) -> tuple[dict[str, Row], dict[str, str]]:
        """Each method's row as the leaderboard has it, with any other seeds in the folder, and its baseline."""
        folders = [path.parent for path in self.runner.options.out.glob(f"*/{files.RESULT}")]
        # Damage is left for the leaderboard to name, once.
        readable = [folder for folder in folders if (record := files.find_record(folder)) and record.kind in COMPARED]
        stored = load_runs(readable).runs if readable else []
        # A method's first run stands for it, even before it has begun.
        firsts = {spec.id: spec for spec in self.specs if spec.seed == self.specs[0].seed}
        begun = {run.id for run in stored}
        planned = [
            Run(folder=self.runner.folder(spec), **Record.begun(spec).document())
            for spec in firsts.values()
            if spec.id not in begun
        ]
        rankings = rank(aligned([*stored, *planned]))
        methods = {
            row: row.method for ranking in rankings for row in ranking.rows if any(run.id in firsts for run in row.runs)
        }
        against = {row: other for ranking in rankings for row, other in ranking.baselines.against.items()}
        baselines = {row.method: against[row].method for row in methods if against.get(row) in methods}
        return {row.method: row for row in methods}, dict(sorted(baselines.items()))

    def _standing(self) -> Standing:
        """Without the comparisons that lack a result. Seeds in its place would describe the runs that survive."""
        intact = {method: other for method, other in self.baselines.items() if not self._gaps(method, other)}
        values = {method: row.values(self.metric.key) for method, row in self.rows.items()}
        return Standing(values, intact, paired=next(iter(self.rows.values())).is_paired)

    def _gaps(self, *methods: str) -> list[Record]:
        return [
            record
            for record in self.results.values()
            if record.method in methods
            and (record.error or (record.finished and record.metric(self.metric.key) is None))
        ]

    def _lacking(self, counts: Mapping[str, int]) -> list[RunSpec]:
        """The next runs, which bring each method to so many seeds."""
        have = {method: self.rows[method].values(self.metric.key) for method in counts}
        added: Counter[str] = Counter()
        lacking = []
        for spec in self.specs:
            if spec.method in counts and spec.seed not in have[spec.method] and spec.id not in self.results:
                added[spec.method] += 1
                if len(have[spec.method]) + added[spec.method] <= counts[spec.method]:
                    lacking.append(spec)
        return lacking

    def _forecast(self, batch: Sequence[RunSpec]) -> str | None:
        force, standing = self.runner.options.force, self._standing()
        due = [spec for spec in batch if force or not files.finished_record(self.runner.folder(spec))]
        if not due:
            return None
        if any(len(standing.values[spec.method]) < 2 for spec in due):
            return f"The next {len(due)} runs will show how many seeds are needed, and how long they take."
        expected = standing.expected_seeds(self.goal)
        left = list({spec.id: spec for spec in [*due, *self._lacking(expected)]}.values())
        seeds = defaultdict(set, {method: set(values) for method, values in standing.values.items()})
        for spec in left:
            seeds[spec.method].add(spec.seed)
        totals = ", ".join(f"{len(seeds[method])} of {method}" for method in sorted({spec.method for spec in left}))
        text = f"Seeds expected in all: {totals}. That leaves {len(left)} runs, or about {self._duration(left)}."
        if (most := max(expected.values(), default=0)) > self.goal.max_seeds:
            text += f" That will probably not be enough: it would take {_about(most)} seeds."
        return text

    def _duration(self, specs: Sequence[RunSpec]) -> timedelta:
        def seconds(run: Run) -> float:
            return sum(run.metric(key) or 0 for key in run.metrics if key.endswith("_seconds"))

        each = [fmean(map(seconds, self.rows[spec.method].finished)) for spec in specs]
        slots = self.runner.pool.slots(max(spec.config["train"]["threads"] for spec in specs))
        return timedelta(seconds=math.ceil(max(sum(each) / slots, *each)))

    def _verdict(self, method: str) -> Verdict:
        pair = method, self.baselines[method]
        if self._gaps(*pair):
            return "failed"
        if any(not record.finished for record in self.results.values() if record.method in pair):
            return "unfinished"
        standing = replace(self._standing(), baselines=dict([pair]))
        if self.goal.is_met_by(standing.difference(method)):
            return "reached"
        return "unfinished" if standing.next_seeds(self.goal) else "capped"

    def _sentence(self, method: str, verdict: Verdict) -> str:
        baseline, standing, within = self.baselines[method], self._standing(), f"within ±{self.goal.within:g}"
        start = f"{method} against {baseline}"
        if verdict == "failed":
            gap = self._gaps(method, baseline)[0]
            return (
                f"{start} is not settled: {gap.method} has no result on seed {gap.seed}, so it gets no more seeds. "
                "Mend the cause, and the same command goes on."
            )
        if verdict == "unfinished" or (found := standing.difference(method)) is None:
            return f"{start} is not yet known {within}. The same command goes on."
        digits, counts = self.metric.digits, [len(standing.values[each]) for each in (method, baseline)]
        figure = f"{found.mean:+z.{digits}f} ± {found.margin:.{digits}f} on {counts[0]} and {counts[1]} seeds"
        if verdict == "reached":
            return f"{start} is known {within}: {figure}."
        needed = replace(standing, baselines={method: baseline}).expected_seeds(self.goal)
        return (
            f"{start} is not known {within}: {figure}, which is the cap. "
            f"It would take {_about(max(needed.values()))}: raise --max-seeds to go on."
        )

    def _say(self, text: str | None) -> None:
        if text:
            self.runner.bars.console.print(text)


def _about(seeds: int) -> str:
    return f"{'about' if seeds < FARTHEST_FORECAST else 'over'} {seeds:,}"
