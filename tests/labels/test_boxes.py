"""--boxes, with the faults that ImageNet's annotations are known for."""

import gzip
import io

import numpy as np
import pytest
import tensorflow as tf
from PIL import ExifTags, Image

from beam_pipeline import DataError, UsageError
from tests.support import files, make, outputs, pictures, steps
from tests.support.outputs import EVERY_FORMAT, WITH_FEATURES

CAT, DOG = "n02123045", "n02085620"
MEMBERS = {f"{wnid}/{wnid}_{number}.JPEG": make.jpeg(number, (80, 40)) for wnid in (CAT, DOG) for number in (1, 2)}


def xml(size, *objects):
    sides = "<size><width>{}</width><height>{}</height></size>".format(*size) if size else ""
    corners = "".join(f"<{corner}>{{}}</{corner}>" for corner in ("xmin", "ymin", "xmax", "ymax"))
    template = f"<object><name>{{}}</name><bndbox>{corners}</bndbox></object>"
    listed = "".join(template.format(*item) for item in objects)
    return f"<annotation><filename>%s</filename>{sides}{listed}</annotation>".encode()


ANNOTATIONS = {
    # At another size than the image's: one plain, one swapped and reaching outside, and one without area.
    f"{CAT}/{CAT}_1.xml": xml((160, 160), (CAT, 40, 20, 80, 160), (CAT, 200, 80, 120, -5), (CAT, 170, 0, 180, 10)),
    # Without a size: one named in words, one of another class, and one of a class that the dataset lacks.
    f"{DOG}/{DOG}_2.xml": xml(None, ("Chihuahua", 0, 0, 40, 10), (CAT, 0, 0, 8, 8), ("n00000001", 10, 5, 80, 40)),
    f"{DOG}/{DOG}_9.xml": b"never read, since it has no image",
}
TABLE = f"""ImageId,PredictionString
{DOG}_2,Chihuahua 0 0 40 10 {CAT} 0 0 8 8 n00000001 10 5 80 40
{CAT}_1,{CAT} 20 5 40 40 {CAT} 100 20 60 -1 {CAT} 85 0 90 3
"""
EXPECTED = {
    f"{DOG}/{DOG}_1.JPEG": [],
    f"{DOG}/{DOG}_2.JPEG": [(0, 0, 0.5, 0.25), (0.125, 0.125, 1, 1)],
    f"{CAT}/{CAT}_1.JPEG": [(0.25, 0.125, 0.5, 1), (0.75, 0, 1, 0.5)],
    f"{CAT}/{CAT}_2.JPEG": [],
}


@pytest.fixture
def source(tmp_path):
    return files.put(tmp_path / "in.tar", make.tar(MEMBERS))


def boxes_in(folder, format="tfrecord"):
    return {example.name: example.boxes for example in outputs.read(folder, format)}


def build(source, folder, boxes, **options):
    return steps.build(source, f"{folder}/out", **{"boxes": boxes, "write": "tfrecord"} | options)


def in_a_folder(place):
    for name, data in ANNOTATIONS.items():
        files.put(f"{place}/Annotations/train/{name}", data)
    return f"{place}/Annotations"


def test_every_format_has_them_and_the_summary_counts_what_was_left_out(source, tmp_path):
    outcome = build(source, tmp_path, in_a_folder(tmp_path), write=EVERY_FORMAT, shrink=20)
    assert all(boxes_in(tmp_path / "out", format) == EXPECTED for format in WITH_FEATURES)
    assert {
        "Stored 4 boxes, on 2 images.",
        "Left out 1 annotation of no image in the source.",
        "Left out 1 box of another class than the image's.",
        "Left out 1 box with no area inside the image.",
    } <= set(outcome.notes)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("bbox.tar.gz", gzip.compress(make.tar(ANNOTATIONS))),
        ("bbox.zip", make.zip_of(ANNOTATIONS)),
        (
            "nested.tgz",
            make.tar({f"{name[:-4]}.tar.gz": gzip.compress(make.tar({name: x})) for name, x in ANNOTATIONS.items()}),
        ),
        ("LOC_train_solution.csv", TABLE),
        ("as excel saves it.CSV", "\ufeff" + TABLE.replace(",", ";").replace("\n", "\r\n")),
        ("no header.txt", TABLE.partition("\n")[2].replace(",", " ")),
        ("with a title and remarks.csv", "Exported,2024-01-02 10:30\n" + TABLE.replace("\n", ",seen twice\n")),
        ("packed.csv.gz", gzip.compress(TABLE.encode())),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_every_form_gives_the_same(source, tmp_path, name, data):
    build(source, tmp_path, files.put(tmp_path / name, data))
    assert boxes_in(tmp_path / "out") == EXPECTED


