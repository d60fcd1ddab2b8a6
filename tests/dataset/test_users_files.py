"""A run deletes only what we wrote, and nothing that it reads."""

import pytest

import beam_pipeline
from beam_pipeline import StorageError, UsageError, storage
from beam_pipeline.dataset import commit
from beam_pipeline.outputs.tfrecord.export import export
from tests.support import audits, files, make, outputs, steps

MEMBERS = make.in_class_folders(12, 2)
WHOLE = {"holdout": "validation=0.4"}


@pytest.fixture
def source(tmp_path):
    for name, data in MEMBERS.items():
        files.put(tmp_path / "in" / name, data)
    return tmp_path / "in"


def rebuild(source, root, **options):
    return steps.build(source, root, versioned=True, **options)


@pytest.mark.parametrize("options", [{}, WHOLE], ids=["split", "dataset"])
def test_pruning_leaves_the_users_files_and_says_so(source, place, options):
    old = rebuild(source, f"{place}/out", write=outputs.EVERY_FORMAT, **options).folder
    export("tfds", old), export("dali", old)
    labels = files.put(f"{old}/labels.csv", "".join(f"{name},{name[:2]}\n" for name in MEMBERS))
    mine = ["checkpoints/model.pt", "meta/notes.txt", "parquet/.huggingface.yaml", "validation-00000-of-00002.bak"]
    mine += ["meta/hard.index.tsv", "meta/run.manifest.json", "meta/validation.rejects.tsv", "_work/notes.txt"]
    for path in mine:
        files.put(f"{old}/{path}", "mine")
    outcome = rebuild(source, f"{place}/out", label_file=labels, keep=1, **options)
    assert outcome.pruned == (old.rpartition("/")[2],)
    assert files.listing(old) == sorted([*mine, "labels.csv"])
    assert any(f"Left in {old}" in note and "checkpoints/model.pt" in note for note in outcome.notes)
    assert files.listing(f"{place}/out/_work") == []


def test_a_version_with_only_our_files_goes_whole_and_a_link_in_one_is_not_followed(source, tmp_path):
    versions = [rebuild(source, tmp_path / "out", seed=seed, **WHOLE).folder for seed in (1, 2)]
    assert make.cli("report", versions[0]).returncode == 0
    audits.audit(versions[0], near=True)
    (tmp_path / "out" / versions[1] / "data").symlink_to(source)
    outcome = rebuild(source, tmp_path / "out", keep=1, **WHOLE)
    assert len(outcome.pruned) == 2 and not (tmp_path / "out" / versions[0]).exists()
    assert [path.name for path in (tmp_path / "out" / versions[1]).iterdir()] == ["data"]
    assert files.listing(source) == sorted(MEMBERS)


@pytest.mark.parametrize("options", [{}, WHOLE], ids=["split", "dataset"])
def test_a_split_that_the_user_built_into_a_version_stays(source, tmp_path, options):
    old = rebuild(source, tmp_path / "out", **options).folder
    steps.build(source, old, split="extra", first=4)
    assert rebuild(source, tmp_path / "out", shards=1, keep=1, **options).pruned
    assert beam_pipeline.verify(old, "extra").sound and all("extra" in path for path in files.listing(old))


def test_a_version_that_was_never_finished_loses_only_our_files(source, tmp_path, monkeypatch):
    def fail(*_):
        raise StorageError("No room.")

    cut_off = steps.Stepper(source, tmp_path / "out", versioned=True, shard_name="odd-{index}")
    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(commit.manifest, "serialise", fail)
        cut_off.finish()
    folder = cut_off.run.space.output
    cut_off.end()
    files.put(f"{folder}/mine.txt", "mine")
    assert "odd-0" in files.listing(folder)
    rebuild(source, tmp_path / "out")
    assert files.listing(folder) == ["mine.txt"]


def test_a_deletion_that_was_cut_off_is_finished(source, tmp_path, monkeypatch):
    def delete(url, real=storage.DISK.delete):
        if url.endswith("odd-1"):
            raise StorageError("No answer.")
        real(url)

    old = rebuild(source, tmp_path / "out", shard_name="odd-{index}").folder
    with monkeypatch.context() as patch:
        patch.setattr(storage.DISK, "delete", delete)
        assert "Warning" in rebuild(source, tmp_path / "out", keep=1).notes[-1]
    rebuild(source, tmp_path / "out", keep=1)
    assert not (tmp_path / old).exists()


