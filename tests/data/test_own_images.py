import hashlib
import shutil
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from bench.data import own
from bench.data.draws import stratified_split
from bench.data.images import describe, load_images
from bench.data.labelled import checksum
from bench.data.own_copies import divide_keeping_copies_together
from bench.files import digest
from methods.errors import UserError

X = np.random.default_rng(0).integers(0, 256, (30, 8, 12, 3), dtype=np.uint8)
Y = np.arange(30) % 3


@pytest.fixture
def npz(tmp_path):
    def load(size=None, **arrays):
        np.savez(tmp_path / "own.npz", **arrays)
        return load_images(str(tmp_path / "own.npz"), size)

    return load


def write_folder(root, images=X, labels=Y, names=("cat", "dog", "train"), suffix=".PNG", **options):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (root / names[label]).mkdir(parents=True, exist_ok=True)
        picture = image if isinstance(image, Image.Image) else Image.fromarray(image)
        picture.save(root / names[label] / f"{number}{suffix}", **options)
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


ABC = ("a", "b", "c")


def write_splits(root, *folders):
    for folder, images, labels in zip(folders, np.split(X, len(folders)), np.split(Y, len(folders)), strict=True):
        write_folder(
            root, images, labels, [folder.format(name) if "{}" in folder else f"{folder}/{name}" for name in ABC]
        )
    return str(root)


def pixels(images):
    return [(split.images.tobytes(), split.labels.tolist()) for split in (images.train, images.valid, images.test)]


def digest_of_the_files(root):
    """The digest under which version 0.1.0 stored the runs and tables of a folder without splits."""
    files = sorted(file for file in root.rglob("*") if file.is_file())
    content = hashlib.sha256(b"".join(hashlib.sha256(file.read_bytes()).digest() for file in files))
    _, labels = np.unique([file.relative_to(root).parts[0] for file in files], return_inverse=True)
    return digest({"train": [content.hexdigest(), checksum(labels)]})


def test_arrays_keep_the_digests_of_stored_runs(npz):
    assert npz(x=X, y=Y).digest == "1956a4d1a597decd"
    assert npz(x=X[:18], y=Y[:18], x_test=X[18:], y_test=Y[18:]).digest == "ee4f46e26337337e"


@pytest.mark.parametrize(
    ("usual", "plain"),
    [
        (("seg_train", "seg_test"), ("train", "test")),
        (("seg_train/seg_train", "seg_test/seg_test"), ("train", "test")),
        (("Training Set", "Validation Set"), ("train", "valid")),
        (("TrainData", "testset"), ("train", "test")),
        (("train2017", "val2017", "test2017"), ("train", "valid", "test")),
        (("mnist-train", "usps-test"), ("train", "test")),
        (("archive/pets/train/images", "archive/pets/test_images"), ("train", "test")),
        (("{}/train", "{}/test"), ("train", "test")),
    ],
)
def test_splits_are_found_as_users_name_and_nest_them(tmp_path, usual, plain):
    found, expected = (
        load_images(write_splits(tmp_path / "usual", *usual)),
        load_images(write_splits(tmp_path / "plain", *plain)),
    )
    assert (found.classes, everything(found)) == (3, EXPECTED)
    assert (found.digest, pixels(found)) == (expected.digest, pixels(expected))


