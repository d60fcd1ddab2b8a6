"""Lists divide the images into splits, by a column or by their names. Codes need --split-column."""

import json

import pyarrow as pa
import pytest
from pyarrow import parquet

from beam_pipeline import UsageError
from tests.support import files, photos, steps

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


@pytest.mark.parametrize("labels", [{}, {"labels.csv": table("file,label,other\n")}], ids=["folders", "a list"])
def test_a_list_of_one_split_keeps_its_images_out_of_the_others(pack, labels):
    source = pack(*ROWS, others={"test.txt": "\n".join(of_split(2)), **labels})
    assert "none is train" in steps.refusal(source, split="train")
    assert steps.labels(source, split="train", exclude="test.txt") == of_split(0, 1)
    assert "put them in none" in steps.refusal(source, split="test")
    assert steps.labels(source, split="test", on_unlabelled="skip") == of_split(2)


def test_empty_cells_may_be_given_a_split(pack):
    source = pack(*ROWS, others={"m.csv": table("file,label,split\n", ("", "", "test"))})
    assert "--split-column split:test=test,=train" in steps.refusal(source, split="train")
    assert steps.labels(source, split="train", split_column="split:test=test,=train") == of_split(0, 1)


@pytest.mark.parametrize(
    "item",
    [lambda name: name, lambda name: [name, name[:3]], lambda name: {"file": name}],
    ids=["names", "rows", "records"],
)
def test_a_json_of_splits(pack, item):
    document = {"train": list(map(item, of_split(0, 1))), "test": list(map(item, of_split(2)))}
    assert steps.labels(pack(*ROWS, others={"a.json": json.dumps(document)}), split="train") == of_split(0, 1)


@pytest.mark.parametrize("content", ["0.jpg\n", '"a/0.jpg,1\na/1.jpg,1\nb/0.jpg,1\n'], ids=["ambiguous", "unreadable"])
def test_a_faulty_list_of_a_split_is_never_passed_over(pack, content):
    source = pack("a/0.jpg", "a/1.jpg", "b/0.jpg", "b/1.jpg", others={"test.txt": content})
    assert "That list may divide the images" in steps.refusal(source, split="train", labels_from="folders")
    assert len(steps.labels(source, split="train", labels_from="folders", split_column="none")) == 4


@pytest.mark.parametrize(("header", "codes"), [("usage", ("train", "a", "holdout")), ("train_test", "012")])
def test_other_columns_that_may_be_splits(pack, header, codes):
    source = pack(*ROWS, others={"m.csv": table(f"file,label,{header}\n", codes)})
    assert f"--split-column {header}:" in steps.refusal(source, split="train")


def test_a_class_may_be_called_train(pack):
    source = pack(*ROWS, others={"m.csv": table("file,n,class\n", ("bus", "car", "train"))})
    assert steps.labels(source, split="train") == {name: code for name, (_, code) in ROWS.items()}


def test_a_field_of_the_sidecars(pack):
    fields = {name[:-3] + "json": json.dumps({"label": x, "split": code}) for name, (x, code) in ROWS.items()}
    assert "--split-column split:0=NAME" in steps.refusal(pack(*ROWS, others=fields), split="train")
    assert steps.labels(pack(*ROWS, others=fields), split="train", split_column=f"split:{CODES}") == of_split(0)


def test_a_field_of_the_records(tmp_path):
    rows = [{"image": {"bytes": photos.photo(x), "path": x}, "label": y, "split": z} for x, (y, z) in ROWS.items()]
    parquet.write_table(pa.Table.from_pylist(rows), source := tmp_path / "data.parquet")
    assert "Pass --split-column split" in steps.refusal(source, split="train")
    assert steps.labels(source, split="test", split_column=f"split:{CODES}") == of_split(2)


