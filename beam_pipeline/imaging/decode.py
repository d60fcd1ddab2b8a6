"""Decoding that refuses a damaged image and accepts an unusual one."""

import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from beam_pipeline.base.limits import Limits
from beam_pipeline.errors import BadImage
from beam_pipeline.imaging import heif, jpeg, memory, metadata, orientation, png, tiff
from beam_pipeline.imaging.metadata import Block

# Only these are opened, since some of Pillow's other formats start external programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF", "JPEG2000")
# simplejpeg raises ValueError for every error and warning of libjpeg, with no code, so only the text tells them apart.
_NO_MEMORY = re.compile(r"insufficient memory|memory allocation", re.IGNORECASE)
_ENDS_EARLY = re.compile(r"premature end|found marker 0xd9", re.IGNORECASE)
_STRAY_BYTES = re.compile(r"extraneous bytes before marker")
_MIN_ZERO_FILL_BYTES = 64


@dataclass(frozen=True)
class Decoded:
    """An image that was read to its end without an error."""

    format: str
    width: int
    height: int
    # 3 or 1 if the file is 8-bit RGB or grey that any reader accepts, so that shards can keep its bytes. Otherwise 0.
    plain_channels: int
    # RGB and grey images have `pixels`, with a uint32 (RGBX) or a uint8 per pixel. Other modes have `image`.
    # After `check_only`, both may be None.
    pixels: NDArray[Any] | None = None
    image: Image.Image | None = None
    # The EXIF orientation, and each pixel's opacity (None if all are opaque). Decoding applies neither.
    orientation: int = orientation.UPRIGHT
    alpha: Image.Image | None = None
    # The file's EXIF, XMP and the like. Of a JPEG, only what its header holds.
    metadata: Sequence[Block] = ()
    # Whether the quick check has found an ordinary JPEG, with nothing but pixel data after its header.
    ends_with_pixels: bool = False

    @property
    def has_pixels(self) -> bool:
        return self.pixels is not None or self.image is not None

    def to_pillow(self) -> Image.Image:
        if self.image is not None:
            return self.image
        assert self.pixels is not None
        return pillow_of(self.pixels)


def decode(data: bytes, limits: Limits, *, check_only: bool = False, whole_length: int = 0) -> Decoded:
    """Decodes an image file, and checks that it is complete and within `limits`.

    With `check_only`, an ordinary JPEG is read to its end but yields no pixels. A `whole_length` above 0, from
    `whole_jpeg_lengths`, skips that reading.

    Raises BadImage if the image is at fault, and MemoryError whenever a lack of memory may be the cause.
    """
    if not data:
        raise BadImage("the file is empty")
    if data.startswith(jpeg.MAGIC) and (decoded := _decode_ordinary_jpeg(data, limits, check_only, whole_length)):
        return decoded
    try:
        return _decode_with_pillow(data, limits)
    except (BadImage, MemoryError, ImportError):
        raise
    except UnidentifiedImageError as error:
        if bands := tiff.bands_of(data):
            raise bands.error() from error
        raise BadImage("it is not an image, or its header is damaged") from error
    except Image.DecompressionBombError as error:
        raise BadImage(f"it has more pixels than --max-pixels ({limits.max_pixels:,})") from error
    except Exception as error:  # Pillow's decoders raise a dozen types of exception for a damaged file.
        raise BadImage(f"it does not decode ({error})") from error


def whole_jpeg_lengths(files: Sequence[bytes]) -> list[int]:
    """The quick check `baseline.whole_lengths`: 0 unless a file is a complete JPEG. Pass many, to save GIL waits."""
    if not any(data.startswith(jpeg.MAGIC) for data in files):
        return [0] * len(files)
    from beam_pipeline.imaging import baseline  # Here, since Numba is slow to load.

    return baseline.whole_lengths(files)


def blocks_of(data: bytes) -> list[Block]:
    """The metadata of a PNG or of a JPEG's header, and none for other files. Raises BadImage if it is too large."""
    if data.startswith(png.MAGIC):
        return png.metadata_blocks(data)
    return jpeg.read_header(data).metadata if data.startswith(jpeg.MAGIC) else []


def array_of(image: Image.Image) -> NDArray[Any]:
    """An RGB or grey image as an array with a uint32 (RGBX) or a uint8 per pixel.

    The array is writable, since Numba would compile each kernel a second time for a read-only one.
    """
    if image.mode == "L":
        return np.array(image)
    return np.frombuffer(bytearray(image.tobytes("raw", "RGBX")), np.uint32).reshape(image.height, image.width)


