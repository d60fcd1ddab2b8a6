"""--keep-columns, from lists and from records."""

import datetime
import math

import pytest

from beam_pipeline import DataError, UsageError
from tests.support import files, make, outputs, shards, steps
from tests.support.outputs import EVERY_FORMAT

MEMBERS = {f"{letter}.jpg": make.jpeg(seed) for seed, letter in enumerate("abc")}
PRICES = ("1.200", "950", "12.000")
LIST = """file,label,Age,score,zip,gaps,big,note
c.jpg,cat,3,0.5,01234,,,"=x, ""y"" é"
a.jpg,dog,-4,1e-3,99999,7,16777217,
b.jpg,cat,0,2,12345,8,1,z
"""


def kept(folder, source, columns, format="parquet", **options):
    steps.build(source, folder / "out", write=format, keep_columns=columns, overwrite=True, **options)
    return [example.others for example in outputs.read(folder / "out", format)]


@pytest.fixture
def source(tmp_path):
    return files.put(tmp_path / "in.tar", make.tar(MEMBERS | {"list.csv": LIST.encode()}))


def test_each_column_has_one_type_in_every_format(source, tmp_path):
    steps.build(source, tmp_path, write=EVERY_FORMAT, keep_columns=["age, score,zip", "gaps,big,remark=8"])
    types = {"age": "int", "score": "float", "zip": "text", "gaps": "float", "big": "text", "remark": "text"}
    assert {column["name"]: column["type"] for column in files.manifest(tmp_path)["columns"]} == types
    first = {"age": 3, "score": 0.5, "zip": "01234", "gaps": None, "big": "", "remark": '=x, "y" é'}
    second = {"age": -4, "score": 0.001, "zip": "99999", "gaps": 7, "big": "16777217", "remark": ""}
    for format in ("parquet", "webdataset"):
        assert [example.others for example in outputs.read(tmp_path, format)][:2] == [first, second]
    for format in ("tfrecord", "tfds", "array-record"):
        found = outputs.read(tmp_path, format)[0].others
        assert math.isnan(*found.pop("gaps"))
        assert found == {"age": [3], "score": [0.5], "zip": [b"01234"], "big": [b""], "remark": ['=x, "y" é'.encode()]}


@pytest.mark.parametrize(("other", "expected"), [("0,25", "1.200"), ("0.25", 1.2)])
def test_a_point_is_in_doubt_beside_decimal_commas(source, tmp_path, other, expected):
    rows = "".join(
        f"{name};{at % 2};{price};{other}\n" for at, (name, price) in enumerate(zip(MEMBERS, PRICES, strict=True))
    )
    listed = files.put(tmp_path / "prices.csv", "file;label;price;weight\n" + rows)
    assert kept(tmp_path, source, "price", label_file=listed)[0] == {"price": expected}


def test_the_type_does_not_depend_on_the_images_taken(source, tmp_path):
    assert kept(tmp_path, source, "zip", exclude=files.put(tmp_path / "x.txt", "c.jpg\n"))[0] == {"zip": "99999"}


def test_from_a_list_beside_the_folders_that_give_the_labels(tmp_path):
    members = {f"n0000000{n % 2}/{n}.jpg": make.jpeg(0, (8, 8)) for n in range(240)}
    listed = "file,url\n" + "".join(f"{name},https://example.test/{name[10:-4]}/view\n" for name in members)
    source = files.put(tmp_path / "in.tar", make.tar(members | {"credits.csv": listed.encode()}))
    assert kept(tmp_path, source, "url") == [
        {"url": f"https://example.test/{name[10:-4]}/view"} for name in sorted(members)
    ]


def test_from_the_lists_of_several_splits(tmp_path):
    lists = {"train.csv": b"file,label,age\na.jpg,cat,1\nb.jpg,dog,2\n", "val.csv": b"file,label,age\nc.jpg,cat,3\n"}
    assert kept(tmp_path, files.put(tmp_path / "in.tar", make.tar(MEMBERS | lists)), "age") == [{"age": 3}]


