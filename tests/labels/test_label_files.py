"""A list gives the right labels however it was saved, or a refusal that names the cause."""

import gzip
import json

import pytest

from tests.support import files, make, steps

PAIRS = [("val/b 2.JPEG", 65), ("val/a.JPEG", 970), ("val/é,c.JPEG", 0), ("val/d.JPEG", 65)]
IMAGE = make.jpeg()


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return files.put(
        tmp_path_factory.mktemp("source") / "in.tar", make.tar({f"top/{name}": IMAGE for name, _ in PAIRS})
    )


def lines(template, end="\n"):
    return "".join(template.format(name=name, label=label, row=row) + end for row, (name, label) in enumerate(PAIRS))


PLAIN = lines("{name} {label}")
RECORDS = [{"id": row, "file": name, "label": label, "box": [1, 2]} for row, (name, label) in enumerate(PAIRS)]
ORDINARY = {
    "plain": PLAIN,
    "no last line end": PLAIN.rstrip(),
    "BOM": PLAIN.encode("utf-8-sig"),
    "UTF-16": lines("{name}\t{label}", "\r\n").encode("utf-16"),
    "UTF-16 without a mark": PLAIN.encode("utf-16-be"),
    "Windows-1252": PLAIN.encode("cp1252"),
    "decomposed accents": PLAIN.replace("é", "e\u0301"),
    "gzip": gzip.compress(PLAIN.encode()),
    "CRLF": lines("{name} {label}", "\r\n"),
    "CR": lines("{name} {label}", "\r"),
    "blank lines and padding": "\n" + lines("  {name}    {label} ", "\n \n"),
    "tabs and spaces mixed": PLAIN.replace(" 970", "\t970"),
    "commas and quotes": lines('"{name}",{label}'),
    "all quoted": lines('"{name}", "{label}"'),
    "quotes and spaces": lines('"{name}" {label}'),
    "semicolons": lines("{name};{label}"),
    "pipes": lines("{name} | {label}"),
    "colons": lines("{name}: {label}"),
    "empty columns and rows": lines(";{name};{label};;") + ";;;;\n",
    "label first": lines("{label} {name}"),
    "a header": "filename label\n" + PLAIN,
    "title rows": "ImageNet validation labels 2012\n\nExported by me;;\nImage;Class\n" + lines("{name};{label}"),
    "a spreadsheet's hint": "sep=;\n" + lines("{name};{label}"),
    "comments": "# old.JPEG 3\n" + PLAIN,
    "65.0": lines("{name} {label}.0"),
    "6.5e+01": lines("{name} {label:.18e}"),
    "pasted JSON": f"```json\n// labels\n{json.dumps(RECORDS, indent=1)}\n```\n",
    "65,00": lines("{name};{label},00"),
    "backslashes": PLAIN.replace("/", "\\"),
    "whole paths": lines("./top/{name} {label}"),
    "another machine's paths": lines("C:\\data\\top/{name} {label}"),
    "base names": PLAIN.replace("val/", ""),
    "no extensions": PLAIN.replace(".JPEG", ""),
    "another extension": PLAIN.replace(".JPEG", ".jpg"),
    "upper case": PLAIN.upper(),
    "the index of pandas": ",0,1\n" + lines('{row},"{name}",{label}'),
    "a box": "file;x;y;w;h;class\n" + lines("{name};1;{row};3;4;{label}"),
    "y": "file;y;n\n" + lines("{name};{label};{row}"),
    "class names beside": lines("{name};class {label};{label}"),
    "more columns": "width,path,label,height\n" + lines('50{row},"{name}",{label},375'),
    "a caption over two lines": "image,caption,target\n" + lines('"{name}","one\ntwo",{label}'),
    "JSON object": json.dumps(dict(PAIRS)),
    "JSON pairs": json.dumps(PAIRS, indent=1),
    "JSON records": json.dumps(RECORDS),
    "JSON with notes": json.dumps({"version": 2, "labels": PAIRS}),
    "JSON columns": json.dumps({"image": [name for name, _ in PAIRS], "label": [label for _, label in PAIRS]}),
    "JSON objects by name": json.dumps({name: {"label": str(label), "width": 5} for name, label in PAIRS}),
    "JSON Lines": "".join(json.dumps(record) + "\r\n" for record in RECORDS),
}


@pytest.mark.parametrize("form", ORDINARY)
def test_an_ordinary_list(source, tmp_path, form):
    found = steps.planned(source, label_file=files.put(tmp_path / "labels", ORDINARY[form]))
    assert found == [(f"top/{name}", label) for name, label in PAIRS]


@pytest.mark.parametrize("form", ["plain", "UTF-16", "title rows", "no extensions", "JSON records", "JSON pairs"])
def test_a_list_is_found_inside_the_source(tmp_path, form):
    listed = ORDINARY[form] if isinstance(ORDINARY[form], bytes) else ORDINARY[form].encode()
    others = {"README.txt": b"Images such as a.JPEG\nare for\nresearch only.\n", "top/classes.txt": b"cat\ndog\n"}
    source = files.put(
        tmp_path / "in.tar", make.tar({f"top/{name}": IMAGE for name, _ in PAIRS} | others | {"top/l.txt": listed})
    )
    assert steps.planned(source) == [(f"top/{name}", label) for name, label in PAIRS]


