import json
import subprocess
import sys

import numpy as np
import pytest
import typer
from scipy import stats
from typer.testing import CliRunner

from bench.cli.reports import report, score
from tests.reports.synthetic import result, results, save, save_scores, save_table

app = typer.Typer()
app.command()(report)
app.command()(score)


def output(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_report_prints_and_writes_only_where_it_is_told_to(tmp_path):
    save(tmp_path / "runs", results("randomnas", [0.1, 0.3]) + results("gdas", [0.5, 0.7]))
    before = set(tmp_path.rglob("*"))
    text = output("report", tmp_path / "runs")
    assert "0.600 ± 1.271" in text
    assert ".png" not in text
    assert set(tmp_path.rglob("*")) == before
    assert (
        output("report", tmp_path / "runs", "--format", "csv", "--out", tmp_path)
        == (tmp_path / "leaderboard.csv").read_text()
    )
    rows = json.loads(output("report", tmp_path / "runs", "--json", "--baseline", "gdas"))
    assert [row["kendall_tau_vs_baseline"] for row in rows] == [None, pytest.approx(-0.4)]


def test_score_reads_a_runs_own_scores(tmp_path, data_folder):
    save_scores(tmp_path, {cell: accuracy % 7 - accuracy for cell, accuracy in save_table(data_folder).items()})
    summary = json.loads(output("score", tmp_path / "scores.csv", "--json"))
    text = output("score", tmp_path / "scores.csv")
    assert summary["kendall_tau"] < -0.5
    assert all(part in text for part in (f"{summary['kendall_tau']:.3f}", "negate them", *summary["references"]))


def test_reports_need_no_torch_and_the_commands_load_nothing_heavy():
    script = """
import sys, bench.cli.reports
assert not {"pandas", "matplotlib", "scipy"} & set(sys.modules)
import bench.reports.publish, bench.reports.effects, bench.reports.predictions
assert not {"torch", "mlflow", "matplotlib"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == ""


def test_report_finds_an_ablations_factors_and_its_default(tmp_path):
    variants = [({}, 0.2), ({"ogl.rank": 1}, 0.25), ({"ogl.rank": 32}, 0.1), ({"ogl.scope": "all"}, 0.5)]
    save(tmp_path, results("randomnas", [0.0, 0.1]))
    for settings, tau in variants:
        save(tmp_path, results("randomnas+ogl", [tau, tau + 0.1], settings=settings))
    _, default, *others = json.loads(output("report", tmp_path, "--effects", "--json", "--out", tmp_path))
    assert (default["ogl.rank"], default["kendall_tau_vs_baseline"]) == (8, pytest.approx(0.2))
    assert [row["kendall_tau_vs_default"] for row in others] == pytest.approx([0.05, -0.1, 0.3])
    assert "ogl.scope=all" in (tmp_path / "effects.md").read_text()


def test_forgetting_is_correlated_with_tau_within_each_seed(tmp_path):
    rng = np.random.default_rng(0)
    taus, drops = rng.random((2, 3, 5)) + np.arange(3)[:, None]
    for (seed, method), tau in np.ndenumerate(taus):
        save(tmp_path, [result(f"m{method}", seed, tau / 3, metrics={"peak_drop": drops[seed, method]})])
    expected = stats.ttest_1samp([stats.kendalltau(*pair).statistic for pair in zip(taus, drops, strict=True)], 0)
    low, high = expected.confidence_interval()
    assert f"{(low + high) / 2:+.3f} ± {(high - low) / 2:.3f}" in output("report", tmp_path)


def test_methods_that_train_one_supernet_count_once_in_the_correlation(tmp_path):
    def supernet(method, number):
        metrics = {"peak_drop": [0.3, 0.1, 0.2, 0.4][number], "forgetting_loss_lag1": number / 7}
        return result(method, 0, number / 4, metrics=metrics)

    save(tmp_path, [supernet(f"m{number}", number) for number in range(4)] + [supernet("twin", 0)])
    assert f"{stats.kendalltau([3, 1, 2, 4], range(4)).statistic:+.3f}" in output("report", tmp_path)


def test_the_options_for_a_paper_reach_the_table(tmp_path):
    save(tmp_path, results("randomnas", [0.1, 0.3]) + results("gdas", [0.5, 0.7]) + results("pada", [0.9]))
    options = ["--rows", "randomnas", "--rows", "gdas", "--columns", "tau", "--rename", "gdas=a|b", "--spread", "sd"]
    lines = [line for line in output("report", tmp_path, *options, "--short").splitlines() if line.startswith("|")]
    assert lines[2:] == ["| randomnas | 0.200 ± 0.141 |", r"| a\|b      | 0.600 ± 0.141 |"]
