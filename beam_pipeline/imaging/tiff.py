"""Saying what a TIFF holds that is no grey or colour picture, such as a satellite's bands."""

import io
import struct

from PIL import TiffImagePlugin as tags

from beam_pipeline.errors import UnsupportedImage

_NUMBERS = {1: "integers", 2: "signed integers", 3: "floats"}
_GREY = (0, 1)
_ALPHA = ((1,), (2,))


def refuse_bands(data: bytes) -> None:
    """Raises UnsupportedImage for a TIFF whose bands are not a picture's channels. Other data passes.

    Pillow takes most such files for no image at all, and reads only the first band of the others.
    """
    if not data.startswith(tuple(tags.PREFIXES)):
        return
    try:
        header = tags.ImageFileDirectory_v2(data[: 16 if data[2] == ord("+") else 8])
        file = io.BytesIO(data)
        file.seek(header.next)
        header.load(file)
        bands, bits = int(header.get(tags.SAMPLESPERPIXEL, 1)), int(header.get(tags.BITSPERSAMPLE, (1,))[0])
        number = header.get(tags.SAMPLEFORMAT, (1,))[0]
        is_grey = header.get(tags.PHOTOMETRIC_INTERPRETATION) in _GREY
        has_alpha = header.get(tags.EXTRASAMPLES) in _ALPHA
    except (struct.error, ValueError, TypeError, IndexError, OverflowError):  # The decoder reports the damage.
        return
    is_deep_colour = bands > 1 and (number != 1 or bits > 16)
    if bands > (1 + has_alpha if is_grey else 6) or is_deep_colour:
        chosen = "-b 1 -b 2 -b 3" if bands >= 3 else "-b 1"
        raise UnsupportedImage(
            f"it is a TIFF with {bands} bands of {bits}-bit {_NUMBERS.get(number, 'numbers')}, and only grey and "
            f"colour pictures can be stored: choose its bands, as with "
            f"`gdal_translate {chosen} -scale -ot Byte FILE NAME.png`"
        )
