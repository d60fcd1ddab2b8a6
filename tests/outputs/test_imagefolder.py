"""Class folders: their names, their checks, and what happens to their files when a split is replaced."""

import json

import pytest

import beam_pipeline
from beam_pipeline import DataError, StorageError, UsageError
from beam_pipeline.conversion import tasks
from beam_pipeline.storage import local
from tests.support import files, make, photos, steps

PHOTOS = photos.of_classes("", ant=3, bee=3)


def build(place, members=PHOTOS, **options):
    source = files.put(f"{place}/in.tar", make.tar(members))
    return steps.build(source, f"{place}/out", **{"write": "imagefolder"} | options)


def tree(folder):
    return [path.removeprefix("imagefolder/") for path in files.listing(folder) if path.count("/") > 2]


def with_classes(place, classes, labels):
    """Builds one image for each of the labels, and returns the paths in the class folders."""
    members = {f"{at}.jpg": photos.photo(str(at)) for at in range(len(labels))}
    listed = files.put(f"{place}/l.txt", make.label_list(zip(members, labels, strict=True)))
    named = {"classes": files.put(f"{place}/c.json", json.dumps(classes))} if classes else {}
    build(place, members, label_file=listed, numbering="zero", **named)
    return tree(f"{place}/out")


@pytest.mark.parametrize(
    ("classes", "folders"),
    [
        (["ant", "bee"], ["ant", "bee"]),
        (["bee", "ant"], ["0_bee", "1_ant"]),
        (["Zebra", "apple"], ["0_Zebra", "1_apple"]),
        (["class 10", "class 9"], ["0_class 10", "1_class 9"]),
        (["../..", "a/../b"], ["0", "1_a_.._b"]),
        (["__a", ".b"], ["a", "b"]),
        (["a/b", "a:b"], ["0_a_b", "1_a_b"]),
        (["test tube", "train"], ["test~ tube", "train~"]),
        (["बिल्ली", "हिन्दी"], ["बिल्ली", "हिन्दी"]),
        ([], ["0", "1"]),
    ],
    ids=str,
)
def test_a_class_has_its_own_name_only_where_every_reader_sorts_it_right(tmp_path, classes, folders):
    assert with_classes(tmp_path, classes, [0, 1]) == [f"val/{folder}/{at}.jpg" for at, folder in enumerate(folders)]


@pytest.mark.parametrize("store", ["disk", "gcs", "s3"])
def test_a_class_without_images_keeps_its_folder(request, store):
    place = request.getfixturevalue(store)
    assert with_classes(place, ["a", "b", "c"], [0, 2]) == ["val/a/0.jpg", "val/b/.empty", "val/c/1.jpg"]
    assert files.get(f"{place}/out/imagefolder/val.class_map.txt") == b"a\nb\nc\n"
    files.delete(f"{place}/out/imagefolder/val/b/.empty")
    assert beam_pipeline.verify(f"{place}/out").problems == (f"{place}/out/imagefolder/val/b/.empty: it is missing.",)


def test_imagenets_files_keep_their_names(tmp_path):
    members = {f"{wnid}/{wnid}_7.JPEG": photos.photo(wnid) for wnid in ("n01440764", "n01443537")}
    build(
        tmp_path, members, split="train", classes=files.put(tmp_path / "c", "n01440764 tench, fish\nn01443537 carp\n")
    )
    assert {name: files.get(tmp_path / "out/imagefolder/train" / name) for name in members} == members
    assert (
        files.get(tmp_path / "out/imagefolder/labels.txt")
        == b'n01440764,"tench, fish"\nn01443537,carp\n' + b"imagenet_beam,delete this row to keep your edits\n"
    )


def test_files_get_names_that_are_safe_unique_and_true(tmp_path):
    names = ["a/x/1.jpg", "a/y/1.JPG", "a/y/2.jpg", "b/x/..\\\x01.jpg", "b/x/" + "é" * 200 + ".jpg"]
    members = {name: photos.photo(name) for name in names} | {"b/x/c.bmp": make.encoded(make.picture(), "BMP")}
    build(tmp_path, members, folder_level=1)
    found = tree(tmp_path / "out")
    assert sorted(name[:8] + name[-4:] for name in found[:3]) == ["val/a/1-.JPG", "val/a/1-.jpg", "val/a/2-.jpg"]
    assert found[3:] == ["val/b/c.jpg", "val/b/image.jpg", "val/b/" + "é" * 75 + ".jpg"]


@pytest.mark.parametrize(("options", "extension"), [({"shrink": 8}, "jpg"), ({"store": "png"}, "png")])
def test_smaller_images_and_crops(tmp_path, options, extension):
    build(tmp_path, **options)
    assert tree(tmp_path / "out") == [f"val/{name[:-3]}{extension}" for name in PHOTOS]
    assert beam_pipeline.verify(tmp_path / "out").sound


def test_many_files_make_few_entries_and_few_syncs(tmp_path, monkeypatch):
    def entries_and_syncs(count):
        syncs = []
        monkeypatch.setattr(local.os, "fsync", syncs.append)
        outcome = build(tmp_path / str(count), photos.of_classes("", ant=count, bee=count))
        assert next(x.files for x in outcome.outputs if x.kind == "imagefolder") == 2 * count
        return len(files.manifest(outcome.folder)["files"]), len(syncs)

    assert entries_and_syncs(4) == entries_and_syncs(8)


