"""Recovers an image from a gzip file that is named like the image, as some of ImageNet-21k's `.JPEG` files are.

That is a step of converting, like other repairs. So a member's hash is always that of the file as the source has it.
"""

from beam_pipeline.base.limits import Limits
from beam_pipeline.errors import BadImage

# A batch of images is sized by what the listing saw. So only a small one may swell by more than this ratio.
_MAX_RATIO, _ANY_RATIO_UP_TO_BYTES = 16, 16 << 20


def is_wrapped(data: bytes) -> bool:
    """Whether a file starts as a gzip file does, which no image format does."""
    return data.startswith(b"\x1f\x8b\x08")


def unwrap(data: bytes, limits: Limits) -> bytes:
    """The content of the gzip file `data`. Raises BadImage if it is broken, or as soon as it grows too large."""
    from beam_pipeline.sources import compression, members  # Here, since they load Arrow, which readers do without.

    most = max(_ANY_RATIO_UP_TO_BYTES, _MAX_RATIO * len(data))
    content = bytearray()
    try:
        for chunk in compression.decompress(iter([data]), "gzip"):
            content += chunk
            if len(content) > limits.max_member_bytes:
                raise BadImage(f"it is a gzip file of more than --max-member-bytes ({limits.max_member_bytes:,})")
            if len(content) > most:
                raise BadImage(f"it is a gzip file that swells to more than {most:,} bytes; unpack it with gunzip")
    except members.Damage as damage:
        raise BadImage(f"it is a broken gzip file: {damage}") from damage
    return bytes(content)
