"""What a version's folder holds, whatever it was built from."""

from beam_pipeline.base.serial import digest
from beam_pipeline.dataset import splits
from beam_pipeline.dataset.manifest import SIDE_FILE


def digest_of(folder: str) -> str:
    """A hash of its splits' classes and files, or "" if it has no sound manifest.

    Unlike a fingerprint, it stays the same when an input is uploaded again as it was.
    """
    described = {
        manifest.split: (
            manifest.classes,
            [(file.path, file.size, file.crc32c) for file in manifest.files if file.kind != SIDE_FILE],
        )
        for manifest in splits.manifests_in(folder)
    }
    return digest(described) if described else ""
