"""Stores what a release writes, for the tests in this folder: `python -m tests.releases.record CHECKOUT`.

It runs the package in CHECKOUT, on Linux, and writes below tests/data/releases/<commit>:

    digests.json     the digests that each case of builds.py gave
    libraries.json   the versions of the codecs behind them
    splits/          the outputs of splits.py, with what the readers gave of them in splits.json

A second run writes the tables again, as is needed when a new Pillow encodes other bytes. It never replaces a stored
input or split.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path

from tests.releases import inputs, stored
from tests.support import files, servers


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path, help="a clean git checkout of the release")
    checkout = parser.parse_args().checkout.resolve()
    if _git(checkout, "status", "--porcelain"):
        parser.error(f"{checkout} has changes, so it is not a release.")
    folder = stored.FOLDER / _git(checkout, "rev-parse", "HEAD")[:7]

    inputs.store_missing()
    with tempfile.TemporaryDirectory() as cache, servers.s3_server() as url:
        os.environ.update(AWS_ENDPOINT_URL=url, NUMBA_CACHE_DIR=cache, PYTHONPATH=str(checkout))
        _import_package_from(checkout)
        inputs.upload()
        for name, table in _record(folder):
            files.put(folder / f"{name}.json", json.dumps(table, indent=1) + "\n")
            print(f"{folder.name}/{name}.json: {len(table)} entries")


def _git(checkout, *arguments):
    return subprocess.run(["git", "-C", checkout, *arguments], check=True, capture_output=True, text=True).stdout


def _import_package_from(checkout):
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(checkout))
    import beam_pipeline

    if Path(beam_pipeline.__file__).parents[1] != checkout:
        sys.exit(f"The package came from {beam_pipeline.__file__}, not from {checkout}.")


@contextmanager
def _beside_the_inputs():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        inputs.lay_out(Path(folder))
        yield


def _record(folder):
    """Yields each table with its name."""
    # These import the package, so they wait until it is the release's.
    import beam_pipeline
    from tests.releases import builds, splits
    from tests.support.graph import ONE_WORKER

    def table(result, cases):
        return {case: _beside_the_inputs()(result)(case) for case in cases}

    def store_split(name):
        target = folder / "splits" / name
        if not target.exists():
            splits.run(name)
            shutil.copytree(name, target)
        return splits.contents(target)

    yield "splits", table(store_split, splits.SPLITS)
    yield "libraries", builds.libraries()
    yield "digests", table(partial(builds.result, partial(beam_pipeline.build, beam_args=ONE_WORKER)), builds.BUILDS)


if __name__ == "__main__":
    main()
