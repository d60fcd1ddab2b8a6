"""Matching names, numbering classes, labels that the source implies, and choosing images."""

import gzip
import hashlib
import json
import re

import numpy as np
import pytest

from tests.support import files, make, steps

IMAGE = make.jpeg()
WNIDS = ["n01440764", "n01751748", "n02012849", "n03126707"]
DEVKIT_ORDER = [2, 3, 1, 0]  # Devkit id 1 is the class with index 2, and so on.


@pytest.fixture
def source(tmp_path):
    def pack(*names, **others):
        members = dict.fromkeys(names, IMAGE) | {name.replace("_txt", ".txt"): x.encode() for name, x in others.items()}
        return files.put(tmp_path / "in.tar", make.tar(members))

    return pack


def labels(input, **options):
    return [label for _, label in steps.planned(input, **options)]


def meta_mat():
    kinds = [("ILSVRC2012_ID", "O"), ("WNID", "O"), ("words", "O"), ("num_children", "O")]
    rows = [(at + 1, WNIDS[index], f"class {index}", 0) for at, index in enumerate(DEVKIT_ORDER)]
    return make.matlab({"synsets": np.array([*rows, (5, "n00001740", "entity", 4)], kinds)})


MAP = "".join(f"{WNIDS[index]} {at + 1} class_{index}\n" for at, index in enumerate(DEVKIT_ORDER))
DEVKIT = {
    "kit/data/meta.mat": meta_mat(),
    "kit/data/ILSVRC2012_validation_ground_truth.txt": b"3\n2\n",
    "kit/readme.txt": b"Hello",
}


def test_an_ambiguous_name_shows_the_candidates(source, listed):
    archive = source("a/x.jpg", "b/x.jpg")
    assert "line 1: x.jpg may mean any of 2 images: a/x.jpg, b/x.jpg" in steps.refusal(
        archive, label_file=listed("x.jpg 0")
    )
    assert steps.planned(archive, label_file=listed("x.jpg 0"), include="b/*") == [("b/x.jpg", 0)]
    assert "x.jpg, x.png" in steps.refusal(source("x.jpg", "x.png"), label_file=listed("x 0"))


def test_a_stricter_rule_wins(source, listed):
    archive = source("x.jpg", "a/x.jpg", "a/Y.jpg", "a/y.jpg", "a/z.png", "a/z.JPG", "a/z.xml")
    found = steps.planned(archive, label_file=listed("x.jpg 0\na/x.jpg 1\ny.jpg 2\nY 3\nz.jpg 4\nz.png 5\n"))
    assert found == [("x.jpg", 0), ("a/x.jpg", 1), ("a/y.jpg", 2), ("a/Y.jpg", 3), ("a/z.JPG", 4), ("a/z.png", 5)]


def test_a_suffix_starts_at_a_folder(source, listed):
    assert "no name in common" in steps.refusal(source("cat_1.jpg"), label_file=listed("1.jpg 0"))


def test_names_that_are_numbers(source, listed):
    archive = source("0.jpg", "1.jpg", "2.jpg")
    assert steps.planned(archive, label_file=listed("label,id\n1,2\n1,0\n0,1\n")) == [
        ("2.jpg", 1),
        ("0.jpg", 1),
        ("1.jpg", 0),
    ]


def test_the_index_of_pandas_is_neither_names_nor_labels(source, listed):
    archive = source("0.jpg", "1.jpg", "2.jpg")
    assert steps.planned(archive, label_file=listed(",id,label\n0,2,5\n1,0,0\n2,1,5\n"))[0] == ("2.jpg", 5)
    assert "--name-column" in steps.refusal(archive, label_file=listed("a,b,label\n0,2,5\n1,0,0\n2,1,5\n"))


