"""The entry point: one message and one exit code for whatever happens."""

import gc
import importlib
import json
import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from beam_pipeline.base.resources import require_file_locks, shortage
from beam_pipeline.cli import arguments as command_line
from beam_pipeline.cli import display
from beam_pipeline.errors import Error, StorageError, causes_of, printable
from beam_pipeline.runners import beam_patches

# The commands that have a module of their own. Only the one that runs is imported.
_MODULES = {
    "audit": "audit_command",
    "info": "info_command",
    "inspect": "inspect_command",
    "rollback": "version_commands",
    "versions": "version_commands",
}
_OUTPUT_LOST = "Standard output: {cause}. The work is done, but its summary is lost. Free some space, and run it again."


class _Terminated(KeyboardInterrupt):
    """SIGTERM, handled as Ctrl-C is."""


def main(given: Sequence[str], *, owns_process: bool = False) -> int:
    """Runs the command that the arguments name, and returns its exit code. It patches Beam only if `owns_process`."""
    as_json, verbose = bool({"--json", "--json=true"} & set(given)), False
    causes: Sequence[str] = ()
    try:
        arguments, beam_args = command_line.parse(given)
        verbose = getattr(arguments, "verbose", False)
        _set_up_logging(verbose)
        require_file_locks()
        if owns_process:
            beam_patches.apply(beam_args)
        module = importlib.import_module(f"beam_pipeline.cli.{_MODULES.get(arguments.command, 'commands')}")
        if arguments.command in command_line.RUNNING_A_JOB:
            return getattr(module, arguments.command.replace("rebuild", "build"))(arguments, beam_args)
        return getattr(module, arguments.command)(arguments)
    except Error as error:
        message, code, causes = str(error), error.exit_code, causes_of(error)
    except Exception as exception:
        out_of_resources = shortage(exception)
        if out_of_resources is None:
            raise
        message, code = str(out_of_resources), out_of_resources.exit_code
    except KeyboardInterrupt as interrupt:
        message = "Interrupted. The same command carries on where this one stopped."
        code = 128 + (signal.SIGTERM if isinstance(interrupt, _Terminated) else signal.SIGINT)
    if verbose:
        for cause in reversed(causes):
            print(f"Cause: {printable(cause)}", file=sys.stderr)
    print(f"imagenet-beam: {message}", file=sys.stderr)
    if as_json:
        print(json.dumps({"status": "failed", "exit_code": code, "error": message}))
    return code


def run(given: Sequence[str] | None = None) -> NoReturn:
    """`main` as a whole process: it sets up signals and streams, and exits."""
    signal.signal(signal.SIGTERM, _on_sigterm)
    gc.set_threshold(200_000)  # With the default, garbage collection takes a quarter of the start-up.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Else NumPy starts one idle thread per core.
    display.make_tolerant()
    try:
        code = main(sys.argv[1:] if given is None else given, owns_process=True)
    except BrokenPipeError:
        code = 128 + signal.SIGPIPE
    with suppress(OSError):
        sys.stdout.flush()
        if code == 0 and (error := display.lost_output()):
            code = StorageError.exit_code
            print(f"imagenet-beam: {_OUTPUT_LOST.format(cause=error.strerror)}", file=sys.stderr)
        sys.stderr.flush()
    # Everything that matters is stored. A normal exit would wait for the threads of a stopped pipeline.
    os._exit(code)


def _on_sigterm(*_: object) -> None:
    raise _Terminated


def _set_up_logging(verbose: bool) -> None:
    logging.basicConfig(level=logging.INFO)
    if not verbose:
        logging.disable(logging.CRITICAL)
        warnings.simplefilter("ignore")
        threading.excepthook = lambda _: None  # Beam's own threads fail loudly when a worker dies.
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
        os.environ.setdefault("PYTHONWARNINGS", "ignore")  # For worker processes.
