"""The rule for labels: what is certain, what agrees, and what is refused with which advice."""

import json

import pytest

from beam_pipeline.base import split_names
from beam_pipeline.labels import folders, found_lists
from beam_pipeline.tables import columns
from tests.support import files, steps
from tests.support.servers import REPOSITORY

WNIDS = ["n01440764", "n01751748", "n02012849", "n03126707"]
NAMES = ["ant", "bee", "cat"]
TRUTH = {f"img{at:02d}.jpg": at * at % 5 % 3 if at else 2 for at in range(24)}
IN_FOLDERS = {f"{NAMES[label]}/{name}": label for name, label in TRUTH.items()}


def rows(template, truth=TRUTH):
    values = ({"name": x, "label": y, "word": NAMES[y], "row": row} for row, (x, y) in enumerate(truth.items()))
    return "".join(template.format(**x, odd=x["row"] % 2, big=10**6 * (x["row"] % 7)) + "\n" for x in values)


def offered(source, **options):
    """The labels that each choice of a refusal gives."""
    return [steps.labels(source, **options | choice) for choice in steps.advice(steps.refusal(source, **options))]


@pytest.mark.parametrize(
    "template",
    [
        "{row} {name} {label}",
        "{name} {row} {label}",
        "{name} 7 {label}",
        "{name} {big} {label}",
        "{name} 0.{row}5 {label}",
        "{name},photo number {row},{label}",
        "{name},{word},{odd},{row},9,{label}",
    ],
    ids=["row first", "row", "constant", "ids", "scores", "captions", "a box"],
)
def test_several_columns_without_a_header_are_a_menu(pack, listed, template):
    assert TRUTH in offered(pack(*TRUTH), label_file=listed(rows(template)))


@pytest.mark.parametrize(
    ("header", "template", "column"),
    [
        ("name,label,site", "{name},,{word}", "site"),
        ("name,Class,age,width", "{name},,{label},{row}", "age"),
        ("name,age,target", "{name},{label},", "age"),
        ("name,age,target", "{name},{label}", "age"),
    ],
)
def test_no_other_column_stands_in_for_an_empty_label_column(pack, listed, header, template, column):
    source, file = pack(*TRUTH), listed(f"{header}\n{rows(template)}")
    assert {"label_column": column} in steps.advice(steps.refusal(source, label_file=file))
    assert steps.labels(source, label_file=file, label_column=column) == TRUTH


def test_a_label_column_counts_beside_an_empty_one(pack, listed):
    file = listed("name,label,class,age\n" + rows("{name},,{label},{odd}"))
    assert steps.labels(pack(*TRUTH), label_file=file) == TRUTH


@pytest.mark.parametrize(
    "decoy",
    [
        {"images.txt": rows("{row} {name}")},
        {"sample_submission.csv": "id,label\n" + rows("{name},{odd}")},
        {"test.csv": "id,label\n" + rows("{name},0")},
        {"LICENSE.txt": "By these photographers:\n" + rows("{name} CC-BY by someone {odd}")},
        {"files.txt": rows("{name}")},
        {"meta.csv": "file,species\n" + rows("{name},{word}")},
        {"classes.txt": "ant\nbee\ncat\n", "README.txt": "cat\nant\nbee\n"},
        {"old/.ipynb_checkpoints/plot.png": "", "ant/.thumbs/a.jpg": ""},
    ],
    ids=lambda decoy: next(iter(decoy)),
)
def test_a_file_that_says_nothing_else_leaves_class_folders_alone(pack, decoy):
    assert steps.labels(pack(*IN_FOLDERS, others=decoy)) == IN_FOLDERS


