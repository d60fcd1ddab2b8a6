"""The graph has one shape on every runner, and any of its pieces may run again or go missing."""

import re

import apache_beam as beam
import pytest

import beam_pipeline
from beam_pipeline import DataError, RunnerError
from beam_pipeline.channel import Channel
from beam_pipeline.pipeline import execution
from beam_pipeline.pipeline.graph import GRAPH, HASHING_GRAPH
from beam_pipeline.pipeline.transforms import RunGraph
from beam_pipeline.request import dataset_settings
from beam_pipeline.stages.check_published import CHECK_PUBLISHED
from beam_pipeline.stages.convert_images import CONVERT_IMAGES
from beam_pipeline.stages.each_split import Overtaken
from tests.support import files, make, steps
from tests.support.servers import REPOSITORY
from tests.support.steps import STAGES, Stepper


@pytest.fixture
def source(tmp_path):
    return files.put(tmp_path / "in.tar", make.labelled_tar(20, (16, 16)))


def transforms_of(channel):
    pipeline = beam.Pipeline("FnApiRunner", argv=[])
    pipeline | "G" >> RunGraph(dataset_settings({"input": "in", "output": "out"}), channel)
    return list(pipeline.to_runner_api().components.transforms.values())


def test_only_spread_differs_by_runner_and_nothing_has_a_side_input():
    here, on_a_cluster = transforms_of(Channel("folder", local=True)), transforms_of(Channel())
    assert {len(transform.inputs) for transform in here + on_a_cluster} == {0, 1}
    names, names_there = (
        {x.unique_name for x in found if "/Spread/" not in x.unique_name} for found in (here, on_a_cluster)
    )
    assert names == names_there
    assert {f"G/{stage}" for stage in [*STAGES, "CleanUp"]} <= names
    assert {f"G/AssembleFiles/{output}" for output in ("binary", "tfrecord", "index")} <= names


def test_the_tree_and_the_manual_name_every_stage():
    names = [*STAGES, GRAPH.last.name]
    modules = {path.stem for path in (REPOSITORY / "beam_pipeline/stages").glob("[a-z]*.py")}
    modules -= {"edges", "stage", "each_split", "jobs"}  # What the stages are made of.
    assert {module.title().replace("_", "") for module in modules} == {*names, HASHING_GRAPH.stages[0].name}
    picture = (REPOSITORY / "docs/architecture.md").read_text().split("```")[1]
    assert re.findall(r"[│║] +(\w+) +[│║]", picture) == names


@pytest.mark.parametrize("stage", STAGES[1:])
def test_a_stage_may_run_again_after_the_build_has_ended(source, tmp_path, stage):
    """As when a runner recomputes what a dead worker held, and all that follows from it."""
    stepper = Stepper(source, output := tmp_path / "out").through(STAGES[STAGES.index(stage) - 1])
    edge = stepper.edge
    first, clean = stepper.finish(), files.digests(output)
    for again in GRAPH.stages[STAGES.index(stage) :]:
        edge = execution.run_stage(again, edge)
    second = execution.finish(GRAPH.last, edge)
    assert (second.status, second.outputs) == ("built", first.outputs)
    assert files.digests(output) == clean


def check_published(stepper):
    """What the stage's `gather` is given."""
    header, jobs = execution.make_jobs(CHECK_PUBLISHED, stepper.through("ResolveInputs").edge)
    return [header, *(execution.work(CHECK_PUBLISHED, job)[0] for job in jobs)]


def test_late_news_of_damage_leaves_the_repaired_split_alone(source, tmp_path):
    steps.build(source, output := tmp_path / "out")
    files.flip(output / "validation-00000-of-00002", 100)
    stepper = Stepper(source, output)
    delivered = check_published(stepper)
    assert stepper.finish().status == "built"
    assert execution.gather(CHECK_PUBLISHED, delivered).splits[0].outcome.count == 20
    assert beam_pipeline.verify(output).sound
    assert not (output / "_work").exists()


def test_a_late_claim_does_not_take_the_split_from_a_newer_build(source, tmp_path):
    older = Stepper(source, tmp_path / "out", overwrite=True)
    delivered = check_published(older)
    older.finish()
    newer = Stepper(source, tmp_path / "out", first=3, overwrite=True).through("ConvertImages")
    execution.gather(CHECK_PUBLISHED, delivered)
    assert newer.finish().count == 3


@pytest.mark.parametrize("times", [0, 2])
def test_a_lost_or_doubled_header_is_an_error(source, tmp_path, times):
    header, jobs = execution.make_jobs(CONVERT_IMAGES, Stepper(source, tmp_path / "out").through("JoinLabels").edge)
    results = [execution.work(CONVERT_IMAGES, job)[0] for job in jobs]
    with pytest.raises(RunnerError, match=f"the input of ConvertImages {times} times"):
        execution.gather(CONVERT_IMAGES, [*[header] * times, *results])


@pytest.mark.parametrize("holdout", [None, "test=0.3"])
def test_a_header_that_is_made_again_after_the_end_may_not_fit_the_results(source, tmp_path, holdout):
    """A runner keeps the results of live workers, and computes the header of a dead one again."""
    stepper = Stepper(source, tmp_path / "out", holdout=holdout).through("JoinLabels")
    header, jobs = execution.make_jobs(CONVERT_IMAGES, stepper.edge)
    results = [execution.work(CONVERT_IMAGES, job)[0] for job in jobs]
    count = stepper.finish().count
    for edge in (header.edge, stepper.edge):
        dataset = execution.gather(CONVERT_IMAGES, [execution.Header(edge, 0), *results])
        assert sum(split.outcome.count for split in dataset.splits) == count


def test_jobs_that_a_twin_overtakes_end_in_its_split(source, tmp_path):
    slow = Stepper(source, tmp_path / "out").through("JoinLabels")
    header, jobs = execution.make_jobs(CONVERT_IMAGES, slow.edge)
    steps.build(source, tmp_path / "out")
    results = [execution.work(CONVERT_IMAGES, job)[0] for job in jobs]
    assert {type(item.result[1]) for item in results} == {Overtaken}
    assert execution.gather(CONVERT_IMAGES, [*results, header]).splits[0].outcome.count == 20


def test_jobs_that_another_build_overtakes_end_in_a_refusal(source, tmp_path):
    slow = Stepper(source, tmp_path / "out").through("JoinLabels")
    header, jobs = execution.make_jobs(CONVERT_IMAGES, slow.edge)
    other = Stepper(source, tmp_path / "out", first=3, overwrite=True).through("JoinLabels")
    results = [execution.work(CONVERT_IMAGES, job)[0] for job in jobs]
    with pytest.raises(DataError, match=r"Another build of validation .* --first was 3"):
        execution.gather(CONVERT_IMAGES, [*results, header])
    assert other.finish().count == 3


def test_a_worker_with_other_decoders_is_refused(source, tmp_path, monkeypatch):
    stepper = Stepper(source, tmp_path / "out").through("JoinLabels")
    monkeypatch.setattr("simplejpeg.__version__", "0.1")
    with pytest.raises(RunnerError, match=r"The workers have different decoders: .*'simplejpeg': '0\.1'"):
        stepper.finish()
    assert files.published(tmp_path / "out") == {}
