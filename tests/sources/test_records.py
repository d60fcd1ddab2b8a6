"""Parquet files and TFRecord shards as inputs."""

import gzip
import re
import shlex

import pyarrow as pa
import pytest

from beam_pipeline import DataError, UsageError
from beam_pipeline.sources.containers import parquet as parquet_container
from tests.support import files, graph, make, outputs, shards, steps

IMAGES = make.images(12)
# Not in the order of their names.
EXAMPLES = [(name, IMAGES[name], number % 3) for number, name in enumerate(sorted(IMAGES, key=lambda x: x[::-1]))]
ORDER = [(name, label) for name, _, label in EXAMPLES]
NAMES = ["tench, Tinca tinca", "goldfish", "shark", "no image"]
CLASSIC = [shards.classic(*example) for example in EXAMPLES]


def parquet_folder(place, **options):
    for number in range(2):
        files.put(
            f"{place}/in/data/validation-0000{number}-of-00002.parquet",
            shards.parquet(EXAMPLES[6 * number :][:6], NAMES, **options),
        )
    files.put(f"{place}/in/data/train-00000-of-00001.parquet", b"never opened")
    files.put(f"{place}/in/README.md", "# A dataset")
    return f"{place}/in"


def classic_folder(place, compression=""):
    for number in range(2):
        files.put(
            f"{place}/in/validation-0000{number}-of-00002", shards.tfrecord(CLASSIC[6 * number :][:6], compression)
        )
    files.put(f"{place}/in/train-00000-of-00001", b"never opened")
    return f"{place}/in"


def classes_of(folder):
    return [(item["id"], item["name"]) for item in files.manifest(folder)["classes"]]