def test_from_a_bucket(source, gcs):
    build(source, gcs, in_a_folder(gcs))
    assert boxes_in(f"{gcs}/out") == EXPECTED


@pytest.mark.parametrize("given", ["ILSVRC/Annotations", "LOC_train_solution.csv"])
def test_from_members_of_the_source(tmp_path, given):
    members = {f"ILSVRC/Annotations/{name}": data for name, data in ANNOTATIONS.items()}
    source = files.put(tmp_path / "in.zip", make.zip_of(MEMBERS | members | {"LOC_train_solution.csv": TABLE}))
    build(source, tmp_path, given, labels_from="folders")
    assert boxes_in(tmp_path / "out") == EXPECTED


def test_changed_boxes_make_another_split(source, tmp_path):
    folder = in_a_folder(tmp_path)
    build(source, tmp_path, folder)
    assert build(source, tmp_path, folder).status == "unchanged"
    files.put(f"{folder}/{CAT}_2.xml", xml((8, 8), (CAT, 0, 0, 4, 4)))
    with pytest.raises(DataError, match="built differently: --boxes was"):
        build(source, tmp_path, folder)


def test_tensorflow_crops_by_them(source, tmp_path):
    build(source, tmp_path, in_a_folder(tmp_path), shards=1)
    keys = [f"image/object/bbox/{corner}" for corner in ("ymin", "xmin", "ymax", "xmax")]
    record = list(tf.data.TFRecordDataset(outputs.shards(tmp_path / "out", "tfrecord")))[2]
    parsed = tf.io.parse_single_example(record, dict.fromkeys(keys, tf.io.VarLenFeature(tf.float32)))
    boxes = tf.stack([parsed[key].values for key in keys], axis=1)[None, :1]
    begin, size, _ = tf.image.stateless_sample_distorted_bounding_box(
        [40, 80, 3], boxes, (1, 2), min_object_covered=1.0, area_range=(0.2, 0.7), max_attempts=1000
    )
    assert begin[1] <= 20 and begin[1] + size[1] >= 40 and size[1] < 80


@pytest.mark.parametrize("orientation", range(1, 9))
def test_they_turn_with_the_image(tmp_path, orientation):
    image, exif = Image.new("L", (64, 32)), Image.Exif()
    image.paste(255, (8, 0, 24, 8))
    exif[ExifTags.Base.Orientation] = orientation
    source = files.put(tmp_path / "in.tar", make.tar({f"{CAT}/a.jpg": make.encoded(image, exif=exif, quality=100)}))
    build(source, tmp_path, files.put(tmp_path / "b.csv", f"a.jpg,{CAT} 8 0 24 8\n"), exif="apply")
    (example,) = outputs.read(tmp_path / "out", "tfrecord")
    upright = Image.open(io.BytesIO(example.image)).convert("L").point(lambda value: value > 128)
    assert tuple(np.multiply(example.boxes[0], upright.size * 2)) == upright.getbbox()


@pytest.mark.parametrize(
    ("size", "box"), [((64, 32), (8, 0, 24, 8)), ((32, 64), (24, 8, 32, 24))], ids=["stored", "seen"]
)
def test_the_size_in_the_xml_tells_whether_they_were_drawn_on_the_upright_photo(tmp_path, size, box):
    photo = make.encoded(Image.new("L", (64, 32)), exif=pictures.exif(6))
    source = files.put(tmp_path / "in.tar", make.tar({f"{CAT}/a.jpg": photo}))
    build(source, tmp_path, files.put(tmp_path / "b.tar", make.tar({"a.xml": xml(size, (CAT, *box))})))
    (example,) = outputs.read(tmp_path / "out", "tfrecord")
    assert example.boxes == [(0.75, 0.125, 1, 0.375)]


