"""--expect-images and --expect-classes, which tell a whole download from part of one."""

from beam_pipeline.base.wording import counted, examples
from beam_pipeline.config.settings import Settings
from beam_pipeline.errors import DataError
from beam_pipeline.storage import urls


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
