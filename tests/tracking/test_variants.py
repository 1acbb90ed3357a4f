from bench.tracking.destination import Destination
from bench.tracking.entries import read_entry
from bench.tracking.store import Store
from tests.tracking.folders import write_variant
from tests.tracking.stored import all_runs


def test_the_seeds_of_a_variant_share_a_tag_and_each_run_has_its_own_name(tmp_path):
    entries = [
        read_entry(folder) for folder in [write_variant(tmp_path, rank, seed) for rank in (1, 8) for seed in (0, 1)]
    ]
    assert [entry.name for entry in entries] == [
        f"ogl.rank={rank} randomnas+ogl, seed {seed}" for rank in (1, 8) for seed in (0, 1)
    ]
    assert [entry.tags["variant"] for entry in entries[1:3]] == ["ogl.rank=1 randomnas+ogl", "ogl.rank=8 randomnas+ogl"]
    assert {entry.tags["varied"] for entry in entries} == {"ogl.rank"}
    elsewhere = read_entry(write_variant(tmp_path / "other", 8, seed=2))
    assert [entry.tags["oglbench.variant"] == elsewhere.tags["oglbench.variant"] for entry in entries] == [0, 0, 1, 1]


def test_a_name_follows_later_variants_unless_a_person_gave_it(out, client):
    store, folders = Store(Destination(out)), [write_variant(out, 1, seed) for seed in (0, 1)]
    _, second = (store.put(read_entry(folder)) for folder in folders)
    client.update_run(second, name="my best")
    write_variant(out, 8)
    for folder in folders:
        store.put(read_entry(folder))
    assert {run.info.run_name: run.data.tags["variant"] for run in all_runs(client)} == {
        "ogl.rank=1 randomnas+ogl, seed 0": "ogl.rank=1 randomnas+ogl",
        "my best": "ogl.rank=1 randomnas+ogl",
    }
