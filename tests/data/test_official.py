"""The official formats on miniature sets written here, and on the real CIFAR-10."""

import hashlib
import json
import os
import pickle
import re
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bench.data.images import load_images
from bench.data.official import OFFICIAL
from bench.fetching.downloads import read_published
from methods.errors import UserError

TRAIN, TEST = 40, 10
FORMS = [("cifar10", 0), ("cifar10", 1), ("cifar100", 0), ("cifar100", 1), ("imagenet16", 0)]


class Miniature:
    def __init__(self, name, server, monkeypatch):
        self.source, random = OFFICIAL[name], np.random.default_rng(0)
        self.images = random.integers(0, 256, (TRAIN + TEST, self.source.side, self.source.side, 3), dtype=np.uint8)
        self.labels = random.integers(0, self.source.classes, TRAIN + TEST)
        train, test = np.arange(TRAIN), np.arange(TRAIN, TRAIN + TEST)
        if name == "cifar10":
            lists = dict(zip(("train", "valid"), np.split(random.permutation(TRAIN), 2), strict=True))
            self.positions = [*lists.values(), test]
        else:
            lists = dict(zip(("xvalid", "xtest"), np.split(random.permutation(TEST), 2), strict=True))
            self.positions = [train, *(test[positions] for positions in lists.values())]
        text = json.dumps({key: ["int", list(map(str, positions))] for key, positions in lists.items()})
        split_lists = server.publish(self.source.split_lists.name, text.encode())
        small = replace(
            self.source, train_count=TRAIN, test_count=TEST, checksums=(), file_md5s=(), split_lists=split_lists
        )
        monkeypatch.setitem(OFFICIAL, name, small)

    def write(self, root, form=0):
        layout = self.source.layouts[form]
        folder = root / layout.folder
        folder.mkdir()
        batches = [*np.split(np.arange(TRAIN), len(layout.train_files)), np.arange(TRAIN, TRAIN + TEST)]
        for name, batch in zip(layout.files, batches, strict=True):
            rows, labels = self.images[batch].transpose(0, 3, 1, 2).reshape(len(batch), -1), self.labels[batch]
            if name.endswith(".bin"):
                coarse = [labels // 5] if self.source.name == "cifar100" else []
                np.column_stack([*coarse, labels, rows]).astype(np.uint8).tofile(folder / name)
                continue
            if self.source.name == "imagenet16":  # counted from 1, with other classes among them
                rows, labels = np.insert(rows, [0, 2], 0, axis=0), np.insert(labels + 1, [0, 2], [121, 1000])
            key = "fine_labels" if self.source.name == "cifar100" else "labels"
            (folder / name).write_bytes(pickle.dumps({"data": rows, key: labels.tolist()}, protocol=2))
        return folder

    def pack(self, root, form=0):
        folder, archive = self.write(root, form), root / self.source.layouts[form].archive
        with tarfile.open(archive, "w:gz") as tar:
            tar.add(folder, folder.name)
        shutil.rmtree(folder)
        return archive

    def check(self, images):
        for split, positions in zip((images.train, images.valid, images.test), self.positions, strict=True):
            np.testing.assert_array_equal(split.images, self.images[positions], strict=True)
            np.testing.assert_array_equal(split.labels, self.labels[positions], strict=True)
            assert split.images.flags.c_contiguous and split.images.flags.writeable


@pytest.fixture
def miniature(server, monkeypatch):
    return lambda name: Miniature(name, server, monkeypatch)


@pytest.mark.parametrize("stored", [Miniature.write, Miniature.pack])
@pytest.mark.parametrize(("name", "form"), FORMS)
def test_a_held_folder_or_archive_gives_the_listed_images(miniature, data_folder, server, name, form, stored):
    small = miniature(name)
    stored(small, data_folder, form)
    images = load_images(name)
    small.check(images)
    assert (images.name, images.flip, images.padding) == (name, True, 2 if name == "imagenet16" else 4)
    assert server.requests == [small.source.split_lists.name]


@pytest.mark.parametrize(("name", "failing"), [("cifar10", 0), ("cifar10", 2), ("cifar100", 0), ("cifar100", 1)])
def test_first_use_downloads_from_the_first_address_that_works(miniature, server, tmp_path, name, failing):
    small = miniature(name)
    archive, download = small.pack(tmp_path, 1), OFFICIAL[name].download
    paths = [address.removeprefix(server.address("")) for address in download.addresses]
    published = server.publish(paths[failing], archive.read_bytes())
    OFFICIAL[name] = replace(OFFICIAL[name], download=replace(download, sha256=published.sha256))
    small.check(load_images(name))
    small.check(load_images(name))
    assert server.requests == [*paths[: failing + 1], small.source.split_lists.name]
    assert paths[-1] == archive.name


def test_imagenet16_has_its_publishers_sums():
    publisher = pytest.importorskip("xautodl")
    source = (Path(publisher.__file__).parent / "datasets" / "DownsampledImageNet.py").read_text()
    ours = OFFICIAL["imagenet16"]
    assert list(zip(ours.layouts[0].files, ours.file_md5s, strict=True)) == re.findall(r'"(\w+)", "(\w{32})"', source)


def test_one_changed_pixel_of_imagenet16_is_found(miniature, data_folder):
    small = miniature("imagenet16")
    folder = small.write(data_folder)
    sums = tuple(hashlib.md5((folder / name).read_bytes()).hexdigest() for name in small.source.layouts[0].files)
    OFFICIAL["imagenet16"] = replace(OFFICIAL["imagenet16"], file_md5s=sums)
    small.check(load_images("imagenet16"))
    shutil.rmtree(folder)
    small.images[TRAIN - 1, 0, 0, 0] ^= 1
    small.write(data_folder)
    with pytest.raises(UserError, match=f"train_data_batch_10 is corrupt: its MD5 .* {sums[9]}"):
        load_images("imagenet16")


def test_digest_follows_the_pixels_and_not_the_format_or_size(miniature, data_folder):
    small = miniature("cifar100")
    pickled = small.write(data_folder, 1)
    expected = load_images("cifar100").digest
    shutil.rmtree(pickled)
    binary = small.write(data_folder, 0)
    assert load_images("cifar100", 16).digest == expected
    shutil.rmtree(binary)
    small.images[7, 0, 0, 0] ^= 1
    small.write(data_folder, 0)
    assert load_images("cifar100").digest != expected


@pytest.mark.parametrize(
    ("form", "damage", "message"),
    [
        (0, lambda raw: raw[:-1], "not a whole batch"),
        (0, lambda raw: b"", "not a whole batch"),
        (0, lambda raw: raw[:-3073], "39 images where the published set has 40"),
        (0, lambda raw: raw * 2, "48 images where"),
        (0, lambda raw: b"\x0a" + raw[1:], "labels"),
        (1, lambda raw: raw[:-100], "data_batch_2 is corrupt"),
        (1, lambda raw: pickle.dumps({"labels": [1]}), "lacks 32x32 images"),
        (1, lambda raw: pickle.dumps(os.getcwd), "only plain data"),
    ],
)
def test_damaged_files_are_named(miniature, data_folder, form, damage, message):
    file = next(miniature("cifar10").write(data_folder, form).glob("data_batch_2*"))
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(UserError, match=message):
        load_images("cifar10")


def test_missing_data_is_never_replaced_by_other_data(server, data_folder):
    with pytest.raises(UserError, match="404") as caught:
        load_images("cifar10")
    assert all(text in str(caught.value) for text in (server.address("cifar-10-python.tar.gz"), str(data_folder)))
    with pytest.raises(UserError, match=r"lacks train_data_batch_1.*NATS-Bench"):
        load_images("imagenet16")


def test_mistakes_are_found_before_any_download(server):
    with pytest.raises(UserError, match="Did you mean 'cifar10'"):
        load_images("CIFAR-10")
    with pytest.raises(UserError, match="multiple of 4"):
        load_images("cifar10", 10)
    assert server.requests == []


def test_real_cifar10_is_the_official_split_in_either_format(real_data):
    images, binary = load_images("cifar10", 16), real_data / "cifar-10-batches-bin"
    layouts = OFFICIAL["cifar10"].layouts
    batches = [np.fromfile(binary / name, np.uint8).reshape(-1, 3073) for name in layouts[0].files]
    lists = json.loads((real_data / "cifar-split.txt").read_text())
    for name in ("train", "valid"):
        split, rows = (
            getattr(images, name),
            np.array([batches[int(i) // 10_000][int(i) % 10_000] for i in lists[name][1]]),
        )
        np.testing.assert_array_equal(split.labels, rows[:, 0])
        means = rows[::50, 1:].reshape(-1, 3, 16, 2, 16, 2).mean(axis=(3, 5)).transpose(0, 2, 3, 1)
        np.testing.assert_array_equal(split.images[::50], np.floor(means + 0.5))
    assert (len(images.train), len(images.valid), len(images.test)) == (25_000, 25_000, 10_000)
    assert images.train.images[::10].mean(axis=(0, 1, 2)) == pytest.approx(images.mean, abs=2)

    binary.unlink()
    pickled = real_data / layouts[1].folder
    pickled.unlink(missing_ok=True)
    pickled.mkdir()
    for name, batch in zip(layouts[1].files, batches, strict=True):
        (pickled / name).write_bytes(pickle.dumps({b"data": batch[:, 1:], b"labels": batch[:, 0].tolist()}))
    assert load_images("cifar10").digest == images.digest == "4e34c77a4a089d64"

    batches[0][5, 500] ^= 1
    (pickled / "data_batch_1").write_bytes(pickle.dumps({"data": batches[0][:, 1:], "labels": batches[0][:, 0]}))
    with pytest.raises(UserError, match="data_batch_1 is corrupt: its checksum"):
        load_images("cifar10")
    shutil.rmtree(pickled)


@pytest.mark.parametrize(("name", "count"), [("cifar10", 50_000), ("cifar100", 10_000), ("imagenet16", 6_000)])
def test_real_split_lists_match_their_checksums_and_halve_the_images(real_data, name, count):
    if not OFFICIAL[name].split_lists.path.exists():
        pytest.skip(f"needs {OFFICIAL[name].split_lists.name} in OGLBENCH_DATA")
    first, second = (positions for _, positions in json.loads(read_published(OFFICIAL[name].split_lists)).values())
    assert len(first) == len(second)
    assert sorted(map(int, first + second)) == list(range(count))