@pytest.mark.parametrize(
    "content", [",file\n0,a.jpg\n1,b.jpg\n2,c.jpg\n", "file,author\na.jpg,Al\nb.jpg,Bo\nc.jpg,Bo\n"]
)
def test_a_table_in_the_source_that_holds_no_labels(source, content):
    assert labels(source(f"{WNIDS[0]}/a.jpg", f"{WNIDS[0]}/b.jpg", f"{WNIDS[1]}/c.jpg", l_txt=content)) == [0, 0, 1]
    assert "--label-file" in steps.refusal(source("a.jpg", "b.jpg", "c.jpg", l_txt=content))


def test_include_does_not_move_a_list_in_the_source_to_other_images(source):
    assert "may mean any of" in steps.refusal(source("train/0.jpg", "test/0.jpg", l_txt="0.jpg 0\n"), include="test/*")


def test_include_hides_no_missing_image(source, listed):
    archive = source("top/val/cat/a.jpg")
    assert "named cat/b.jpg" in steps.refusal(archive, label_file=listed("cat/a.jpg 0\ncat/b.jpg 0\n"), include="val/*")
    assert labels(archive, label_file=listed("val/cat/a.jpg 0\ntrain/cat/b.jpg 0\n"), include="top/val/*") == [0]


def test_a_class_may_be_called_none(source, listed):
    assert labels(source("a.jpg", "b.jpg"), label_file=listed("a.jpg rock\nb.jpg none\n")) == [1, 0]


def test_numbered_archives_are_not_classes(tmp_path):
    for number in range(2):
        files.put(tmp_path / f"in/{number:05d}.tar", make.tar({f"{number}.jpg": IMAGE}))
    assert "No labels were found" in steps.refusal(tmp_path / "in")
    assert labels(tmp_path / "in", labels_from="folders") == [0, 1]


def test_a_list_may_name_images_without_an_extension(source, listed):
    assert labels(source("one", "two"), label_file=listed("two 4\none 0\n")) == [4, 0]


def test_labels_alone_go_to_the_images_in_name_order(source, listed):
    assert steps.planned(source("b.jpg", "a.jpg"), label_file=listed("label\n7\n0\n")) == [("a.jpg", 7), ("b.jpg", 0)]
    assert "order of the images is in doubt" in steps.refusal(source("9.jpg", "10.jpg"), label_file=listed("7\n0\n"))


@pytest.mark.parametrize("class_map", [MAP, meta_mat()], ids=["map_clsloc.txt", "meta.mat"])
def test_devkit_ids_need_their_map(source, listed, class_map):
    archive, classes = source("a.jpg", "b.jpg"), listed(class_map, "map")
    assert labels(archive, label_file=listed("3\n2\n"), classes=classes) == [1, 3]
    assert "in doubt" in steps.refusal(archive, label_file=listed("3\n2\n"))
    named = listed("a.jpg 3\nb.jpg 2\n")
    assert labels(archive, label_file=named, classes=classes, numbering="devkit") == [1, 3]
    assert "in doubt" in steps.refusal(archive, label_file=named, classes=classes)
    assert "need the devkit's map" in steps.refusal(archive, label_file=named, numbering="devkit")


@pytest.mark.parametrize("devkit", [gzip.compress(make.tar(DEVKIT)), make.zip_of(DEVKIT)], ids=["tar.gz", "zip"])
def test_the_devkit_archive_needs_no_other_option(source, listed, devkit):
    archive = source("b.jpg", "a.jpg")
    assert labels(archive, label_file=listed(devkit, "devkit")) == [1, 3]
    assert labels([archive, listed(devkit, "devkit")]) == [1, 3]


def test_numbering_is_judged_on_the_whole_list(source, listed):
    archive, from_one = source("a.jpg", "b.jpg", "c.jpg"), listed("a.jpg 2\nb.jpg 3\nc.jpg 1\n")
    assert "run from 1 to 3 with no 0" in steps.refusal(archive, label_file=from_one, first=1)
    assert labels(archive, label_file=from_one, numbering="one") == [1, 2, 0]
    assert labels(archive, label_file=from_one, numbering="zero") == [2, 3, 1]
    assert "line 3: the label 0 is not between 1 and" in steps.refusal(
        archive, label_file=listed("a 2\nb 3\nc 0\n"), numbering="one"
    )
    assert "line 2: the label 2 is not between 0 and 1" in steps.refusal(
        archive, label_file=listed("a 0\nb 2\nc 1\n"), classes=listed("cat\ndog\n", "classes")
    )


