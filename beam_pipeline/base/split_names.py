"""Telling the names of splits, such as `train` or `val2017`, from other names."""

import re
from collections import defaultdict
from collections.abc import Iterable

# The splits that must never share an image, and that a source's folders are taken for.
USUAL = ("train", "validation", "test")

# Each word, with the split that it stands for.
SPLITS = {
    **dict.fromkeys(("train", "training", "trainset", "trnid"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "valset", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "testset", "tstid"), "test"),
    **dict.fromkeys(("eval", "evaluation"), "eval"),
    **{word: word for word in ("pred", "trainval", "unlabeled", "unlabelled")},
}
# Beside one of those, these words leave no doubt that a split is meant.
GENERAL_WORDS = {"data", "dataset", "image", "images", "img", "imgs", "set", "split"}
# In a header, or in the name of a list without one, each of these says that the column divides the images.
DIVIDING_WORDS = ("split", "subset", "partition")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def words(name: str) -> list[str]:
    """The words of a name in lower case: `train` and `images` for `TrainImages_2`."""
    return [word.lower() for word in _WORD.findall(name)]


def splits_in(name: str) -> set[str]:
    """The splits that a name mentions: `validation` for `val_images`, and two for `train_test_split`."""
    return {SPLITS[word] for word in words(name) if word in SPLITS}


def split_of(name: str) -> str | None:
    """The one split that a name mentions, or None."""
    found = splits_in(name)
    return found.pop() if len(found) == 1 else None


def may_be_a_class(name: str) -> bool:
    """Whether a name has more in it than a split's, as `test_tube` has and `test_images` has not."""
    return any(word not in SPLITS and word not in GENERAL_WORDS for word in words(name))


def usual(name: str) -> str | None:
    """The one of `USUAL` that a split's name stands for, as `val` and `val2017` do for `validation`, or None."""
    return split if (split := split_of(name)) in USUAL and not may_be_a_class(name) else None


def of_folders(folders: Iterable[str]) -> dict[str, str]:
    """The split of each of these folders that lies in a split folder. Their paths end in a slash.

    Split folders stand side by side for at least two splits, one of them in `USUAL`. Either most folders there mention
    a split, or two have names that are usual or differ only by the split. So `train` among vehicles is a class, and
    `box_train` beside `box_test` a split.
    """
    paths = {folder: folder.split("/")[:-1] for folder in folders}
    children: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for parts in paths.values():
        for depth, name in enumerate(parts):
            children[tuple(parts[:depth])].add(name)
    # By depth rather than by parent: in `cat/train` and `dog/train`, one class may lack a split.
    at_depth: dict[int, dict[str, str]] = defaultdict(dict)
    for parent, there in children.items():
        named = {name: split for name in there if (split := split_of(name))}
        splits, are_usual = set(named.values()), len(set(map(usual, there)) - {None}) > 1
        are_alike = len({tuple(word for word in words(name) if word not in SPLITS) for name in named}) < len(splits)
        if (
            are_usual
            or (are_alike and splits <= set(USUAL))
            or (2 * len(named) > len(there) and len(splits) > 1 and splits & set(USUAL))
        ):
            at_depth[len(parent)] |= named
    found = {}
    for folder, parts in paths.items() if at_depth else ():
        if marked := [at_depth[depth][name] for depth, name in enumerate(parts) if name in at_depth[depth]]:
            found[folder] = marked[0]
    return found


def is_split(name: str) -> bool:
    """Whether a name is no more than a split's."""
    return name.lower() in SPLITS


def is_header(header: str) -> bool:
    """Whether a column's header speaks of splits, as `split`, `set`, `test` and `is_train` do."""
    found = [word.removesuffix("s") if word != "is" else "" for word in words(header)]
    rest = " ".join(word for word in words(header) if word not in ("is", "in"))
    is_a_flag = not (splits_in(rest).isdisjoint(USUAL) or may_be_a_class(rest))
    return is_a_flag or found == ["set"] or not set(found).isdisjoint(DIVIDING_WORDS)


def is_list_of_splits(file_name: str) -> bool:
    """Whether a list's name says that it deals images to splits or folds. `val_split.txt` is the list of one split."""
    found = {word.removesuffix("s") for word in words(file_name)}
    return split_of(file_name) not in USUAL and not found.isdisjoint((*DIVIDING_WORDS, "fold"))
