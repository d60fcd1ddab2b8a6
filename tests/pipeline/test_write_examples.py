"""`WriteExamples`: a user's PCollection of dicts becomes a split, with the guarantees of a build."""

import pickle
import random
import re
import subprocess
import sys
import time
from pathlib import Path

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.pipeline import PipelineVisitor
from apache_beam.testing.test_stream import TestStream as Stream

import beam_pipeline
from beam_pipeline import DataError, UsageError, WriteExamples
from beam_pipeline.dataset import workspace
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.pipeline import execution, staged_build, write_examples
from beam_pipeline.pipeline.graph import GRAPH
from beam_pipeline.readers import ShardDataset
from beam_pipeline.staging import elements, packs
from tests.support import files, graph, make, outputs, steps
from tests.support.servers import REPOSITORY

CLASSES = ["zebra", "ant", "moth", "cat", "bee"]
OPTIONS = {"recipe": make.SMALL, "shards": 2}


def example(number, **more):
    """No example has the label 0 or 4."""
    return {"name": f"{number:02d}.jpg", "image": make.jpeg(number, (16, 16)), "label": 1 + number % 3} | more


def some(count=12, first=0, **more):
    return [example(number, **more) for number in range(first, first + count)]


def pairs(given):
    return [(item["name"], item["label"]) for item in given]


def new_pipeline(*arguments):
    return beam.Pipeline("FnApiRunner", argv=list(arguments))


def keep_outcome(outcome, path):
    path.write_bytes(pickle.dumps(outcome))


@pytest.fixture
def in_beam(tmp_path):
    """Runs a pipeline that writes these elements, and returns its outcome."""

    def run(given, output, *arguments, **options):
        with new_pipeline(*arguments) as pipeline:
            outcomes = pipeline | beam.Create(given) | WriteExamples(output, **OPTIONS | options)
            outcomes | beam.Map(keep_outcome, tmp_path / "outcome")
        return pickle.loads((tmp_path / "outcome").read_bytes())

    return run


def write(given, output, classes=None, **options):
    """The transform's own steps, one after the other without Beam's seconds of start-up."""
    build = staged_build.from_keywords(output, classes, OPTIONS | options)
    folder, began = build.space.new_staging_folder(), time.time_ns()
    writer = packs.PackWriter(folder)
    written = [pack for item in given for pack in writer.add(elements.checked(item, build.reserved_names))]
    edge = staged_build.first_edge(build, folder, [*written, *writer.flush()])
    for stage in (*write_examples._BEFORE_LISTING, staged_build.TAKE_LISTING, *write_examples._AFTER_LISTING):
        edge = execution.run_stage(stage, edge)
    return staged_build.delete_staged(execution.finish(GRAPH.last, edge), build, folder, began)


def all_bytes(folder):
    """Manifests too, and any work that is left."""
    return {path: files.get(f"{folder}/{path}") for path in files.listing(folder)}


def test_a_filtered_collection_becomes_a_split_that_real_readers_open(tmp_path):
    import pyarrow.parquet as pq

    given, output = [example(number, id=f"{number:03d}") for number in range(12)], tmp_path / "out"
    with new_pipeline() as pipeline:
        kept = pipeline | beam.Create(given) | beam.Filter(lambda item: item["label"] != 2)
        kept | WriteExamples(output, write="parquet,tfrecord", classes=CLASSES, **OPTIONS)
    wanted = [item for item in given if item["label"] != 2]
    rows = pq.read_table(output / "parquet/data").to_pylist()
    assert [(x["image"]["path"], x["image"]["bytes"], x["label"], x["id"]) for x in rows] == [
        tuple(item.values()) for item in wanted
    ]
    dataset = ShardDataset(output)
    assert (dataset.classes, list(dataset.targets)) == (CLASSES, [item["label"] for item in wanted])
    assert beam_pipeline.verify(output).sound
    assert not (output / "_work").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments", [graph.THREADS, graph.PROCESSES, ("--direct_runner_bundle_repeat=1",)], ids=lambda x: x[0]
)
def test_order_workers_and_repeated_bundles_change_no_byte(tmp_path, in_beam, arguments):
    options = {"write": outputs.EVERY_FORMAT, "classes": CLASSES, "split": "train", "recipe": {"size": 8, "resize": 8}}
    given = some(20, weight=0.5, tag="a")
    write(given, tmp_path / "plain", **options)
    with_other_key_order = [dict(reversed(item.items())) for item in random.Random(0).sample(given, len(given))]
    assert in_beam(with_other_key_order, tmp_path / "out", *arguments, **options).status == "built"
    assert all_bytes(tmp_path / "out") == all_bytes(tmp_path / "plain")