@pytest.mark.parametrize(
    ("orientation", "size", "upright", "stored"),
    [(3, (64, 32), (0, 0, 0.25, 0.5), (0.75, 0.5, 1, 1)), (6, None, (0, 0, 0.5, 0.25), (0.5, 0, 1, 0.25))],
)
def test_where_no_size_tells_the_user_is_asked(tmp_path, orientation, size, upright, stored):
    photo = make.encoded(Image.new("L", (64, 32)), exif=pictures.exif(orientation))
    source = files.put(tmp_path / "in.tar", make.tar({f"{CAT}/a.jpg": photo}))
    boxes = files.put(tmp_path / "b.tar", make.tar({"a.xml": xml(size, (CAT, 0, 0, 16, 16))}))
    with pytest.raises(DataError, match=r"a\.jpg: .* Pass --boxes-on upright .* --boxes-on stored"):
        build(source, tmp_path, boxes)
    for form, box in (("upright", upright), ("stored", stored)):
        build(source, tmp_path / form, boxes, boxes_on=form)
        assert outputs.read(tmp_path / form / "out", "tfrecord")[0].boxes == [box]


def test_images_of_one_name_are_told_apart_by_their_folders(tmp_path):
    source = files.put(tmp_path / "in.tar", make.tar({f"{wnid}/1.jpg": make.jpeg() for wnid in (CAT, DOG)}))
    build(source, tmp_path, files.put(tmp_path / "b.tar", make.tar({f"x/{CAT}/1.xml": xml((4, 4), (CAT, 0, 0, 2, 2))})))
    assert boxes_in(tmp_path / "out") == {f"{CAT}/1.jpg": [(0, 0, 0.5, 0.5)], f"{DOG}/1.jpg": []}
    message = steps.refusal(source, boxes=files.put(tmp_path / "c.tar", make.tar({"1.xml": xml(None)})))
    assert f"1.xml may belong to any of {CAT}/1.jpg, {DOG}/1.jpg" in message


def test_kaggles_table_for_the_validation_set(real_data, tmp_path):
    """Hugging Face's copies of the images have their wnid after the name."""
    names = ["ILSVRC2012_val_00048981_n03995372.JPEG", "ILSVRC2012_val_00037956_n03481172.JPEG"]
    source = files.put(tmp_path / "in.tar", make.tar(dict.fromkeys(names, make.jpeg(0, (512, 512)))))
    build(source, tmp_path, real_data / "labels/LOC_val_solution.csv")
    rows = dict(line.split(",") for line in (real_data / "labels/LOC_val_solution.csv").read_text().splitlines())
    for name, boxes in boxes_in(tmp_path / "out").items():
        assert [x * 512 for box in boxes for x in box] == [int(x) for x in rows[name[:23]].split() if x.isdigit()] != []


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        (
            "b.tar",
            make.tar({f"{CAT}_1.xml": b"<annotation><obj"}),
            f"b.tar, {CAT}_1.xml is not XML (unclosed token: line 1",
        ),
        ("b.tar", make.tar({f"{CAT}_1.xml": b"<html/>"}), "is not a VOC annotation: it starts with <html>"),
        ("b.tar", make.tar({f"{CAT}_1.xml": xml(None, (CAT, 1, 2, "nan", 4))}), "object 1: the xmax of a box is 'nan'"),
        ("b.tar", make.tar({"other.xml": xml(None)}), "and the images have no name in common. It has other.xml; the"),
        ("b.tar", make.tar({f"{x}/{CAT}_1.xml": xml(None) for x in "ab"}), f"both describe {CAT}/{CAT}_1.JPEG"),
        ("b.tar", make.tar({"README": b"x"}), "holds no XML files, only README"),
        ("b.tar", make.tar(ANNOTATIONS)[:700], "b.tar: it ends"),
        (
            "b.csv",
            f"{CAT}_1,{CAT} 1 2 3 4\n{CAT}_2,{CAT} 1 2 3\n",
            f"b.csv, line 2: '{CAT}_2,{CAT} 1 2 3' is not",
        ),
        ("b.csv", f"file,class,x,y,w,h\n{CAT}_1.JPEG,{CAT},1,2,3,4\n", "the columns file, class, x, y, w, h are not"),
        ("b.csv", f"{CAT}_1,{CAT} 0.9 1 2 3 4\n", "b.csv, line 1: "),
        ("b.csv", "ImageId,PredictionString\n", "b.csv has no rows with a box"),
        ("b.csv", f"{CAT}_1,{CAT} 0.1 0.1 0.5 1.02\n", "no coordinate above 1.02, so they look like fractions"),
    ],
    ids=range(12),
)
def test_faults_are_named(source, tmp_path, name, data, words):
    assert words in steps.refusal(source, boxes=files.put(tmp_path / name, data))


