"""The work of matching names and choosing labels grows with the input, and not with its square."""

import sys
from collections import Counter

import pytest

from tests.support import files, make, shards, steps

IMAGE = make.jpeg(size=(8, 8))
XML = (
    b"<annotation><object><name>x</name>"
    b"<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax></bndbox></object></annotation>"
)


def calls_while_planning(source, **options):
    """How often each function is called in this thread, which joins the labels. Built-in ones count as "c_call"."""
    calls = Counter()
    sys.setprofile(lambda frame, event, _: calls.update([frame.f_code.co_name if event == "call" else event]))
    try:
        steps.planned(source, **options)
    finally:
        sys.setprofile(None)
    return calls


def namesakes(count, folder=""):
    return {f"kind{at}x/{folder}image.jpg": IMAGE for at in range(count)}


def boxes(count, images="", annotations=""):
    xml_files = {f"kind{at}x/{annotations}image.xml": XML for at in range(count)}
    return namesakes(count, images), {"boxes": make.tar(xml_files)}


def absent_namesakes(count):
    rows = "".join(f"/data/other{at}x/image.jpg\n" for at in range(count))
    return namesakes(count) | {"README": b""}, {"exclude": "kind0x/image.jpg\n" + rows}


CASES = {
    "boxes in class folders": boxes,
    "boxes in folders of their own": lambda count: boxes(count, "images/", "annotations/"),
    "a list with longer paths": absent_namesakes,
    "--only-classes": lambda count: (
        namesakes(count),
        {"only_classes": "".join(f"kind{at}x\n" for at in range(count))},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_four_times_the_classes_take_four_times_the_work(tmp_path, case):
    def work(count):
        members, lists = CASES[case](count)
        options = {option: files.put(tmp_path / option, data) for option, data in lists.items()}
        source = files.put(tmp_path / "in.tar", make.tar(members))
        return calls_while_planning(source, labels_from="folders", write="tfrecord", **options).total()

    work(2)  # It imports what is needed.
    few, more, many = work(10), work(40), work(130)
    assert many - few < 4.5 * (more - few)


def test_four_times_the_columns_take_four_times_the_work(tmp_path):
    source = files.put(tmp_path / "in.tar", make.tar({f"{at}.jpg": IMAGE for at in range(4)}))

    def work(count):
        rows = "file" + ",label" * count + "\n" + "".join(f"{at}.jpg{f',{at % 2}' * count}\n" for at in range(4))
        return calls_while_planning(source, label_file=files.put(tmp_path / "list.csv", rows)).total()

    work(2)
    few, more, many = work(10), work(40), work(130)
    assert many - few < 4.5 * (more - few)


def test_lists_of_ids_are_not_parsed_for_each_other_list(tmp_path):
    others = {f"{at}.txt": b"1 2\n3 4\n" if at % 2 else b"ant/a.jpg 0\nbee/b.jpg 0\n" for at in range(20)}
    source = files.put(tmp_path / "in.tar", make.tar({"ant/a.jpg": IMAGE, "bee/b.jpg": IMAGE} | others))
    assert 0 < calls_while_planning(source)["_rows_or_lines"] <= 2 * len(others)


def test_the_class_names_of_parquet_shards_are_stored_once(tmp_path):
    class_names = [f"kind {at}" for at in range(2000)]
    for at in range(8):
        data = shards.parquet([(f"{at}.jpg", IMAGE, at)], class_names[: 1000 if at == 0 else None])
        files.put(tmp_path / f"in/train-{at}-of-8.parquet", data)
    stepper = steps.Stepper(tmp_path / "in", tmp_path / "out", split="train").through("ListInnerArchives")
    assert sum(path.read_bytes().count(b"kind 1999") for path in (tmp_path / "out").rglob("*") if path.is_file()) == 1
    assert stepper.finish().class_count == 2000


def test_a_column_past_those_of_the_menu_is_counted(tmp_path):
    images = make.images(6)
    source = files.put(tmp_path / "in.tar", make.tar(images))
    rows = (f"{name},{f'x{at % 2},' * 14}{('ant', 'bee', 'cat')[at % 3]}\n" for at, name in enumerate(images))
    listed, classes = files.put(tmp_path / "b.csv", "".join(rows)), files.put(tmp_path / "c.txt", "ant\nbee\ncat\n")
    assert "and 3 more" in steps.refusal(source, label_file=listed)
    assert list(steps.labels(source, label_file=listed, classes=classes).values()) == [0, 1, 2, 0, 1, 2]