def pillow_of(pixels: NDArray[Any]) -> Image.Image:
    """The inverse of `array_of`."""
    if pixels.dtype == np.uint8:
        return Image.fromarray(pixels)
    image = Image.new("RGB", (pixels.shape[1], pixels.shape[0]), None)  # `Image.frombytes` would first fill it.
    image.frombytes(np.ascontiguousarray(pixels).data, "raw", "RGBX")
    return image


def _decode_ordinary_jpeg(data: bytes, limits: Limits, check_only: bool, whole_length: int) -> Decoded | None:
    """The fast path, through simplejpeg's strict decoder. Returns None to leave the image to Pillow."""
    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
        _check_size(width, height, limits)
        header = jpeg.read_header(data)
        if colours in ("CMYK", "YCCK") or header.is_lossless:
            return None
        exif_orientation = orientation.of_metadata(header.metadata)
        channels = 1 if colours == "Gray" else 3
        if check_only:
            if not (whole_length or whole_jpeg_lengths([data])[0]):
                simplejpeg.decode_jpeg(data, "GRAY", min_height=1, min_width=1)
            pixels = None
        else:
            unpacked = simplejpeg.decode_jpeg(data, "GRAY" if channels == 1 else "RGBX")
            pixels = unpacked.view(np.uint8 if channels == 1 else np.uint32).reshape(height, width)
    except (BadImage, ImportError):
        raise
    except Exception as error:  # Not only ValueError: a sampling that simplejpeg has no name for is a KeyError.
        _raise_if_out_of_memory(error)
        return None
    return Decoded(
        "JPEG",
        width,
        height,
        channels,
        pixels,
        orientation=exif_orientation,
        metadata=header.metadata,
        ends_with_pixels=whole_length == len(data),
    )


def _decode_with_pillow(data: bytes, limits: Limits) -> Decoded:
    # Pillow refuses an image of over twice its own limit. That limit is process-wide, so it is raised only when
    # --max-pixels requires it.
    if Image.MAX_IMAGE_PIXELS and limits.max_pixels > 2 * Image.MAX_IMAGE_PIXELS:
        Image.MAX_IMAGE_PIXELS = limits.max_pixels
    if (bands := tiff.bands_of(data)) and not bands.are_channels:  # Pillow might read only the first band.
        raise bands.error()
    blocks = blocks_of(data)
    original, data = data, metadata.pixels_only(data, blocks)
    # Merely opening a WebP allocates its pixels, so its size must be known before.
    webp_pixels = 0
    if webp_size := _webp_size(data):
        _check_size(*webp_size, limits)
        webp_pixels = math.prod(webp_size)
    header = memory.run_codec(lambda: _open(data), memory.needed_for("WEBP", webp_pixels))
    _check_size(header.width, header.height, limits)
    format, mode = header.format or "", header.mode
    needed_bytes = memory.needed_for(format, header.width * header.height) + 2 * len(data)
    del header
    plain = False
    if format == "JPEG":
        plain = _strict_readers_accept(original, mode)
        last_scan_at = data.rfind(bytes((0xFF, jpeg.START_OF_SCAN)))
        if data.rfind(jpeg.END) < last_scan_at:  # All pixels are there, but TensorFlow needs the end marker too.
            data, plain = data + jpeg.END, False
    elif format == "PNG":
        # Loading alone skips the checksums of the pixel data.
        memory.run_codec(lambda: _open(data).verify(), needed_bytes=len(data))
        plain = data[png.BIT_DEPTH_AT] == 8
    image = memory.run_codec(lambda: _load(data), needed_bytes)
    channels = {"RGB": 3, "L": 1}.get(image.mode, 0) if plain else 0
    if format in ("JPEG", "PNG"):
        exif_orientation = orientation.of_metadata(blocks)
    else:
        exif_orientation, blocks = orientation.of_image(image), _blocks_in(image, data)
    alpha = _alpha_of(image, data)
    if image.mode.startswith("I"):  # Grey of 16 or 32 bits.
        image = Image.fromarray((np.clip(np.asarray(image), 0, 0xFFFF) >> 8).astype(np.uint8))
    if image.mode not in ("RGB", "L", "1", "P", "PA", "LA", "RGBA", "CMYK", "YCbCr"):
        raise BadImage(f"its pixels are of the kind {image.mode}, which has no fixed range of colours")
    pixels, other = (array_of(image), None) if image.mode in ("RGB", "L") else (None, image)
    return Decoded(format, image.width, image.height, channels, pixels, other, exif_orientation, alpha, blocks)


