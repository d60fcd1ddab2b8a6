"""Editing the metadata of a JPEG or PNG that is stored without re-encoding. Its pixel data keeps its bytes."""

import io
from collections.abc import Sequence

from PIL import ExifTags, Image, ImageOps, JpegImagePlugin, PngImagePlugin

from beam_pipeline.imaging import jpeg, location, metadata, png
from beam_pipeline.imaging.decode import Decoded, blocks_of
from beam_pipeline.imaging.metadata import Block


def has_location(decoded: Decoded, data: bytes) -> bool:
    """Whether the file `data`, of any format, gives a GPS position."""
    return location.is_in(_all_blocks(decoded, data))


def without_location(decoded: Decoded, data: bytes) -> bytes:
    """The JPEG or PNG `data` without its GPS position."""
    block_bytes = png.block_bytes if decoded.format == "PNG" else jpeg.block_bytes
    return metadata.replaced(data, location.replacements(_all_blocks(decoded, data), block_bytes))


def without_flaws(data: bytes) -> bytes | None:
    """The file without the blocks that Hugging Face `datasets`, webdataset, timm or `tfds.data_source` fail on.

    A file that they all read is returned as it is. None if leaving out blocks is not enough.
    """
    blocks = blocks_of(data)
    kept = [block for block in blocks if not block.is_flawed]
    if not _is_readable(data, blocks, kept):
        kept = [block for block in kept if _is_readable(data, blocks, [block])]
        if not _is_readable(data, blocks, kept):
            return None
    return _keeping(data, blocks, kept)


def _all_blocks(decoded: Decoded, data: bytes) -> list[Block]:
    return [*decoded.metadata, *(jpeg.metadata_after_header(data) if decoded.format == "JPEG" else ())]


def _keeping(data: bytes, blocks: Sequence[Block], kept: Sequence[Block]) -> bytes:
    starts = {block.start for block in kept}
    return metadata.replaced(data, {block: b"" for block in blocks if block.start not in starts})


def _is_readable(data: bytes, blocks: Sequence[Block], kept: Sequence[Block]) -> bool:
    """Tries the file, with only the `kept` blocks, as the strictest of those readers would. No pixel is decoded."""
    image: Image.Image
    try:
        if data.startswith(png.MAGIC):
            chunks = (data[block.start : block.end] for block in kept if block.kind != "appended")
            image = PngImagePlugin.PngImageFile(io.BytesIO(png.one_pixel_with(chunks)))
            image.load()
        else:
            image = JpegImagePlugin.jpeg_factory(io.BytesIO(_keeping(data, blocks, kept)))
        if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
            stand_in = Image.new("L", (1, 1))
            stand_in.info = image.info
            ImageOps.exif_transpose(stand_in)  # It writes the EXIF again, which fails on a tag of the wrong type.
    except MemoryError:
        raise
    except Exception:  # Whatever Pillow raises here would end an epoch.
        return False
    return True