def test_folders_that_are_numbers(source):
    assert steps.planned(source("10/a.jpg", "2/a.jpg", "1/a.jpg", "0/a.jpg")) == [
        ("0/a.jpg", 0),
        ("1/a.jpg", 1),
        ("10/a.jpg", 10),
        ("2/a.jpg", 2),
    ]
    assert "in doubt" in steps.refusal(source("1/a.jpg", "2/a.jpg"))
    assert "'misc' is not a whole number" in steps.refusal(source("0/a.jpg", "1/a.jpg", "misc/a.jpg"))


def test_a_subset_of_wnids(source, listed, tmp_path):
    archive = source(f"top/{WNIDS[3]}/a b.c.jpg", f"top/{WNIDS[1]}/a b.c.jpg")
    assert labels(archive, classes=listed("\n".join(WNIDS))) == [1, 3]
    assert "2 classes in sorted order, labelled 0 to 1" in steps.build(archive, tmp_path).notes[1]
    assert files.binary(tmp_path)[1].tolist() == [0, 1]
    assert f"'{WNIDS[3]}' is not among the classes" in steps.refusal(archive, classes=listed("\n".join(WNIDS[:3])))


NAMES = ["tench, Tinca tinca", "sea snake", "crane", "crane"]
CLASS_LISTS = {
    "wnid and name": "".join(f"{wnid} {name}\r\n" for wnid, name in zip(WNIDS, NAMES, strict=True)),
    "CSV": "index,wnid,name\n" + "".join(f'{at},{WNIDS[at]},"{NAMES[at]}"\n' for at in (3, 0, 1, 2)),
    "name first": "Name;Synset\n" + "".join(f"{name};{wnid}\n" for wnid, name in zip(WNIDS, NAMES, strict=True)),
    "Keras": json.dumps({str(at): [WNIDS[at], NAMES[at]] for at in (3, 0, 1, 2)}),
    "JSON by wnid": json.dumps(dict(zip(WNIDS, NAMES, strict=True))),
    "names alone": "\n".join(NAMES),
    "a Python dict": repr(dict(enumerate(NAMES))),
}


@pytest.mark.parametrize("form", CLASS_LISTS)
def test_class_lists(source, listed, tmp_path, form):
    classes, archive = listed(CLASS_LISTS[form], "classes"), source("a.jpg", "b.jpg")
    steps.build(archive, tmp_path, label_file=listed("a.jpg Sea_snake\nb.jpg tench\n"), classes=classes)
    assert files.binary(tmp_path)[1].tolist() == [1, 0]
    with_ids = "n01440764" in CLASS_LISTS[form]
    assert files.manifest(tmp_path)["classes"] == [
        {"id": wnid * with_ids, "name": name} for wnid, name in zip(WNIDS, NAMES, strict=True)
    ]
    assert "'crane' may mean any of" in steps.refusal(
        archive, label_file=listed("a.jpg crane\nb.jpg tench\n"), classes=classes
    )


def test_class_folders_have_the_same_indexes_in_every_split(source):
    archive = source(
        "train/ant/1.jpg", "train/bee/1.jpg", "train/cat/1.jpg", "val/ant/1.jpg", "val/cat/1.jpg", "test/all/1.jpg"
    )
    assert labels(archive, include="train") == [0, 1, 2]
    assert labels(archive, include="val/*") == [0, 2]


