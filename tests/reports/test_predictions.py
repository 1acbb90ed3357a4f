import gzip
import io
import json
import math
import pickle
import shlex

import numpy as np
import pandas as pd
import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from typer.testing import CliRunner

from bench.cli import catalogue, reports
from bench.reports.prediction_files import Reading, read_predictions
from bench.reports.predictions import assess, score
from bench.spaces.nb201.architecture import ALL, parameter_count, parse, to_string
from bench.spaces.nb201.encodings import in_order
from methods.errors import UserError
from tests.reports.synthetic import CELLS, save_table

A, B, C = CELLS
SCORES = {A: 0.5, B: -12.25, C: 3.0}
FRAME = pd.DataFrame(SCORES.items(), columns=["arch", "score"])
CLEAN = FRAME.to_csv(index=False)


EXPECTED = {parse(text): value for text, value in SCORES.items()}
NASLIB = [(2, 2, 0, 2, 2, 2), (2, 3, 0, 2, 2, 3), (3, 2, 0, 2, 0, 2)]
NAMED = pd.DataFrame({"net": map(str, NASLIB), "cell": CELLS, "zen": [1.5, 2.5, 0.5], "nwot": SCORES.values()})
PROXIES = {
    str(numbers): {"id": str(row), "zen": {"score": row, "time": 0.1}, "nwot": {"score": value, "time": 0.2}}
    for row, (numbers, value) in enumerate(zip(NASLIB, SCORES.values(), strict=True))
}
BY_DATASET = json.dumps({"cifar100": {str(NASLIB[0]): {"nwot": 1}}, "ImageNet16-120": PROXIES})
WHOLE = np.arange(len(ALL)) + 0.5


def saved(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


def short(value):
    return value if isinstance(value, str) and len(value) < 50 else ""


def read(folder, name, content, **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_predictions(folder / name, Reading(**options))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean.csv", CLEAN),
        ("excel.CSV", "\ufeff" + CLEAN.replace(",", ";").replace(".", ",").replace("\n", ";\r\n")),
        ("scores.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)),
        ("mapping.JSON.GZ", gzip.compress(json.dumps(SCORES).encode(), mtime=0)),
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
        (
            "spellings.json",
            json.dumps([{"arch": A, "score": 0.5}, {"Arch": B, "SCORE": -12.25}, {"arch": C, "score": 3}]),
        ),
        ("rows.json", FRAME.to_json(orient="index")),
        ("indexed.json", FRAME.set_index("arch").to_json()),
        ("timed.json", json.dumps({cell: {"time": 1, "score": value} for cell, value in SCORES.items()})),
        ("nested.json", json.dumps({"cifar100": dict.fromkeys(CELLS, 1), "CIFAR-10": SCORES})),
        ("columns.npz", saved(np.savez, arch=np.array(CELLS, dtype="S"), score=FRAME.score, seed=0, sizes=[1, 2])),
        ("records.npy", saved(np.save, np.array(list(SCORES.items()), dtype=[("arch", "U99"), ("score", "f4")]))),
    ],
    ids=short,
)
def test_files_as_people_save_them(tmp_path, name, content):
    assert read(tmp_path, name, content) == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", NAMED.to_csv(), {"arch_column": "cell", "score_column": "nwot"}),
        ("a.csv", NAMED.to_csv(sep=";", decimal=","), {"arch_column": "Net", "score_column": "nwot"}),
        ("a.csv", pd.Series(SCORES, name="score").to_csv(), {"arch_column": "unnamed"}),
        ("a.json", BY_DATASET, {"dataset": "imagenet16", "score_column": "nwot"}),
        ("a.json", json.dumps(PROXIES), {"score_column": "nwot.score"}),
        ("a.json", NAMED.set_index("cell").to_json(orient="index"), {"score_column": "nwot"}),
        ("a.json", json.dumps({"cifar10": dict.fromkeys(CELLS, 1), "cifar100": SCORES}), {"score_column": "cifar100"}),
        ("a.json", FRAME.to_json(orient="table"), {"arch_column": "data.arch", "score_column": "data.score"}),
        ("a.json", FRAME.to_json(orient="values"), {"arch_column": "0", "score_column": "1"}),
        ("a.json", json.dumps({"arch": NASLIB, "score": list(SCORES.values())}), {}),
        ("a.npz", saved(np.savez_compressed, arch=NASLIB, nwot=FRAME.score), {"score_column": "nwot"}),
    ],
    ids=short,
)
def test_files_as_other_tools_write_them(tmp_path, name, content, options):
    assert read(tmp_path, name, content, encoding="naslib", **options) == EXPECTED