def test_the_size_of_packs_changes_no_byte(tmp_path, monkeypatch):
    write(some(), tmp_path / "one")
    monkeypatch.setattr(packs, "_PACK_BYTES", 1500)
    write(some()[::-1], tmp_path / "many")
    assert all_bytes(tmp_path / "one") == all_bytes(tmp_path / "many")


def test_the_shards_and_the_binary_are_those_of_a_build(tmp_path):
    given = some()
    members = {item["name"]: item["image"] for item in given} | {"labels.txt": make.label_list(pairs(given))}
    class_file = files.put(tmp_path / "classes.txt", "\n".join(CLASSES))
    steps.build(
        files.put(tmp_path / "in.tar", make.tar(members)), tmp_path / "built", classes=class_file, numbering="zero"
    )
    write(given, tmp_path / "written", classes=class_file)
    assert files.digests(tmp_path / "written") == files.digests(tmp_path / "built")


@pytest.mark.slow
@pytest.mark.parametrize("store", ["gcs", "s3"])
def test_a_bucket_gets_the_same_bytes(tmp_path, request, in_beam, store):
    output = f"{request.getfixturevalue(store)}/out"
    write(some(), tmp_path / "disk", classes=CLASSES)
    in_beam(some(), output, *graph.THREADS, classes=CLASSES)
    assert all_bytes(output) == all_bytes(tmp_path / "disk")


def test_the_same_elements_leave_the_split_unchanged(tmp_path, in_beam):
    first = write(some(), tmp_path / "out")
    again = in_beam(some()[::-1], tmp_path / "out")
    assert (first.status, again.status, again.fingerprint) == ("built", "unchanged", first.fingerprint)
    assert not (tmp_path / "out/_work").exists()


@pytest.mark.parametrize("change", [{"name": "other.jpg"}, {"image": make.jpeg(99)}, {"label": 2}, {"tag": "b"}])
def test_other_elements_need_overwrite(tmp_path, change):
    write(some(tag="a"), tmp_path)
    changed = [example(0, tag="a") | change, *some(11, first=1, tag="a")]
    with pytest.raises(DataError, match=r"built differently: input 1 was the PCollection \(12 elements.*--overwrite"):
        write(changed, tmp_path)
    assert write(changed, tmp_path, overwrite=True).status == "built"
    assert files.examples(tmp_path) == sorted(pairs(changed))
    assert not (tmp_path / "_work").exists()


def test_other_class_names_need_overwrite(tmp_path):
    write(some(), tmp_path, classes=CLASSES)
    with pytest.raises(DataError, match="built differently"):
        write(some(), tmp_path, classes=[*CLASSES, "wasp"])


def test_a_damaged_split_is_built_again(tmp_path):
    write(some(), tmp_path)
    intact = all_bytes(tmp_path)
    files.flip(tmp_path / "validation-00000-of-00002", 100)
    assert write(some(), tmp_path).status == "built"
    assert all_bytes(tmp_path) == intact


def test_what_a_killed_run_has_staged_is_not_taken_in_and_is_deleted(tmp_path):
    writer = packs.PackWriter(Workspace(str(tmp_path), "validation", "").new_staging_folder())
    writer.add(elements.checked(example(50), ()))
    writer.flush()
    write(some(), tmp_path)
    assert files.examples(tmp_path) == pairs(some())
    assert not (tmp_path / "_work").exists()