def test_include_leaves_split_folders_apart_unless_it_names_one(pack):
    source = pack(*(f"{split}/{view}/{name}" for split in ("train", "val") for view in ("rgb", "ir") for name in ROWS))
    assert {name[:9] for name in steps.labels(source, split="train", include="rgb", folder_level="last")} == {
        "train/rgb"
    }
    both = steps.labels(source, split="train", include=["train/rgb", "val/rgb"], folder_level="last")
    assert len(both) == 2 * len(ROWS)


def test_a_split_that_has_a_list_and_no_folder(pack):
    lists = {
        f"{split}.txt": "\n".join(f"train/{x}" for x in of_split(code)) for code, split in enumerate(["train", "val"])
    }
    source = pack(*(f"train/{x}" for x in of_split(0, 1)), *(f"test/{x}" for x in of_split(2)), others=lists)
    assert steps.labels(source, split="validation", on_unlabelled="skip") == {
        f"train/{x}": y for x, y in of_split(1).items()
    }
    notes = steps.build(source, "/nowhere", dry_run=True, split="train").notes
    assert any("For those of validation, build again with --split" in note for note in notes)


def test_a_mistyped_split_loses_no_image(pack):
    source = pack(*ROWS, others={"m.csv": table("file,label,split\n", ("train", "Train.", "test"))})
    assert steps.labels(source, split="train") == of_split(0, 1)


def test_an_empty_list_is_not_one_of_all_images(pack):
    assert "test.txt is empty" in steps.refusal(pack(*ROWS, others={"test.txt": ""}), split="test")


@pytest.mark.parametrize(
    ("others", "split"), [(["holdout"], "train"), (["holdout"], "validation"), (["val", "test"], "trainval")]
)
def test_a_splits_folder_is_never_mixed_with_others_unasked(pack, others, split):
    source = pack(*(f"{x}/{name}".replace(".", f"{x}.") for x in ("train", *others) for name in ROWS))
    assert f"{split} would mix" in steps.refusal(source, split=split, folder_level="last")
    assert len(steps.labels(source, split=split, include="train")) == len(ROWS)


def test_a_list_takes_its_images_out_of_another_splits_folder(pack):
    source = pack(*(f"train/{x}" for x in ROWS), "test/ant/99.jpg", others={"val.txt": "\n".join(of_split(1))})
    assert steps.labels(source, split="train") == {f"train/{x}": y for x, y in of_split(0, 2).items()}


class TestNamesakes:
    TRUTH = (("train", (0, 1, 1)), ("test", (1, 0, 0)))
    IMAGES = tuple(f"{split}/{at}.jpg" for split, _ in TRUTH for at in range(3))

    def rows(self, split, more=""):
        return "".join(f"{at}.jpg,{label}{more}\n" for at, label in enumerate(dict(self.TRUTH)[split]))

    @pytest.mark.parametrize("by_column", [False, True])
    def test_a_row_means_the_image_of_its_split(self, pack, by_column):
        lists = {f"{split}.csv": "file,label\n" + self.rows(split) for split, _ in self.TRUTH}
        if by_column:
            lists = {"a.csv": "file,label,split\n" + self.rows("train", ",train") + self.rows("test", ",test")}
        for split, labels in self.TRUTH:
            found = steps.labels(pack(*self.IMAGES, others=lists), split=split)
            assert found == {f"{split}/{at}.jpg": label for at, label in enumerate(labels)}

    @pytest.mark.parametrize(
        ("name", "words"), [("Training_set.csv", "no name in common"), ("labels.csv", "may mean any")]
    )
    def test_one_splits_labels_never_go_to_another(self, pack, listed, name, words):
        file = listed("file,label\n" + self.rows("train"), name)
        assert words in steps.refusal(pack(*self.IMAGES), split="test", label_file=file)
        assert list(steps.labels(pack(*self.IMAGES), split="train", label_file=file, include="train").values()) == [
            0,
            1,
            1,
        ]


def test_the_folder_of_a_split_is_not_a_class_of_its_name(pack):
    source = pack(*(f"train/{kind}/{kind}.jpg" for kind in ("ant", "bee", "cat", "test")), "test/1.jpg")
    assert "No labels were found for test/1.jpg" in steps.refusal(source)
