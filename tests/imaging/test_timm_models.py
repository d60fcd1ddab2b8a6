"""--recipe timm:MODEL, with a stand-in for timm. tests/integration/test_timm_recipes.py uses the real one."""

import sys
from dataclasses import asdict, replace
from types import SimpleNamespace

import pytest

from beam_pipeline import UsageError
from beam_pipeline.imaging.recipes import RECIPES, make_recipe


@pytest.fixture
def config(monkeypatch):
    """The settings of `net.a1`, the stand-in's only model. A test may change them."""
    config = SimpleNamespace(tag="a1", input_size=(3, 224, 224), crop_pct=0.95, crop_mode="center")
    config.interpolation, config.mean, config.std = "bilinear", (0, 0, 0), (1, 1, 1)

    def get_pretrained_cfg(name):
        if name.startswith("net.") and name != "net.a1":
            raise RuntimeError("Invalid pretrained tag")
        return config if name in ("net", "net.a1") else None

    timm = SimpleNamespace(get_pretrained_cfg=get_pretrained_cfg, list_pretrained=lambda: ["net.a1"], __version__="1")
    monkeypatch.setitem(sys.modules, "timm", timm)
    return config


def test_the_models_settings_become_plain_values_under_its_full_name(config):
    own = {"resize": 235, "filter": "bilinear", "mean": (0.0, 0.0, 0.0), "std": (1.0, 1.0, 1.0)}
    wanted = replace(RECIPES["timm"], name="timm:net.a1", **own)
    assert repr(make_recipe("timm:net.a1")) == repr(make_recipe("timm:net")) == repr(wanted)
    assert make_recipe(asdict(wanted) | {"name": "timm"}) == replace(wanted, name="timm")


def test_another_size_keeps_the_models_crop_pct(config):
    assert make_recipe({"name": "timm:net", "size": 288}).resize == 303
    assert make_recipe({"name": "timm:net", "size": 288, "crop_pct": 1}).resize == 288


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("input_size", (3, 256, 192), "images of 3 × 256 × 192"),
        ("input_size", (1, 224, 224), "images of 1 × 224 × 224"),
        ("crop_mode", "border", "the crop mode border"),
        ("crop_pct", 1.15, "a crop_pct of 1.15"),
        ("interpolation", "random", "the interpolation random"),
    ],
)
def test_settings_that_no_recipe_reproduces_are_refused(config, key, value, words):
    setattr(config, key, value)
    with pytest.raises(UsageError, match=f"no recipe can reproduce {words}.*--write tfrecord"):
        make_recipe("timm:net")


@pytest.mark.parametrize(("model", "advice"), [("net.a2", "Did you mean timm:net.a1"), ("", "timm.list_pretrained")])
def test_an_unknown_model_is_refused(config, model, advice):
    with pytest.raises(UsageError, match=f"has no such model. {advice}"):
        make_recipe(f"timm:{model}")


def test_without_timm_the_error_has_two_ways_out(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(UsageError, match=r"pip install timm.*--recipe timm with the model's --size and --crop-pct"):
        make_recipe("timm:resnet18.a1_in1k")
