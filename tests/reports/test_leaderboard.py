import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bench
from bench.reports.publish import publish, report_document
from bench.reports.rankings import rank
from methods.errors import UserError
from tests.reports.synthetic import CELLS, SKIPS, TABLE, forget_result, in_memory, result, results, save


def board(folder, documents, baseline=None):
    save(folder, documents)
    return bench.report(folder, baseline=baseline).set_index("label")


def markdown(folder, documents):
    save(folder, documents)
    return publish(report_document([folder]), None, "md")


def test_means_differences_and_references(tmp_path):
    plain, projected = [0.30, 0.40, 0.20], [0.76, 0.85, 0.67]
    references = {"parameter count": {"kendall_tau": 0.58, "kendall_tau_low": 0.5}}
    documents = results("randomnas", plain, references=references) + results(
        "randomnas+ogl", projected, tuning_trials=20
    )
    documents += [result("randomnas", 3, 0.99, status="failed"), result("randomnas", 4, 0.99, status="unfinished")]
    frame = board(tmp_path, documents)
    assert list(frame.index) == ["randomnas+ogl", "randomnas", "parameter count"]
    assert list(frame["kendall_tau"]) == pytest.approx([0.76, 0.3, 0.58])
    assert list(frame.loc["randomnas", ["seeds", "failed", "unfinished", "tuning_trials"]]) == [3, 1, 1, 0]
    best = frame.iloc[0]
    interval = stats.ttest_ind(projected, plain, equal_var=False).confidence_interval()
    assert tuple(best[["kendall_tau_vs_baseline_low", "kendall_tau_vs_baseline_high"]]) == pytest.approx(interval)
    assert list(best[["winner", "baseline", "tuning_trials", "ogl.rank"]]) == [True, "randomnas", 20, 8]


@pytest.mark.parametrize(
    "change",
    [
        {"protocol": "other"},
        {"data": {"name": "cifar10", "digest": "other"}},
        {"table": TABLE | {"digest": "other"}},
        {"table": None},
        {"kind": "forget"},
    ],
)
def test_runs_that_differ_in_protocol_or_truth_never_share_a_ranking(tmp_path, change):
    frame = board(tmp_path, results("randomnas", [0.1, 0.2, 0.1]) + results("gdas", [0.8, 0.9, 0.8], **change))
    assert sorted(frame["ranking"]) == [1, 2]
    assert frame["baseline"].isna().all()
    assert not frame["winner"].any()


def test_an_add_on_is_not_credited_with_the_gain_of_a_ranker(tmp_path):
    ranked = [result(method, 0, rankers=["gates"]) for method in ("gdas+gates", "gdas+ogl+gates", "darts+ogl+gates")]
    frame = board(tmp_path, [result("gdas", 0), result("darts", 0), *ranked])
    assert frame["baseline"].dropna().to_dict() == {
        "gdas+gates": "gdas",
        "gdas+ogl+gates": "gdas+gates",
        "darts+ogl+gates": "darts",
    }


def test_labels_show_what_sets_a_row_apart_and_baselines_are_the_nearest_bare_sampler(tmp_path):
    short = {"train.epochs": 5}
    frame = board(
        tmp_path,
        [
            result("randomnas", 0),
            result("gdas", 0),
            result("gdas", 0, settings=short),
            result("gdas+ogl", 0, settings=short),
            result("gdas+ogl", 0, settings={"ogl.rank": 32}),
            result("randomnas+ogl", 0),
            result("randomnas+ogl-guard", 0, settings={"ogl.scope": "all"}),
            result("mine.py:Mine", 0, sources={"mine.py:Mine": "aa"}),
            result("mine.py:Mine", 0, sources={"mine.py:Mine": "bb"}),
            result("mine.py:Mine+di", 0, sources={"mine.py:Mine": "bb", "di": ""}),
        ],
    )
    assert frame["baseline"].fillna("").to_dict() == {
        "randomnas": "",
        "gdas": "randomnas",
        "gdas train.epochs=5": "randomnas",
        "gdas+ogl train.epochs=5": "gdas train.epochs=5",
        "gdas+ogl ogl.rank=32": "gdas",
        "randomnas+ogl": "randomnas",
        "randomnas+ogl-guard": "randomnas",
        "mine.py:Mine source.mine.py:Mine=aa": "randomnas",
        "mine.py:Mine": "randomnas",
        "mine.py:Mine+di": "mine.py:Mine",
    }


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["gdas", "gdas+ogl", "gdas+ogl-guard"]),
            st.dictionaries(
                st.sampled_from(["train.lr", "ogl.rank", "ogl.energy"]), st.sampled_from([1, "1", 1 / 3, 0.333, None])
            ),
        ),
        min_size=1,
        max_size=8,
    )
)
def test_no_two_rows_have_one_label(variants):
    (ranking,) = rank(in_memory([result(method, 0, settings=settings) for method, settings in variants]))
    assert len({row.label for row in ranking.rows}) == len(ranking.rows)