@pytest.mark.parametrize(
    "source", [SCORES, pd.Series(SCORES), dict(zip(NASLIB, FRAME.score.to_numpy(), strict=True)), FRAME.to_dict("list")]
)
def test_objects_in_memory(source):
    assert read_predictions(source, Reading(encoding="naslib")) == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "options", "cell", "position"),
    [
        ("a.npy", saved(np.save, WHOLE.astype("f4")[:, None]), {"encoding": "index"}, (3, 3, 3, 1, 3, 2), 6111),
        ("a.npy", saved(np.save, WHOLE.reshape([5] * 6)), {"encoding": "digits"}, (0, 0, 0, 0, 1, 2), 7),
        ("a.npy", saved(np.save, np.c_[-WHOLE, WHOLE]), {"encoding": "digits", "score_column": 1}, (4,) * 6, 15624),
        ("a.npz", saved(np.savez, WHOLE), {"encoding": "naslib"}, (1, 1, 1, 1, 0, 3), 7),
        ("a.json", json.dumps({"cifar10": WHOLE.tolist()}), {"encoding": "index"}, (3, 3, 3, 1, 3, 2), 6111),
        ("a.txt", saved(np.savetxt, WHOLE), {"encoding": "index"}, (3, 3, 3, 1, 3, 2), 6111),
    ],
    ids=short,
)
def test_a_bare_array_is_read_by_position_once_the_encoding_is_named(tmp_path, name, content, options, cell, position):
    assert read(tmp_path, name, content, **options)[cell] == position + 0.5
    with pytest.raises(UserError, match="--encoding index"):
        read(tmp_path, name, content, **options | {"encoding": None})


def test_row_numbers_are_not_taken_for_cells_beside_a_column_that_may_hold_them(tmp_path):
    frame = pd.DataFrame({"idx": np.arange(len(ALL))[::-1], "score": WHOLE})
    for source in (frame, frame[5:9], frame[5:9].to_dict(), frame[5:9].to_dict("index")):
        with pytest.raises(UserError, match="--arch-column idx"):
            read_predictions(source, Reading(encoding="index"))
    for column, number in (("idx", 15619), ("key", 5)):
        assert read_predictions(frame[5:6], Reading(encoding="index", arch_column=column)) == {
            in_order("index")[number]: 5.5
        }
    assert read_predictions(frame, Reading(encoding="digits", arch_column="position"))[ALL[5]] == 5.5


@given(st.lists(st.integers(0, len(ALL) - 1).map(ALL.__getitem__), min_size=1, unique=True))
def test_digits_that_pandas_turned_into_numbers(tmp_path_factory, cells):
    text = "arch,score\n,\n" + "".join(f"{''.join(map(str, cell))},{row}\n" for row, cell in enumerate(cells))
    again = pd.read_csv(io.StringIO(text)).to_csv(index=False)
    found = read(tmp_path_factory.getbasetemp(), "any.csv", again, encoding="digits")
    assert found == {cell: row for row, cell in enumerate(cells)}


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["1,234.5", "950", "-inf"], [1234.5, 950, -math.inf]),
        (["1.234,5", "1.200", "-2,5e-3"], [1234.5, 1200, -0.0025]),
        (["1,234,000", "1,234", "950"], [1234000, 1234, 950]),
        (["1\u202f234,5", "0,125", "−3"], [1234.5, 0.125, -3]),
        (["NA", "#N/A", "1.200"], [-math.inf, -math.inf, 1.2]),
    ],
)
@pytest.mark.parametrize("separator", ",;")
def test_numbers_as_spreadsheets_format_them(tmp_path, written, expected, separator):
    text = FRAME.assign(score=written).to_csv(sep=separator)
    assert list(read(tmp_path, "a.csv", text, missing_last=True).values()) == expected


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
            f"arch,score\nx1,1\n{A}\n{B},NaN\n,4",
            r"(?s)row 2: 'x1' is not.*3: the score is m.*4: the s.*5: the a",
        ),
        ("a.csv", f"arch,score\n{A},high", "row 2: the score 'high' is not a plain number"),
        ("a.csv", f"arch,score\n{A},inf", "row 2: the score is inf"),
        ("a.csv", f"arch,score\n{A},0,5", "row 2 has more fields"),
        ("a.csv", f"arch;score\n{A};1,234\n{B};950", "row 2: the score '1,234'"),
        ("a.csv", f"arch;score\n{A};1,5\n{B};2.5", "row 2: the score '1,5'"),
        ("a.csv", f"arch;score\n{A};1,234\n{B};1.235", "row 2: the score '1,234'"),
        ("a.csv", "arch,score\n" + "x,1\n" * 25, "and 15 more rows"),
        ("a.csv", f"arch,accuracy\n{A},1", "no column 'score'.*\n.*--score-column accuracy"),
        ("a.csv", "Proxies, first try\n" + NAMED.to_csv(sep=";", decimal=",", index=False), r"cell \(or net\)"),
        ("a.csv", f"{A},1\n{B},2", "no line names its columns"),
        ("a.csv", "arch,score\n333132,1\n000011,2", "row 3: The number 000011 could mean several cells"),
        ("a.json", json.dumps(PROXIES), r"--score-column nwot \(or id, zen\)"),
        ("a.json", BY_DATASET, "no scores for cifar10. .* one of: cifar100, imagenet16"),
        ("a.npy", saved(np.save, WHOLE[1:]), "15,624 scores and no architectures"),
        ("a.npy", saved(np.save, np.zeros((2, 2, 2))), "shape"),
        ("a.npy", saved(np.save, WHOLE)[:200], "damaged"),
        ("a.npz", saved(np.savez, WHOLE)[:200], "damaged"),
        ("a.npy", b"", "damaged"),
        ("a.csv", f"arch,score,Score\n{A},1,2", "exactly one column 'score', and has 2"),
        ("a.csv", "", "it is empty"),
        ("a.csv", "arch,score\n", "holds no predictions"),
        ("a.csv", CLEAN.encode("utf-16"), "not UTF-8"),
        ("a.json", f'{{"{A}": 1, "{A}": 2}}', "a duplicate of the key '.nor_conv"),
        ("a.json", f'[{{"arch": "{A}", "score": 1}}, {{"arch": "{B}"}}]', "row 2: the score is missing"),
        ("a.json", f'[{{"arch": "{A}", "score": null}}]', "row 1: the score is missing"),
        ("a.json", json.dumps({"arch": CELLS, "score": [1]}), "3 architectures but 1 scores"),
        ("a.json", "[1, 2]", "2 scores and no architectures"),
        ("a.json", "[", "not valid JSON"),
        ("a.parquet", CLEAN, "cannot be scored"),
        ("a.parquet", FRAME.assign(score=[1, None, 2]).to_parquet(), "row 2: the score is missing"),
    ],
    ids=short,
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
    assert (assess(frame, Reading()).unmatched, len(assess(frame, Reading()).picks)) == (1, len(tied))
    with pytest.raises(UserError, match="holds 0 of the 3"):
        score(FRAME)


