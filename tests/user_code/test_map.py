"""--map and --min-size, through the real graph."""

import io
import json
import os
import random
import subprocess

import numpy as np
import pytest
from PIL import Image

import beam_pipeline
from beam_pipeline import DataError, UsageError, readers
from beam_pipeline.errors import BadImage
from tests.support import files, graph, make, outputs, photos
from tests.user_code.conftest import IMAGES, LARGE, NAMES

WITH_COLUMNS = ("tfrecord", "webdataset", "parquet", "tfds", "array-record")
TIDY = """
def tidy(example):
    image = example["image"]
    if min(image.size) < 32:
        return None
    sides, number = list(image.size), example["name"][3:6]
    return example | {"mean": np.asarray(image).mean(), "wide": image.width > 50, "sides": sides, "id": number}
"""


def pixels(data):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))


def test_images_are_dropped_and_new_keys_are_columns_in_every_format(source, tmp_path, write_step):
    out = tmp_path / "out"
    outcome = photos.build(source, out, map=write_step(TIDY) + ":tidy", write=outputs.EVERY_FORMAT)
    assert (outcome.count, outcome.skipped) == (40, {"dropped": 20})
    rejects = files.table(out, kind="rejects")
    assert [(row["name"], row["fault"]) for row in rejects] == [(x, "dropped") for x in NAMES if x not in LARGE]
    assert beam_pipeline.verify(out).sound
    for format in WITH_COLUMNS:
        found = outputs.read(out, format)
        assert [(x.name, x.image) for x in found] == [(name, IMAGES[name]) for name in LARGE], format
    dataset = readers.ShardDataset(out)
    for at, name in enumerate(LARGE):
        height, width, _ = (expected := pixels(IMAGES[name])).shape
        mean = pytest.approx(expected.mean())
        assert dataset.columns(at) == {"mean": mean, "wide": int(width > 50), "sides": [width, height], "id": name[3:6]}
    types = [(column["name"], column["type"], column["is_list"]) for column in files.manifest(out)["columns"]]
    assert types == [("mean", "float", False), ("wide", "int", False), ("sides", "int", True), ("id", "text", False)]


def test_a_function_that_does_nothing_changes_no_byte(tmp_path):
    odd = {
        "a/grey.jpg": make.encoded(make.picture(1).convert("L")),
        "a/cmyk.jpg": make.encoded(make.picture(2).convert("CMYK")),
        "b/palette.png": make.encoded(make.picture(3).convert("P"), "PNG"),
        "b/plain.png": make.encoded(make.picture(4), "PNG"),
    }
    source = files.put(tmp_path / "in.tar", make.tar(odd))
    photos.build(source, tmp_path / "plain", write=outputs.EVERY_FORMAT)
    # Arithmetic leaves another value in each pixel's unused fourth byte.
    photos.build(
        source, tmp_path / "same", write=outputs.EVERY_FORMAT, map=lambda x: x | {"image": x["image"].point(int)}
    )
    assert files.without_hashes(tmp_path / "same") == files.without_hashes(tmp_path / "plain")


@pytest.mark.parametrize("recipe", [make.SMALL, make.SMALL | {"name": "mlperf"}], ids=["kernel", "opencv"])
def test_a_change_in_place_reaches_every_output(tmp_path, recipe):
    def blacken(example):
        if example["label"]:
            example["image"].paste((0, 0, 0), (0, 0, 24, 40))
        return example

    members = {
        f"{label}/{at}.png": make.encoded(make.picture(label * 9 + at), "PNG") for label in (0, 1) for at in (0, 1)
    }
    edited = {
        name: make.encoded(blacken({"label": 1, "image": Image.open(io.BytesIO(data))})["image"], "PNG")
        for name, data in members.items()
        if name.startswith("1/")
    }
    options = {"write": outputs.EVERY_FORMAT, "recipe": recipe}
    outcome = photos.build(files.put(tmp_path / "a.tar", make.tar(members)), tmp_path / "a", map=blacken, **options)
    photos.build(files.put(tmp_path / "b.tar", make.tar(members | edited)), tmp_path / "b", **options)
    assert files.without_hashes(tmp_path / "a") == files.without_hashes(tmp_path / "b")
    assert "--map changed the pixels of 2 images (1/0.png, ...)." in outcome.notes


