"""Telling the names of splits, such as `train` or `val2017`, from other names."""

import re

# Each word, with the split that it stands for.
_SPLITS = {
    **dict.fromkeys(("train", "training", "trnid"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "tstid"), "test"),
    **{word: word for word in ("eval", "pred", "trainval", "unlabeled", "unlabelled")},
}
# Beside one of those, these words leave no doubt that a split is meant.
_GENERAL_WORDS = {"data", "dataset", "image", "images", "img", "imgs", "set", "split"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def words(name: str) -> list[str]:
    """The words of a name in lower case: `train` and `images` for `TrainImages_2`."""
    return [word.lower() for word in _WORD.findall(name)]


def splits_in(name: str) -> set[str]:
    """The splits that a name mentions: `validation` for `val_images`, and two for `train_test_split`."""
    return {_SPLITS[word] for word in words(name) if word in _SPLITS}


def split_of(name: str) -> str | None:
    """The one split that a name mentions, or None."""
    found = splits_in(name)
    return found.pop() if len(found) == 1 else None


def may_be_a_class(name: str) -> bool:
    """Whether a name has more in it than a split's, as `test_tube` has and `test_images` has not."""
    return any(word not in _SPLITS and word not in _GENERAL_WORDS for word in words(name))


def is_split(name: str) -> bool:
    """Whether a name is no more than a split's."""
    return name.lower() in _SPLITS
