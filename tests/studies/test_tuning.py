import json
import multiprocessing
import os
import random
import shutil
import signal
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState, create_trial
from pandas.testing import assert_frame_equal

import bench
from bench.data.images import load_images
from bench.experiments.experiment import load_experiment, parse_seeds
from bench.experiments.plan import Planner
from bench.studies import advice
from bench.studies.journal import Journal
from methods.errors import UserError
from methods.settings import Range
from tests.spaces.default import is_for_tuning, save_trained_table
from tests.tiny import random_table

pytestmark = pytest.mark.usefixtures("no_miniatures")

BOTH = "randomnas,randomnas+ogl"
TAU = "valid_kendall_tau"
PLUGIN = """
from pydantic import model_validator
from methods import AddOn, Settings
from methods.settings import Range, setting

class Idle(AddOn):
    class Settings(Settings):
        low: int = setting(0, tune={low})
        high: int = setting(1, tune=(0, 1))

        @model_validator(mode="after")
        def ordered(self):
            if self.low > self.high:
                raise ValueError("low is above high")
            return self
"""


@pytest.fixture
def tune(tiny):
    return lambda trials, methods="randomnas", **changes: bench.tune("demo", trials, methods, **(tiny | changes))


def summary(out):
    return json.loads((out / "study.json").read_text())["studies"]


def plugin(folder, low="(0, 1)"):
    (folder / "idle.py").write_text(PLUGIN.format(low=low))
    return f"randomnas+{folder / 'idle.py'}:Idle"


def test_every_method_gets_the_budget_and_begins_with_its_own_settings(tune, tiny, formula):
    frame = tune(6, BOTH)
    plain, projected = (part.reset_index() for _, part in frame.groupby("method"))
    assert list(plain["trial"]) == list(projected["trial"]) == list(range(6))
    assert list(projected.loc[0, ["train.lr", "ogl.rank", "ogl.unit"]]) == [0.2, 8, "tensor"]
    assert plain["train.lr"].is_unique
    assert list(plain["train.lr"]) == list(projected["train.lr"])
    assert projected["ogl.rank"].nunique() > 1
    assert plain["ogl.rank"].isna().all()
    assert [spec.method for spec in formula.launched] == BOTH.split(",") * 6

    storage = JournalStorage(JournalFileBackend(str(tiny["out"] / "optuna.log")))
    stored = optuna.load_study(study_name="randomnas", storage=storage)
    assert stored.best_value == plain[TAU].max() == plain[plain["best"]][TAU].item()
    assert list(stored.best_trial.intermediate_values) == [1, 2, 3, 4]


def test_trials_have_held_out_architectures_and_a_seed_that_cannot_be_typed(tune, formula):
    tune(2)
    assert {spec.config["evaluation"]["split"] for spec in formula.launched} == {"tuning"}
    (seed,) = {spec.seed for spec in formula.launched}
    with pytest.raises(UserError, match="not a list of seeds"):
        parse_seeds([seed])


def test_diverged_trials_spend_budget_and_later_trials_learn_from_earlier_ones(tune, tiny, formula):
    frame = tune(20, settings=tiny["settings"] | {"train.lr": 0.4}, keep="train.weight_decay", window=1)
    assert len(formula.launched) == len(frame) == 20
    assert list(frame["state"] == "failed") == list(frame["train.lr"] > 0.3)
    assert frame["state"][0] == "failed"
    assert {spec.config["train"]["weight_decay"] for spec in formula.launched} == {5e-4}
    # Random draws from the range average 0.62.
    assert frame[TAU].tail(10).fillna(0).mean() > 0.7


def test_the_search_keeps_away_from_values_that_diverged():
    tuned = {"x": Range(0.0, 1.0)}

    def trial(x, **outcome):
        return create_trial(params={"x": x}, distributions={"x": advice.distribution(tuned["x"])}, **outcome)

    history = [trial(0.05, value=0.1), *(trial(0.5 + step / 40, state=TrialState.FAIL) for step in range(20))]
    assert max(advice.propose(tuned, history[:count], [], dict)["x"] for count in range(12, 22)) < 0.5


