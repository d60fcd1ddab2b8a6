"""What a version's folder holds, whatever it was built from."""

from beam_pipeline.base.serial import digest
from beam_pipeline.dataset import splits
from beam_pipeline.dataset.manifest import SIDE_FILE


def digests(folder: str) -> dict[str, str]:
    """A hash of each split's classes and files. Empty if any split there has lost its manifest.

    Unlike a fingerprint, it stays the same when an input is uploaded again as it was.
    """
    found = {
        manifest.split: digest(
            (
                manifest.classes,
                [(file.path, file.size, file.crc32c) for file in manifest.files if file.kind != SIDE_FILE],
            )
        )
        for manifest in splits.manifests_in(folder)
    }
    return found if list(found) == splits.names_begun(folder) else {}