def _strict_readers_accept(data: bytes, mode: str) -> bool:
    """Whether readers such as TensorFlow accept this JPEG, which Pillow opens in `mode`.

    Pillow forgives more than TensorFlow, so a strict decoder or the quick check must accept the file too. A strict
    decoder reports only its first error, so it gets a copy without the harmless flaws that would hide a later one.

    Raises BadImage if pixel data is missing.
    """
    cleaned, reaches_end = jpeg.without_harmless_flaws(data), jpeg.markers_reach_end(data)
    if not reaches_end and cleaned.endswith(bytes(_MIN_ZERO_FILL_BYTES)):
        cleaned = cleaned.rstrip(b"\0") + b"\0"  # The zeros of an unfinished download would decode as pixels.
    try:
        memory.run_codec(lambda: _decode_strictly(cleaned + jpeg.END, mode), needed_bytes=0)
    except MemoryError:
        raise
    except Exception as error:
        if _ENDS_EARLY.search(str(error)):
            raise BadImage("its pixel data ends early") from error
        if not _STRAY_BYTES.search(str(error)):
            return whole_jpeg_lengths([cleaned])[0] > 0  # It knows samplings that simplejpeg does not, such as 4:1:0.
    return reaches_end and not jpeg.read_header(data).is_lossless


def _decode_strictly(data: bytes, mode: str) -> None:
    try:
        if jpeg.read_header(data).is_lossless:
            simplejpeg.decode_jpeg(data, "GRAY" if mode == "L" else mode)
        else:
            simplejpeg.decode_jpeg(data, "CMYK" if mode == "CMYK" else "GRAY", min_height=1, min_width=1)
    except ValueError as error:
        _raise_if_out_of_memory(error)
        raise


def _raise_if_out_of_memory(error: Exception) -> None:
    """Raises MemoryError if this error from simplejpeg says that libjpeg could not allocate memory."""
    if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
        raise MemoryError(str(error)) from error


def _blocks_in(image: Image.Image, data: bytes) -> list[Block]:
    """The EXIF and XMP of a format other than JPEG and PNG."""
    if image.format == "TIFF":  # EXIF is a small TIFF, so a TIFF's own tags are read in the same way.
        return [Block("exif", data)]
    return [Block("exif", image.info.get("exif") or b""), Block("xmp", image.info.get("xmp") or b"")]


def _alpha_of(image: Image.Image, data: bytes) -> Image.Image | None:
    """The opacity of each pixel, from an alpha channel, a palette or a transparent colour. None if all are opaque."""
    if not image.has_transparency_data:
        return None
    if image.format == "PNG" and image.mode in ("L", "I;16"):
        # Pillow scales grey of 2 and 4 bits to 8, but not the transparent value, and clips grey of 16 bits.
        scale = {2: 0x55, 4: 0x11}.get(data[png.BIT_DEPTH_AT], 1)
        alpha = Image.fromarray(np.asarray(image) != image.info["transparency"] * scale).convert("L")
    else:
        alpha = (image if "A" in image.getbands() else image.convert("RGBA")).getchannel("A")
    return None if alpha.getextrema()[0] == 0xFF else alpha


def _open(data: bytes) -> Image.Image:
    if heif.is_heif(data):
        return heif.open_image(data)
    Image.preinit()
    if not data.startswith((jpeg.MAGIC, png.MAGIC)):
        Image.init()
    return Image.open(io.BytesIO(data), formats=[name for name in _FORMATS if name in Image.OPEN])


def _load(data: bytes) -> Image.Image:
    image = _open(data)
    image.load()
    return image


def _webp_size(data: bytes) -> tuple[int, int] | None:
    """The width and height in a WebP's first chunk, which is of one of three kinds. None for other data."""
    if data[:4] != b"RIFF":
        return None
    if data[8:16] == b"WEBPVP8X":
        return int.from_bytes(data[24:27], "little") + 1, int.from_bytes(data[27:30], "little") + 1
    if data[8:16] == b"WEBPVP8L":
        bits = int.from_bytes(data[21:25], "little")
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    if data[8:16] == b"WEBPVP8 ":
        return int.from_bytes(data[26:28], "little") & 0x3FFF, int.from_bytes(data[28:30], "little") & 0x3FFF
    return None


def _check_size(width: int, height: int, limits: Limits) -> None:
    if width * height > limits.max_pixels:
        raise BadImage(f"it has {width} × {height} pixels, more than --max-pixels ({limits.max_pixels:,})")
    if max(width, height) > limits.max_aspect * min(width, height):
        raise BadImage(f"it is {width} × {height}, narrower than --max-aspect ({limits.max_aspect}) allows")