def test_a_larger_budget_goes_on_without_repeating_a_trial(tune, tmp_path, formula):
    tune(3)
    resumed = tune(10)
    tune(10)
    assert len(formula.launched) == resumed["train.lr"].nunique() == 10
    assert_frame_equal(resumed, tune(10, out=tmp_path / "straight"))
    with pytest.raises(UserError, match="--trials 10 or more"):
        tune(9)


def test_jobs_and_a_second_command_change_nothing(tune, tmp_path, formula):
    alone = tune(14, prune=True, out=tmp_path / "alone")
    formula.launched.clear()
    delays = random.Random(0)
    formula.before_step = lambda spec, step: time.sleep(delays.random() / 30)
    with ThreadPoolExecutor() as commands:
        for frame in commands.map(lambda jobs: tune(14, prune=True, jobs=jobs), (2, 3)):
            assert_frame_equal(frame, alone)
    assert sorted(spec.id for spec in formula.launched) == sorted(alone["run"])


def test_shards_take_whole_methods_and_the_last_writes_the_file(tune, formula):
    first = tune(2, BOTH, shard="1/2")
    assert set(first["method"]) == {"randomnas+ogl"}
    assert first.attrs["experiment"] is None
    assert load_experiment(tune(2, BOTH, shard="0/2").attrs["experiment"]).methods == tuple(BOTH.split(","))


def test_pruning_stops_poor_trials_at_half_time(tune, tiny, formula):
    steps = {}
    formula.before_step = lambda spec, step: steps.update({spec.id: step})
    frame = tune(12, prune=True, window=1)
    pruned = frame[frame["state"] == "pruned"]
    assert {steps[run] for run in pruned["run"]} == {2}
    assert pruned[TAU].isna().all()
    for _, trial in pruned.iterrows():
        earlier = frame[TAU][: trial["trial"]].dropna()
        assert len(earlier) >= 3
        assert formula.tau(trial["train.lr"]) < earlier.median()
    assert [trial["state"] for trial in summary(tiny["out"])[0]["trials"]] == list(frame["state"])


def test_the_summary_names_a_trial_before_its_run_starts(tune, tiny, formula):
    seen = []
    formula.before_step = lambda spec, step: seen.append((summary(tiny["out"])[0]["trials"][-1], spec.id))
    frame = tune(2)
    assert [trial for trial, _ in seen[::4]] == [
        {"number": number, "run": run, "state": "running"} for number, (_, run) in enumerate(seen[::4])
    ]
    (study,) = summary(tiny["out"])
    assert (study["method"], study["metrics"][f"best_{TAU}"]) == ("randomnas", frame[TAU].max())


@pytest.mark.parametrize("fault", ["CUDA error: CUDA-capable device(s) is/are busy or unavailable", "std::bad_alloc"])
def test_a_busy_card_or_a_lack_of_memory_costs_no_trial(tune, in_process, monkeypatch, fault):
    with monkeypatch.context() as patch:
        patch.setattr("bench.running.execute.peak_resident_bytes", Mock(side_effect=RuntimeError(fault)))
        tune(1)
    assert list(tune(1)["state"]) == ["complete"]


def test_a_full_disk_costs_no_trial(command, formula):
    formula.before_step = lambda spec, step: len(formula.launched) == 2 and "No space left on device"
    status, _, messages = command("tune", "demo", "--trials", "3", "--methods", "randomnas")
    assert status == 1
    assert "No space left" in messages
    assert "Trials left: 2" in messages
    status, output, _ = command("tune", "demo", "--trials", "3", "--methods", "randomnas", "--json")
    assert status == 0
    assert formula.launched[1] == formula.launched[2]
    assert [trial["run"] for trial in json.loads(output)["trials"]] == [spec.id for spec in formula.ended]


