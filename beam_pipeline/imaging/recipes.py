"""A recipe is data: a resize rule, a filter, a crop rule, a colour step and the arithmetic of the values."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, get_args, get_type_hints

from beam_pipeline.base import serial
from beam_pipeline.errors import UsageError
from beam_pipeline.imaging import timm_models

Dtype: TypeAlias = Literal["float32", "float16", "uint8"]
Channels: TypeAlias = Literal["first", "last"]
ValueMode: TypeAlias = Literal["paddle", "torch", "caffe", "mlperf", "tf", "none"]

IMAGENET_PIXEL_MEAN = (123.68, 116.779, 103.939)
KERNEL_FILTERS = ("box", "bilinear", "hamming", "bicubic", "lanczos")
OPENCV_FILTER = "opencv-area"

# ImageNet's mean and standard deviation, for pixels that are scaled to 0 to 1.
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# Each value mode's mean and standard deviation, in RGB order.
VALUE_MODES = {
    "paddle": (_IMAGENET_MEAN, _IMAGENET_STD),
    "torch": (_IMAGENET_MEAN, _IMAGENET_STD),
    "caffe": (IMAGENET_PIXEL_MEAN, (1.0, 1.0, 1.0)),
    "mlperf": ((123.68, 116.78, 103.94), (1.0, 1.0, 1.0)),
    "tf": ((1.0, 1.0, 1.0), (1.0, 1.0, 1.0)),
    "none": ((0.0, 0.0, 0.0), (1.0, 1.0, 1.0)),
}
_CHOICES = {
    "scaling": ("round", "truncate", "stretch", "none", "adm"),
    "filter": (*KERNEL_FILTERS, "nearest", OPENCV_FILTER),
    "crop": ("floor", "even"),
    "to_rgb": ("before", "after"),
    "values": get_args(ValueMode),
    "channels": get_args(Channels),
    "dtype": get_args(Dtype),
}
_ITEM_BYTES = {"float32": 4, "float16": 2, "uint8": 1}
_MAX_SIDE = 4096
_DEFAULT_CROP_PCT = 0.875


@dataclass(frozen=True)
class Recipe:
    """How an image becomes a tensor. docs/formats.md describes each field under "Recipes".

    The fields are stored in manifests and are part of the fingerprint.
    """

    name: str
    size: int = 224
    resize: int = 256
    scaling: str = "truncate"
    filter: str = "bilinear"
    crop: str = "even"
    to_rgb: str = "before"
    values: str = "torch"
    mean: tuple[float, ...] = _IMAGENET_MEAN
    std: tuple[float, ...] = _IMAGENET_STD
    channels: str = "first"
    dtype: str = "float32"

    @property
    def shape(self) -> tuple[int, int, int]:
        return (3, self.size, self.size) if self.channels == "first" else (self.size, self.size, 3)

    @property
    def image_bytes(self) -> int:
        return 3 * self.size * self.size * _ITEM_BYTES[self.dtype]

    @property
    def channel_order(self) -> tuple[int, int, int]:
        """Which of R, G and B each stored channel holds."""
        return (2, 1, 0) if self.values == "caffe" else (0, 1, 2)

    def halves(self, width: int, height: int) -> bool:
        """Whether an image of this size is first halved with a box filter. Ask again for the result."""
        return self.scaling == "adm" and min(width, height) >= 2 * self.resize

    def resized(self, width: int, height: int) -> tuple[int, int]:
        """The width and height to which an image is resized, after any halving and before the crop."""
        short = min(width, height)
        if self.scaling == "none":
            return width, height
        if self.scaling == "stretch":
            return self.resize, self.resize
        scale = self.resize / short
        if self.scaling == "adm":
            return round(width * scale), round(height * scale)
        if self.scaling == "round":
            return math.floor(width * scale + 0.5), math.floor(height * scale + 0.5)
        return self.resize * width // short, self.resize * height // short

    def window(self, side: int) -> range:
        """The pixels that the crop keeps of a resized side. Fewer than `size` are padded afterwards."""
        margin = max(0, side - self.size)
        start = margin // 2 if self.crop == "floor" else round(margin / 2)
        return range(start, start + min(side, self.size))


def _with_value_mode(recipe: Recipe, mode: str) -> Recipe:
    mean, std = VALUE_MODES[mode]
    return replace(recipe, values=mode, mean=mean, std=std)


RECIPES = {
    recipe.name: recipe
    for recipe in (
        Recipe("paddle", scaling="round", filter="lanczos", crop="floor", to_rgb="after", values="paddle"),
        Recipe("torchvision"),
        Recipe("timm", filter="bicubic"),
        _with_value_mode(Recipe("mlperf", filter=OPENCV_FILTER, crop="floor"), "mlperf"),
        _with_value_mode(Recipe("cifar", size=32, resize=32, scaling="none", crop="floor"), "tf"),
        _with_value_mode(Recipe("adm", size=256, resize=256, scaling="adm", filter="bicubic", crop="floor"), "tf"),
    )
}


def table_of(given: str | Mapping[str, Any]) -> dict[str, Any]:
    """A recipe's name or table as a table, with `_` for `-` in its keys. Raises UsageError for anything else."""
    if not isinstance(given, str | Mapping):
        raise UsageError(f"recipe must be a name or a table, not {given!r}.")
    return {"name": given} if isinstance(given, str) else {key.replace("-", "_"): given[key] for key in given}