@pytest.fixture(scope="module")
def from_a_tar(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tar")
    steps.build(files.put(folder / "in.tar", make.tar(IMAGES | {"l.txt": make.label_list(ORDER)})), folder / "out")
    return files.get(folder / "out/binary/validation.bin")


@pytest.mark.parametrize("options", [{}, {"compression": "zstd", "use_dictionary": False, "row_group_size": 100}])
def test_parquet_gives_the_binary_of_a_tar_with_its_classes(from_a_tar, place, options):
    outcome = steps.build(parquet_folder(place, **options), f"{place}/out")
    assert files.get(f"{place}/out/binary/validation.bin") == from_a_tar
    assert (files.examples(f"{place}/out"), classes_of(f"{place}/out")) == (ORDER, [("", name) for name in NAMES])
    assert "Labels: the field label of validation-*-of-00002.parquet." in outcome.notes


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_classic_shards_give_the_binary_of_a_tar_with_their_classes(from_a_tar, place, compression):
    steps.build(classic_folder(place, compression), f"{place}/out", numbering="one")
    assert files.get(f"{place}/out/binary/validation.bin") == from_a_tar
    assert classes_of(f"{place}/out") == [(f"n0000000{label}", f"thing {label}") for label in range(3)]


def test_through_the_graph_from_s3(from_a_tar, s3):
    graph.build(f"{parquet_folder(s3)}/data/validation-*", f"{s3}/out", write="binary")
    assert files.get(f"{s3}/out/binary/validation.bin") == from_a_tar


@pytest.mark.parametrize(
    ("format", "below", "options"),
    [
        ("tfrecord", "", {"numbering": "one"}),
        ("tfrecord", "", {"numbering": "one", "compression": "gzip"}),
        ("tfds", "tfds", {}),
        ("parquet", "parquet", {}),
    ],
)
def test_our_own_output_converts_to_itself(tmp_path, format, below, options):
    for first_seed, split in ((0, "train"), (100, "validation")):  # Both have the same names.
        source = files.put(tmp_path / f"{split}.tar", make.tar(make.in_class_folders(12, 3, first_seed)))
        steps.build(source, tmp_path / "a", write=f"{format},binary", split=split, **options)
    for split in ("train", "validation"):
        steps.build(tmp_path / "a" / below, tmp_path / "b", write=f"{format},binary", split=split, **options)
    assert files.digests(tmp_path / "b") == files.digests(tmp_path / "a")


def test_a_folder_with_several_of_our_formats_offers_each(tmp_path):
    source = files.put(tmp_path / "in.tar", make.tar(make.in_class_folders(6, 3)))
    steps.build(source, tmp_path / "my out", write=outputs.EVERY_FORMAT, tfrecord_label_offset=0)
    offered = re.findall(r"^  --input (.*)$", steps.refusal(tmp_path / "my out"), re.MULTILINE)
    globs = [glob for line in offered for glob in shlex.split(line)]
    assert [steps.planned(glob) for glob in globs] == [files.examples(tmp_path / "my out")] * 3
    assert "do not belong together" in steps.refusal(globs)


@pytest.mark.parametrize("labels", [[1, 2, 3], [5, 7, 9]])
def test_labels_without_a_zero_need_numbering(tmp_path, labels):
    records = [{"image/encoded": make.jpeg(), "image/class/label": label} for label in labels]
    source = files.put(tmp_path / "val.record", shards.tfrecord(records))
    assert f"val.record, val/000000.jpg: the labels run from {labels[0]} to {labels[2]} with no 0" in steps.refusal(
        source
    )
    assert [label for _, label in steps.planned(source, numbering="one")] == [label - 1 for label in labels]
    assert [label for _, label in steps.planned(source, numbering="zero")] == labels


def test_synsets_are_looked_up_in_a_class_list(tmp_path):
    classes = files.put(tmp_path / "classes.txt", "n00000002\nn00000009\nn00000000\nn00000001\n")
    assert steps.planned(classic_folder(tmp_path), classes=classes) == [(name, [2, 3, 0][x]) for name, x in ORDER]


def test_tfds_counts_from_zero_and_names_its_classes_beside_the_shards(tmp_path):
    records = [{"image": image, "label": label + 1, "file_name": name} for name, image, label in EXAMPLES]
    files.put(tmp_path / "in/5.1.0/imagenet2012-validation.tfrecord-00000-of-00001", shards.tfrecord(records))
    files.put(tmp_path / "in/5.1.0/label.labels.txt", "name\r\n10\r\n2\r\nn01440764\r\n")
    steps.build(tmp_path / "in", tmp_path / "out")
    assert files.examples(tmp_path / "out") == [(name, label + 1) for name, label in ORDER]
    assert classes_of(tmp_path / "out") == [("", "name"), ("", "10"), ("", "2"), ("n01440764", "")]


def test_boxes_of_classic_records_are_carried_over(tmp_path):
    corners = {"xmin": [0.25], "ymin": [0.0], "xmax": [0.5], "ymax": [1.0]}
    records = [CLASSIC[0] | {f"image/object/bbox/{key}": x for key, x in corners.items()}, CLASSIC[1]]
    source = files.put(tmp_path / "in.tfrecords", shards.tfrecord(records))
    steps.build(source, tmp_path / "out", write="parquet", numbering="one")
    assert [example.boxes for example in outputs.read(tmp_path / "out", "parquet")] == [[(0.25, 0, 0.5, 1)], []]


def test_paths_may_be_null_or_repeat(tmp_path):
    png = make.encoded(make.picture(), "PNG")
    given = [(None, png), ("a.jpg", make.jpeg(1)), ("x/b", make.jpeg(2)), ("a.jpg", make.jpeg(3)), ("", make.jpeg(4))]
    source = files.put(tmp_path / "in.parquet", shards.parquet([(*item, n % 2) for n, item in enumerate(given)], NAMES))
    outcome = steps.build(source, tmp_path / "out")
    found = outputs.read(tmp_path / "out", "tfrecord")
    assert [x.name for x in found] == [
        "in/000000.png",
        "in/000001/a.jpg",
        "x/b.jpg",
        "in/000003/a.jpg",
        "in/000004.jpg",
    ]
    assert [(x.image, x.label) for x in found] == [(image, n % 2) for n, (_, image) in enumerate(given)]
    assert any("2 records share a name" in note for note in outcome.notes)


def test_the_same_records_in_two_sets_are_refused(tmp_path):
    inputs = [files.put(tmp_path / name, shards.parquet(EXAMPLES, NAMES)) for name in ("a.parquet", "copy.parquet")]
    assert f"{EXAMPLES[0][0]} is stored twice" in steps.refusal(inputs)


def test_a_list_may_give_other_labels(tmp_path):
    listed = [(name, label % 2) for name, label in sorted(ORDER)]
    given = files.put(tmp_path / "l.txt", make.label_list(listed))
    assert steps.planned(parquet_folder(tmp_path), label_file=given) == listed


def test_a_test_split_needs_to_be_called_unlabelled(tmp_path):
    source = files.put(tmp_path / "test.parquet", shards.parquet([(*item[:2], -1) for item in EXAMPLES], NAMES))
    assert "has -1 or nothing as its label. Pass --labels-from none" in steps.refusal(source)
    assert steps.planned(source, labels_from="none") == [(name, -1) for name, _ in ORDER]


def test_other_columns(tmp_path):
    table = pa.table({"img": [make.jpeg()] * 2, "fine": [1, 0], "coarse": [0, 0], "kind": ["b", "a"], "id": [7, 8]})
    source = files.put(tmp_path / "in.parquet", shards.parquet_of(table, {"fine": ["x", "y"], "coarse": ["z"]}))
    assert "each of its columns fine, coarse has labels" in steps.refusal(source)
    assert steps.planned(source, label_column="fine", name_column="id") == [("7.jpg", 1), ("8.jpg", 0)]
    assert steps.planned(source, label_column="kind") == [("in/000000.jpg", 1), ("in/000001.jpg", 0)]
    assert "no field 'x'. Give --label-column one of: img, fine, coarse, kind, id." in steps.refusal(
        source, label_column="x"
    )


def test_a_missing_shard_is_refused_in_a_folder_and_noted_in_a_glob(tmp_path):
    folder = parquet_folder(tmp_path)
    files.delete(f"{folder}/data/validation-00001-of-00002.parquet")
    message = steps.refusal(folder)
    assert "1 of its 2 shards is missing: number 1" in message
    outcome = steps.build(shlex.split(message.partition("--input ")[2])[0], tmp_path / "out")
    assert outcome.count == 6 and any(note.startswith("Warning: only part of") for note in outcome.notes)


def test_the_split_chooses_among_a_folders_shards(tmp_path):
    for name, rows in (
        ("val/0000.parquet", EXAMPLES[:2]),
        ("train/2.parquet", EXAMPLES[2:3]),
        ("train/10.parquet", EXAMPLES[3:4]),
    ):
        files.put(tmp_path / name, shards.parquet(rows, NAMES))
    assert steps.planned(tmp_path) == ORDER[:2]
    assert steps.planned(tmp_path, split="train", order="labels") == ORDER[2:4]
    assert "holds 2 sets of shards, and none is named for the split test" in steps.refusal(tmp_path, split="test")


def test_shards_beside_images_or_in_an_archive_are_not_opened(tmp_path):
    for name, data in (make.in_class_folders(4, 2) | {"metadata.parquet": b"x", "train-00000-of-00002": b"x"}).items():
        files.put(tmp_path / "in" / name, data)
    assert len(steps.planned(tmp_path / "in")) == 4
    packed = files.put(tmp_path / "in.zip", make.zip_of({"a.parquet": shards.parquet(EXAMPLES)}))
    assert "its a.parquet is not opened, since it lies inside or beside an archive" in steps.refusal(packed)


def test_a_record_whose_length_looks_like_gzip(tmp_path):
    record = {"image/encoded": make.jpeg(), "image/class/label": 0, "padding": bytes(500_000)}
    record["padding"] += bytes(0x088B1F - len(shards.example(record)))
    data = shards.tfrecord([record])
    assert data.startswith(gzip.compress(b"")[:3])
    assert steps.planned(files.put(tmp_path / "in", data)) == [("in/000000.jpg", 0)]


def test_a_damaged_record_names_its_file_and_offset(tmp_path):
    data, offset = shards.tfrecord(CLASSIC), len(shards.tfrecord(CLASSIC[:2]))
    cases = {offset + 3: "its length is damaged", offset + 200: "its checksum does not match"}
    for at, cause in cases.items():
        files.flip(source := files.put(tmp_path / "in.tfrecord", data), at)
        assert steps.refusal(source).startswith(
            f"{source}: record 2, at byte {offset:,}, is damaged: {cause}. The last good member is {EXAMPLES[1][0]}."
        )
    for end in (offset + 5, offset + 200):
        assert f"at byte {offset:,}, is damaged: the file ends inside it" in steps.refusal(
            files.put(source, data[:end])
        )


def test_a_damaged_page_names_its_file_and_offset(tmp_path):
    data = shards.parquet(EXAMPLES, NAMES, write_page_checksum=True, compression="none")
    files.flip(source := files.put(tmp_path / "in.parquet", data), at := data.index(EXAMPLES[5][1]) + 700)
    found = re.match(rf"{source}: a page of row group 1, between byte (\S+) and byte (\S+), is", steps.refusal(source))
    assert int(found[1].replace(",", "")) < at < int(found[2].replace(",", ""))
    assert "the footer at its end, byte 5,000, is missing or damaged" in steps.refusal(files.put(source, data[:5000]))


def test_no_damage_to_parquet_ends_in_anything_but_a_refusal(tmp_path):
    data, refused = shards.parquet(EXAMPLES[:2], NAMES), 0
    for at in [*range(0, 60, 6), *range(len(data) - 1500, len(data), 29)]:
        files.flip(source := files.put(tmp_path / "in.parquet", data), at)
        try:
            steps.listed(source)
        except DataError as error:
            assert str(error).startswith(str(source))
            refused += 1
    assert refused > 10


def test_parquet_is_never_read_whole(tmp_path, monkeypatch):
    large = [(f"{number}.jpg", make.jpeg() + bytes([number]) * 100_000, 0) for number in range(60)]
    data = shards.parquet(large, NAMES, compression="none", use_dictionary=False, row_group_size=60, write_batch_size=4)
    sizes, read = [], parquet_container.extents.read
    monkeypatch.setattr(parquet_container, "_BUFFER_BYTES", 1 << 16)
    monkeypatch.setattr(parquet_container.extents, "read", lambda *given: sizes.append(given[2]) or read(*given))
    assert len(steps.planned(files.put(tmp_path / "in.parquet", data))) == 60
    assert max(sizes) < len(data) / 4


@pytest.mark.parametrize(
    ("make_file", "words"),
    [
        (
            lambda: shards.tfrecord([{"text": "a", "label": 1}]),
            "its records have no image under image/encoded or image, only label, text",
        ),
        (lambda: shards.tfrecord([b"\xff"]), "record 0, at byte 0, is sound, but it is not a tf.train.Example"),
        (
            lambda: shards.tfrecord([CLASSIC[0] | {"image/class/label": [1, 2]}]),
            "has [1, 2] as its image/class/label, and an image takes one",
        ),
        (
            lambda: shards.tfrecord([CLASSIC[0], CLASSIC[1] | {"image/class/label": 1}]),
            "label 1 is 'n00000000' in one, and 'n00000001' in the other",
        ),
        (
            lambda: shards.tfrecord([CLASSIC[0] | {"image/class/label": 0}, {"image/class/label": 0}]),
            "does not have one image under image/encoded",
        ),
        (
            lambda: shards.parquet([("a.jpg", make.jpeg(), 4)], NAMES),
            "row 0 has the label 4, and the file names 4 classes",
        ),
        (lambda: shards.parquet([("a.jpg", None, 0)], NAMES), "in, a.jpg: row 0 holds no image, only its path"),
        (
            lambda: shards.parquet_of(pa.table({"url": ["x"], "label": [0]})),
            "none of its columns, url, label, holds image files",
        ),
        (lambda: b"version https://git-lfs.github.com/spec/v1\n", "Fetch that with `git lfs pull`"),
    ],
)
def test_files_that_cannot_be_used_say_why(tmp_path, make_file, words):
    assert words in steps.refusal(files.put(tmp_path / "in", make_file()))


def test_files_with_other_class_names_do_not_belong_together(tmp_path):
    inputs = [
        files.put(tmp_path / f"{n}.parquet", shards.parquet([EXAMPLES[n]], NAMES[n:] + NAMES[:n])) for n in (0, 1)
    ]
    assert "do not belong together: label 0 is 'tench, Tinca tinca' in one, and 'goldfish'" in steps.refusal(inputs)


def test_limits_hold(tmp_path):
    source = files.put(tmp_path / "in.parquet", shards.parquet(EXAMPLES, NAMES))
    assert "raise --max-unpacked-bytes" in steps.refusal(source, max_unpacked_bytes=3000)
    assert "more than --max-member-bytes" in steps.refusal(source, max_member_bytes=100)
    huge = files.put(tmp_path / "in.tfrecord", shards.tfrecord([{"image": bytes(17 << 20)}]))
    assert "record 0, at byte 0, is too large" in steps.refusal(huge, max_member_bytes=100)


@pytest.mark.parametrize("options", [{}, {"overwrite": True}])
def test_a_build_never_replaces_the_shards_that_it_reads(tmp_path, options):
    folder = classic_folder(tmp_path)
    (tmp_path / "link").symlink_to(folder)
    before = files.get(f"{folder}/validation-00000-of-00002")
    with pytest.raises(UsageError, match="validation-00000-of-00002 is an input, and this build would replace"):
        steps.build(f"{tmp_path}/link/validation-*", folder, numbering="one", **options)
    assert files.get(f"{folder}/validation-00000-of-00002") == before


def test_a_build_never_deletes_the_split_that_it_reads(tmp_path):
    first = steps.build(parquet_folder(tmp_path), tmp_path / "out", write="parquet")
    with pytest.raises(UsageError, match="is an input, and this build would replace or delete it"):
        steps.build(f"{first.folder}/parquet/data/*", tmp_path / "out", overwrite=True)
    assert steps.build(f"{first.folder}/parquet/data/*", tmp_path / "out", split="other").count


@pytest.mark.parametrize(
    ("listed", "options"), [("shark\ngoldfish\nx\ny\n", {}), ("\n".join(NAMES[::-1]), {"numbering": "zero"})]
)
def test_a_class_list_that_contradicts_the_records_is_refused(tmp_path, listed, options):
    message = steps.refusal(parquet_folder(tmp_path), classes=files.put(tmp_path / "c.txt", listed), **options)
    assert re.search(r"the label \d stands for '.*', which is class \d of .*c.txt and not class \d", message)


def test_a_class_list_may_have_other_names_for_the_same_numbers(tmp_path):
    source = files.put(tmp_path / "in.parquet", shards.parquet(EXAMPLES, ["crane", "crane", "shark"]))
    assert steps.planned(source, classes=files.put(tmp_path / "c.txt", "crane\nhoist\nHai\n")) == ORDER


def test_a_name_like_those_of_tfds_does_not_settle_the_numbering(tmp_path):
    records = [{"image": image, "label": label + 1} for _, image, label in EXAMPLES]
    files.put(tmp_path / "train.tfrecord-00000-of-00001", shards.tfrecord(records))
    assert "--numbering one" in steps.refusal(tmp_path, split="train")
    files.put(tmp_path / "dataset_info.json", "{}")
    assert set(steps.labels(tmp_path, split="train").values()) == {1, 2, 3}


def test_a_folder_with_only_another_splits_shards_is_refused(tmp_path):
    files.put(tmp_path / "data/train-00000-of-00001.parquet", shards.parquet(EXAMPLES, NAMES))
    message = steps.refusal(tmp_path)
    assert "are named for train, and this split is validation. Pass --split train, or" in message
    assert steps.planned(shlex.split(message.partition("--input ")[2])[0]) == ORDER
    assert steps.planned(tmp_path, split="calibration") == ORDER


def test_a_shard_that_is_there_twice_is_refused(tmp_path):
    stale, fresh = (f"validation-00000-of-00001-{digit * 16}.parquet" for digit in "01")
    files.put(tmp_path / fresh, shards.parquet(EXAMPLES, NAMES))
    assert f"{tmp_path / fresh} is there twice" in steps.refusal([tmp_path, tmp_path / fresh], split="validation")
    files.put(tmp_path / stale, shards.parquet(EXAMPLES, NAMES))
    for given in (tmp_path, f"{tmp_path}/*.parquet"):
        assert f"{stale} and {tmp_path / fresh} have the same number" in steps.refusal(given)


def test_a_users_webdataset_is_read_and_not_the_table_beside_it(tmp_path):
    files.put(tmp_path / "webdataset/train-000000.tar", make.tar({"a.jpg": make.jpeg(), "a.cls": b"0"}))
    files.put(tmp_path / "metadata.parquet", shards.parquet_of(pa.table({"url": ["x"]})))
    assert steps.planned(tmp_path) == [("webdataset/train-000000/a.jpg", 0)]


def test_a_first_record_without_a_label_or_a_name_hides_none_of_the_others(tmp_path):
    source = files.put(tmp_path / "in.tfrecord", shards.tfrecord([{"image/encoded": make.jpeg()}, *CLASSIC]))
    assert steps.planned(source, numbering="one", on_unlabelled="skip") == ORDER


def test_records_without_names_in_files_of_one_name(tmp_path):
    inputs = [
        files.put(tmp_path / folder / "data.parquet", shards.parquet([(None, make.jpeg(label), label)], NAMES))
        for label, folder in enumerate("ab")
    ]
    assert steps.planned(inputs) == [("a/data/000000/000000.jpg", 0), ("b/data/000000/000000.jpg", 1)]


def test_classes_of_records_that_are_left_out(tmp_path):
    named = [shards.classic(".hidden/a.jpg", make.jpeg(), 5), *CLASSIC]
    assert steps.planned(files.put(tmp_path / "in.tfrecord", shards.tfrecord(named)), numbering="one") == ORDER
