import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure as Canvas
from scipy import stats
from scipy.spatial.distance import pdist

from bench.data import table as tables
from bench.reports.choices import Choices
from bench.reports.document import Figure, Paragraph
from bench.reports.figures.canvas import MOST_SERIES, series_style, wrap
from bench.reports.figures.curves import mean_curve
from bench.reports.publish import report_document
from bench.spaces.nb201.tables import imported_table_path
from tests.reports.synthetic import CELLS, TABLE, forget_result, results, save, save_curves, save_scores, save_table


def figures(folder):
    blocks = report_document([folder], "html").blocks
    return {block.name: block for block in blocks if isinstance(block, Figure)}


def drawn(figure):
    canvas = Canvas()
    figure.draw(canvas)
    return canvas


def heights(axes):
    return [list(line.get_ydata()) for line in axes.lines]


def test_a_mean_curve_averages_each_seed_in_windows_first():
    values = np.random.default_rng(0).normal(size=(3, 12))
    points = [(seed, 10 * step, value) for (seed, step), value in np.ndenumerate(values)]
    curve = mean_curve(pd.DataFrame(points, columns=["seed", "step", "value"]), most_points=4)
    windows = values.reshape(3, 4, 3).mean(axis=2)
    assert list(curve.steps) == [10, 40, 70, 100]
    assert curve.means + curve.margins == pytest.approx(stats.ttest_1samp(windows, 0).confidence_interval().high)


def test_any_two_series_differ_in_two_ways():
    styles = [set(series_style(position).items()) for position in range(MOST_SERIES)]
    assert min(len(first - second) for first in styles for second in styles if first is not second) >= 2


def test_the_three_forgetting_figures_show_means_over_seeds(tmp_path):
    for method, diagnostic, level in (("_mine+ogl", "ogl_free_dimensions", 50), ("_mine+di", "di_effective_rank", 30)):
        for seed in (0, 1):
            overlap = [{"shared": shared, "steps": [0, 5], "accuracy": [level, shared + seed]} for shared in (4, 0)]
            sequence = {"cells": CELLS[:2], "steps": 5, "accuracy": [[0, 0], [0, 0]], "overlap": overlap}
            (folder,) = save(tmp_path, [forget_result(method, seed, -level, 50, sequence=sequence)])
            curves = {"accuracy_0": [level, 2 * seed], "accuracy_1": [10, level], diagnostic: [level, level - seed]}
            save_curves(folder, [5, 10], curves | ({"ogl_rank": [0, 50 + seed]} if "ogl" in method else {}))
    _, in_turn, after_turn, by_overlap, room = map(drawn, figures(tmp_path).values())
    assert [heights(axes) for axes in in_turn.axes] == [[[50, 1], [30, 1]], [[10, 50], [10, 30]]]
    assert [(axes.patches[0].get_x(), axes.patches[0].get_width()) for axes in in_turn.axes] == [(0, 5), (5, 5)]
    assert [text.get_text().strip() for text in in_turn.legends[0].texts] == ["_mine+ogl", "_mine+di"]
    assert heights(after_turn.axes[0]) == heights(in_turn.axes[0])
    assert [heights(axes) for axes in by_overlap.axes] == [[[50, 0.5], [50, 4.5]], [[30, 0.5], [30, 4.5]]]
    assert [heights(axes) for axes in room.axes] == [[[30, 29.5]], [[50, 49.5]], [[100, 49.5]]]
    assert room.axes[0].lines[0].get_color() == in_turn.axes[0].lines[1].get_color()


@pytest.fixture
def scored_run(tmp_path, data_folder):
    truth = save_table(data_folder)
    table = TABLE | {"digest": tables.load_table("cifar10").digest}
    references = {"size": {"kendall_tau": 0.6}}
    (folder,) = save(
        tmp_path, results("gdas", [0.4], table=table, metrics={"train_seconds": 90}, references=references)
    )
    save_scores(folder, {cell: accuracy / 2 for cell, accuracy in truth.items()})
    save_curves(folder, [1, 2, 3], {"panel_tau": [0.1, float("nan"), 0.4], "peak_drop": [0, 1, 2]})
    return folder


def test_the_figures_of_a_ranking(scored_run):
    canvases = {name: drawn(figure) for name, figure in figures(scored_run).items()}
    assert heights(canvases["tau-over-training"].axes[0]) == [[0.1, 0.4]]
    assert heights(canvases["forgetting-over-training"].axes[0]) == [[0, 1, 2]]
    accuracies, scores = np.array(canvases["predicted-against-true"].axes[0].collections[0].get_offsets()).T
    assert len(scores) == 40
    assert scores == pytest.approx(accuracies / 2)
    point, level = canvases["quality-against-cost"].axes[0].lines
    assert (point.get_xydata().tolist(), list(level.get_ydata())) == ([[90, 0.4]], [0.6, 0.6])
    edges = canvases["chosen-cells"].axes[0].lines[:6]
    assert [(list(edge.get_xdata()), edge.get_linestyle()) for edge in edges] == [
        ([0, 1], "-"),
        ([0, 2], "-"),
        ([1, 2], "-"),
        ([0, 3], ":"),
        ([1, 3], "-"),
        ([2, 3], "-"),
    ]


