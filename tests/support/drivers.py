"""The command line as a process that a test watches and signals while it waits for a job."""

import os
import re
import select
import subprocess
import time
from contextlib import contextmanager

from tests.support import make


@contextmanager
def running(*arguments):
    with subprocess.Popen(
        make.command(*arguments), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as driver:
        try:
            yield driver
        finally:
            driver.kill()


def until(condition, driver=None):
    """Waits for `condition` to give something true, and returns that. The `driver` must not end meanwhile."""
    deadline = time.monotonic() + 180
    while not (found := condition()):
        assert time.monotonic() < deadline
        assert driver is None or driver.poll() is None, driver.stderr.read()
        time.sleep(0.02)
    return found


def until_it_says(driver, pattern):
    """Reads the driver's standard error until it matches `pattern`, and returns that text. The rest stays unread."""
    said = bytearray()

    def has_said():
        # Not `readline`, which reads ahead into a buffer that a later `driver.communicate()` skips.
        if select.select([driver.stderr], [], [], 0)[0]:
            said.extend(os.read(driver.stderr.fileno(), 1 << 16))
        return re.search(pattern.encode(), said)

    until(has_said, driver)
    return said.decode()
