from pathlib import Path

import pytest

from bench.experiments.experiment import bundled_names, load_experiment, parse_assignments
from bench.experiments.plan import Planner, check_settings
from bench.reports.records import load_runs
from bench.runs.settings import comparable
from methods.errors import UserError
from tests import tiny

CLEAN = 'extends = "demo"\nmethods = ["randomnas+ogl"]\nseeds = [3]\n\n[train]\nlr = 0.05\n\n[ogl]\nrank = 4\n'


def planned(tmp_path, text, **changes):
    (tmp_path / "mine.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return Planner("cpu").plan(load_experiment(tmp_path / "mine.toml").updated(**changes))


@pytest.mark.parametrize("name", bundled_names())
def test_bundled_experiments_are_valid(name):
    experiment = load_experiment(name)
    check_settings(experiment)
    assert experiment.description


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.upper(),
        'extends = "demo"\nmethods = "randomnas + ogl"\nseeds = 3\ntrain.lr = "0.05"\n"ogl.rank" = 4',
    ],
)
def test_a_file_as_people_save_it_gives_the_same_runs(tmp_path, text):
    (expected,) = planned(tmp_path, CLEAN)
    assert (expected.seed, expected.config["train"]["lr"], expected.config["ogl"]["rank"]) == (3, 0.05, 4)
    assert planned(tmp_path, text) == [expected]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("0.05", "0,05"), "line 6"),
        (CLEAN.replace("methods", "method"), "Did you mean 'methods'"),
        (CLEAN.replace("demo", "mine.toml"), "extends itself"),
        (CLEAN + "[OGL]\nrank = 2", "letter case"),
        (CLEAN + "[network]\nchannels = 512\ncells = 5", "limited to 200,000"),
        ("# nothing but a comment\n", "is empty"),
        (CLEAN + "RANK = 2", "twice"),
        (CLEAN + "[overrides.gdass]\ntrain.lr = 1", "Did you mean 'gdas'"),
        (CLEAN + "[overrides.gdas]\nevaluation.images = 9", "same for every method"),
        (CLEAN + "[overrides.gdas]\ntrain.lr = -1", "train.lr = -1"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        planned(tmp_path, text)


@pytest.mark.parametrize(
    ("method", "assignment", "message"),
    [
        ("randomnass", "train.lr=1", "Did you mean 'randomnas'"),
        ("randomnas+olg", "train.lr=1", "Did you mean 'ogl'"),
        ("randomnas", "train.epoch=3", "Did you mean 'train.epochs'"),
        ("randomnas", "rank=3", "Did you mean 'ogl.rank'"),
        ("randomnas", "train.lr=0", "greater than 0"),
        ("randomnas", "train.lr=nan", "finite"),
        ("randomnas", "train.steps=true", "true and false"),
        ("randomnas", "train.steps", "KEY=VALUE"),
        ("randomnas", "evaluation.architectures=0", "greater than or equal to 1"),
        ("randomnas", "ogl.rank=0", "rank=0"),
        ("randomnas+ogl", "ogl.unit=row", "'filter'"),
        ("randomnas", "data.name=cifar-10", "Did you mean 'cifar10'"),
        ("randomnas", "data.table=missing.json", "missing.json"),
        ("randomnas", 'forget.cells=["333133", "9"]', "not an architecture"),
    ],
)
def test_a_mistake_is_refused_with_its_remedy(method, assignment, message):
    with pytest.raises(UserError, match=message):
        tiny.plan(method, parse_assignments([assignment]))


@pytest.mark.parametrize("seeds", ["", "a", "-1", "0.5", [1.5]])
def test_seeds_are_whole_numbers(seeds):
    with pytest.raises(UserError, match="seeds"):
        tiny.plan(seeds=seeds)


def test_a_sampler_with_choices_of_its_own_cannot_train_in_turn():
    with pytest.raises(UserError, match="'gdas' chooses its own"):
        tiny.plan("gdas", kind="forget")


def test_the_identity_follows_exactly_the_settings_that_a_run_reads():
    def identity(changes, method="randomnas"):
        return tiny.plan(method, changes)[0].id

    assert identity({}) == identity({"ogl.rank": 2}) == identity({"forget.steps": 9}) == identity({"train.clip": 5})
    changed = [{}, {"train.threads": 2}, {"train.precision": "bf16"}, {"data.size": 8}, {"randomnas.candidates": 9}]
    assert len(set(map(identity, changed))) == len(changed)
    assert identity({}, "randomnas+ogl") != identity({"ogl.rank": 2}, "randomnas+ogl")


def test_epochs_on_the_command_line_replace_the_files_steps_and_overrides(tmp_path):
    text = CLEAN + "[overrides.gdas]\ntrain.steps = 7"
    plain, own = planned(tmp_path, text, methods="randomnas,gdas+ogl")
    assert plain.config["train"]["steps"] != own.config["train"]["steps"] == 7
    assert plain.protocol == own.protocol
    for spec in planned(tmp_path, text, methods="randomnas,gdas+ogl", settings={"train.epochs": 2}):
        assert (spec.config["train"]["epochs"], spec.config["train"]["steps"]) == (2, None)
        assert spec.protocol != plain.protocol


def test_presets_are_defaults_that_a_setting_can_change():
    literal = tiny.plan("randomnas+ogl-literal", {"ogl.rank": 3})[0].config["ogl"]
    assert [literal[key] for key in ("apply", "unit", "refresh", "rank")] == ["gradient", "operation", 1, 3]


def test_a_published_run_keeps_its_identity_and_its_row(real_data):
    (folder,) = Path(__file__).parents[2].glob("results/quick/randomnas-seed0-*")
    experiment = load_experiment("quick").updated("randomnas", [0], {"train.precision": "bf16"})
    same, uncropped = (
        Planner("cpu").plan(experiment.updated(settings={"train.crop": crop}))[0] for crop in (True, False)
    )
    (run,) = load_runs([folder]).runs
    assert (same.first_id, same.protocol, comparable(same.config, same.defaults)) == (
        run.id,
        run.protocol,
        run.comparable_settings,
    )
    assert uncropped.first_id != run.id and uncropped.protocol != run.protocol


def test_only_runs_on_a_gpu_read_its_settings(monkeypatch):
    experiment = load_experiment("demo").updated("randomnas", [0], {"data.table": "none", "train.precision": "fp32"})
    for device, count in (("cpu", 1), ("cuda", 2)):
        monkeypatch.setattr("bench.experiments.plan.resolve_device", str)
        plans = (Planner(device).plan(experiment.updated(settings={"gpu.fast": fast})) for fast in (True, False))
        assert len({spec.id for (spec,) in plans}) == count


def test_published_experiments_are_valid_and_named_after_their_folders():
    files = sorted(Path(__file__).parents[2].glob("results/*/experiment.toml"))
    experiments = list(map(load_experiment, files))
    for experiment in experiments:
        check_settings(experiment)
    assert files and [experiment.name for experiment in experiments] == [file.parent.name for file in files]
