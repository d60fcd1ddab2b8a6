"""Small samples and odd names, which look like what drops out and are labels all the same."""

import pytest

from beam_pipeline.errors import DataError
from tests.support import files, steps

IMAGES = [f"i{at:02d}.jpg" for at in range(24)]
WNIDS = [f"n{1440764 + at:08d}" for at in range(24)]
ANIMALS = ["ant", "bee", "cat"]


def lines(labels, header=""):
    return header + "".join(f"{image} {label}\n" for image, label in labels.items())


def in_folders(classes, root=""):
    """Two images a class, with the class's place in sorted order."""
    return {f"{root}{name}/{at}_{copy}.jpg": at for at, name in enumerate(sorted(classes)) for copy in "ab"}


@pytest.mark.parametrize(
    "truth",
    [
        {f"{wnid}/{image}": 30 * at for at, (wnid, image) in enumerate(zip(WNIDS, IMAGES, strict=True))},
        {f"{WNIDS[0]}/{image}": 65 for image in IMAGES},
    ],
    ids=["one image a wnid", "one wnid"],
)
def test_a_list_of_labels_gives_a_sample_its_numbers(pack, truth):
    assert steps.labels(pack(*truth, others={"val.txt": lines(truth)})) == truth


@pytest.mark.parametrize("label", [0, 65])
def test_a_list_with_one_class_is_offered(pack, label):
    truth = dict.fromkeys(IMAGES, label)
    source = pack(*truth, others={"labels.txt": lines(truth)})
    assert [steps.labels(source, **choice) for choice in steps.advice(steps.refusal(source))] == [truth]


@pytest.mark.parametrize(("numbers", "indexes"), [((15, 9000, 20000), (0, 1, 2)), ((0, 90, 1000), (0, 90, 1000))])
def test_numbers_are_ids_in_folders_and_in_lists_alike(pack, numbers, indexes):
    written = {f"{numbers[at % 3]}/{image}": numbers[at % 3] for at, image in enumerate(IMAGES)}
    source, truth = (
        pack(*written, others={"l.txt": lines(written)}),
        {x: indexes[numbers.index(y)] for x, y in written.items()},
    )
    for labels_from in ("folders", "list"):
        assert steps.labels(source, labels_from=labels_from) == truth
        assert steps.labels(source, labels_from=labels_from, numbering="zero") == written


def test_a_constant_does_not_outdo_class_folders(pack):
    truth = in_folders(ANIMALS)
    assert steps.labels(pack(*truth, others={"val.txt": lines(dict.fromkeys(truth, 65))})) == truth


@pytest.mark.parametrize(("name", "step"), [("val.txt", 0), ("map.txt", 47), ("fold1.txt", 2)])
def test_labels_from_list_names_the_only_list(pack, name, step):
    truth = {image: at * step for at, image in enumerate(IMAGES)}
    source = pack(*truth, others={name: lines(truth)})
    assert "No labels were found" in steps.refusal(source)
    assert steps.labels(source, labels_from="list") == truth


def test_labels_from_list_does_not_name_a_sample_submission(pack):
    source = pack(*IMAGES, others={"sample_submission.csv": lines(dict.fromkeys(IMAGES, 0), "id label\n")})
    assert "No labels were found" in steps.refusal(source, labels_from="list")


def test_folders_with_one_image_each_are_classes_if_the_class_list_has_them(pack, listed):
    names = [f"kind_{letter}" for letter in "abcdefghijklmnopqrstuvwx"]
    truth = {f"{name}/{image}": at for at, (name, image) in enumerate(zip(names, IMAGES, strict=True))}
    assert steps.labels(pack(*truth), classes=listed("\n".join(names))) == truth


@pytest.mark.parametrize("classes", [["beaker", "test_tube"], ["bullet_train", "freight_train", "tram"]])
def test_a_class_may_mention_a_split(pack, classes):
    assert steps.labels(pack(*in_folders(classes))) == in_folders(classes)


def test_a_folder_of_images_to_predict_is_no_class(pack):
    source = pack(*in_folders(ANIMALS, "seg_train/seg_train/"), "seg_pred/seg_pred/1.jpg")
    assert "1 image of 7 has no label" in steps.refusal(source, split="all")
    (train,) = steps.build(source, "/nowhere", dry_run=True).splits
    assert (train.split, train.count, train.class_count) == ("train", 6, len(ANIMALS))
    assert any("takes none of the 1 image in seg_pred/seg_pred/" in note for note in train.notes)