@pytest.mark.slow
def test_after_a_kill_while_converting_the_same_pipeline_gives_the_same_bytes(tmp_path, in_beam):
    script = (
        "from tests.pipeline.test_write_examples import *; graph._die_early()\n"
        f"with new_pipeline() as p: p | beam.Create(some(100)) | WriteExamples({str(tmp_path / 'out')!r}, **OPTIONS)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=REPOSITORY, timeout=120, check=False)
    assert any(path.endswith(".pack") for path in files.listing(tmp_path / "out"))
    assert not files.published(tmp_path / "out")
    assert in_beam(some(100), tmp_path / "out").status == "built"
    write(some(100), tmp_path / "plain")
    assert all_bytes(tmp_path / "out") == all_bytes(tmp_path / "plain")


@pytest.mark.parametrize(("days", "stays"), [(6, True), (8, False)])
def test_any_build_deletes_what_was_staged_over_a_week_ago(tmp_path, monkeypatch, days, stays):
    folder, then = Workspace(str(tmp_path / "out"), "validation", "").new_staging_folder(), time.time_ns()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: then - days * 86_400 * 10**9)
        files.put(workspace.new_staged_file(folder, ".pack"), b"images")
    steps.build(files.put(tmp_path / "in.tar", make.labelled_tar(12)), tmp_path / "out")
    assert Path(folder).exists() == stays


def test_a_run_that_is_still_staging_keeps_its_files(tmp_path):
    writer = packs.PackWriter(Workspace(str(tmp_path), "validation", "").new_staging_folder())
    of_the_other = []

    def while_another_run_stages():
        yield from some()
        writer.add(elements.checked(example(50), ()))
        of_the_other.extend(writer.flush())

    write(while_another_run_stages(), tmp_path)
    assert [row.name for row in packs.read_rows(*of_the_other)] == ["50.jpg"]


def test_a_staged_image_that_is_damaged_is_never_published(tmp_path, monkeypatch):
    real = staged_build.first_edge

    def after_damage(build, folder, written):
        files.flip(written[0].rows.url, 700)
        return real(build, folder, written)

    with monkeypatch.context() as patch, pytest.raises(beam_pipeline.StorageError, match="not those that were listed"):
        patch.setattr(staged_build, "first_edge", after_damage)
        write(some(), tmp_path)
    assert write(some(), tmp_path).status == "built"
    assert [x.image for x in outputs.read(tmp_path, "tfrecord")] == [item["image"] for item in some()]
    assert not (tmp_path / "_work").exists()


@pytest.mark.slow
def test_two_splits_in_one_pipeline_have_the_bytes_of_two_pipelines(tmp_path):
    splits = {"train": some(12), "validation": some(6, first=20)}
    options = {"classes": CLASSES, "write": "parquet"}
    with new_pipeline(*graph.THREADS) as pipeline:
        for split, given in splits.items():
            pipeline | split >> beam.Create(given) | WriteExamples(tmp_path / "out", split=split, **OPTIONS, **options)
    for order in (1, -1):
        for split, given in list(splits.items())[::order]:
            write(given, tmp_path / f"apart{order}", split=split, **options)
        assert all_bytes(tmp_path / "out") == all_bytes(tmp_path / f"apart{order}")


def test_train_and_validation_may_share_a_name_but_not_an_example(tmp_path):
    write(some(), tmp_path, split="train")
    with pytest.raises(DataError, match=r"validation and train would share 1 image \(11.jpg\)"):
        write(some(3, first=11), tmp_path)
    assert write([item | {"name": f"{at:02d}.jpg"} for at, item in enumerate(some(3, first=20))], tmp_path).count == 3


def test_splits_may_not_disagree_on_their_classes(tmp_path):
    write(some(), tmp_path, split="train", classes=CLASSES)
    with pytest.raises(DataError, match="label 0 is bee in validation, and zebra in train"):
        write(some(first=20), tmp_path, classes=CLASSES[::-1])


