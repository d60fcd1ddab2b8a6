"""Images and archives for tests."""

import io
import os
import subprocess
import sys
import tarfile
import zipfile

import numpy as np
from PIL import Image

# Keeps a binary small where the pixels are not the point.
SMALL = {"size": 8, "resize": 9}
# Treats every picture as the reference loaders treat ImageNet's, and as releases before 0.2 did.
AS_REFERENCES = {"exif": "ignore", "background": "drop"}


def picture(seed=0, size=(48, 40)):
    """Smooth, with some noise, and different for every seed."""
    random = np.random.default_rng(seed)
    coarse = Image.fromarray(random.integers(0, 256, (4, 4, 3), dtype=np.uint8)).resize(size, Image.BICUBIC)
    noisy = np.asarray(coarse) + random.integers(-20, 20, (size[1], size[0], 3))
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8))


def encoded(image, format="JPEG", **options):
    buffer = io.BytesIO()
    if format == "HEIF":  # Not as a plugin of Pillow's, which would hide it if the product needed that.
        import pillow_heif

        pillow_heif.from_pillow(image).save(buffer, **options)
    else:
        image.save(buffer, format, **options)
    return buffer.getvalue()


def jpeg(seed=0, size=(48, 40)):
    return encoded(picture(seed, size), quality=90)


def images(count, size=(48, 40)):
    return {f"img_{number:04d}.JPEG": jpeg(number, size) for number in range(count)}


def in_class_folders(count=64, classes=8, first_seed=0, size=(48, 40)):
    return {f"c{number % classes}/{number:03d}.jpg": jpeg(first_seed + number, size) for number in range(count)}


def labels_for(names, classes=10):
    return [(name, number * 7 % classes) for number, name in enumerate(names)]


def label_list(pairs):
    return "".join(f"{name} {label}\n" for name, label in pairs).encode()


def tar(members, format=tarfile.GNU_FORMAT):
    """From a dict or pairs of name and bytes. A TarInfo in place of the bytes is added as it is."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=format) as archive:
        for name, data in members.items() if isinstance(members, dict) else members:
            if isinstance(data, tarfile.TarInfo):
                data.name = name
                archive.addfile(data)
            else:
                info = tarfile.TarInfo(name)
                info.size = len(data)
                archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def zip_of(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def matlab(variables):
    from scipy.io import savemat

    buffer = io.BytesIO()
    savemat(buffer, variables)
    return buffer.getvalue()


def labelled_tar(count, size=(48, 40), classes=10):
    """A tar with its list last."""
    members = images(count, size)
    return tar(members | {"labels.txt": label_list(labels_for(members, classes))})


def command(*arguments):
    return [sys.executable, "-m", "beam_pipeline", *map(str, arguments)]


def cli(*arguments, env=None, timeout=240, **settings):
    """Runs the command line in a process of its own. No outcome may show a traceback."""
    done = subprocess.run(
        command(*arguments), capture_output=True, text=True, timeout=timeout, env=os.environ | (env or {}), **settings
    )
    assert "Traceback" not in done.stdout + done.stderr, done.stderr
    return done