@pytest.mark.parametrize("steps", [0, 10])
def test_markdown_shows_the_cost_beside_a_method_that_trains_nothing(tmp_path, steps):
    save(tmp_path, [*results("spos", [0.4]), *results("jacov", [0.5], metrics={"steps": steps, "scoring_seconds": 3})])
    names = [block.name for block in report_document([tmp_path], "md").blocks if isinstance(block, Figure)]
    assert ("quality-against-cost" in names) == (steps == 0)


def test_a_method_that_trains_nothing_is_not_in_the_table_of_forgetting(tmp_path):
    trained = results("spos", [0.4], metrics={"peak_drop": 1.0})
    save(tmp_path, [*trained, *results("jacov", [0.5], metrics={"steps": 0, "train_seconds": 0})])
    (falls,) = (block for block in report_document([tmp_path], "md").blocks if getattr(block, "name", "") == "falls")
    assert [line[0].text for line in falls.rows] == ["spos"]


def test_the_numbers_of_rows_with_much_the_same_result_do_not_hide_each_other(tmp_path):
    for number, tau in enumerate([0.9, 0.1, *np.linspace(0.5, 0.51, 12)]):
        save(tmp_path, results(f"m{number}", [tau]))
    canvas = drawn(figures(tmp_path)["quality-against-cost"])
    canvas.draw_without_rendering()
    numbers = [text for text in canvas.axes[0].texts if text.get_text().isdigit()]
    discs = [number.get_bbox_patch().get_window_extent() for number in numbers]
    assert len(discs) == 14
    assert pdist([disc.get_points().mean(0) for disc in discs]).min() > max(disc.width for disc in discs)
    assert (numbers[0].xy[1], tuple(numbers[0].xyann)) == (0.9, (0, 0))


@pytest.mark.parametrize(("name", "limits"), [("headline", "get_xlim"), ("quality-against-cost", "get_ylim")])
def test_only_an_informative_interval_stretches_an_axis(tmp_path, name, limits):
    steady = [0.5, 0.55, 0.6]
    save(tmp_path, results("randomnas", steady) + results("gdas", [0.1, 0.3]))
    low, high = getattr(drawn(figures(tmp_path)[name]).axes[0], limits)()
    assert 0 < low < 0.2
    assert stats.t.interval(0.95, 2, np.mean(steady), stats.sem(steady))[1] < high < 0.75


def test_a_report_never_downloads_and_never_plots_against_another_table(scored_run, data_folder, monkeypatch, caplog):
    monkeypatch.setattr("bench.spaces.nb201.tables.fetch_all", lambda files: pytest.fail("a report tried to download"))
    save_table(data_folder, count=41)
    assert "predicted-against-true" not in figures(scored_run)
    assert "measured against the table" in caplog.text
    imported_table_path().unlink()
    assert "predicted-against-true" not in figures(scored_run)
    assert "oglbench data fetch" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "lost"),
    [
        ("curves.csv", "step,metric,value\n1,panel_tau,high", {"tau-over-training", "forgetting-over-training"}),
        ("scores.csv", "", {"predicted-against-true"}),
        ("scores.csv", "arch,score\n|conv|,1", {"predicted-against-true"}),
    ],
)
def test_a_damaged_file_is_named_and_costs_only_its_figures(scored_run, caplog, name, content, lost):
    whole = set(figures(scored_run))
    (scored_run / name).write_text(content)
    assert whole - set(figures(scored_run)) == lost
    assert str(scored_run / name) in caplog.text


def test_with_many_rows_the_last_one_is_in_every_figure_if_it_is_the_baseline(tmp_path):
    taus = {f"m{number}": 0.9 - number / 100 for number in range(13)} | {"randomnas": 0.1}
    for method, tau in taus.items():
        (folder,) = save(tmp_path, results(method, [tau]))
        save_curves(folder, [1], {"panel_tau": [tau]})
    found = figures(tmp_path)
    assert heights(drawn(found["tau-over-training"]).axes[0])[-2:] == [[0.85], [0.1]]
    assert f"{MOST_SERIES} of the 14 rows" in found["tau-over-training"].caption
    assert [heights(axes) for axes in drawn(found["tau-by-row"]).axes][12:] == [[[0.1], [0.78]], [[0.1]]]
    chosen = report_document([tmp_path], "html", Choices(rows=["m3"])).blocks
    labels = drawn(next(block for block in chosen if isinstance(block, Figure))).axes[0].get_yticklabels()
    assert [label.get_text() for label in labels] == ["m3", "randomnas (baseline)"]


def test_a_page_opens_with_its_finding_and_a_picture_and_says_why_a_figure_is_missing(tmp_path):
    save(tmp_path, results("gdas", [0.4]))
    _, finding, picture, *rest = report_document([tmp_path], "html").blocks
    assert ("".join(finding.text).startswith("Tau of gdas is 0.400"), picture.name) == (True, "headline")
    said = " ".join("".join(block.text) for block in rest if isinstance(block, Paragraph))
    assert "tau over training is left out: it needs the curves.csv" in said
    assert "true accuracy is left out: no finished run has its scores.csv" in said


def test_a_long_method_is_broken_between_its_parts():
    assert wrap("weighted+muon+loss+flops+jacov+meco", 20) == "weighted +muon +loss\n+flops +jacov +meco"
    assert wrap("randomnas+ogl-literal rank=1", 20) == "randomnas+ogl-literal\nrank=1"
