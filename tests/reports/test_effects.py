import pandas as pd
import pytest
from scipy import stats

from bench.reports.effects import effects, write_effects
from methods.errors import UserError
from tests.reports.synthetic import forget_result, results, save

NOISE = {1: [0.0, 0.01, 0.02], 8: [0.01, 0.0, 0.0], 32: [0.0, 0.0, 0.03]}


def taus(rate, rank=None):
    """The rate moves every run, and so does the seed. Only `rank` sets OGL apart from its baseline."""
    return [rate + seed / 10 + (rank / 1000 + NOISE[rank][seed] if rank else 0) for seed in range(3)]


@pytest.fixture
def grid(tmp_path):
    for rate in (0.1, 0.5):
        save(tmp_path, results("gdas", taus(rate), protocol=str(rate), settings={"train.lr": rate}))
        for rank in NOISE:
            settings = {"train.lr": rate, "ogl.rank": rank}
            save(tmp_path, results("gdas+ogl", taus(rate, rank), protocol=str(rate), settings=settings))
    return tmp_path


def test_each_combination_is_compared_with_the_bare_sampler_at_its_own_protocol(grid):
    frame = effects([grid], ["ogl.rank", "train.lr"])
    assert list(frame["baseline"].isna()) == [True] * 2 + [False] * 6
    assert list(frame["ogl.rank"][2:]) == [1, 1, 8, 8, 32, 32]
    for _, row in frame[2:].iterrows():
        rate, rank = row["train.lr"], row["ogl.rank"]
        interval = stats.ttest_ind(taus(rate, rank), taus(rate), equal_var=False).confidence_interval()
        assert (row["label"], row["baseline"]) == (f"gdas+ogl ogl.rank={rank} train.lr={rate}", f"gdas train.lr={rate}")
        assert (row["kendall_tau_vs_baseline_low"], row["kendall_tau_vs_baseline_high"]) == pytest.approx(interval)
    assert frame["default"].isna().all()


def test_given_defaults_are_compared_with_and_everything_is_written(grid):
    summary = write_effects([grid], ["ogl.rank", "train.lr"], grid, {"ogl.rank": 8, "train.lr": 0.1})
    frame = pd.read_csv(grid / "effects.csv", index_col="label")
    assert frame.loc["gdas train.lr=0.5", "kendall_tau_vs_default"] == pytest.approx(0.4)
    assert frame.loc["gdas+ogl ogl.rank=32 train.lr=0.5", "kendall_tau_vs_default"] == pytest.approx(0.424 + 0.02 / 3)
    assert all(part in summary for part in ("Tau vs baseline", "Tau vs default", str(grid / "effects.md")))
    text = (grid / "effects.md").read_text()
    plots = [path.name for path in grid.glob("*.png")]
    assert len(plots) == 3
    assert all(f"]({name})" in text for name in plots)


def test_a_shared_setting_that_was_not_varied_keeps_runs_apart(grid):
    frame = effects([grid], ["ogl.rank"])
    assert frame.groupby("ablation")["train.lr"].agg(list).tolist() == [[0.1] * 4, [0.5] * 4]


def test_one_factor_at_a_time_finds_its_centre_and_measures_forgetting(tmp_path):
    changes = [({}, 3), ({"ogl.rank": 1}, 4), ({"ogl.rank": 32}, 2.5), ({"ogl.scope": "all"}, 1)]
    for settings, forgetting in changes:
        save(tmp_path, [forget_result("gdas+ogl", seed, forgetting + seed, 50, settings=settings) for seed in (0, 1)])
    frame = effects([tmp_path], ["ogl.rank", "ogl.scope"])
    assert list(frame["forgetting_vs_default"][1:]) == [1, -0.5, -2]
    assert set(frame["default"][1:]) == {frame["label"][0]}
    with pytest.raises(UserError, match=r"Did you mean 'ogl\.rank'"):
        effects([tmp_path], ["ogl.rnak"])
