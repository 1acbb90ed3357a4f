import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import RidgeCV

from bench.data.images import load_images
from bench.measuring.monitor import Monitor
from bench.measuring.scoring import RIDGE, ScoreBook, Scorer, Scores, probe_error
from bench.measuring.settings import MonitorSettings
from bench.spaces.nb201 import onednn
from bench.spaces.nb201.architecture import ALL
from bench.training.settings import GpuSettings, NetworkSettings, TrainSettings
from bench.training.trainer import Trainer, Workload
from methods.registry import load_method
from tests.oracle import structure, twin
from tests.spaces.default import cell_supernet
from tests.tiny import DEVICES, colour_workload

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
    workload, supernet = colour_workload(), cell_supernet(4, 1, 10).double()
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
    book = ScoreBook(Scorer(cell_supernet(4, 1, 10).double(), colour_workload().valid.fixed_batches(32, 32)))
    ticks = []
    scores = book.scores([CELL, (0, 0, 0, 3, 0, 0), (2, 0, 0, 3, 0, 0), (0,) * 6], lambda *done: ticks.append(done))
    assert ticks == [(1, 3), (2, 3), (3, 3)]
    assert scores[1] == scores[2] != scores[0]
    assert np.isfinite(scores).all()


class Scripted:
    """A supernet whose accuracy is a known function of the step, and which forgets one architecture only."""

    supernet, step = cell_supernet(4, 1, 10), 0

    def each(self, cells, probe):
        for cell in cells:
            accuracy = 50 - self.step if cell == CELL else cell[0] + 0.5 * self.step
            yield Scores(accuracy, -accuracy / 10, 0)


def test_the_monitor_reports_known_forgetting():
    panel, scorer, truth = [CELL, (1,) * 6, (2,) * 6], Scripted(), np.array([3, 1, 2])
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


@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 3, 4])] * 3), min_size=1, max_size=3), st.integers(0, 2**16))
@settings(max_examples=10)
def test_a_score_does_not_depend_on_the_architectures_around_it(starts, seed):
    rng, supernet = np.random.default_rng(seed), cell_supernet(4, 1, 10)
    cells = [(*start, *rng.integers(5, size=3).tolist()) for start in starts for _ in range(8)]
    batch = colour_workload(dtype=torch.float32).valid.fixed_batches(16, 16)[0]
    # With gradients on, nothing is shared or overwritten.
    alone = [torch.nn.functional.cross_entropy(supernet(batch.images, cell), batch.labels).item() for cell in cells]
    assert [scores.loss for scores in Scorer(supernet, [batch]).each(cells)] == pytest.approx(alone, abs=1e-5)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("recalibrated", [False, True])
def test_stacked_batches_score_as_single_ones(device, recalibrated, monkeypatch):
    monkeypatch.setattr("bench.spaces.nb201.evaluation.STACK_BYTES", 8 * 4 * 64 * 30)
    supernet, batches = cell_supernet(4, 1, 10).to(device).double(), colour_workload(device).valid.fixed_batches(94, 14)
    calibration = batches[0].images if recalibrated else None
    stacked = Scorer(supernet, batches, calibration, GpuSettings(fast=True, compile=device == "cuda"))
    assert 2 < len(stacked.evaluator.inputs) < len(batches)
    expected = list(Scorer(supernet, batches, calibration).each(ALL[::1999]))
    np.testing.assert_allclose(list(stacked.each(ALL[::1999])), expected, atol=1e-9)


@pytest.fixture(scope="module")
def trained():
    workload = Workload(load_images("digits"), torch.device("cpu"), torch.float32)
    parts = [(part.part, part.part.Settings()) for part in load_method("weighted+muon")]
    trainer = Trainer(workload, NetworkSettings(), TrainSettings(steps=300, batch_size=32), parts, 0)
    for _ in range(300):
        trainer.step()
    return trainer.supernet


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("large", [1, onednn.LARGE], ids=["large", "small"])
def test_bfloat16_ranks_as_float32_does(trained, device, large, monkeypatch):
    monkeypatch.setattr(onednn, "LARGE", large)
    losses, supernet = [], copy.deepcopy(trained).to(device)
    for dtype in (torch.float32, torch.bfloat16):
        batches = Workload(load_images("digits"), torch.device(device), dtype).valid.fixed_batches(96, 96)
        losses.append([scores.loss for scores in Scorer(supernet, batches).each(ALL[::263], probe=False)])
    assert losses[0] != losses[1]
    assert stats.kendalltau(*losses).statistic >= 0.97


@pytest.mark.parametrize("size", [(1, 1), (1, 4), (2, 2), (5, 3)])
def test_the_pool_for_large_tensors_is_the_mean_without_padding(size):
    x = torch.rand(2, 4, *size, dtype=torch.float64).contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(onednn.pool(x), torch.nn.functional.avg_pool2d(x, 3, 1, 1, count_include_pad=False))