def test_a_tuned_add_on_is_judged_against_the_baseline_with_its_budget(tmp_path):
    frame = board(
        tmp_path,
        [
            result("gdas", 0, settings={"train.lr": 0.1}),
            result("randomnas", 0, settings={"train.lr": 0.1}),
            result("randomnas+ogl", 0, settings={"train.lr": 0.1}),
            result("randomnas", 0, settings={"train.lr": 2 / 7}, tuning_trials=8),
            result("randomnas+ogl", 0, settings={"train.lr": 0.03125}, tuning_trials=8),
        ],
    )
    assert frame["baseline"].fillna("").to_dict() == {
        "gdas": "randomnas",
        "randomnas": "",
        "randomnas+ogl": "randomnas",
        "randomnas train.lr=0.286": "randomnas",
        "randomnas+ogl train.lr=0.03125": "randomnas train.lr=0.286",
    }
    assert frame.loc["randomnas train.lr=0.286", "train.lr"] == 2 / 7


def test_a_value_that_only_a_few_rows_share_stays_in_their_labels(tmp_path):
    cases = [("gdas+ogl", 1), ("spos+ogl", 1), ("pada+ogl", 8), ("enas+ogl", 32)]
    frame = board(tmp_path, [result(method, 0, settings={"ogl.rank": rank}) for method, rank in cases])
    assert set(frame.index) == {f"{method} ogl.rank={rank}" for method, rank in cases}


def test_a_difference_stays_as_other_rows_join_and_only_its_mark_changes(tmp_path):
    documents = results("randomnas", [0.10, 0.14, 0.18, 0.12]) + results("gdas", [0.19, 0.21, 0.23])
    before = board(tmp_path, documents).loc["gdas"].filter(like="kendall_tau_vs_baseline")
    figure = f"+0.075 ± {before['kendall_tau_vs_baseline_high'] - 0.075:.3f}"
    assert f"**{figure} †**" in markdown(tmp_path, [])
    others = [run for number in range(6) for run in results(f"method{number}", [0.1, 0.2, 0.15])]
    after = board(tmp_path, others).loc["gdas", before.index]
    assert list(before.index[before != after]) == ["kendall_tau_vs_baseline_survives"]
    assert f"**{figure}**" in markdown(tmp_path, [])


def test_forgetting_is_paired_by_seed(tmp_path):
    plain, projected = [1.0, 4.0, 2.5], [0.6, 3.5, 2.2]
    documents = [forget_result("randomnas", seed, value, 50) for seed, value in enumerate(plain)]
    documents += [forget_result("randomnas+ogl", seed, value, 50) for seed, value in enumerate(projected)]
    row = board(tmp_path, documents).loc["randomnas+ogl"]
    interval = stats.ttest_rel(projected, plain).confidence_interval()
    assert tuple(row[["forgetting_vs_baseline_low", "forgetting_vs_baseline_high"]]) == pytest.approx(interval)
    assert row["winner"]


def test_passes_stand_beside_tau(tmp_path):
    text = markdown(tmp_path, results("fairnas", [0.5, 0.52], metrics={"forward_passes": 58500}))
    lines = [[cell.strip() for cell in line.split("|")[3:5]] for line in text.splitlines()]
    assert ["Tau", "Passes"] in lines
    assert ["0.510 ± 0.127", "58,500"] in lines


def test_the_baseline_can_be_named(tmp_path):
    documents = results("randomnas", [0.1, 0.2]) + results("gdas", [0.5, 0.4])
    assert board(tmp_path, documents, "gdas").loc["randomnas", "kendall_tau_vs_baseline"] == pytest.approx(-0.3)
    with pytest.raises(UserError, match="Did you mean 'gdas'"):
        bench.report(tmp_path, baseline="gads")


def test_repeats_of_a_seed_add_no_confidence(tmp_path):
    repeats = [result("gdas", 0, tau, provenance={"hardware": f"machine {tau}"}) for tau in (0.2, 0.3, 0.4)]
    row = board(tmp_path, repeats).iloc[0]
    assert (row["seeds"], row["kendall_tau"]) == (1, pytest.approx(0.3))
    assert row[["kendall_tau_low", "kendall_tau_high"]].isna().all()
    assert "seconds cannot be compared" in markdown(tmp_path, [])


def test_tuning_runs_stay_out(tmp_path):
    with pytest.raises(UserError, match="tuning runs"):
        board(tmp_path, results("gdas", [0.9], settings={"evaluation.split": "tuning"}))
    assert list(board(tmp_path, results("randomnas", [0.1])).index) == ["randomnas"]
    assert "Tuning runs (1)" in markdown(tmp_path, [])