@pytest.mark.parametrize("options", [{"split": "train"}, WHOLE], ids=["split", "dataset"])
@pytest.mark.parametrize("read", ["shards", "list"])
def test_a_version_whose_files_the_run_reads_is_not_pruned(source, tmp_path, options, read):
    old = rebuild(source, tmp_path / "out", write="parquet", **options).folder
    if read == "shards":
        outcome = rebuild(f"{old}/parquet/data/train-*", tmp_path / "out", keep=1, seed=1, **options)
    else:
        outcome = rebuild(source, tmp_path / "out", select=f"{old}/meta/train.index.tsv", keep=1, seed=1, **options)
    assert outcome.pruned == () and "whose files this run reads" in outcome.notes[-1]
    assert beam_pipeline.verify(old, "train").sound


@pytest.mark.parametrize("through", ["glob", "links"])
def test_overwrite_deletes_no_shard_that_another_split_reads(source, tmp_path, through):
    steps.build(source, tmp_path / "out", split="train", write="parquet")
    shards = f"{tmp_path}/out/parquet/data/train-*"
    if through == "links":
        (shards := tmp_path / "links").mkdir()
        for shard in (tmp_path / "out/parquet/data").iterdir():
            (shards / shard.name.replace("train", "extra")).symlink_to(shard)
    before = files.digests(tmp_path / "out")
    config = {"splits": {"train": {"input": source, "shards": 1}, "extra": {"input": shards}}}
    with pytest.raises(UsageError, match=r"train-00000-of-00002\.parquet is an input"):
        steps.build(None, tmp_path / "out", config=config, overwrite=True, shards=None)
    assert files.published(tmp_path / "out") == before


def test_overwrite_replaces_no_list_that_the_build_reads(source, tmp_path):
    steps.build(source, tmp_path / "out", write="tfds")
    classes = tmp_path / "out/tfds/imagenet_beam/1.0.0/label.labels.txt"
    with pytest.raises(UsageError, match=r"label\.labels\.txt is an input.* Read a copy"):
        steps.build(source, tmp_path / "out", classes=classes, overwrite=True)
    assert steps.build(source, tmp_path / "out", split="extra", write="tfds", classes=classes).status == "built"


@pytest.mark.parametrize(("input", "output"), [("link", "in/a/out"), ("in", "link/a/out"), ("link/*/*", "in/a/out")])
def test_an_output_inside_an_input_may_be_named_through_a_link(source, tmp_path, input, output):
    (tmp_path / "link").symlink_to(source)
    outcomes = [steps.build(tmp_path / input, tmp_path / output) for _ in range(2)]
    assert [(x.status, x.count, x.class_count) for x in outcomes] == [("built", 12, 2), ("unchanged", 12, 2)]


def test_an_input_may_hold_a_link_to_the_output_but_not_be_one(source, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (source / "out").symlink_to(tmp_path / "elsewhere")
    assert [steps.build(source, tmp_path / "elsewhere").status for _ in range(2)] == ["built", "unchanged"]
    with pytest.raises(UsageError, match="--output must not be the folder that --input names"):
        steps.build(source / "out", tmp_path / "elsewhere")


def test_a_stray_file_in_the_work_folder_stays_and_gives_no_warning(source, tmp_path):
    files.put(tmp_path / "out/_work/Thumbs.db", "seen")
    for seed in (1, 2):
        outcome = rebuild(source, tmp_path / "out", seed=seed, keep=1, **WHOLE)
        assert not any("Warning" in note for note in outcome.notes)
    assert files.listing(tmp_path / "out/_work") == ["Thumbs.db"]


def test_an_audit_and_an_export_leave_other_programs_files(source, tmp_path):
    steps.build(source, tmp_path / "out")
    files.put(tmp_path / "out/audit/hashes/mine.phash", "mine")
    audits.audit(tmp_path / "out", near=True)
    assert "mine.phash" in files.listing(tmp_path / "out/audit/hashes")
    files.put(tmp_path / "out/dataset_info.json", '{"name": "mine"}')
    with pytest.raises(UsageError, match="describes another program's files"):
        export("tfds", tmp_path / "out")
