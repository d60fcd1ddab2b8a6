"""What a release stored opens, whole, in every later one. Never regenerate the splits in tests/data."""

from pathlib import Path

import numpy as np
import pytest

import beam_pipeline
from beam_pipeline import readers
from beam_pipeline.config.fingerprint import deciding_options
from beam_pipeline.request import split_settings
from tests.support import files

# Written by `rebuild` from generated images: validation with every kind of file, and train as one GZIP shard.
FORMAT_1 = Path(__file__).parents[1] / "data/format-1"
COLOURS = [(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)]
LABELS = [0, 1, 2, 1]


@pytest.mark.parametrize("split", ["validation", "train"])
def test_format_1_verifies_and_its_shards_open(split):
    verdict = beam_pipeline.verify(FORMAT_1, split)
    assert (verdict.problems, verdict.count) == ((), 4)
    dataset = readers.ShardDataset(FORMAT_1, split)
    assert [(image.getpixel((0, 0)), label) for image, label in map(dataset.__getitem__, range(4))] == list(
        zip(COLOURS, LABELS, strict=True)
    )


def test_the_binary_of_format_1_opens():
    binary = readers.open_binary(FORMAT_1, "validation")
    assert binary.labels.tolist() == LABELS
    assert binary.images.shape == (4, 3, 4, 4)
    assert np.allclose(
        binary.images[:, :, 0, 0], (np.array(COLOURS) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    )


def test_the_same_options_still_give_the_same_fingerprint():
    """Else a rerun would refuse every stored split as built differently."""
    stored = files.manifest(beam_pipeline.verify(FORMAT_1, "validation").folder)["identity"]["options"]
    given = {"input": "in", "output": "out", "shards": 2, "recipe": {"size": 4}, "on_bad_image": "skip"}
    assert deciding_options(split_settings(given)) == stored