@pytest.mark.parametrize(
    "names",
    [
        ("bullet_train", "test_tube", "valley"),
        ("freight_train", "steam_train", "train"),
        ("invalid", "unsure", "valid"),
        ("cat/images", "dog/images", "rat/images"),
        ("cat/siamese", "dog/pug", "steam_train/old"),
    ],
)
def test_classes_that_only_sound_like_splits_stay_classes(tmp_path, names):
    images = load_images(write_folder(tmp_path, names=names))
    assert (everything(images), images.digest) == (EXPECTED, digest_of_the_files(tmp_path))


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (("apprentissage", "essai"), r"apprentissage, essai hold the same subfolders \(a, b, c\).*ambiguous"),
        (("fold1", "fold2", "fold3"), "ambiguous"),
        (("seg_train", "seg_eval"), "not one for each split: see 'seg_eval'"),
        (("seg_train", "seg_test", "seg_pred"), "see 'seg_pred'"),
        (("train_1", "train_2"), "see 'train_2'"),
        (("my_train", "rest/{}_more"), "see 'rest'"),
    ],
)
def test_unclear_splits_are_refused_and_the_remedy_makes_them_classes(tmp_path, folders, message):
    write_splits(tmp_path / "train", *folders)
    with pytest.raises(UserError, match=f"{message}.*move them all into one folder called train"):
        load_images(str(tmp_path / "train"))
    assert load_images(str(tmp_path)).digest == digest_of_the_files(tmp_path / "train")


@pytest.mark.parametrize("names", [("train_images", "test_images"), ("train", "test1"), ("seg_train", "seg_eval")])
def test_splits_without_class_folders_are_not_taken_for_classes(tmp_path, names):
    with pytest.raises(UserError, match=r"has no class folders|not one for each split"):
        load_images(write_folder(tmp_path, labels=Y % 2, names=names))


def test_the_description_says_what_was_read_and_left_out(tmp_path, npz):
    write_splits(tmp_path / "scenes", "seg_train", "seg_test")
    write_folder(tmp_path / "scenes", X[:1], [0], ["seg_pred/seg_pred"])
    (tmp_path / "scenes/seg_train/a/0.xml").write_text("<box/>")
    assert describe(load_images(str(tmp_path / "scenes"))).splitlines() == [
        "Read 3 classes: a (10), b (10), c (10).",
        "Images: 12 train, 3 valid, 15 test. Left out: seg_pred/ (no labels); other files (1 .xml).",
    ]
    many = describe(npz(x=np.concatenate([X, ~X]), y=np.arange(60) % 12 + 1, names=np.arange(12)))
    assert "9 (5), 10 (5) and 2 more.\nImages: 36 train, 12 valid, 12 test. Left out: other arrays (names)." in many
    assert describe(load_images("digits")) == ""


@pytest.mark.parametrize(("suffix", "kind"), [(".jfif", "PNG"), (".tga", "TGA"), (".jpg_large", "PNG"), ("", "BMP")])
def test_images_are_read_whatever_their_suffix(tmp_path, suffix, kind):
    write_folder(tmp_path, X[:15], Y[:15])
    write_folder(tmp_path, X[15:], Y[15:], suffix=f"b{suffix}", format=kind)
    shutil.copy(tmp_path / "cat/0.PNG", tmp_path / "cat/0.PNG.bak")
    (tmp_path / "cat/README").write_text("BMW and other cars")
    assert everything(load_images(str(tmp_path))) == EXPECTED


@pytest.mark.parametrize("suffix", [".HEIC", ".dcm", ".svg", ".npy", ".nef"])
def test_a_picture_that_cannot_be_read_is_named_unless_it_was_converted(tmp_path, suffix):
    before = load_images(write_folder(tmp_path))
    (tmp_path / f"cat/0{suffix}").write_bytes(b"picture")
    assert load_images(str(tmp_path)).digest == before.digest
    (tmp_path / f"cat/new{suffix}").write_bytes(b"picture")
    with pytest.raises(UserError, match=f"new{suffix} is an image in a format that cannot be read"):
        load_images(str(tmp_path))


STROKES = (X[..., :1] > 170) * np.uint8(255)


def drawings(colour, opacity=STROKES):
    return np.concatenate([np.broadcast_to(colour, X.shape), opacity], axis=-1).astype(np.uint8)


