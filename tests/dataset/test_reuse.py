"""A rebuild takes over what would be the same, decides that by content, and gives the bytes of a clean build."""

import os
import random

import pytest

import beam_pipeline
from beam_pipeline.conversion import work_files
from beam_pipeline.outputs import registry
from tests.support import datasets, files, graph, make, steps
from tests.support.datasets import CLASSES, SPLITS, Source, everything, image, linked

EVERY_FORMAT = ",".join(format.name for format in registry.FORMATS)
SEEDS = int(os.environ.get("IMAGENET_BEAM_SCHEDULES", "3"))


def assert_as_clean(outcome, source, folder, **options):
    """Every file, with the manifests, is that of a `build` into an empty folder."""
    assert everything(outcome.folder) == everything(source.build(folder, **options).folder)


def test_one_changed_label_writes_one_shard_of_24(two_splits, tmp_path, monkeypatch):
    options = {"config": two_splits.config, "shards": 12}
    first = graph.rebuild(None, tmp_path / "root", **options)
    two_splits.edit("train", 5, label="dog")
    decoded = datasets.watch_decoding(monkeypatch)
    second = graph.rebuild(None, tmp_path / "root", **options)
    (shard,) = (row["shard"] for row in files.table(second.folder, "train") if row["name"] == "train_005.jpg")
    every = {f"{split}-{number:05d}-of-00012" for split in SPLITS for number in range(12)}
    assert linked(first.folder, second.folder) == every - {shard}
    assert (second.files_reused, len(decoded), "train_005.jpg" in decoded) == (23, 2, True)
    assert_as_clean(second, two_splits, tmp_path / "clean", shards=12)


def test_on_gcs_a_reused_file_is_copied_by_the_server(strict_gcs, monkeypatch):
    from beam_pipeline.storage.gcs import GcsStore

    source = Source.of(f"{strict_gcs}/in")
    source.rebuild(f"{strict_gcs}/root")
    uploaded, upload = [], GcsStore.upload
    monkeypatch.setattr(
        GcsStore, "upload", lambda self, url, *x, **y: uploaded.append(url) or upload(self, url, *x, **y)
    )
    assert source.edit("validation", 0, label="dog").rebuild(f"{strict_gcs}/root").files_reused == 3
    assert len([url for url in uploaded if url.endswith(".tfrecord") or "-of-" in url]) == 1


def test_other_bytes_under_the_same_name_size_and_place_are_converted(two_splits, tmp_path):
    one, other = (image(seed).ljust(2000, b"\0") for seed in (7, 8))
    two_splits.edit("validation", 0, data=one).rebuild(tmp_path / "root", write="binary,tfrecord")
    outcome = two_splits.edit("validation", 0, data=other).rebuild(tmp_path / "root", write="binary,tfrecord")
    assert (outcome.changes.changed, outcome.files_reused) == (1, 4)
    assert_as_clean(outcome, two_splits, tmp_path / "clean", write="binary,tfrecord")


def test_the_same_images_from_another_archive_are_not_decoded(two_splits, tmp_path, monkeypatch):
    first = two_splits.rebuild(tmp_path / "root", write=EVERY_FORMAT)
    config, members = two_splits.config, {name: data for name, (data, _) in two_splits.splits["train"].items()}
    config["splits"]["train"]["input"] = files.put(tmp_path / "train.zip", make.zip_of(dict(reversed(members.items()))))
    decoded = datasets.watch_decoding(monkeypatch)
    second = two_splits.rebuild(tmp_path / "root", config=config, write=EVERY_FORMAT)
    files_of_a_split, loose_images = 14, sum(map(len, two_splits.splits.values()))
    assert (decoded, second.files_reused) == ([], 2 * files_of_a_split)
    assert len(linked(first.folder, second.folder)) == second.files_reused + loose_images


def test_a_file_that_comes_out_the_same_is_linked_although_another_format_needed_its_images(two_splits, tmp_path):
    first, second = (two_splits.rebuild(tmp_path / "root", write=write) for write in ("tfrecord", "binary,tfrecord"))
    assert len(linked(first.folder, second.folder)) == second.files_reused == 4


