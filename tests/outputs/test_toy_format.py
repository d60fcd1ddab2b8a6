"""A new output format is one definition and one line in the registry. The pipeline does the rest for it."""

import base64
import json
from contextlib import contextmanager
from dataclasses import replace

import pytest

import beam_pipeline
from beam_pipeline import DataError, RunnerError, StorageError, storage
from beam_pipeline.base.checksums import crc32c
from beam_pipeline.outputs import registry
from beam_pipeline.outputs.format import Fault, OutputFormat
from tests.support import files, graph, make, steps

# The toy: shards with one JSON line an example, and a side file with the class names.


def line_of(example):
    return json.dumps([example.name, example.label, base64.b64encode(example.image.data).decode()]) + "\n"


@contextmanager
def write_part(settings, schema, write):
    def write_lines(batch):
        write("".join(map(line_of, batch.examples)).encode())

    yield write_lines


def read_back(manifest, region):
    (block,) = region.blocks
    data = storage.store(region.url).read(region.url, block.offset, block.size)
    if crc32c(data) != block.crc32c:
        yield Fault(region.url, "its lines fail their checksum", block.first, block.count)
        return
    for row, line in zip(region.rows, data.splitlines(), strict=False):
        if json.loads(line)[:2] != [row.name, row.label]:
            yield Fault(region.url, "a line is not the index's", row.position, 1)


LINES = OutputFormat(
    name="lines",
    kind="lines",
    path=lambda settings, shard, shards: f"lines/{settings.split}-{shard}.jsonl",
    estimate_size=lambda settings, count, image_bytes: image_bytes * 4 // 3,
    write_part=write_part,
    read_back=read_back,
    needs_files=True,
    is_sharded=True,
    side_files=lambda manifest, labels: {
        f"lines/{manifest.split}.classes": " ".join(x.name for x in manifest.classes).encode()
    },
)


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(registry, "FORMATS", [*registry.FORMATS, LINES])


MEMBERS = make.in_class_folders(64, 4, size=(16, 16))
OPTIONS = {"write": "lines", "shards": 2}
SHARDS, SIDE_FILE = ["lines/validation-0.jsonl", "lines/validation-1.jsonl"], "lines/validation.classes"


@pytest.fixture
def source(tmp_path):
    return files.put(tmp_path / "in.tar", make.tar(MEMBERS))


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


def stored_in(folder):
    lines = [json.loads(line) for shard in SHARDS for line in files.get(f"{folder}/{shard}").splitlines()]
    return [(name, label, base64.b64decode(image)) for name, label, image in lines]


def expected_of(members):
    return [(name, int(name[1]), data) for name, data in sorted(members.items())]


def test_it_is_built_verified_and_left_alone(source, place):
    outcome = graph.build(source, output := f"{place}/out", **OPTIONS)
    # The side files are its own, and the two files of hashes.
    assert [(item.kind, item.files) for item in outcome.outputs] == [("lines", 2), ("index", 1), ("side", 3)]
    assert stored_in(output) == expected_of(MEMBERS)
    assert files.get(f"{output}/{SIDE_FILE}") == b"c0 c1 c2 c3"
    assert beam_pipeline.verify(output).sound
    assert graph.build(source, output, **OPTIONS).status == "unchanged"


def test_it_changes_nothing_in_the_formats_beside_it(source, output, tmp_path):
    graph.build(source, output, write="lines,binary,tfrecord", shards=2)
    steps.build(source, tmp_path / "without")
    assert files.without_hashes(tmp_path / "without").items() < files.digests(output).items()
    assert stored_in(output) == expected_of(MEMBERS)


