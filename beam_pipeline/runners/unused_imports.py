"""Keeping Beam from importing the connectors that a local run does not use. They take half of its import time.

Beam tries each of these and does without it, as in an install that lacks its extras. Our storage has its own clients.
"""

import logging
import sys
from collections.abc import Sequence

_OPTIONAL_MODULES = (
    "apache_beam.io.aws.s3filesystem",
    "apache_beam.io.azure.blobstoragefilesystem",
    "apache_beam.io.gcp.bigquery",
    "apache_beam.io.gcp.gcsfilesystem",
    "apache_beam.io.hadoopfilesystem",
    "apitools",
    "bson",
    "google.cloud.dataflow",
)


def are_unused(beam_args: Sequence[str]) -> bool:
    """True if Beam's flags only set up the local runner. Any other may name a runner or a bucket that needs them."""
    return all(word.startswith(("--direct_", "--direct-")) for word in beam_args if word.startswith("-"))


def hide() -> None:
    """Makes importing them fail from now on. So it is only for a process that runs one command and ends."""
    for name in _OPTIONAL_MODULES:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    logging.getLogger("apache_beam.io.mongodbio").disabled = True  # It would warn that bson is missing.


def are_hidden() -> bool:
    return all(sys.modules.get(name, "absent") is None for name in _OPTIONAL_MODULES)
