"""--size, --crop-pct, --dtype, --channels and --values: other ways to write a key of the recipe's table."""

import pytest

from beam_pipeline import UsageError
from beam_pipeline.config.fingerprint import deciding_options
from beam_pipeline.imaging.recipes import VALUE_MODES, make_recipe
from beam_pipeline.request import settings_from_keywords
from tests.support import files, make, steps

CHANGES = {"size": 30, "crop_pct": 0.9, "dtype": "float16", "channels": "last", "values": "tf"}


def splits(config=None, **options):
    return settings_from_keywords({"input": "in", "output": "out", **options}, config, None).splits


def test_flags_keywords_and_config_keys_give_the_split_that_the_table_gives(tmp_path):
    source, out = files.put(tmp_path / "in.tar", make.labelled_tar(3)), tmp_path / "out"
    steps.build(source, out, recipe={"name": "timm", **CHANGES})
    assert files.manifest(out)["binary_shape"] == [3, 30, 30, 3]
    flags = steps.options_of("--size=30", "--crop-pct=90%", "--dtype=float16", "--channels=last", "--values=tf")
    toml = files.put(
        tmp_path / "c.toml", 'size = 30\ncrop-pct = 0.9\ndtype = "float16"\nchannels = "last"\nvalues = "tf"'
    )
    for options in (flags, CHANGES, {"config": toml}):
        assert steps.build(source, out, recipe="timm", **options).status == "unchanged"


@pytest.mark.parametrize(("name", "value"), [*CHANGES.items(), *(("values", mode) for mode in VALUE_MODES)])
def test_an_option_reaches_the_fingerprint_only_through_the_recipe(name, value):
    assert deciding_options(*splits(**{name: value})) == deciding_options(*splits(recipe={name: value}))


def test_the_recipes_own_values_change_nothing():
    own = {"size": 224, "crop_pct": 0.875, "dtype": "float32", "channels": "first", "values": "paddle"}
    assert deciding_options(*splits(**own)) == deciding_options(*splits())


@pytest.mark.parametrize(
    ("config", "flags", "table"),
    [
        ({"recipe": {"name": "timm", "size": 64}}, {"size": 32}, {"name": "timm", "size": 32}),
        ({"recipe": {"size": 64, "resize": 99}}, {"size": 32}, {"size": 32, "resize": 99}),
        ({"recipe": {"size": 64, "resize": 99}}, {"crop_pct": 1}, {"size": 64, "resize": 64}),
        ({"recipe": {"crop-pct": 0.5}}, {"crop_pct": 1}, {"resize": 224}),
        ({"size": 64}, {"recipe": "adm"}, {"name": "adm", "size": 64, "resize": 64}),
        ({"size": 64, "dtype": "uint8"}, {"recipe": {"size": 32}}, {"size": 32, "dtype": "uint8"}),
        ({"crop_pct": 1}, {"recipe": {"resize": 300}}, {"resize": 300}),
        ({"size": 64, "recipe": {"size": 32}}, {}, {"size": 64}),
    ],
)
def test_which_value_wins(config, flags, table):
    assert splits(config, **flags)[0].recipe == make_recipe(table)


def test_a_splits_table_wins_over_the_top_level_and_a_flag_over_both():
    tables = {
        "train": {"holdout": "held=0.1"},
        "held": {"size": 8},
        "a": {"recipe": {"size": 16}},
        "b": {"recipe": "adm"},
    }
    config = {"size": 64, "splits": tables}
    assert {split.split: split.recipe.size for split in splits(config)} == {"train": 64, "held": 8, "a": 16, "b": 64}
    assert {split.recipe.size for split in splits(config, size=32)} == {32}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"size": 0}, "--size must be 1 or more"),
        ({"size": 5000}, "size must be 1 to 4096"),
        ({"crop_pct": 95}, "--crop-pct takes a share from 0 to 1, such as 0.95"),
        ({"crop_pct": 0}, "crop_pct must lie between 0.1 and 1"),
        ({"dtype": "int8"}, "--dtype must be one of float32, float16, uint8"),
        ({"dtype": "uint8", "values": "tf"}, "holds plain pixels"),
        ({"size": 300, "recipe": {"resize": 256}}, "pass --crop-pct"),
        ({"size": 300, "recipe": 3}, "recipe must be a name or a table"),
    ],
)
def test_a_wrong_value_is_named(options, words):
    with pytest.raises(UsageError, match=words):
        splits(**options)


@pytest.mark.parametrize(
    ("options", "unused"),
    [
        ({}, []),
        ({"write": "tfrecord"}, ["--size", "--crop-pct", "--dtype", "--channels", "--values"]),
        ({"write": "tfrecord", "store": "png"}, ["--dtype", "--channels", "--values"]),
        ({"recipe": "cifar"}, ["--crop-pct"]),
    ],
)
def test_an_option_without_effect_gets_a_note(options, unused):
    assert [remark.split()[1] for remark in splits(**CHANGES, **options)[0].remarks] == unused