def make_recipe(given: str | Mapping[str, Any]) -> Recipe:
    """A recipe from its name, or from a table of changes to the recipe that the table's `name` gives.

    For example, `make_recipe({"name": "timm", "size": 384})`. Raises UsageError for an unknown key or a wrong value.
    """
    changes = {key: _checked_value(key, value) for key, value in table_of(given).items()}
    name = changes.pop("name", "paddle")
    recipe, crop_pct = _named(name)
    if "values" in changes or changes.get("dtype") == "uint8":
        recipe = _with_value_mode(recipe, changes.get("values", "none"))
    if "crop_pct" in changes and ("resize" in changes or not 0.1 <= changes["crop_pct"] <= 1):
        raise UsageError("The recipe's crop_pct must lie between 0.1 and 1, and takes the place of resize.")
    if "resize" not in changes and changes.keys() & {"size", "crop_pct"}:
        # Capped so that the division cannot overflow. `check_recipe` still refuses the size.
        size = min(changes.get("size", recipe.size), _MAX_SIDE + 1)
        changes["resize"] = math.floor(size / changes.pop("crop_pct", crop_pct))
    recipe = replace(recipe, **changes)
    check_recipe(recipe)
    return recipe


def _named(name: str) -> tuple[Recipe, float]:
    """The recipe with this name, and the `crop_pct` that it has when only its size is changed."""
    if name.startswith(timm_models.PREFIX):
        keys = timm_models.recipe_keys(name.removeprefix(timm_models.PREFIX))
        crop_pct = keys.pop("crop_pct")
        return replace(RECIPES["timm"], **keys, resize=math.floor(keys["size"] / crop_pct)), crop_pct
    if name not in RECIPES:
        raise UsageError(f"There is no recipe named {name!r}. Choose from {', '.join(RECIPES)} and timm:MODEL.")
    return RECIPES[name], 1.0 if name == "adm" else _DEFAULT_CROP_PCT


def check_recipe(recipe: Recipe) -> None:
    """Raises UsageError unless every field is in range, and the fields agree with each other."""
    for key, choices in _CHOICES.items():
        if getattr(recipe, key) not in choices:
            raise UsageError(f"The recipe's {key} must be one of {', '.join(choices)}.")
    if not (0 < recipe.size <= _MAX_SIDE and 0 < recipe.resize <= 2 * _MAX_SIDE):
        raise UsageError(f"The recipe's size must be 1 to {_MAX_SIDE}, and resize 1 to {2 * _MAX_SIDE}.")
    if recipe.scaling != "none" and recipe.resize < recipe.size:
        raise UsageError(
            f"The recipe's resize ({recipe.resize}) must not be less than size ({recipe.size}). "
            "Raise it, or pass --crop-pct in its place."
        )
    if recipe.scaling == "adm" and (recipe.filter not in KERNEL_FILTERS or recipe.to_rgb != "before"):
        raise UsageError(
            f"The recipe's scaling adm needs to_rgb before, and one of the filters {', '.join(KERNEL_FILTERS)}."
        )
    numbers = (*recipe.mean, *recipe.std)
    if (len(recipe.mean), len(recipe.std)) != (3, 3) or not all(abs(number) < 1e4 for number in numbers):
        raise UsageError("The recipe's mean and std must each be three numbers, for R, G and B.")
    if min(recipe.std) < 0.004:  # Less would overflow float16.
        raise UsageError("The recipe's std must be at least 0.004.")
    if recipe.values in ("paddle", "torch") and max(recipe.mean) > 1:
        raise UsageError(
            f"The recipe's value mode {recipe.values} divides pixels by 255 first, so mean must be at most 1. "
            'For a mean on the scale of 0 to 255, set values = "none".'
        )
    if recipe.dtype == "uint8" and recipe != _with_value_mode(recipe, "none"):
        raise UsageError("The recipe's dtype uint8 holds plain pixels: leave out values, mean and std.")


def _checked_value(key: str, value: Any) -> Any:
    kinds = {**get_type_hints(Recipe), "crop_pct": float}
    if key not in kinds:
        raise UsageError(f"The recipe has no key {key!r}. Its keys are {', '.join(kinds)}.")
    try:
        value = serial.from_plain(kinds[key], value)
    except ValueError as error:
        expected = "a list of numbers" if key in ("mean", "std") else kinds[key].__name__
        raise UsageError(f"The recipe's {key}: expected {expected}, found {value!r:.60}.") from error
    if key in _CHOICES and value not in _CHOICES[key]:
        raise UsageError(f"The recipe's {key} must be one of {', '.join(_CHOICES[key])}, not {value!r}.")
    return value
