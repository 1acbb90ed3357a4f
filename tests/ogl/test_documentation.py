import doctest
import re
from dataclasses import fields
from pathlib import Path

import pytest
import torch

import ogl

PAGE = (Path(__file__).parents[2] / "docs" / "ogl.md").read_text(encoding="utf-8")


def losses_after(example):
    torch.manual_seed(0)
    names = {}
    exec(example, names)
    return [torch.nn.functional.mse_loss(names["model"](inputs), targets).item() for inputs, targets in names["tasks"]]


def test_the_example_learns_the_second_task_and_forgets_far_less_of_the_first():
    example = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
    first, second = losses_after(example)
    unprotected_first, _ = losses_after(example.replace("by_task=True", "by_task=True, strength=0"))
    assert second < 0.01
    assert first < unprotected_first / 10


def test_the_page_lists_every_setting_with_its_default():
    assert [s.name for s in fields(ogl.Settings) if f"| `{s.name}` | `{s.default}` |" not in PAGE] == []


@pytest.mark.parametrize("module", [ogl.projection, ogl.space])
def test_docstring_examples_hold(module):
    outcome = doctest.testmod(module)
    assert outcome.attempted
    assert not outcome.failed
