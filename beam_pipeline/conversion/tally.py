"""Counts what happened to a task's images, and words the totals for the summary."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from beam_pipeline.base.wording import counted, shorten
from beam_pipeline.config.settings import Settings
from beam_pipeline.conversion.image import ConvertedImage, Event, needs_of
from beam_pipeline.imaging.recipes import OPENCV_FILTER
from beam_pipeline.imaging.values import PixelTotals


@dataclass
class Tally:
    """The counts of one task. It grows while the task runs, and is then stored in the receipt."""

    totals: PixelTotals = field(default_factory=PixelTotals)
    # The names of the images that are stored as a new JPEG, for another reason than --shrink.
    reencoded: list[str] = field(default_factory=list)
    # For each `Event`: the number of images that had it, and the name of the first.
    counts: dict[str, int] = field(default_factory=dict)
    first: dict[str, str] = field(default_factory=dict)
    boxes: int = 0
    images_with_boxes: int = 0
    boxes_without_area: int = 0
    # The one that the model of --compute ran on.
    device: str = ""

    def add_image(self, name: str, image: ConvertedImage) -> None:
        if image.totals:
            self.totals += image.totals
        if "reencoded" in image.events:
            self.reencoded.append(name)
        for event in sorted(image.events):
            self.counts[event] = self.counts.get(event, 0) + 1
            self.first.setdefault(event, name)

    def add_boxes(self, *, kept: int, without_area: int) -> None:
        """Counts one image's boxes."""
        self.boxes += kept
        self.images_with_boxes += bool(kept)
        self.boxes_without_area += without_area


def notes(settings: Settings, tallies: Sequence[Tally], *, has_boxes: bool) -> Iterator[str]:
    """Yields sentences for the manifest and the summary, from all tasks' counts."""
    for event, sentence in _sentences(settings).items():
        if count := _count(event, tallies):
            first = next(tally.first[event] for tally in tallies if event in tally.first)
            yield sentence.format(f"{counted(count, 'image')} ({shorten(first)}{', ...' if count > 1 else ''})")
    if not needs_of(settings).file:
        return
    if settings.shrink:
        images = counted(_count("shrunk", tallies), "image")
        yield f"Shrank {images} to a short side of {settings.shrink:,}, at quality {settings.jpeg_quality}."
    if has_boxes:
        boxes = counted(sum(tally.boxes for tally in tallies), "box")
        yield f"Stored {boxes}, on {counted(sum(tally.images_with_boxes for tally in tallies), 'image')}."
    if without_area := sum(tally.boxes_without_area for tally in tallies):
        yield f"Left out {counted(without_area, 'box')} with no area inside the image."


def _count(event: Event, tallies: Sequence[Tally]) -> int:
    return sum(tally.counts.get(event, 0) for tally in tallies)


def _sentences(settings: Settings) -> dict[Event, str]:
    """The sentence for each event. The images that had it go in place of the braces."""
    is_opencv = settings.recipe.filter == OPENCV_FILTER and needs_of(settings).crop
    heeded = "which only this recipe's OpenCV heeds" if is_opencv else "and was ignored"
    return {
        "turned": "Turned {} as EXIF asks, by --exif apply.",
        "not turned": f"Note: EXIF asks to turn {{}}, {heeded}. Pass --exif apply to have every output upright.",
        "location": "Removed the GPS location from {}, by --exif apply.",
        "on background": f"Laid {{}} with transparent parts on --background {settings.background or 'white'}.",
        "changed": "--map changed the pixels of {}.",
        "gzip": "Unpacked {} from a gzip wrapper.",
        "flaw": "Dropped metadata that readers fail on from {}.",
    }
