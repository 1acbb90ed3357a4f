"""Which of a user's folders are splits, which are classes, and which files in them are images."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

from bench.data.own import listing
from bench.data.own_pixels import SUFFIXES, is_image
from bench.data.split_names import SPLIT_NAMES, UNLABELLED, read_split_name
from methods.errors import UserError

_UNREADABLE = {
    *(".heic", ".heif", ".hif", ".jxl", ".jxr", ".exr", ".hdr", ".pfm", ".psd", ".xcf", ".svg", ".eps"),
    *(".dcm", ".dicom", ".nii", ".fits", ".fit", ".npy"),
    *(".raw", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2"),
}
"""Pictures that are not read. To skip them would change the set."""
_LEFTOVERS = ("~", ".bak", ".orig", ".tmp", ".part", ".crdownload", ".thm")
_MOST_SPLITS = 4
_LAYOUT = "Keep a folder of images for each class, optionally inside folders called train, valid and test."
_IF_CLASSES = "If these are your classes, move them all into one folder called train."


def find_images(root: Path) -> tuple[dict[str, dict[Path, str]], list[str]]:
    """Each split's images with their classes, in an order that no file system changes, and what was left out."""
    files: dict[str, dict[Path, str]] = {}
    left_out: list[str] = []
    skipped: Counter[str] = Counter()
    for split, classes in _class_folders(root, left_out).items():
        for name, folder in classes.items():
            images = list(_image_files(folder, skipped))
            if not images:
                raise UserError(f"{folder} holds no images (PNG, JPEG and the like). Add some, or remove the folder.")
            files.setdefault(split, {}).update(dict.fromkeys(images, name))
    if not files:
        raise UserError(f"{root} holds no labelled images. {_LAYOUT}")
    if skipped:
        left_out.append(f"other files ({listing([f'{count:,} {kind}' for kind, count in skipped.most_common()])})")
    return files, left_out


def _class_folders(root: Path, left_out: list[str]) -> dict[str, dict[str, Path]]:
    """For each split, the folder of each class."""
    folders = _subfolders(root)
    if _are_splits(folders):
        splits = _by_split(root, folders, left_out)
        train = _classes_in(splits["train"], {}) if "train" in splits else {}
        return {split: _classes_in(folder, train) for split, folder in splits.items()}
    if _is_wrapper(root):
        return _class_folders(folders[0], left_out)
    classes = _classes_in(root, {})
    nested = {folder: inner for folder in folders if (inner := _subfolders(folder)) and not _loose_images(folder)}
    if len(nested) == len(folders) and all(_are_paired_splits(inner) for inner in nested.values()):
        by_class: dict[str, dict[str, Path]] = {}  # cat/train, cat/test, dog/train, dog/test
        for folder, inner in nested.items():
            for split, part in _by_split(folder, inner, left_out).items():
                by_class.setdefault(split, {})[folder.name] = part
        return by_class
    _refuse_two_levels_of_classes(root, nested)
    return {"train": classes}


def _are_splits(folders: list[Path]) -> bool:
    """A split's word alone does not decide it: `train`, `bullet_train` and `test_tube` may be classes."""
    plain = [folder for folder in folders if folder.name.lower() in SPLIT_NAMES]
    if len(plain) > 1 or (plain and (len(folders) == 1 or _subfolders(plain[0]))) or _are_paired_splits(folders):
        return True
    return 1 < len(folders) <= _MOST_SPLITS and any(
        read_split_name(folder.name)[0] == "train" and len(_subfolders(folder)) > 1 and not _loose_images(folder)
        for folder in folders
    )


def _are_paired_splits(folders: list[Path]) -> bool:
    """Whether two of the names differ only in their split, as `seg_train` and `seg_test` do."""
    names = {name for folder in folders if (name := read_split_name(folder.name))[0]}
    return any(rest == other_rest for (_, rest), (_, other_rest) in combinations(names, 2))


def _by_split(root: Path, folders: list[Path], left_out: list[str]) -> dict[str, Path]:
    splits: dict[str, Path] = {}
    for folder in folders:
        split, _ = read_split_name(folder.name)
        if split == UNLABELLED and len(_subfolders(folder)) < 2:
            left_out.append(f"{folder.name}/ (no labels)")
        elif split in SPLIT_NAMES and split not in splits:
            splits[split] = folder
        else:
            raise UserError(
                f"{root} holds the folders {listing([each.name for each in folders])}, which are not one for each "
                f"split: see '{folder.name}'. {_LAYOUT} {_IF_CLASSES}"
            )
    return splits


def _refuse_two_levels_of_classes(root: Path, nested: dict[Path, list[Path]]) -> None:
    holders: dict[str, list[str]] = {}
    for folder, inner in nested.items():
        for each in inner:
            holders.setdefault(each.name, []).append(folder.name)
    shared = [name for name, folders in holders.items() if len(folders) > 1]
    if len(shared) > 1:
        raise UserError(
            f"In {root}, the folders {listing(holders[shared[0]])} hold the same subfolders ({listing(shared)}), so it "
            f"is ambiguous which are the classes. If the outer ones are splits, call them train, valid and test. "
            f"{_IF_CLASSES}"
        )


def _classes_in(folder: Path, known: dict[str, Path]) -> dict[str, Path]:
    classes = {each.name: each for each in _subfolders(folder)}
    if _is_wrapper(folder) and classes.keys().isdisjoint(known):
        return _classes_in(classes.popitem()[1], known)
    if not classes:
        raise UserError(f"{folder} has no class folders. {_LAYOUT}")
    if loose := _loose_images(folder):
        raise UserError(f"{loose[0]} lies outside the class folders, so it has no label. Move it into one, or away.")
    return classes


def _is_wrapper(folder: Path) -> bool:
    """Whether it only holds one folder of folders, as unpacking an archive often leaves it."""
    inner = _subfolders(folder)
    return len(inner) == 1 and bool(_subfolders(inner[0])) and not _loose_images(folder) + _loose_images(inner[0])


def _image_files(folder: Path, skipped: Counter[str]) -> Iterator[Path]:
    entries = _visible(folder)
    readable_stems = {entry.stem for entry in entries if entry.suffix.lower() in SUFFIXES}
    for entry in entries:
        suffix = entry.suffix.lower()
        if entry.is_dir():
            yield from _image_files(entry, skipped)
        elif suffix in _UNREADABLE and entry.stem not in readable_stems:
            raise UserError(
                f"{entry} is an image in a format that cannot be read ({suffix}). "
                "Save a PNG or JPEG of the same name beside each such file, or remove them."
            )
        elif suffix in SUFFIXES or (
            suffix not in _UNREADABLE and not entry.name.endswith(_LEFTOVERS) and is_image(entry)
        ):
            yield entry
        else:
            skipped[suffix or "without a suffix"] += 1


def _loose_images(folder: Path) -> list[Path]:
    return [entry for entry in _visible(folder) if entry.suffix.lower() in SUFFIXES and not entry.is_dir()]


def _subfolders(folder: Path) -> list[Path]:
    return [entry for entry in _visible(folder) if entry.is_dir()]


def _visible(folder: Path) -> list[Path]:
    try:
        entries = [entry for entry in folder.iterdir() if not entry.name.startswith((".", "__"))]
    except OSError as error:
        raise UserError(f"Cannot list {folder}: {error.strerror}. Check its permissions.") from error
    return sorted(entries, key=lambda entry: entry.name)