@pytest.mark.parametrize(
    "table",
    [
        {"folds.txt": rows("{name} {odd}")},
        {"quality_list.txt": rows("{name} {odd}")},
        {"train.csv": "file,camera_id\n" + rows("{name},{odd}")},
        {"boxes.txt": rows("{name} 1 {odd} {row} 4") * 2},
        {"meta.csv": "file,width,author\n" + rows("{name},{odd},{odd}x")},
        {"agrees.csv": "file,slide,tumor\n" + rows("{name},{word},{odd}")},
        {"picks.txt": "img00.jpg 1\nimg01.jpg 1\nimg02.jpg 0\n"},
        {"some.txt": "img00.jpg\nimg01.jpg\n"},
        {"folders.csv": "folder,ill\nant,0\nbee,1\ncat,1\n"},
        {"order.txt": "cat\nant\nbee\n"},
        {"rows.csv": "x,y,tumor\n" + rows("{row},{big},{odd}")},
        {"y.json": json.dumps([row % 2 for row in range(len(TRUTH))])},
        {"sheet.xlsx": "PK"},
    ],
    ids=lambda table: next(iter(table)),
)
def test_folders_are_not_enough_beside_an_unexplained_table(pack, table):
    source = pack(*IN_FOLDERS, others=table)
    message = steps.refusal(source, split="all")
    assert next(iter(table)) in message
    assert {"labels_from": "folders"} in steps.advice(message)
    assert IN_FOLDERS in offered(source, split="all")


def test_a_bare_list_is_not_enough_beside_an_unexplained_table(pack):
    tables = {"ratings.txt": rows("{name} {odd}"), "meta.csv": "file,species\n" + rows("{name},{word}")}
    assert TRUTH in offered(pack(*TRUTH, others=tables))


@pytest.mark.parametrize("header", ["camera_id", "subclass", "labelled_by", "class_weight", "id"])
@pytest.mark.parametrize("name", ["labels.csv", "train.csv"])
def test_neither_a_files_name_nor_a_part_of_a_header_makes_labels(pack, name, header):
    assert offered(pack(*TRUTH, others={name: f"file,{header}\n" + rows("{name},{label}")})) == [TRUTH]


@pytest.mark.parametrize("header", ["Label", "class_id", "ClassName", "targets", "ground-truth", "y"])
def test_a_label_header_is_enough_whatever_else_is_there(pack, header):
    tables = {"a.csv": f"site,file,{header}\n" + rows("{odd},{name},{label}"), "b.txt": rows("{name} {odd}")}
    truth = {f"{'xy'[at % 2]}/{name}": label for at, (name, label) in enumerate(TRUTH.items())}
    assert steps.labels(pack(*truth, others=tables)) == truth


def test_hidden_folders_are_counted_and_can_be_asked_for(pack, tmp_path):
    source = pack(*IN_FOLDERS, ".old/a/1.jpg", ".old/b/2.jpg")
    assert (
        "Not converted: 2 images in hidden folders (.old/a/1.jpg, .old/b/2.jpg)." in steps.build(source, tmp_path).notes
    )
    assert steps.labels(source, include=".old") == {".old/a/1.jpg": 0, ".old/b/2.jpg": 1}


def test_the_user_may_name_a_list_with_one_value(pack):
    source = pack(*TRUTH, others={"test.csv": "id,label\n" + rows("{name},0")})
    message = steps.refusal(source)
    assert "test.csv, column 2 (label): 1 class (0), but it has one value" in message
    assert "--labels-from none" in message
    assert steps.labels(source, label_file="test.csv") == dict.fromkeys(TRUTH, 0)


def test_numbers_give_the_labels_and_names_go_with_them(pack, tmp_path):
    source = pack(*IN_FOLDERS, others={"l.txt": rows("{name} {label}", {x: 2 - y for x, y in TRUTH.items()})})
    steps.build(source, tmp_path)
    assert dict(files.examples(tmp_path)) == {name: 2 - label for name, label in IN_FOLDERS.items()}
    assert [item["name"] for item in files.manifest(tmp_path)["classes"]] == NAMES[::-1]


@pytest.mark.parametrize("header", ["", "file,index,wnid,name\n", "file,position,code,label\n"])
def test_ids_keep_apart_classes_with_one_name(pack, listed, tmp_path, header):
    names = ["Cardigan", "cardigan", "crane", "crane"]
    content = header + "".join(f"{at}.jpg,{at % 4},{WNIDS[at % 4]},{names[at % 4]}\n" for at in range(8))
    steps.build(pack(*(f"{at}.jpg" for at in range(8))), tmp_path, label_file=listed(content))
    assert files.binary(tmp_path)[1].tolist() == [0, 1, 2, 3] * 2
    assert files.manifest(tmp_path)["classes"] == [{"id": x, "name": y} for x, y in zip(WNIDS, names, strict=True)]


