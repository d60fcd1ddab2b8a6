"""Patterns, folders that are no classes, tags, odd class names, and lists that name their images in other ways."""

import json

import pytest

from beam_pipeline import UsageError
from tests.support import files, steps

IMAGES = [f"i{at:02d}.jpg" for at in range(12)]


def csv(cells, header="file,label"):
    return f"{header}\n" + "".join(f'{name},"{cells[at % len(cells)]}"\n' for at, name in enumerate(IMAGES))


def class_names(folder):
    return [item["name"] for item in files.manifest(folder)["classes"]]


class TestPatterns:
    def test_the_group_is_the_class(self, pack):
        truth = {f"all/{kind}.{at}.jpg": label for label, kind in enumerate(["cat", "dog"]) for at in range(3)}
        assert steps.labels(pack(*truth), label_pattern=r"/(\w+)\.\d+") == truth
        assert [steps.labels(pack(*truth), **x) for x in steps.advice(steps.refusal(pack(*truth)))] == [truth]

    def test_numbers_are_names_unless_numbering_is_given(self, pack, tmp_path):
        source = pack("10_a.jpg", "2_b.jpg", "1_c.jpg")
        steps.build(source, tmp_path, label_pattern=r"(\d+)_")
        assert dict(files.examples(tmp_path)) == {"1_c.jpg": 0, "2_b.jpg": 1, "10_a.jpg": 2}
        assert class_names(tmp_path) == ["1", "2", "10"]
        assert steps.labels(source, label_pattern=r"(\d+)_", numbering="one") == {
            "1_c.jpg": 0,
            "2_b.jpg": 1,
            "10_a.jpg": 9,
        }

    def test_a_class_list_orders_them(self, pack, listed):
        options = {"label_pattern": r"(\d+)_", "classes": listed("10\n2\n")}
        assert steps.labels(pack("10_a.jpg", "2_b.jpg"), **options) == {"10_a.jpg": 0, "2_b.jpg": 1}
        assert "'1' is not among the classes" in steps.refusal(pack("10_a.jpg", "1_b.jpg"), **options)

    def test_an_image_that_does_not_match_is_unlabelled(self, pack):
        source = pack("a_1.jpg", "b_1.jpg", "c.jpg")
        assert "1 image of 3 has no label: c.jpg" in steps.refusal(source, label_pattern="(.)_")
        assert "matches none" in steps.refusal(source, label_pattern="(x)")

    @pytest.mark.parametrize(
        ("pattern", "words"), [("(", "no regular expression"), ("a", "one group"), ("(a)(b)", "one group")]
    )
    def test_a_faulty_pattern(self, pack, pattern, words):
        with pytest.raises(UsageError, match=words):
            steps.labels(pack("a.jpg"), label_pattern=pattern)

    def test_folders_that_differ_only_by_their_split_are_no_classes(self, pack):
        source = pack(
            *(f"{x}/{id}_{at}.jpg" for x in ("box_train", "box_test", "query", "gt") for id in "12" for at in "ab")
        )
        (choice,) = steps.advice(steps.refusal(source, split="train"))
        assert steps.labels(source, split="train", **choice) == {
            f"box_train/{x + 1}_{at}.jpg": x for x in (0, 1) for at in "ab"
        }