def test_a_build_that_failed_resumes(source, output, monkeypatch):
    def fail_in_the_last_task(example, sound=line_of):
        if example.name == max(MEMBERS):
            raise StorageError("The disk failed.")
        return sound(example)

    with monkeypatch.context() as patch, pytest.raises(StorageError, match="The disk failed"):
        patch.setitem(globals(), "line_of", fail_in_the_last_task)
        patch.setattr("beam_pipeline.pipeline.transforms._JOBS_PER_CORE", 1)
        graph.build(source, output, graph.ONE_WORKER, **OPTIONS)
    assert files.published(output) == {}
    assert graph.build(source, output, **OPTIONS).reused == 48
    assert stored_in(output) == expected_of(MEMBERS)


@pytest.mark.parametrize(
    ("path", "words"),
    [(SHARDS[1], "its lines fail their checksum. This affects examples 32 to 47"), (SIDE_FILE, "bytes 0 to 10 fail")],
)
def test_damage_is_found_and_repaired(source, output, path, words):
    steps.build(source, output, **OPTIONS)
    clean = files.digests(output)
    files.flip(output / path, 5)
    (problem,) = beam_pipeline.verify(output).problems
    assert problem.startswith(f"{output / path}: {words}")
    assert graph.build(source, output, **OPTIONS).status == "built"
    assert files.digests(output) == clean


def test_wrong_labels_are_never_published(source, output, monkeypatch):
    monkeypatch.setitem(globals(), "line_of", lambda example, sound=line_of: sound(replace(example, label=0)))
    with pytest.raises(StorageError, match="a line is not the index's"):
        steps.build(source, output, **OPTIONS)
    assert files.published(output) == {}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"side_files": lambda manifest, labels: {"info.json": b"{}"}}, "it lists the path 'info.json'"),
        ({"path": lambda settings, shard, shards: f"lines/../{shard}"}, "it lists the path 'lines/../0'"),
        ({"path": lambda settings, shard, shards: "lines/all"}, "it lists a path twice"),
    ],
)
def test_paths_that_no_reader_takes_are_never_published(source, output, monkeypatch, change, words):
    monkeypatch.setattr(registry, "FORMATS", [replace(LINES, **change)])
    with pytest.raises(RunnerError, match=f"--write lines would give a manifest that nothing can read: {words}"):
        steps.build(source, output, **OPTIONS)
    assert files.published(output) == {}


def test_a_skipped_image_leaves_no_gap(tmp_path, output):
    source = files.put(tmp_path / "in.tar", make.tar(MEMBERS | {"c1/bad.jpg": b"broken"}))
    assert steps.build(source, output, on_bad_image="skip", **OPTIONS).skipped == {"bad-image": 1}
    assert stored_in(output) == expected_of(MEMBERS)


def test_its_files_go_with_the_split(source, output):
    steps.build(source, output, **OPTIONS)
    steps.build(source, output, overwrite=True)
    assert not [path for path in files.listing(output) if path.startswith("lines/")]


def test_a_dry_run_and_the_notes_know_it(source, output):
    outcome = steps.build(source, output, dry_run=True, compression="gzip", **OPTIONS)
    assert [(item.path, item.files) for item in outcome.outputs] == [(SHARDS[0], 2)]
    assert "Note: --compression has no effect without --write tfrecord." in outcome.notes
    assert not any("--shards" in note for note in outcome.notes)


def test_parts_that_cannot_be_joined_are_whole_shards(source, output, monkeypatch):
    monkeypatch.setattr(registry, "FORMATS", [replace(LINES, can_join_parts=False)])
    steps.build(source, output, **OPTIONS)
    assert [len(file["blocks"]) for file in files.manifest(output)["files"][:2]] == [1, 1]
    assert stored_in(output) == expected_of(MEMBERS)


def test_a_release_without_it_refuses_to_vouch_for_its_files(source, output, monkeypatch):
    steps.build(source, output, **OPTIONS)
    monkeypatch.setattr(registry, "FORMATS", registry.FORMATS[:-1])
    with pytest.raises(DataError, match=r"the kind 'lines', which this release cannot check. Upgrade"):
        beam_pipeline.verify(output)