REFUSED = {
    "empty": ("\n\n", "lists nothing"),
    "names alone": (lines("{name}"), "goes to --select"),
    "no name in common": ("x.JPEG 0\ny.JPEG 1\n", "The list has x.JPEG, y.JPEG; the source has top/val/b 2.JPEG"),
    "a missing image": (
        PLAIN + "e.JPEG 1\nf.JPEG 2\n",
        "line 5: no image in in.tar is named e.JPEG (1 more is missing",
    ),
    "an unlabelled image": (PLAIN.replace("val/a.JPEG 970\n", ""), "1 image of 4 has no label: top/val/a.JPEG"),
    "an empty label": (lines("{name};{label}").replace("970", ""), "1 image of 4 has no label: top/val/a.JPEG"),
    "a name twice": (PLAIN + "A.jpeg 970\n", "line 5: top/val/a.JPEG is listed twice, first at line 2"),
    "a name twice in JSON": (
        json.dumps(dict(PAIRS))[:-1] + ', "val/a.JPEG": 3}',
        "entry 5: top/val/a.JPEG is listed twice",
    ),
    "a typing error": (PLAIN.replace("970", "97O"), "line 2: the label '97O' is not a whole number"),
    "a separator of thousands": (PLAIN.replace("970", "1.000"), "line 2: the label 1.000 may mean 1 or 1000"),
    "a fraction": (PLAIN.replace("970", "97.5"), "line 2: the label '97.5' is not a whole number"),
    "a negative label": (PLAIN.replace("970", "-1"), "line 2: the label -1 is not between 0 and"),
    "a second label": (PLAIN.replace("970", "970 795"), "line 2: the label could be in column 2"),
    "two columns of numbers": (lines("{name}\t{label}\t{row}"), "--label-column"),
    "class names and other numbers": ("file;breed;age\n" + lines("{name};dog{label};{row}"), "column 2 (breed)"),
    "several labels in JSON": (
        json.dumps(dict(PAIRS) | {"val/a.JPEG": [970, 795]}),
        "entry 2: [970, 795] is not one label",
    ),
    "several labels in records": (
        json.dumps([{"file": name, "label": [label, 1]} for name, label in PAIRS]),
        "is not one label",
    ),
    "cut JSON": (json.dumps(PAIRS)[:-9], "this is not JSON"),
    "an open quote": (lines("{name};{label}").replace("val/a", '"val/a'), "line 2: a quote opens here"),
    "a class in two spellings": (lines("{name};c{label}").replace("c970", "c65."), "only in case or the like"),
    "splits alone": ("file;split\n" + lines("{name};train").replace("train", "val", 1), "Nothing says which column"),
    "no 0": (PLAIN.replace(" 0", " 1"), "the labels run from 1 to 970 with no 0"),
    "too few labels alone": ("0\n1\n2\n", "has 3 labels and no names, so it needs as many images, but there are 4"),
    "a spreadsheet": (make.zip_of({"xl/workbook.xml": "<x/>"}), "Save a spreadsheet as CSV"),
    "not text": (IMAGE, "this is not text"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_a_faulty_list(source, tmp_path, form):
    content, words = REFUSED[form]
    message = steps.refusal(source, label_file=files.put(tmp_path / "labels", content))
    assert words in message
    assert f"{tmp_path}/labels" in message


@pytest.mark.parametrize("column", ["noisy", "NOISY", 3])
def test_the_user_names_a_column(source, tmp_path, column):
    listed = files.put(tmp_path / "labels", "file;clean;noisy\n" + lines("{name};{label};{row}"))
    assert [label for _, label in steps.planned(source, label_file=listed, label_column=column)] == [0, 1, 2, 3]
    assert "has no column 'nosy'" in steps.refusal(source, label_file=listed, label_column="nosy")


def test_the_user_names_the_column_of_names(source, tmp_path):
    listed = files.put(tmp_path / "labels", "like;file;label\n" + lines("d.JPEG;{name};{label}"))
    assert [label for _, label in steps.planned(source, label_file=listed, name_column="file")] == [65, 970, 0, 65]


def test_the_summary_says_how_the_list_was_read(source, tmp_path):
    listed = files.put(tmp_path / "l.csv", "Class;Image\n" + lines("{label};{name}").replace(".JPEG", ""))
    assert steps.build(source, tmp_path, label_file=listed).notes[:2] == (
        f"Labels: {listed}: names in column 2 (Image), labels in column 1 (Class), below 1 heading line; "
        "matched by name without extension or case.",
        "Numbering: counted from 0.",
    )


def test_missing_and_unlabelled_images_are_skipped_on_request(source, tmp_path):
    listed = files.put(tmp_path / "labels", PLAIN.replace("val/a.", "val/gone."))
    options = {"label_file": listed, "on_missing_image": "skip", "on_unlabelled": "skip"}
    assert steps.build(source, tmp_path, **options).skipped == {"missing-image": 1, "unlabelled": 1}
    assert files.binary(tmp_path)[1].tolist() == [65, 0, 65]
    assert files.table(tmp_path, kind="rejects") == [
        {"name": "val/gone.JPEG", "fault": "missing-image", "cause": "listed at line 2, but not in the source"},
        {"name": "top/val/a.JPEG", "fault": "unlabelled", "cause": "it has no label"},
    ]
    assert "than --max-skipped allows" in steps.refusal(source, max_skipped=1, **options)


def test_a_line_break_in_a_quoted_label_is_a_space(tmp_path):
    source = files.put(tmp_path / "in.tar", make.tar({f"{name}.jpg": make.jpeg() for name in "abc"}))
    listed = files.put(tmp_path / "list.csv", 'file,label\na.jpg,red fox\nb.jpg,"red\nfox"\nc.jpg,wolf\n')
    assert steps.labels(source, label_file=listed) == {"a.jpg": 0, "b.jpg": 0, "c.jpg": 1}
