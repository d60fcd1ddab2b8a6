"""Saying what a TIFF holds that is no grey or colour picture, such as a satellite's bands."""

import io
import struct
from typing import NamedTuple

from PIL import TiffImagePlugin as tags

from beam_pipeline.base.wording import counted
from beam_pipeline.errors import UnsupportedImage

_NUMBERS = {1: "integers", 2: "signed integers", 3: "floats"}
_GREY = (0, 1)
_ALPHA = ((1,), (2,))
# Pillow logs an error of its own for more.
_MAX_CHANNELS = 6


class _Bands(NamedTuple):
    number: int
    # Of each value, such as "16-bit integers".
    values: str
    are_channels: bool


def refuse_bands(data: bytes) -> None:
    """Raises UnsupportedImage for a TIFF whose bands are not a picture's channels: Pillow may read the first alone."""
    if (bands := _bands_of(data)) and not bands.are_channels:
        raise _error(bands)


def unsupported(data: bytes) -> UnsupportedImage | None:
    """The error for a file that Pillow does not open, if that is a TIFF with a sound header."""
    bands = _bands_of(data)
    return _error(bands) if bands else None


def _bands_of(data: bytes) -> _Bands | None:
    if not data.startswith(tuple(tags.PREFIXES)):
        return None
    try:
        header = tags.ImageFileDirectory_v2(data[: 16 if data[2] == ord("+") else 8])
        file = io.BytesIO(data)
        file.seek(header.next)
        header.load(file)
        number = int(header.get(tags.SAMPLESPERPIXEL, 1))
        kind = _NUMBERS.get(header.get(tags.SAMPLEFORMAT, (1,))[0], "numbers")
        values = f"{int(header[tags.BITSPERSAMPLE][0])}-bit {kind}"
        is_grey = header.get(tags.PHOTOMETRIC_INTERPRETATION) in _GREY
        has_alpha = header.get(tags.EXTRASAMPLES) in _ALPHA
    except (struct.error, ValueError, TypeError, LookupError, OverflowError):  # The decoder reports the damage.
        return None
    return _Bands(number, values, number <= (1 + has_alpha if is_grey else _MAX_CHANNELS))


def _error(bands: _Bands) -> UnsupportedImage:
    chosen = "-b 1 -b 2 -b 3" if bands.number >= 3 else "-b 1"
    return UnsupportedImage(
        f"it is a TIFF with {counted(bands.number, 'band')} of {bands.values}, which is not decoded: make an 8-bit "
        f"grey or colour picture of it, as with `gdal_translate {chosen} -scale -ot Byte FILE NAME.png`"
    )
