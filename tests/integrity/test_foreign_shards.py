"""`verify` on TFRecord files that TensorFlow wrote, and that have no manifest."""

import json

import pytest
import tensorflow as tf

import beam_pipeline
from beam_pipeline import DataError, UsageError
from tests.support import files, make, shards, steps

RECORDS = [shards.classic(f"{number}.JPEG", make.jpeg(number), number % 3) for number in range(12)]
SECOND = "validation-00001-of-00003"


def write(folder, compression="", split="validation", records=RECORDS):
    for number in range(3):
        files.put(f"{folder}/{split}-0000{number}-of-00003", shards.tfrecord(records[4 * number :][:4], compression))
    return folder


def offset_of(number):
    """In the second shard."""
    return len(shards.tfrecord(RECORDS[4 : 4 + number]))


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_sound_shards(place, compression):
    verdict = beam_pipeline.verify(write(place, compression))
    assert (verdict.sound, verdict.count, verdict.split, verdict.warnings) == (True, 12, "validation-*-of-00003", ())
    assert verdict.notes == (
        "Read 3 files, checked each record's length and checksums, and decoded 12 images.",
        "The labels run from 1 to 3, with 3 values. None is 0, so they may count from 1.",
    )
    assert [line.split(",")[0].split(":")[0] for line in verdict.unchecked] == [
        "Whether records are missing",
        "Whether each label is its image's",
    ]


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_it_finds_whatever_tensorflow_fails_on(tmp_path, compression):
    data, failures = files.get(write(tmp_path, compression) / SECOND), 0
    for at in range(20, len(data), len(data) // 6):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            files.put(tmp_path / SECOND, damaged)
            (problem,) = beam_pipeline.verify(tmp_path).problems
            assert problem.startswith(f"{tmp_path / SECOND}: ") and "byte" in problem
            try:
                list(tf.data.TFRecordDataset(str(tmp_path / SECOND), compression))
            except tf.errors.DataLossError:
                failures += 1
    assert failures >= 6


def test_it_reads_on_after_a_damaged_record_but_not_after_a_damaged_length(tmp_path):
    for at in (offset_of(0) + 100, offset_of(2) + 1):
        files.flip(tmp_path / SECOND if (tmp_path / SECOND).exists() else write(tmp_path) / SECOND, at)
    verdict = beam_pipeline.verify(tmp_path)
    assert verdict.count == 9
    assert verdict.problems == (
        f"{tmp_path / SECOND}: record 0, at byte 0: its checksum does not match; record 2, at byte {offset_of(2):,}: "
        "its length is damaged, so nothing after it can be read.",
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"image/encoded": make.jpeg()[:700]}, "(5.JPEG): its image is bad: "),
        ({"image/encoded": None}, "(5.JPEG): it has no image/encoded"),
        ({"image/class/label": None}, "(5.JPEG): it has no image/class/label"),
        ({"image/class/label": -7}, "(5.JPEG) has the label -7"),
    ],
)
def test_a_faulty_record_with_sound_checksums(tmp_path, change, words):
    changed = {key: value for key, value in (RECORDS[5] | change).items() if value is not None}
    (problem,) = beam_pipeline.verify(write(tmp_path, records=[*RECORDS[:5], changed, *RECORDS[6:]])).problems
    assert problem.startswith(f"{tmp_path / SECOND}: record 1, at byte {offset_of(1):,} {words}")


def test_a_missing_shard_fails_a_folder_and_warns_of_a_glob(tmp_path):
    files.delete(write(tmp_path) / SECOND)
    gap = f"{tmp_path}/validation-*-of-00003: 1 of its 3 shards is missing: number 1."
    assert beam_pipeline.verify(tmp_path).problems == (gap,)
    assert beam_pipeline.verify(f"{tmp_path}/validation-*").warnings == (gap,)


def test_labels_are_held_against_the_classes_of_tfds(tmp_path):
    records = [{"image": make.jpeg(), "label": label} for label in (0, 2)]
    files.put(tmp_path / "x-train.tfrecord-00000-of-00001", shards.tfrecord(records))
    files.put(tmp_path / "label.labels.txt", "cat\ndog\n")
    assert "has the label 2, and the list of classes beside it names 2" in beam_pipeline.verify(tmp_path).problems[0]