@pytest.mark.parametrize("damage", ["flipped", "cut", "missing"])
def test_verify_names_a_damaged_image_and_the_same_command_repairs_it(tmp_path, damage):
    build(tmp_path)
    clean, image = files.digests(tmp_path / "out"), tmp_path / "out/imagefolder/val" / list(PHOTOS)[4]
    {"flipped": lambda: files.flip(image, 200), "cut": lambda: image.write_bytes(b"x"), "missing": image.unlink}[
        damage
    ]()
    (problem,) = beam_pipeline.verify(tmp_path / "out").problems
    assert problem.startswith(f"{image}: ")
    assert steps.build(tmp_path / "in.tar", tmp_path / "out", write="imagefolder").status == "built"
    assert files.digests(tmp_path / "out") == clean


def test_damage_before_the_manifest_is_repaired(tmp_path):
    source = files.put(tmp_path / "in.tar", make.tar(PHOTOS))
    stepper = steps.Stepper(source, tmp_path / "out", write="imagefolder").through("AssembleFiles")
    files.flip(next((tmp_path / "out/_work").rglob("*.jpg")), 200)
    stepper.finish()
    assert {name: files.get(tmp_path / "out/imagefolder/val" / name) for name in PHOTOS} == PHOTOS


def test_a_stray_image_is_named_and_never_deleted(tmp_path):
    build(tmp_path)
    stray = files.put(tmp_path / "out/imagefolder/val/ant/mine.png", b"mine")
    files.put(tmp_path / "out/imagefolder/val/ant/.DS_Store", b"")
    (problem,) = beam_pipeline.verify(tmp_path / "out").problems
    assert problem.startswith(f"{stray}: it is not of this split")
    with pytest.raises(DataError, match=r"mine\.png: it is not of this split"):
        steps.build(tmp_path / "in.tar", tmp_path / "out", write="imagefolder")
    with pytest.raises(StorageError, match=r"mine\.png exists, and no manifest lists it \(1 such file"):
        build(tmp_path, first=2, overwrite=True)
    assert files.get(stray) == b"mine" and files.manifest(tmp_path / "out")["count"] == 6


def test_a_users_file_at_one_of_our_names_needs_overwrite(tmp_path):
    mine = files.put(tmp_path / "out/imagefolder/val" / next(iter(PHOTOS)), b"mine")
    with pytest.raises(StorageError, match="no manifest lists it"):
        build(tmp_path)
    assert files.get(mine) == b"mine"
    assert build(tmp_path, overwrite=True).count == 6


@pytest.mark.parametrize("store", ["disk", "gcs"])
def test_a_replaced_split_leaves_no_image_and_no_folder(request, store):
    place, others = request.getfixturevalue(store), photos.of_classes("", cat=1, dog=1)
    build(place)
    build(place, others, overwrite=True)
    assert tree(f"{place}/out") == [f"val/{name}" for name in others]
    assert not local.os.path.exists(f"{place}/out/imagefolder/val/ant")


def test_its_images_are_not_replaced_while_they_are_read(tmp_path):
    build(tmp_path)
    with pytest.raises(UsageError, match="is an input"):
        steps.build(tmp_path / "out/imagefolder/val", tmp_path / "out", write="binary", overwrite=True)


@pytest.mark.parametrize("store", ["disk", "gcs"])
def test_a_rebuild_reuses_images_and_prunes_them(request, store, monkeypatch):
    place, more = request.getfixturevalue(store), photos.of_classes("", ant=20, bee=20)
    first = build(place, more, versioned=True, keep=1)
    converted, convert = [], tasks.convert_image
    monkeypatch.setattr(tasks, "convert_image", lambda *given, **more: converted.append(1) or convert(*given, **more))
    second = build(place, more | {list(more)[-1]: photos.photo("new")}, versioned=True, keep=1)
    assert 0 < len(converted) <= 16 and len(tree(second.folder)) == 40 and not files.listing(first.folder)
    assert beam_pipeline.verify(f"{place}/out").sound


def test_two_splits_never_share_a_folder(tmp_path):
    with pytest.raises(UsageError, match="val and validation would both write imagefolder/val"):
        build(tmp_path, config={"splits": {"val": {}, "validation": {}}})


def test_a_stray_folder_is_named_since_it_would_shift_the_labels(tmp_path):
    build(tmp_path)
    (stray := tmp_path / "out/imagefolder/val/.ipynb_checkpoints").mkdir()
    (problem,) = beam_pipeline.verify(tmp_path / "out").problems
    assert problem.startswith(f"{stray}/: it is not of this split")


def test_a_users_own_list_of_labels_stays(tmp_path):
    build(tmp_path)
    mine = files.put(tmp_path / "out/imagefolder/labels.txt", b"mine")
    assert beam_pipeline.verify(tmp_path / "out").sound
    build(tmp_path, force=True)
    assert files.get(mine) == b"mine"
