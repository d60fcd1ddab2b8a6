"""What a rebuild says has changed, what it refuses to publish, and `versions` and `rollback`."""

import json
import os
from dataclasses import replace
from datetime import UTC, datetime

import pytest

import beam_pipeline
from beam_pipeline import Changes, DataError
from beam_pipeline.cli import summary
from beam_pipeline.cli.main import main
from tests.support import datasets, files, make, steps
from tests.support.datasets import current, image


@pytest.fixture
def root(tmp_path):
    return tmp_path / "root"


def versions_in(root):
    return {path.name for path in root.iterdir()} - {"LATEST", "_work"}


def test_each_kind_of_change_is_counted_once(two_splits, root):
    first = two_splits.rebuild(root)
    two_splits.edit("train", 0, label="dog").edit("train", 1, data=image(90))
    two_splits.edit("train", 2, data=image(91), label="ant").remove("train", 3, 4)
    two_splits.edit("train", 50, data=image(92), label="fox").edit("train", 51, data=image(4), label="ant")
    outcome = two_splits.remove("validation", 0).rebuild(root)
    in_train = Changes(first.fingerprint, 1, 1, changed=2, relabelled=2, renamed=1, share=4 / 24, classes_added=1)
    assert (first.changes, outcome.splits[0].changes) == (None, in_train)
    assert outcome.changes == replace(in_train, removed=2)
    said = list(summary.of_build(outcome, 1))
    assert "Classes added: fox." in said
    counts = "1 image added, 2 removed, 2 changed, 2 relabelled, 1 renamed; 1 class added"
    assert f"In all, since {first.fingerprint}: {counts}." in said
    assert two_splits.rebuild(root).changes is None


def test_an_image_that_moves_to_another_class_folder_is_relabelled(tmp_path, root):
    members = make.in_class_folders(8, 2, size=(8, 8))
    steps.build(files.put(tmp_path / "in.tar", make.tar(members)), root, versioned=True)
    members["c1/000.jpg"] = members.pop("c0/000.jpg")
    changes = steps.build(files.put(tmp_path / "in.tar", make.tar(members)), root, versioned=True).changes
    assert (changes.added, changes.removed, changes.relabelled, changes.share) == (0, 0, 1, 1 / 8)


def test_each_of_several_identical_files_is_renamed_or_moved_once(tmp_path, root):
    others = make.in_class_folders(8, 2, size=(8, 8))
    for names in (["c0/a", "c0/b", "c0/c", "c0/d"], ["c0/e", "c0/f", "c1/g"]):
        members = others | {f"{name}.jpg": image(99) for name in names}
        changes = steps.build(files.put(tmp_path / "in.tar", make.tar(members)), root, versioned=True).changes
    assert (changes.added, changes.removed, changes.renamed, changes.relabelled) == (0, 1, 2, 1)


def test_too_much_change_in_any_split_keeps_the_pointer_and_the_advice_publishes(two_splits, root, monkeypatch):
    two_splits.rebuild(root, max_change="0%")
    for number in range(100, 124):
        two_splits.edit("train", number, data=image(number), label="cat")
    allowed = two_splits.remove("validation", 0, 1, 2).rebuild(root, max_change=3 / 24)
    with pytest.raises(
        DataError, match=r"14\.3% of validation was .* allows 12\.5%: 3 images removed\. .*--max-change 100%"
    ):
        two_splits.remove("validation", 3, 4, 5).rebuild(root, max_change="12.5%")
    assert current(root) == allowed.folder
    decoded = datasets.watch_decoding(monkeypatch)
    outcome = two_splits.rebuild(root, max_change=1)
    assert (outcome.status, outcome.changes.removed, current(root), decoded) == ("built", 3, outcome.folder, [])


def test_refused_versions_do_not_pile_up(two_splits, root):
    first = two_splits.rebuild(root)
    for number in range(3):
        with pytest.raises(DataError, match="--max-change"):
            two_splits.remove("train", number).rebuild(root, max_change=0)
        assert len(versions_in(root)) == 2
    assert versions_in(root) > {first.fingerprint}


def test_a_split_that_the_config_drops_counts_as_removed(two_splits, root):
    two_splits.rebuild(root)
    del two_splits.splits["validation"]
    with pytest.raises(DataError, match="100% of validation"):
        two_splits.rebuild(root, max_change=0.5)
    assert two_splits.rebuild(root, keep=1).changes.removed == 24
    assert len(versions_in(root)) == 1 and not (root / "_work").exists()


