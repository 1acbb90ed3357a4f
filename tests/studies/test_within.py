import json

import numpy as np
import pytest

import bench
from bench.runs import folder as files
from bench.runs.record import Record
from bench.studies.stopping import DEFAULT_MAX_SEEDS, Goal, Standing

pytestmark = pytest.mark.usefixtures("no_miniatures")

PAIR = "randomnas,randomnas+ogl"


def stopped_differences(spreads, correlation, paired, trials):
    """The last look of each experiment on equal methods, the first of which is the baseline. The goal is ±1."""
    random, goal, names = np.random.default_rng(0), Goal(1.0), "abc"[: len(spreads)]
    luck, own = (random.normal(size=(trials, rows, goal.max_seeds)) for rows in (1, len(spreads)))
    for trial in (np.array(spreads)[:, None] * (correlation**0.5 * luck + (1 - correlation) ** 0.5 * own)).tolist():
        counts, more = {}, dict.fromkeys(names, 3)
        while more:
            counts |= more
            values = {name: dict(enumerate(row[: counts[name]])) for name, row in zip(names, trial, strict=True)}
            standing = Standing(values, dict.fromkeys(names[1:], "a"), paired)
            more = standing.next_seeds(goal)
        yield from map(standing.difference, names[1:])


def coverage(*design, trials=3000):
    found = list(stopped_differences(*design, trials))
    assert all(each.margin <= 1 or each.count == DEFAULT_MAX_SEEDS for each in found)
    return np.mean([abs(each.mean) <= each.margin for each in found])


# Near ten seeds, stopping costs the most coverage. The bound allows for two standard errors of the simulation.
@pytest.mark.parametrize(
    "design", [((1, 1), 0, False), ((0.2, 1.4), 0, False), ((1, 0.3, 1.2), 0.3, False), ((2, 2), 0.75, True)]
)
def test_intervals_cover_although_the_data_decide_when_to_stop(design):
    assert 0.942 <= coverage(*design) <= 0.99


def test_without_their_allowance_they_would_not(monkeypatch):
    monkeypatch.setattr("bench.reports.statistics.STOPPING_ALLOWANCE", 0)
    assert coverage((2, 2), 0.75, True, trials=1500) < 0.93


class Noise:
    """Stands in for training: a run takes a minute, and its result is noise with its method's spread."""

    def __init__(self):
        self.launched = []
        self.spreads = {"randomnas": 0.02, "randomnas+ogl": 0.03, "gdas": 0.002}
        self.instead = lambda spec, record: None

    def launch(self, spec, folder, *unused):
        self.launched.append((spec.method, spec.seed))
        record = Record.begun(spec)
        files.write_record(folder, record)
        value = np.random.default_rng([spec.seed, len(spec.method)]).normal(0.5, self.spreads[spec.method])
        metrics = {"kendall_tau" if spec.kind == "rank" else "forgetting": value, "train_seconds": 60}
        record = self.instead(spec, record) or record.updated(status="finished", metrics=metrics)
        files.write_record(folder, record)
        return record


@pytest.fixture
def noise(formula, monkeypatch):
    noise = Noise()
    monkeypatch.setattr("bench.running.local.LocalPool.launch", noise.launch)
    monkeypatch.setattr("bench.reports.formats.image", lambda figure, suffix: b"")
    return noise


def margins(out, key="kendall_tau"):
    board = bench.report(out).set_index("label").dropna(subset="baseline")
    return (board[f"{key}_vs_baseline_high"] - board[f"{key}_vs_baseline"]).to_dict()


def test_the_command_forecasts_reaches_the_margin_and_then_adds_nothing(command, tiny, noise):
    words = "run", "demo", "--methods", f"{PAIR},gdas", "--seeds", "0,1,2", "--within", "0.03"
    status, output, messages = command(*words)
    assert status == 0
    assert max(margins(tiny["out"]).values()) <= 0.03
    seeds = bench.report(tiny["out"]).set_index("label")["seeds"]
    assert seeds["gdas"] < seeds["randomnas+ogl"] == seeds["randomnas"] < DEFAULT_MAX_SEEDS

    assert messages.index(f"up to {DEFAULT_MAX_SEEDS}") < messages.index("seed 0")
    forecast = messages[messages.index("seed 2") : messages.index("seed 3")].partition("That leaves ")[2].split()
    assert forecast[4].rstrip(".") == f"{int(forecast[0]) // 60}:{int(forecast[0]) % 60:02}:00"
    figure = messages.partition("randomnas+ogl against randomnas is known within ±0.03: ")[2].partition(" on ")[0]
    assert figure.endswith(f"± {margins(tiny['out'])['randomnas+ogl']:.3f}")
    assert figure in output

    launched = len(noise.launched)
    again = json.loads(command(*words, "--json")[1])
    assert again["within"] == {"gdas": "reached", "randomnas+ogl": "reached"}
    assert len(again["runs"]) == len(noise.launched) == launched
    assert command(*words, "--force")[0] == 0
    assert sorted(noise.launched[launched:]) == sorted(noise.launched[:launched])


