"""Lists divide the images into splits, by a column or by their names. Codes need --split-column."""

import pytest

from beam_pipeline import UsageError
from tests.support import files, steps

NAMES = ["ant", "bee"]
# Each image's label and the code of its split.
ROWS = {f"{NAMES[at % 2]}/{at}.jpg": (at % 2, (0, 0, 1, 2)[at // 2 % 4]) for at in range(16)}
CODES = "0=train,1=validation,2=test"


def table(header, codes=(0, 1, 2)):
    return header + "".join(f"{name},{label},{codes[code]}\n" for name, (label, code) in ROWS.items())


def of_split(*codes):
    return {name: label for name, (label, code) in ROWS.items() if code in codes}


@pytest.mark.parametrize("header", ["split", "Split_ID", "set", "subset", "test", "is_train", "is_training_image"])
@pytest.mark.parametrize("options", [{}, {"labels_from": "folders"}, {"labels_from": "none"}, {"label_file": "m.csv"}])
def test_codes_are_refused_whatever_gives_the_labels(pack, header, options):
    source = pack(*ROWS, others={"m.csv": table(f"file,label,{header}\n")})
    message = steps.refusal(source, split="train", **options)
    assert f"8 have 0, 4 have 1, 4 have 2. Pass --split-column {header}:0=NAME,1=NAME,2=NAME" in message
    assert steps.labels(source, split="test", split_column=f"{header}:{CODES}", **options).keys() == of_split(2).keys()


@pytest.mark.parametrize("header", ["fold", "test_result", "dataset", "training_hours"])
def test_other_columns_do_not_divide(pack, header):
    assert steps.labels(pack(*ROWS, others={"m.csv": table(f"file,label,{header}\n")})) == of_split(0, 1, 2)


@pytest.mark.parametrize("options", [{"split": "all"}, {"split": "train", "split_column": "none"}])
def test_codes_can_be_ignored(pack, options):
    assert steps.labels(pack(*ROWS, others={"m.csv": table("file,label,split\n")}), **options) == of_split(0, 1, 2)


def test_one_job_builds_each_split_that_has_a_code(pack, tmp_path):
    source = pack(*ROWS, others={"m.csv": table("file,label,site\n", ("1.0", "True", "x"))})
    steps.build(source, tmp_path / "out", split_column="site:1=train,true=train,x=test")
    assert dict(files.examples(tmp_path / "out", "train")) == of_split(0, 1)
    assert dict(files.examples(tmp_path / "out", "test")) == of_split(2)


def test_a_column_without_codes_names_its_splits(pack):
    source = pack(*ROWS, others={"m.csv": table("file,label,site\n", "abc")})
    assert steps.labels(source, split="b", split_column="site") == of_split(1)
    assert "Pass --split a or --split b or --split c" in steps.refusal(source, split="d", split_column="site")


def test_a_code_or_a_column_that_is_not_there(pack):
    source = pack(*ROWS, others={"m.csv": table("file,label,split\n")})
    assert "nothing says what 2 stand" in steps.refusal(source, split_column="split:0=train,1=test")
    assert "m.csv has file, label, split" in steps.refusal(source, split="train", split_column=f"part:{CODES}")


@pytest.mark.parametrize("value", ["split:0", "split:0=a,0=b", "split:0=NAME", ":0=train", "split:0=../x"])
def test_a_faulty_option(pack, value):
    with pytest.raises(UsageError, match="each code once"):
        steps.labels(pack(*ROWS), split_column=value)


def test_a_list_of_codes_without_a_header_goes_by_its_name(pack):
    source = pack(*ROWS, others={"eval_partition.txt": "".join(f"{x} {code}\n" for x, (_, code) in ROWS.items())})
    assert "--split-column eval_partition.txt:0=NAME" in steps.refusal(source, split="train")
    assert steps.labels(source, split="train", split_column=f"eval_partition.txt:{CODES}") == of_split(0)


@pytest.mark.parametrize("options", [{}, {"labels_from": "folders"}])
def test_lists_of_names_divide_class_folders(pack, options):
    lists = {"TrainImages.txt": "\n".join(of_split(0)), "TestImages.txt": "\n".join(of_split(2))}
    source = pack(*ROWS, others=lists)
    assert "put them in none. Pass --on-unlabelled skip" in steps.refusal(source, split="train", **options)
    assert steps.labels(source, split="train", on_unlabelled="skip", **options) == of_split(0)
    assert "Pass --split test or --split train" in steps.refusal(source, **options)


def test_an_image_of_such_a_list_must_be_there(pack):
    lists = {"train.txt": "\n".join([*of_split(0, 1), "ant/99.jpg"]), "test.txt": "\n".join(of_split(2))}
    assert "is named ant/99.jpg" in steps.refusal(pack(*ROWS, others=lists), split="train")
    assert steps.labels(pack(*ROWS, others=lists), split="test") == of_split(2)


def test_an_image_in_two_splits_is_refused(pack):
    lists = {
        "train1.txt": of_split(0, 1),
        "test1.txt": of_split(2),
        "train2.txt": of_split(0, 2),
        "test2.txt": of_split(1),
    }
    source = pack(*ROWS, others={name: "\n".join(images) for name, images in lists.items()})
    assert "Name this split's list with --select" in steps.refusal(source, split="train")
    assert steps.labels(source, split="train", select="train2.txt") == of_split(0, 2)


def test_a_column_divides_the_list_that_is_named_for_a_split(pack):
    source = pack(*ROWS, others={"train.csv": table("file,label,part\n", ("train", "val", "val"))})
    assert steps.labels(source, split="train") == of_split(0)
    assert steps.labels(source) == of_split(1, 2)
