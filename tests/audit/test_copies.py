"""Leaks, conflicts, duplicates and small classes: each planted, found alone, and gone after the written list."""

import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import beam_pipeline
from beam_pipeline import DataError, UsageError
from beam_pipeline.audit import copies, near_search, result_files
from beam_pipeline.cli.main import main
from beam_pipeline.imaging import phash
from beam_pipeline.outputs import registry
from tests.support import audits, files, make, steps
from tests.support.audits import NEAR_COPIES, audit, groups
from tests.support.datasets import image
from tests.support.servers import REPOSITORY


def clean():
    """The splits use the same names, as those of separate archives often do."""
    return {
        split: {
            f"{name}/{at}.jpg": image(first + 10 * label + at)
            for label, name in enumerate(("cat", "dog"))
            for at in range(count)
        }
        for split, first, count in (("train", 0, 6), ("validation", 100, 2))
    }


def planted():
    splits = clean()
    splits["train"]["cat/1.jpg"] = splits["validation"]["cat/1.jpg"]
    splits["train"]["dog/conflict.jpg"] = splits["train"]["cat/2.jpg"]
    splits["validation"] |= dict.fromkeys(["dog/again.jpg", "dog/once more.jpg"], splits["validation"]["dog/0.jpg"])
    return splits


def findings(folder):
    return sorted((row["finding"], row["split"], row["name"] or row["class"]) for row in audits.table(folder))


PLANTED = sorted(
    [("leak", split, "cat/1.jpg") for split in ("train", "validation")]
    + [(kind, "train", name) for kind in ("conflict", "duplicate") for name in ("cat/2.jpg", "dog/conflict.jpg")]
    + [("duplicate", "validation", f"dog/{name}.jpg") for name in ("0", "again", "once more")]
)


def test_just_what_was_planted_is_found_and_the_written_list_removes_it(place, capsys):
    out, listed = audits.build(place, planted()), f"{place}/exclude.csv"
    before = files.digests(out)
    assert main(["audit", out, "--write-exclude", listed]) == 1
    said = capsys.readouterr().out
    assert findings(out) == PLANTED
    assert "1 image of validation (16.7%) also in train" in said and "1 picture under two labels" in said
    assert "train: cat/1.jpg (cat) = validation: cat/1.jpg (cat)" in said and "Pass --near" in said
    assert {path: digest for path, digest in files.digests(out).items() if not path.startswith("audit/")} == before
    for _ in range(2):  # The list is written again by the clean audit, and must still work.
        audits.build(place, planted(), exclude=listed, overwrite=True)
        assert main(["audit", out, "--json", "--write-exclude", listed]) == 0
        found = json.loads(capsys.readouterr().out)
        assert (found["status"], found["counts"], findings(out)) == ("clean", {"train": 11, "validation": 4}, [])
    assert ("cat/1.jpg", 0) in files.examples(out, "validation")


def test_duplicates_and_small_classes_alone_are_no_fault(tmp_path):
    splits = clean()
    splits["train"] |= {"cat/copy.jpg": splits["train"]["cat/0.jpg"], "elk/0.jpg": image(999)}
    found = audit(out := audits.build(tmp_path, splits))
    assert [row for row in findings(out) if "class" in row[0]] == [
        ("empty class", "validation", "elk"),
        ("tiny class", "train", "elk"),
    ]
    assert (found.duplicates["train"].extra_images, found.has_faults) == (1, False)


def test_the_builds_own_hashes_spare_reading_any_image(tmp_path):
    out, jobs = audits.build(tmp_path, planted()), []
    for path in files.listing(out):
        if "-of-" in path or path.endswith(".bin"):
            files.delete(f"{out}/{path}")
    assert (audit(out, jobs).leaks[0].count, jobs) == (1, [])


@pytest.mark.parametrize(
    "options",
    [*({"write": format.name} for format in registry.FORMATS), {"write": "tfrecord", "compression": "gzip"}],
    ids=lambda options: "-".join(options.values()),
)
def test_splits_without_hashes_are_read_from_any_output_once(tmp_path, options):
    for split, own in audits.config_of(tmp_path, **planted())["splits"].items():
        steps.build(output=tmp_path / "out", split=split, **own, **options)
    audits.forget_hashes(tmp_path / "out")
    jobs = []
    for _ in range(2):
        audit(tmp_path / "out", jobs)
        assert findings(tmp_path / "out") == PLANTED
    assert [job.count for job in jobs] == [19]


