"""`BuildDataset` as one step among others in a user's pipeline."""

import time

import apache_beam as beam
import pytest
from apache_beam.testing.util import assert_that, equal_to

import beam_pipeline
from beam_pipeline import BuildDataset
from tests.support import files, graph, make

MEMBERS = make.in_class_folders(12, 3, size=(16, 16))


def new_pipeline():
    return beam.Pipeline("FnApiRunner", argv=list(graph.THREADS))


def fetch(name, folder):
    time.sleep(0.05)  # So that a build that does not wait would find only some of the images.
    return files.put(folder / name, MEMBERS[name])


def assert_outcome(outcomes, *expected):
    summary = outcomes | f"Summary {expected}" >> beam.Map(lambda found: (found.split, found.status, found.count))
    assert_that(summary, equal_to([expected]), label=f"Check {expected}")


@pytest.mark.slow
def test_two_builds_wait_for_the_step_that_makes_their_input(tmp_path):
    with new_pipeline() as pipeline:
        fetched = pipeline | beam.Create(MEMBERS) | beam.Keys() | beam.Map(fetch, tmp_path / "in")
        validation = fetched | BuildDataset(tmp_path / "in", tmp_path / "out", **graph.OPTIONS)
        few = fetched | BuildDataset(tmp_path / "in", tmp_path / "out", split="few", first=5)
        assert_outcome(validation, "validation", "built", 12)
        assert_outcome(few, "few", "built", 5)
    assert [beam_pipeline.verify(tmp_path / "out", split).sound for split in ("few", "validation")] == [True, True]
    assert not (tmp_path / "out/_work").exists()


@pytest.mark.slow
def test_it_waits_for_each_of_several_collections(tmp_path):
    with new_pipeline() as pipeline:
        halves = tuple(
            pipeline | f"Names {at}" >> beam.Create(list(MEMBERS)[at::2]) | f"{at}" >> beam.Map(fetch, tmp_path / "in")
            for at in range(2)
        )
        outcomes = halves | BuildDataset(tmp_path / "in", tmp_path / "out", **graph.OPTIONS)
        assert_outcome(outcomes, "validation", "built", 12)


@pytest.mark.slow
def test_one_build_follows_another_and_the_same_split_fits_twice(tmp_path):
    source = files.put(tmp_path / "in.tar", make.tar(MEMBERS))

    def list_two_of(outcome):
        names = [name for name, _ in files.examples(outcome.folder)]
        return files.put(tmp_path / "two.txt", "\n".join(names[:2]))

    with new_pipeline() as pipeline:
        selection = pipeline | BuildDataset(source, tmp_path / "all", **graph.OPTIONS) | beam.Map(list_two_of)
        two = selection | BuildDataset(source, tmp_path / "two", select=tmp_path / "two.txt", **graph.OPTIONS)
        assert_outcome(two, "validation", "built", 2)


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize("times", [[], [1, 100, 200]], ids=["empty", "in three windows"])
def test_it_runs_once_whatever_the_collection_holds(tmp_path, times, dry_run):
    source = files.put(tmp_path / "in.tar", make.tar(MEMBERS))
    with new_pipeline() as pipeline:
        stamped = pipeline | beam.Create(times) | beam.Map(lambda at: beam.window.TimestampedValue(at, at))
        windowed = stamped | beam.WindowInto(beam.window.FixedWindows(10))
        outcomes = windowed | BuildDataset(source, tmp_path / "out", dry_run=dry_run, **graph.OPTIONS)
        assert_outcome(outcomes, "validation", "dry-run" if dry_run else "built", 12)


def test_a_failure_before_it_keeps_it_from_starting(tmp_path):
    source = files.put(tmp_path / "in.tar", make.tar(MEMBERS))
    with pytest.raises(Exception, match="ZeroDivisionError"), new_pipeline() as pipeline:
        pipeline | beam.Create([1, 0]) | beam.Map(lambda x: 1 / x) | BuildDataset(source, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_its_failure_fails_the_pipeline_with_the_message(tmp_path):
    source = files.put(tmp_path / "in.tar", make.tar(MEMBERS | {"c1/bad.jpg": b"broken"}))
    with pytest.raises(Exception, match=r"c1/bad\.jpg: it is not an image") as caught, new_pipeline() as pipeline:
        pipeline | BuildDataset(source, tmp_path / "out", **graph.OPTIONS)
    assert "[imagenet-beam " not in str(caught.value)
