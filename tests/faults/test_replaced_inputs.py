"""Nothing that was made from other input, or by other code, passes for the right output."""

import gzip
import os
import shutil

import pytest

import beam_pipeline
from beam_pipeline import DataError, StorageError
from beam_pipeline.base import serial
from tests.support import files, graph, make, steps
from tests.support.servers import REPOSITORY

MANIFEST = "meta/validation.manifest.json"


def same_sized(first_seed):
    """Every image has 4,096 bytes, so that two sets differ in their content alone."""
    return {name: data.ljust(4096, b"\0") for name, data in make.in_class_folders(first_seed=first_seed).items()}


OLD, NEW = same_sized(0), same_sized(100)
PACKINGS = {
    "tar": lambda members: {"in": make.tar(members)},
    "tar.gz": lambda members: {"in": gzip.compress(make.tar(members), 0, mtime=0)},
    "folder": lambda members: {f"in/{name}": data for name, data in members.items()},
}


def put(folder, members, packing="tar"):
    """Moves new files over the input, with the same size and modification time."""
    for name, data in PACKINGS[packing](members).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        os.utime(files.put(folder / "new", data), ns=(10**18, 10**18))
        os.replace(folder / "new", folder / name)
    return folder / "in"


@pytest.fixture(scope="module")
def new_bytes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("new")
    graph.build(put(folder, NEW), folder / "out")
    return files.digests(folder / "out")


@pytest.mark.slow
@pytest.mark.parametrize("packing", PACKINGS)
def test_work_is_not_reused_across_a_replaced_file(tmp_path, output, new_bytes, packing):
    graph.interrupt("build", put(tmp_path, OLD, packing), output)
    assert graph.build(put(tmp_path, NEW, packing), output).reused == 0
    assert files.digests(output) == new_bytes


def test_nor_where_the_sample_misses_the_change(tmp_path, output, new_bytes, monkeypatch):
    monkeypatch.setattr("beam_pipeline.sources.inputs._sample", lambda *_: "the same")
    steps.Stepper(put(tmp_path, OLD), output, shards=8).through("ConvertImages")
    assert graph.build(put(tmp_path, NEW), output).reused == 0
    assert files.digests(output) == new_bytes


@pytest.mark.parametrize("packing", ["tar", "folder"])
def test_a_file_that_is_replaced_during_the_run(tmp_path, output, packing):
    stepper = steps.Stepper(put(tmp_path, OLD, packing), output).through("JoinLabels")
    put(tmp_path, NEW, packing)
    with pytest.raises(DataError, match="changed during the run"):
        stepper.finish()


def test_a_file_that_is_written_over_or_linked_during_the_run(tmp_path, output, new_bytes):
    stepper = steps.Stepper(source := put(tmp_path, OLD), output, shards=8).through("JoinLabels")
    os.utime(files.put(source, make.tar(NEW)), ns=(10**18, 10**18))  # As `cp -p` does.
    with pytest.raises(StorageError, match="was touched during the run"):
        stepper.finish()
    graph.build(source, output)
    assert files.digests(output) == new_bytes


def test_a_run_on_replaced_input_gives_way_to_the_one_on_the_new(tmp_path, output, new_bytes):
    old = steps.Stepper(put(tmp_path, OLD), output, shards=8).through("VerifyOutputs")
    new = steps.Stepper(put(tmp_path, NEW), output, shards=8).through("CheckPublished")
    with pytest.raises(DataError, match="Another build"):
        old.finish()
    new.finish()
    assert files.digests(output) == new_bytes


@pytest.mark.slow
@pytest.mark.parametrize("packing", PACKINGS)
def test_a_finished_split_notices_other_content(tmp_path, output, new_bytes, packing):
    source = put(tmp_path, OLD, packing)
    graph.build(source, output)
    assert graph.build(put(tmp_path, OLD, packing), output).status == "unchanged"  # As after a restore.
    put(tmp_path, NEW, packing)
    with pytest.raises(DataError, match=r"input 1, .*/in .* has other content .* Pass --overwrite"):
        graph.build(source, output)
    assert graph.build(source, output, overwrite=True).status == "built"
    assert files.digests(output) == new_bytes


