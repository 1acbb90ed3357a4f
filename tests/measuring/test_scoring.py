import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import RidgeCV

from bench.measuring.monitor import Monitor
from bench.measuring.scoring import RIDGE, ScoreBook, Scorer, Scores, probe_error
from bench.measuring.settings import MonitorSettings
from bench.space.architecture import ALL, index
from bench.space.supernet import Supernet
from tests.oracle import structure, twin
from tests.tiny import colour_workload

CELL = (3, 2, 4, 1, 3, 2)


@given(st.integers(0, 2**16), st.integers(1, 12))
def test_the_probe_equals_scikit_learns_leave_one_out_error(seed, width):
    rng = np.random.default_rng(seed)
    features, labels = 5 + rng.normal(size=(40, width)), np.arange(40) % 4
    ridge = RidgeCV([RIDGE * 40 * features.var(0).mean()], store_cv_results=True).fit(features, np.eye(4)[labels])
    expected = ridge.cv_results_.sum() / 40
    assert probe_error(torch.from_numpy(features), torch.from_numpy(labels), 4) == pytest.approx(expected)


@pytest.mark.parametrize("recalibrated", [False, True])
def test_accuracy_and_loss_equal_xautodls(recalibrated):
    workload, supernet = colour_workload(), Supernet(4, 1, 10).double()
    batches, calibration = workload.valid.fixed_batches(64, 32), workload.train.fixed_batches(96, 96)[0].images
    theirs = twin(supernet)
    theirs.arch_cache = structure(CELL)
    if recalibrated:

        def keep_statistics(norm, inputs):
            norm.running_var, norm.running_mean = torch.var_mean(inputs[0].detach(), (0, 2, 3), correction=0)

        norms = [module for module in theirs.modules() if isinstance(module, torch.nn.BatchNorm2d)]
        hooks = [norm.register_forward_hook(lambda norm, inputs, _: keep_statistics(norm, inputs)) for norm in norms]
        theirs(calibration)
        for hook in hooks:
            hook.remove()
        theirs.eval()
    logits = torch.cat([theirs(batch.images)[1] for batch in batches])
    labels = torch.cat([batch.labels for batch in batches])
    _, found = Scorer(supernet, batches, calibration if recalibrated else None).each([(1,) * 6, CELL])
    assert found.loss == pytest.approx(torch.nn.functional.cross_entropy(logits, labels).item(), abs=1e-10)
    assert found.accuracy == pytest.approx(100 * (logits.argmax(1) == labels).double().mean().item())


def test_duplicates_are_scored_once_and_disconnected_cells_have_a_score():
    book = ScoreBook(Scorer(Supernet(4, 1, 10).double(), colour_workload().valid.fixed_batches(32, 32)))
    ticks = []
    scores = book.scores([CELL, (0, 0, 0, 3, 0, 0), (2, 0, 0, 3, 0, 0), (0,) * 6], lambda *done: ticks.append(done))
    assert ticks == [(1, 3), (2, 3), (3, 3)]
    assert scores[1] == scores[2] != scores[0]
    assert np.isfinite(scores).all()


class Scripted:
    """A supernet whose accuracy is a known function of the step, and which forgets one architecture only."""

    supernet, step = Supernet(4, 1, 10), 0

    def each(self, cells, probe):
        for cell in cells:
            accuracy = 50 - self.step if cell == CELL else cell[0] + 0.5 * self.step
            yield Scores(accuracy, -accuracy / 10, 0)


def test_the_monitor_reports_known_forgetting():
    panel, scorer, truth = [CELL, (1,) * 6, (2,) * 6], Scripted(), np.zeros(len(ALL))
    truth[list(map(index, panel))] = [3, 1, 2]
    monitor = Monitor(
        MonitorSettings(panel_points=2, lag_points=3, lags=(1, 10, 99)), scorer, panel, truth, "accuracy", 40, 0
    )
    curves = {}
    for scorer.step in sorted(monitor.due):
        curves[scorer.step] = monitor.measure(scorer.step, CELL)
    assert monitor.summary() == pytest.approx(
        {"peak_drop": 20 / 3}
        | {f"forgetting_accuracy_lag{lag}": lag for lag in (1, 10)}
        | {f"forgetting_loss_lag{lag}": lag / 10 for lag in (1, 10)}
        | {f"control_forgetting_accuracy_lag{lag}": -lag / 2 for lag in (1, 10)}
        | {f"control_forgetting_loss_lag{lag}": -lag / 20 for lag in (1, 10)}
    )
    assert (curves[20]["panel_tau"], curves[40]["panel_tau"]) == pytest.approx((1, -1 / 3))
