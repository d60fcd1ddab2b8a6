"""Datasets with planted faults, and auditing them without Beam's start-up."""

import csv
import io

from PIL import ImageOps

from beam_pipeline.audit.examination import Request, examine
from beam_pipeline.base import serial
from beam_pipeline.dataset.splits import split_names
from beam_pipeline.pipeline import execution
from tests.support import files, make, steps

# The kinds of near copy that --near promises to find, each from a picture to a file.
NEAR_COPIES = {
    "halved": lambda image: make.encoded(image.resize((image.width // 2, image.height // 2)), quality=90),
    "recompressed": lambda image: make.encoded(image, quality=40),
    "png": lambda image: make.encoded(image, "PNG", compress_level=1),
    "grey": lambda image: make.encoded(image.convert("L"), quality=90),
    "mirrored": lambda image: make.encoded(ImageOps.mirror(image), quality=90),
}


def config_of(folder, **splits):
    """Packs each split's members as a tar, and returns the config that builds them."""
    tables = {name: {"input": files.put(f"{folder}/{name}.tar", make.tar(members))} for name, members in splits.items()}
    return {"splits": tables}


def build(folder, splits, **options):
    """Builds the splits in one job. Returns the output folder."""
    return steps.build(None, f"{folder}/out", config=config_of(folder, **splits), **options).folder


def forget_hashes(folder):
    """Makes the folder's splits like those of the releases whose `build` kept no hashes."""
    for split in split_names(str(folder)):
        plain = files.manifest(folder, split)
        for file in [file for file in plain["files"] if file["path"].startswith("hashes/")]:
            plain["files"].remove(file)
            files.delete(f"{folder}/{file['path']}")
        del plain["checksum"]
        files.put(f"{folder}/meta/{split}.manifest.json", serial.seal(plain))


def audit(folder, jobs=None, **options):
    """The findings. Each job that it runs is added to `jobs`."""
    jobs = [] if jobs is None else jobs
    request = Request(str(folder), **{"results": f"{folder}/audit"} | options)
    return examine(
        request, lambda settings: jobs.append(execution.run_without_beam(settings)), lambda progress: None
    ).audit


def table(folder):
    return list(csv.DictReader(io.StringIO(files.get(f"{folder}/audit/findings.csv").decode("utf-8-sig"))))


def groups(folder):
    """Each group of copies in the table of findings, as a set of names."""
    found = {}
    for row in table(folder):
        if row["group"]:
            found.setdefault(row["group"], set()).add(row["name"])
    return list(found.values())