@pytest.mark.parametrize("lost", ["meta/train.index.tsv", "meta/train.manifest.json"])
def test_max_change_lets_a_repair_through_and_nothing_that_it_cannot_compare(two_splits, root, lost):
    files.delete(f"{two_splits.rebuild(root).folder}/{lost}")
    repaired = two_splits.rebuild(root, max_change=0)
    files.delete(f"{repaired.folder}/{lost}")
    with pytest.raises(DataError, match="--max-change has nothing to compare with"):
        two_splits.remove("train", 0).rebuild(root, max_change=0.5)
    assert current(root) == repaired.folder != two_splits.rebuild(root, max_change=1).folder


def test_a_new_class_comes_last_unless_renumbering_is_allowed(two_splits, root):
    two_splits.rebuild(root)
    appended = two_splits.edit("train", 50, data=image(50), label="bee").rebuild(root)
    assert (appended.changes.classes_added, appended.changes.classes_renumbered) == (1, 0)
    allowed = two_splits.rebuild(root, allow_renumbering=True)
    assert (allowed.changes.classes_renumbered, allowed.changes.relabelled) == (4, 0)
    assert any(note.startswith("Warning: this build renumbers 4 classes") for note in allowed.notes)


def test_renumbering_is_refused_before_converting_and_on_the_way_back_to_an_old_version(root, tmp_path, monkeypatch):
    def rebuild(classes, **options):
        rows = "".join(f"{name}.jpg,{label},{name}\n" for label, name in enumerate(classes))
        members = {"a.jpg": image(0), "b.jpg": image(1), "list.csv": f"file,label,class_name\n{rows}".encode()}
        if not (source := tmp_path / f"{classes}.tar").exists():
            files.put(source, make.tar(members))
        return steps.build(source, root, versioned=True, **options)

    rebuild("ab")
    decoded = datasets.watch_decoding(monkeypatch)
    with pytest.raises(DataError, match=r"The pointer stays on .* renumbers 2 classes: a from 0 to 1"):
        rebuild("ba")
    assert decoded == [] and rebuild("ba", allow_renumbering=True).changes.classes_renumbered == 2
    with pytest.raises(DataError, match="renumbers 2 classes"):  # That version is there, so nothing is joined.
        rebuild("ab")


def listed(capsys, root, *flags):
    capsys.readouterr()
    assert main(["versions", str(root), "--json", *flags]) == 0
    return json.loads(capsys.readouterr().out)["versions"]


def test_versions_lists_time_counts_and_change(two_splits, root, capsys):
    first, second = two_splits.rebuild(root), two_splits.remove("train", 0).rebuild(root)
    new, old = listed(capsys, root)
    assert [(x["name"], x["state"]) for x in (new, old)] == [
        (second.fingerprint, "current"),
        (first.fingerprint, "earlier"),
    ]
    assert (new["counts"], new["changes"]["removed"], old["changes"]) == ({"train": 23, "validation": 24}, 1, None)
    assert abs((datetime.now(UTC) - datetime.fromisoformat(new["time"])).total_seconds()) < 600
    main(["versions", str(root)])
    assert "train 23, validation 24  4        1 image removed" in capsys.readouterr().out
    assert main(["versions", str(root / "elsewhere")]) == 1 and "there are no versions" in capsys.readouterr().err


@pytest.mark.parametrize("told_by", ["rollback", "force"])
def test_a_rolled_back_version_stays_back_until_told(two_splits, root, capsys, told_by):
    good, bad = two_splits.rebuild(root), two_splits.remove("train", 0).rebuild(root)
    assert main(["rollback", str(root)]) == 0 and current(root) == good.folder
    assert [x["state"] for x in listed(capsys, root)] == ["current", "rolled-back"]
    assert (two_splits.rebuild(root, keep=1).status, current(root)) == ("rolled-back", good.folder)
    os.utime(f"{two_splits.folder}/train.tar")  # Uploaded again as it was, which gives another fingerprint.
    again = two_splits.rebuild(root, keep=1)
    assert (again.status, current(root), again.pruned) == ("rolled-back", good.folder, (bad.fingerprint,))
    if told_by == "rollback":
        command = next(line for line in summary.of_build(again, 1) if "To publish" in line).partition("imagenet-beam ")[
            2
        ]
        assert main(command.split()) == 0
    else:
        assert two_splits.rebuild(root, force=True).status == "built"
    assert (two_splits.rebuild(root).status, beam_pipeline.verify(root, "train").count) == ("unchanged", 23)


def test_a_corrected_input_is_published_after_a_rollback_and_the_good_version_outlasts_the_bad(two_splits, root):
    good, bad = two_splits.rebuild(root), two_splits.remove("train", 0).rebuild(root)
    main(["rollback", str(root), good.fingerprint[:6]])
    fixed = two_splits.edit("train", 0, data=image(60), label="ant").rebuild(root, keep=2)
    assert (fixed.status, fixed.changes.previous, fixed.pruned) == ("built", good.fingerprint, (bad.fingerprint,))