def test_the_function_sees_the_upright_photo_and_the_kept_columns(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    members = {"1.jpg": make.encoded(make.picture(1, (48, 20)), exif=exif), "2.jpg": make.jpeg(2, (48, 20))}
    source = files.put(tmp_path / "in.tar", make.tar(members | {"x.csv": b"file,label,age\n1.jpg,a,3\n2.jpg,b,4\n"}))

    def halve(example):
        seen = f"{sorted(example)} {example['image'].mode} {example['image'].size}"
        return example | {"image": example["image"].reduce(2), "age": example["age"] + 1, "seen": seen}

    photos.build(source, tmp_path / "out", map=halve, keep_columns="age")
    keys = ["age", "image", "label", "name"]
    found = [(x.size, more) for x, _, more in readers.ShardDataset(tmp_path / "out", with_columns=True)]
    assert found == [
        ((10, 24), {"age": 4, "seen": f"{keys} RGB (20, 48)"}),
        ((24, 10), {"age": 5, "seen": f"{keys} RGB (48, 20)"}),
    ]


def test_min_size_drops_small_images_and_counts_towards_max_skipped_alone(source, tmp_path):
    outcome = photos.build(source, tmp_path / "out", min_size=40, max_bad_images=0)
    assert [name for name, _ in files.examples(outcome.folder)] == LARGE
    assert files.table(outcome.folder, kind="rejects")[0]["cause"] == "it is 20 × 16, under --min-size 40"
    with pytest.raises(DataError, match=r"--max-skipped allows .*20 dropped"):
        photos.build(source, tmp_path / "few", min_size=40, max_skipped=19)
    with pytest.raises(DataError, match="Every image is bad or dropped"):
        photos.build(source, tmp_path / "none", min_size=100)


def test_a_source_that_was_copied_over_itself_is_unchanged_although_images_were_dropped(source, tmp_path):
    photos.build(source, tmp_path / "out", min_size=40)
    times = os.stat(source)
    os.replace(files.put(tmp_path / "copy", files.get(source)), source)
    os.utime(source, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert photos.build(source, tmp_path / "out", min_size=40).status == "unchanged"


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x | {"label": 0}, "changed `label` from 1 to 0 for c1/"),
        (lambda x: x.update(name="x") or x, "changed `name` from 'c0/000.jpg' to 'x'"),
        (lambda x: x["image"], "returned a Image for c0/000.jpg"),
        (lambda x: x | {"image": np.asarray(x["image"])}, "gave a ndarray as `image`"),
        (lambda x: x | {"image": x["image"].convert("RGBA")}, "in the mode RGBA"),
        (lambda x: x | {"a": {}}, r"gave \{\} \(dict\) as `a` for c0/000.jpg"),
        (lambda x: x | {"a": 2**63}, "as `a` for c0/000.jpg. A column holds 64-bit"),
        (lambda x: x | {"a": "x" if x["label"] == 3 else 1}, "gave 'x' as `a` for c3/.* have int"),
        (lambda x: x | {"a": [1] if x["label"] == 3 else 1}, r"gave \[1\] as `a` for c3/"),
        (lambda x: x | {"a": 1} if x["label"] == 3 else x, "gives a for some images and not for others, such as c3/"),
        (lambda x: x | {"image/encoded": 1}, "`image/encoded`, which the outputs already use"),
        (lambda x: x | {"image": x["image"].rotate(random.random() * 90)}, "gave another result"),
        (lambda x: x | {"a": random.random()}, "gave another result"),
        (lambda x: x | {"a": 2**62 + 1 if x["label"] else None}, "A column of floats would round it"),
        (lambda x: None, "Every image is bad, or dropped"),
    ],
)
def test_a_wrong_result_is_refused_before_converting(source, tmp_path, function, message):
    with pytest.raises(DataError, match=message):
        photos.build(source, tmp_path / "out", map=function, dry_run=True)


def test_a_type_is_found_although_most_values_are_missing(tmp_path):
    source = files.put(tmp_path / "in.tar", make.tar({f"a/{at:03d}.jpg": photos.photo(at) for at in range(200)}))

    def rare(example):
        is_special = example["name"] == "a/101.jpg"
        return example | {"tags": ["x"] * is_special, "n": None if example["name"] < "a/1" else 3}

    photos.build(source, tmp_path / "out", map=rare, write="webdataset", labels_from="none")
    found = [x.others for x in outputs.read(tmp_path / "out", "webdataset")]
    assert (found[0], found[101]) == ({"tags": [], "n": None}, {"tags": ["x"], "n": 3.0})


def test_a_datasets_splits_get_the_same_types(tmp_path):
    source = photos.put(tmp_path / "in", photos.of_classes("train/", a=4, b=4) | photos.of_classes("val/", a=2, b=2))

    def describe(example):
        is_train = example["name"].startswith("train")
        return example | {"note": "x" if is_train else None, "score": 0.5 if is_train else 0}

    photos.build(source, tmp_path / "out", map=describe, write="parquet")
    assert files.manifest(tmp_path / "out", "train")["columns"] == files.manifest(tmp_path / "out")["columns"]
    assert repr(outputs.read(tmp_path / "out", "parquet")[0].others) == "{'note': '', 'score': 0.0}"
    with pytest.raises(DataError, match=r"gave 0\.5 as `n` for val/.*other images have int"):
        photos.build(source, tmp_path / "two", map=lambda x: x | {"n": 0.5 if "val" in x["name"] else 0})


