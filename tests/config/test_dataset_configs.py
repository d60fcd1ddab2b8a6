"""Configs with a table for each split, and those that ship in the package."""

import gzip
import re
import tomllib

import pytest

from beam_pipeline import DataError, UsageError
from beam_pipeline.cli import arguments, commands
from beam_pipeline.cli.main import main
from beam_pipeline.config.files import shipped_names
from tests.labels.test_labels import DEVKIT
from tests.labels.test_labels import WNIDS as ALL_WNIDS
from tests.support import files, make, shards, steps
from tests.support.servers import REPOSITORY

TWO = '[splits.train]\ninput = "/a.tar"\n[splits.validation]\ninput = "/b.tar"\nshards = 3\n'
IMAGE = make.jpeg(size=(8, 8))


def settings(tmp_path, text, *flags):
    command = ["build", "--config", str(files.put(tmp_path / "c.toml", text)), "--output", "/out", *flags]
    return commands.settings_of(arguments.parse(command)[0])


def test_a_table_wins_over_the_top_level_and_a_flag_over_both(tmp_path):
    text = f"shards = 7\nseed = 1\n{TWO}seed = 2\nmax-skipped = 4\n"
    train, validation = settings(tmp_path, text, "--seed", "9").splits
    assert [(x.input, x.shards, x.seed, x.max_skipped) for x in (train, validation)] == [
        (("/a.tar",), 7, 9, None),
        (("/b.tar",), 3, 9, 4),
    ]
    assert (train.order, validation.order) == ("shuffle", "labels")
    picked = settings(tmp_path, text, "--split", "validation", "--input", "/c.tar")
    assert (picked.split, picked.input, len(picked.splits)) == ("validation", ("/c.tar",), 1)


def test_an_option_for_all_splits_is_idle_only_if_none_uses_it(tmp_path):
    whole = settings(tmp_path, f'recipe = "timm"\nmax_bad_images = 1\n{TWO}seed = 1\n')
    assert [[note.split()[1] for note in x.remarks] for x in (whole, *whole.splits)] == [
        ["--max-bad-images"],
        [],
        ["--seed"],
    ]


def test_each_split_checks_the_md5s_of_its_own_inputs(tmp_path):
    md5s = {"a.tar": "a" * 32, "b.tar": "b" * 32}
    whole = settings(tmp_path, TWO, "--input-md5", ",".join(map("=".join, md5s.items())))
    assert [list(split.input_md5) for split in whole.splits] == [["a.tar"], ["b.tar"]]


def test_a_held_out_split_reads_like_its_source_and_writes_as_it_likes(tmp_path):
    text = '[splits.train]\ninput = "/a"\nshards = 9\nseed = 4\nholdout = {dev = 0.1}\n[splits.dev]\nwrite = "binary"\n'
    _, dev = settings(tmp_path, text).splits
    assert (dev.input, dev.seed, dev.shards, dev.write) == (("/a",), 4, None, ("binary",))


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (TWO + "shard = 1", [], r"c\.toml, \[splits\.validation\]: There is no option 'shard'\. Did you mean shards"),
        (TWO + 'output = "x"', [], "output holds for all splits. Move it above the first table"),
        (TWO.replace("splits.", "split."), [], r"write a split's table as \[splits\.NAME\]"),
        ('splits = ["train"]', [], r"write each split as a table, such as \[splits\.train\]"),
        ('[[splits]]\ninput = "a"', [], "write each split as a table"),
        ('[splits."a/b"]', [], "may hold only letters"),
        ("".join(f"[splits.s{at}]\n" for at in range(101)), [], "101 splits, and one job builds up to 100"),
        (TWO + "[splits.test]", [], r"Split test: --input is required.* under \[splits\.test\]"),
        (TWO.replace("splits.", ""), [], r"write a split's table as \[splits\.train\]"),
        (TWO + "holdout = 0.1", [], r"as in holdout = \{validation = 0\.1\}"),
        (TWO, ["--split", "val"], "has no split 'val'. Its splits are train, validation"),
        (TWO, ["--input", "/c"], r'--input would hold for all .* write input = "\{input\}/NAME"'),
        (TWO, ["--holdout", "validation=0.1"], "validation is held out of train, so it cannot have its own input"),
        (TWO.replace("train", "a"), ["--holdout", "dev=0.1"], "put `holdout` in its table"),
        (TWO, ["--shard-name", "s{index}"], r"would both write s0\. Put \{split\} in --shard-name"),
        (TWO.replace("/a", "{input}/a"), [], "looks for its files in one folder or prefix. Name that with --input"),
        (TWO, ["--dataset", "cifar10"], "Pass --config or --dataset, not both"),
        (TWO, ["--max-change", "5"], "such as 0.05 or 5%"),
        (TWO, ["--order", "hash", "--shard-size", "1GB"], "so it excludes --shard-size"),
    ],
)
def test_a_wrong_config_is_refused_with_the_way_out(tmp_path, text, flags, message):
    with pytest.raises(UsageError, match=message):
        settings(tmp_path, text, *flags)