@pytest.mark.parametrize("by_time", [False, True])
def test_a_stopped_command_goes_on_to_the_same_seeds(tiny, noise, tmp_path, monkeypatch, by_time):
    whole = bench.run("demo", PAIR, within=0.03, **tiny | {"out": tmp_path / "whole"})
    noise.launched.clear()
    stops = [1, 7, 10]

    def is_due(runner):
        if not by_time and len(noise.launched) >= stops[0]:
            raise KeyboardInterrupt
        return len(noise.launched) >= stops[0]

    with monkeypatch.context() as patch:
        patch.setattr("bench.running.runner.Runner.should_stop", is_due)
        while stops:
            if by_time:
                assert bench.run("demo", PAIR, within=0.03, **tiny).attrs["within"] == {"randomnas+ogl": "unfinished"}
            else:
                with pytest.raises(KeyboardInterrupt):
                    bench.run("demo", PAIR, within=0.03, **tiny)
            stops.pop(0)
    assert bench.run("demo", PAIR, within=0.03, **tiny).equals(whole)
    assert len(noise.launched) == len(whole)


def test_the_cap_ends_it_and_can_be_raised(command, noise):
    words = "run", "demo", "--methods", PAIR, "--seeds", "7", "--within", "0.02", "--json"
    status, output, messages = command(*words, "--max-seeds", "5")
    assert (status, json.loads(output)["within"]) == (0, {"randomnas+ogl": "capped"})
    assert "will probably not be enough" in messages
    assert [seed for method, seed in noise.launched if method == "randomnas"] == [7, 8, 9, 10, 11]
    assert json.loads(command(*words, "--max-seeds", "60")[1])["within"] == {"randomnas+ogl": "reached"}
    assert len(set(noise.launched)) == len(noise.launched)


@pytest.mark.parametrize(
    "fault", [{"status": "failed", "error": "NaN"}, {"error": "No space left"}, {"status": "finished"}]
)
def test_a_run_without_a_result_ends_its_own_comparison_alone(tiny, noise, caplog, fault):
    noise.instead = lambda spec, record: (spec.method, spec.seed) == ("gdas", 1) and record.updated(**fault)
    runs = bench.run("demo", f"{PAIR},gdas", [0, 1, 2], within=0.03, **tiny)
    assert runs.attrs["within"] == {"gdas": "failed", "randomnas+ogl": "reached"}
    assert list(runs[runs.method == "gdas"].seed) == [0, 1, 2]
    assert "gdas has no result on seed 1" in caplog.text


def test_other_seeds_in_the_folder_count_as_in_the_leaderboard(tiny, noise):
    bench.run("demo", "randomnas", range(100, 115), **tiny)
    runs = bench.run("demo", PAIR, [0, 1, 2], within=0.03, **tiny)
    assert margins(tiny["out"])["randomnas+ogl"] <= 0.03
    assert (runs.method == "randomnas").sum() == 3


def test_forgetting_keeps_its_methods_on_the_same_seeds(tiny, noise):
    noise.spreads = {"randomnas": 0.5, "randomnas+ogl": 1, "randomnas+di": 0.1}
    runs = bench.forget("demo", f"{PAIR},randomnas+di", within=0.9, **tiny)
    assert max(margins(tiny["out"], "forgetting").values()) <= 0.9
    assert runs.groupby("seed").size().tolist() == [3] * (len(runs) // 3)
    assert len(runs) > 9


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--within", "0.03", "--shard", "0/2"], "a shard has only some"),
        (["--within", "0.03", "--set", "data.table=none"], "no table"),
        (["--within", "0.03", "--set", "evaluation.split=tuning"], "tuning runs"),
        (["--within", "0.03", "--methods", "randomnas"], "needs a baseline for randomnas"),
        (["--within", "0.03", "--methods", f"{PAIR},gdas+ogl"], "needs a baseline for gdas+ogl"),
        (["--within", "0"], "not a margin"),
        (["--within", "nan"], "not a margin"),
        (["--within", "0.03", "--max-seeds", "2"], "from 3 up"),
        (["--within", "0.03", "--max-seeds", "3", "--seeds", "0,1,2,3"], "4 seeds already"),
        (["--within", "0.03", "--max-seeds", "1000000000000"], "Lower it"),
        (["--max-seeds", "9"], "Give --within too"),
    ],
)
def test_what_cannot_be_done_is_refused_before_any_training(command, tiny, noise, words, message):
    status, _, messages = command("run", "demo", *words)
    assert (status, message in messages) == (2, True)
    assert not tiny["out"].exists()