def test_a_list_narrows_the_measured_architectures(data_folder, tmp_path):
    truth = save_table(data_folder)
    guesses = {to_string(cell): position % 7 for position, cell in enumerate(truth)}
    listed = list(guesses)[5:25]
    (tmp_path / "cells.txt").write_text("\n".join(listed))
    expected = stats.kendalltau([guesses[text] for text in listed], [truth[parse(text)] for text in listed])
    assert score(guesses, only=tmp_path / "cells.txt").kendall_tau[0] == pytest.approx(expected.statistic)
    del guesses[listed[0]]
    with pytest.raises(UserError, match=r"1 of the 20 architectures .* have no score"):
        score(guesses, only=tmp_path / "cells.txt")
    with pytest.raises(UserError, match=r"--only .* cannot be read"):
        score(guesses, only=tmp_path / "absent.txt")


@pytest.mark.parametrize("content", [b"arch,score", gzip.compress(CLEAN.encode(), mtime=0)[:-20]], ids=["plain", "cut"])
def test_a_broken_compressed_file_is_refused(tmp_path, content):
    with pytest.raises(UserError, match=r"scores\.csv\.gz"):
        read(tmp_path, "scores.csv.gz", content)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.pkl", "pickle.npy"])
def test_a_pickle_is_never_opened(tmp_path, name):
    array = np.array([Trap(tmp_path / "opened")])
    content = {"a.npy": saved(np.save, array), "a.npz": saved(np.savez, array)}.get(name, pickle.dumps(array))
    with pytest.raises(UserError, match="pickle"):
        read(tmp_path, name, content, encoding="index")
    assert not (tmp_path / "opened").exists()


@pytest.mark.parametrize(("worst", "options"), [(-math.inf, {}), (math.nan, {"missing_last": True})])
def test_minus_infinity_ranks_last(data_folder, tmp_path, worst, options):
    truth = save_table(data_folder)
    finite = pd.Series(
        {to_string(cell): -1000 if row % 3 else value for row, (cell, value) in enumerate(truth.items())}
    )
    (tmp_path / "a.json").write_text(json.dumps(finite.replace(-1000, worst).to_dict()))
    measured = score(tmp_path / "a.json", **options)
    pd.testing.assert_frame_equal(measured, score(finite))
    assert measured.kendall_tau[0] == pytest.approx(stats.kendalltau(finite, list(truth.values())).statistic)


def test_the_options_that_a_refusal_offers_work_on_the_command_line(data_folder, tmp_path):
    app = typer.Typer()
    app.command()(reports.score)
    app.command()(catalogue.query)

    def output(*arguments):
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout

    truth = save_table(data_folder)
    numbers = [in_order("index").index(cell) for cell in truth]
    frame = pd.DataFrame({"my proxy": truth.values(), "uid": numbers})
    frame.loc[frame["my proxy"].idxmin(), "my proxy"] = -math.inf
    frame.to_csv(file := tmp_path / "a.csv", index=False)
    with pytest.raises(UserError) as refusal:
        output("score", file)
    offered = [word for line in str(refusal.value).splitlines()[1:] for word in shlex.split(line)[4:6]]
    summary = json.loads(output("score", file, *offered, "--encoding", "index", "--json"))
    assert (summary["kendall_tau"], summary["ranked_last"]) == (pytest.approx(1), 1)
    cell, accuracy = next(iter(truth.items()))
    text = output("query", numbers[0], "--encoding", "index")
    assert to_string(cell) in text
    assert f"{accuracy:.3f}" in text
