"""Folders of small, distinct photos, and builds of them through Beam with the default settings."""

from functools import cache

import beam_pipeline
from tests.support import files, graph, make


@cache
def _base():
    return make.jpeg(size=(8, 8))


def photo(key):
    """A JPEG whose bytes differ for each key, while most have the same size. The key is in a comment."""
    comment = str(key).encode().ljust(24)
    return _base()[:2] + b"\xff\xfe" + (len(comment) + 2).to_bytes(2, "big") + comment + _base()[2:]


def of_classes(prefix="", **sizes):
    """So many photos of each class, by their paths."""
    names = (f"{prefix}{name}/{at}.jpg" for name, size in sizes.items() for at in range(size))
    return {name: photo(name) for name in names}


def put(folder, contents):
    for name, data in contents.items():
        files.put(f"{folder}/{name}", data)
    return folder


def build(input, output, **options):
    return beam_pipeline.build(input, output, beam_args=graph.ONE_WORKER, **{"recipe": make.SMALL} | options)


def rebuild(input, output, **options):
    return beam_pipeline.rebuild(input, output, beam_args=graph.ONE_WORKER, **{"recipe": make.SMALL} | options)


def splits(outcome):
    """Each split's labels by the image's name, as its index has them."""
    names = [split.split for split in outcome.splits or [outcome]]
    return {name: dict(files.examples(outcome.folder, name)) for name in names}


def classes(outcome, split=None):
    return [item["name"] or item["id"] for item in files.manifest(outcome.folder, split or outcome.split)["classes"]]


def notes(outcome):
    return " ".join(note for part in (outcome, *outcome.splits) for note in part.notes)
