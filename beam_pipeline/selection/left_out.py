"""What the source lacks, and what does not become an example: an error, a row in the rejects file, or a note."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress

import numpy as np

from beam_pipeline.base import split_names
from beam_pipeline.base.texts import Mask, Numbers
from beam_pipeline.base.wording import counted, examples, shorten
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset.index import Reject
from beam_pipeline.errors import DataError
from beam_pipeline.imaging import lookalikes
from beam_pipeline.labels.candidate import Absent
from beam_pipeline.labels.images import Images
from beam_pipeline.labels.labelling import Labelling
from beam_pipeline.sources import names
from beam_pipeline.storage import urls


def missing_images(settings: Settings, missing: Sequence[Absent]) -> list[Reject]:
    """Rejects for listed names that no member has. Raises `DataError` instead, unless they may be skipped."""
    if missing and settings.on_missing_image == "fail":
        name, place, _ = missing[0]
        more = [other.name for other in missing[1:]]
        verb = "is" if len(more) == 1 else "are"
        others = f" ({len(more):,} more {verb} missing: {examples(more)})" if more else ""
        raise DataError(
            f"{place}: no image in {examples(map(urls.base_name, settings.input))} is named {shorten(name)}{others}. "
            f"Pass --on-missing-image skip to leave {'them' if more else 'it'} out."
        )
    return [
        Reject(name, "missing-image", f"listed at {_without_folder(place)}, but not in the source")
        for name, place, _ in missing
    ]


def _without_folder(place: str) -> str:
    """`line 3` for `/data/val.txt, line 3`. The rejects file must not depend on where the list was stored."""
    return place.rpartition(", ")[2]


def unlabelled_images(images: Images, labelled: Labelling) -> list[Reject]:
    """Rejects for images without a label. Raises `DataError` instead, unless they may be skipped."""
    unlabelled = sorted(images.names[number] for number in labelled.unlabelled)
    total = len(unlabelled) + len(labelled.members)
    if unlabelled and images.settings.on_unlabelled == "fail":
        raise DataError(
            f"{counted(len(unlabelled), 'image')} of {total:,} {'has' if len(unlabelled) == 1 else 'have'} no "
            f"label: {examples(unlabelled)} (labels: {labelled.description}). "
            + (labelled.advice or "Pass --on-unlabelled skip to leave them out, or choose the images with --include.")
        )
    return [Reject(name, "unlabelled", "it has no label") for name in unlabelled]


def unreadable_pictures(images: Images, labelled: Labelling) -> tuple[list[Reject], Sequence[str]]:
    """Rejects for the pictures that would be samples if they could be decoded, and notes on other such files."""
    settings = images.settings
    unused = images.included & ~images.is_taken & ~images.mask(labelled.members)
    visible = (name for name in images.names.at(np.flatnonzero(unused)) if not names.is_hidden(name))
    found = lookalikes.passed_over(visible, images.names, listed=labelled.is_listed or bool(settings.select))
    if found.bad and settings.on_bad_image == "fail":
        name, cause = next(iter(found.bad.items()))
        place = images.catalogue.member(images.names.index(name)).place
        raise DataError(f"{place}: {cause}. Or pass --on-bad-image skip to leave such images out.")
    return [Reject(name, "bad-image", cause) for name, cause in found.bad.items()], found.notes


def broken_images(images: Images, members: Numbers) -> tuple[Mask, list[Reject]]:
    """Which of these members the listing found unreadable or too large. Raises `DataError` if that is fatal."""
    catalogue, largest = images.catalogue, images.settings.limits.max_member_bytes
    is_broken = (catalogue.has("problem") | (catalogue.table["length"].to_numpy() > largest))[members]
    rejects = []
    for member in catalogue.members(members[is_broken]):
        cause = member.problem or f"it has {member.length:,} bytes, more than --max-member-bytes ({largest:,})"
        if images.settings.on_bad_image == "fail":
            raise DataError(f"{member.place}: {cause}. Pass --on-bad-image skip to leave such images out.")
        rejects.append(Reject(member.name, "bad-image", cause))
    return is_broken, rejects


def notes(images: Images, labelled: Numbers, members: Numbers, elsewhere: Mapping[str, int]) -> Iterator[str]:
    """Sentences on the members that are not converted, and a warning if the split mixes folders of others."""
    is_image, has_no_label = images.catalogue.is_image, ~images.mask(labelled)
    others = list(images.names.at(np.flatnonzero(~is_image & has_no_label)))
    untaken = images.names.at(np.flatnonzero(is_image & images.included & ~images.is_taken & has_no_label))
    hidden_names = list(filter(names.is_hidden, untaken))
    counts = {
        "outside --include or this split": int((is_image & ~images.included & ~_in_other_splits(images)).sum()),
        f"in hidden folders ({examples(hidden_names)})": len(hidden_names),
        **elsewhere,
    }
    unused_images = {f"{counted(count, 'image')} {why}": count for why, count in counts.items()}
    unused_files = {
        f"{counted(len(others), 'other file')} ({examples(others)})": len(others),
        counted(images.catalogue.junk, "macOS file"): images.catalogue.junk,
    }
    # The files have their own sentence. It is the same for all splits of a source, so the summary shows it once.
    for unused in (unused_images, unused_files):
        if any(unused.values()):
            yield f"Not converted: {'; '.join(compress(unused, unused.values()))}."
    folders = images.folders_of(images.mask(members))
    splits = sorted({part for folder in folders for part in folder.split("/") if split_names.is_split(part)})
    if len(splits) > 1 and not split_names.is_split(images.settings.split_in_source):  # Those never mix unasked.
        yield f"Note: this split mixes the folders {' and '.join(splits)}. --split or --include picks one."
    yield from _on_unused_folders(images)


def _in_other_splits(images: Images) -> Mask:
    """The members in the split folders that this build takes. The split that takes one accounts for it."""
    settings = images.settings
    if not settings.is_from_split_folders:
        return images.mask(())
    taken = {split_names.split_of(name) for name in settings.siblings if name not in settings.holdout}
    is_taken = [images.split_of.get(folder, "") in taken for folder in images.catalogue.folders.dictionary.to_pylist()]
    return np.array(is_taken, bool)[images.catalogue.folders.indices.to_numpy()]


def _on_unused_folders(images: Images) -> Iterator[str]:
    """A warning on the folders that no split takes from a source with split folders. Only one split gives it."""
    settings = images.settings
    sources = [name for name in settings.siblings or (settings.split,) if name not in settings.holdout]
    if sources[:1] == [settings.split] and images.split_of:
        taken = set(map(split_names.split_of, sources))
        folders = images.catalogue.folders.dictionary.to_pylist()
        sizes = np.bincount(
            images.catalogue.folders.indices.to_numpy()[images.everywhere], minlength=len(folders)
        ).tolist()
        pairs = zip(folders, sizes, strict=True)
        if unused := {x or "./": size for x, size in pairs if size and images.split_of.get(x, "") not in taken}:
            yield (
                f"Warning: this build takes none of the {counted(sum(unused.values()), 'image')} in "
                f"{examples(sorted(unused))}. Build those as another --split, with --include if need be."
            )


def check_counts(settings: Settings, images: int, classes: int) -> None:
    """Raises DataError unless the labelled images, before any are held out or cut, are as many as the options say."""
    counts = (
        ("--expect-images", "image", images, settings.expect_images),
        ("--expect-classes", "class", classes, settings.expect_classes),
    )
    wrong = {
        flag: f"{counted(found, noun)} in place of {wanted:,}"
        for flag, noun, found, wanted in counts
        if wanted and found != wanted
    }
    if wrong:
        gives = ", and ".join(wrong.values())
        raise DataError(
            f"{examples(map(urls.display, settings.input))} gives {gives}. Check that it is the right download, and "
            f"whole. To take it as it is, pass {' '.join(f'{flag} 0' for flag in wrong)}."
        )
