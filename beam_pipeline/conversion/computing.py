"""--compute: calls the user's model for one batch of tensors, and checks the arrays that it returns."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.base.serial import digest
from beam_pipeline.base.wording import listed
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset.manifest import Column
from beam_pipeline.errors import DataError
from beam_pipeline.user_code import devices, step
from beam_pipeline.user_code.failures import blaming

_DTYPES = ("bool", "uint8", "uint16", "uint32", "int8", "int16", "int32", "int64", "float16", "float32", "float64")

# This process's model, by its step and arguments. There is one at most, since it may fill the GPU.
_models: dict[str, Callable[[NDArray[Any]], Any]] = {}
# The model takes one batch at a time. Other tasks decode meanwhile.
_one_at_a_time = threading.Lock()


def arrays_of(settings: Settings, names: Sequence[str], tensors: NDArray[np.uint8]) -> dict[str, NDArray[Any]]:
    """The model's arrays for the images with these names. `tensors` has a row of bytes for each.

    Raises DataError if the model fails, or returns anything but numbers with a row per image.
    """
    assert settings.compute
    recipe, images = settings.recipe, _described(names)
    batch = tensors.view(recipe.dtype).reshape(-1, *recipe.shape).copy()  # The model may write to it.
    with _one_at_a_time:
        model = _model(settings)
        with blaming(f"--compute {settings.compute.name} failed on {images}. Finished work is kept."):
            result = model(batch)
        if not (isinstance(result, Mapping) and result):
            raise DataError(
                f'--compute returned a {type(result).__name__} for {images}. Return a dict, as in {{"embedding": x}}.'
            )
        # Copied before the next call, since a model may use its memory again.
        with blaming(f"--compute returned something other than NumPy arrays for {images}."):
            arrays = {key: np.asarray(value).copy() for key, value in result.items()}
    for key, array in arrays.items():
        _check_array(names, key, array)
    return arrays


def column_of(key: str, array: NDArray[Any]) -> Column:
    """The column that holds the rows of such an array."""
    return Column(key, "float" if array.dtype.kind == "f" else "int", dtype=array.dtype.name, shape=array.shape[1:])


def check_columns(names: Sequence[str], arrays: Mapping[str, NDArray[Any]], columns: Sequence[Column]) -> None:
    """Raises DataError unless a batch's arrays have the keys, types and shapes of the split's."""
    found = [column_of(*item) for item in arrays.items()]
    if set(found) != set(columns):
        raise DataError(
            f"--compute gave {listed([x.described for x in found])} for {_described(names)}, and for other images "
            f"{listed([x.described for x in columns])}. Return the same keys, types and shapes for all, with the "
            "images on the first axis."
        )


def forget_model() -> None:
    """Frees this process's model, once a build has ended."""
    _models.clear()


def _model(settings: Settings) -> Callable[[NDArray[Any]], Any]:
    assert settings.compute
    key = digest((settings.compute.token, settings.compute_arg))
    if key not in _models:
        forget_model()
        device = devices.own_device()
        with blaming(f"--compute {settings.compute.name} failed to start on the device {device}."):
            _models[key] = step.load(settings.compute)(device, **settings.compute_arg)
    return _models[key]


def _check_array(names: Sequence[str], key: str, array: NDArray[Any]) -> None:
    if array.shape[:1] != (len(names),) or not array.size:
        raise DataError(
            f"--compute gave `{key}` the shape {array.shape} for {_described(names)}. Return a row for each image, "
            f"so that the shape starts with {len(names)}, also if that is 1."
        )
    if array.dtype.name not in _DTYPES:
        raise DataError(
            f"--compute gave `{key}` the type {array.dtype} for {_described(names)}. "
            f"Return one of {', '.join(_DTYPES)}."
        )
    if array.dtype.kind == "f" and (rows := ~np.isfinite(array).reshape(len(names), -1).all(axis=1)).any():
        raise DataError(
            f"--compute gave a NaN or an infinity in `{key}` for {names[int(rows.argmax())]}. Correct the model, or "
            "leave the image out with --exclude."
        )


def _described(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"the {len(names)} images from {names[0]} to {names[-1]}"
