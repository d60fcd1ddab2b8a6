"""`ReadExamples`: a split as a PCollection of dicts."""

import pickle
import uuid

import apache_beam as beam
import numpy as np
import pytest

import beam_pipeline
from beam_pipeline import BuildDataset, ReadExamples, WriteExamples, readers
from tests.support import files, graph, make, outputs, photos

IMAGES = make.in_class_folders(80, 4)
NAMES = sorted(IMAGES)
LIST = "file,label,weight,name\n" + "".join(f"{x},{x[:2]},{'' if x[1] == '0' else 0.1},n{x[3:6]}\n" for x in NAMES)


class Corner:
    def __init__(self, device):
        pass

    def __call__(self, batch):
        return {"corner": batch[:, :, 0, :2].astype("float16")}


@pytest.fixture
def source(tmp_path):
    return files.put(tmp_path / "in.tar", make.tar(IMAGES | {"list.csv": LIST.encode()}))


@pytest.fixture
def collect(tmp_path):
    """Runs the transforms that `apply` adds to a pipeline, and returns their elements by name."""

    def run(apply, *arguments):
        (folder := tmp_path / uuid.uuid4().hex).mkdir()
        with beam.Pipeline("FnApiRunner", argv=list(arguments)) as pipeline:
            apply(pipeline) | beam.Map(lambda x: (folder / uuid.uuid4().hex).write_bytes(pickle.dumps(x)))
        return sorted((pickle.loads(path.read_bytes()) for path in folder.iterdir()), key=lambda x: x["name"])

    return run


@pytest.mark.parametrize("format", [*outputs.WITH_FEATURES, "tfrecord,parquet"])
def test_each_example_comes_once_with_its_columns(source, tmp_path, collect, format):
    options = {"keep_columns": "weight", "compute": Corner, "shards": 3, "compression": "gzip"}
    photos.build(source, tmp_path / "out", write=f"{format},npy", **options)
    found = collect(lambda pipeline: pipeline | ReadExamples(tmp_path / "out"))
    corners = np.stack([example.pop("corner") for example in found])
    np.testing.assert_array_equal(corners, np.load(tmp_path / "out/npy/validation.corner.npy"), strict=True)
    weight = 0.1 if format in ("webdataset", "parquet", "tfrecord,parquet") else float(np.float32(0.1))
    assert found == [
        {"name": x, "image": IMAGES[x], "label": int(x[1]), "weight": None if x[1] == "0" else weight} for x in NAMES
    ]


def test_it_waits_for_a_build_and_reads_class_folders_on_several_workers(source, tmp_path, collect):
    def build_and_read(pipeline):
        built = pipeline | BuildDataset(source, tmp_path / "out", split="train", write="imagefolder")
        return built | ReadExamples(tmp_path / "out", "train")

    assert collect(build_and_read, *graph.THREADS) == [
        {"name": x, "image": IMAGES[x], "label": int(x[1])} for x in NAMES
    ]


def test_a_column_called_name_does_not_hide_the_name(source, place, collect):
    photos.build(files.put(f"{place}/in.tar", files.get(source)), f"{place}/out", keep_columns="name")
    first = collect(lambda pipeline: pipeline | ReadExamples(f"{place}/out"))[0]
    assert (first["name"], first["source_name"]) == ("c0/000.jpg", "n000")


@pytest.mark.parametrize("format", [*outputs.WITH_FEATURES, "index"])
def test_damage_fails_the_pipeline(source, tmp_path, collect, format):
    out = tmp_path / "out"
    photos.build(source, out, write=format.replace("index", "tfrecord"))
    damaged = f"{out}/meta/validation.index.tsv" if format == "index" else outputs.shards(out, format)[3]
    files.flip(damaged, 2000)
    with pytest.raises(Exception, match=f"{damaged} is damaged or missing"):
        collect(lambda pipeline: pipeline | ReadExamples(out))


def test_a_split_without_image_files_is_refused(source, tmp_path, collect):
    photos.build(source, tmp_path / "out", write="binary")
    with pytest.raises(Exception, match=r"has no image files. Build it with --write tfrecord"):
        collect(lambda pipeline: pipeline | ReadExamples(tmp_path / "out"))


def test_a_filtered_copy_keeps_bytes_labels_and_columns(source, tmp_path):
    photos.build(source, tmp_path / "all", split="train", write="tfrecord,parquet", keep_columns="weight")
    classes = readers.ShardDataset(tmp_path / "all").classes
    with beam.Pipeline("FnApiRunner") as pipeline:
        odd = pipeline | ReadExamples(tmp_path / "all", "train") | beam.Filter(lambda x: x["label"] % 2)
        odd | WriteExamples(tmp_path / "odd", split="train", write="parquet", classes=classes)
    whole, subset = (sorted(outputs.read(tmp_path / name, "parquet", "train")) for name in ("all", "odd"))
    assert subset == [example for example in whole if example.label % 2] and len(subset) == 40
    assert beam_pipeline.verify(tmp_path / "odd").sound


def test_a_copy_of_a_multi_label_split_keeps_its_lists(tmp_path):
    lists = [[], [3], [1, 3], [1, 2, 3]]
    given = [{"name": f"{at}.jpg", "image": make.jpeg(at), "labels": labels} for at, labels in enumerate(lists)]
    options = {"multi_label": True, "classes": list("edcba"), "write": "parquet,npy", "recipe": make.SMALL}
    with beam.Pipeline("FnApiRunner") as pipeline:
        written = pipeline | beam.Create(given) | WriteExamples(tmp_path / "one", **options)
        written | ReadExamples(tmp_path / "one") | WriteExamples(tmp_path / "two", **options)
    assert files.digests(tmp_path / "two") == files.digests(tmp_path / "one")
    assert [example.others for example in outputs.read(tmp_path / "two", "parquet")] == [{"labels": x} for x in lists]
    assert [np.flatnonzero(row).tolist() for row in np.load(tmp_path / "two/npy/validation.labels.npy")] == lists
    with pytest.raises(Exception, match="with multi_label, give `labels` as a list"), beam.Pipeline("FnApiRunner") as p:
        p | beam.Create([given[0] | {"label": 1}]) | WriteExamples(tmp_path / "three", **options)
