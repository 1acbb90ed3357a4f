import json
from dataclasses import fields, replace

import pytest

import bench
import ogl
from bench.experiments.experiment import load_experiment
from bench.experiments.plan import Planner
from bench.runs.settings import flatten
from bench.studies.ablation import plan_ablation
from bench.studies.variants import parse_vary, read_variants
from methods.errors import UserError
from tests.tiny import TINY, plan

pytestmark = pytest.mark.usefixtures("no_miniatures")


@pytest.fixture(scope="module")
def planner():
    return Planner("cpu")


@pytest.fixture
def planned(planner, table):
    def planned(vary=None, source="demo", methods="randomnas+ogl", seeds=(0,), overrides=None, **choices):
        settings = TINY | {"data.name": "digits", "data.table": str(table)}
        experiment = replace(load_experiment(source).updated(methods, seeds, settings), overrides=overrides or {})
        return plan_ablation(planner, experiment, read_variants(experiment.ablation, vary, **choices))

    return planned


def values(specs, *keys):
    return [(spec.method, *map(flatten(spec.config).get, keys)) for spec in specs]


def test_vary_reads_numbers_words_and_lists():
    assert parse_vary(["a.b=1, 0.5", " c.d = off,True,2,", "e.f=[1,10],[100]"]) == {
        "a.b": [1, 0.5],
        "c.d": ["off", True, 2],
        "e.f": [[1, 10], [100]],
    }


def test_a_grid_pairs_every_combination_with_one_bare_run_for_each_seed(planned):
    specs = planned({"ogl.rank": [1, 4, 4], "ogl.scope": ["operations", "all"]}, seeds=[7, 2]).specs
    grid = [("randomnas+ogl", rank, scope) for rank in (1, 4) for scope in ("operations", "all")]
    assert values(specs, "ogl.rank", "ogl.scope") == [("randomnas", None, None), *grid] * 2
    assert [spec.seed for spec in specs] == [7] * 5 + [2] * 5


def test_one_factor_at_a_time_departs_from_the_default_in_one_key(planned):
    found = planned({"ogl.rank": [8, 1], "train.lr": [0.05]}, design="each")
    assert values(found.specs, "ogl.rank", "train.lr") == [
        ("randomnas", None, 0.2),
        ("randomnas+ogl", 8, 0.2),
        ("randomnas+ogl", 1, 0.2),
        ("randomnas", None, 0.05),
        ("randomnas+ogl", 8, 0.05),
    ]
    assert found.defaults == {"ogl.rank": 8, "train.lr": 0.2}


def test_the_baseline_is_the_very_run_that_oglbench_run_would_do(planned, table):
    assert planned({"ogl.rank": [1]}).specs[0] == plan("randomnas", {"data.table": str(table)})[0]


def test_the_baseline_of_an_add_on_keeps_the_rankers(planned):
    specs = planned({"loss.weight": [2]}, methods="randomnas+ogl+loss+params").specs
    assert values(specs, "loss.weight") == [("randomnas+loss+params", 2), ("randomnas+ogl+loss+params", 2)]
    assert [spec.rankers for spec in specs] == [["loss", "params"]] * 2
    assert planned({"loss.weight": [2]}, methods="randomnas+loss+params").specs[0].method == "randomnas"


def test_the_baseline_shares_the_overrides_of_its_method(planned):
    specs = planned({"ogl.rank": [1]}, overrides={"randomnas+ogl": {"train.lr": 0.03, "tuning_trials": 9}}).specs
    assert values(specs, "train.lr") == [("randomnas", 0.03), ("randomnas+ogl", 0.03)]
    assert [spec.tuning_trials for spec in specs] == [0, 9]


def test_presets_that_disagree_have_no_common_default(planned):
    found = planned({"ogl.unit": ["filter"], "ogl.rank": [2]}, methods="randomnas+ogl,randomnas+ogl-literal")
    assert found.defaults == {"ogl.rank": 8}


def test_a_length_in_epochs_also_varies_the_length_in_steps(planned):
    assert planned({"train.epochs": [1]}, design="each").varied == ["train.epochs", "train.steps"]
    assert planned({"train.steps": [1]}, design="each").varied == ["train.steps"]


def test_a_contradictory_combination_is_named_and_left_out(planned, caplog):
    specs = planned({"ogl.basis": ["pca", "recent"], "ogl.energy": ["off", 0.5]}).specs
    assert [row[1:] for row in values(specs[1:], "ogl.basis", "ogl.energy")] == [
        ("pca", None),
        ("pca", 0.5),
        ("recent", None),
    ]
    assert "Left out ogl.basis=recent ogl.energy=0.5" in caplog.text


