"""A picture as a person sees it: upright, and with its transparent parts on a background.

ImageNet's own files are the exception. Published results come from loaders that ignore EXIF and drop transparency.
"""

import re
from dataclasses import dataclass, replace
from functools import cache

from PIL import Image, ImageChops

from beam_pipeline.errors import BadImage, UnsupportedImage
from beam_pipeline.imaging import orientation
from beam_pipeline.imaging.decode import Decoded, array_of

# Wnids end below n16000000, so a date, as in n20240612_1.jpg, does not match.
_IMAGENET_NAME = re.compile(r"ILSVRC20\d\d_|n(?:0\d|1[0-5])\d{6}_", re.ASCII)
# Lossy compression leaves white strokes a little off white.
_MAX_UNSEEN_DIFFERENCE = 3


@dataclass(frozen=True)
class Treatment:
    """What --exif and --background mean for one image."""

    applies_exif: bool
    # A colour that Pillow knows, or None to drop transparency.
    background: str | None


def treatment_of(name: str, exif: str | None = None, background: str | None = None) -> Treatment:
    """The treatment of the file with this name. An explicit `exif` or `background` also applies to ImageNet's files."""
    return _treatment(bool(_IMAGENET_NAME.match(name, name.rfind("/") + 1)), exif, background)


@cache
def _treatment(is_imagenet: bool, exif: str | None, background: str | None) -> Treatment:
    exif = exif or ("ignore" if is_imagenet else "apply")
    background = background or ("drop" if is_imagenet else "white")
    return Treatment(exif == "apply", None if background == "drop" else background)


def treated(decoded: Decoded, treatment: Treatment) -> Decoded:
    """The image laid on the background and turned, as far as `treatment` asks. Raises BadImage if that hides it."""
    if treatment.background and decoded.alpha:
        decoded = _on_background(decoded, decoded.alpha, treatment.background)
    return upright(decoded) if treatment.applies_exif else decoded


def upright(decoded: Decoded) -> Decoded:
    """The image with its pixels turned according to its orientation."""
    if decoded.orientation == orientation.UPRIGHT:
        return decoded
    image = orientation.turn(decoded.to_pillow(), decoded.orientation)
    turned = replace(decoded, width=image.width, height=image.height, plain_channels=0)
    return replace(turned, pixels=array_of(image)) if decoded.image is None else replace(turned, image=image)


def _on_background(decoded: Decoded, alpha: Image.Image, colour: str) -> Decoded:
    background = Image.new("RGB", alpha.size, colour)
    image = Image.composite(decoded.to_pillow().convert("RGB"), background, alpha)
    if ImageChops.difference(image, background).point(lambda x: x > _MAX_UNSEEN_DIFFERENCE).getbbox() is None:
        if not alpha.getbbox():
            raise BadImage("it is wholly transparent, so nothing of it shows on any --background")
        other = "gray" if colour != "#808080" else "white"  # Grey shows both black and white strokes.
        raise UnsupportedImage(f"nothing of it shows on a {colour} background: pass --background {other}")
    return replace(decoded, pixels=array_of(image), image=None, alpha=None, plain_channels=0)
