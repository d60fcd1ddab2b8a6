"""Counting what happened to a task's images, and the sentences that the summary makes of all tasks' counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from beam_pipeline.base.wording import counted, shorten
from beam_pipeline.config.settings import Settings
from beam_pipeline.conversion.image import ConvertedImage, needs_of
from beam_pipeline.imaging.orientation import UPRIGHT
from beam_pipeline.imaging.recipes import OPENCV_FILTER
from beam_pipeline.imaging.values import PixelTotals


@dataclass
class Tally:
    """The counts of one task. It grows while the task runs, and is then stored in the receipt."""

    totals: PixelTotals = field(default_factory=PixelTotals)
    # The names of the images that are stored as a new JPEG, for another reason than --shrink.
    reencoded: list[str] = field(default_factory=list)
    shrunk: int = 0
    # The number of images whose EXIF asks for them to be turned, and the name of the first.
    to_turn: int = 0
    first_to_turn: str = ""
    boxes: int = 0
    images_with_boxes: int = 0
    boxes_without_area: int = 0

    def add_image(self, name: str, image: ConvertedImage) -> None:
        if image.totals.count:
            self.totals += image.totals
        if image.reencoded:
            self.reencoded.append(name)
        self.shrunk += image.shrunk
        if image.orientation != UPRIGHT:
            self.to_turn += 1
            self.first_to_turn = self.first_to_turn or name

    def add_boxes(self, *, kept: int, without_area: int) -> None:
        """Counts one image's boxes."""
        self.boxes += kept
        self.images_with_boxes += bool(kept)
        self.boxes_without_area += without_area


def notes(settings: Settings, tallies: Sequence[Tally], *, has_boxes: bool) -> Iterator[str]:
    """Sentences for the manifest and the summary."""
    yield from _on_exif(settings, [tally for tally in tallies if tally.to_turn])
    if not needs_of(settings).file:
        return
    if settings.shrink:
        images = counted(sum(tally.shrunk for tally in tallies), "image")
        yield f"Shrank {images} to a short side of {settings.shrink:,}, at quality {settings.jpeg_quality}."
    if has_boxes:
        boxes = counted(sum(tally.boxes for tally in tallies), "box")
        yield f"Stored {boxes}, on {counted(sum(tally.images_with_boxes for tally in tallies), 'image')}."
    if without_area := sum(tally.boxes_without_area for tally in tallies):
        yield f"Left out {counted(without_area, 'box')} with no area inside the image."


def _on_exif(settings: Settings, tallies: Sequence[Tally]) -> Iterator[str]:
    """A sentence on the images whose EXIF asks for them to be turned, given the tallies that have any."""
    if not tallies:
        return
    count = sum(tally.to_turn for tally in tallies)
    images = f"{counted(count, 'image')} ({shorten(tallies[0].first_to_turn)}{', ...' if count > 1 else ''})"
    if settings.exif == "apply":
        yield f"Turned {images} as EXIF asks, by --exif apply."
    elif settings.recipe.filter == OPENCV_FILTER and needs_of(settings).crop:
        yield (
            f"Note: EXIF asks to turn {images}, which only this recipe's OpenCV heeds. "
            "Pass --exif apply to have every output upright."
        )
    else:
        yield f"Note: EXIF asks to turn {images}, and was ignored. Pass --exif apply to have every output upright."