# Configs for ImageNet and CIFAR-10, on a stand-in with two images a split. test_named_downloads.py has the rest.

WNIDS = ALL_WNIDS[1::2]


def official():
    train = make.tar({f"{wnid}.tar": make.tar({f"{wnid}_1.JPEG": IMAGE}) for wnid in WNIDS})
    return {
        "ILSVRC2012_img_train.tar": train,
        "ILSVRC2012_img_val.tar": make.tar({f"ILSVRC2012_val_0000000{at}.JPEG": IMAGE for at in (2, 1)}),
        "ILSVRC2012_devkit_t12.tar.gz": gzip.compress(make.tar(DEVKIT)),
    }


def kaggle():
    members = {f"ILSVRC/Data/CLS-LOC/train/{wnid}/{wnid}_1.JPEG": IMAGE for wnid in WNIDS}
    members |= {
        f"ILSVRC/Data/CLS-LOC/{x}/ILSVRC2012_{x}_0000000{at}.JPEG": IMAGE for at in (1, 2) for x in ("val", "test")
    }
    rows = "".join(f"ILSVRC2012_val_0000000{at},{wnid} 1 1 5 5\n" for at, wnid in enumerate(WNIDS, 1))
    members["LOC_val_solution.csv"] = f"ImageId,PredictionString\n{rows}"
    members["LOC_synset_mapping.txt"] = "".join(f"{wnid} thing {at}\n" for at, wnid in enumerate(ALL_WNIDS))
    return {"imagenet-object-localization-challenge.zip": make.zip_of(members)}


def hugging_face():
    table = shards.parquet([("a.JPEG", IMAGE, 1), ("b.JPEG", IMAGE, 3)], ["ant", "bee", "cat", "dog"])
    return {f"data/{split}-00000-of-00001.parquet": table for split in ("train", "validation", "test")}


def paddle():
    members = {"ILSVRC2012/val/a.JPEG": IMAGE, "ILSVRC2012/val/b.JPEG": IMAGE}
    packed = gzip.compress(make.tar(members | {"ILSVRC2012/val_list.txt": b"val/a.JPEG 0\nval/b.JPEG 3\n"}))
    return {"ILSVRC2012_img_val.tar.gz.partaa": packed[:100], "ILSVRC2012_img_val.tar.gz.partab": packed[100:]}


def imagenette():
    members = {
        f"imagenette2-160/{split}/{wnid}/{split}_{wnid}.JPEG": IMAGE for split in ("train", "val") for wnid in WNIDS
    }
    return {"imagenette2-160.tgz": gzip.compress(make.tar(members))}


def cifar():
    batch = b"\1" + bytes(3072) + b"\3" + bytes(3072)
    members = {f"cifar-10-batches-bin/{name}.bin": batch for name in ("data_batch_1", "test_batch")}
    return {"cifar-10-binary.tar.gz": gzip.compress(make.tar(members))}


