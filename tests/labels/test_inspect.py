"""`imagenet-beam inspect` describes a source, and ends with a config that builds."""

import re
import tomllib

import pytest

from beam_pipeline.cli.main import main
from tests.support import files, photos, shards, steps

TRUTH = {f"{'ab'[at % 2]}/{at}.jpg": at // 6 for at in range(12)}
META = "file,tumor,split\n" + "".join(
    f"{name},{label},{at // 2 % 2}\n" for at, (name, label) in enumerate(TRUTH.items())
)


@pytest.fixture
def inspect(capsys):
    def inspect(*arguments):
        assert main(["inspect", *map(str, arguments)]) == 0
        return capsys.readouterr().out

    return inspect


def config_in(shown):
    return shown[shown.index("# A config to save") :]


def test_it_shows_folders_lists_and_ways_and_writes_nothing(pack, inspect, tmp_path, monkeypatch):
    source = pack(*TRUTH, others={"meta.csv": META})
    monkeypatch.chdir(tmp_path)
    shown = inspect(source)
    assert list(tmp_path.iterdir()) == [source]
    for line in (
        "a/  6 images",
        "meta.csv: 12 rows, for 12 images",
        "column 3 (split), of splits: 2 values (0, 1)",
        "the folder that each image lies in: 2 classes (a, b). Pass --labels-from folders",
        "meta.csv, column 2 (tumor): 2 classes (0, 1). Pass --label-file meta.csv",
        "validation: refused.",
    ):
        assert line in shown


def test_the_config_builds_once_a_way_is_chosen(pack, inspect, tmp_path):
    config = config_in(inspect(pack(*TRUTH, others={"meta.csv": META})))
    config = re.sub("# (label_file|split_column)", r"\1", config).replace("0=NAME,1=NAME", "0=train,1=test")
    steps.build(None, tmp_path / "out", config=files.put(tmp_path / "c.toml", config))
    train, test = (dict(files.examples(tmp_path / "out", split)) for split in ("train", "test"))
    assert (train | test, len(train), len(test)) == (TRUTH, 6, 6)


def test_the_config_has_the_sources_splits(pack, inspect):
    source = pack(*(f"{split}/{name}" for split in ("train", "val") for name in TRUTH), name='odd "näme" 🐕\n.tar')
    shown = inspect(source)
    assert "train: 12 images, 2 classes" in shown
    assert tomllib.loads(config_in(shown)) == {
        "input": [str(source)],
        "output": "dataset",
        "splits": {"train": {}, "validation": {}},
    }


def test_a_list_outside_the_source(pack, listed, inspect):
    shown = inspect(pack(*TRUTH), "--label-file", listed(META), "--split-column", "split:0=train,1=test")
    assert "test: 6 images, 2 classes" in shown


def test_shards_for_each_split(inspect, tmp_path):
    for split, count in (("train", 3), ("test", 2)):
        rows = [(f"{split}{at}.jpg", photos.photo(f"{split}{at}"), at % 2) for at in range(count)]
        files.put(tmp_path / f"data/{split}-00000-of-00001.parquet", shards.parquet(rows, ["ant", "bee"]))
    shown = inspect(tmp_path / "data")
    assert "train: 3 images, 2 classes" in shown
    assert "test: 2 images, 2 classes" in shown
    assert list(tomllib.loads(config_in(shown))["splits"]) == ["train", "test"]