def test_half_a_line_in_the_journal_is_mended_and_a_lost_journal_is_rebuilt(tune, tiny, formula):
    journal = tiny["out"] / "optuna.log"
    tune(2)
    journal.write_bytes(journal.read_bytes()[:-20])
    frame = tune(8)
    journal.write_bytes(b"}" + journal.read_bytes())
    with pytest.raises(UserError, match=r"optuna\.log is damaged"):
        tune(8)
    journal.unlink()
    assert_frame_equal(tune(8), frame)
    assert len([spec for spec in formula.ended if spec.config["train"]["lr"] <= 0.3]) == frame[TAU].count()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_study_that_is_killed_again_and_again_ends_as_one_that_was_not(tune, tiny, tmp_path, formula, monkeypatch):
    expected = tune(10, prune=True, out=tmp_path / "undisturbed")

    def die_after(writes):
        append = JournalFileBackend.append_logs
        countdown = iter(range(writes, -1, -1))

        def append_and_die(backend, logs):
            append(backend, logs)
            if not next(countdown):
                os.kill(os.getpid(), signal.SIGKILL)

        monkeypatch.setattr(JournalFileBackend, "append_logs", append_and_die)
        tune(10, prune=True)

    # The first three fall after the study is created, after it is described, and after a trial is added.
    for writes in (0, 0, 0, 2, 9, 12, 17):
        victim = multiprocessing.get_context("fork").Process(target=die_after, args=(writes,))
        victim.start()
        victim.join()
        assert victim.exitcode == -signal.SIGKILL
    assert_frame_equal(tune(10, prune=True), expected)
    assert summary(tiny["out"]) == summary(tmp_path / "undisturbed")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"settings": {"train.steps": 13}}, "train.steps = 12, and now it is 13"),
        ({"keep": ["train.lr"]}, "the range of train.lr"),
        ({"prune": True}, "--prune"),
        ({"window": 2}, "--window"),
    ],
)
def test_a_study_refuses_changed_settings(tune, tiny, formula, change, named):
    tune(1)
    with pytest.raises(UserError, match=named):
        tune(2, "gdas,randomnas", **change | {"settings": tiny["settings"] | change.get("settings", {})})
    assert optuna.get_all_study_names(Journal(tiny["out"]).storage) == ["randomnas"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--trials", "0"], "--trials 0"),
        (["--window", "0"], "--window 0"),
        (["--set", "evaluation.architectures=cells.txt"], "no list"),
        (["--keep", "ogl.rnak"], "Did you mean 'ogl.rank'"),
        (["--keep", "train.lr", "--keep", "train.weight_decay"], "'randomnas' nothing to tune"),
        (["--prune", "--set", "monitor.enabled=false"], "monitor.enabled=true"),
        (["--set", "data.table=none"], "needs ground truth"),
        (["--set", "evaluation.architectures=1"], "tau needs two"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(command, tiny, words, message):
    status, _, messages = command("tune", "demo", "--trials", "2", *words)
    assert status == 2
    assert message in messages
    assert not tiny["out"].exists()


@pytest.mark.parametrize(
    ("low", "message"), [("Range(0, 5, log=True)", "range of 'idle.low'"), ("(2, 3)", "above high")]
)
def test_an_unusable_range_of_a_plug_in_is_refused_at_once(tune, tiny, tmp_path, low, message):
    with pytest.raises(UserError, match=message):
        tune(2, plugin(tmp_path, low))
    assert not tiny["out"].exists()


def test_a_plug_in_gets_only_valid_values_and_a_new_seed_when_they_repeat(tune, tmp_path, formula):
    frame = tune(8, plugin(tmp_path), keep=["train.lr", "train.weight_decay"])
    assert (frame["idle.low"] <= frame["idle.high"]).all()
    assert len({spec.id for spec in formula.launched}) == 8
    (spec, *_) = Planner("cpu").plan(load_experiment(frame.attrs["experiment"]))
    assert (spec.method, spec.tuning_trials) == ("randomnas+idle.py:Idle", 8)


def test_an_own_value_outside_its_range_is_still_tried_first(tune, tiny, formula):
    frame = tune(10, settings=tiny["settings"] | {"train.weight_decay": 0})
    assert list(frame["train.weight_decay"] == 0) == [True] + [False] * 9


def test_a_method_with_no_complete_trial_gets_no_file(command, tiny, formula):
    status, output, messages = command("tune", "demo", "--trials", "1", "--set", "train.lr=0.4")
    assert status == 1
    assert "Every trial of 'randomnas' failed" in messages
    assert "randomnas+ogl" in output
    assert not list(tiny["out"].glob("*.toml"))


def test_the_file_keeps_overrides_and_adds_up_budgets(tune, tiny, tmp_path, formula):
    source = tmp_path / "mine.toml"
    source.write_text('extends = "demo"\nseeds = [4]\n[overrides.ogl]\ntrain.clip = 2\nogl.energy = "off"')
    first = bench.tune(source, 2, **tiny).attrs["experiment"]
    frame = bench.tune(first, 3, **tiny | {"out": tmp_path / "again"})
    specs = Planner("cpu").plan(load_experiment(frame.attrs["experiment"]))
    assert [(spec.seed, spec.tuning_trials, spec.config["train"]["clip"]) for spec in specs] == [(4, 5, 5), (4, 5, 2)]


def test_the_written_experiment_runs_the_best_settings_and_shows_the_budget(tune, tmp_path, in_process):
    trials = tune(3, BOTH, seeds=[3])
    moved = shutil.move(trials.attrs["experiment"], tmp_path / "elsewhere.toml")
    assert "extends" not in tomllib.loads(moved.read_text())
    runs = bench.run(moved, out=tmp_path / "confirm", device="cpu", jobs=1, mlflow=False, progress=False)
    for (_, best), (_, run) in zip(trials[trials["best"]].iterrows(), runs.iterrows(), strict=True):
        chosen = best.filter(like=".").dropna()
        assert dict(run[chosen.index]) == dict(chosen)
        assert (run["status"], run["seed"], run["evaluation.split"]) == ("finished", 3, "reporting")
    leaderboard = bench.report(tmp_path / "confirm")
    assert list(leaderboard[leaderboard["method"].isin(runs["method"])]["tuning_trials"]) == [3, 3]


def test_a_real_trial_that_is_interrupted_continues_from_its_checkpoint(tune, tiny, tmp_path, in_process, monkeypatch):
    expected = tune(1, out=tmp_path / "undisturbed")
    steps = []
    monkeypatch.setattr("bench.running.execute.PROGRESS_SECONDS", 0)
    monkeypatch.setattr(
        "bench.running.progress.ProgressBars.progressed",
        lambda bars, spec, folder, event: event["phase"] == "training" and steps.append(event["done"]),
    )
    with monkeypatch.context() as patch:
        patch.setattr("bench.running.runner.Runner.should_stop", lambda runner: len(steps) == 5)
        assert list(tune(1)["state"]) == ["running"]
    assert_frame_equal(tune(1), expected)
    assert steps == list(range(1, 13))


def test_the_objective_depends_on_nothing_but_validation_accuracy_in_the_tuning_fifth(tune, tiny, tmp_path, in_process):
    rows = {cell: seeds[0] for cell, seeds in random_table(tmp_path / "true.json").items()}
    noise = {cell: seeds[0] for cell, seeds in random_table(tmp_path / "noise.json", seed=1).items()}

    def objectives(name, pair):
        path = tmp_path / f"{name}.json"
        save_trained_table(path, load_images("digits"), {}, {cell: {0: pair(cell)} for cell in rows})
        frame = tune(2, settings=tiny["settings"] | {"data.table": str(path)}, out=tmp_path / name)
        storage = Journal(tmp_path / name).storage
        curves = [trial.intermediate_values for trial in optuna.load_study(study_name=None, storage=storage).trials]
        assert frame[TAU].notna().all()
        assert all(curves)
        return list(frame[TAU]), curves

    true = objectives("true", rows.get)
    assert objectives("rest", lambda cell: ((rows if is_for_tuning(cell) else noise)[cell][0], noise[cell][1])) == true
    assert objectives("fifth", lambda cell: (noise[cell][0], rows[cell][1])) != true


def test_no_study_replaces_the_tuned_file_of_another_or_one_that_was_edited(formula, tiny):
    def tune(methods, trials):
        return Path(bench.tune("demo", trials, methods, **tiny).attrs["experiment"])

    first, second = tune("randomnas", 1), tune("gdas", 1)
    assert [load_experiment(file).methods for file in (first, second)] == [("randomnas",), ("gdas",)]
    assert (tune("randomnas", 2), tune("gdas", 2)) == (first, second)
    first.write_text(edited := first.read_text() + "# mine")
    assert tune("randomnas", 3) not in (first, second)
    assert first.read_text() == edited
