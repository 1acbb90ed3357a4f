import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import bench
from bench.data.images import load_images
from bench.data.table import find_table, load_table
from bench.spaces.nb201.architecture import ALL, to_string
from bench.spaces.nb201.tables import EXTRACT
from methods.errors import UserError
from tests.spaces.default import query, save_trained_table, trained_table_path

CELL = (3, 0, 1, 2, 4, 3)
TEXT = "|nor_conv_3x3~0|+|none~0|skip_connect~1|+|nor_conv_1x1~0|avg_pool_3x3~1|nor_conv_3x3~2|"
ROWS = {CELL: {0: (50.0, 60.0), 7: (52.0, 64.0)}}


@pytest.fixture
def own(tmp_path):
    np.savez(tmp_path / "own.npz", x=np.arange(6 * 8 * 8).reshape(6, 8, 8) % 256, y=np.arange(6) % 2)
    return str(tmp_path / "own.npz")


@pytest.fixture
def extract(server):
    for number, (name, file) in enumerate(EXTRACT.items()):
        rows = {TEXT: {"val_acc_200": 80 - number, "test_acc_200": 90.5 - number, "rank": 1}}
        EXTRACT[name] = server.publish(file.name, json.dumps(rows).encode())


percent = st.floats(0, 100)
by_seed = st.dictionaries(st.integers(0, 9), st.tuples(percent, percent), min_size=1)


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(st.integers(0, len(ALL) - 1).map(ALL.__getitem__), by_seed, min_size=1))
def test_a_saved_table_loads_as_seed_means(own, rows):
    images = load_images(own)
    save_trained_table(trained_table_path(images), images, {"steps": 3}, rows)
    table = find_table(images)
    expected = np.full((len(ALL), 2), np.nan)
    for cell, seeds in rows.items():
        expected[ALL.index(cell)] = np.mean(list(seeds.values()), axis=0)
    np.testing.assert_allclose(np.column_stack([table.valid["custom"], table.test["custom"]]), expected, atol=1e-9)
    assert not table.is_nas_bench_201
    assert len(trained_table_path(images).read_text().splitlines()) == len(rows) + 2


def test_own_images_have_no_table_until_one_is_trained(own):
    images = load_images(own)
    assert find_table(images) is None
    with pytest.raises(UserError, match="oglbench truth"):
        load_table(own)
    save_trained_table(trained_table_path(images), images, {}, ROWS)
    assert query(TEXT, own) == {"custom": {"valid": 51.0, "test": 62.0}}
    assert find_table(images, "none") is None
    assert find_table(replace(images, digest="other")) is None
    with pytest.raises(UserError, match="lacks"):
        query(to_string(ALL[0]), own)
    with pytest.raises(UserError, match="'none'"):
        load_table(own, "none")


def test_digits_use_the_shipped_table(tmp_path, monkeypatch):
    monkeypatch.setattr("bench.spaces.nb201.tables.DIGITS_TABLE", tmp_path / "shipped.json")
    save_trained_table(tmp_path / "shipped.json", load_images("digits"), {}, ROWS)
    assert query(TEXT, "digits") == {"digits": {"valid": 51.0, "test": 62.0}}


def test_a_query_takes_a_cell_in_any_encoding(extract):
    expected = query(TEXT)
    assert query("301243") == query((2, 1, 3, 0, 4, 2), encoding="naslib") == expected
    assert bench.query(301243, encoding="digits").to_dict("index") == expected


def test_a_table_of_other_images_is_refused(own, tmp_path):
    images, path = load_images(own), tmp_path / "table.json"
    save_trained_table(path, replace(images, digest="0123"), {}, ROWS)
    with pytest.raises(UserError, match=f"other images .digest 0123, not {images.digest}"):
        find_table(images, str(path))
    with pytest.raises(UserError, match="is for custom, not for cifar10"):
        load_table("cifar10", str(path))


def test_digest_follows_the_accuracies_and_not_the_file(own, tmp_path):
    def digest(name, rows):
        save_trained_table(tmp_path / name, load_images(own), {"file": name}, rows)
        return load_table(own, str(tmp_path / name)).digest

    assert digest("a", ROWS) == digest("b", ROWS) != digest("c", {CELL: {0: (51.0, 62.1)}})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\n}}", "", "damaged"),
        ('"format":1', '"format":2', "format 2"),
        ("avg_pool", "max_pool", "max_pool"),
        ("64.0", "NaN", "percentages"),
        ("64.0", "640", "percentages"),
        (",64.0", "", "damaged"),
        ("rows", "lines", "not a table"),
    ],
)
def test_a_damaged_table_is_named(own, tmp_path, old, new, message):
    path = tmp_path / "table.json"
    save_trained_table(path, load_images(own), {}, ROWS)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(UserError, match=rf"table\.json.*{message}"):
        load_table(own, str(path))


def test_a_missing_table_file_is_named():
    with pytest.raises(UserError, match=r"Cannot read the table absent\.json"):
        load_table("cifar10", "absent.json")


def test_the_extract_is_fetched_without_any_images(extract, server):
    assert query(TEXT.upper(), "cifar100") == {
        "cifar10": {"valid": 80, "test": 90.5},
        "cifar100": {"valid": 79, "test": 89.5},
        "imagenet16": {"valid": 78, "test": 88.5},
    }
    assert server.requests == [file.name for file in EXTRACT.values()]


def test_a_malformed_architecture_is_found_before_any_download(server):
    with pytest.raises(UserError, match="not an architecture"):
        query("|conv|")
    assert server.requests == []


def test_reading_data_imports_no_heavy_library():
    script = "import sys, bench.spaces.nb201.importing, bench.data.inventory; "
    script += "bench.data.inventory.status(); print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "bench.spaces.table" in imported
    assert not {"torch", "pandas", "sklearn", "pooch"} & set(imported)


@pytest.mark.parametrize(
    ("name", "known"),
    [
        ("cifar10", (91.607, 94.373, 87.056)),
        ("cifar100", (73.493, 73.513, 61.388)),
        ("imagenet16", (46.733, 47.311, 33.568)),
    ],
)
def test_real_table_has_the_published_optima_and_mean(real_data, name, known):
    table = load_table(name)
    assert table.is_nas_bench_201
    assert (table.valid[name].max(), table.test[name].max(), table.test[name].mean()) == pytest.approx(known, abs=6e-4)