class TestFoldersThatAreNoClasses:
    @pytest.mark.parametrize("name", ["no_label", "No Label", "unlabeled", "masks"])
    @pytest.mark.parametrize("options", [{}, {"labels_from": "folders"}])
    def test_their_images_have_no_label(self, pack, listed, name, options):
        source = pack("cat/1.jpg", f"{name}/2.jpg", "owl/3.jpg")
        assert f"a folder such as {name} is no class" in steps.refusal(source, **options)
        assert steps.labels(source, on_unlabelled="skip", **options) == {"cat/1.jpg": 0, "owl/3.jpg": 1}
        assert steps.labels(source, classes=listed(f"cat\nowl\n{name}\n"), **options)[f"{name}/2.jpg"] == 2

    def test_masks_within_each_class(self, pack):
        truth = {f"{kind}/images/{kind}{at}.png": label for label, kind in enumerate("ab") for at in range(2)}
        source = pack(*truth, *(name.replace("images", "masks") for name in truth))
        assert "--include" in steps.refusal(source)
        assert steps.labels(source, on_unlabelled="skip") == steps.labels(source, include="images") == truth

    @pytest.mark.parametrize(("template", "level"), [("{kind}/{view}", "1"), ("{view}/{kind}", "last")])
    def test_parallel_folders_of_the_same_names(self, pack, template, level):
        def names(view):
            return {
                f"{template.format(kind=x, view=view)}/{x}{at}.png": y for y, x in enumerate("ab") for at in range(2)
            }

        source = pack(*names("rgb"), *names("depth"))
        assert "the folders depth and rgb have files of the same names" in steps.refusal(source, folder_level=level)
        assert names("rgb") in [steps.labels(source, **choice) for choice in steps.advice(steps.refusal(source))]
        assert steps.labels(source, folder_level=level, include="*") == names("rgb") | names("depth")

    @pytest.mark.parametrize("ending", ["_mask.png", "_mask_1.png", ".depth.png", "-GT.jpg"])
    @pytest.mark.parametrize("options", [{}, {"label_pattern": "^(.)/"}])
    def test_masks_beside_their_images(self, pack, ending, options):
        truth = {f"{kind}/scan ({at}).png": label for label, kind in enumerate("ab") for at in range(3)}
        source = pack(*truth, *(name[:-4] + ending for name in truth))
        assert "is named after another image" in steps.refusal(source, **options)
        assert steps.labels(source, on_unlabelled="skip", **options) == truth
        assert len(steps.labels(source, include="*", **options)) == 12

    def test_a_stray_copy_and_folders_of_frames_are_examples(self, pack):
        names = [f"{kind}/{kind}_clip{clip}/{frame}.jpg" for kind in "ab" for clip in "xy" for frame in range(2)]
        assert len(steps.labels(pack(*names, "a/a_clipx/0 copy.jpg"), folder_level=1)) == 9

    def test_a_folder_called_images_is_no_class_unasked(self, pack):
        assert "not all are named like classes" in steps.refusal(pack("images/1.jpg", "outlines/1.jpg"))


@pytest.mark.parametrize(
    "cells",
    [
        ["bird|night", "night|bird", "bird"],
        ["cat;dog", "cat", "fox"],
        ["clear primary", "haze primary", "clear primary water", "haze primary water", "cloudy", "clear water"],
        ["scab rust", "scab", "rust", "healthy"],
        ["cat,dog", "dog,cat", "cat"],
    ],
    ids=lambda cells: cells[0],
)
def test_tags_are_several_labels_unless_the_class_list_has_them(pack, listed, cells):
    source, file = pack(*IMAGES), listed(csv(cells))
    assert "is several labels" in steps.refusal(source, label_file=file)
    found = steps.labels(source, label_file=file, classes=listed(json.dumps(cells), "classes"))
    assert found == {name: at % len(cells) for at, name in enumerate(IMAGES)}


@pytest.mark.parametrize(
    "cells",
    [
        ["great white shark", "shark", "tench, Tinca tinca", "tiger shark"],
        ["black bear", "black cat", "brown bear", "brown cat", "grey bear", "grey cat"],
        ["dog", "hot dog", "not hot dog"],
        ["0-9", "10-19", "20-29"],
        ["0-9", "10-19", "more than 70"],
        ["+", "-", "="],
    ],
    ids=lambda cells: cells[-1],
)
def test_a_class_may_have_any_name(pack, listed, tmp_path, cells):
    steps.build(pack(*IMAGES), tmp_path / "list", label_file=listed(csv(cells)))
    steps.build(pack(*(f"{cell}/{at}.jpg" for at, cell in enumerate(cells))), tmp_path / "folders")
    assert class_names(tmp_path / "list") == class_names(tmp_path / "folders") == cells


