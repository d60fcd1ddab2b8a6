"""What `export` and `report` made goes with the split that it describes."""

import json

import pytest

from beam_pipeline import report
from beam_pipeline.dataset.splits import open_split
from beam_pipeline.integrity.verify import verify_split
from beam_pipeline.outputs.tfrecord.export import export
from tests.support import files, graph, make


@pytest.fixture
def source(tmp_path_factory):
    return files.put(tmp_path_factory.mktemp("source") / "in.tar", make.tar(make.in_class_folders(16, 2)))


def export_all(folder, split="validation"):
    for format in ("tfds", "dali"):
        export(format, folder)
    found = open_split(folder, split)
    url = report.report_url(found.folder, [found.manifest.split])
    report.write_report(found.folder, [found], [verify_split(found)], url)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"shards": 3, "overwrite": True}, {"force": True}], ids=["overwrite", "force"])
def test_they_go_and_the_summary_says_so(source, place, tmp_path_factory, options):
    graph.build(source, place)
    export_all(place)
    exported = files.listing(place)
    assert graph.build(source, place).status == "unchanged" and files.listing(place) == exported
    outcome = graph.build(source, place, **options)
    graph.build(source, clean := tmp_path_factory.mktemp("clean"), **options)
    assert files.listing(place) == files.listing(clean)
    assert outcome.notes[-1].endswith("To make them again, run `export tfds`, `export dali`, `report`.")


@pytest.mark.slow
def test_another_split_stays_exported(source, tmp_path):
    import tensorflow_datasets as tfds

    for split in ("train", "validation"):
        graph.build(files.copy_for(split, source), tmp_path, split=split)
    export_all(tmp_path, "train")
    graph.build(source, tmp_path, first=5, overwrite=True)
    builder = tfds.builder_from_directory(tmp_path)
    assert (list(builder.info.splits), len(list(builder.as_dataset(split="train")))) == (["train"], 16)
    assert files.listing(tmp_path / "dali") == [f"train-0000{number}-of-00008.idx" for number in range(8)]
    assert (tmp_path / "meta/train.report.html").exists()


@pytest.mark.slow
def test_a_users_own_files_stay(source, tmp_path):
    page = files.put(tmp_path / "meta/validation.report.html", "mine")
    graph.build(source, tmp_path)
    assert files.get(page) == b"mine"
    page.unlink()
    theirs = {"dataset_info.json": json.dumps({"name": "mine", "splits": [{"name": "validation"}]})}
    theirs |= {"features.json": "{}", "dali/mine.idx": "0 1"}
    for name, text in theirs.items():
        files.put(tmp_path / name, text)
    assert not any("Removed" in note for note in graph.build(source, tmp_path, force=True).notes)
    assert {name: files.get(tmp_path / name).decode() for name in theirs} == theirs
