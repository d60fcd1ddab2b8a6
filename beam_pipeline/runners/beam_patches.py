"""Changes to Beam that save time or noise. No result depends on them.

They last for the whole process, so only the command and our own worker processes apply them. The Python API does not.
"""

import logging
import sys
from collections.abc import Sequence

# Beam tries to import each of these and does without it, as in an install without its extras.
_CONNECTORS = (
    "apache_beam.io.aws.s3filesystem",
    "apache_beam.io.azure.blobstoragefilesystem",
    "apache_beam.io.gcp.bigquery",
    "apache_beam.io.gcp.gcsfilesystem",
    "apache_beam.io.hadoopfilesystem",
    "apitools",
    "bson",
    "google.cloud.dataflow",
)


def apply(beam_args: Sequence[str]) -> None:
    """Applies the patches that suit a command with these Beam options. Call it before anything imports Beam."""
    if not needs_connectors(beam_args):
        hide_connectors()
    if beam_args:  # Only an option puts Beam's worker threads into this process. Other commands need not import Beam.
        silence_worker_tracebacks()


def needs_connectors(beam_args: Sequence[str]) -> bool:
    """False if the options only set up the local runner. Any other option may name a runner or a bucket."""
    return not all(word.startswith(("--direct_", "--direct-")) for word in beam_args if word.startswith("-"))


def hide_connectors() -> None:
    """Keeps Beam from importing its clients for BigQuery, Dataflow, S3 and more. Our storage has its own clients.

    With the extras installed, this saves 0.7 s of CPU time. A build of 100 images then takes 3 s.
    """
    for name in _CONNECTORS:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    logging.getLogger("apache_beam.io.mongodbio").disabled = True  # It would warn that bson is missing.


def connectors_are_hidden() -> bool:
    """Whether `hide_connectors` has taken effect in this process."""
    return all(sys.modules.get(name, "absent") is None for name in _CONNECTORS)


def silence_worker_tracebacks() -> None:
    """Keeps Beam's workers from printing the traceback of a failed step. Beam has no option for that.

    Without this patch, one bad image puts about 150 lines of traceback before our message. Beam also logs the failure.
    """
    from apache_beam.runners.worker import sdk_worker

    sdk_worker.print = lambda *values, **options: None
