"""Every reader refuses a small file that unpacks to far more, and names a way out that works.

`test_limits.py` measures the memory that such refusals take.
"""

import io
import json
import struct
import tarfile
import zipfile
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from isal import igzip
from scipy.io import savemat

from beam_pipeline import DataError
from beam_pipeline.audit import model_classes
from beam_pipeline.base.limits import Limits
from beam_pipeline.integrity import foreign
from beam_pipeline.tables import table
from beam_pipeline.tables.files import ListFile
from beam_pipeline.tfrecords import tf_example
from tests.support import bombs, files, make, steps

IMAGE = make.jpeg(size=(8, 8))
IMAGES = {"ant/a.jpg": IMAGE, "bee/b.jpg": IMAGE}
RATIO = "If that is right, raise --max-unpack-ratio."
MILLION = 1_000_000
RECORD = bombs.record(tf_example.serialise({"image": IMAGE, "label": 0}))
gzipped = partial(igzip.compress, compresslevel=1)


def matlab_of_zeros():
    buffer = io.BytesIO()
    savemat(buffer, {"labels": np.zeros(3 * MILLION, np.uint8)}, do_compression=True)
    return buffer.getvalue()


def matlab_that_claims(value):
    return make.matlab({"labels": value}).replace(struct.pack("<ii", 1, 3), struct.pack("<ii", 1, 20 * MILLION))


def zip_that_claims(members, size):
    """The first member has this size by the directory."""
    packed = bytearray(make.zip_of(members))
    struct.pack_into("<I", packed, packed.index(b"PK\x01\x02") + 24, size)
    return bytes(packed)


def zip_of_a_long_directory(rows):
    packed = make.zip_of({"a": b""})
    start = packed.index(b"PK\x01\x02")
    directory = packed[start : packed.index(b"PK\x05\x06")] * rows
    return packed[:start] + directory + struct.pack("<4s4H2LH", b"PK\x05\x06", 0, 0, 1, 1, len(directory), start, 0)


def record_of_zeros(count):
    """A label of `count` zeros, each one byte long."""
    data = bytes(count)
    for field in (1, 3):
        data = tf_example._enclosed(data, 0, field=field)
    data = tf_example._enclosed(b"label", 0, field=1) + tf_example._enclosed(data, 0, field=2)
    return bombs.record(tf_example._enclosed(tf_example._enclosed(data, 0, field=1), 0, field=1))


@pytest.fixture
def source(tmp_path):
    return files.put(tmp_path / "in.tar", make.tar(IMAGES))


LISTS = {
    "JSON objects": lambda: b"[" + b"{}," * 2 * MILLION + b"{}]",
    "JSON numbers": lambda: b"[" + b"0," * 12 * MILLION + b"0]",
    "JSON Lines": lambda: b"{}\n" * 2 * MILLION,
    "COCO": lambda: b'{"image_id": 1, "images": [], "annotations": [' + b"{}," * 2 * MILLION + b"{}]}",
    "empty lines": lambda: gzipped(b"\n" * 2 * MILLION + b"a.jpg 0"),
    "columns": lambda: (b"a.jpg" + b"," * 60_000 + b"\n") * 250,
    "one long row among short ones": lambda: b"b.jpg,1\n" * 10_000 + b"a.jpg" + b",1" * 2000,
    "compressed .mat": matlab_of_zeros,
    ".mat with cells that are not there": lambda: matlab_that_claims(np.array(["a", "b", "c"], object)),
    ".mat with structs that are not there": lambda: matlab_that_claims(np.zeros(3, [("name", "O"), ("label", "O")])),
    "devkit": lambda: zip_that_claims({"ILSVRC2012_validation_ground_truth.txt": "1", "meta.mat": ""}, 900 * MILLION),
}


@pytest.mark.parametrize("case", LISTS)
def test_a_label_file(source, tmp_path, case):
    listed = files.put(tmp_path / "list", LISTS[case]())
    message = steps.refusal(source, label_file=listed)
    assert message.startswith(f"{listed} ") and message.endswith(RATIO)


@pytest.mark.parametrize(
    ("option", "case"),
    [
        ("classes", "JSON objects"),
        ("classes", "empty lines"),
        ("classes", "compressed .mat"),
        ("only_classes", "JSON objects"),
        ("select", "empty lines"),
        ("exclude", "empty lines"),
        ("boxes", "empty lines"),
    ],
)
def test_the_other_lists(source, tmp_path, option, case):
    assert steps.refusal(source, **{option: files.put(tmp_path / "list.txt", LISTS[case]())}).endswith(RATIO)


