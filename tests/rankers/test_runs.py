import itertools
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import kendalltau, rankdata
from typer.testing import CliRunner

import bench
from bench.cli import app
from bench.jobs.job import load_inputs
from bench.jobs.ranking import RankingJob
from bench.training.randomness import derived_seed
from methods.errors import UserError
from methods.registry import BUILT_IN, load_part
from tests import tiny
from tests.spaces.default import NB201

pytestmark = pytest.mark.usefixtures("no_miniatures")

PAGE = (Path(__file__).parents[2] / "docs" / "rankers.md").read_text(encoding="utf-8")
FREE = [name for name in BUILT_IN if load_part(name).is_ranker and load_part(name).part.needs == "nothing"]
OPTIONS = {"out": "out", "device": "cpu", "jobs": 1, "mlflow": False, "progress": False}


def small(*names):
    wanted = {"channels": 2, "cells": 1, "images": 4}
    fields = {name: load_part(name).part.Settings.model_fields for name in names}
    return {f"{name}.{key}": value for name in names for key, value in wanted.items() if key in fields[name]}


@pytest.fixture
def with_table(workplace):
    rows = tiny.random_table(Path("table.json"), count=12)
    return {"data.table": "table.json"}, {NB201.format(cell): seeds[0][1] for cell, seeds in rows.items()}


@pytest.fixture
def short_climb(monkeypatch):
    """For tests that are not about the pick, which would take most of their time."""
    monkeypatch.setattr("methods.selection._MOST_NEIGHBOURS", 1)


@pytest.mark.parametrize("name", FREE)
@pytest.mark.miniatures
def test_each_runs_in_another_space_and_trains_nothing(tmp_path, short_climb, name):
    result, folder = tiny.run(tmp_path, name, small(name) | {"space.name": "macro"})
    assert (result["status"], result["metrics"]["train_seconds"]) == ("finished", 0), result["error"]
    assert pd.read_csv(folder / "scores.csv").score.nunique() > 4
    assert f"`{name}`" in PAGE


def test_several_combine_by_weighted_log_ranks_and_what_is_not_finite_is_last(tmp_path, with_table, short_climb):
    Path("cells.txt").write_text("\n".join(["|none~0|+|none~0|none~1|+|none~0|none~1|none~2|", *with_table[1]]))
    changes = small("jacov", "params") | {"evaluation.architectures": "cells.txt"}
    changes |= {"loss.weight": 0.25, "jacov.weight": 2}
    scores = pd.read_csv(tiny.run(tmp_path, "randomnas+loss+jacov+params", changes)[1] / "scores.csv")
    assert (len(scores), np.isneginf(scores.jacov).any()) == (13, True)
    expected = np.log(rankdata([-scores.loss, scores.jacov, scores.params], axis=1) / 13).T @ [0.25, 2, 1]
    assert list(scores.score) == pytest.approx(list(expected))


def test_draws_average_over_the_seeds_own_networks_and_further_ones(tmp_path, with_table, short_climb):
    Path("cells.txt").write_text("\n".join(with_table[1]))
    changes = small("naswot") | {"evaluation.architectures": "cells.txt"}

    def scores(seed, draws):
        folder = tiny.run(tmp_path / f"{seed}-{draws}", "naswot", changes | {"naswot.draws": draws}, seed=seed)[1]
        return pd.read_csv(folder / "scores.csv").naswot.to_numpy()

    first, second = scores(0, 1), scores(derived_seed(0, "draw 1"), 1)
    assert not np.allclose(first, second)
    assert list(scores(0, 2)) == pytest.approx(list((first + second) / 2))


def test_the_pick_searches_beyond_the_scored_architectures(tmp_path):
    result, folder = tiny.run(tmp_path, "params")
    assert result["selected"] == NB201.format((3,) * 6) not in set(pd.read_csv(folder / "scores.csv").arch)


def test_each_ranker_has_a_count_of_its_own_in_the_progress(tmp_path):
    spec, phases = tiny.plan("params+flops")[0], []
    RankingJob(spec, load_inputs(spec)).run(lambda phase, done, total: phases.append(phase))
    expected = ["scoring by params", "scoring by flops", "picking by params (round 2)"]
    assert list(dict.fromkeys(phases))[:3] == expected