@pytest.mark.slow
def test_rebuild_makes_a_new_version_of_other_content(tmp_path, output, new_bytes):
    first = graph.rebuild(put(tmp_path, OLD), output)
    second = graph.rebuild(put(tmp_path, NEW), output)
    assert (second.status, second.folder) == ("built", f"{first.folder}-1")
    assert files.digests(beam_pipeline.verify(output).folder) == new_bytes
    assert beam_pipeline.verify(first.folder).sound
    assert graph.rebuild(tmp_path / "in", output).status == "unchanged"


@pytest.mark.slow
@pytest.mark.parametrize("run", [graph.build, graph.rebuild])
def test_force_builds_what_is_up_to_date(tmp_path, output, new_bytes, run):
    run(put(tmp_path, NEW), output)
    forced = run(tmp_path / "in", output, force=True)
    assert (forced.status, files.digests(beam_pipeline.verify(output).folder)) == ("built", new_bytes)
    again = run(tmp_path / "in", output)
    assert (again.status, again.folder) == ("unchanged", forced.folder)


@pytest.mark.slow
def test_force_keeps_the_old_split_until_the_new_one_is_checked(source, output):
    graph.build(source, output)
    forced = steps.Stepper(source, output, shards=8, force=True).through("VerifyOutputs")
    meanwhile = graph.build(source, output)
    assert meanwhile.status == "unchanged" and "holds the work of another build" in meanwhile.notes[-1]
    assert (forced.finish().status, files.manifest(output)["edition"]) == ("built", 1)
    assert not (output / "_work").exists()


@pytest.fixture
def other_code(tmp_path):
    """A copy of the package that writes other pixels."""
    package = tmp_path / "other/beam_pipeline"
    shutil.copytree(REPOSITORY / "beam_pipeline", package)
    maker = package / "conversion/image.py"
    text = maker.read_text()
    assert "write_tensor(settings.recipe, crop," in text
    maker.write_text(text.replace("write_tensor(settings.recipe, crop,", "write_tensor(settings.recipe, crop ^ 1,"))
    return package.parent


@pytest.mark.slow
def test_work_is_tied_to_the_code_that_made_it(source, output, clean, other_code):
    graph.interrupt("build", source, output, cwd=other_code)
    assert graph.build(source, output).reused == 0
    assert files.digests(output) == clean


def as_revision_1(folder, **changes):
    """Rewrites the manifest as the first release wrote it."""
    plain = files.manifest(folder) | changes
    for key in ("checksum", "output_revision", "content_samples", "edition", "input_stamps", "plan_digest"):
        del plain[key]
    files.put(f"{folder}/{MANIFEST}", serial.seal(plain))


@pytest.mark.slow
@pytest.mark.parametrize("run", [graph.build, graph.rebuild])
def test_a_finished_split_outlives_an_upgrade(source, output, run):
    as_revision_1(run(source, output).folder)
    assert run(source, output).status == "unchanged"
    assert beam_pipeline.verify(output).sound


@pytest.mark.parametrize("name", [".DS_Store", "c1/._001.jpg", "__MACOSX/c1/._001.jpg", "c2/Thumbs.db", "desktop.ini"])
def test_what_browsing_leaves_does_not_count(tmp_path, output, name):
    source = put(tmp_path, OLD, "folder")
    stepper = steps.Stepper(source, output, shards=8).through("CheckPublished")
    files.put(source / name, "at first")
    stepper.finish()
    files.put(source / name, "and then something else")
    assert graph.build(source, output).status == "unchanged"


@pytest.mark.slow
def test_a_new_list_does_count(tmp_path, output):
    graph.build(put(tmp_path, OLD, "folder"), output)
    files.put(tmp_path / "in/labels.txt", make.label_list(make.labels_for(OLD)))
    with pytest.raises(DataError, match="built differently"):
        graph.build(tmp_path / "in", output)