@pytest.mark.parametrize(
    "names",
    [
        ("a.jpg", "b.jpg"),
        ("images/a.jpg",),
        ("train/a.jpg", "val/b.jpg"),
        ("a/1.jpg", "a/b/2.jpg"),
        ("part_1/a.jpg", "part_2/b.jpg"),
        ("00/00af1c2e.jpg", "7f/7f00b1d3.jpg"),
    ],
)
def test_folders_that_are_not_classes_give_no_labels(source, names):
    message = steps.refusal(source(*names))
    assert "No labels were found" in message
    assert "--labels-from folders" not in message


def test_folders_with_one_image_each_are_only_offered(source):
    message = steps.refusal(source(*(f"scan_{at}/a.jpg" for at in range(20))))
    assert "but each holds one image. Pass --labels-from folders" in message


def test_the_user_can_choose_where_labels_come_from(source):
    archive = source(
        f"dog/{WNIDS[0]}_1.jpg", f"cat/{WNIDS[1]}_1.jpg", l_txt=f"{WNIDS[0]}_1.jpg 0\n{WNIDS[1]}_1.jpg 7\n"
    )
    by_rule = {rule: dict(steps.planned(archive, labels_from=rule)) for rule in ("auto", "list", "folders", "names")}
    assert {rule: found[f"cat/{WNIDS[1]}_1.jpg"] for rule, found in by_rule.items()} == {
        "auto": 7,
        "list": 7,
        "folders": 0,
        "names": 1,
    }


def test_a_list_in_the_source_is_never_passed_over_for_folders(source):
    assert "no name in common" in steps.refusal(source("x/a.jpg", "y/b.jpg", l_txt="c.jpg 0\nd.jpg 1\n"))
    assert "is not a whole number" in steps.refusal(source("x/a.jpg", "y/b.jpg", l_txt="a.jpg 0\nb.jpg I\n"))


def test_lists_in_the_source_that_differ(source):
    archive = source(
        "a.jpg", "b.jpg", one_txt="a.jpg 0\nb.jpg 1\n", two_txt="a.jpg 1\nb.jpg 0\n", other_txt="c.jpg 0\n"
    )
    assert re.findall("Pass (.*)", steps.refusal(archive)) == ["--label-file one.txt", "--label-file two.txt"]
    assert labels(archive, label_file="two.txt") == [1, 0]
    assert "three.txt is neither a file nor a member" in steps.refusal(archive, label_file="three.txt")


def test_the_layout_on_kaggle(source):
    images = [
        f"Data/train/{WNIDS[2]}/{WNIDS[2]}_1.JPEG",
        f"Data/train/{WNIDS[3]}/{WNIDS[3]}_1.JPEG",
        "Data/val/v_1.JPEG",
        "Data/val/v_2.JPEG",
    ]
    lists = {
        "ImageSets/val_txt": "v_1 1\nv_2 2\n",
        "ImageSets/train_cls_txt": f"{WNIDS[2]}/{WNIDS[2]}_1 1\n{WNIDS[3]}/{WNIDS[3]}_1 2\n",
        "LOC_val_solution.csv": f"ImageId,PredictionString\nv_2,{WNIDS[0]} 1 2 3 4 {WNIDS[0]} 5 6 7 8\n"
        f"v_1,{WNIDS[1]} 1 2 3 4\n",
        # It lists only the images that have boxes.
        "LOC_train_solution.csv": f"ImageId,PredictionString\n{WNIDS[3]}_1,{WNIDS[3]} 1 2 3 4\n",
        "LOC_synset_mapping_txt": CLASS_LISTS["wnid and name"],
    }
    archive = source(*images, "Data/test/t_1.JPEG", "Annotations/val/v_1.xml", **lists)
    assert labels(archive, include="val/*") == [0, 1]
    assert labels(archive, include="train/*") == [2, 3]
    assert "number of its row" in steps.refusal(archive, include="val/*", label_file="ImageSets/val.txt")