def test_the_classes_of_audit_name_no_flag_that_it_lacks(tmp_path):
    with pytest.raises(DataError, match=r"2,000,000 lines, .* compresses to\. Pass LOC_synset_mapping\.txt"):
        model_classes.read_list(str(files.put(tmp_path / "list.txt", LISTS["empty lines"]())))


@pytest.mark.slow
def test_a_long_list_that_names_different_images_is_read(source, tmp_path):
    remarks = [[number, number * 7919 % 100_003] for number in range(900_000)]
    coco = {
        "images": [{"id": at, "file_name": name} for at, name in enumerate(IMAGES)],
        "annotations": [{"image_id": at, "category_id": at, "segmentation": remarks * at} for at in (0, 1)],
    }
    listed = files.put(tmp_path / "list.json", json.dumps(coco))
    assert steps.labels(source, label_file=listed) == {"ant/a.jpg": 0, "bee/b.jpg": 1}
    assert steps.refusal(source, label_file=listed, max_unpack_ratio=1).endswith(RATIO)


@pytest.mark.parametrize(
    ("name", "content"),
    [("l.txt", "a.jpg 0\nb.jpg 1\n"), ("l.json", "[0, 1]"), ("l.mat", make.matlab({"labels": [0, 1]}))],
    ids=["text", "JSON", ".mat"],
)
def test_the_rows_of_a_list_are_limited_exactly(source, tmp_path, name, content):
    listed = files.put(tmp_path / name, content)
    assert steps.refusal(source, label_file=listed, max_rows=1).endswith("raise --max-rows.")
    assert len(steps.planned(source, label_file=listed, max_rows=2)) == 2


def test_a_long_key_is_not_copied_for_each_field():
    content = json.dumps([{"image": "a.jpg", "k" * 10_000: {"x": 0, "y": 1}}])
    header = table.parse(ListFile("l.json", content.encode()), Limits()).header
    assert len(header) == 3 and max(map(len, header)) < 300


INPUTS = {
    "a sidecar": lambda: make.tar(
        IMAGES | {"ant/a.json": b'{"label": 0}', "bee/b.json": b'{"label": [' + b"{}," * 2 * MILLION + b"{}]}"}
    ),
    "many lists": lambda: make.tar(IMAGES | {f"{at}.txt": b"a.jpg 0\n" + b"\n" * 100_000 for at in range(64)}),
    "a list in a zip": lambda: zip_that_claims({"labels.txt": "a.jpg 0"} | IMAGES, 900 * MILLION),
    "a zip's directory": lambda: gzipped(zip_of_a_long_directory(200_000)),
    "many inner archives": lambda: make.tar(
        dict.fromkeys((f"{at}.zip" for at in range(20)), zip_that_claims({"a.txt": ""}, 60 * MILLION))
    ),
    "long folders": lambda: gzipped(make.tar({f"{at}/" + ("a" * 600 + "/") * 98 + "a.jpg": b"" for at in range(20)})),
    "Parquet rows": lambda: bombs.parquet(image=pa.nulls(200_000, pa.binary())),
    "Parquet names": lambda: bombs.parquet(image=[IMAGE] * 32, path=bombs.repeated("x" * 4 * MILLION, 32)),
    "Parquet categories": lambda: bombs.parquet(
        {"store_schema": True}, image=[IMAGE] * 128, label=bombs.repeated("x" * MILLION, 128)
    ),
    "nulls in a Parquet list": lambda: bombs.parquet(
        image=[IMAGE], label=bombs.one_list(pa.nulls(10 * MILLION, pa.int8()))
    ),
    "texts in a Parquet list": lambda: bombs.parquet(
        image=[IMAGE], label=bombs.one_list(bombs.repeated("x" * 100_000, 1000))
    ),
    "prefixes in a Parquet list": lambda: bombs.parquet(
        {"use_dictionary": False, "column_encoding": {"label.list.element": "DELTA_BYTE_ARRAY"}},
        image=[IMAGE],
        label=[["x" * 70_000] * 1000],
    ),
    "values in a TFRecord": lambda: gzipped(RECORD + record_of_zeros(12 * MILLION)),
    "values in small TFRecords": lambda: gzipped(
        RECORD + bombs.record(tf_example.serialise({"x": tf_example.Values("int", [0] * 500_000)})) * 24
    ),
}


@pytest.mark.parametrize("case", INPUTS)
def test_an_input(tmp_path, case):
    source = files.put(tmp_path / "in", INPUTS[case]())
    message = steps.refusal(source)
    assert message.startswith(str(source)) and RATIO in message


def test_a_parquet_page_is_refused_by_its_header(tmp_path):
    data = bombs.parquet({"use_dictionary": False}, image=[bytes(70 * MILLION)])
    damaged = data[:100] + bytes(100) + data[200:]  # So unpacking it would fail in another way.
    assert steps.refusal(files.put(tmp_path / "in", damaged)).endswith(f"with image in row group 0. {RATIO}")


