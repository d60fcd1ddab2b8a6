"""The libraries that people train with, unchanged, on our output. `trainers.py` has the lines that open it."""

import io
import json
import shutil
import sysconfig
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import beam_pipeline
from beam_pipeline import readers
from beam_pipeline.cli.main import main
from beam_pipeline.outputs.tfrecord.export import export
from tests.support import files, graph, make, outputs, pictures, shards, steps
from tests.support.torch_env import python

pytestmark = pytest.mark.integration

CLASSES = "n02012849 crane\nn03126707 crane\nn01443537 goldfish\nn01440764 tench\n"
MEMBERS = make.images(10) | {
    "a.b.png": make.encoded(make.picture(10), "PNG"),
    "grey.JPEG": make.encoded(make.picture(11).convert("L")),
}
LISTED = [(name, number % 3) for number, name in enumerate(reversed(MEMBERS))]
PIXELS = [np.asarray(Image.open(io.BytesIO(MEMBERS[name])).convert("RGB")) for name, _ in LISTED]
EXPECTED = [[zlib.crc32(pixels.tobytes()), label] for pixels, (_, label) in zip(PIXELS, LISTED, strict=True)]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trainers")
    listed = "file,label,weight\n" + "".join(f"{name},{label},0.5\n" for name, label in LISTED)
    source = files.put(folder / "in.tar", make.tar(MEMBERS | {"list.csv": listed.encode()}))
    options = {
        "write": outputs.EVERY_FORMAT,
        "classes": files.put(folder / "classes.txt", CLASSES),
        "boxes": files.put(folder / "boxes.csv", "grey,n02012849 12 0 24 10\n"),
        "keep_columns": "weight",
    }
    graph.build(source, folder / "out", shards=3, **options)
    steps.build(files.copy_for("train", source), folder / "out", split="train", first=5, **options)
    steps.build(
        files.copy_for("test", source),
        folder / "out",
        split="test",
        labels_from="none",
        first=2,
        **options | {"boxes": None},
    )
    export("dali", folder / "out")
    return folder / "out"


@pytest.fixture
def run(tmp_path):
    def run(name, folder):
        script, packages = Path(__file__).with_name("trainers.py"), sysconfig.get_path("purelib")
        said = python(script, name, folder, packages, HF_HOME=str(tmp_path / "cache"), HF_DATASETS_OFFLINE="1")
        return json.loads(said.splitlines()[-1])

    return run


def assert_batches_are_the_images(batches):
    assert [label for _, label in batches] == [label for _, label in LISTED]
    assert [mean for mean, _ in batches] == pytest.approx([pixels.mean() for pixels in PIXELS], abs=0.5)


def test_webdataset(run, built):
    found = run("with_webdataset", built)
    assert found["examples"] == EXPECTED
    box = {"xmin": 0.25, "ymin": 0, "xmax": 0.5, "ymax": 0.25}
    assert found["first"] == {"name": "grey.JPEG", "weight": 0.5, "boxes": [box]}


def test_hugging_face_datasets(run, built):
    found = run("with_datasets", built)
    assert found["examples"] == EXPECTED
    assert found["names"] == ["crane (n02012849)", "crane (n03126707)", "goldfish", "tench"]
    assert found["sizes"] == {"train": 5, "validation": 12, "test": 2}
    box = {"xmin": 0.25, "ymin": 0, "xmax": 0.5, "ymax": 0.25}
    assert found["first"] == {"label": 0, "weight": 0.5, "boxes": [box]}


def test_timm_reads_webdataset_parquet_and_our_dataset(run, built):
    found = run("with_timm", built)
    assert found["examples"] == dict.fromkeys(("wds", "hfds", "ShardDataset"), EXPECTED)
    for batches in found["batches"].values():
        assert_batches_are_the_images(batches)
    assert found["training"] == sorted(label for _, label in LISTED)


def test_timm_reads_tfds_and_grain_reads_array_records(run, built):
    found = run("with_tensorflow", built)
    assert found["grain"] == EXPECTED
    assert found["timm"] == EXPECTED
    assert_batches_are_the_images(found["batches"])


def test_dali_reads_tfrecords_and_webdataset_on_the_cpu(run, built):
    assert run("with_dali", built) == {"tfrecord": EXPECTED, "webdataset": EXPECTED}


def test_class_folders_give_our_labels_in_torchvision_timm_and_datasets(run, tmp_path):
    classes = ["Zebra", "apple", "class 9", "class 10", "a/../b", "test tube", "train"]
    labels = {"train": list(range(7)) * 2, "validation": [0, 2, 3, 5, 6]}
    members, rows, expected = {}, ["file,label,split"], {"train": [], "validation": []}
    for number, (split, label) in enumerate((name, x) for name in labels for x in labels[name]):
        members[f"{number}/val_1.jpg"] = data = make.jpeg(number)
        rows.append(f"{number}/val_1.jpg,{label},{split}")
        expected[split].append([zlib.crc32(Image.open(io.BytesIO(data)).tobytes()), label])
    source = files.put(tmp_path / "in.tar", make.tar(members | {"list.csv": "\n".join(rows).encode()}))
    options = {"classes": files.put(tmp_path / "classes.json", json.dumps(classes)), "write": "imagefolder"}
    graph.build(source, tmp_path / "out", split_column="split:train=train,validation=validation", **options)
    found = run("with_class_folders", tmp_path / "out")
    for split, examples in expected.items():
        by_reader = {reader: sorted(given) for reader, given in found[split].items()}
        assert by_reader == dict.fromkeys(("torchvision", "timm", "datasets"), sorted(examples))
    assert found["losses"][1] < found["losses"][0]