@pytest.mark.parametrize(
    "option",
    [{"recipe": {"size": 6, "resize": 9}}, {"shrink": 8}, {"compression": "gzip"}, {"tfrecord_label_offset": 0}],
    ids=lambda option: next(iter(option)),
)
def test_an_option_that_changes_an_example_is_not_missed(two_splits, tmp_path, option):
    two_splits.rebuild(tmp_path / "root", write="binary,tfrecord")
    outcome = two_splits.rebuild(tmp_path / "root", write="binary,tfrecord", **option)
    assert_as_clean(outcome, two_splits, tmp_path / "clean", write="binary,tfrecord", **option)


@pytest.mark.parametrize("format", [format.name for format in registry.FORMATS])
def test_what_a_format_says_that_it_does_not_depend_on_is_so(two_splits, tmp_path, format):
    """The first image goes, so later ones move up, and the class table gets longer."""
    options = {"write": format, "order": "hash", "shards": 4}
    two_splits.rebuild(tmp_path / "root", **options)
    first = files.examples(datasets.current(tmp_path / "root"), "train")[0][0]
    for change in (
        lambda: two_splits.remove("train", int(first[6:9])),
        lambda: two_splits.edit("train", 3, label="fox"),
    ):
        outcome = change().rebuild(tmp_path / "root", **options)
        assert_as_clean(outcome, two_splits, tmp_path / outcome.fingerprint, **options)


@pytest.mark.parametrize("other", ["force", "decoder"])
def test_force_and_other_code_convert_everything(two_splits, tmp_path, monkeypatch, other):
    two_splits.rebuild(tmp_path / "root")
    if other == "decoder":
        monkeypatch.setattr(work_files, "decoder_versions", lambda settings: {"pillow": "99"})
    decoded = datasets.watch_decoding(monkeypatch)
    two_splits.edit("train", 0, label="dog").rebuild(tmp_path / "root", force=other == "force")
    assert len(decoded) == 48


def test_what_was_skipped_is_reused_only_while_skipping_is_allowed(two_splits, tmp_path):
    two_splits.edit("train", 1, data=b"no image").rebuild(tmp_path / "root", on_bad_image="skip")
    outcome = two_splits.edit("validation", 0, label="dog").rebuild(tmp_path / "root", on_bad_image="skip")
    assert (outcome.files_reused, outcome.skipped) == (3, {"bad-image": 1})
    assert_as_clean(outcome, two_splits, tmp_path / "clean", on_bad_image="skip")
    with pytest.raises(beam_pipeline.DataError, match=r"train_001\.jpg"):
        two_splits.rebuild(tmp_path / "root")


@pytest.mark.parametrize("changes", [False, True], ids=["repair", "new version"])
@pytest.mark.parametrize(
    ("path", "damage"),
    [
        ("validation-00001-of-00002", lambda url: files.flip(url, 100)),
        ("validation-00001-of-00002", files.delete),
        ("validation-00001-of-00002", lambda url: files.put(url, files.get(url) + b"more")),
        ("binary/validation.bin", lambda url: files.flip(url, -400)),
        ("binary/validation.bin", lambda url: files.flip(url, -1)),
        ("binary/validation.bin", lambda url: files.put(url, files.get(url)[:-500])),
        ("hashes/validation.tasks.jsonl", lambda url: files.flip(url, 200)),
        ("hashes/validation.sha256.txt", files.delete),
        ("meta/validation.manifest.json", lambda url: files.flip(url, 200)),
    ],
)
def test_damage_in_the_version_before_does_not_reach_the_next(two_splits, tmp_path, path, damage, changes):
    first = two_splits.rebuild(tmp_path / "root", write="binary,tfrecord")
    damage(f"{first.folder}/{path}")
    if changes:
        two_splits.edit("validation", 0, label="dog")
    outcome = two_splits.rebuild(tmp_path / "root", write="binary,tfrecord")
    assert outcome.folder == datasets.current(tmp_path / "root") != first.folder
    assert_as_clean(outcome, two_splits, tmp_path / "clean", write="binary,tfrecord")