@pytest.mark.parametrize("empty", ["annotations", "__pycache__"])
def test_an_empty_folder_of_a_tool_is_no_class(tmp_path, empty):
    for name in in_folders(ANIMALS):
        files.put(tmp_path / name, b"x")
    (tmp_path / empty).mkdir()
    assert steps.labels(tmp_path) == in_folders(ANIMALS)


def test_a_remark_beside_the_label_column_gives_no_numbers(pack, listed):
    rows = "".join(f"{image},{('cat', 'dog')[at % 2]},{1 - at % 2}\n" for at, image in enumerate(IMAGES))
    found = steps.labels(pack(*IMAGES), label_file=listed("image,label,is_cat\n" + rows))
    assert found == {image: at % 2 for at, image in enumerate(IMAGES)}


def test_a_files_name_does_not_vouch_for_a_column_that_is_called_something_else(pack):
    truth = in_folders(ANIMALS)
    ages = lines({image: 45 + at % 2 for at, image in enumerate(truth)}, "image age\n")
    source = pack(*truth, others={"train.txt": ages})
    assert {"labels_from": "folders"} in steps.advice(steps.refusal(source))


@pytest.mark.parametrize("header", ["24\nBald Male Young", "file Bald Male Young", "file Bald Male"])
def test_a_header_that_is_one_cell_short(pack, listed, header):
    rows = "".join(f"{image} {at % 2} {at // 12} {at % 3}\n" for at, image in enumerate(IMAGES))
    found = steps.labels(pack(*IMAGES), label_file=listed(f"{header}\n{rows}"), label_column="Male")
    assert found == {image: at // 12 for at, image in enumerate(IMAGES)}


def test_no_advice_makes_a_test_split_of_the_training_images(pack):
    train = {image: at % 3 for at, image in enumerate(IMAGES[:20])}
    source = pack(*IMAGES, others={"train.txt": lines(train)})
    assert "Pass --split train. For the images that are in no split, pass --exclude" in steps.refusal(
        source, split="test"
    )
    assert steps.labels(source, split="train", on_unlabelled="skip") == train
    others = steps.labels(source, split="test", exclude="train.txt", labels_from="none")
    assert others == dict.fromkeys(IMAGES[20:], -1)


@pytest.mark.parametrize(("level", "labels"), [("path", {2, 3}), ("1", {1})])
def test_a_split_with_all_its_classes_in_one_folder_keeps_that_folder(pack, level, labels):
    source = pack(*in_folders(["a/x", "a/y", "b/x", "b/y"], "train/"), *in_folders(["b/x", "b/y"], "val/"))
    assert set(steps.labels(source, include="val/*", folder_level=level).values()) == labels


@pytest.mark.parametrize(
    ("train", "validation", "options", "labels"),
    [
        ("1 2 3 A B C D", "2 3", {}, {1, 2}),
        ("polar-bear red-fox sea-lion", "red_fox sea_lion", {}, {1, 2}),
        ("1 2 3", "2 3", {"numbering": "one"}, {1, 2}),
        ("ant bee cat", "cat", {}, {2}),
    ],
    ids=["digits among letters", "hyphens", "from one", "one class"],
)
def test_splits_get_the_same_numbers_or_a_refusal_in_either_order(pack, tmp_path, train, validation, options, labels):
    first = pack(*in_folders(train.split()), name="train.tar")
    second = pack(*in_folders(validation.split()), name="val.tar")
    steps.build(first, tmp_path / "out", split="train", write="tfrecord", shards=1, **options)
    steps.build(second, tmp_path / "out", write="tfrecord", shards=1)
    index = (tmp_path / "out/meta/validation.index.tsv").read_text().splitlines()
    column = index[0].split("\t").index("label")
    assert {int(row.split("\t")[column]) for row in index[1:]} == labels

    with pytest.raises(DataError, match=r"disagree|lacks|No labels were found"):
        steps.build(second, tmp_path / "other", write="tfrecord", shards=1)
        steps.build(first, tmp_path / "other", split="train", write="tfrecord", shards=1, **options)


def test_a_path_that_one_split_has_lost_is_a_refusal(pack, tmp_path):
    options = {"folder_level": "path", "write": "tfrecord", "shards": 1}
    steps.build(pack(*in_folders(["a/x", "b/x", "b/y"])), tmp_path / "out", split="train", **options)
    with pytest.raises(DataError, match="x in validation may be b/x in train"):
        steps.build(pack(*in_folders(["b/x", "b/y"]), name="val.tar"), tmp_path / "out", **options)
