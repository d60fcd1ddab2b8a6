"""Output depends on the inputs and the options alone."""

import gzip
import random
from collections import Counter

import pytest

import beam_pipeline
from tests.support import files, make, steps
from tests.support.outputs import EVERY_FORMAT

COUNT = 90
OPTIONS = {"shards": 40, "recipe": {"size": 32, "resize": 36}}  # 40 tasks: more parts than one compose takes.
EVERY_OUTPUT = OPTIONS | {"write": EVERY_FORMAT, "shards": 6}


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    source = files.put(folder / "in.tar", make.labelled_tar(COUNT))
    beam_pipeline.build(source, folder / "out", beam_args=["--direct_num_workers=1"], **OPTIONS)
    found = files.digests(folder / "out")
    assert len(found) == 44
    return source, found


@pytest.fixture(scope="module")
def in_every_format(reference, tmp_path_factory):
    folder = tmp_path_factory.mktemp("every-format")
    steps.build(reference[0], folder, **EVERY_OUTPUT)
    return files.digests(folder)


@pytest.mark.slow
@pytest.mark.parametrize(
    "beam_args",
    [
        "--direct_num_workers=2",
        "--runner=DirectRunner --direct_num_workers=3 --direct_running_mode=multi_threading",
        "--direct_num_workers=2 --direct_running_mode=multi_processing",
        "--direct_running_mode=in_memory",
        "--direct_runner_bundle_repeat=1",
    ],
)
def test_workers_and_retries_change_nothing(reference, in_every_format, tmp_path, beam_args):
    outcome = beam_pipeline.build(reference[0], tmp_path, beam_args=beam_args.split(), **EVERY_OUTPUT)
    assert (outcome.status, outcome.count, outcome.reused) == ("built", COUNT, 0)
    assert files.digests(tmp_path) == in_every_format


@pytest.mark.slow
@pytest.mark.parametrize("store", ["gcs", "s3"])
def test_object_stores_change_no_format(reference, in_every_format, request, store):
    beam_pipeline.build(reference[0], output := request.getfixturevalue(store), **EVERY_OUTPUT)
    assert files.digests(output) == in_every_format
    assert beam_pipeline.verify(output).sound


@pytest.mark.slow
@pytest.mark.parametrize("store", ["gcs", "s3"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_object_stores_change_nothing(reference, request, store, pack):
    bucket = request.getfixturevalue(store)
    source = files.put(f"{bucket}/in", pack(files.get(reference[0])))
    beam_pipeline.build(source, f"{bucket}/out", **OPTIONS)
    assert files.digests(f"{bucket}/out") == reference[1]
    assert beam_pipeline.verify(f"{bucket}/out").sound


@pytest.mark.slow
def test_the_order_of_packing_changes_nothing(reference, tmp_path):
    members = make.images(COUNT)
    packed = [
        ("labels.txt", make.label_list(make.labels_for(members))),
        *random.Random(1).sample(list(members.items()), COUNT),
    ]
    beam_pipeline.build(files.put(tmp_path / "in.tar", make.tar(packed)), tmp_path / "out", **OPTIONS)
    assert files.digests(tmp_path / "out") == reference[1]


def test_the_transform_in_a_users_pipeline_changes_nothing(reference, tmp_path):
    import apache_beam as beam
    from apache_beam.testing.util import assert_that, equal_to

    pipeline = beam.Pipeline("FnApiRunner", argv=[])
    outcomes = pipeline | beam_pipeline.BuildDataset(reference[0], tmp_path, **OPTIONS)
    assert_that(outcomes | beam.Map(lambda outcome: (outcome.status, outcome.count)), equal_to([("built", COUNT)]))
    counters = Counter()
    for item in pipeline.run().metrics().query()["counters"]:  # Each node has its own.
        counters[item.key.metric.name] += item.result
    assert files.digests(tmp_path) == reference[1]
    assert (counters["members"], counters["images_converted"], counters["files_assembled"]) == (COUNT + 1, COUNT, 44)


@pytest.mark.slow
@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_shard_made_of_slices_is_the_same_on_disk_and_gcs(reference, tmp_path, gcs, compression):
    options = OPTIONS | {"shards": 1, "compression": compression}
    beam_pipeline.build(reference[0], tmp_path, **options)
    beam_pipeline.build(reference[0], gcs, **options)
    assert len(files.manifest(tmp_path)["files"][0]["blocks"]) > 1
    assert files.digests(tmp_path) == files.digests(gcs)


def test_a_dry_run_in_a_users_pipeline_touches_nothing(reference, tmp_path):
    import apache_beam as beam
    from apache_beam.testing.util import assert_that, equal_to

    source = files.put(tmp_path / "in.tgz", gzip.compress(files.get(reference[0])))
    with beam.Pipeline("FnApiRunner", argv=[]) as pipeline:
        outcomes = pipeline | beam_pipeline.BuildDataset(source, tmp_path / "out", dry_run=True)
        assert_that(outcomes | beam.Map(lambda found: (found.status, found.count)), equal_to([("dry-run", COUNT)]))
    assert list(tmp_path.iterdir()) == [source]