def test_the_layout_of_imagenette(source, tmp_path):
    names = [f"train/{WNIDS[0]}/ILSVRC2012_val_1.JPEG", f"val/{WNIDS[1]}/b.JPEG", f"val/{WNIDS[0]}/c.JPEG"]
    rows = "".join(f"{name},{name.split('/')[1]},{WNIDS[1]},True\n" for name in names)
    archive = source(*(f"top/{name}" for name in names), **{"top/noisy.csv": "path,noisy_0,noisy_50,is_valid\n" + rows})
    assert labels(archive, include="val/*") == [0, 1]
    assert labels(
        archive, include="val/*", label_column="noisy_50", classes=files.put(tmp_path / "c", "\n".join(WNIDS))
    ) == [1, 1]
    assert "mixes the folders train and val" in steps.build(archive, tmp_path, split="all").notes[-1]


def test_cls_members(source):
    assert "1 image of 2 has no label: b.jpg" in steps.refusal(source("a.jpg", "b.jpg", **{"a.cls": "0"}))
    assert "b.cls: no image in in.tar is named b" in steps.refusal(source("a.jpg", **{"a.cls": "0", "b.cls": "1"}))
    assert labels(source("a.input.jpg", **{"a.cls": "0\n", "a.txt": "a caption of a.jpg 7"})) == [0]


class TestChoosing:
    NAMES = tuple(f"val_{number:08d}.JPEG" for number in (3, 1, 4, 2, 5))

    @pytest.fixture
    def chosen(self, source):
        archive = source(
            *self.NAMES, l_txt="".join(f"val_{number:08d}.JPEG {number % 2}\n" for number in range(5, 0, -1))
        )
        return lambda **options: [int(name[4:12]) for name, _ in steps.planned(archive, **options)]

    def test_orders(self, chosen):
        assert chosen() == [5, 4, 3, 2, 1]
        assert chosen(order="source") == [3, 1, 4, 2, 5]
        assert chosen(order="shuffle") == sorted(
            range(1, 6), key=lambda number: hashlib.sha256(f"0:val_{number:08d}.JPEG".encode()).digest()
        )

    def test_first_and_per_class(self, chosen):
        assert chosen(first=2) == [5, 4]
        assert chosen(per_class=1, order="source") == [3, 4]
        assert chosen(per_class=2, first=3) == [5, 4, 3]

    @pytest.mark.parametrize(
        "content", ["val_00000002.JPEG\nval_00000005.JPEG\n", "val_00000002 0\nval_00000005 1\n", "2\n5\n", "[2, 5]"]
    )
    def test_select_keeps_its_own_order_and_exclude_leaves_out(self, chosen, listed, content):
        assert chosen(select=listed(content)) == [2, 5]
        assert chosen(exclude=listed(content)) == [4, 3, 1]

    def test_what_is_not_wanted_need_not_be_there(self, source, listed):
        archive, every = source("v_1.jpg", "v_2.jpg"), listed("v_1.jpg 0\nv_2.jpg 1\nv_3.jpg 2\n", "labels")
        assert labels(archive, label_file=every, select=listed("v_2.jpg\n")) == [1]
        assert labels(archive, label_file=every, exclude=listed("3\n")) == [0, 1]
        assert "line 2: no image in in.tar is named v_3.jpg" in steps.refusal(
            archive, label_file=every, select=listed("v_2.jpg\nv_3.jpg")
        )
        assert "no name in common" in steps.refusal(archive, label_file=every, exclude=listed("w.jpg\n"))

    def test_an_include_that_matches_nothing(self, source):
        assert "--include 'train/*' matches no image" in steps.refusal(source("val/a.jpg"), include="train/*")


def test_a_file_hides_a_member_of_its_name_unless_that_is_marked(source, listed, tmp_path, monkeypatch):
    archive = source("a.jpg", "b.jpg", l_txt="a.jpg 0\nb.jpg 1\n")
    listed("a.jpg 1\nb.jpg 0\n", "l.txt")
    monkeypatch.chdir(tmp_path)
    assert (labels(archive, label_file="l.txt"), labels(archive, label_file="member:l.txt")) == ([1, 0], [0, 1])
