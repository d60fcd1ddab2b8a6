"""Describing a TIFF that is not a grey or colour picture, such as one with a satellite's bands."""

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


class Bands(NamedTuple):
    """What a TIFF stores for each pixel."""

    number: int
    # The type of the values, such as "16-bit integers".
    values: str
    # Whether they are the channels of a grey or colour picture.
    are_channels: bool

    def error(self) -> UnsupportedImage:
        """The error that refuses the file, with a command to convert it."""
        chosen = "-b 1 -b 2 -b 3" if self.number >= 3 else "-b 1"
        return UnsupportedImage(
            f"it is a TIFF with {counted(self.number, 'band')} of {self.values}, which is not decoded: make an 8-bit "
            f"grey or colour picture of it, as with `gdal_translate {chosen} -scale -ot Byte FILE NAME.png`"
        )


def bands_of(data: bytes) -> Bands | None:
    """The bands of a TIFF. None for another file, or if the header is damaged."""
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
    return Bands(number, values, number <= (1 + has_alpha if is_grey else _MAX_CHANNELS))
