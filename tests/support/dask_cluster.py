"""A Dask scheduler and worker processes on loopback, and ways to kill or hold a worker in a chosen stage.

Workers are forked from a process that has loaded Beam and the kernels, so that none gets a head start and takes the
others' tasks. One that dies is replaced, as Dask's nanny would do in several seconds. Each logs to `<pid>.log`.
"""

import asyncio
import logging
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from beam_pipeline.base.limits import Limits
from tests.support import make, servers

LOOPBACK_ONLY = ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0")


@dataclass(frozen=True)
class Cluster:
    address: str
    folder: Path
    scheduler: subprocess.Popen

    @property
    def arguments(self):
        return ["--runner=DaskRunner", f"--dask_client_address={self.address}"]

    def converted(self):
        """How many conversion tasks each worker has finished, by process id."""
        return {int(log.stem): log.read_text().count("ConvertImages: job") for log in self.folder.glob("*.log")}

    def kill_in(self, *stages):
        """The first worker that has done some of each of these stages dies, before Dask has its result."""
        for stage in stages:
            (self.folder / f"kill-{stage}").touch()

    def stages_without_a_kill(self):
        return [path.name.removeprefix("kill-") for path in self.folder.glob("kill-*")]

    @contextmanager
    def holding(self, stage):
        """Workers wait before they begin this stage's work. Yields a function that tells whether one does."""
        (hold := self.folder / f"hold-{stage}").touch()
        try:
            yield (self.folder / "held").exists
        finally:
            hold.unlink()
            (self.folder / "held").unlink(missing_ok=True)

    def is_idle(self):
        return not any(self.folder.glob("busy-*"))


@contextmanager
def scheduler():
    """Yields its address and its process."""
    port = servers.free_port()
    with servers.serving(
        [sys.executable, "-m", "dask", "scheduler", f"--port={port}", *LOOPBACK_ONLY], port
    ) as process:
        yield f"tcp://127.0.0.1:{port}", process


@contextmanager
def started(folder, kinds=("sound",) * 3):
    """A cluster with a worker of each of these `kinds`, which `_become` lists."""
    from distributed import Client

    with scheduler() as (address, process):
        command = [sys.executable, "-m", __name__, address, folder, *kinds]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, cwd=servers.REPOSITORY, start_new_session=True, **quiet) as parent:
            try:
                with Client(address, set_as_default=False) as client:
                    client.wait_for_workers(len(kinds), timeout=120)
                yield Cluster(address, folder, process)
            finally:
                os.killpg(parent.pid, signal.SIGKILL)  # Workers outlive a SIGTERM once the scheduler has gone.


def _keep_workers(address, folder, kinds):
    from beam_pipeline.runners.dask import cluster  # noqa: F401

    _load_kernels()
    _add_faults(folder)
    running = {_fork(address, folder, kind): kind for kind in kinds}
    while True:
        pid, status = os.wait()
        for path in folder.glob(f"busy-{pid}-*"):  # Only now, since its other threads held theirs to the end.
            path.unlink()
        if os.WIFSIGNALED(status):
            running[_fork(address, folder, running[pid])] = running[pid]


def _load_kernels():
    import numpy as np

    from beam_pipeline.imaging import crop, decode, recipes, tensors

    data, recipe = make.jpeg(0), recipes.RECIPES["paddle"]
    decode.decode(data, Limits(), check_only=True)
    pixels = crop.resize_and_crop(recipe, decode.decode(data, Limits()), data, is_upright=False)
    tensors.write_tensor(recipe, pixels, np.empty(recipe.image_bytes, np.uint8))


def _fork(address, folder, kind):
    from distributed import Worker

    async def work():
        async with Worker(address, nthreads=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as worker:
            await worker.finished()

    if pid := os.fork():
        return pid
    logging.basicConfig(level=logging.INFO, filename=folder / f"{os.getpid()}.log", force=True)
    _become(kind, folder)
    asyncio.run(work())
    os._exit(0)


def _become(kind, folder):
    if kind == "without the package":
        sys.modules.update(dict.fromkeys(name for name in sys.modules if name.startswith("beam_pipeline")))
    elif kind == "with another Pillow":
        sys.modules["PIL"].__version__ = "9.9.9"
    elif kind == "in another folder":  # So /proc/self/cwd is another place, as an unshared mount would be.
        os.chdir(folder)
    elif kind == "on NFS":
        sys.modules["beam_pipeline.storage.mounts"].file_system_of = lambda path: "nfs4"
    else:
        assert kind == "sound"


def _add_faults(folder):
    from beam_pipeline.pipeline import execution

    def with_faults(piece, name_of):
        def run(stage, element):
            name = name_of(stage)
            (busy := folder / f"busy-{os.getpid()}-{time.monotonic_ns()}").touch()
            try:
                while (folder / f"hold-{name}").exists():
                    (folder / "held").touch()
                    time.sleep(0.02)
                result = piece(stage, element)
            finally:
                busy.unlink()
            with suppress(FileNotFoundError):
                (folder / f"kill-{name}").unlink()
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return run

    execution.apply = with_faults(execution.apply, lambda stage: stage.name)
    execution.work = with_faults(execution.work, lambda stage: stage.name)
    execution.finish = with_faults(execution.finish, lambda _: "CleanUp")


if __name__ == "__main__":
    _keep_workers(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])
