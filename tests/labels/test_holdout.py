"""--holdout deals one source's images to several splits."""

from collections import Counter

import pytest

from beam_pipeline import DataError, UsageError
from tests.support import files, steps


def dealt(archive, **options):
    """Each split's labels, by the image's name."""
    plans = steps.Stepper(archive, "/nowhere", dry_run=True, **options).plans()
    return {split: dict(examples) for split, (_, examples) in plans.items()}


def names(count):
    return [f"c{at % 4}/{at}.jpg" for at in range(count)]


def test_every_image_is_in_one_split_and_each_class_gives_about_its_share(pack):
    splits = dealt(pack(*names(4000)), holdout="validation=0.1,test=25%")
    assert sorted(name for split in splits.values() for name in split) == sorted(names(4000))
    assert all(label == int(name[1]) for split in splits.values() for name, label in split.items())
    for split, expected in (("validation", 100), ("test", 250)):
        counts = Counter(splits[split].values())
        assert len(counts) == 4 and all(abs(count - expected) < 3 * expected**0.5 for count in counts.values())


def test_images_keep_their_side_as_the_data_grows_and_change_it_with_the_seed(pack):
    small, large = (dealt(pack(*names(count)), holdout={"validation": 0.2}) for count in (200, 600))
    assert all(small[split].keys() < large[split].keys() for split in small)
    assert dealt(pack(*names(200)), holdout={"validation": 0.2}, seed=1)["validation"] != small["validation"]


def test_the_sides_are_the_same_in_every_release(pack):
    held_out = dealt(pack(*names(24)), holdout="validation=0.2")["validation"]
    assert sorted(held_out) == ["c0/0.jpg", "c0/4.jpg", "c1/13.jpg", "c2/10.jpg", "c3/11.jpg", "c3/15.jpg"]


def test_the_held_out_split_takes_the_rows_of_its_source_in_a_list_of_splits(pack):
    rows = "".join(f"{at}.jpg,{'cat' if at % 2 else 'dog'},{'train' if at < 40 else 'test'}\n" for at in range(50))
    archive = pack(*(f"{at}.jpg" for at in range(50)), others={"meta.csv": f"file,label,split\n{rows}"})
    splits = dealt(archive, config={"splits": {"train": {}, "test": {}}}, holdout="validation=0.25")
    assert {*splits["train"], *splits["validation"]} == {f"{at}.jpg" for at in range(40)}
    assert len(splits["test"]) == 10 and splits["validation"]


def test_a_skipped_image_is_listed_by_one_split(pack, tmp_path):
    listed = "".join(f"{at}.jpg {at % 2}\n" for at in range(40))
    archive = pack(*(f"{at}.jpg" for at in range(20)), others={"labels.txt": listed})
    outcome = steps.build(archive, tmp_path / "out", holdout="validation=0.5", on_missing_image="skip")
    rejects = [row["name"] for x in ("train", "validation") for row in files.table(tmp_path / "out", x, "rejects")]
    assert (outcome.count, sorted(rejects)) == (20, [f"{at}.jpg" for at in range(20, 40)])


def test_split_names_the_source_or_picks_a_held_out_split(pack):
    archive = pack(*names(40))
    assert list(dealt(archive, holdout="test=0.3", split="all")) == ["all", "test"]
    assert steps.labels(archive, holdout="test=0.3", split="test") == dealt(archive, holdout="test=0.3")["test"]


def test_a_class_or_a_split_that_gets_no_image_is_named(pack, tmp_path):
    outcome = steps.build(pack(*names(40), "rare/0.jpg"), tmp_path / "out", holdout="validation=0.3", dry_run=True)
    notes = [note for split in outcome.splits for note in split.notes if "without any image" in note]
    assert len(notes) == 1 and "1 class (rare)" in notes[0]
    with pytest.raises(DataError, match="Split validation: --holdout leaves this split no image"):
        steps.build(pack(*names(4)), tmp_path / "out", holdout="validation=0.0001")


@pytest.mark.parametrize(
    "holdout", ["validation", "0.1", "a=0", "a=1.0", "a=1.5", "a=0.5,b=0.5", "a=0.1,a=0.2", "a/b=0.1", "a=nan"]
)
def test_a_wrong_holdout_is_refused(holdout):
    with pytest.raises(UsageError, match=r"^--holdout.*0\.\d"):
        steps.Stepper("in", "out", holdout=holdout)


@pytest.mark.parametrize("versioned", [False, True])
@pytest.mark.parametrize("other", [{"seed": 1}, {"holdout": "validation=0.5"}])
def test_one_side_is_not_dealt_anew_by_itself(pack, tmp_path, versioned, other):
    options = {
        "input": pack(*names(24)),
        "output": tmp_path / "out",
        "holdout": "validation=0.3",
        "versioned": versioned,
    }
    steps.build(**options)
    with pytest.raises(DataError, match=r"validation and train would share .* train was dealt in another way"):
        steps.build(**options | other, split="validation", overwrite=True)
    assert steps.build(**options | other, overwrite=True).status == "built"


def test_a_held_out_split_is_not_left_beside_a_source_that_has_its_images_back(pack, tmp_path):
    steps.build(pack(*names(24)), tmp_path / "out", holdout="test=0.3")
    with pytest.raises(DataError, match=r"train and test would share .* another --output, or delete meta/test\."):
        steps.build(pack(*names(24)), tmp_path / "out", split="train", overwrite=True)


def test_a_count_of_no_images_is_refused(pack, tmp_path):
    options = {"labels_from": "none", "exclude": files.put(tmp_path / "all.txt", "a.jpg\nb.jpg\n")}
    assert "leaves this split no image" in steps.refusal(pack("a.jpg", "b.jpg"), holdout="test=2", **options)