def test_holdout_deals_by_a_column(tmp_path, in_beam):
    given = [example(number, label=number % 2, patient=f"p{number // 4}") for number in range(40)]
    outcome = in_beam(given, tmp_path / "out", holdout={"validation": 0.25}, holdout_by="patient", write="parquet")
    train, validation = (outputs.read(tmp_path / "out", "parquet", split) for split in ("train", "validation"))
    assert [split.split for split in outcome.splits] == ["train", "validation"]
    assert validation and sorted((x.name, x.label) for x in train + validation) == pairs(given)
    assert {x.others["patient"] for x in train}.isdisjoint(x.others["patient"] for x in validation)
    assert not (tmp_path / "out/_work").exists()


def test_elements_in_several_windows_make_one_split(tmp_path):
    with new_pipeline() as pipeline:
        stamped = pipeline | beam.Create(some()) | beam.Map(lambda x: beam.window.TimestampedValue(x, 100 * x["label"]))
        stamped | beam.WindowInto(beam.window.FixedWindows(10)) | WriteExamples(tmp_path, **OPTIONS)
    assert files.examples(tmp_path) == pairs(some())


class Collections(PipelineVisitor):
    def __init__(self):
        self.found = {}

    def visit_value(self, value, producer):
        if producer.full_label.startswith("Write/") and "OneWindow" not in producer.full_label:
            self.found[producer.full_label] = value


def measure(element):
    beam.metrics.Metrics.distribution("sizes", "bytes").update(len(pickle.dumps(element)))


@pytest.mark.slow
def test_no_image_passes_through_the_runner(tmp_path):
    noise = np.random.default_rng(0).bytes(100_000)
    pipeline, collections = new_pipeline(), Collections()
    large = pipeline | beam.Create(some(4)) | beam.Map(lambda item: item | {"image": item["image"] + noise})
    large | "Write" >> WriteExamples(tmp_path, **OPTIONS)
    pipeline.visit(collections)
    for label, collection in collections.found.items():
        collection | f"Size of {label}" >> beam.Map(measure).with_input_types(object)
    sizes = pipeline.run().metrics().query(beam.metrics.MetricsFilter().with_namespace("sizes"))["distributions"]
    assert len(sizes) > 20 and max(item.result.max for item in sizes if item.result.count) < 20_000


@pytest.mark.parametrize(
    ("labels", "classes", "stored", "class_count"),
    [
        ([3, 1, 2], None, [3, 1, 2], 4),
        ([1000, 7, 500], None, [1000, 7, 500], 1001),
        ([np.int64(3), np.uint8(3), 3], CLASSES, [3, 3, 3], 5),
        (["cat", "zebra", 1], CLASSES, [3, 0, 1], 5),
        (["1", "0", 0], ["1", "0", "2", "3"], [0, 1, 0], 4),
        ([0, 1, 1], ["crane", "crane", "name"], [0, 1, 1], 3),
        (["n01440764", 0, 0], ["n02084071", "n01440764"], [1, 0, 0], 2),
        ([-1, None, -1], None, [-1, -1, -1], 0),
        ([-1, -1, -1], CLASSES, [-1, -1, -1], 5),
    ],
)
def test_labels_keep_their_numbers(tmp_path, labels, classes, stored, class_count):
    outcome = write([example(at, label=label) for at, label in enumerate(labels)], tmp_path, classes=classes)
    assert [label for _, label in files.examples(tmp_path)] == stored
    assert (outcome.class_count, outcome.labelled) == (class_count, stored[0] >= 0)
    assert [item["id"] or item["name"] for item in files.manifest(tmp_path)["classes"]] == (classes or [])


def test_a_class_file_gives_names_their_labels(tmp_path):
    class_file = files.put(tmp_path / "classes.txt", "n02084071 dog\nn01440764 tench\n")
    write([example(0, label="tench"), example(1, label="n02084071")], tmp_path / "out", classes=class_file)
    assert files.examples(tmp_path / "out") == [("00.jpg", 1), ("01.jpg", 0)]


def test_names_decide_no_label_and_no_split(tmp_path):
    named = ["train/n01440764/a.jpg", "val/n02084071/b.jpg", "test/c.png", "labels.txt", "d.tar", "./e", "f\tg.jpg"]
    write([example(at, name=name, label=3, split="test") for at, name in enumerate(named)], tmp_path, write="parquet")
    assert [(x.name, x.label) for x in outputs.read(tmp_path, "parquet")] == [
        (name, 3) for name in sorted([*named[:3], "labels.txt.jpg", "d.tar.jpg", "e.jpg", "f\tg.jpg"])
    ]


