import bz2
import io
import json
import os
import pickle
import tarfile
import tracemalloc
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
from nas_201_api import NASBench201API
from typer.testing import CliRunner

from bench.cli.data import app
from bench.data.table import load_table
from bench.fetching.pickles import load_plain_data
from bench.spaces.nb201.architecture import ALL, to_string
from bench.spaces.nb201.tables import imported_table_path
from methods.errors import UserError
from tests.spaces.default import import_table, query

RUNS = {
    "cifar10-valid": ("x-valid", "ori-test"),
    "cifar10": ("ori-test",),
    "cifar100": ("x-valid", "x-test", "ori-test"),
    "ImageNet16-120": ("x-valid", "x-test", "ori-test"),
}


def invented_record(number):
    """A record in the official form, in which every accuracy differs."""
    random = np.random.default_rng(number)

    def trial(names):
        curve = {f"{name}@{epoch}": np.float64(random.uniform(0, 100)) for name in names for epoch in range(2)}
        train = {"train_acc1es": [1, 2], "train_losses": [2, 1], "train_times": None}
        return {"epochs": 2, "eval_acc1es": curve, "eval_losses": curve, "eval_times": {}, **train}

    def schedule(seeds):
        results = {(run, seed): trial(names) for run, names in RUNS.items() for seed in seeds}
        return {"arch_str": to_string(ALL[number]), "all_results": results, "dataset_seed": dict.fromkeys(RUNS, seeds)}

    return {"12": schedule([111]), "200": schedule([777, 888, 999][: 1 + number % 3])}


def as_pth_document(records):
    return {
        "meta_archs": [record["200"]["arch_str"] for record in records],
        "arch2infos": {number: {"less": each["12"], "full": each["200"]} for number, each in enumerate(records)},
        "evaluated_indexes": set(range(len(records))),
    }


def write_folder(root, records):
    folder = root / "NATS-tss-simple"
    folder.mkdir()
    for number, record in enumerate(records):
        (folder / f"{number:06}.pickle.pbz2").write_bytes(bz2.compress(pickle.dumps(record), 1))
    (folder / "meta.pickle.pbz2").write_bytes(bz2.compress(pickle.dumps({"total_archs": len(records)})))
    return folder


def write_tar(root, records):
    with tarfile.open(root / "NATS-tss-simple.tar", "w") as tar:
        tar.add(write_folder(root, records), "NATS-tss-simple")
    return root / "NATS-tss-simple.tar"


def write_pth(root, records, zipped=False):
    torch.save(as_pth_document(records), root / "table.pth", _use_new_zipfile_serialization=zipped)
    return root / "table.pth"


def write_numpy1_pth(root, records):
    """As the official file, which names NumPy's modules as they were in 2020."""
    path = write_pth(root, records)
    path.write_bytes(path.read_bytes().replace(b"numpy._core.", b"numpy.core."))
    return path


def write_zipped_pth(root, records):
    return write_pth(root, records, zipped=True)


def assert_agrees_with_api(records):
    api = NASBench201API(as_pth_document(records), verbose=False)
    for arch in api.meta_archs:
        info = {run: api.get_more_info(arch, run, hp="200", is_random=False) for run in RUNS}
        found = query(arch)
        for name, valid, test in (
            ("cifar10", "cifar10-valid", "cifar10"),
            ("cifar100", "cifar100", "cifar100"),
            ("imagenet16", "ImageNet16-120", "ImageNet16-120"),
        ):
            expected = {"valid": info[valid]["valid-accuracy"], "test": info[test]["test-accuracy"]}
            assert found[name] == pytest.approx(expected, abs=1e-6)


@pytest.fixture
def official_records(nats_records):
    paths = sorted(nats_records.glob("0*.pickle.pbz2"))[:3]
    assert paths
    return [load_plain_data(io.BytesIO(bz2.decompress(path.read_bytes()))) for path in paths]


@pytest.mark.parametrize("write", [write_folder, write_tar, write_pth, write_numpy1_pth, write_zipped_pth])
def test_every_form_agrees_with_the_authors_api(tmp_path, write, server):
    records = [invented_record(number) for number in (5, 1234, 15_624, 300)]
    source = write(tmp_path, records)
    import_table(source)
    assert_agrees_with_api(records)
    table = load_table("imagenet16")
    assert (table.name, table.is_nas_bench_201) == (
        f"NAS-Bench-201 (imported from {source.name}, 4 architectures)",
        True,
    )
    assert server.requests == []


def test_official_records_agree_with_the_authors_api(nats_records, official_records, tmp_path):
    for source in (nats_records, write_numpy1_pth(tmp_path, official_records)):
        import_table(source)
        assert_agrees_with_api(official_records)
        imported_table_path().unlink()


def test_real_extract_agrees_with_the_official_records(real_data, official_records):
    assert "extract" in load_table("cifar10").name
    assert_agrees_with_api(official_records)


def test_memory_does_not_grow_with_the_archive(tmp_path):
    ballast = bytes(2**20)
    archive = write_tar(tmp_path, [invented_record(number) | {"12": ballast} for number in range(30)])
    tracemalloc.start()
    import_table(archive)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15 * len(ballast)


def test_memory_need_is_said_before_a_pth_is_read(tmp_path, monkeypatch, capsys):
    source = write_pth(tmp_path, [invented_record(0)])
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=source.stat().st_size))
    with pytest.raises(UserError, match=r"needs about .* GB of memory.*NATS-Bench archive instead"):
        import_table(source)
    assert not imported_table_path().exists()
    import_table(source, ignore_memory=True)
    assert "GB of memory" in capsys.readouterr().err


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("write", [write_folder, write_pth, write_zipped_pth])
def test_code_in_a_pickle_is_not_run(tmp_path, write):
    with pytest.raises(UserError, match="plain data"):
        import_table(write(tmp_path, [invented_record(0) | {"12": MakesFolder(tmp_path / "ran")}]))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("write", [write_tar, write_pth, write_zipped_pth])
@pytest.mark.parametrize("length", [0, 3001])
def test_a_cut_file_is_refused_and_the_earlier_import_kept(tmp_path, write, length):
    source = write(tmp_path, [invented_record(number) for number in range(3)])
    earlier = import_table(source).digest
    source.write_bytes(source.read_bytes()[:length])
    with pytest.raises(UserError, match=f"{source.name} is damaged"):
        import_table(source)
    assert load_table("cifar10").digest == earlier


def test_other_things_are_refused_by_cause(tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        import_table(tmp_path / "absent.tar")
    with pytest.raises(UserError, match="no architecture records"):
        import_table(tmp_path)
    folder = write_folder(tmp_path, [{"90": {}}])
    with pytest.raises(UserError, match=r"000000\.pickle\.pbz2 in .* lacks the entry '200'"):
        import_table(folder)
    for weights, cause in (([1.0], "lacks the entry 'arch2infos'"), (torch.ones(2), "only plain data")):
        torch.save({"weights": weights}, tmp_path / "model.pth")
        with pytest.raises(UserError, match=cause):
            import_table(tmp_path / "model.pth")


def test_the_command_reports_a_partial_import(tmp_path):
    source = write_folder(tmp_path, [invented_record(0)]).rename(tmp_path / "[red]nats")
    result = CliRunner().invoke(app, ["import", str(source), "--json"])
    summary = json.loads(result.stdout)
    assert (summary["architectures"], summary["digest"]) == (1, load_table("cifar10").digest)
    assert "Importing [red]nats" in result.stderr
    assert "only 1 of 15,625" in result.stderr
