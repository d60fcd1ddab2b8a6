"""No picture is in two splits: copies and groups stay together, and splits do not share members or builds."""

import tempfile
from collections import Counter, defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import beam_pipeline
from beam_pipeline import DataError, StorageError
from beam_pipeline.dataset import commit, splits
from tests.support import audits, files, make, photos, steps

PHOTOS = photos.of_classes(ant=12, bee=12, cat=12)


def sides(outcome, key):
    """The splits that the images with each key are in."""
    found = defaultdict(set)
    for split, labels in photos.splits(outcome).items():
        for name in labels:
            found[key(name)].add(split)
    return found


def test_copies_go_with_their_original_and_a_small_class_is_in_every_split(tmp_path):
    originals = PHOTOS | photos.of_classes(rare=3)
    copies = {name.replace("/", "/Copy of "): data for name, data in originals.items()}
    holdout = "validation=0.1,test=0.1"
    alone = photos.splits(photos.build(photos.put(tmp_path / "in", originals), tmp_path / "alone", holdout=holdout))
    outcome = photos.build(photos.put(tmp_path / "in", copies), tmp_path / "out", holdout=holdout)
    for split, labels in photos.splits(outcome).items():
        assert labels.keys() == {*alone[split], *(name.replace("/", "/Copy of ") for name in alone[split])}
        assert set(labels.values()) == {0, 1, 2, 3}


def test_a_count_takes_that_many_of_each_class(tmp_path):
    source = photos.put(tmp_path / "in", PHOTOS | photos.of_classes(rare=4))
    outcome = photos.build(source, tmp_path / "out", holdout="validation=5")
    found = photos.splits(outcome)
    assert Counter(found["validation"].values()) == {0: 5, 1: 5, 2: 5, 3: 3}
    assert Counter(found["train"].values()) == {0: 7, 1: 7, 2: 7, 3: 1}
    assert "1 class (rare) cannot give this split exactly 5" in photos.notes(outcome)


@pytest.mark.parametrize("header", ["file,patient", "file,patient,label"])
def test_a_column_keeps_its_groups_together_and_is_not_the_label(tmp_path, header):
    patient = {name: f"p{at % 9}" for at, name in enumerate(PHOTOS)}
    rows = (",".join([name, patient[name], name[:3]][: header.count(",") + 1]) for name in PHOTOS)
    source = photos.put(tmp_path / "in", PHOTOS | {"train.csv": "\n".join([header, *rows])})
    outcome = photos.build(source, tmp_path / "out", holdout="validation=0.3", holdout_by="patient")
    assert sorted(map(len, sides(outcome, patient.get).values())) == [1] * 9
    assert photos.classes(outcome, "validation") == ["ant", "bee", "cat"]


def test_an_image_without_a_group_is_refused(tmp_path):
    rows = "".join(f"{name},{name[:3]},{'' if name == 'bee/3.jpg' else at % 5}\n" for at, name in enumerate(PHOTOS))
    source = photos.put(tmp_path / "in", PHOTOS | {"list.csv": "file,label,video\n" + rows})
    for by, message in (
        ("video", "bee/3.jpg has no value in the column video"),
        ("folder", "ant/0.jpg lies in no folder but that of its class"),
        ("clip", "--holdout-by names 'clip', which is in no list"),
    ):
        assert message in steps.refusal(source, holdout="validation=0.3", holdout_by=by)


@pytest.mark.parametrize(
    ("pattern", "level"), [("{0}/{1}/{2}.jpg", 1), ("{1}/{0}/{2}.jpg", "last"), ("top/{0}/{1}/visit{2}/x.jpg", 1)]
)
def test_a_folder_is_one_group_in_all_classes(tmp_path, pattern, level):
    people = ("anna", "bert", "cleo", "dirk", "emma", "ill")  # One is named like a class.
    person = {pattern.format(label, x, at): x for label in ("ill", "well") for x in people for at in range(2)}
    source = photos.put(tmp_path / "in", {name: photos.photo(name) for name in person})
    outcome = photos.build(source, tmp_path / "out", holdout="test=0.3", holdout_by="folder", folder_level=level)
    assert sorted(map(len, sides(outcome, person.get).values())) == [1] * 6


@pytest.mark.parametrize("run", [photos.build, photos.rebuild])
def test_train_and_test_may_not_take_the_same_members_in_two_jobs(tmp_path, run):
    source = photos.put(tmp_path / "in", PHOTOS)
    run(source, tmp_path / "out", split="train")
    for dry_run in (True, False):
        with pytest.raises(DataError, match=r"test and train would share 36 images \(ant/"):
            run(source, tmp_path / "out", split="test", dry_run=dry_run)
    assert run(source, tmp_path / "out", split="calibration", first=5).count == 5
    assert splits.split_names(str(tmp_path / "out")) == ["calibration", "train"]


def test_nor_in_one_job(tmp_path):
    config = {"splits": {"train": {}, "val": {"include": "*/1.jpg"}}}
    with pytest.raises(DataError, match="val and train would share 3 images"):
        photos.build(photos.put(tmp_path / "in", PHOTOS), tmp_path / "out", config=config)
    assert files.published(tmp_path / "out") == {}


def test_nor_through_a_folder_inside_the_other_input_or_one_that_has_grown(tmp_path):
    source = photos.put(tmp_path / "in", {f"part1/{name}": data for name, data in PHOTOS.items()})
    steps.build(source, tmp_path / "out", split="train")
    with pytest.raises(DataError, match="would share 36 images"):
        steps.build(source / "part1", tmp_path / "out", split="test")
    photos.put(source, photos.of_classes("part2/", ant=1, bee=1))
    with pytest.raises(DataError, match="would share 36 images"):
        steps.build(source, tmp_path / "out", split="test")
    assert steps.build(source, tmp_path / "out", split="test", include="part2/*").count == 2