COLUMNS = {
    "id": ["007", "12"],
    "word": ["nan", ""],
    "count": [2**62, -3],
    "score": [0.1, None],
    "unknown": [None, None],
    "numbers": [[3], []],
    "nothing": [[], []],
    "tags": [["1", "b"], ["2"]],
}


@pytest.mark.parametrize("format", ["parquet", "webdataset"])
def test_columns_keep_their_values_and_types(tmp_path, format):
    cells = [{key: values[at] for key, values in COLUMNS.items()} for at in range(2)]
    write([example(at, label=-1, **cells[at]) for at in range(2)], tmp_path, write=format)
    stored = [x.others for x in outputs.read(tmp_path, format)]
    assert [repr(sorted(row.items())) for row in stored] == [repr(sorted(row.items())) for row in cells]
    types = {x["name"]: (x["type"], x["is_list"]) for x in files.manifest(tmp_path)["columns"]}
    assert (types["unknown"], types["nothing"]) == (("float", False), ("int", True))


def test_lists_of_labels_are_not_stored_as_an_unlabelled_split(tmp_path):
    with pytest.raises(DataError, match=r"have `labels` and no `label`. Pass multi_label=True"):
        write(some(2, label=-1, labels=[1]), tmp_path)


def test_numpy_values_are_stored_as_numbers_and_lists(tmp_path):
    vector = np.array([0.1, -2.5], np.float32)
    write([example(0, vector=vector, n=np.int8(3), flag=np.True_, gap=np.nan)], tmp_path, write="parquet")
    (stored,) = outputs.read(tmp_path, "parquet")
    assert stored.others == {"vector": vector.tolist(), "n": 3, "flag": 1, "gap": None}


def test_columns_without_a_format_that_stores_them_get_a_warning(tmp_path):
    notes = write(some(score=0.5), tmp_path, write="npy").notes
    assert any(note.startswith("Warning: the columns score are not stored, since npy") for note in notes)