def test_every_reader_sees_the_same_upright_picture(run, tmp_path):
    turned = {
        f"turned-{x}.jpg": make.encoded(pictures.PHOTO, quality=98, subsampling=0, exif=pictures.exif(x, located=True))
        for x in (1, 3, 6, 8)
    }
    seen = {name: ImageOps.exif_transpose(pictures.opened(data)) for name, data in turned.items()}
    seen |= {
        name: pictures.PHOTO if name.endswith("png") else pictures.opened(pictures.JPEG) for name in pictures.FLAWED
    }
    seen |= {"drawing.png": pictures.on("white", pictures.drawing()), "mistyped.jpg": seen["turned-6.jpg"]}
    members = turned | pictures.FLAWED | {"drawing.png": make.encoded(pictures.drawing(), "PNG")}
    plain = make.encoded(pictures.PHOTO, quality=98, subsampling=0)
    members["mistyped.jpg"] = pictures.with_segment(pictures.mistyped_exif(6), jpeg=plain)
    source = files.put(tmp_path / "in.tar", make.tar(members | {"l.txt": make.label_list(make.labels_for(members))}))
    whole = {"name": "cifar", "size": 44, "dtype": "uint8", "channels": "last"}
    graph.build(source, tmp_path / "out", write=outputs.EVERY_FORMAT, shards=2, recipe=whole)
    for reader, images in run("pictures_in_every_reader", tmp_path / "out").items():
        for name, image in zip(members, images, strict=True):
            assert pictures.distance(image, seen[name]) < 3, (reader, name)
    for name, crop in zip(members, readers.open_binary(tmp_path / "out").images, strict=True):
        left, top = ((side - 44) // 2 for side in seen[name].size)
        assert pictures.distance(crop, seen[name].crop((left, top, left + 44, top + 44))) < 1, name


def test_parquet_that_datasets_wrote_gives_the_binary_of_a_tar(run, tmp_path):
    members = make.in_class_folders(12, 3)
    for name, data in members.items():
        files.put(tmp_path / "images" / name, data)
    assert run("parquet_by_datasets", tmp_path) == ["c0", "c1", "c2"]
    beam_pipeline.build(tmp_path / "hub", tmp_path / "a", write="binary")
    steps.build(files.put(tmp_path / "in.tar", make.tar(members)), tmp_path / "b", write="binary", recipe="paddle")
    assert files.get(tmp_path / "a/binary/validation.bin") == files.get(tmp_path / "b/binary/validation.bin")
    assert files.manifest(tmp_path / "a")["classes"] == files.manifest(tmp_path / "b")["classes"]


def test_the_lines_of_info_open_every_format_whatever_the_folders_name(run, built, tmp_path, capsys):
    lines = []
    for name in ("plain", "set [v1] #2", "a{b,c}*?", 'it\'s "100%" \\', "a::b", "$HOME ${HOME} $(false) #"):
        shutil.copytree(built, tmp_path / name)
        assert main(["info", str(tmp_path / name), "--split", "train", "--json"]) == 0
        lines += [output["python"] for output in json.loads(capsys.readouterr().out)["splits"][0]["outputs"]]
    assert run("with_lines_of_info", files.put(tmp_path / "lines.json", json.dumps(lines))) == [5] * 10 * 6


def test_datasets_names_the_classes_beside_an_unlabelled_split_and_where_names_collide(run, tmp_path):
    def build(out, split, classes, **options):
        source = files.put(tmp_path / f"{split}.tar", make.tar(make.in_class_folders(classes, classes)))
        steps.build(source, tmp_path / "outputs" / out, split=split, write="parquet", **options)

    for out, classes in (("two", 2), ("three", 3)):  # With the same names of files, which one cache must tell apart.
        build(out, "test", 2, labels_from="none")
        build(out, "val", classes)
    cranes = shards.parquet([(f"{at}.jpg", make.jpeg(at), at) for at in range(3)], ["crane", "crane", "crane (1)"])
    steps.build(files.put(tmp_path / "in.parquet", cranes), tmp_path / "outputs/cranes", write="parquet")
    assert run("splits_by_datasets", tmp_path / "outputs") == {
        "two": {"val": [["c0", "c1"], [0, 1]], "test": [["c0", "c1"], [-1, -1]]},
        "three": {"val": [["c0", "c1", "c2"], [0, 1, 2]], "test": [["c0", "c1", "c2"], [-1, -1]]},
        "cranes": {"validation": [["crane (0)", "crane (1) (1)", "crane (1)"], [0, 1, 2]]},
    }