def test_nor_beside_a_split_that_kept_no_hashes(tmp_path):
    steps.build(source := photos.put(tmp_path / "in", PHOTOS), tmp_path / "out", split="train")
    audits.forget_hashes(tmp_path / "out")
    with pytest.raises(DataError, match="would share 36 images"):
        steps.build(photos.put(source, photos.of_classes(ant=13)), tmp_path / "out", split="test")


def test_nor_through_a_link(tmp_path):
    steps.build(photos.put(tmp_path / "in", PHOTOS), tmp_path / "out", split="train")
    (tmp_path / "link").symlink_to("in")
    with pytest.raises(DataError, match="val2017 and train would share 36 images"):
        steps.build(tmp_path / "link", tmp_path / "out", split="val2017")


def test_a_held_out_split_that_is_no_longer_asked_for_must_go(tmp_path):
    steps.build(source := photos.put(tmp_path / "in", PHOTOS), tmp_path / "out", holdout="validation=0.3")
    with pytest.raises(DataError, match=r"delete meta/validation\.manifest\.json"):
        steps.build(source, tmp_path / "out", holdout="test=0.3", overwrite=True)
    files.delete(tmp_path / "out/meta/validation.manifest.json")
    assert steps.build(source, tmp_path / "out", holdout="test=0.3", overwrite=True).count == 36


def test_the_same_names_with_other_content_are_other_members(tmp_path):
    steps.build(source := photos.put(tmp_path / "in", PHOTOS), tmp_path / "out", split="train")
    photos.put(source, {name: photos.photo(f"new {name}") for name in PHOTOS})
    assert steps.build(source, tmp_path / "out", split="test").count == 36


def test_identical_files_on_both_sides_of_the_source_are_counted(tmp_path):
    train, test = photos.of_classes("train/", ant=4, bee=4), photos.of_classes("test/", ant=2, bee=2)
    test |= {"test/ant/0.jpg": train["train/ant/0.jpg"], "test/bee/x.jpg": train["train/bee/1.jpg"]}
    outcome = photos.build(photos.put(tmp_path / "in", train | test), tmp_path / "out")
    assert photos.notes(outcome).count("2 identical files in both test and train") == 1


@pytest.mark.parametrize(("step", "calls"), [("withdraw", 1), ("publish", 0), ("publish", 1)])
def test_an_overwrite_that_is_cut_off_leaves_no_splits_of_two_builds(tmp_path, monkeypatch, step, calls):
    source, output = photos.put(tmp_path / "in", PHOTOS), tmp_path / "out"
    photos.build(source, output, holdout="validation=0.3")
    photos.put(source, photos.of_classes(aardvark=4))
    real, allowed = getattr(commit, step), iter(range(calls))

    def cut_off(*arguments, **named):
        if next(allowed, None) is None:
            raise StorageError("Cut off.")
        return real(*arguments, **named)

    options = {"holdout": "validation=0.3", "seed": 1, "overwrite": True}
    with monkeypatch.context() as patch, pytest.raises(StorageError, match="Cut off"):
        patch.setattr(commit, step, cut_off)
        photos.build(source, output, **options)
    assert len({found.identity.options["seed"] for found in splits.manifests_in(str(output))}) <= 1
    outcome = photos.build(source, output, **options)
    assert (
        photos.classes(outcome, "train") == photos.classes(outcome, "validation") == ["ant", "bee", "cat", "aardvark"]
    )
    assert beam_pipeline.verify(output, "train").sound


# A file is a class, a picture, and which copy of that picture it is. Few pictures make rare classes and many copies.
FILES = st.lists(st.tuples(st.sampled_from("mdxafk"), st.integers(0, 5), st.integers(0, 2)), min_size=1, max_size=25)


@settings(max_examples=25)
@given(
    st.lists(FILES, min_size=2, max_size=3), st.sampled_from(["validation=0.2", "test=0.1,validation=2"]), st.booleans()
)
def test_a_growing_folder_has_no_picture_on_two_sides_and_no_label_that_moves(batches, holdout, versioned):
    picture_of, label_of = {}, {}
    start = [(label, picture, 0) for label in "gh" for picture in range(3)]
    with tempfile.TemporaryDirectory() as folder:
        for batch in batches:
            picture_of |= {f"{label}/{copy * 'copy '}{at}.jpg": (label, at) for label, at, copy in (*start, *batch)}
            source = files.put(f"{folder}/in.tar", make.tar({x: photos.photo(key) for x, key in picture_of.items()}))
            options = {"holdout": holdout, "write": "tfrecord", "overwrite": True, "max_change": 1, "shards": 1}
            outcome = steps.build(source, f"{folder}/out", versioned=versioned, **options)
            found = photos.splits(outcome)
            assert sorted(name for labels in found.values() for name in labels) == sorted(picture_of)
            assert {len(on) for on in sides(outcome, picture_of.get).values()} == {1}
            pictures = Counter(label for label, _ in set(picture_of.values()))
            for label, on in sides(outcome, lambda name: name[0]).items():
                assert len(on) == len(found) or pictures[label] < len(found)
            for name, label in (item for labels in found.values() for item in labels.items()):
                assert label_of.setdefault(name[0], label) == label
            assert len(set(label_of.values())) == len(label_of)
