"""A file that is replaced under its old size and modification time is judged by its content."""

import os

import pytest

from beam_pipeline import DataError, readers
from beam_pipeline.planning import replaced_files
from tests.labels.test_boxes import xml
from tests.support import files, graph, make, steps


def bitmap(seed):
    return make.encoded(make.picture(seed, (8, 8)), "BMP")


IMAGES = {f"{('ant', 'bee')[number % 2]}/{number:02d}.bmp": bitmap(number) for number in range(12)}
TABLE = "file,label,age\n" + "".join(f"{name},{name[:3]},3\n" for name in IMAGES)
MEMBERS = IMAGES | {"list.csv": TABLE.encode()}


@pytest.fixture(autouse=True)
def a_sample_that_misses_the_change(monkeypatch):
    monkeypatch.setattr("beam_pipeline.sources.inputs._sample", lambda *_: "the same")


def put(folder, members, packing="folder"):
    """Moves new files over the input, as `rsync -t` does."""
    packed = {"in": make.tar(members)} if packing == "tar" else {f"in/{name}": data for name, data in members.items()}
    for name, data in packed.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        os.utime(files.put(folder / "new", data), ns=(10**18, 10**18))
        os.replace(folder / "new", folder / name)
    return folder / "in"


@pytest.mark.parametrize("packing", ["folder", "tar"])
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"bee/07.bmp": bitmap(99)}, "bee/07.bmp has other content"),
        ({"list.csv": TABLE.replace("00.bmp,ant", "00.bmp,bee").encode()}, "other names, labels"),
        ({"list.csv": TABLE.replace("00.bmp,ant,3", "00.bmp,ant,4").encode()}, "boxes or columns"),
    ],
    ids=["image", "label", "column"],
)
def test_other_content_is_refused_or_built_and_the_same_is_up_to_date(tmp_path, output, packing, change, words):
    options = {"label_file": "list.csv", "keep_columns": "age"}
    steps.build(put(tmp_path, MEMBERS, packing), output, **options)
    assert steps.build(put(tmp_path, MEMBERS, packing), output, **options).status == "unchanged"
    source = put(tmp_path, MEMBERS | change, packing)
    with pytest.raises(DataError, match=f"{words}.* under the same size and modification time. Pass --overwrite"):
        steps.build(source, output, **options)
    assert not (output / "_work").exists()
    assert steps.build(source, output, overwrite=True, **options).status == "built"
    steps.build(source, tmp_path / "clean", **options)
    assert files.digests(output) == files.digests(tmp_path / "clean")
    assert steps.build(source, output, **options).status == "unchanged"


def test_rebuild_makes_a_version_of_a_whole_dataset(tmp_path, output):
    options = {"holdout": "validation=0.4"}
    first = graph.rebuild(put(tmp_path, IMAGES), output, **options)
    assert graph.rebuild(put(tmp_path, IMAGES), output, **options).status == "unchanged"
    name = readers.ShardDataset(output, "validation").name(0)
    second = graph.rebuild(put(tmp_path, IMAGES | {name: bitmap(99)}), output, **options)
    assert (second.folder, second.changes.changed) == (f"{first.folder}-1", 1)
    assert graph.rebuild(tmp_path / "in", output, **options).status == "unchanged"


def test_a_skipped_image_counts_once_it_is_mended(tmp_path, output):
    broken = IMAGES | {"ant/04.bmp": bytes(len(IMAGES["ant/04.bmp"]))}
    steps.build(put(tmp_path, broken), output, on_bad_image="skip")
    assert steps.build(put(tmp_path, broken), output, on_bad_image="skip").status == "unchanged"
    with pytest.raises(DataError, match=r"ant/04\.bmp has other content"):
        steps.build(put(tmp_path, IMAGES), output, on_bad_image="skip")


def test_a_replaced_file_of_boxes_counts(tmp_path, output):
    source = put(tmp_path, IMAGES)
    steps.build(source, output, boxes=put(tmp_path / "boxes", {"00.xml": xml((8, 8), ("ant", 1, 1, 5, 5))}))
    with pytest.raises(DataError, match="boxes or columns"):
        steps.build(source, output, boxes=put(tmp_path / "boxes", {"00.xml": xml((8, 8), ("ant", 1, 1, 6, 6))}))


def test_a_new_class_without_images_counts(tmp_path, output):
    steps.build(source := put(tmp_path, IMAGES), output)
    (source / "asp").mkdir()
    with pytest.raises(DataError, match="classes"):
        steps.build(source, output)


def test_damaged_hashes_lead_to_a_repair_from_todays_content(tmp_path, output):
    steps.build(put(tmp_path, IMAGES), output)
    files.flip(output / "hashes/validation.sha256.txt", 3)
    assert steps.build(put(tmp_path, IMAGES | {"bee/07.bmp": bitmap(99)}), output).status == "built"


def test_untouched_files_are_not_read(tmp_path, output, monkeypatch):
    steps.build(source := put(tmp_path, IMAGES), output)
    monkeypatch.delattr(replaced_files, "list_here")
    assert steps.build(source, output).status == "unchanged"