def test_projection_covers_every_setting_and_both_controls(planned):
    default = ogl.Settings()
    for measure, inert in (("ranking", set()), ("forgetting", {"refresh"})):
        found = planned(source="projection", measure=measure)
        settings = [spec.config["ogl"] for spec in found.specs if spec.method == "randomnas+ogl"]
        changed = {name for each in settings for name, value in each.items() if value != getattr(default, name)}
        assert changed == {field.name for field in fields(ogl.Settings)} - inert
        assert any(each["basis"] == "random" for each in settings)
        assert all(each["scope"] == "all" for each in settings if each["vectors"] != "project")
        assert all(each["unit"] == "filter" for each in settings if each["rank"] < 1)
        assert len(found.specs) == 1 + len(settings)


def test_vary_replaces_the_factors_of_the_file_and_keeps_its_design():
    variants = read_variants(load_experiment("projection").ablation, {"OGL.Rank": 2}, measure="Forgetting")
    assert (variants.measure, variants.combinations) == ("forgetting", [{}, {"ogl.rank": 2}])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Nothing is varied"),
        (["--vary", "ogl.rank"], "gives no values"),
        (["--vary", "ogl.rank="], "over no values"),
        (["--vary", "ogl.rank=1", "--vary", "ogl.rank=2"], "twice"),
        (["--vary", "seeds=1,2"], "options of their own"),
        (["--vary", "ogl.rnak=1,2"], "Did you mean 'ogl.rank'"),
        (["--vary", "ogl.rank=1,0"], "Cannot run ogl.rank=0"),
        (["--vary", "ogl.basis=pca,recent", "--vary", "ogl.decay=0.9"], "tunes the PCA"),
        (["--vary", "wpl.alpha=1,2"], "reads 'wpl.alpha'"),
        (["--vary", "forget.steps=1,2"], "reads 'forget.steps'"),
        (["--vary", "train.lr=1,2", "--measure", "forgetting"], "reads 'train.lr'"),
        (["--vary", "randomnas.candidates=1,2", "--measure", "forgetting"], "reads 'randomnas.candidates'"),
        (["--vary", "ogl.rank=1", "--measure", "forget"], "Did you mean 'forgetting'"),
        (["--vary", "ogl.rank=1", "--design", "latin"], "each, grid"),
        ([f"--vary=ogl.{key}={','.join('1' * 1000)}" for key in ("rank", "warmup", "refresh")], "1,000,000,000 comb"),
        (["--vary", "ogl.rank=1,2,3", "--seeds", ",".join(map(str, range(1700)))], "10,200 runs"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(command, tiny, words, message):
    status, _, messages = command("ablate", "demo", *words)
    assert status == 2
    assert message in messages
    assert not tiny["out"].exists()


@pytest.mark.parametrize(
    ("table", "message"), [({"also": [1]}, "list of tables"), ({"desing": "each"}, "Did you mean 'design'")]
)
def test_a_malformed_table_is_refused(table, message):
    with pytest.raises(UserError, match=message):
        read_variants(table)


def test_the_command_writes_paired_effects_and_plots(command, tiny, in_process):
    status, output, _ = command(
        "ablate", "demo", "--vary", "ogl.strength=0,1", "--measure", "forgetting", "--set", "forget.overlaps=[]",
        "--set", "forget.cells=[333133,233113]", "--json",
    )  # fmt: skip
    rows = {row["label"]: row for row in json.loads(output)["effects"]}
    assert status == 0
    assert list(rows) == ["randomnas", "randomnas+ogl ogl.strength=1.0", "randomnas+ogl ogl.strength=0.0"]
    # Without strength the projection is the plain optimizer, so truly paired seeds differ by nothing at all.
    unprojected = rows["randomnas+ogl ogl.strength=0.0"]
    assert unprojected["baseline_pairs"] == unprojected["default_pairs"] == 2
    assert unprojected["final_accuracy_vs_baseline_low"] == unprojected["final_accuracy_vs_baseline_high"] == 0
    assert unprojected["final_accuracy_low"] < unprojected["final_accuracy_high"]
    assert {"effects.md", "effects.csv", "effects-vs-baseline.png"} <= {path.name for path in tiny["out"].iterdir()}


def test_shards_add_up_and_other_runs_in_the_folder_stay_out(tiny, in_process, monkeypatch):
    monkeypatch.setattr("bench.studies.ablation.write_effects", lambda *arguments: "")
    bench.run("demo", "randomnas", [5], **tiny)
    arguments = {"vary": {"ogl.rank": [2]}, "methods": "randomnas+ogl", "seeds": [0], **tiny}
    assert list(bench.ablate("demo", shard="0/2", **arguments)["method"]) == ["randomnas"]
    frame = bench.ablate("demo", shard="1/2", **arguments)
    assert list(frame["seeds"]) == [1, 1]
    assert frame["kendall_tau_vs_baseline"][1] == pytest.approx(frame["kendall_tau"][1] - frame["kendall_tau"][0])