def test_a_name_for_show_may_be_mistyped(pack, listed, tmp_path):
    content = "file,label,class_name\n" + rows("{name},{label},{word}").replace("bee", "Bee.", 1)
    steps.build(pack(*TRUTH), tmp_path, label_file=listed(content))
    assert [item["name"] for item in files.manifest(tmp_path)["classes"]] == NAMES


def test_numbers_that_merely_go_with_the_classes_are_no_labels(pack, listed):
    legs = "".join(f"{name},{NAMES[label]},{[6, 5, 4][label]}\n" for name, label in TRUTH.items())
    assert steps.labels(pack(*TRUTH), label_file=listed("file,label,legs\n" + legs)) == TRUTH


def test_sources_that_disagree_are_shown_with_flags_that_pick_them(pack):
    source = pack(*IN_FOLDERS, others={"extra info.txt": rows("{name} {odd}")})
    message = steps.refusal(source)
    assert "extra info.txt, column 2: 2 classes (0, 1). Pass --label-file 'extra info.txt'" in message
    assert "the folder that each image lies in: 3 classes (ant, bee, cat). Pass --labels-from folders" in message
    assert offered(source) == [{name: row % 2 for row, name in enumerate(IN_FOLDERS)}, IN_FOLDERS]


def test_a_list_that_says_it_has_the_labels_outdoes_folders_with_a_note(pack, tmp_path):
    outcome = steps.build(pack(*IN_FOLDERS, others={"a.txt": "file label\n" + rows("{name} {odd}")}), tmp_path)
    assert files.binary(tmp_path)[1].tolist() == [0, 1] * 12
    assert any("the images have other classes. --labels-from folders takes those" in note for note in outcome.notes)


def test_flags_that_would_fail_are_not_offered(pack, listed):
    content = "file,a,b\n" + rows("{name},{label},-{odd}")
    assert offered(pack(*TRUTH), label_file=listed(content)) == [TRUTH]
    message = steps.refusal(pack("a.jpg", "b.jpg"), label_file=listed("a 2\nb 1\n"), classes=listed("x\ny\n", "c"))
    assert message.endswith("Pass --numbering one if they count classes from 1.")