def test_a_higher_ratio_lets_an_input_through(tmp_path):
    data = bombs.parquet(image=bombs.repeated(IMAGE + bytes(4 * MILLION), 17), label=[0] * 17)
    source = files.put(tmp_path / "in", data)
    assert steps.refusal(source).endswith(f"with row group 0. {RATIO}")
    assert len(steps.planned(source, max_unpack_ratio=100_000)) == 17


@pytest.mark.parametrize(
    "data",
    [RECORD * 3, bombs.parquet(image=[IMAGE] * 3, label=[0] * 3)],
    ids=["TFRecord", "Parquet"],
)
def test_the_records_of_a_file_and_their_fields_are_limited(tmp_path, data):
    source = files.put(tmp_path / "in", data)
    assert steps.refusal(source, max_rows=2).endswith("raise --max-rows.")
    assert steps.refusal(source, keep_columns="x=label", max_label_bytes=20).endswith("raise --max-label-bytes.")
    assert len(steps.planned(source, max_rows=3, keep_columns="x=label", max_label_bytes=100)) == 3


def test_lists_of_texts_in_parquet_are_kept_as_they_are(tmp_path):
    tags = [["a", "b", "a"], [], ["c"]] * 12
    data = bombs.parquet({"row_group_size": 20}, image=[IMAGE] * 36, label=[0] * 36, tags=tags)
    listed = steps.listed(files.put(tmp_path / "in", data), keep_columns="tags")
    assert [json.loads(cell)["tags"] for cell in listed.table["columns"].to_pylist()] == tags


def test_verify_says_to_unpack_such_shards(tmp_path):
    (shards,) = foreign.find(files.put(tmp_path / "in", INPUTS["values in a TFRecord"]()), None)
    with pytest.raises(
        DataError, match=r"500 times its size, with record 1, at byte [\d,]+\. If that is right, unpack"
    ):
        foreign.verify(shards)


@pytest.mark.slow
def test_empty_records(tmp_path):
    source = files.put(tmp_path / "in", gzipped(RECORD + bombs.record(b"") * 200_000))
    assert steps.refusal(source).endswith(RATIO)
    with pytest.raises(DataError, match="unpack it, and check the result"):
        foreign.verify(*foreign.find(source, None))


def test_folders_that_are_too_deep(tmp_path):
    folder = tarfile.TarInfo()
    folder.type = tarfile.DIRTYPE
    for deep in ({"a/" * 101 + "c.jpg": IMAGE}, {"a/" * 101: folder}):
        assert "more than 100 folders deep" in steps.refusal(files.put(tmp_path / "in", make.tar(IMAGES | deep)))


@pytest.mark.parametrize(
    ("xml", "words"),
    [
        ("<annotation>" + "<a/>" * MILLION + "</annotation>", "has more than 1,000,000 tags and attributes"),
        ('<!DOCTYPE a [<!ENTITY a "<a/><a/>">]><annotation>&a;</annotation>', "has definitions in its DOCTYPE"),
    ],
    ids=["tags", "entities"],
)
def test_the_xml_of_boxes(source, tmp_path, xml, words):
    for encoding in ("utf-8", "utf-16"):
        packed = files.put(tmp_path / "boxes.zip", make.zip_of({"a.xml": xml.encode(encoding)}, zipfile.ZIP_STORED))
        assert steps.refusal(source, boxes=packed, write="tfrecord").startswith(f"{packed}, a.xml {words}")


@pytest.mark.parametrize("input", ["shards", "shards/*"])
def test_many_small_shards_share_one_allowance(tmp_path, input):
    rows = pa.table({"image": pa.nulls(100_000, pa.binary()), "label": np.zeros(100_000, np.int64)})
    (tmp_path / "shards").mkdir()
    for number in range(8):
        pq.write_table(rows, tmp_path / f"shards/validation-{number:05d}-of-00008.parquet")
    assert RATIO in steps.refusal(tmp_path / input)


def test_plain_images_in_a_zip_and_a_matrix_beside_a_list_are_ordinary(tmp_path):
    members = {f"{number}.bmp": b"BM" + bytes(MILLION) for number in range(80)}
    source = files.put(tmp_path / "in.zip", make.zip_of(members, zipfile.ZIP_BZIP2))
    buffer = io.BytesIO()
    variables = {"names": list(members), "labels": np.arange(80) % 2, "unused": np.zeros((1500, 1000), np.uint8)}
    savemat(buffer, variables, do_compression=True)
    assert len(steps.labels(source, label_file=files.put(tmp_path / "list.mat", buffer.getvalue()))) == 80