def test_the_report_names_failures_collapses_and_damage(tmp_path):
    (tmp_path / "torn").mkdir()
    (tmp_path / "torn" / "result.json").write_text("{")
    text = markdown(
        tmp_path,
        [result("darts", 0, 0.1, selected=SKIPS), result("gdas", 4, status="failed", error="the loss is\nNaN")],
    )
    assert "0 (1 failed)" in text
    assert "`gdas`, seed 4, failed: the loss is NaN" in text
    assert "`darts` collapsed: 1 of 1" in text
    assert "No baseline among these runs for `darts, gdas`" in text
    assert f"`{tmp_path / 'torn'}`: result.json is damaged" in text


@pytest.mark.parametrize(
    ("data", "official", "warned", "sent_on"),
    [("cifar10", True, False, False), ("digits", False, True, True), ("leaves", False, True, False)],
)
def test_another_table_is_never_taken_for_nas_bench_201(tmp_path, data, official, warned, sent_on):
    fields = {"data": {"name": data, "digest": "0"}, "table": TABLE | {"is_nas_bench_201": official}}
    text = markdown(tmp_path, results("randomnas", [0.3], **fields))
    assert ("not the NAS-Bench-201 table" in text, "`oglbench run standard`" in text) == (warned, sent_on)


def test_without_a_table_the_pick_and_forgetting_are_reported(tmp_path):
    metrics = {"selected_valid_accuracy": 61.25, "forgetting_accuracy_lag7": 1.75}
    text = markdown(tmp_path, [result("gdas", 0, table=None, metrics=metrics)])
    assert all(part in text for part in ("no ground truth", "61.25", "1.75", f"picked `{CELLS[0]}`"))
    assert "Tau" not in text


def test_a_pick_outside_the_table_is_shown_and_not_counted(tmp_path):
    documents = [
        result("gdas", seed, 0.3, metrics={"test_accuracy_cifar10": known}) for seed, known in enumerate([90, None])
    ]
    text = markdown(tmp_path, documents)
    assert "90.00 (n=1)" in text
    assert (CELLS[0] in text, CELLS[1] in text) == (False, True)


def test_sections_show_the_settings_that_keep_them_apart(tmp_path):
    text = markdown(
        tmp_path, [result("gdas", 0, 0.1, protocol=str(count), settings={"train.threads": count}) for count in (1, 2)]
    )
    assert text.count("train.threads=1") == text.count("train.threads=2") == 1


@pytest.mark.parametrize(("larger", "smaller"), [(1, 2), (2, 1)])
def test_the_section_with_more_runs_comes_first(tmp_path, larger, smaller):
    seeds = [(0, larger), (1, larger), (0, smaller)]
    runs = [result("gdas", seed, 0.1, protocol=str(count), settings={"train.threads": count}) for seed, count in seeds]
    text = markdown(tmp_path, runs)
    assert text.index(f"train.threads={larger}") < text.index(f"train.threads={smaller}")


def test_the_accuracy_matrix_and_the_orders(tmp_path):
    def sequence(seed, alone):
        accuracy = [[50 + seed, 10, 10], [45, 60, 10], [40 + 2 * seed, 55, 52]]
        return {"cells": CELLS, "steps": 5, "accuracy": accuracy, "alone": alone}

    documents = [forget_result("randomnas", seed, 7, 50, sequence=sequence(seed, [70, 60, 60])) for seed in (0, 1)]
    documents.append(forget_result("randomnas+ogl", 0, 7, 50, sequence=sequence(0, None)))
    lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in markdown(tmp_path, documents).splitlines()]
    assert ["randomnas", "A", "**50.50 ± 6.35**", "10.00 ± 0.00", "10.00 ± 0.00", ""] in lines
    assert ["randomnas+ogl", "C", "40.00", "55.00", "**52.00**", "B C A"] in lines
    assert ["*trained alone*", "", "70.00 ± 0.00", "60.00 ± 0.00", "60.00 ± 0.00", "A B=C"] in lines


@pytest.mark.parametrize(
    ("method", "scope", "note"),
    [("ogl", "all", "ogl.scope=all"), ("ogl", "operations", None), ("ogl-guard", "operations", "in ogl-guard")],
)
def test_a_changed_setting_is_named_even_if_no_other_row_has_another_value(tmp_path, method, scope, note):
    changed = results(f"randomnas+{method}", [0.3, 0.4], settings={"ogl.scope": scope})
    text = markdown(tmp_path, [*results("randomnas", [0.1, 0.2]), *changed])
    assert note in text if note else "ogl.scope" not in text
