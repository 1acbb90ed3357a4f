import shutil

import numpy as np
import pytest
from PIL import Image

from bench.data import own
from bench.data.images import load_images
from methods.errors import UserError

X = np.random.default_rng(0).integers(0, 256, (30, 8, 12, 3), dtype=np.uint8)
Y = np.arange(30) % 3


@pytest.fixture
def npz(tmp_path):
    def load(size=None, **arrays):
        np.savez(tmp_path / "own.npz", **arrays)
        return load_images(str(tmp_path / "own.npz"), size)

    return load


def write_folder(root, images=X, labels=Y, names=("cat", "dog", "train")):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (root / names[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / names[label] / f"{number}.PNG")
    return str(root)


def examples(*splits):
    return sorted((image.tobytes(), label) for s in splits for image, label in zip(s.images, s.labels, strict=True))


def everything(images):
    return examples(images.train, images.valid, images.test)


EXPECTED = sorted((image.tobytes(), label) for image, label in zip(X, Y, strict=True))


def test_unsplit_images_are_divided_by_class_and_measured(npz):
    images = npz(x=X, y=Y)
    assert everything(images) == EXPECTED
    counts = [np.bincount(split.labels).tolist() for split in (images.train, images.valid, images.test)]
    assert counts == [[6] * 3, [2] * 3, [2] * 3]
    assert images.mean == pytest.approx(images.train.images.mean(axis=(0, 1, 2)))
    assert images.std == pytest.approx(images.train.images.std(axis=(0, 1, 2)))
    assert (images.name, images.classes, images.flip, images.padding) == ("custom", 3, False, 1)


@pytest.mark.parametrize(
    "arrays",
    [
        {"images": X, "labels": Y, "class_names": np.array([None])},
        {"X": X.transpose(0, 3, 1, 2), "Y": Y[:, None]},
        {"data": X / 255, "target": np.eye(3)[Y]},
        {"arr_0": X.astype(np.float32), "arr_1": Y + 1.0},
        {"train_images": np.asfortranarray(X.astype(np.int64)), "y-train": np.array(["a", "b", "c"])[Y]},
        {"x": X, "y": np.array([b"a", b"b", b"c"])[Y]},
    ],
)
def test_common_spellings_and_layouts_give_the_same_set(npz, arrays):
    images = npz(**arrays)
    assert everything(images) == EXPECTED
    assert images.digest == npz(x=X, y=Y).digest


def test_given_splits_are_kept_and_only_missing_ones_are_made(npz):
    train = {"x_train": X[:18], "y_train": Y[:18]}
    three = npz(**train, val_x=X[18:24], val_y=Y[18:24], x_test=X[24:], y_test=Y[24:])
    np.testing.assert_array_equal(np.concatenate([three.train.images, three.valid.images, three.test.images]), X)
    with_test, with_valid = npz(**train, x_test=X[18:], y_test=Y[18:]), npz(**train, x_val=X[18:], y_val=Y[18:])
    assert examples(with_test.train, with_test.valid) == examples(with_valid.train) == examples(three.train)
    assert examples(with_test.test) == examples(with_valid.valid, with_valid.test) == examples(three.valid, three.test)
    assert len({three.digest, with_test.digest, with_valid.digest}) == 3


def test_digest_follows_pixels_and_labels_and_not_size(npz):
    changed = X.copy()
    changed[3, 0, 0, 0] ^= 1
    assert npz(4, x=X, y=Y).digest == npz(x=X, y=Y).digest
    assert len({npz(4, x=x, y=y).digest for x, y in ((X, Y), (changed, Y), (X, np.roll(Y, 1)))}) == 3


def test_constant_grey_images_can_be_normalised(npz):
    images = npz(x=np.full((30, 8, 8), 7), y=Y)
    assert (images.train.images.shape, images.mean, images.std) == ((18, 8, 8, 1), (7,), (1,))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"pictures": X, "y": Y}, r"\(pictures, y\) do not pair"),
        ({"arr_0": X, "arr_1": Y, "arr_2": X, "arr_3": Y}, "do not pair"),
        ({"x": X, "images": X, "y": Y}, "both 'x' and 'images'"),
        ({"x": X.astype(object), "y": Y}, "pickles are never loaded"),
        ({"x": X.reshape(30, -1), "y": Y}, "not a stack of images"),
        ({"x": X[:0], "y": Y[:0]}, "not a stack of images"),
        ({"x": np.zeros((30, 4, 8, 4)), "y": Y}, "which axis"),
        ({"x": np.zeros((30, 8, 8, 12)), "y": Y}, "which axis"),
        ({"x": X / 128 - 1, "y": Y}, "scale is ambiguous"),
        ({"x": X / 100, "y": Y}, "scale is ambiguous"),
        ({"x": X * np.nan, "y": Y}, "nan"),
        ({"x": X[:, :7], "y": Y}, "7x12.*data.size"),
        ({"x": X, "y": Y[1:]}, "30 images"),
        ({"x": X, "y": Y / 2}, "not classes"),
        ({"x": X, "y": np.ones((30, 3))}, "several labels"),
        ({"x": X, "y": Y * 0}, "only one class"),
        ({"x": X, "y": np.append(Y[1:], 9)}, r"class '9' has too few images \(1\)"),
        ({"x_test": X, "y_test": Y}, "none for training"),
        ({"x": X, "y": Y, "x_test": X, "y_test": Y + 1}, "class 3 has test images but no training"),
        ({"x": X, "y": Y, "x_test": X[:, :4], "y_test": Y}, "differ in channels or size"),
    ],
)
def test_an_unclear_npz_is_refused_by_cause(npz, arrays, message):
    with pytest.raises(UserError, match=message):
        npz(**arrays)