def test_a_rebuild_that_began_before_the_rollback_does_not_undo_it(two_splits, root):
    good = two_splits.rebuild(root)
    two_splits.remove("train", 0).rebuild(root)
    running = two_splits.remove("train", 1).stepper(root).through("Publish")
    main(["rollback", str(root)])
    assert (running.finish().status, current(root)) == ("superseded", good.folder)


@pytest.mark.parametrize("path", ["meta/train.index.tsv", "meta/train.manifest.json"])
def test_rollback_refuses_a_damaged_version(two_splits, root, capsys, path):
    old, new = two_splits.rebuild(root), two_splits.remove("train", 0).rebuild(root)
    files.delete(f"{old.folder}/{path}")
    assert (main(["rollback", str(root)]), current(root)) == (1, new.folder)
    assert "The pointer stays" in capsys.readouterr().err and not (root / "_work").exists()


def test_rollback_says_what_there_is_to_choose(two_splits, root, capsys):
    only = two_splits.rebuild(root).fingerprint
    for flags, code, words in (
        ([], 1, "lists no earlier version"),
        (["../x"], 2, f"It has {only}"),
        (["--split", "train"], 2, "one pointer for all splits"),
    ):
        assert main(["rollback", str(root), *flags]) == code and words in capsys.readouterr().err


def test_versions_and_rollback_where_each_split_has_its_pointer(two_splits, root, capsys):
    for _ in range(2):
        for split, own in two_splits.config["splits"].items():
            steps.build(output=root, versioned=True, split=split, **own)
            two_splits.splits[split].popitem()
        two_splits.save()
    assert [x["pointer"] for x in listed(capsys, root)] == ["LATEST.train"] * 2 + ["LATEST.validation"] * 2
    assert main(["rollback", str(root)]) == 2 and "Name one with --split" in capsys.readouterr().err
    assert main(["rollback", str(root), "--split", "train"]) == 0
    assert [beam_pipeline.verify(root, split).count for split in datasets.SPLITS] == [24, 23]


def test_a_split_under_a_new_name_cannot_renumber_unnoticed(two_splits, root):
    two_splits.rebuild(root)
    config = {"splits": {"all": two_splits.edit("train", 50, data=image(50), label="bee").config["splits"]["train"]}}
    with pytest.raises(DataError, match="renumbers 3 classes"):
        two_splits.rebuild(root, config=config)


def test_a_bare_rollback_goes_only_back_and_only_to_a_version_that_was_current(two_splits, root, capsys):
    first = two_splits.rebuild(root)
    late = two_splits.stepper(root, first=8).through("Publish")
    two_splits.remove("train", 0).rebuild(root)
    two_splits.remove("train", 1).rebuild(root)
    assert late.finish().status == "superseded"
    main(["rollback", str(root), first.fingerprint])
    os.utime(f"{two_splits.folder}/train.tar")
    assert two_splits.rebuild(root).status == "rolled-back"
    assert sorted(x["state"] for x in listed(capsys, root)) == ["current", *["rolled-back"] * 3, "superseded"]
    assert (main(["rollback", str(root)]), current(root)) == (1, first.folder)


def test_a_change_to_another_split_does_not_bring_a_rolled_back_one_back(two_splits, root):
    two_splits.rebuild(root)
    two_splits.remove("train", 0).rebuild(root)
    main(["rollback", str(root)])
    assert two_splits.edit("validation", 0, label="dog").rebuild(root).status == "rolled-back"
    assert two_splits.edit("train", 0, data=image(0), label="ant").rebuild(root).status == "built"


def test_a_version_that_lost_a_manifest_stays_rolled_back_too(two_splits, root):
    good, bad = two_splits.rebuild(root), two_splits.remove("train", 0).rebuild(root)
    files.delete(f"{bad.folder}/meta/train.manifest.json")
    main(["rollback", str(root)])
    assert (two_splits.rebuild(root).status, current(root)) == ("rolled-back", good.folder)


def test_naming_the_current_version_stops_a_rebuild_under_way(two_splits, root):
    good = two_splits.rebuild(root)
    running = two_splits.remove("train", 1).stepper(root).through("Publish")
    assert (main(["rollback", str(root), good.fingerprint]), running.finish().status) == (0, "superseded")


def test_a_new_version_says_that_it_lacks_the_exports(two_splits, root):
    two_splits.rebuild(root)
    main(["export", "dali", str(root)])
    assert "lacks the files of `export dali`" in two_splits.remove("train", 0).rebuild(root).notes[-1]