def test_pruning_harms_neither_a_later_version_nor_a_run_that_borrows(two_splits, tmp_path):
    root = tmp_path / "root"
    first = two_splits.rebuild(root, keep=1)
    slow = two_splits.edit("train", 0, label="dog").stepper(root, keep=1).through("ConvertImages")
    quick = two_splits.rebuild(root, keep=1, first=20)
    assert quick.pruned == () and beam_pipeline.verify(first.folder).sound
    assert slow.finish().status == "superseded"
    last = two_splits.rebuild(root, keep=1)
    assert {path.name for path in root.iterdir()} == {"LATEST", last.fingerprint}
    assert_as_clean(last, two_splits, tmp_path / "clean")


def test_a_run_that_was_cut_off_does_not_borrow_from_a_version_that_is_gone(two_splits, tmp_path):
    root = tmp_path / "root"
    first = two_splits.rebuild(root)
    two_splits.edit("train", 0, label="dog").stepper(root).through("AssembleFiles").end()
    for path in files.listing(first.folder):
        files.delete(f"{first.folder}/{path}")
    assert_as_clean(two_splits.rebuild(root), two_splits, tmp_path / "clean")


def test_a_split_with_its_own_pointer_reuses_too(two_splits, tmp_path):
    options = {"output": tmp_path / "root", "versioned": True, **two_splits.config["splits"]["validation"]}
    steps.build(**options)
    two_splits.edit("validation", 0, data=image(77))
    outcome = steps.build(**options)
    assert (outcome.files_reused, outcome.changes.changed, (tmp_path / "root/LATEST").exists()) == (1, 1, False)


@pytest.mark.parametrize(
    ("options", "written"),
    [({"order": "hash", "shards": 8}, 1), ({"order": "source", "shard_size": "4kB", "shards": None}, 1)],
    ids=["hash", "appended"],
)
def test_a_dataset_that_grows_keeps_most_shards_under_the_advised_options(two_splits, tmp_path, options, written):
    two_splits.rebuild(tmp_path / "root", **options)
    train, _ = two_splits.edit("train", 99, data=image(99), label="cat").rebuild(tmp_path / "root", **options).splits
    assert train.outputs[0].files >= 7 and train.outputs[0].files - train.files_reused == written


def edit_at_random(source, draw):
    split = draw.choice(SPLITS)
    numbers = [int(name[-7:-4]) for name in source.splits[split]][4:]  # The first four keep every class in use.
    number, data, label = draw.choice(numbers), image(draw.randrange(5000)), draw.choice(CLASSES)
    same_size = bytearray(source.splits[split][f"{split}_{number:03d}.jpg"][0])
    same_size[15] ^= 1  # In the pixel density of a JPEG's header.
    draw.choice(
        [
            lambda: source.edit(split, number, label=label),
            lambda: source.edit(split, number, data=data),
            lambda: source.edit(split, number, data=bytes(same_size)),
            lambda: source.edit(split, number, data=b"not an image, and long enough"),
            lambda: source.edit(split, draw.randrange(100, 1000), data=data, label=label),
            lambda: source.edit("train", draw.randrange(100, 1000), data=data, label=f"new{draw.randrange(9)}"),
            lambda: source.remove(split, number),
        ]
    )()


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, SEEDS))])
def test_after_random_edits_a_rebuild_is_a_clean_build(place, seed):
    draw, reused = random.Random(seed), 0
    source = Source.of(f"{place}/in", count=36)
    options = {
        "write": ["binary", *draw.sample([format.name for format in registry.FORMATS], 2)],
        "order": draw.choice(["labels", "source", "shuffle", "hash"]),
        "shards": draw.choice([1, 2, 3]),
        "compression": draw.choice(["none", "gzip"]),
        "on_bad_image": "skip",
        "allow_renumbering": True,
    }
    before = source.rebuild(f"{place}/root", **options)
    for round in range(3 if seed else 1):
        for _ in range(draw.randint(1, 2)):
            edit_at_random(source, draw)
        outcome = source.rebuild(f"{place}/root", keep=1, **options)
        assert_as_clean(outcome, source, f"{place}/clean-{round}", **options)
        if outcome.changes:
            assert outcome.count - before.count == outcome.changes.added - outcome.changes.removed
        before, reused = outcome, reused + outcome.files_reused
    assert reused or seed