@pytest.mark.parametrize(("name", "message"), [("cut.npz", "cannot be read as an .npz"), ("a.csv", "not a set")])
def test_other_files_are_refused(tmp_path, name, message):
    (tmp_path / name).write_bytes(b"PK\x03\x04")
    with pytest.raises(UserError, match=message):
        load_images(str(tmp_path / name))


def test_an_npz_with_a_damaged_header_is_refused(tmp_path):
    np.savez(tmp_path / "own.npz", x=X, y=Y)
    (tmp_path / "own.npz").write_bytes((tmp_path / "own.npz").read_bytes().replace(b"), }", b"), {"))
    with pytest.raises(UserError, match="cannot be read as an"):
        load_images(str(tmp_path / "own.npz"))


def test_the_size_limit_holds_for_both_forms(npz, tmp_path, monkeypatch):
    monkeypatch.setattr(own, "MAX_BYTES", X.nbytes - 1)
    folder = write_folder(tmp_path / "pets")
    for load in (lambda: npz(x=X, y=Y), lambda: load_images(folder)):
        with pytest.raises(UserError, match="the limit is"):
            load()
    assert load_images(folder, 4).train.images.shape == (18, 4, 4, 3)


def test_class_folders_load_wherever_they_lie(tmp_path):
    images = load_images(write_folder(tmp_path / "here"))
    assert everything(images) == EXPECTED
    moved = shutil.move(tmp_path / "here", tmp_path / "there")
    for clutter in ("cat/._0.PNG", "cat/notes.txt", "__MACOSX/cat/1.png", ".git/HEAD"):
        (moved / clutter).parent.mkdir(parents=True, exist_ok=True)
        (moved / clutter).write_text("not an image")
    assert load_images(str(moved), 4).digest == images.digest
    Image.fromarray(X[1]).save(moved / "cat" / "0.PNG")
    assert load_images(str(moved)).digest != images.digest


def test_split_folders_are_kept(tmp_path, npz):
    for name, part in (("Train", slice(18)), ("val", slice(18, 24)), ("test", slice(24, 30))):
        write_folder(tmp_path / "pets" / name, X[part], Y[part])
    images = load_images(str(tmp_path / "pets"))
    assert everything(images) == EXPECTED
    assert {image.tobytes() for image in images.valid.images} == {image.tobytes() for image in X[18:24]}


def test_mixed_sizes_and_modes_are_brought_to_one(tmp_path):
    light = [np.full((5, 9), 200, np.uint8), np.full((70, 41, 4), 200, np.uint8), np.full((9, 9), 200 * 257, np.uint16)]
    folder = write_folder(tmp_path, [*light, *(image // 4 for image in light)], [0, 0, 0, 1, 1, 1])
    for size, side in ((None, 32), (8, 8)):
        expected = [(bytes([value]) * (side * side * 3), label) for value, label in ((50, 1), (200, 0))]
        assert everything(load_images(folder, size)) == sorted(expected * 3)


def test_photographs_are_turned_upright(tmp_path):
    upside_down = Image.Exif()
    upside_down[0x0112] = 3
    folder = write_folder(tmp_path)
    Image.fromarray(X[0, ::-1, ::-1]).save(tmp_path / "cat" / "0.PNG", exif=upside_down)
    assert everything(load_images(folder)) == EXPECTED


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda root: (root / "dog/1.PNG").write_text("<html>"), r"Cannot read the image .*1\.PNG"),
        (lambda root: (root / "dog/1.PNG").write_bytes((root / "dog/1.PNG").read_bytes()[:99]), r"1\.PNG.*truncated"),
        (lambda root: (root / "bird").mkdir(), "bird holds no images"),
        (lambda root: (root / "dog/1.PNG").rename(root / "1.png"), "has no label"),
        (lambda root: (root / "dog").rename(root / "test"), "not one for each split"),
        (lambda root: [shutil.rmtree(root / name) for name in ("cat", "dog")], "train has no class folders"),
    ],
)
def test_an_unclear_folder_is_refused_by_cause(tmp_path, spoil, message):
    folder = write_folder(tmp_path)
    spoil(tmp_path)
    with pytest.raises(UserError, match=message):
        load_images(folder)
