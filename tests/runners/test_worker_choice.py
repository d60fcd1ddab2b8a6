"""Whether a local run uses threads or processes."""

import pytest

from beam_pipeline.request import dataset_settings
from beam_pipeline.runners.local import prefers_processes

SHARDS = {"write": ["tfrecord"]}


@pytest.mark.parametrize(
    ("gigabytes", "options", "workers", "expected"),
    [
        (0, {}, 2, False),
        (0, {}, 3, True),
        (0, SHARDS, 2, False),
        (7, {}, 2, False),
        (7, SHARDS, 1, False),
        (7, SHARDS, 2, True),
        (7, {"split": "train"}, 2, True),
        (7, SHARDS | {"store": "png"}, 2, False),
        (7, SHARDS | {"dry_run": True}, 2, False),
    ],
)
def test_processes_are_for_many_cores_or_for_much_work_without_pixels(tmp_path, gigabytes, options, workers, expected):
    with (tmp_path / "in.tar").open("wb") as sparse:
        sparse.truncate(gigabytes * 10**9)
    settings = dataset_settings({"input": [str(tmp_path / "in.tar")], "output": str(tmp_path / "out"), **options})
    assert prefers_processes(settings, workers) is expected


@pytest.mark.parametrize("source", ["gs://bucket/in.tar", "missing.tar", "part-*.tar", "."])
def test_an_input_of_unknown_size_stays_on_threads(source):
    assert not prefers_processes(dataset_settings({"input": [source], "output": "/out", **SHARDS}), 2)