def test_from_parquet(tmp_path):
    columns = {"tags": [["a", "b"], None, []], "ok": [True, False, True], "day": [datetime.date(2020, 1, 2)] * 3}
    examples = [(name, data, 0) for name, data in MEMBERS.items()]
    source = files.put(tmp_path / "in.parquet", shards.parquet(examples, ["cat"], columns | {"deep": [{"a": 1}] * 3}))
    assert "Not stored: the records' tags, ok, day, deep. --keep-columns keeps such fields." in (
        steps.build(source, tmp_path / "out").notes
    )
    assert kept(tmp_path, source, "tags,ok,day")[:2] == [
        {"tags": ["a", "b"], "ok": 1, "day": "2020-01-02"},
        {"tags": [], "ok": 0, "day": "2020-01-02"},
    ]
    assert "in row 0, deep is not a number, a text or a list of those" in steps.refusal(source, keep_columns="deep")


def test_from_tfrecords(tmp_path):
    more = [{"ids": [1, 2], "image/class/human": "x"}, {"ids": 3}, {}]
    records = [shards.classic(*item, -1, **fields) for item, fields in zip(MEMBERS.items(), more, strict=True)]
    source = files.put(tmp_path / "in.tfrecord", shards.tfrecord(records))
    assert kept(tmp_path, source, "ids,human=image/class/human") == [
        {"ids": [1, 2], "human": "x"},
        {"ids": [3], "human": ""},
        {"ids": [], "human": ""},
    ]


def test_a_failed_run_does_not_leave_a_listing_without_the_column(tmp_path):
    source = files.put(tmp_path / "in.parquet", shards.parquet([("a.jpg", make.jpeg(), 0)], ["cat"], {"age": [5]}))
    with pytest.raises(DataError, match=r"--keep-columns names 'aeg', which is in no list or record\. .* has age\."):
        kept(tmp_path, source, "aeg")
    assert kept(tmp_path, source, "age") == [{"age": 5}]


def test_a_column_that_is_not_there(source, tmp_path):
    assert "list.csv has file, label, Age, score, zip, gaps, big, note." in steps.refusal(source, keep_columns="x")
    in_folders = files.put(tmp_path / "folders.tar", make.tar(make.in_class_folders(4, 2)))
    assert "Pass the list that has it as --label-file" in steps.refusal(in_folders, keep_columns="x")


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        (
            "label",
            "--write parquet has a feature label of its own. Rename yours with --keep-columns source_label=label",
        ),
        ("a,a=b", "names a twice"),
        ("a=", "write each as COLUMN, or as NEW=COLUMN"),
    ],
)
def test_wrong_names(columns, words):
    with pytest.raises(UsageError, match=words):
        steps.build("in", "out", write="parquet", keep_columns=columns)


@pytest.mark.parametrize("labels_from", ["folders", "auto"])
def test_from_a_list_whatever_gives_the_labels(tmp_path, labels_from):
    members = {"cat/a.jpg": make.jpeg(), "cat/a.cls": b"0", "dog/b.jpg": make.jpeg(), "dog/b.cls": b"1"}
    source = files.put(tmp_path / "in.tar", make.tar(members | {"meta.csv": b"file,age\na.jpg,3\nb.jpg,4\n"}))
    assert kept(tmp_path, source, "age", labels_from=labels_from) == [{"age": 3}, {"age": 4}]


def test_missing_numbers_and_the_summarys_types(tmp_path):
    listed = "file,label,age,size,code\na.jpg,cat,NaN,1,NA\nb.jpg,dog,#N/A,2 cm,NO\nc.jpg,cat,3,3,SE\n"
    source = files.put(tmp_path / "in.tar", make.tar(MEMBERS | {"list.csv": listed.encode()}))
    assert kept(tmp_path, source, "age,size,code")[0] == {"age": None, "size": "1", "code": "NA"}
    assert (
        "Kept columns: age as fractions; size as text, since '2 cm' is no plain number; code as text."
        in files.manifest(tmp_path / "out")["notes"]
    )


@pytest.mark.parametrize(("labels_from", "labels"), [("folders", [0, 0, 1]), ("none", [-1, -1, -1])])
def test_a_label_file_may_give_only_columns(tmp_path, labels_from, labels):
    source = files.put(
        tmp_path / "in.tar", make.tar(dict(zip(("x/a.jpg", "x/b.jpg", "y/c.jpg"), MEMBERS.values(), strict=True)))
    )
    found = kept(tmp_path, source, "note", label_file=files.put(tmp_path / "l.csv", LIST), labels_from=labels_from)
    assert [item["note"] for item in found] == ["", "z", '=x, "y" é']
    assert [label for _, label in files.examples(tmp_path / "out")] == labels
