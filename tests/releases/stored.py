"""What `record.py` stored of each release."""

import json
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "data" / "releases"
RELEASES = sorted(path.name for path in FOLDER.glob("*") if path.is_dir())


def read(release, name):
    return json.loads((FOLDER / release / f"{name}.json").read_text())


def cases(name):
    """Every (release, key) in the tables with this name."""
    return [(release, key) for release in RELEASES for key in read(release, name)]