def test_a_wrong_path_or_stored_crops_are_refused(source):
    assert "/no/such does not exist, or holds no files. Check --boxes." in steps.refusal(source, boxes="/no/such")
    assert "--boxes such is neither a file nor a folder of XML files in the source" in steps.refusal(
        source, boxes="such"
    )
    with pytest.raises(UsageError, match="--boxes is for whole images"):
        steps.build(source, "out", boxes="b.csv", store="jpeg")


def test_a_namesake_in_another_class_or_split_does_not_get_the_box(tmp_path):
    names = ["val/cat/1.jpg", "val/dog/2.jpg", "val/dog/3.jpg", f"val/dog/{DOG}_7.jpg"]
    source = files.put(tmp_path / "in.tar", make.tar(dict.fromkeys(names, make.jpeg())))
    annotated = ["dog/1", "train/dog/2", "validation/dog/3", f"train/dog/{DOG}_7"]
    archive = make.tar({f"{name}.xml": xml((4, 4), ("pet", 0, 0, 2, 2)) for name in annotated})
    outcome = build(source, tmp_path, files.put(tmp_path / "b.tar", archive))
    assert [name for name, boxes in boxes_in(tmp_path / "out").items() if boxes] == names[2:]
    assert "Left out 2 annotations of no image in the source." in outcome.notes
    assert any(note.startswith("Note: no box is named like a class") for note in outcome.notes)


def test_a_split_that_differs_from_another_in_having_boxes_gets_a_warning(source, tmp_path):
    steps.build(files.copy_for("train", source), tmp_path / "out", write="parquet", split="train")
    notes = build(source, tmp_path, in_a_folder(tmp_path), write="parquet").notes
    assert any(note.startswith("Warning: this split and train differ in the presence of boxes") for note in notes)


@pytest.mark.parametrize("format", ["parquet", "tfds"])
def test_they_are_carried_over_from_our_own_output(source, tmp_path, format):
    build(source, tmp_path, in_a_folder(tmp_path), write=format)
    outcome = steps.build(tmp_path / "out" / format, tmp_path / "again")
    assert boxes_in(tmp_path / "again") == EXPECTED
    assert not any("Not stored" in note for note in outcome.notes)


def test_a_dry_run_counts_the_annotated_images(source, tmp_path):
    assert "Found annotations for 2 images." in build(source, tmp_path, in_a_folder(tmp_path), dry_run=True).notes


@pytest.mark.parametrize("row", [f"{DOG}_1,", f"{DOG}_1,{DOG}", f"{DOG}_1,Chihuahua", f"{DOG}_1"])
@pytest.mark.parametrize("line", [2, 4])
def test_a_row_without_coordinates_is_an_error(source, tmp_path, row, line):
    lines = TABLE.splitlines()
    table = files.put(tmp_path / "boxes.csv", "\n".join([*lines[: line - 1], row, *lines[line - 1 :]]))
    assert f"boxes.csv, line {line}: " in steps.refusal(source, boxes=table, write="tfrecord")
