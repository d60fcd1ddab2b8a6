"""A photo's GPS position stays out of the dataset, and nothing else of the photo changes."""

import numpy as np
import pytest
from PIL import Image

from tests.imaging.test_orientation import build
from tests.support import make, outputs
from tests.support.pictures import (
    JPEG,
    PHOTO,
    SECONDS,
    XMP,
    exif,
    has_location,
    opened,
    png_with_text,
    with_chunk,
    with_segment,
)
from tests.support.records import stored_images

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:PIL")

GPS = exif(located=True)
ATTRIBUTES = b"<x dc:rights='mine' exif:GPSLatitude='%d' drone-dji:Longitude=\"%d\"/>" % (SECONDS, SECONDS)
ELEMENTS = b"<x><exif:GPSLongitude>%d</exif:GPSLongitude><dc:rights>mine</dc:rights></x>" % SECONDS
LOCATED = {
    "exif.jpg": with_segment(GPS),
    "little-endian.jpg": with_segment(exif(order="<", located=True)),
    "second-block.jpg": with_segment(exif(), jpeg=with_segment(GPS)),
    "broken.jpg": with_segment(GPS.replace(b"MM", b"??")),
    "attributes.jpg": with_segment(XMP + ATTRIBUTES),
    "elements.jpg": with_segment(XMP + ELEMENTS),
    "nested.jpg": with_segment(XMP + b"<exif:GPSLatitude><rdf:li>%d</rdf:li></exif:GPSLatitude>" % SECONDS),
    "extended.jpg": with_segment(b"http://ns.adobe.com/xmp/extension/\0" + bytes(40) + ELEMENTS),
    "photoshop.jpg": with_segment(b"Photoshop 3.0\08BIM\4\x22\0\0" + len(GPS).to_bytes(4) + GPS, 0xED),
    "two-pictures.jpg": make.encoded(PHOTO, "MPO", save_all=True, append_images=[PHOTO], exif=GPS),
    "appended.jpg": JPEG + with_segment(GPS),
    "after-the-scan.jpg": JPEG[:-2] + with_segment(GPS, jpeg=b"\xff\xd8")[2:] + JPEG[-2:],
    "keywords.jpg": with_segment(XMP + b"<rdf:li>geo:lat=48.%d</rdf:li>" % SECONDS),
    "motion.jpg": JPEG + b"ftypmp42\xa9xyz\0\x10\x15\xc7+48.%d+011.5/" % SECONDS,
    "exif.png": with_chunk(b"eXIf", GPS[6:]),
    "late.png": with_chunk(b"eXIf", GPS[6:], before=b"IEND"),
    "xmp.png": png_with_text("XML:com.adobe.xmp", ELEMENTS.decode()),
    "raw-profile.png": png_with_text("Raw profile type exif", f"\nexif\n{len(GPS)}\n{GPS.hex()}\n"),
    "keyword.png": with_chunk(b"tEXt", b"exif:GPSLatitude\0%d" % SECONDS),
}
REENCODED = {
    "turned.jpg": with_segment(exif(6, located=True)),
    **{f"{kind}.{kind}": make.encoded(PHOTO, kind.upper(), exif=GPS) for kind in ("webp", "tiff", "heif")},
}


def gives_location(data):
    return has_location(data) or any(word in str(opened(data).info) for word in (str(SECONDS), f"{SECONDS:08x}"))


@pytest.mark.parametrize("format", ["tfrecord", "parquet"])
def test_it_is_removed_and_counted_without_re_encoding(tmp_path, format):
    assert all(map(gives_location, (LOCATED | REENCODED).values()))
    outcome = build(tmp_path, LOCATED | REENCODED, write=format)
    for name, _, data, *_ in outputs.read(tmp_path / "out", format):
        assert not gives_location(data), name
        assert name in REENCODED or np.array_equal(opened(data), opened(LOCATED[name])), name
    assert outcome.reencoded == len(REENCODED)
    count = len(LOCATED | REENCODED)
    assert f"Removed the GPS location from {count} images (exif.jpg, ...), by --exif apply." in outcome.notes


def test_the_other_values_stay(tmp_path):
    build(tmp_path, LOCATED)
    stored = {name: opened(data) for name, (data, _) in stored_images(tmp_path / "out").items()}
    for name in ("exif.jpg", "little-endian.jpg", "two-pictures.jpg", "exif.png", "raw-profile.png"):
        assert dict(stored[name].getexif()) == {0x010F: "A camera", 0x0112: 1}, name
    assert stored["attributes.jpg"].info["xmp"] == b"<x dc:rights='mine'/>"
    assert stored["elements.jpg"].info["xmp"] == stored["xmp.png"].info["xmp"] == b"<x><dc:rights>mine</dc:rights></x>"


@pytest.mark.parametrize(("prefix", "options"), [("", {"exif": "ignore"}), ("n01440764_", {"labels_from": "list"})])
def test_ignore_and_imagenets_files_keep_their_bytes(tmp_path, prefix, options):
    members = {prefix + name: data for name, data in LOCATED.items()}
    assert not any("GPS" in note for note in build(tmp_path, members, **options).notes)
    assert {name: data for name, (data, _) in stored_images(tmp_path / "out").items()} == members


def test_a_photo_without_a_position_keeps_its_bytes(tmp_path):
    no_receiver = Image.Exif()
    no_receiver[0x8825] = {0: b"\2\3\0\0"}
    members = {
        "version.jpg": make.encoded(PHOTO, exif=no_receiver),
        "xmp.jpg": with_segment(XMP + b'<x exif:GPSVersionID="2.3" dc:title="Changes in latitude"/>'),
        "two-pictures.jpg": make.encoded(PHOTO, "MPO", save_all=True, append_images=[PHOTO], exif=exif()),
    }
    assert not any("GPS" in note for note in build(tmp_path, members).notes)
    assert {name: data for name, (data, _) in stored_images(tmp_path / "out").items()} == members
