"""--model: compares labels with a pretrained classifier: a sample for the numbering, and all images for suspects."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from math import comb

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from beam_pipeline.audit import model_classes, stored_images
from beam_pipeline.audit.classifier import CLASS_COUNT, Classifier
from beam_pipeline.audit.listing import Listing
from beam_pipeline.audit.model_classes import AS_BUILT, ModelClasses, NotComparable, Numbering
from beam_pipeline.audit.results import Agreement, Audit, Suspect
from beam_pipeline.audit.stored_images import Stretch
from beam_pipeline.base.concurrency import batched, ordered_map
from beam_pipeline.base.progress import Progress
from beam_pipeline.base.wording import examples
from beam_pipeline.dataset.splits import Split

_SAMPLE_SIZE = 256

_BATCH_SIZE = 16
# Blocks are read from their start, so a sample takes at most every 16th image, and reads at most 4,096.
_MAX_STRIDE = 16
# Right labels agree on 70% or more, and a wrong numbering on 2% or less. A few lucky guesses prove nothing.
_MIN_SHARE, _MIN_AGREEING, _MIN_LEAD = 0.25, 4, 3
_MIN_PAIRS = 8

_OnProgress = Callable[[Progress], None]


def check(
    audit: Audit, listing: Listing, model: Classifier, known: ModelClasses, suspects: int, on_progress: _OnProgress
) -> Audit:
    """Returns the audit with a check of each labelled split's numbering against the model.

    In the splits whose labels fit, it also finds the `suspects` examples with the least likely labels.
    """
    agreements, not_checked = [], []
    right: dict[int, Numbering] = {}
    for number, split in enumerate(listing.splits):
        if not split.manifest.has_one_label:
            continue
        try:
            numberings = model_classes.candidates(split.manifest, known)
        except NotComparable as reason:
            not_checked.append(f"The labels of {split.manifest.split}: it {reason}.")
            continue
        labels = listing.labels_of(number)
        sample = _classify(model, split, on_progress, sample=True)
        guesses = [(int(labels[at]), int(row.argmax())) for at, row in sample]
        agreement = _judge(split.manifest.split, guesses, numberings)
        if agreement.verdict == "right":
            right[number] = numberings[0]
            agreement = _with_model_indexes(agreement, split.manifest.class_count, numberings[0], model)
        elif agreement.verdict == "unclear":
            not_checked.append(_why_unclear(split, guesses, known, model))
        agreements.append(agreement)
    if suspects:
        every = (x for at, numbering in right.items() for x in _scored(listing, at, numbering, model, on_progress))
        found = (
            Suspect(listing.example(number), probability, known.name(guess))
            for probability, number, guess in heapq.nsmallest(suspects, every)
        )
        audit = replace(audit, suspects=tuple(found))
        if left := [item.split for item in agreements if item.verdict in ("wrong", "unclear")]:
            not_checked.append(f"Suspects in {', '.join(left)}: the model disagrees with most labels there.")
    elif right:
        not_checked.append("Single wrong labels. --suspects N has the model go through all images.")
    not_checked += audit.not_checked
    return replace(audit, model=model.name, agreements=tuple(agreements), not_checked=tuple(not_checked))


def _judge(split: str, guesses: Sequence[tuple[int, int]], numberings: Sequence[Numbering]) -> Agreement:
    """Finds the numbering that fits these pairs of a label and the model's guess.

    Wrong preprocessing disagrees with every numbering, so the labels are blamed only if another one fits.
    """
    hits = {item.name: sum(item.index_of(label) == guess for label, guess in guesses) for item in numberings}
    shares = {name: count / len(guesses) for name, count in hits.items()}
    best = max(numberings, key=lambda item: hits[item.name])
    fits = shares[best.name] >= _MIN_SHARE and hits[best.name] >= min(_MIN_AGREEING, len(guesses))
    if fits and best.name == AS_BUILT:
        return Agreement(split, len(guesses), "right", shares)
    if fits and hits[best.name] >= max(_MIN_AGREEING, _MIN_LEAD * hits[AS_BUILT]):
        return Agreement(split, len(guesses), "wrong", shares, best.name, best.flags)
    return Agreement(split, len(guesses), "unclear", shares)


def _with_model_indexes(agreement: Agreement, class_count: int, as_built: Numbering, model: Classifier) -> Agreement:
    """For labels that fit the pictures: adds the model's indexes, if its `argmax` is not the label."""
    among_1000 = (as_built.index_of(label) for label in range(class_count))
    indexes = tuple(None if index is None else index + model.first_index for index in among_1000)
    offsets = {index - label for label, index in enumerate(indexes) if index is not None}
    if offsets == {0}:
        return agreement
    return replace(agreement, verdict="right" if offsets == {model.first_index} else "own", model_indexes=indexes)


