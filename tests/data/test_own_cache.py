import os

import numpy as np
import pytest
from PIL import Image

from bench.data import own_cache, own_folder
from bench.data.images import load_images


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(own_cache, "FEWEST_FILES", 10)
    monkeypatch.setattr(own_cache, "SETTLED_SECONDS", -1)
    for number in range(20):
        draw(tmp_path / "ab"[number % 2] / f"{number}.bmp", number)
    return tmp_path


def draw(file, seed):
    file.parent.mkdir(exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(256, size=(8, 8, 3), dtype=np.uint8)).save(file)


def read(folder, size=None):
    images = load_images(str(folder), size)
    splits = [(split.images.tobytes(), split.labels.tolist()) for split in (images.train, images.valid, images.test)]
    return images.digest, images.class_names, splits


def test_images_are_decoded_once_and_kept_from_other_users(folder, data_folder, monkeypatch):
    first, smaller = read(folder), read(folder, 4)
    monkeypatch.setattr(own_folder, "read_header", None)
    assert (read(folder), read(folder, 4)) == (first, smaller)
    assert [file.stat().st_mode & 0o077 for file in (data_folder / "decoded").iterdir()] == [0, 0]


def edit_in_secret(folder, cache):
    before = (file := folder / "a" / "0.bmp").stat()
    draw(file, 99)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "change",
    [
        edit_in_secret,
        lambda folder, cache: (folder / "a" / "0.bmp").rename(folder / "b" / "0.bmp"),
        lambda folder, cache: (folder / "a").rename(folder / "c"),
        lambda folder, cache: (folder / "b" / "1.bmp").unlink(),
        lambda folder, cache: cache.write_bytes(cache.read_bytes()[:2000]),
        lambda folder, cache: cache.write_bytes(cache.read_bytes()[:900] + b"?" * 9 + cache.read_bytes()[909:]),
    ],
)
def test_after_any_change_they_are_as_without_the_cache(folder, data_folder, monkeypatch, change):
    read(folder)
    (cache,) = (data_folder / "decoded").iterdir()
    change(folder, cache)
    found = read(folder)
    monkeypatch.setattr(own_cache, "FEWEST_FILES", 1000)
    assert found == read(folder)


def test_files_that_were_just_written_are_not_trusted_to_stay(folder, data_folder, monkeypatch):
    monkeypatch.setattr(own_cache, "SETTLED_SECONDS", 1000)
    read(folder)
    assert not (data_folder / "decoded").exists()
