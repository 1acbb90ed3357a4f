import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bench.reports.prediction_files import read_predictions
from bench.reports.predictions import assess, score
from bench.space.architecture import ALL, parameter_count, parse, to_string
from methods.errors import UserError
from tests.reports.synthetic import CELLS, save_table

A, B, C = CELLS
SCORES = {A: 0.5, B: -12.25, C: 3.0}
FRAME = pd.DataFrame(SCORES.items(), columns=["arch", "score"])
CLEAN = FRAME.to_csv(index=False)


def read(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_predictions(folder / name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean.csv", CLEAN),
        ("excel.CSV", "\ufeff" + CLEAN.replace(",", ";").replace(".", ",").replace("\n", ";\r\n")),
        ("tabs.tsv", CLEAN.replace(",", "\t")),
        ("capitals.csv", CLEAN.upper().replace(",", " , ")),
        ("title.csv", "Scores, first try\n\n" + CLEAN.replace("\n", "\n\n,\n")),
        ("indexed.csv", FRAME.assign(note='a, "b"')[["note", "score", "arch"]].to_csv()),
        ("records.json", FRAME.to_json(orient="records")),
        ("pandas.json", FRAME.to_json()),
        ("columns.json", json.dumps({"Architecture": CELLS, "Score": list(SCORES.values())})),
        ("mapping.json", json.dumps(SCORES)),
        ("lines.jsonl", FRAME.to_json(orient="records", lines=True) + "\n"),
        ("table.parquet", FRAME.set_index("arch").to_parquet()),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_files_as_people_save_them(tmp_path, name, content):
    assert read(tmp_path, name, content) == {parse(text): value for text, value in SCORES.items()}


@given(
    st.dictionaries(st.sampled_from(ALL), st.floats(allow_nan=False, allow_infinity=False), min_size=1),
    st.sampled_from(",;\t"),
)
def test_what_pandas_writes_is_read_back_exactly(tmp_path_factory, scores, separator):
    frame = pd.DataFrame({"arch": map(to_string, scores), "score": scores.values()})
    assert read(tmp_path_factory.getbasetemp(), "any.csv", frame.to_csv(sep=separator)) == scores


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", f"arch,score\n{A},1\n\n{B},2\n{A.upper()},3", "row 5: a duplicate of the architecture in row 2"),
        ("a.csv", f"arch,score\n{A.replace('skip_', 'skip')},1", "row 2: .*Did you mean 'skip_connect'"),
        (
            "a.csv",
            f"arch,score\n11,1\n{A}\n{B},NaN\n,4",
            r"(?s)row 2: '11' is not.*3: the score is m.*4: the s.*5: the a",
        ),
        ("a.csv", f"arch,score\n{A},high", "row 2: the score 'high' is not a plain number"),
        ("a.csv", f"arch,score\n{A},inf", "row 2: the score is inf"),
        ("a.csv", f"arch,score\n{A},0,5", "row 2 has more fields"),
        ("a.csv", f"arch;score\n{A};1,234\n{B};950", "row 2: the score '1,234'"),
        ("a.csv", f"arch;score\n{A};1,5\n{B};2.5", "row 2: the score '1,5'"),
        ("a.csv", "arch,score\n" + "x,1\n" * 25, "and 15 more rows"),
        ("a.csv", f"arch,accuracy\n{A},1", "starts with 'arch,accuracy'"),
        ("a.csv", f"arch,score,Score\n{A},1,2", "exactly one column 'score', and has 2"),
        ("a.csv", "", "it is empty"),
        ("a.csv", "arch,score\n", "holds no predictions"),
        ("a.csv", CLEAN.encode("utf-16"), "not UTF-8"),
        ("a.json", f'{{"{A}": 1, "{A}": 2}}', "row 2: a duplicate"),
        ("a.json", f'[{{"arch": "{A}", "score": 1}}, {{"arch": "{B}"}}]', "row 2 needs exactly one column 'score'"),
        ("a.json", f'[{{"arch": "{A}", "score": null}}]', "row 1: the score is missing"),
        ("a.json", json.dumps({"arch": CELLS, "score": [1]}), "3 architectures but 1 scores"),
        ("a.json", "[1, 2]", "row 1 is not a record"),
        ("a.json", "[", "not valid JSON"),
        ("a.parquet", CLEAN, "cannot be scored"),
        ("a.parquet", FRAME.assign(score=[1, None, 2]).to_parquet(), "row 2: the score is missing"),
    ],
    ids=lambda value: value if len(value) < 50 and isinstance(value, str) else "",
)
def test_a_mistake_is_named_with_its_row(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, content)


def test_metrics_and_references_are_on_the_architectures_that_the_table_holds(data_folder):
    truth = save_table(data_folder)
    cells = list(truth)[:30]
    guesses = [truth[cell] // 5 for cell in cells]
    frame = pd.DataFrame({"arch": [*map(to_string, cells), A], "score": [*guesses, 1000]})
    rows = score(frame).set_index("label")
    accuracies = [truth[cell] for cell in cells]
    assert rows.loc["predictions", "kendall_tau"] == pytest.approx(stats.kendalltau(guesses, accuracies).statistic)
    by_size = stats.kendalltau([parameter_count(cell) for cell in cells], accuracies).statistic
    assert rows.loc["parameter count", "kendall_tau"] == pytest.approx(by_size)
    tied = pd.Series([accuracy for accuracy in accuracies if accuracy >= 90])
    assert rows.loc["predictions", "regret_cifar10"] == pytest.approx(max(truth.values()) - tied.mean())
    assert (assess(frame).unmatched, len(assess(frame).picks)) == (1, len(tied))
    with pytest.raises(UserError, match="holds 0 of the 3"):
        score(FRAME)
