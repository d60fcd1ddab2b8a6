"""A perceptual hash: 256 bits that change little when a picture is resized, recompressed or turned grey.

They say which of the 16 × 16 lowest frequencies of the picture, squeezed to 64 × 64 in grey, lie above their median.
That is imagehash's `phash` with a `hash_size` of 16.
"""

import numpy as np
from PIL import Image

# The side of the picture that is transformed, and of the block of frequencies that is kept.
SIDE, _KEPT = 64, 16
# What is kept of one picture: its hash, that of its mirror image, and a 16 × 16 grey thumbnail.
SIGNATURE = np.dtype([("hash", "<u8", 4), ("mirrored", "<u8", 4), ("thumbnail", "u1", (_KEPT, _KEPT))])

# Mirroring a picture changes the sign of its odd horizontal frequencies.
_MIRROR = (-1.0) ** np.arange(_KEPT)


def signature(image: Image.Image) -> bytes:
    """The bytes of one `SIGNATURE`."""
    from scipy.fft import dctn

    grey = image.convert("L").resize((SIDE, SIDE), Image.Resampling.LANCZOS)
    frequencies = dctn(np.asarray(grey, np.float64))[:_KEPT, :_KEPT]
    hashes = (np.packbits(values > np.median(values)).tobytes() for values in (frequencies, frequencies * _MIRROR))
    return b"".join([*hashes, grey.reduce(SIDE // _KEPT).tobytes()])