def _why_unclear(split: Split, guesses: Sequence[tuple[int, int]], known: ModelClasses, model: Classifier) -> str:
    start = f"The labels of {split.manifest.split}: no numbering that was tried fits the model's guesses."
    map_advice = "pass --classes with the devkit, its meta.mat or map_clsloc.txt"
    if known.of_devkit_id is None and model_classes.has_imagenets_count(split.manifest) and _are_consistent(guesses):
        return (
            f"{start} Yet images with one label get one guess, so the classes are in another order. That is most often "
            f"the devkit's, which building with {model_classes.DEVKIT_FLAGS} mends. To be sure, {map_advice}."
        )
    devkit = f" To try devkit ids too, {map_advice}." if known.of_devkit_id is None else ""
    if not split.manifest.classes and split.manifest.class_count < CLASS_COUNT and _are_consistent(guesses):
        usual = {label: guess for (label, guess), _ in reversed(Counter(guesses).most_common())}
        pairs = examples(f"{usual[label] + model.first_index} for label {label}" for label in sorted(usual))
        return (
            f"{start} Yet images with one label get one guess, as in a subset that is numbered from 0: the model's "
            f"usual guesses ({pairs}) are its own indexes.{devkit}"
        )
    return f"{start} The model may want other --model-values, or the classes may not be ImageNet's.{devkit}"


def _are_consistent(guesses: Sequence[tuple[int, int]]) -> bool:
    """Whether two images with the same label get the same guess, far more often than any two do."""
    same_label, same_guess, same_both = (
        sum(comb(count, 2) for count in Counter(items).values())
        for items in ((label for label, _ in guesses), (guess for _, guess in guesses), guesses)
    )
    if same_label < _MIN_PAIRS:
        return False
    return same_both / same_label >= max(_MIN_SHARE, _MIN_LEAD * same_guess / comb(len(guesses), 2))


def _scored(
    listing: Listing, split_number: int, numbering: Numbering, model: Classifier, on_progress: _OnProgress
) -> Iterator[tuple[float, int, int]]:
    """For each example whose class the model has: the probability of its label, its number, and the model's guess."""
    start = listing.starts[split_number]
    for position, row in _classify(model, listing.splits[split_number], on_progress, sample=False):
        if (index := numbering.index_of(int(listing.labels[start + position]))) is not None:
            yield float(row[index]), start + position, int(row.argmax())


def _sample(stretches: Sequence[Stretch]) -> list[tuple[Stretch, range]]:
    """Picks up to `_SAMPLE_SIZE` images from all over the split, as offsets within each stretch."""
    ends = np.cumsum([stretch.count for stretch in stretches])
    size = min(_SAMPLE_SIZE, ends[-1])
    wanted = Counter(np.searchsorted(ends, np.arange(size) * ends[-1] // size, side="right").tolist())
    strides = {at: min(_MAX_STRIDE, stretches[at].count // count) for at, count in wanted.items()}
    return [(stretches[at], range(0, count * strides[at], strides[at])) for at, count in wanted.items()]


def _classify(
    model: Classifier, split: Split, on_progress: _OnProgress, *, sample: bool
) -> Iterator[tuple[int, NDArray[np.float64]]]:
    """Yields the position of each image, or of each in a `sample`, and the model's probability for each class."""
    view = stored_images.views_of(split.manifest, by_bytes=False)[0]
    stretches = list(stored_images.stretches_of(split, view.format, max_images=1))
    chosen = _sample(stretches) if sample else [(stretch, range(stretch.count)) for stretch in stretches]
    total, done = sum(len(offsets) for _, offsets in chosen), 0
    min_side = round(model.side / model.crop)

    def decoded(item: tuple[int, Stretch, bytes]) -> tuple[int, Image.Image]:
        return item[0], stored_images.picture_of(item[1], item[2], min_side)

    for batch in batched(ordered_map(decoded, _read(chosen), width=_BATCH_SIZE), _BATCH_SIZE):
        rows = model.probabilities([image for _, image in batch], are_cropped=view.is_cropped)
        yield from zip((position for position, _ in batch), rows, strict=True)
        done += len(batch)
        on_progress(Progress("classifying", done, total))


def _read(chosen: Iterable[tuple[Stretch, range]]) -> Iterator[tuple[int, Stretch, bytes]]:
    for stretch, offsets in chosen:
        # A block's checksum is checked only when the reader passes its last image.
        stop = None if len(offsets) == stretch.count else offsets[-1] + 1
        for at, data in enumerate(islice(stored_images.read(stretch), 0, stop, offsets.step)):
            yield stretch.blocks[0].first + offsets[at], stretch, data
