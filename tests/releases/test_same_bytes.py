"""The same command gives the shards, binary, index and rejects that each release gave."""

from functools import partial

import pytest

import beam_pipeline
from tests.releases import builds, stored
from tests.support import files, graph, make, steps

pytestmark = pytest.mark.usefixtures("beside_the_inputs")

# Output revision 2 re-encodes a JPEG that only a lenient decoder takes.
CHANGED_ON_PURPOSE = ("c15f0f4", "lenient jpeg")


def check(build, release, case):
    assert builds.result(partial(build, **make.AS_REFERENCES), case) == stored.read(release, "digests")[case], (
        f"Recorded with {stored.read(release, 'libraries')}, and run with {builds.libraries()}. "
        "If those differ, record the release again: see record.py."
    )


@pytest.mark.parametrize(("release", "case"), [pair for pair in stored.cases("digests") if pair != CHANGED_ON_PURPOSE])
def test_the_steps_give_the_bytes_of_the_release(release, case):
    check(steps.build, release, case)


@pytest.mark.parametrize("release", stored.RELEASES)
@pytest.mark.parametrize("case", ["defaults", "torchvision, shuffle, gzip", "skipping"])
def test_the_graph_gives_the_bytes_of_the_release(release, case):
    check(partial(beam_pipeline.build, beam_args=graph.THREADS), release, case)


def test_a_lenient_jpeg_changes_only_its_own_record():
    release, case = CHANGED_ON_PURPOSE
    today, recorded = builds.result(steps.build, case), stored.read(release, "digests")[case]
    assert today.keys() == recorded.keys()
    # The index has the record's length.
    assert {path for path in today if today[path] != recorded[path]} == {
        "validation-00001-of-00002",
        "meta/validation.index.tsv",
    }
    assert files.manifest("out")["reencoded_examples"] == ["b.jpg"]
