"""What the name of a folder or of an array says about the split that it holds."""

import re

SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "valid": "valid",
    "val": "valid",
    "validation": "valid",
    "dev": "valid",
    "test": "test",
    "testing": "test",
}
UNLABELLED, UNCLEAR = "unlabelled", "unclear"
_MEANINGS = (
    SPLIT_NAMES
    | dict.fromkeys(("pred", "predict", "prediction", "predictions", "unlabeled", "unlabelled"), UNLABELLED)
    | dict.fromkeys(("eval", "evaluation", "holdout", "heldout", "trainval"), UNCLEAR)
)
_FILLER = re.compile("(dataset|data|set|split|images|imgs|files|folder|dir)$")


def words(name: str) -> list[str]:
    """The words of `seg_train`, `TrainData` or `val2017`, in lower case and without numbers."""
    return re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def read_split_name(name: str) -> tuple[str | None, tuple[str, ...]]:
    """The split that a word of the name stands for, if any, and the other words that say something."""
    telling = [stem for word in words(name) if (stem := _FILLER.sub("", word))]
    meanings = [_MEANINGS[word] for word in telling if word in _MEANINGS]
    if len(set(meanings)) > 1:
        meanings = [UNCLEAR]
    return next(iter(meanings), None), tuple(word for word in telling if word not in _MEANINGS)
