"""A small labelled archive to try the pipeline on."""

import io
import random
import tarfile

from beam_pipeline import storage
from beam_pipeline.base.location import Location
from beam_pipeline.config.jobs import DatasetSettings
from beam_pipeline.dataset import manifest
from beam_pipeline.demo import pictures
from beam_pipeline.errors import UsageError
from beam_pipeline.request import dataset_settings
from beam_pipeline.storage import urls

ARCHIVE = "source/demo-pictures.tar"

_COUNT = 96
_SEED = 5  # With this one, the report's samples show every class.


def prepare(output: Location) -> DatasetSettings:
    """Writes the archive below `output`, and returns the settings that build it there."""
    folder = urls.normalise(output)
    url = urls.join(folder, ARCHIVE)
    settings = dataset_settings({"input": url, "output": folder, "shards": 4, "overwrite": _holds_a_demo(folder)})
    data = _archive()
    if storage.store(url).read_all(url) != data:  # Writing it again would make it a new input.
        storage.write(url, data)
    return settings


def _holds_a_demo(folder: str) -> bool:
    """An earlier demo may be replaced, and nothing else."""
    try:
        earlier = manifest.load(folder, "validation")
    except manifest.DamagedManifest:
        return False  # The build repairs the split if it is the demo's, and else refuses.
    if earlier and not any(ARCHIVE in source for source in earlier.identity.inputs.values()):
        raise UsageError(f"{folder} holds a validation split that is not the demo's. Choose another --output.")
    return earlier is not None


def _archive() -> bytes:
    chance = random.Random(_SEED)
    members, lines = {}, []
    for number, subject in enumerate(chance.choices(list(pictures.SUBJECTS), k=_COUNT)):
        name, buffer = f"{number:04d}.jpg", io.BytesIO()
        # ImageNet has a few CMYK files, so the demo has one.
        pictures.draw(subject, chance).convert("CMYK" if number == 7 else "RGB").save(buffer, "JPEG", quality=90)
        members[name] = buffer.getvalue()
        lines.append(f"{name} {subject}\n")
    members["labels.txt"] = "".join(lines).encode()
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()
