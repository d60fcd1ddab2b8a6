"""The quick walk over a JPEG vouches for ordinary files, and for none that the decoder would complain about."""

import io
import os
import random
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
import simplejpeg
from PIL import Image

from beam_pipeline.base.limits import Limits
from beam_pipeline.errors import BadImage
from beam_pipeline.imaging import baseline, cleaning
from beam_pipeline.imaging.decode import decode
from beam_pipeline.imaging.jpeg import metadata_after_header

MUTANTS = 20 * int(os.environ.get("IMAGENET_BEAM_MUTATIONS", "60"))
KINDS = {
    "4:4:4": {"subsampling": 0},
    "4:2:2": {"subsampling": 1},
    "4:2:0": {"subsampling": 2},
    "grey": {"mode": "L"},
    "own codes": {"optimize": True},
    "full blocks and long codes": {"quality": 100, "subsampling": 0},
    "runs of zeros": {"quality": 15},
    "restarts": {"restart_marker_blocks": 1, "subsampling": 0},
    "a shorter last interval": {"restart_marker_blocks": 4},
    "notes": {"comment": b"\xff\xda\xff\xd9", "dpi": (72, 72)},
}


def jpeg(size=(37, 43), mode="RGB", **options):
    noise = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)
    noise[: size[1] // 2] //= 16
    Image.fromarray(noise).convert(mode).save(buffer := io.BytesIO(), "JPEG", **options)
    return buffer.getvalue()


def is_whole(data):
    return baseline.whole_lengths([data])[0] > 0


def verdict(data, check_only):
    try:
        decoded = decode(data, Limits(max_pixels=100_000), check_only=check_only)
    except BadImage as refusal:
        return str(refusal)
    return decoded.format, decoded.width, decoded.height, decoded.plain_channels


def mutant(data, draw):
    at = draw.randrange(draw.choice([len(data), data.rfind(b"\xff\xda") + 14]))
    flipped = bytes([data[at] ^ 1 << draw.randrange(8)])
    added = draw.choice([flipped, flipped, flipped, b"", b"\0", b"\xff", b"\xff\xd0", b"\xff\xd9", draw.randbytes(3)])
    return data[:at] + added + data[at + draw.choice([1, 1, 1, 1, 0, 9]) :]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [(1, 1), (8, 16), (17, 9), (37, 43), (300, 200)])
def test_ordinary_files_are_vouched_for(kind, size):
    data = jpeg(size, **KINDS[kind])
    assert baseline.whole_lengths([data, data + b"trailer", data + data]) == [len(data)] * 3


def test_real_images_are_vouched_for(real_data):
    assert sum(is_whole(path.read_bytes()) for path in (real_data / "images").glob("*.JPEG")) == 700


@pytest.mark.parametrize("options", [{"progressive": True}, {"mode": "CMYK"}, {"qtables": [[300] * 64]}])
def test_other_kinds_are_left_to_the_decoder(options):
    data = jpeg(**options)
    assert not is_whole(data)
    assert verdict(data, check_only=True)[:3] == ("JPEG", 37, 43)


@pytest.mark.parametrize("kind", KINDS)
def test_no_cut_is_vouched_for(kind):
    data = jpeg(**KINDS[kind])
    for size in range(len(data) - 2):
        assert not is_whole(data[:size]) and not is_whole(data[:size] + b"\xff\xd9"), size


@pytest.mark.parametrize("kind", KINDS)
def test_damage_gets_the_verdict_of_a_full_decode(kind):
    data, draw, vouched = jpeg(**KINDS[kind]), random.Random(kind), 0
    for _ in range(MUTANTS):
        damaged = mutant(data, draw)
        assert verdict(damaged, check_only=True) == verdict(damaged, check_only=False)
        try:
            simplejpeg.decode_jpeg_header(damaged)
        except (ValueError, KeyError):
            continue
        if is_whole(damaged):
            vouched += 1
            simplejpeg.decode_jpeg(damaged, strict=True)
    assert MUTANTS / 20 < vouched < MUTANTS * 0.8  # Many a changed bit is just another picture.


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_that_ends_with_its_pixels_has_metadata_and_flaws_only_in_the_blocks_of_its_header(kind):
    data, draw, bare = jpeg(**KINDS[kind]), random.Random(kind), 0
    for damaged in (data + b"trailer", data + data, *(mutant(data, draw) for _ in range(MUTANTS))):
        with suppress(BadImage):
            (length,) = baseline.whole_lengths([damaged])
            decoded = decode(damaged, Limits(max_pixels=100_000), check_only=True, whole_length=length)
            if decoded.ends_with_pixels:
                bare += 1
                assert not metadata_after_header(damaged)
                assert decoded.metadata or cleaning.without_flaws(damaged) == damaged
    assert bare > MUTANTS / 20


@pytest.mark.parametrize("kind", KINDS)
def test_a_short_scan_gets_the_verdict_of_a_long_one(kind):
    """Only a long scan is walked several codes at a time, and what is appended counts towards its length."""
    data, draw = jpeg((17, 9), **KINDS[kind]), random.Random(kind)
    for _ in range(MUTANTS):
        short, long = baseline.whole_lengths([damaged := mutant(data, draw), damaged + bytes(5000)])
        assert short == long


def test_in_a_batch_of_any_bytes_each_file_gets_the_verdict_that_it_gets_alone():
    draw = random.Random(0)
    sound = [jpeg(size, **options) for options in KINDS.values() for size in ((17, 9), (37, 43))]
    others = [b"", b"\xff\xd8\xff", b"\x89PNG", jpeg(progressive=True)]
    for _ in range(MUTANTS // 10):
        batch = [mutant(data, draw) for data in draw.choices(sound, k=10)] + draw.choices(sound + others, k=6)
        draw.shuffle(batch)
        verdicts = [length > 0 for length in baseline.whole_lengths(batch)]
        assert verdicts == list(map(is_whole, batch))
        assert all(is_whole for data, is_whole in zip(batch, verdicts, strict=True) if data in sound)
        assert not any(is_whole for data, is_whole in zip(batch, verdicts, strict=True) if data in others)


def test_a_file_alone_is_copied_only_once():
    data = jpeg() + bytes(20 << 20)
    assert is_whole(data)  # Loads the kernel.
    tracemalloc.start()
    try:
        is_whole(data)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1.5 * len(data)