def test_what_is_unusual_is_a_warning(tmp_path):
    cmyk = RECORDS[0] | {"image/encoded": make.encoded(make.picture().convert("CMYK"))}
    verdict = beam_pipeline.verify(write(tmp_path, records=[cmyk, *RECORDS[1:8]]))
    assert verdict.sound
    assert [warning[:30] for warning in verdict.warnings] == [
        "No record is in 1 file: " + str(tmp_path)[:6],
        "TensorFlow may refuse or misre",
    ]


def test_it_says_that_it_could_not_check_raw_pixels(tmp_path):
    verdict = beam_pipeline.verify(files.put(tmp_path / "any name", shards.tfrecord([{"image_raw": bytes(784)}])))
    assert verdict.sound and "decoded 0 images" in verdict.notes[0]
    assert [line[:14] for line in verdict.unchecked[1:4]] == ["Whether files ", "The images of ", "The labels: th"]


def test_a_file_of_another_kind(tmp_path):
    assert "it may be no TFRecord file" in beam_pipeline.verify(files.put(tmp_path / "a.txt", "x" * 99)).problems[0]


def test_our_own_unfinished_split_is_not_taken_for_foreign_shards(tmp_path):
    steps.build(files.put(tmp_path / "in.tar", make.labelled_tar(4)), tmp_path / "out")
    files.delete(tmp_path / "out/meta/validation.manifest.json")
    with pytest.raises(DataError, match="no such split is finished"):
        beam_pipeline.verify(tmp_path / "out")


def test_the_command_checks_every_set_and_python_takes_one(tmp_path):
    files.flip(write(write(tmp_path), split="train") / "train-00000-of-00003", 50)
    done = make.cli("verify", tmp_path)
    assert done.returncode == 1 and "train-00000-of-00003: record 0, at byte 0: its checksum" in done.stderr
    assert f"validation-*-of-00003 in {tmp_path} is sound: 12 images" in done.stdout
    assert "There is no manifest, so this was not checked:" in done.stdout
    assert json.loads(make.cli("verify", tmp_path, "--split", "val", "--json").stdout)["status"] == "sound"
    assert (beam_pipeline.verify(tmp_path).sound, beam_pipeline.verify(tmp_path, "train").sound) == (True, False)
    with pytest.raises(UsageError, match="no shards named for test"):
        beam_pipeline.verify(tmp_path, "test")


def test_faults_before_a_files_first_sound_record(tmp_path):
    records = [{"image": b"no image"}, {"image": make.jpeg(), "label": 0}]
    (problem,) = beam_pipeline.verify(files.put(tmp_path / "a.tfrecord", shards.tfrecord(records))).problems
    assert "record 0, at byte 0: its image is bad" in problem and "record 0, at byte 0: it has no label" in problem


def test_a_glob_takes_oddly_named_shards_and_no_other_kind_of_file(tmp_path):
    files.put(write(tmp_path) / "validation-extra", shards.tfrecord(RECORDS)[:-3])
    files.put(tmp_path / "validation-00000-of-00003.idx", "0 100")
    done = make.cli("verify", f"{tmp_path}/validation-*")
    assert done.returncode == 1 and "validation-extra: record 11" in done.stderr and ".idx" not in done.stderr


def test_a_shard_number_that_is_there_twice(tmp_path):
    for digit in "01":
        files.put(tmp_path / f"train-00000-of-00001-{digit * 16}.tfrecord", shards.tfrecord(RECORDS))
    assert "have the same number" in beam_pipeline.verify(f"{tmp_path}/*").problems[0]


def test_a_sound_file_that_cannot_be_checked_is_not_called_damaged(tmp_path):
    with pytest.raises(UsageError, match=r"is a Parquet file\. Without a manifest, only plain and GZIP TFRecord"):
        beam_pipeline.verify(files.put(tmp_path / "a.parquet", shards.parquet([("a.jpg", make.jpeg(), 0)])))
    with pytest.raises(UsageError, match="is packed with ZLIB"):
        beam_pipeline.verify(write(tmp_path / "zlib", "ZLIB"))
    assert "is packed with ZLIB, which is not read" in steps.refusal(tmp_path / "zlib")
