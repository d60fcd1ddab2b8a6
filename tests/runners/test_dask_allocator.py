"""A worker that Dask has started reuses an image's memory."""

import os
import platform
import subprocess
import sys

import pytest

COUNT_PAGE_FAULTS = """
import resource
from beam_pipeline.runners.dask.allocator import reuse_freed_memory

def faults_for_100_images():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(100):
        bytearray(600_000)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

print(faults_for_100_images())
reuse_freed_memory()
print(faults_for_100_images())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc has these thresholds")
@pytest.mark.parametrize("chosen, reuses", [({}, True), ({"MALLOC_MMAP_THRESHOLD_": "131072"}, False)])
def test_freed_memory_is_reused_unless_the_user_has_chosen(chosen, reuses):
    environment = os.environ | {"MALLOC_TRIM_THRESHOLD_": "65536"} | chosen
    output = subprocess.check_output([sys.executable, "-c", COUNT_PAGE_FAULTS], env=environment)
    before, after = map(int, output.split())
    assert (after < before / 10) == reuses