def test_a_class_list_may_mix_numbers_and_names(pack, listed, tmp_path):
    steps.build(pack(*IMAGES), tmp_path, label_file=listed(csv(["2", "3+", "1"])), classes=listed("1\n2\n3+\n", "c"))
    assert (files.binary(tmp_path)[1].tolist()[:3], class_names(tmp_path)) == ([1, 2, 0], ["1", "2", "3+"])


@pytest.mark.parametrize("start", [0, 1])
def test_a_class_list_with_its_indexes_last_and_out_of_order(pack, listed, tmp_path, start):
    classes = listed(f"elm {start + 2}\nred fir {start}\noak {start + 1}\n", "classes")
    steps.build(pack(*IMAGES), tmp_path, label_file=listed(csv([start, start + 1, start + 2])), classes=classes)
    assert class_names(tmp_path) == ["red fir", "oak", "elm"]


@pytest.mark.parametrize("header", ["url,a,b,c,d,key,label", "image,a,b,c,d,class_key,label"])
def test_the_name_column_is_the_one_that_matches(pack, header):
    rows = "".join(f"http://x/{at}9.jpg,1,2,3,4,{name[:-4]},{at % 2}\n" for at, name in enumerate(IMAGES))
    assert steps.labels(pack(*IMAGES, others={"a.csv": f"{header}\n{rows}"})) == {
        x: at % 2 for at, x in enumerate(IMAGES)
    }


@pytest.mark.parametrize(
    ("classes", "targets", "labels"),
    [
        (["owl", "ant", "cat"], [2, 0], [2, 0]),
        (["owl", "ant", "cat"], [{"label": "cat", "confidence": 0.5}, "ant"], [2, 1]),
        (None, ["owl", "ant"], [1, 0]),
    ],
)
def test_fiftyone(pack, classes, targets, labels):
    document = {"classes": classes, "labels": {"001": targets[0], "002": targets[1], "003": None}}
    source = pack("data/001.jpg", "data/002.jpg", "data/003.jpg", others={"labels.json": json.dumps(document)})
    assert list(steps.labels(source, on_unlabelled="skip").values()) == labels


def test_names_that_end_in_a_wnid(pack, listed):
    names = [f"ILSVRC2012_val_0000000{at}_n0144076{at}.JPEG" for at in (1, 2)]
    source, file = pack(*names), listed("ILSVRC2012_val_00000001.JPEG 65\nILSVRC2012_val_00000002.JPEG 0\n")
    assert steps.labels(source, label_file=file) == {names[0]: 65, names[1]: 0}
    assert steps.labels(source, select=listed("ILSVRC2012_val_00000002.JPEG\n", "select")) == {names[1]: 1}
    assert "no name in common" in steps.refusal(source, label_file=listed("ILSVRC2012_val_00000001_n01440762.JPEG 0\n"))


def test_a_part_of_the_validation_set_with_a_list_without_names(pack, listed):
    names, file = ["ILSVRC2012_val_00000004.JPEG", "ILSVRC2012_val_00000002.JPEG"], listed("0\n7\n8\n9\n")
    assert "is named ILSVRC2012_val_00000001.JPEG (1 more" in steps.refusal(pack(*names), label_file=file)
    assert steps.planned(pack(*names), label_file=file, on_missing_image="skip") == [(names[1], 7), (names[0], 9)]
    assert "needs as many images" in steps.refusal(pack("v_4.jpg", "v_2.jpg"), label_file=file, on_missing_image="skip")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("padding", ["", " "])
def test_a_list_with_an_escape_character(pack, listed, encoding, padding):
    content = f"file,label,note\na.jpg,1,café\x1b[0m\nb.jpg,0,{padding}\n".encode(encoding)
    assert steps.labels(pack("a.jpg", "b.jpg"), label_file=listed(content)) == {"a.jpg": 1, "b.jpg": 0}
    assert steps.labels(pack("a.jpg", "b.jpg"), label_file=listed(f"a.jpg cat\x1b[0m\nb.jpg dog{padding}\n")) == {
        "a.jpg": 0,
        "b.jpg": 1,
    }
