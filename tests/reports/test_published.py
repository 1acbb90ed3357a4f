import pytest

import bench
from bench.experiments.experiment import load_experiment
from bench.reports.choices import Choices
from bench.reports.document import Figure
from bench.reports.publish import publish, report_document
from bench.reports.published import notes_before_training
from bench.runs.spec import RunSpec
from methods.errors import UserError
from tests.reports.mine import RESULTS, mine, published
from tests.reports.synthetic import save

DISTILL = "randomnas+addons.py:Distill"
BF16 = {"train.precision": "bf16"}


def joined(folder, documents):
    save(folder, documents)
    return bench.report(folder, published=True).set_index("label")


def page(folder, format="md", **choices):
    return publish(report_document([folder], format, Choices(**choices)), None, format)


@pytest.fixture(scope="module")
def standard():
    """Among published rows, a label never spells out a part's default."""
    board = bench.report(RESULTS / "standard").set_index("label")
    return board.rename(index={"randomnas+ogl ogl.scope=operations": "randomnas+ogl"})


@pytest.mark.parametrize(
    ("label", "options"),
    [
        (DISTILL, {}),
        (f"{DISTILL} (bf16)", {"shared": BF16}),
        (f"{DISTILL} (bf16, GPU)", {"shared": BF16 | {"gpu.fast": True}, "device": "cuda"}),
        (f"{DISTILL} train.threads=8", {"shared": {"train.threads": 8}}),
        (f"{DISTILL} train.lr=0.3 (bf16)", {"shared": BF16, "overrides": {"train.lr": 0.3}}),
    ],
)
def test_own_rows_join_the_published_table_on_any_hardware(tmp_path, standard, label, options):
    board = joined(tmp_path, [mine(DISTILL, seed, 0.7, **options) for seed in range(3)])
    assert set(board.index) == {label, *standard.index}
    assert set(board["ranking"]) == {1}
    assert list(board.loc[label, ["baseline", "published_seeds"]]) == ["randomnas", 0]
    assert board.loc[label, "kendall_tau_vs_baseline"] == pytest.approx(0.7 - standard.loc["randomnas", "kendall_tau"])
    assert list(board.loc[standard.index, "published_seeds"]) == list(standard["seeds"])


def test_a_rerun_of_a_published_seed_adds_no_seed(tmp_path, standard):
    seeds, tau = standard.loc["randomnas", ["seeds", "kendall_tau"]]
    copy, repeat = published("randomnas", 0), published("randomnas", 1)
    row = joined(tmp_path, [copy]).loc["randomnas"]
    assert (row["seeds"], row["published_seeds"], row["kendall_tau"]) == (seeds, seeds, pytest.approx(tau))
    assert "several runs of one seed" not in page(tmp_path, published=True)
    repeat["metrics"]["kendall_tau"] += 0.2
    row = joined(tmp_path, [repeat]).loc["randomnas"]
    assert (row["seeds"], row["kendall_tau"]) == (seeds, pytest.approx(tau + 0.1 / seeds))
    row = joined(tmp_path, [mine("randomnas", 999, 0.5)]).loc["randomnas"]
    assert (row["seeds"], row["published_seeds"]) == (seeds + 1, seeds)
    assert f"joins {seeds:.0f} published seeds with 2 of your runs" in page(tmp_path, published=True)


def test_two_precisions_of_one_method_are_two_marked_rows_whatever_they_are_called(tmp_path):
    save(tmp_path, [mine("own", 0, 0.2), mine("own", 0, 0.6, BF16)])
    board = bench.report(tmp_path, rows=["own"], rename={"own": "Own"})
    assert dict(zip(board.label, board.kendall_tau, strict=True)) == {"Own (bf16)": 0.6, "Own (fp32)": 0.2}
    text = page(tmp_path, published=True)
    assert all(part in text for part in ("| own  ", "| own (bf16)", "| randomnas ‡", "rows ran with fp32"))


def test_runs_that_cannot_join_are_told_which_setting_differs(tmp_path):
    board = joined(tmp_path, [mine("own", 0, 0.2, BF16 | {"train.epochs": 7})])
    assert (board.loc["own", "ranking"], board.loc["randomnas", "ranking"], board["ranking"].max()) == (1, 2, 2)
    assert "with the published standard runs: train.epochs is 7 here and 70 there." in page(tmp_path, published=True)
    save(tmp_path, [mine("own", 1, 0.2, {"train.epochs": 7}) | {"table": None}])
    assert "cannot share a table with those of section 1: the ground truth is" in page(tmp_path)


@pytest.mark.parametrize(
    ("bundled", "shared", "words"),
    [
        ("standard", {"train.lr": 0.3}, ["train.lr is 0.3 here and 0.1 there"]),
        ("standard", BF16, []),
        ("demo", {"train.lr": 0.3}, []),
    ],
)
def test_an_experiment_that_extends_a_published_one_is_warned_before_training(tmp_path, bundled, shared, words):
    (tmp_path / "mine.toml").write_text(f'extends = "{bundled}"')
    fields = {key: value for key, value in mine("gdas", 0, 0, shared).items() if key in RunSpec.__annotations__}
    notes = notes_before_training(load_experiment(tmp_path / "mine.toml").bundled, [RunSpec(device="cpu", **fields)])
    assert [note.rpartition(": ")[2].rstrip(".") for note in notes] == words


def test_the_published_runs_come_with_their_curves_and_need_no_folder():
    document = report_document([], "html", Choices(published=True, rows=["randomnas+ogl"]))
    assert {"tau-over-training", "accuracy-in-turn-3"} <= {b.name for b in document.blocks if isinstance(b, Figure)}
    with pytest.raises(UserError, match="--published"):
        bench.report()
