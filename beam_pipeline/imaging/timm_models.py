"""How a model in timm wants its images prepared, as the keys of a recipe's table.

Only the process that checks the options imports timm. Workers and readers get plain values. Nothing is downloaded.
"""

import difflib
from typing import Any

from beam_pipeline.errors import UsageError

PREFIX = "timm:"

# The recipe's `scaling` for each of timm's crop modes that it can reproduce.
_SCALINGS = {"center": "truncate", "squash": "stretch"}
_FILTERS = ("nearest", "box", "bilinear", "hamming", "bicubic", "lanczos")


def recipe_keys(model: str) -> dict[str, Any]:
    """The keys that turn the recipe `timm` into the evaluation transform of a model, such as `resnet18.a1_in1k`.

    The `name` among them has the tag of the weights, also where `model` leaves that to timm.
    Raises UsageError if timm is missing, does not know the model, or prepares its images in a way that no recipe does.
    """
    config = _pretrained_config(model)
    channels, height, width = config.input_size
    unsupported = {
        f"images of {channels} × {height} × {width}": channels != 3 or height != width,
        f"the crop mode {config.crop_mode}": config.crop_mode not in _SCALINGS,
        f"a crop_pct of {config.crop_pct}, which pads the image": config.crop_pct > 1,
        f"the interpolation {config.interpolation}": config.interpolation not in _FILTERS,
    }
    if causes := [cause for cause, applies in unsupported.items() if applies]:
        raise UsageError(
            f"--recipe {PREFIX}{model}: no recipe can reproduce {' and '.join(causes)}. Leave --recipe out, store "
            "whole images with --write tfrecord, and pass timm's own transform to readers.ShardDataset."
        )
    return {
        "name": PREFIX + (model if "." in model or not config.tag else f"{model}.{config.tag}"),
        "size": height,
        "crop_pct": config.crop_pct,
        "scaling": _SCALINGS[config.crop_mode],
        "filter": config.interpolation,
        # As floats, since 0 and 0.0 would give different fingerprints.
        "mean": tuple(map(float, config.mean)),
        "std": tuple(map(float, config.std)),
    }


def _pretrained_config(model: str) -> Any:
    try:
        import timm
    except ImportError as error:
        raise UsageError(
            f"--recipe {PREFIX}{model} takes the model's settings from timm, which cannot be imported ({error}). "
            "Run: pip install timm. Or give them yourself: --recipe timm with the model's --size and --crop-pct, "
            "and any other filter, mean or std in a [recipe] table."
        ) from error
    try:
        config = timm.get_pretrained_cfg(model)
    except RuntimeError:  # It knows the architecture, but not the tag.
        config = None
    if config is None:
        nearest = difflib.get_close_matches(model, timm.list_pretrained(), n=1)
        advice = f"Did you mean {PREFIX}{nearest[0]}?" if nearest else "timm.list_pretrained() gives the names."
        raise UsageError(f"--recipe {PREFIX}{model}: timm {timm.__version__} has no such model. {advice}")
    return config