def test_gates_rank_by_their_product_and_pick_the_largest(tmp_path):
    result, folder = tiny.run(tmp_path, "darts+gates", {"train.steps": 3})
    state = dict(torch.load(folder / "checkpoint.pt")["job"]["trainer"]["method"]["parts"][0][1])
    shares, scores = state["logits"][1].double().softmax(1), pd.read_csv(folder / "scores.csv")
    products = [shares[range(6), list(NB201.parse(text))].prod().item() for text in scores.arch]
    assert list(np.exp(scores.score)) == pytest.approx(products)
    assert (result["selected"], result["metrics"]["median_accuracy"]) == (NB201.format(shares.argmax(1).tolist()), None)


def test_a_stopped_run_goes_on_to_the_same_scores(tmp_path, with_table):
    method, changes, ticks = "randomnas+probe+aznas", small("aznas") | with_table[0], itertools.count(1)
    whole, folder = tiny.run(tmp_path / "whole", method, changes)
    while (parts := tiny.run(tmp_path, method, changes, should_stop=lambda: next(ticks) % 9 == 0))[0][
        "status"
    ] != "finished":
        assert parts[0]["error"] is None
    assert (tiny.timeless(parts[0]), (parts[1] / "scores.csv").read_text()) == (
        tiny.timeless(whole),
        (folder / "scores.csv").read_text(),
    )


def test_they_share_a_leaderboard_and_a_training_with_the_samplers(with_table, in_process):
    changes, truth = with_table
    settings = tiny.TINY | changes | small("jacov")
    runs = bench.run("demo", "randomnas,spos+probe,jacov+params", [0], settings, **OPTIONS).set_index("method")
    assert [spec.trained_in is not None for spec in in_process] == [False, True, False]
    assert runs.kendall_tau["spos+probe"] == runs.kendall_tau_probe["randomnas"]
    board = bench.report("out", out="site", format="html").set_index("label")
    scores = pd.read_csv(folder := next(Path("out").glob("jacov*")) / "scores.csv")
    expected = kendalltau(scores.score, [truth[text] for text in scores.arch]).statistic
    assert (board.ranking.nunique(), board.baseline["jacov+params"]) == (1, "randomnas")
    assert board.kendall_tau["jacov+params"] == pytest.approx(expected)
    assert bench.export(folder.parent, "pick.pt2", {"network.cells": 1})["weights"] == "untrained"
    trials = bench.tune("demo", 2, "jacov", None, settings, **OPTIONS | {"out": "tuned"})
    assert len(trials) == 2 and "train.lr" not in trials


def test_the_documented_ranker_runs(workplace, in_process):
    example = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
    Path("my_ranker.py").write_text(example)
    words = shlex.split(re.search(r"^oglbench (.*my_ranker.*)", PAGE, re.MULTILINE)[1])
    done = CliRunner().invoke(app, [*words, "--seeds", "0", "--set", "spread.channels=2", "--jobs", "1", "--no-mlflow"])
    assert (done.exit_code, len(example.splitlines()) < 25) == (0, True)
    assert bench.report("runs/demo").set_index("label").kendall_tau["my_ranker.py:Spread"] > 0
    Path("my_ranker.py").write_text(example.replace("sum(spreads)", "None"))
    with pytest.raises(UserError, match=r"my_ranker.py:Spread.*breaks the contract"):
        tiny.plan("my_ranker.py:Spread")


@pytest.mark.parametrize(
    ("method", "kind", "message"),
    [
        ("probe", "rank", "needs a trained supernet"),
        ("spos+gates", "rank", "learns gates"),
        ("jacov+spos", "rank", "Rankers come last"),
        ("spos+jacov+ogl", "rank", "Put 'ogl' before 'jacov'"),
        ("jacov+jacov", "rank", "Keep one"),
        ("randomnas+params", "forget", "ranks nothing"),
        ("randomnas+nsas+fewshot", "rank", "one path in a step"),
    ],
)
@pytest.mark.miniatures
def test_a_combination_without_a_meaning_is_refused(method, kind, message):
    with pytest.raises(UserError, match=message):
        tiny.plan(method, kind=kind)


def test_few_shot_copies_do_not_disturb_each_other():
    trainer = tiny.trainer_for("randomnas+fewshot", tiny.colour_workload(), steps=10, idle="coast")
    (batch,), paths = trainer.feed.pixels.fixed_batches(8, 8), [(first, 3, 3, 1, 2, 3) for first in range(5)]

    def outputs():
        return [trainer.supernet(batch.images, path).detach() for path in paths]

    for step in range(8):
        before, ((first, *_),) = outputs(), trainer.step()
        changed = [at for at, pair in enumerate(zip(before, outputs(), strict=True)) if not torch.equal(*pair)]
        assert changed == ([0, 1, 2, 3, 4] if step < 2 else [first])
