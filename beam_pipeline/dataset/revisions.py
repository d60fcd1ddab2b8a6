"""Revisions of this code, which decide whether unfinished work and finished splits survive an upgrade."""

import hashlib
from functools import cache
from pathlib import Path

# Goes up with each release that writes other bytes for some input. Manifests record it.
#   2: a JPEG that only a lenient decoder takes is re-encoded.
#   3: labels are chosen among several sources, and a split takes the class table of those beside it.
#   4: pictures are stored as they are seen, without their location, and without metadata that readers fail on.
#   5: split folders and --holdout keep splits apart, labels follow one rule and stay, and shards follow the size.
OUTPUT_REVISION = 5


@cache
def code_revision() -> str:
    """A hash of this package's source. Unfinished work is tied to it, so nobody has to remember to raise a number."""
    state = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        state.update(path.read_bytes())
    return state.hexdigest()[:16]
