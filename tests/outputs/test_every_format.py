"""What holds for each format in the registry: its content, its checks, and its part in a dataset."""

import shutil
import sys
from dataclasses import replace

import pytest

import beam_pipeline
from beam_pipeline import StorageError, UsageError
from beam_pipeline.conversion import tasks
from beam_pipeline.dataset.splits import open_split
from beam_pipeline.outputs import registry
from beam_pipeline.outputs.format import Example
from beam_pipeline.report import findings, page
from beam_pipeline.report.markup import Html
from tests.support import files, graph, make, outputs, steps
from tests.support.outputs import EVERY_FORMAT, WITH_FILES

NAMES = [format.name for format in registry.FORMATS]
MEMBERS = make.in_class_folders(38, 4, size=(16, 16)) | {
    "c1/a.b.png": make.encoded(make.picture(1), "PNG"),
    "c2/grau é.jpeg": make.encoded(make.picture(2).convert("L")),
}
EXPECTED = [(name, int(name[1]), data) for name, data in sorted(MEMBERS.items())]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return files.put(tmp_path_factory.mktemp("source") / "in.tar", make.tar(MEMBERS))


@pytest.fixture(scope="module")
def built(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    graph.build(source, folder, write=EVERY_FORMAT, shards=2)
    return folder


@pytest.fixture
def split(built, tmp_path):
    return shutil.copytree(built, tmp_path / "out")


def paths_of(folder, name):
    """A format's last shard, and the files that describe every dataset in it."""
    last = outputs.shards(folder, name)[-1].removeprefix(f"{folder}/")
    format = registry.named(name)
    return [
        last,
        *(path for path in format.dataset_files if path not in format.optional_files and (folder / path).exists()),
    ]


@pytest.mark.parametrize("name", WITH_FILES)
def test_it_holds_the_images_and_labels_in_order(built, name):
    assert [example[:3] for example in outputs.read(built, name)] == EXPECTED


@pytest.mark.parametrize("name", NAMES)
def test_alone_it_has_the_bytes_that_it_has_among_the_others(source, built, tmp_path, name):
    """Alone, a format whose parts join has two tasks a shard, and among the others one."""
    steps.build(source, tmp_path, write=name)
    alone = {path: digest for path, digest in files.digests(tmp_path).items() if not path.startswith("meta/")}
    del alone["hashes/validation.tasks.jsonl"]  # It says where the parts of each format lie.
    assert alone and alone.items() < files.digests(built).items()
    assert beam_pipeline.verify(tmp_path).sound


def test_each_image_is_fetched_once(source, tmp_path, monkeypatch):
    fetched, fetch = [], tasks.fetch
    monkeypatch.setattr(tasks, "fetch", lambda members: fetched.extend(x.name for x in members) or fetch(members))
    steps.build(source, tmp_path, write=EVERY_FORMAT)
    assert sorted(fetched) == sorted(MEMBERS)


@pytest.mark.parametrize("name", NAMES)
def test_damage_anywhere_names_its_file(split, name):
    for path in paths_of(split, name):
        data = files.get(split / path)
        flipped = [data[:at] + bytes([data[at] ^ 16]) + data[at + 1 :] for at in (0, len(data) // 2, len(data) - 1)]
        for damaged in (*flipped, data[:-1], data + b"\0", None):
            files.delete(split / path) if damaged is None else files.put(split / path, damaged)
            (problem,) = beam_pipeline.verify(split).problems
            assert problem.startswith(f"{split / path}: ")
        files.put(split / path, data)


@pytest.mark.parametrize("name", NAMES)
def test_the_same_command_repairs_damage(source, tmp_path, name):
    steps.build(source, tmp_path, write=name)
    clean = files.digests(tmp_path)
    shard, *of_the_dataset = paths_of(tmp_path, name)
    files.flip(tmp_path / shard, 700)
    assert steps.build(source, tmp_path, write=name).status == "built"
    for path in of_the_dataset:
        files.flip(tmp_path / path, 1)
        assert (
            f"Wrote {tmp_path / path} again, to match the manifests." in steps.build(source, tmp_path, write=name).notes
        )
    assert files.digests(tmp_path) == clean


@pytest.mark.parametrize("name", WITH_FILES)
@pytest.mark.parametrize("change", [{"label": 0}, {"name": "other.jpg"}])
def test_a_writer_that_departs_from_the_index_publishes_nothing(source, tmp_path, monkeypatch, name, change):
    monkeypatch.setattr(tasks, "Example", lambda *fields: replace(Example(*fields), **change))
    with pytest.raises(StorageError, match=r"the index (gives|puts there)"):
        steps.build(source, tmp_path, write=name, first=12, shards=1)
    assert files.published(tmp_path) == {}


@pytest.mark.parametrize("name", NAMES)
def test_a_build_that_stopped_resumes(source, built, tmp_path, name):
    steps.Stepper(source, tmp_path, write=name).through("ConvertImages").end()
    assert steps.build(source, tmp_path, write=name).reused == len(MEMBERS)
    assert all(files.get(tmp_path / path) == files.get(built / path) for path in paths_of(built, name))


def test_skipped_images_leave_no_gap_and_may_empty_a_shard(tmp_path):
    good = make.in_class_folders(4, 2)
    source = files.put(tmp_path / "in.tar", make.tar(good | {f"c1/bad{number}.jpg": b"broken" for number in range(4)}))
    steps.build(source, output := tmp_path / "out", write=EVERY_FORMAT, on_bad_image="skip", shards=3)
    for name in WITH_FILES:
        assert [example.name for example in outputs.read(output, name)] == sorted(good), name
    assert beam_pipeline.verify(output).sound


def test_an_unlabelled_split_has_minus_one(source, tmp_path):
    steps.build(source, tmp_path, write=EVERY_FORMAT, labels_from="none")
    assert {example.label for name in WITH_FILES for example in outputs.read(tmp_path, name)} == {-1}


@pytest.mark.parametrize("name", WITH_FILES)
def test_the_report_shows_it(source, tmp_path, name):
    steps.build(source, tmp_path, write=name, first=24)
    split = open_split(tmp_path)
    found = findings.gather(split)
    assert [(sample.name, sample.label) for sample in found.samples] == [item[:2] for item in EXPECTED[:24]]
    verdict = beam_pipeline.verify(tmp_path)
    html = page.render([findings.SplitShown(split.manifest, verdict, found)], Html(""), "")
    assert html.count("data:image/jpeg") == 24 and f">{name}<" in html and paths_of(tmp_path, name)[0][:12] in html
    files.put(outputs.shards(tmp_path, name)[0], bytes(len(files.get(outputs.shards(tmp_path, name)[0]))))
    assert [sample.jpeg is None for sample in findings.gather(split).samples] == [True] * 12 + [
        name == "imagefolder"
    ] * 12


def test_the_files_of_a_format_go_when_it_is_no_longer_written(source, split):
    steps.build(source, split, write="binary", overwrite=True)
    assert [path.partition("/")[0] for path in files.listing(split)] == ["binary", "hashes", "hashes", "meta", "meta"]


def test_an_output_inside_the_input_does_not_change_it(tmp_path):
    for name, data in MEMBERS.items():
        files.put(tmp_path / name, data)
    assert steps.build(tmp_path, tmp_path / "out", write=EVERY_FORMAT).count == len(MEMBERS)
    assert steps.build(tmp_path, tmp_path / "out", write=EVERY_FORMAT).status == "unchanged"


def test_a_dry_run_estimates_each_size(tmp_path):
    source = files.put(tmp_path / "in.tar", make.tar(make.in_class_folders(40, 2, size=(400, 300))))
    sizes = [
        {item.kind: item.size for item in steps.build(source, tmp_path / "out", write=EVERY_FORMAT, **flag).outputs}
        for flag in ({"dry_run": True}, {})
    ]
    for kind, estimate in sizes[0].items():
        assert estimate == pytest.approx(sizes[1][kind], rel=0.15 if kind == "array-record" else 0.02), kind


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"write": "parquet", "split": "val-a"}, "Hugging Face opens no split named 'all' or with a hyphen"),
        ({"write": "parquet", "split": "ALL"}, "It ignores the case of 'all'"),
        ({"write": "parquet", "split": "val..a"}, "takes a dot only between two words"),
        ({"write": "tfds", "split": "val.a"}, "TFDS opens no split named 'all' or with a dot"),
        ({"write": "array-record", "split": "all"}, "Choose another name for --write array-record"),
        ({"write": "tfds,tfrecord", "shards": 1, "shard_name": "tfds"}, "is the folder of --write tfds"),
        ({"write": "wds"}, "--write takes any of array-record, binary, edm2, imagefolder, npy, npz, parquet, tfds,"),
    ],
)
def test_names_that_a_reader_would_refuse_are_refused_at_once(options, words):
    with pytest.raises(UsageError, match=words):
        steps.build("in", "out", **options)


