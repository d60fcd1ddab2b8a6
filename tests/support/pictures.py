"""Photos and drawings with the metadata and transparency that users' files have."""

import io
import struct
import zlib

import numpy as np
from PIL import Image, ImageDraw, PngImagePlugin

from tests.support import make

PHOTO = make.picture(1, (60, 44))
JPEG = make.encoded(PHOTO)
PNG = make.encoded(PHOTO, "PNG")
XMP = b"http://ns.adobe.com/xap/1.0/\0"
# The seconds of the latitude, which a test can search a file for.
SECONDS = 1234577


def exif(orientation=1, order=">", located=False):
    block = Image.Exif()
    block.endian = order
    block[0x010F], block[0x0112] = "A camera", orientation
    if located:
        block[0x8825] = {1: "N", 2: (48, 8, SECONDS)}
    return block.tobytes()


def has_location(data):
    return any(mark in data for mark in (SECONDS.to_bytes(4), SECONDS.to_bytes(4, "little"), b"%d" % SECONDS))


def with_segment(body, marker=0xE1, jpeg=JPEG):
    return jpeg[:2] + bytes((0xFF, marker)) + struct.pack(">H", len(body) + 2) + body + jpeg[2:]


def with_chunk(kind, body, checksum=None, before=b"IDAT"):
    at = PNG.index(before) - 4
    chunk = len(body).to_bytes(4) + kind + body + (checksum or zlib.crc32(kind + body)).to_bytes(4)
    return PNG[:at] + chunk + PNG[at:]


def png_with_text(keyword, text):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_itxt(keyword, text, zip=True)
    return make.encoded(PHOTO, "PNG", pnginfo=chunks)


def mistyped_exif(orientation):
    """Its resolution is text, so Pillow reads it and cannot write it again."""
    entries = struct.pack("<HHII", 0x0112, 3, 1, orientation) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    return b"Exif\0\0II*\0\x08\0\0\0\x02\0" + entries + bytes(4)


def drawing(colour="black"):
    """Strokes on a transparent ground, whose hidden colour is the strokes' own."""
    image, alpha = Image.new("RGB", PHOTO.size, colour), Image.new("L", PHOTO.size)
    ImageDraw.Draw(alpha).line([(5, 5), (50, 20), (10, 40)], 255, 5)
    image.putalpha(alpha)
    return image


def on(colour, image):
    return Image.alpha_composite(Image.new("RGBA", image.size, colour), image.convert("RGBA")).convert("RGB")


def opened(data):
    return Image.open(io.BytesIO(data))


def distance(image, other):
    """The mean difference of two pictures of one size."""
    assert np.shape(image) == np.shape(other)
    return np.abs(np.asarray(image, int) - np.asarray(other, int)).mean()


# Each shows PHOTO, and libjpeg or libpng takes it. A reader that is based on Pillow or OpenCV fails on it.
FLAWED = {
    "exif-not-tiff.jpg": with_segment(b"Exif\0\0nonsense!", jpeg=make.encoded(PHOTO, dpi=(72, 72))),
    "short-profile.jpg": with_segment(b"ICC_PROFILE\0", 0xE2),
    "short-jfif.jpg": with_segment(b"JFIF\0", 0xE0),
    "short-adobe.jpg": with_segment(b"Adobe", 0xEE),
    "short-photoshop.jpg": with_segment(b"Photoshop 3.0\08BIM\4\4", 0xED),
    "large-profile.png": make.encoded(PHOTO, "PNG", icc_profile=bytes(2 << 20)),
    "large-text.png": with_chunk(b"zTXt", b"note\0\0" + zlib.compress(bytes(2 << 20)), before=b"IEND"),
    "bad-checksum.png": with_chunk(b"tEXt", b"Comment\0hello", checksum=1),
    "short-resolution.png": with_chunk(b"pHYs", bytes(3)),
    "exif-not-tiff.png": with_chunk(b"eXIf", b"nonsense!"),
    "keyword.png": with_chunk(b"tEXt", b"interlace\0yes"),
    "unused-transparent-colour.png": with_chunk(b"tRNS", struct.pack(">3H", 255, 0, 255)),
}