def with_palette(stroke):
    image = Image.fromarray(stroke[..., 0] // 255)
    image.putpalette([0] * 6)
    image.info["transparency"] = 0
    return image


BY_CLASS = np.where(Y == 0, 255, 0)[:, None, None, None]
RED = STROKES * np.array([1, 0, 0], np.uint8)


@pytest.mark.parametrize(
    ("saved", "shown", "as_stored"),
    [
        (drawings(0), ~STROKES.repeat(3, -1), False),
        (drawings(0, X[..., :1]), ~X[..., :1].repeat(3, -1), False),
        (drawings(0)[..., 2:], ~STROKES[..., 0], False),
        (list(map(with_palette, STROKES)), ~STROKES.repeat(3, -1), False),
        (drawings(X), np.where(STROKES, X, 255), False),
        (drawings(255), STROKES.repeat(3, -1), False),
        (drawings(BY_CLASS), np.where(STROKES, BY_CLASS, 128).repeat(3, -1), False),
        (drawings(RED), RED, True),
        (drawings(~STROKES), ~STROKES.repeat(3, -1), True),
        (drawings(X, STROKES | 255), X, True),
    ],
    ids=["black", "soft", "grey", "palette", "cut out", "white", "both", "on black", "on white", "opaque"],
)
def test_transparent_files_load_as_they_are_shown(tmp_path, saved, shown, as_stored):
    images = load_images(write_folder(tmp_path / "saved", saved))
    assert pixels(images) == pixels(load_images(write_folder(tmp_path / "shown", shown.astype(np.uint8))))
    assert (images.digest == digest_of_the_files(tmp_path / "saved")) == as_stored


GREY = X[..., 0].astype(np.uint16)


@pytest.mark.parametrize(
    ("saved", "shown", "suffix"),
    [
        (GREY, GREY, ".png"),
        (GREY * 4 + 3, GREY, ".tif"),
        (GREY * 16, GREY, ".png"),
        (GREY * 16, GREY, ".pgm"),
        (GREY * 64, GREY, ".png"),
        (GREY * 257, GREY, ".png"),
        (GREY * 128, GREY // 2, ".png"),
        (GREY + 30_000, GREY, ".png"),
        (GREY.astype(np.int32) * 16 - 1024, GREY, ".tif"),
        (GREY // 128, GREY // 128 * 255, ".png"),
    ],
)
def test_deep_files_load_with_the_bits_that_they_use(tmp_path, saved, shown, suffix):
    images = load_images(write_folder(tmp_path / "saved", saved, suffix=suffix))
    assert pixels(images) == pixels(load_images(write_folder(tmp_path / "shown", shown.astype(np.uint8))))
    assert (images.digest == digest_of_the_files(tmp_path / "saved")) == np.array_equal(saved >> 8, shown)


def test_one_scale_serves_every_split_and_a_dark_image_stays_dark(tmp_path):
    write_folder(tmp_path / "train", GREY[:27] * 16, Y[:27])
    write_folder(tmp_path / "test", GREY[27:], Y[27:])
    np.testing.assert_array_equal(load_images(str(tmp_path)).test.images[..., 0], GREY[27:] // 16)


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ([*GREY[:6], *GREY[6:] * 257], "do not share one scale.*6 of 30"),
        ([*GREY[:29] * 8, GREY[29] * 257], r"29\.tif reaches.*29 of 30"),
        (GREY.astype(np.int32) << 16, "32-bit"),
        (GREY.astype(np.float32), "32-bit"),
    ],
)
def test_deep_files_without_one_scale_are_refused(tmp_path, saved, message):
    with pytest.raises(UserError, match=message):
        load_images(write_folder(tmp_path, saved, suffix=".tif"))


def deep_colour_png(values):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in values))
    header = struct.pack(">IIBBBBB", 12, 8, 16, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + header) + chunk(b"IDAT" + rows) + chunk(b"IEND")


