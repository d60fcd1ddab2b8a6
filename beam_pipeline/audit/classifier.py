"""A pretrained ImageNet classifier, from an ONNX file or by its name in timm."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from beam_pipeline.base.wording import shorten
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.imaging.recipes import Recipe, make_recipe
from beam_pipeline.imaging.values import lookup_table

CLASS_COUNT = 1000

_USUAL_SIDE, _USUAL_CROP = 224, 0.875

Batch = NDArray[np.float32]


@dataclass(frozen=True)
class Classifier:
    """A model whose classes are ImageNet's 1,000, in the order of their wnids."""

    name: str
    # From a batch of images, with their channels first, to a score for each class.
    score: Callable[[Batch], NDArray[Any]]
    # How it wants its pixels normalised. Only the value mode, the mean and the standard deviation are used.
    values: Recipe
    side: int = _USUAL_SIDE
    # The size of its centre crop, as a share of an image's short side.
    crop: float = _USUAL_CROP
    # Its classes' wnids and names, if it knows them.
    classes: tuple[tuple[str, str], ...] = ()
    # Its own index for the first of the 1,000 classes: 1 if a background class comes before them.
    first_index: int = 0

    def probabilities(self, images: Sequence[Image.Image], *, are_cropped: bool) -> NDArray[np.float64]:
        """Returns a row for each image, with a column for each class. Images that `are_cropped` are not cropped again.

        Raises `DataError` if the model does not give 1,000 scores.
        """
        scores = np.asarray(self.score(np.stack([self._tensor(image, are_cropped) for image in images])), np.float64)
        scores = scores.reshape(len(images), -1)
        if scores.shape[1] not in (CLASS_COUNT, CLASS_COUNT + 1):
            raise DataError(
                f"--model {self.name} gives {scores.shape[1]:,} numbers for an image, and an ImageNet classifier gives "
                "1,000, or 1,001 with a background class. Choose another."
            )
        if not _are_probabilities(scores):  # It has no softmax of its own.
            scores = np.exp(scores - scores.max(axis=1, keepdims=True))
            scores /= scores.sum(axis=1, keepdims=True)
        return scores[:, -CLASS_COUNT:]

    def _tensor(self, image: Image.Image, is_cropped: bool) -> Batch:
        half = min(image.size) * (1 if is_cropped else self.crop) / 2
        x, y = image.width / 2, image.height / 2
        box = (x - half, y - half, x + half, y + half)
        pixels = np.asarray(image.convert("RGB").resize((self.side, self.side), Image.Resampling.BICUBIC, box))
        table = lookup_table(self.values)
        return np.stack([table[channel][pixels[..., channel]] for channel in self.values.channel_order])


def load(model: str, values: str | None) -> Classifier:
    """Loads what --model names. `values` is a recipe's value mode, in place of the model's usual one.

    Raises `UsageError` if the model or its library is missing, and `DataError` if the file is no usable classifier.
    """
    recipe = make_recipe({"name": "torchvision", "values": values or "torch"})
    if os.path.isfile(model):
        return _from_onnx(model, recipe)
    if model.lower().endswith(".onnx"):
        raise UsageError(f"--model {model} does not exist. It must be a file on this machine.")
    classifier = _from_timm(model, recipe)
    return replace(classifier, values=recipe) if values else classifier


def _from_onnx(path: str, values: Recipe) -> Classifier:
    try:
        import onnxruntime
    except ImportError as error:
        raise UsageError(f"--model {path} needs the `onnx` extra. Run: pip install onnxruntime") from error
    try:
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        (given,) = session.get_inputs()
        batch_size, *shape = (size if isinstance(size, int) else None for size in given.shape)
        _, middle, last = shape
    except Exception as error:  # onnxruntime's errors share no base class.
        raise DataError(
            f"--model {path} is not an ONNX model that takes one batch of images: {_cause(error)}"
        ) from error
    has_channels_last = last == 3
    side = middle or _USUAL_SIDE

    def outputs_for(batch: Batch) -> dict[int, NDArray[Any]]:
        """By its position, each output that has a row of numbers per image. Others, such as a dict, are left out."""
        arranged = np.ascontiguousarray(batch.transpose(0, 2, 3, 1)) if has_channels_last else batch
        step = batch_size or len(batch)
        # A model with a fixed batch size gets the last batch padded with repeats.
        parts = (np.resize(arranged[at : at + step], (step, *arranged.shape[1:])) for at in range(0, len(batch), step))
        try:
            results = [session.run(None, {given.name: part}) for part in parts]
        except Exception as error:
            raise DataError(f"--model {path} does not run on images of 32-bit floats: {_cause(error)}") from error
        return {
            position: np.concatenate([piece.reshape(step, piece.size // step) for piece in pieces])[: len(batch)]
            for position, pieces in enumerate(zip(*results, strict=True))
            if isinstance(pieces[0], np.ndarray) and pieces[0].dtype.kind in "fiu" and pieces[0].size % step == 0
        }

    trial = outputs_for(np.zeros((2, 3, side, side), np.float32))
    if not trial:
        raise DataError(f"--model {path} gives no array of scores. Choose another.")
    chosen = max(trial, key=lambda position: _likeness_to_scores(trial[position]))
    first_index = 1 if trial[chosen].shape[1] == CLASS_COUNT + 1 else 0
    return Classifier(path, lambda batch: outputs_for(batch)[chosen], values, side=side, first_index=first_index)


def _likeness_to_scores(output: NDArray[Any]) -> tuple[bool, ...]:
    """Ranks a model's outputs: a number for each class counts most, then floats, then a softmax.

    MLPerf's ResNet-50, for one, gives its ArgMax first and its softmax second.
    """
    return output.shape[1] in (CLASS_COUNT, CLASS_COUNT + 1), output.dtype.kind == "f", _are_probabilities(output)


def _are_probabilities(scores: NDArray[Any]) -> bool:
    return bool((scores >= 0).all() and np.allclose(scores.sum(axis=1), 1, atol=0.01))


def _from_timm(name: str, values: Recipe) -> Classifier:
    try:
        import timm
        import torch
    except ImportError as error:
        raise UsageError(
            f"--model {name} is no file, so it is taken for a name in timm. Pass an ONNX file, or pip install timm."
        ) from error
    try:
        model = timm.create_model(name.removeprefix("timm/"), pretrained=True).eval()
    except Exception as error:
        raise UsageError(f"timm cannot load --model {name}: {_cause(error)} Try resnet18.a1_in1k.") from error
    wanted, known = timm.data.resolve_model_data_config(model), timm.data.ImageNetInfo()

    def score(batch: Batch) -> NDArray[Any]:
        with torch.inference_mode():
            return model(torch.from_numpy(batch)).numpy()

    return Classifier(
        name,
        score,
        replace(values, mean=tuple(wanted["mean"]), std=tuple(wanted["std"])),
        side=wanted["input_size"][-1],
        crop=min(1, wanted["crop_pct"]),
        classes=tuple((wnid, known.label_name_to_description(wnid)) for wnid in known.label_names()),
    )


def _cause(error: Exception) -> str:
    return shorten(" ".join(str(error).split()), 300).rstrip(".") + "."
