"""Small builds through the real graph: on threads of this process, where a test can reach into them, or cut short."""

import os
import subprocess
import sys
import threading

import beam_pipeline
from tests.support import make
from tests.support.servers import REPOSITORY

OPTIONS = {"recipe": make.SMALL, "shards": 8}
THREADS = ("--direct_running_mode=multi_threading", "--direct_num_workers=2")
PROCESSES = ("--direct_running_mode=multi_processing", "--direct_num_workers=2")
ONE_WORKER = ("--direct_running_mode=in_memory",)  # It starts soonest.
_INTERRUPTED = 77


def build(input, output, beam_args=None, **options):
    return beam_pipeline.build(input, output, beam_args=beam_args or THREADS, **OPTIONS | options)


def rebuild(input, output, beam_args=None, **options):
    return beam_pipeline.rebuild(input, output, beam_args=beam_args or THREADS, **OPTIONS | options)


def interrupt(command, input, output, cwd=REPOSITORY, **options):
    """Runs `build` or `rebuild` in a process that dies, without a word, once three tasks have receipts.

    It imports the package that lies in `cwd`.
    """
    script = f"import sys; sys.path.append({str(REPOSITORY)!r}); from tests.support import graph; graph._die_early()\n"
    script += f"graph.{command}({str(input)!r}, {str(output)!r}, **{options!r})"
    done = subprocess.run([sys.executable, "-c", script], cwd=cwd, capture_output=True, text=True, timeout=120)
    assert done.returncode == _INTERRUPTED, done.stderr


def _die_early():
    from beam_pipeline.conversion import tasks

    real, converted, one_at_a_time = tasks.convert, [], threading.Lock()

    def counted(*arguments, **named):
        with one_at_a_time:
            converted.append(real(*arguments, **named))
            if len(converted) == 3:
                os._exit(_INTERRUPTED)
            return converted[-1]

    tasks.convert = counted
