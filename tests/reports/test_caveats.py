from pathlib import Path

import pytest
from matplotlib.figure import Figure as Canvas

import bench
from bench.reports.document import Figure
from bench.reports.effects import effects_document
from bench.reports.formats import FORMATS, render
from bench.reports.publish import report_document
from tests.reports.synthetic import results, save

QUICK = Path(__file__).parents[2] / "results" / "quick"


def text(folder, format="md"):
    return render(report_document([folder], "md"), FORMATS[format])


@pytest.mark.parametrize(
    ("key", "values", "marked"),
    [
        ("kendall_tau", [0.1, 0.3], True),
        ("kendall_tau", [0.1, 0.12], False),
        ("kendall_tau_accuracy", [-0.5, -0.51], False),
        ("kendall_tau_accuracy", [0.9, 0.95], True),
        ("precision_top5", [0.01, 0.03], True),
        ("test_accuracy_cifar10", [92, 94], True),
        ("test_accuracy_cifar10", [100, 100], False),
        ("forgetting_accuracy_lag1", [-1, 1], False),
        ("peak_drop", [1, 2], True),
        ("train_seconds", [100, 200], True),
        ("train_seconds", [1000, 1010], False),
        ("a_plug_ins_own", [-500, 500], False),
    ],
)
def test_a_mean_is_marked_when_its_interval_leaves_the_metrics_range(tmp_path, key, values, marked):
    save(tmp_path, [results("gdas", [0, 0], metrics={key: value})[seed] for seed, value in enumerate(values)])
    assert bench.report(tmp_path)[f"{key}_uninformative"].tolist() == [marked]


@pytest.mark.parametrize(
    ("pairs", "shown"), [({"equal_size_pairs": 99}, False), ({"equal_size_pairs": 100}, True), ({}, True)]
)
def test_the_tau_at_equal_size_needs_enough_pairs(tmp_path, pairs, shown):
    save(tmp_path, results("gdas", [0.1, 0.2], metrics={"tau_equal_size": 0.5, **pairs}))
    assert ("Tau, equal size" in text(tmp_path)) == shown


def test_every_format_has_the_marks(tmp_path):
    references = {"size": {"kendall_tau": 0.6}}
    save(tmp_path, results("randomnas", [0.1, 0.11, 0.12], references=references) + results("gdas", [0.1, 0.3]))
    save(tmp_path, results("pada", [0.7, 0.71, 0.72], metrics={"median_accuracy": 11, "chance_accuracy": 10}))
    marks = ["0.200 ± 1.271 (uninformative)", "+0.090 ± 1.273 (uninformative)", "+0.600 ± 0.023 † (near chance)"]
    for page in (text(tmp_path), text(tmp_path, "html"), render(effects_document([tmp_path]), FORMATS["md"])):
        assert marks[0] in page
    assert all(mark in text(tmp_path, format) for mark in marks for format in ("md", "html"))
    assert all(mark.replace("±", r"$\pm$").replace("†", r"$\dagger$") in text(tmp_path, "latex") for mark in marks)
    frame = bench.report(tmp_path).set_index("label")
    assert frame.index[frame["kendall_tau_vs_baseline_uninformative"]].tolist() == ["gdas"]
    assert frame.index[frame["kendall_tau_vs_baseline_survives"]].tolist() == ["pada"]
    assert frame["near_chance"].to_dict() == {"pada": 3, "gdas": 0, "randomnas": 0, "size": 0}

    (figure,) = (block for block in report_document([tmp_path]).blocks if isinstance(block, Figure))
    figure.draw(canvas := Canvas())
    is_dotted = [bars.lines[2][0].get_linestyle()[0][1] is not None for bars in canvas.axes[0].containers]
    assert is_dotted == [False, True, False]
    assert canvas.axes[0].get_yticklabels()[0].get_text() == "pada (near chance)"


@pytest.mark.parametrize(
    ("metrics", "data", "marked"),
    [
        ({"chance_accuracy": 10, "median_accuracy": 12, "selected_valid_accuracy": 50}, "cifar10", True),
        ({"chance_accuracy": 10, "median_accuracy": 35, "selected_valid_accuracy": 10}, "cifar10", False),
        ({"chance_accuracy": 50, "median_accuracy": 55}, "leaves", True),
        ({"chance_accuracy": 50, "median_accuracy": 80}, "leaves", False),
        ({"selected_valid_accuracy": 12}, "cifar10", True),
        ({"selected_valid_accuracy": 8}, "cifar100", False),
        ({"selected_valid_accuracy": 12}, "leaves", False),
    ],
)
def test_a_tau_near_chance_is_marked(tmp_path, metrics, data, marked):
    save(tmp_path, results("gdas", [0.3], metrics=metrics, data={"name": data, "digest": "0"}))
    assert ("0.300 (near chance)" in text(tmp_path), "`gdas` is near chance" in text(tmp_path)) == (marked, marked)


@pytest.mark.parametrize(("count", "remarked"), [(12, True), (20, False)])
def test_a_tau_on_few_architectures_is_remarked_on(tmp_path, count, remarked):
    save(tmp_path, results("gdas", [0.3], metrics={"architectures": count}))
    assert (f"Tau rests on only {count} architectures" in text(tmp_path)) == remarked


def test_the_published_records_show_fairnas_gain_and_mark_darts():
    board = bench.report(QUICK).set_index("label")
    assert board.loc["fairnas", "kendall_tau_vs_baseline_low"] > 0.1
    assert set(board.index[board["near_chance"] > 0]) == {"darts", "darts2"}