STAND_INS = {
    "cifar10": (cifar, {"train": 50_000, "test": 10_000}, [1, 3]),
    "imagenet2012": (official, {"train": 1_281_167, "validation": 50_000}, [1, 3]),
    "imagenet2012-huggingface": (hugging_face, {"train": 1_281_167, "validation": 50_000}, [1, 3]),
    "imagenet2012-kaggle": (kaggle, {"train": 1_281_167, "validation": 50_000}, [1, 3]),
    "imagenet2012-paddle": (paddle, {"validation": 50_000}, [0, 3]),
    "imagenette": (imagenette, {"train": 9_469, "validation": 3_925}, [0, 1]),
}


@pytest.mark.parametrize("name", STAND_INS)
def test_a_named_config_finds_its_downloads_and_checks_their_counts(name, tmp_path):
    stand_in, counts, labels = STAND_INS[name]
    for path, data in stand_in().items():
        files.put(tmp_path / "downloads" / path, data)
    for split, count in counts.items():
        with pytest.raises(DataError, match=f"gives 2 images in place of {count:,}\\b.* pass --expect-images 0"):
            steps.build(tmp_path / "downloads", tmp_path / "out", dataset=name, split=split)
    steps.build(tmp_path / "downloads", tmp_path / "out", dataset=name, expect_images=0, expect_classes=0)
    for split in counts:
        assert sorted(label for _, label in files.examples(tmp_path / "out", split)) == labels
    assert f"| `{name}` |" in (REPOSITORY / "docs/datasets.md").read_text()


def test_counts_are_those_before_any_cut_and_do_not_hold_for_another_choice_of_images(tmp_path):
    archive = files.put(tmp_path / "in.tar", make.tar(make.in_class_folders(16, 4, size=(8, 8))))
    counted = {"dry_run": True, "config": {"splits": {"train": {"expect_images": 16, "expect_classes": 4}}}}
    assert steps.build(archive, "/nowhere", first=3, **counted).count == 3
    assert steps.build(archive, "/nowhere", holdout="dev=0.4", **counted).count == 16
    assert steps.build(archive, "/nowhere", include="c[01]/*", **counted).count == 8
    assert "gives 4 classes in place of 5" in steps.refusal(archive, expect_classes=5)


def test_all_that_is_missing_is_named_at_once(place):
    files.put(f"{place}/downloads/ILSVRC2012_img_val.tar", official()["ILSVRC2012_img_val.tar"])
    with pytest.raises(DataError) as refusal:
        steps.build(f"{place}/downloads", f"{place}/out", dataset="imagenet2012")
    assert re.findall(r"^  .*/(.*)$", str(refusal.value), re.MULTILINE) == [
        "ILSVRC2012_img_train.tar, for train",
        "ILSVRC2012_devkit_t12.tar.gz, for train and validation",
    ]
    with pytest.raises(DataError, match=r"val\.tar is a file, .* Name its folder with --input"):
        steps.build(f"{place}/downloads/ILSVRC2012_img_val.tar", f"{place}/out", dataset="imagenet2012")


def test_a_printed_config_is_a_config_file(tmp_path, capsys):
    assert main(["datasets"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == shipped_names()
    assert main(["datasets", "imagenet2012"]) == 0
    printed, flags = capsys.readouterr().out, ["--input", "gs://bucket/downloads/"]
    named = commands.settings_of(arguments.parse(["build", "--dataset", "ImageNet2012", "--output", "/out", *flags])[0])
    assert settings(tmp_path, printed, *flags) == named and "splits" in tomllib.loads(printed)
    assert named.splits[0].input == ("gs://bucket/downloads/ILSVRC2012_img_train.tar",)
    assert main(["datasets", "imagenet"]) == 2 and "cifar10, cifar100" in capsys.readouterr().err