def test_array_record_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "array_record.python", None)
    with pytest.raises(UsageError, match="pip install array-record"):
        steps.build("in", "out", write="array-record")


def test_parquet_has_a_card_that_names_no_input_and_that_a_user_may_take_over(tmp_path):
    source = files.put(tmp_path / "secret.tar", make.tar({"<b>|a/1.jpg": make.jpeg(), "c/2.jpg": make.jpeg(1)}))
    steps.build(source, tmp_path / "out", write="parquet")
    card = (path := tmp_path / "out/parquet/README.md").read_text()
    assert "- image-classification" in card and "| validation | 2 |" in card and "&#60;b&#62;&#124;a, c" in card
    assert "secret" not in card
    mine = "".join(line for line in card.splitlines(keepends=True) if "Delete this line" not in line) + "Mine.\n"
    path.write_text(mine)
    steps.build(source, tmp_path / "out", write="parquet", force=True)
    assert path.read_text() == mine and beam_pipeline.verify(tmp_path / "out").sound


@pytest.mark.parametrize("name", [name for name in NAMES if name not in WITH_FILES])
def test_the_report_shows_the_recipes_pixels(source, tmp_path, name):
    steps.build(source, tmp_path, write=name, first=24)
    samples = findings.gather(open_split(tmp_path)).samples
    assert [(x.name, x.label, x.jpeg is not None) for x in samples] == [(*item[:2], True) for item in EXPECTED[:24]]
