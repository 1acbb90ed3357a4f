import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kendalltau

import bench
from bench.spaces.macro.space import TABLE
from bench.spaces.registry import load_space
from bench.spaces.space import Shape, Space
from bench.spaces.subsets import is_for_tuning
from methods.contract import Sampler
from methods.errors import UserError
from methods.registry import load_part
from tests import tiny
from tests.tiny import TRAINING_PARTS

MACRO, SMALL = load_space("macro"), Shape(channels=2, classes=5, height=12, width=8)
IN_MACRO = {"space.name": "macro", "network.channels": 2, "train.steps": 3, "monitor.lags": [1]}
architectures = st.tuples(*[st.integers(0, 2)] * 8)


@pytest.fixture
def published(real_data):
    if not TABLE.path.exists():
        pytest.skip("needs NAS-Bench-Macro's table")
    return {MACRO.parse(key): row for key, row in json.loads(TABLE.path.read_text()).items()}


def test_sizes_and_flops_equal_the_tables(published):
    found = {each: (MACRO.size(each, MACRO.shape), MACRO.flops(each, MACRO.shape)) for each in MACRO.all}
    assert found == {each: (row["params"], row["flops"]) for each, row in published.items()}


def test_equal_networks_are_the_tables_and_the_tuning_fifth_keeps_them_together(published):
    classes = defaultdict(set)
    for each, row in published.items():
        classes[MACRO.network_key(each)].add((*row["test_acc"], is_for_tuning(MACRO, each)))
    assert (len(classes), {len(found) for found in classes.values()}) == (3969, {1})
    assert np.mean([is_for_tuning(MACRO, each) for each in MACRO.all]) == pytest.approx(0.2, abs=0.02)


def test_query_and_score_read_its_table(published):
    found = bench.query(2012100, space="macro").loc["cifar10"]
    assert (np.isnan(found.valid), found.test) == (True, published[MACRO.parse("02012100")]["mean_acc"])
    board = bench.score(TABLE.path, space="macro", score_column="flops").set_index("label").kendall_tau
    expected = kendalltau(*np.array([(row["flops"], row["mean_acc"]) for row in published.values()]).T).statistic
    assert board["predictions"] == board["FLOPs"] == pytest.approx(expected)
    assert "validation accuracy" not in board


@given(architectures)
def test_the_closed_forms_equal_what_is_measured_on_the_modules(architecture):
    counted = sum(map(torch.numel, MACRO.network(architecture, SMALL).parameters()))
    assert MACRO.size(architecture, SMALL) == Space.size(MACRO, architecture, SMALL) == counted
    assert MACRO.flops(architecture, SMALL) == Space.flops(MACRO, architecture, SMALL)
    assert MACRO.read(int(MACRO.format(architecture))) == MACRO.read(list(architecture)) == architecture


@pytest.mark.parametrize("text", ["", "0123", "222122023", "22212203", "-2221220", "２２２１２２０２", "|none~0|"])
def test_other_text_is_refused(text):
    with pytest.raises(UserError, match="not an architecture of NAS-Bench-Macro"):
        MACRO.read(text)


@pytest.mark.parametrize("name", TRAINING_PARTS)
def test_every_part_works_in_it(tmp_path, no_miniatures, name):
    method = name if issubclass(load_part(name).part, Sampler) else f"randomnas+{name}"
    few = {
        "enas.updates": 1,
        "enas.samples": 2,
        f"{name}.candidates": 2,
        f"{name}.generations": 1,
        f"{name}.population": 3,
    }
    own = {
        key: value
        for key, value in few.items()
        if key.startswith(f"{name}.") and key.partition(".")[2] in load_part(name).part.Settings.model_fields
    }
    score = {"evaluation.score": "smoothed"} if name == "exhaustive" else {}
    brief = {"monitor.enabled": False, "evaluation.images": 16}
    result, _ = tiny.run(tmp_path, method, IN_MACRO | own | score | brief)
    assert (result["status"], len(MACRO.parse(result["selected"]))) == ("finished", 8)


def test_its_commands_work_from_a_table_to_a_report(workplace, in_process, no_miniatures):
    settings = tiny.TINY | IN_MACRO | {"data.table": "auto", "truth.architectures": 20, "truth.steps": 3}
    options = {"settings": settings, "device": "cpu", "jobs": 1, "mlflow": False, "progress": False}
    bench.truth("demo", [0], **options)
    assert bench.forget("demo", "randomnas+di", [0], **options).forgetting.notna().all()
    assert len(bench.tune("demo", 1, "randomnas", **options)) == 1
    assert len(bench.ablate("demo", {"ogl.rank": [1, 2]}, "randomnas+ogl", [0], **options)) == 3
    assert "FLOPs" in set(bench.report("runs/demo-ablate").label)
    # The digits have a table for the default space, which is no table for this one.
    with pytest.raises(UserError, match="for the space 'macro'"):
        tiny.plan(changes={"data.table": "runs/demo-truth/table.json"})


def test_its_fingerprints_are_the_same_with_another_cpus_kernels():
    code = f"from tests import tiny; print(tiny.plan('spos+ogl', {IN_MACRO})[0].id)"
    plain = os.environ | {"ATEN_CPU_CAPABILITY": "default", "MKL_CBWR": "COMPATIBLE"}
    root = Path(__file__).parents[2]
    other = subprocess.run(
        [sys.executable, "-c", code], env=plain, cwd=root, capture_output=True, text=True, check=True
    )
    assert other.stdout.strip() == tiny.plan("spos+ogl", IN_MACRO)[0].id