def test_a_large_split_is_not_searched_to_its_end_for_an_image_that_is_kept(source, tmp_path, monkeypatch):
    monkeypatch.setattr("beam_pipeline.planning.sample._MAX_DROPPED", 32)
    with pytest.raises(DataError, match="has kept none of 32 images"):
        photos.build(source, tmp_path / "out", map=lambda example: None)


def test_new_keys_are_refused_if_no_output_would_hold_them(source, tmp_path):
    with pytest.raises(DataError, match="returns a, and no format in --write has columns"):
        photos.build(source, tmp_path / "out", map=lambda x: x | {"a": 1}, write="imagefolder,npy")


def test_another_size_is_refused_for_an_image_with_boxes(tmp_path):
    boxes = files.put(tmp_path / "boxes.csv", "ImageId,PredictionString\n1,n00000001 1 1 9 9\n")
    source = files.put(
        tmp_path / "in.tar", make.tar({"n00000001/1.jpg": make.jpeg(1), "n00000002/2.jpg": make.jpeg(2)})
    )
    with pytest.raises(DataError, match=r"1.jpg: --map changed its size, and its boxes cannot follow"):
        photos.build(source, tmp_path / "out", boxes=boxes, map=lambda x: x | {"image": x["image"].reduce(2)})


def test_an_exception_shows_the_users_traceback_and_finished_work_is_kept(source, tmp_path, write_step):
    step = write_step(f"""
        import os
        def inner(name):
            if name == {NAMES[-1]!r} and os.path.exists({str(tmp_path / "fail")!r}):
                raise OSError("no luck")
        def tidy(example):
            inner(example["name"])
            return example
    """)
    (tmp_path / "fail").touch()
    flags = ["build", "--input", source, "--output", tmp_path / "out", "--map", f"{step}:tidy", "--on-bad-image=skip"]
    done = subprocess.run(make.command(*flags), capture_output=True, text=True)
    message = done.stderr[done.stderr.index("imagenet-beam: ") :].splitlines()
    assert done.returncode == 1 and f"--map steps.py:tidy failed on {NAMES[-1]}" in message[0]
    assert [line.split()[-1] for line in message if "File" in line] == ["tidy", "inner"]
    assert message[-1] == "OSError: no luck"
    (tmp_path / "fail").unlink()
    outcome = json.loads(make.cli(*flags, "--json").stdout)
    assert (outcome["count"], outcome["skipped"]) == (60, {}) and outcome["reused"] > 0


@pytest.mark.parametrize("error", [BadImage("x"), UsageError("x"), SystemExit(0), MemoryError()])
def test_no_exception_is_taken_for_a_bad_image(source, tmp_path, error):
    def fail(example):
        raise error

    with pytest.raises(DataError, match=f"(?s)failed on c0/000.jpg.*{type(error).__name__}"):
        photos.build(source, tmp_path / "out", map=fail, on_bad_image="skip")


def test_threads_and_processes_write_the_same_bytes(source, tmp_path, write_step):
    write_step("LEAST = 32", "helper.py")
    named = write_step(TIDY.replace("32", "LEAST") + "from helper import LEAST") + ":tidy"
    offset = 3

    def passed(example):
        return example | {"n": offset + len(NAMES)}

    for at, step in enumerate((named, passed)):
        graph.build(source, tmp_path / f"threads{at}", graph.THREADS, map=step)
        graph.build(source, tmp_path / f"processes{at}", graph.PROCESSES, map=step)
        assert files.digests(tmp_path / f"threads{at}") == files.digests(tmp_path / f"processes{at}")
    assert readers.ShardDataset(tmp_path / "processes1").columns(0) == {"n": 63}


@pytest.mark.parametrize(
    ("text", "named", "message"),
    [
        ("", "{}", "takes FILE.py:NAME"),
        ("", "{}:tidy", "steps.py defines no tidy"),
        ("", "missing.py:tidy", "missing.py does not exist"),
        ("", "no_such_module:tidy", "There is no module no_such_module"),
        ("tidy = 3", "{}:tidy", "neither a function nor a class"),
        ("def tidy(", "{}:tidy", "(?s)cannot be loaded.*line 2.*SyntaxError"),
        ("import no_such_module", "{}:tidy", "(?s)cannot be loaded.*line 2.*No module named"),
    ],
)
def test_a_step_that_cannot_be_loaded_is_wrong_usage(source, tmp_path, write_step, text, named, message):
    with pytest.raises(UsageError, match=message):
        photos.build(source, tmp_path / "out", map=named.format(write_step(text)))
    assert not (tmp_path / "out").exists()
