"""The paths of a split's files, relative to the output folder.

Shards lie at the top, and the split's other files in folders, because training code globs for `train*` and `valid*`.
"""

import re

AUDIT = "audit"
# The paths, below an audit's folder, of the hashes that it keeps for the next.
AUDIT_HASHES = re.compile(r"hashes/[0-9a-f]{16}\.(?:sha256|phash)")
DALI = "dali"
# The pointer to a version that holds every split.
DATASET_POINTER = "LATEST"
# Below `WORK`: what concerns all splits. No split's name starts with an underscore.
DATASET_WORK = "_dataset"
# What TFDS and timm know a dataset of ours by. A `dataset_info.json` or `_info.json` with another name is the user's.
DATASET_NAME = "imagenet_beam"
INDEX_SUFFIX = ".index.tsv"
LISTING_SUFFIX = ".files.tsv"
MANIFEST_SUFFIX = ".manifest.json"
META = "meta"
DATASET_REPORT = f"{META}/report.html"  # About several splits. `report` names the page about one.
POINTER_PREFIX = "LATEST."
TFDS_CLASS_NAMES = "image.class.label.labels.txt"
TFDS_FEATURES = "features.json"
TFDS_INFO = "dataset_info.json"
WEBDATASET_INFO = "_info.json"
WORK = "_work"


def is_foreign(data: bytes | None) -> bool:
    """Whether this is the content of another program's description of a dataset. Ours have `DATASET_NAME` in them."""
    return data is not None and DATASET_NAME.encode() not in data


def binary(split: str) -> str:
    return f"binary/{split}.bin"


def index(split: str) -> str:
    return f"{META}/{split}{INDEX_SUFFIX}"


def rejects(split: str) -> str:
    return f"{META}/{split}.rejects.tsv"


def manifest(split: str) -> str:
    return f"{META}/{split}{MANIFEST_SUFFIX}"


def source_hashes(split: str) -> str:
    return f"hashes/{split}.sha256.txt"


def task_records(split: str) -> str:
    return f"hashes/{split}.tasks.jsonl"


def fixed_files(split: str) -> tuple[str, ...]:
    """The files that a split has, or may have, whatever its output formats."""
    return manifest(split), index(split), rejects(split), source_hashes(split), task_records(split)


def report(split: str) -> str:
    return f"{META}/{split}.report.html"


def dali_index(shard: str) -> str:
    return f"{DALI}/{shard}.idx"


def pointer(split: str) -> str:
    """The empty name stands for the whole dataset."""
    return POINTER_PREFIX + split if split else DATASET_POINTER