def test_wnids_in_names_against_folders(pack):
    coarse = {f"{'ab'[at // 2]}/{wnid}_{copy}.jpg": at for at, wnid in enumerate(WNIDS) for copy in (1, 2)}
    assert offered(pack(*coarse)) == [coarse, {name: at // 2 for name, at in coarse.items()}]
    batches = {f"{copy}/{wnid}_{copy}.jpg": at for at, wnid in enumerate(WNIDS) for copy in "ab"}
    assert offered(pack(*batches))[0] == batches


@pytest.mark.parametrize(
    "template",
    [
        "top/deep/{word}/{name}",
        "{word}/images/{name}",
        "{word}/train/{name}",
        "data/part_{odd}/{word}/{name}",
        "seg_train/seg_train/{word}/{name}",
        "group {word}/{word}/{name}",
    ],
)
def test_class_folders_at_any_depth(pack, template):
    names = rows(template).splitlines()
    assert steps.labels(pack(*names)) == dict(zip(names, TRUTH.values(), strict=True))


def test_a_class_is_a_whole_path(pack, listed):
    names = ["a/alley/1.jpg", "b/bar/in/1.jpg", "b/bar/out/1.jpg", "c/cave/in/1.jpg", "c/cave/in/2.jpg"]
    choices = [list(labels.values()) for labels in offered(pack(*names), labels_from="folders")]
    assert choices == [[0, 1, 2, 1, 1], [0, 1, 1, 2, 2], [0, 1, 2, 3, 3]]
    classes = listed("/c/cave/in 0\n/a/alley 1\n/b/bar/in 2\n/b/bar/out 3\n")
    assert list(steps.labels(pack(*names), classes=classes).values()) == [1, 2, 3, 0, 0]
    assert "--folder-level 4 is too deep" in steps.refusal(pack(*names), folder_level=4)


def test_a_level_that_may_be_splits_still_contradicts_another(pack):
    source = pack(*(f"{place}/{kind}/{place}{kind}.jpg" for place in ("east", "west") for kind in ("bus", "train")))
    assert {"labels_from": "folders", "folder_level": "last"} in steps.advice(steps.refusal(source))


def test_a_folder_inside_a_class_is_no_class_unasked(pack):
    source = pack("ant/1.jpg", "ant/extra/2.jpg", "bee/3.jpg")
    assert "ant, bee, extra" in steps.refusal(source, labels_from="folders")
    assert list(steps.labels(source, folder_level=1).values()) == [0, 0, 1]


@pytest.mark.parametrize(
    ("folders", "labels"),
    [(["bus", "car", "train"], [0, 1, 2]), (["747", "A320", "DC-3"], [0, 1, 2]), (["1355868", "99001"], [1, 0])],
)
def test_odd_names_of_classes(pack, folders, labels):
    found = steps.labels(pack(*(f"{folder}/1.jpg" for folder in folders)))
    assert [found[f"{folder}/1.jpg"] for folder in folders] == labels


def test_an_empty_class_folder_keeps_its_number(tmp_path, pack):
    for name in ("ant/1.jpg", "cat/1.jpg", "notes/readme.md"):
        files.put(tmp_path / "in" / name, b"")
    (tmp_path / "in/bee").mkdir()
    assert steps.labels(tmp_path / "in") == {"ant/1.jpg": 0, "cat/1.jpg": 2}


def test_a_class_is_one_in_either_unicode_form(pack, listed):
    source = pack("a.jpg", "b.jpg", "c.jpg")
    assert list(steps.labels(source, label_file=listed("a caf\u00e9\nb cafe\u0301\nc tea\n")).values()) == [0, 0, 1]
    source = pack("cafe\u0301/1.jpg", "tea/1.jpg")
    assert list(steps.labels(source, classes=listed("tea\ncaf\u00e9\n")).values()) == [1, 0]


def test_a_list_without_names_for_images_that_were_moved_into_folders(pack, listed):
    source = pack("b/1.jpg", "a/2.jpg", "b/3.jpg", "a/4.jpg")
    assert steps.labels(source, label_file=listed("7\n0\n7\n0\n")) == {
        "b/1.jpg": 7,
        "a/2.jpg": 0,
        "b/3.jpg": 7,
        "a/4.jpg": 0,
    }
    assert "the order of the images is in doubt" in steps.refusal(source, label_file=listed("7\n0\n0\n7\n"))


class TestSplits:
    SPLITS = "file,label,split\n1.jpg,ant,train\n2.jpg,bee,train\n3.jpg,bee,val\n4.jpg,cat,train\n"

    def test_split_picks_the_rows_of_a_column(self, pack, listed):
        source, label_file = pack("1.jpg", "2.jpg", "3.jpg", "4.jpg"), listed(self.SPLITS)
        assert steps.labels(source, label_file=label_file) == {"3.jpg": 1}
        assert steps.labels(source, label_file=label_file, split="train") == {"1.jpg": 0, "2.jpg": 1, "4.jpg": 2}
        assert "Pass --split train or --split val" in steps.refusal(source, label_file=label_file, split="test")
        assert len(steps.labels(source, label_file=label_file, split="all")) == 4

    def test_the_images_of_other_splits_are_not_missed(self, pack, listed):
        assert steps.labels(pack("3.jpg"), label_file=listed(self.SPLITS)) == {"3.jpg": 1}

    def test_a_list_of_splits_alone_divides_class_folders(self, pack):
        source = pack("a/1.jpg", "b/2.jpg", "b/3.jpg", others={"parts.csv": "1.jpg,train\n2.jpg,train\n3.jpg,test\n"})
        assert steps.labels(source, split="test") == {"b/3.jpg": 1}

    def test_lists_of_separate_images_are_one_source(self, pack):
        lists = {
            "train.txt": "1.jpg ant\n2.jpg bee\n3.jpg cat\n4.jpg cat\n",
            "val.txt": "5.jpg cat\n6.jpg ant\n7.jpg ant\n",
        }
        source = pack(*(f"{at}.jpg" for at in range(1, 8)), others=lists)
        assert steps.labels(source) == {"5.jpg": 2, "6.jpg": 0, "7.jpg": 0}
        assert len(steps.labels(source, split="all")) == 7

    def test_lists_of_two_kinds_are_not_mixed(self, pack):
        lists = {
            f"{kind}_{split}.txt": "".join(f"{split}{at}.jpg {kind}{at // size}\n" for at in range(6))
            for kind, size in (("family", 3), ("variant", 2))
            for split in ("train", "val")
        }
        source = pack(*(f"{split}{at}.jpg" for split in ("train", "val") for at in range(6)), others=lists)
        assert [list(labels.values()) for labels in offered(source)] == [[0, 0, 0, 1, 1, 1], [0, 0, 1, 1, 2, 2]]


class TestOnlyClasses:
    def test_by_name_in_the_order_of_the_file(self, pack, listed, tmp_path):
        outcome = steps.build(pack(*IN_FOLDERS), tmp_path, only_classes=listed("cat\ndog\nant\n"))
        assert dict(files.examples(tmp_path)) == {x: 2 - y for x, y in IN_FOLDERS.items() if y != 1}
        assert [item["name"] for item in files.manifest(tmp_path)["classes"]] == ["cat", "dog", "ant"]
        assert "Note: no image has 1 listed class: dog." in outcome.notes

    def test_by_number_and_other_classes_need_not_be_there(self, pack, listed):
        kept = {name: 1 - label for name, label in TRUTH.items() if label < 2}
        assert (
            steps.labels(pack(*kept), label_file=listed(rows("{name} {label}")), only_classes=listed("1\n0", "c"))
            == kept
        )

    def test_wnids_for_numbers_through_the_class_list(self, pack, listed):
        options = {"label_file": listed(rows("{name} {label}")), "only_classes": listed(json.dumps(WNIDS[2:0:-1]), "c")}
        assert "pass all their names as --classes" in steps.refusal(pack(*TRUTH), **options)
        found = steps.labels(pack(*TRUTH), **options, classes=listed("\n".join(WNIDS), "all"))
        assert found == {name: 2 - label for name, label in TRUTH.items() if label}

    def test_a_class_twice(self, pack, listed):
        assert "'Ant' is listed twice" in steps.refusal(pack(*IN_FOLDERS), only_classes=listed("ant\nAnt\n"))


class TestPicturesThatAreNotDecoded:
    def test_one_that_would_be_a_sample_is_a_bad_image(self, pack, tmp_path):
        source = pack("a/1.jpg", "b/2.jpg", "b/3.CR2")
        assert "in.tar, b/3.CR2: it is a camera raw file" in steps.refusal(source)
        assert steps.build(source, tmp_path, on_bad_image="skip").skipped == {"bad-image": 1}
        assert "As for a/1.dcm, it is a DICOM file" in steps.refusal(pack("a/1.dcm", "b/2.dcm"))

    def test_originals_and_artwork_get_a_note(self, pack, tmp_path):
        source = pack("a/1.jpg", "a/1.HIF", "b/2.jpg", "b/2.nef", "logo.svg", others={"val.txt": "1 0\n2.jpg 1\n"})
        notes = " ".join(steps.build(source, tmp_path).notes)
        assert files.examples(tmp_path) == [("a/1.jpg", 0), ("b/2.jpg", 1)]
        assert "of the same name is there (a/1.HIF, b/2.nef)" in notes
        assert "cannot be used (logo.svg)" in notes


@pytest.mark.parametrize("name", ["val_list.txt", "val.txt"])
@pytest.mark.parametrize("step", [1, 7])
def test_a_sample_with_one_image_a_class_keeps_its_labels(pack, name, step):
    truth = {image: row * step % 24 for row, image in enumerate(TRUTH)}
    listed = "".join(f"{image} {label}\n" for image, label in truth.items())
    assert steps.labels(pack(*truth, others={name: listed})) == truth


@pytest.mark.parametrize(("first", "doubt"), [(1, "it counts the rows"), (990, "it has a value for each image")])
def test_rows_that_are_only_numbered_are_no_labels(pack, first, doubt):
    listed = "".join(f"{image} {row}\n" for row, image in enumerate(TRUTH, first))
    assert doubt in steps.refusal(pack(*TRUTH, others={"val.txt": listed}))


def test_the_manual_has_every_word_of_the_rule():
    rule = (REPOSITORY / "docs/labels.md").read_text().partition("## The rule")[2].partition("\n## ")[0]
    lists = (columns.LABEL_WORDS, columns.LABEL_ENDINGS, folders.SHARDS, folders.NO_CLASSES)
    for words in (
        *lists,
        split_names.SPLITS,
        split_names.GENERAL_WORDS,
        split_names.DIVIDING_WORDS,
        found_lists.IGNORED_WORDS,
    ):
        assert [word for word in words if f"`{word}`" not in rule] == []