@pytest.mark.parametrize("encode", [deep_colour_png, lambda values: b"P6 12 8 65535\n" + values.tobytes()])
def test_deep_colour_is_refused_where_it_would_be_black(tmp_path, encode):
    def write(factor):
        for file in tmp_path.glob("*/*"):
            file.write_bytes(encode((X[int(file.stem)] * np.uint16(factor)).astype(">u2")))
        return str(tmp_path)

    write_folder(tmp_path)
    assert everything(load_images(write(257))) == EXPECTED
    with pytest.raises(UserError, match="16-bit colour and uses few of the bits"):
        load_images(write(16))


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"x_eval": ~X, "y_eval": Y}, "'x_eval' and 'y_eval'"),
        ({"Xte": ~X.reshape(30, -1), "Yte": Y}, "'Xte' and 'Yte'"),
        ({"holdout": ~X, "holdout_labels": np.eye(3)[Y]}, "'holdout' and 'holdout_labels'"),
        ({"unseen": ~X[:9], "answers": Y[:9]}, "'unseen' and 'answers'"),
        ({"split": np.arange(30) // 20}, "'split'.*which split"),
        ({"is_train": Y > 0}, "'is_train'"),
        ({"test_idx": np.arange(9)}, "'test_idx'"),
    ],
)
def test_a_split_of_an_npz_is_never_dropped(npz, more, message):
    with pytest.raises(UserError, match=message):
        npz(x=X, y=Y, **more)


def test_arrays_that_are_no_split_change_nothing(npz):
    others = {"masks": X // 128, "coarse_labels": Y // 2, "x_mean": X[0], "y_mean": 1, "x_at": Y, "y_at": Y}
    others |= {"bbox": X[:, 0, :4, 0], "bbox_labels": Y, "x_unlabelled": X[:7], "class_names": ABC, "test_size": 0.2}
    assert npz(x=X, y=Y, **others).digest == npz(x=X, y=Y).digest


def test_the_same_images_in_two_splits_are_refused(tmp_path, npz):
    write_folder(tmp_path / "pets/train")
    write_folder(tmp_path / "pets/test", X[3:9], Y[3:9], suffix=".bmp")
    with pytest.raises(UserError, match=r"6 of the 6 test images are also train.*0\.bmp is the same as .*3\.PNG"):
        load_images(str(tmp_path / "pets"))
    with pytest.raises(UserError, match=r"also valid images.*x_test\[0\] is the same as x_val\[0\]"):
        npz(x=X[:21], y=Y[:21], x_val=X[21:], y_val=Y[21:], x_test=X[21:], y_test=Y[21:])


def test_a_stray_copy_is_left_out_of_training(npz):
    others = {"x_val": X[12:18], "y_val": Y[12:18], "x_test": X[18:], "y_test": Y[18:]}
    images = npz(x=X[[*range(12), 20]], y=Y[[*range(12), 20]], **others)
    assert pixels(images) == pixels(npz(x=X[:12], y=Y[:12], **others))
    assert describe(images).endswith("Left out: 1 of train (also in test).")
    assert images.digest != "2c243c7e01eddba1"  # of 0.1.0, which trained on the copy


def test_copies_in_one_stack_are_not_divided_among_the_splits(npz):
    images = npz(x=np.concatenate([X, X]), y=np.tile(Y, 2))
    assert everything(images) == sorted(EXPECTED * 2)
    assert [len(set(examples(split))) for split in (images.train, images.valid, images.test)] == [18, 6, 6]
    assert images.digest != "f4fc083a9e835935"  # of 0.1.0, which parted the copies
    assert npz(4, x=np.concatenate([X, X]), y=np.tile(Y, 2)).digest == images.digest


@given(st.lists(st.tuples(st.integers(0, 14), st.integers(0, 2)), min_size=1))
def test_dividing_loses_no_image_and_parts_no_copies_whatever_their_labels(copies):
    pictures, labels = np.array([*((picture, picture % 3) for picture in range(15)), *copies]).T
    shares = [3, 1, 1]
    parts = divide_keeping_copies_together(labels, pictures, shares) or stratified_split(labels, shares)
    assert sorted(np.concatenate(parts)) == list(range(len(labels)))
    assert sum(len(set(pictures[part])) for part in parts) == 15
    assert all(set(labels[part]) == {0, 1, 2} for part in parts)