def test_a_bad_image_is_named_or_skipped(tmp_path):
    given = [*some(), example(12, image=b"broken"), example(13, image=b"")]
    with pytest.raises(DataError, match=r"the PCollection, 12\.jpg: it is not an image"):
        write(given, tmp_path)
    assert write(given, tmp_path, on_bad_image="skip").skipped == {"bad-image": 2}
    assert not (tmp_path / "_work").exists()


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (("01.jpg", b""), "takes dicts with `name` and `image`, and got ('01.jpg', b'') (tuple)"),
        ({"image": b"", "label": 1}, "An element with the keys image, label has None as its `name`"),
        ({"name": "01.jpg"}, "The element 01.jpg: its `image` is None"),
        (example(1, image="01.jpg"), "The element 01.jpg: its `image` is '01.jpg' (str)"),
        (example(1, name="00.jpg"), "Two elements are named 00.jpg"),
        (example(0), "Two elements are named 00.jpg"),
        (example(1, name="./00"), "Two elements are named 00.jpg"),
        (example(1, name=".cache/a.jpg"), "The element .cache/a.jpg: a build takes no image in a hidden folder"),
        (example(1, name="._a.jpg"), "The element ._a.jpg: a build takes no image"),
        (example(1, name="00.heic"), "The element 00.heic would be left out"),
        (example(1, name="a\udcff.jpg"), "its name has a character that UTF-8 cannot store"),
        (example(1, label=-1), "The element 01.jpg has no label, and 00.jpg has one"),
        (example(1, label=-2), "The element 01.jpg: its `label` is -2 (int)"),
        (example(1, label=1.0), "its `label` is 1.0 (float)"),
        (example(1, label=[1, 2]), "Several labels go under `labels`"),
        (example(1, label=5), "The element 01.jpg has the label 5, and `classes` has 5 names, from 0"),
        (example(1, label="dog"), "The element 01.jpg has the label 'dog', which is not among the classes"),
        (example(1, more=1), "The element 01.jpg has the key `more`, and 00.jpg lacks it"),
        (example(1, more={"a": 1}), "The element 01.jpg: `more` has {'a': 1} (dict)"),
        (example(1, more=b"x"), "`more` has b'x' (bytes)"),
        (example(1, more=[[1]]), "`more` has [1] (list)"),
        (example(1, more=2**63), "`more` has 9223372036854775808 (int)"),
        (example(1, more=float("inf")), "`more` has inf (float)"),
        (example(1, more=np.zeros((2, 3))), "`more` is an array of the shape (2, 3)"),
        (example(1, more=np.datetime64(0, "ns")), "`more` has the type datetime64[ns]"),
        (example(1) | {"a,b": 1}, "the key 'a,b' cannot name a column"),
        (example(1, boxes=1), "a format in `write` has a feature boxes of its own"),
    ],
    ids=lambda value: value[:60] if isinstance(value, str) else "",
)
def test_an_element_that_cannot_be_stored_is_named(tmp_path, second, message):
    with pytest.raises(DataError, match=re.escape(message)):
        write([example(0), second], tmp_path, classes=CLASSES, write="parquet")
    assert not files.published(tmp_path)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("7", 7, "text in the element 00.jpg, and a number in 01.jpg"),
        ("a", None, "text in the element 00.jpg, and None in 01.jpg"),
        (1, [1], "a list in the element 01.jpg, and a single value in 00.jpg"),
        (2**40, None, "a large whole number in the element 00.jpg, and None in 01.jpg"),
        (2**60, 0.5, "a large whole number in the element 00.jpg, and a fraction in 01.jpg"),
    ],
)
def test_a_column_has_one_type(tmp_path, first, second, message):
    with pytest.raises(DataError, match=f"The column `x` has {message}"):
        write([example(0, x=first), example(1, x=second)], tmp_path)


@pytest.mark.parametrize(
    ("classes", "message"), [(None, "Pass `classes`"), (["crane", "crane"], "may mean class 0 or 1")]
)
def test_the_label_of_a_class_name_is_never_guessed(tmp_path, classes, message):
    with pytest.raises(DataError, match=message):
        write([example(0, label="crane")], tmp_path, classes=classes)


@pytest.mark.parametrize(
    ("given", "message"),
    [([], "got no element for the split validation"), ([example(0, image=None)], "The element 00.jpg: its `image`")],
    ids=["empty", "no image"],
)
def test_a_refusal_fails_the_pipeline_with_its_message(tmp_path, in_beam, given, message):
    with pytest.raises(Exception, match=message):
        in_beam(given, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_only_one_bounded_collection_is_taken(tmp_path):
    with pytest.raises(UsageError, match="this PCollection is unbounded"):
        new_pipeline("--streaming") | Stream().add_elements([1]) | WriteExamples(tmp_path)
    with pytest.raises(UsageError, match="Apply WriteExamples to one PCollection"):
        new_pipeline() | WriteExamples(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input": "in.tar"}, "has no option input"),
        ({"label_file": "labels.txt"}, "has no option label_file"),
        ({"numbering": "one"}, "has no option numbering"),
        ({"only_classes": "few.txt"}, "has no option only_classes. Put a beam.Filter before it"),
        ({"keep_columns": "a"}, "has no option keep_columns"),
        ({"dry_run": True}, "has no option dry_run"),
        ({"shard": 2}, "There is no option 'shard'. Did you mean shards"),
        ({"shards": 0}, "--shards must be 1 or more"),
        ({"classes": "no-such-file.txt"}, "no-such-file.txt does not exist"),
        ({"classes": {"cat", "dog"}}, "in label order, or a file, not a set"),
        ({"classes": 10}, "in label order, or a file"),
        ({"classes": ["cat", 1]}, "`classes` has 1"),
        ({"classes": []}, "`classes` lists no classes"),
    ],
)
def test_a_wrong_option_is_refused_at_once(tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        WriteExamples(tmp_path, **options)