def test_splits_of_the_first_release(tmp_path):
    folder = shutil.copytree(REPOSITORY / "tests/data/format-1", tmp_path / "old")
    found = audit(folder, near=True)
    assert found.counts == {split: beam_pipeline.verify(folder, split).count for split in ("train", "validation")}
    assert main(["info", str(folder)]) == 0


def test_splits_that_store_their_images_differently_are_said_not_to_be_compared(tmp_path):
    config = audits.config_of(tmp_path, **planted())["splits"]
    steps.build(output=tmp_path / "out", split="train", **config["train"])
    steps.build(output=tmp_path / "out", write="binary", **config["validation"])
    assert audit(tmp_path / "out").leaks
    audits.forget_hashes(tmp_path / "out")
    found = audit(tmp_path / "out")
    assert found.leaks == () and found.not_checked[0].startswith("Exact copies between train and validation")


def test_labels_are_compared_by_class_and_an_unlabelled_split_has_no_conflict(tmp_path):
    config = audits.config_of(tmp_path, **planted(), test={"0.jpg": image(0)})
    config["splits"]["test"]["labels_from"] = "none"
    found = audit(steps.build(None, tmp_path / "out", config=config).folder)
    assert (found.conflicts.count, [(x.smaller, x.larger) for x in found.leaks]) == (
        1,
        [("test", "train"), ("validation", "train")],
    )


def test_a_leak_through_holdout_is_excluded_from_its_source(tmp_path):
    members = {f"c{at % 2}/{at}.jpg": image(at % 20) + bytes(at // 20) for at in range(40)}  # Near copies, by a byte.
    options = {
        "input": files.put(tmp_path / "in.tar", make.tar(members)),
        "holdout": "validation=0.4",
        "overwrite": True,
    }
    out, listed = steps.build(output=tmp_path / "out", **options).folder, str(tmp_path / "exclude.csv")
    assert audit(out, near=True, write_exclude=listed).leaks
    assert steps.build(output=out, exclude=listed, **options).count < 40 and not audit(out, near=True).has_faults


def test_odd_names_stay_text_in_the_table_and_still_work_in_the_list(tmp_path):
    names = ['=cmd|"x"/a,b.jpg', '=cmd|"x"/é ;\'.jpg', '=cmd|"x"/0.jpg']
    splits = {"train": dict.fromkeys(names, image(0)) | {"b/0.jpg": image(1)}}
    out, listed = audits.build(tmp_path, splits), str(tmp_path / "exclude.csv")
    audit(out, write_exclude=listed)
    assert {(row["name"][:9], row["class"][:9]) for row in audits.table(out)} == {("\\u003dcmd", "\\u003dcmd")}
    assert audit(audits.build(tmp_path, splits, exclude=listed, overwrite=True)).counts == {"train": 2}


@pytest.mark.parametrize("name", ["b/cafe\u0301.jpg", " b/1.jpg", "'b/1.jpg", "b/\\u0041.jpg"])
def test_the_list_names_just_the_copy_whatever_it_is_called(tmp_path, name):
    splits = {
        "train": {"b/1.jpg": image(1), "b/caf\u00e9.jpg": image(2), name: image(0)},
        "test": {"b/0.jpg": image(0)},
    }
    options, listed = {"labels_from": "none", "overwrite": True}, str(tmp_path / "exclude.csv")
    audit(audits.build(tmp_path, splits, **options), write_exclude=listed)
    out = audits.build(tmp_path, splits, exclude=listed, **options)
    assert sorted(name for name, _ in files.examples(out, "train")) == ["b/1.jpg", "b/caf\u00e9.jpg"]


@pytest.mark.parametrize(
    "text",
    [
        "exclude_from,name\ntrain,cat/1.jpg\n,dog/0.jpg\ntrain,nope.jpg\n",
        "Copies\r\nName;Exclude from\r\ncat/1.jpg;Training\r\ndog/0.jpg\r\nnope.jpg;train\r\n",
    ],
)
def test_an_edited_list_keeps_its_meaning(tmp_path, text):
    """A row without a split holds for all, and one that matches nothing is named."""
    listed = files.put(tmp_path / "exclude.csv", text)
    train, validation = steps.build(
        None, tmp_path / "out", config=audits.config_of(tmp_path, **clean()), exclude=listed
    ).splits
    assert (train.count, validation.count) == (10, 3)
    assert any("1 row for this split that no image matches (nope.jpg)" in note for note in train.notes)
    audit(tmp_path / "out", write_exclude=str(listed))
    assert len(listed.read_text().splitlines()) == 4


def test_a_row_for_a_misspelt_split_is_named(tmp_path):
    listed = files.put(tmp_path / "x.csv", "name,exclude_from\ncat/1.jpg,trian\ndog/0.jpg,test\ndog/0.jpg,val\n")
    outcome = steps.build(None, tmp_path / "out", config=audits.config_of(tmp_path, **clean()), exclude=listed)
    assert outcome.splits[0].count == 12
    assert any("1 row for a split that is not in this build (trian)" in note for note in outcome.splits[0].notes)


def test_the_list_says_what_is_only_near_and_which_classes_it_empties(tmp_path, capsys):
    turned = Image.Exif()
    turned[0x0112] = 6
    members = {
        "a/0.jpg": make.encoded(textured(0).rotate(90, expand=True), exif=turned),
        "b/0.jpg": make.encoded(textured(0)),
    }
    audit(out := audits.build(tmp_path, {"train": members}), near=True)
    assert main(["audit", out, "--near", "--write-exclude", str(tmp_path / "exclude.csv")]) == 1
    said = capsys.readouterr().out
    assert "Near copies among them: 1." in said and "leaves 1 class empty" in said


def test_another_file_is_not_replaced_by_the_list(tmp_path):
    with pytest.raises(UsageError, match="exists, and is not such a list"):
        audit(audits.build(tmp_path, clean()), write_exclude=str(files.put(tmp_path / "notes.txt", "mine" * 50_000)))


def test_damage_is_named_and_a_damaged_hash_is_made_again(tmp_path):
    out, jobs = audits.build(tmp_path, planted()), []
    audit(out, near=True)
    files.flip(f"{out}/audit/hashes/{files.listing(f'{out}/audit/hashes')[0]}", 5)
    assert audit(out, jobs, near=True).leaks and 0 < jobs[0].count < 19
    files.flip(f"{out}/train-00000-of-00002", 300)
    with pytest.raises(DataError, match="train-00000-of-00002 is damaged or missing"):
        audit(out, near=True, results=str(tmp_path / "elsewhere"))


def test_the_next_version_hashes_only_the_files_that_changed(tmp_path):
    splits, jobs = clean(), []
    for data in (image(500), image(501)):
        splits["validation"]["cat/0.jpg"] = data
        audits.build(tmp_path, splits, versioned=True)
        audit(tmp_path / "out", jobs, near=True)
    assert [job.count for job in jobs] == [16, 2] and len(files.listing(tmp_path / "out/audit/hashes")) == 4


def textured(seed):
    """Detail at every scale, as a photograph has."""
    random = np.random.default_rng(seed)
    layers = (
        Image.fromarray(random.integers(0, 256, (side, side, 3), np.uint8)).resize((160, 128), Image.BICUBIC)
        for side in (3, 8, 20)
    )
    return Image.fromarray(np.mean(list(map(np.asarray, layers)), axis=0).astype(np.uint8))


def test_near_copies_are_found_by_a_beam_job_and_blank_images_are_listed_apart(tmp_path, capsys):
    train = {f"c{at % 2}/{at}.jpg": make.encoded(textured(at), quality=95) for at in range(12)}
    made = {f"c{at % 2}/{kind}.jpg": copy(textured(at)) for at, (kind, copy) in enumerate(NEAR_COPIES.items())}
    blanks = {f"c0/blank{level}.jpg": make.encoded(Image.new("L", (40, 40), level)) for level in (250, 255)}
    out = audits.build(tmp_path, {"train": train | blanks, "validation": made}, write="tfrecord")
    assert main(["audit", out]) == 0
    assert main(["audit", out, "--near", "--direct_running_mode=in_memory"]) == 1
    assert sorted(map(sorted, groups(out))) == sorted([f"c{at % 2}/{at}.jpg", name] for at, name in enumerate(made))
    assert {row["name"] for row in audits.table(out) if row["finding"] == "blank"} == set(blanks)
    assert "Cropped or rotated copies, which --near misses." in capsys.readouterr().out


def test_whatever_a_build_has_stored_can_be_hashed(tmp_path):
    members = {
        "a/broken exif.jpg": make.encoded(textured(0), exif=b"Exif\0\0II*\0\xff\xff"),
        "a/large profile.png": make.encoded(textured(0), "PNG", icc_profile=bytes(2 << 20)),
        "b/thin.png": make.encoded(textured(1).resize((900, 2)), "PNG"),
    }
    audit(out := audits.build(tmp_path, {"train": members}, max_aspect=500), near=True)
    assert groups(out) == [{"a/broken exif.jpg", "a/large profile.png"}]


def test_a_table_that_is_written_in_pieces_is_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(result_files, "_ROWS_PER_WRITE", 2)
    members = {f"c{at // 2}/{at}.jpg": image(at // 2) for at in range(4)}
    audit(out := audits.build(tmp_path, {"train": members}))
    assert sorted(row["name"] for row in audits.table(out) if row["finding"] == "duplicate") == list(members)


def links(signatures):
    """The pairs of near copies, from signatures that come in pieces."""
    return near_search.search(lambda: np.array_split(signatures, 7), len(signatures))[0]


def striped(count):
    """Signatures with one thumbnail, which is not blank, and is its own mirror image."""
    signatures = np.zeros(count, phash.SIGNATURE)
    signatures["thumbnail"][:, ::2] = 50
    return signatures


def test_hashes_that_only_start_alike_are_not_copies():
    hashes = np.array([[1, 2], [3, 2], [1, 4], [1, 2], [1, 4], [1, 5]], np.uint64).view("V16").ravel()
    assert copies.contents_of(hashes).tolist() == [0, 1, 2, 0, 2, 5]


def test_blank_pictures_are_in_no_pair_and_shift_no_number():
    signatures = striped(9)
    signatures["hash"] = signatures["mirrored"] = np.random.default_rng(0).integers(0, 2**63, (9, 4))
    signatures[[0, 3, 8]] = signatures[5]
    signatures["thumbnail"][[0, 3]] = 25
    near, blank = near_search.search(lambda: [signatures[:4], signatures[4:]], 9)
    assert (np.transpose(near).tolist(), blank.tolist()) == ([[8, 5]], [0, 3])


def test_the_search_finds_what_comparing_all_pairs_does():
    random = np.random.default_rng(0)
    bits = random.integers(0, 2, (2, 600, 256), np.uint8)
    for at in range(300):  # From 0 to 39 bits away, every other one by the mirrored hash, and some spread evenly.
        flipped = np.arange(at % 40) * 16 % 255 if at % 3 else random.choice(256, at % 40, replace=False)
        bits[at % 2, 300 + at] = bits[0, at] ^ np.isin(np.arange(256), flipped)
    signatures = striped(600)
    signatures["hash"], signatures["mirrored"] = np.packbits(bits, axis=2).view("<u8")
    signatures["thumbnail"][300] += 200  # The same hash as number 0, and another picture.
    is_near = np.minimum(*((bits[0][:, None] != other[None]).sum(axis=2) for other in bits)) <= near_search.MAX_DISTANCE
    expected = {tuple(sorted(pair)) for pair in np.argwhere(is_near).tolist() if pair[0] != pair[1]} - {(0, 300)}
    found = {tuple(sorted(pair)) for pair in np.transpose(links(signatures)).tolist()}
    assert found == expected and 200 < len(expected) < 260


def test_a_crowd_of_copies_is_one_group_beside_a_stranger_in_its_bucket():
    signatures = striped(1001)
    signatures["hash"][:1000, 1] = np.arange(1000)
    signatures["hash"][1000, 1:] = 2**64 - 1
    signatures["mirrored"] = 0x5555_5555_5555_5555
    signatures["mirrored"][1000] = 0x3333_3333_3333_3333
    (group,) = copies.groups_of(np.arange(1001), links(signatures))
    assert group.numbers == list(range(1000))


@pytest.mark.slow
def test_near_copies_of_real_images(real_data, tmp_path):
    paths = sorted((real_data / "images").iterdir())
    members = {f"a/{at}.jpg": path.read_bytes() for at, path in enumerate(paths)}
    for number, (kind, copy) in enumerate(NEAR_COPIES.items()):
        for at in range(number, len(paths), len(NEAR_COPIES)):
            members[f"b/{at}-{kind}.jpg"] = copy(Image.open(io.BytesIO(members[f"a/{at}.jpg"])).convert("RGB"))
    audit(out := audits.build(tmp_path, {"train": members}, shards=8), near=True)
    found = groups(out)
    assert all(len({name[2:-4].partition("-")[0] for name in group}) == 1 for group in found)
    for kind in NEAR_COPIES:
        assert sum(kind in name for group in found for name in group) >= 0.98 * len(paths) / len(NEAR_COPIES), kind
