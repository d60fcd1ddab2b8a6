"""How workers reach a driver that waits: progress, the first failure, and the outcome.

Runners report counters late or never, and wrap an error in a traceback. So these go through a folder that
both sides see. No result depends on that folder: a failure is also an exception, and the outcome also a metric. A job
that nobody waits for has none.

The first failure is also the stop mark: workers that find one start no further job, and publish nothing.
"""

import os
import tempfile
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

from beam_pipeline import errors, storage
from beam_pipeline.base import liveness, serial
from beam_pipeline.base.progress import Progress
from beam_pipeline.base.resources import shortage
from beam_pipeline.base.wording import shorten
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.errors import Error, RemoteCause, StorageError, causes_of
from beam_pipeline.outcome import Outcome
from beam_pipeline.storage import urls

T = TypeVar("T")

# What progress can be shown for, in order.
ACTIVITIES = ("comparing", "checking", "listing", "listing-inner", "converting", "assembling", "verifying", "hashing")
# On a cluster, a job that is under way looks for the stop mark this often, since each look may be a request.
STOP_CHECK_SECONDS = 1
# A job that is under way says how far it has come at most this often. On a cluster, each time may be a request.
_LOCAL_PROGRESS_SECONDS, _CLUSTER_PROGRESS_SECONDS = 1, 5


class Stopped(Exception):
    """Another worker has failed, or the user has ended the run."""

    def __init__(self, failure: "Failure") -> None:
        super().__init__(failure.message)
        self.failure = failure


@dataclass(frozen=True)
class Failure:
    """An error as data, so that it can pass from a worker to the driver."""

    # The name of its public class.
    kind: str
    message: str
    causes: tuple[str, ...] = ()
    # What the driver is to tidy once the workers have stopped.
    to_tidy: Workspace | None = None

    @staticmethod
    def of(error: Error, to_tidy: Workspace | None = None) -> "Failure":
        public = (errors.DataError, errors.UsageError, errors.StorageError)
        kind = next((kind for kind in public if isinstance(error, kind)), errors.RunnerError)
        return Failure(kind.__name__, str(error), tuple(map(shorten, causes_of(error))), to_tidy)

    def error(self) -> Error:
        error = getattr(errors, self.kind)(*self.message.split("\n"))
        error.__cause__ = RemoteCause(*self.causes) if self.causes else None
        return error


# The key is a channel's folder. Workers that are threads of the driver use these, whatever happens to that folder.
_failures: dict[str | None, Failure] = {}
_steps_under_way: Counter[str | None] = Counter()
_step_ended = threading.Condition()


@dataclass(frozen=True)
class Channel:
    """A run's way to its driver. Without a folder, nobody waits, and what is said goes nowhere."""

    folder: str | None = None
    # In a run on this machine, nothing is retried, so the first failure stops all workers.
    local: bool = False
    # The process that waits for a local run.
    driver: int = 0
    # Whether the driver has found that a cluster's workers may write into one file of the output at once.
    has_coherent_disk: bool = False
    # In a job that builds several splits: which of them speaks. Their progress is added up.
    split_number: int = 0

    def begin(self, stage: str, total: int) -> None:
        """Says that one of the ACTIVITIES begins, and how much there is to do."""
        self._mark(stage, f"total-{self.split_number}", total)

    def advance(self, stage: str, key: str, done: int) -> None:
        """Says how far the job `key` has come. Saying it twice does no harm."""
        self._mark(stage, f"job-{self.split_number}-{key}", done)

    def advancing(self, stage: str, key: str, clock: Callable[[], float] = time.monotonic) -> Callable[[int], None]:
        """`advance` for the inner loop of one job: a function of `done` that is cheap enough to call often.

        Without it, progress could stay at 0 until the end: a worker's jobs take turns, so they all end together.
        """
        seconds = _LOCAL_PROGRESS_SECONDS if self.local else _CLUSTER_PROGRESS_SECONDS
        due, said = clock() + seconds, 0

        def advance_when_due(done: int) -> None:
            nonlocal due, said
            if done > said and clock() >= due:
                self.advance(stage, key, done)
                if said and self.folder:  # The driver lists all marks at each look, so they must not pile up.
                    with suppress(OSError, Error):
                        url = self._mark_url(stage, f"job-{self.split_number}-{key}", said)
                        storage.store(url).delete(url)
                due, said = clock() + seconds, done

        return advance_when_due

    def progress(self) -> Progress | None:
        """For the driver: the latest activity that any worker has reached, and the sum of its jobs' progress."""
        folder = self._url("progress")
        if urls.is_local(folder):
            marks = os.listdir(folder) if os.path.isdir(folder) else []
        else:
            marks = [urls.base_name(stat.url) for stat in storage.store(folder).walk(folder)]
        furthest: dict[str, Counter[str]] = {}
        for stage, key, amount in (mark.split("_") for mark in marks):
            jobs = furthest.setdefault(stage, Counter())
            jobs[key] = max(jobs[key], int(amount))
        if not furthest:
            return None
        stage = max(furthest, key=ACTIVITIES.index)
        total = sum(amount for key, amount in furthest[stage].items() if key.startswith("total-"))
        return Progress(stage, furthest[stage].total() - total, total)

    def fail(self, error: Error, to_tidy: Workspace | None = None) -> None:
        """Tells the driver and the other workers sooner than the runner would. The first failure counts."""
        failure = Failure.of(error, to_tidy)
        if self.local:
            _failures.setdefault(self.folder, failure)
        if self.folder and (not self.local or os.path.isdir(self.folder)):
            with suppress(Error):
                url = self._url("failure.json")
                if not storage.stat(url):  # So the first counts also on a store that ignores a write's condition.
                    storage.store(url).swap(url, None, serial.seal(failure))

    def failure(self) -> Failure | None:
        """The run's first failure, if it has had one."""
        return _failures.get(self.folder) or self._load("failure.json", Failure)

    def stop_if_failed(self) -> None:
        """Raises Stopped if the run has a stop mark. A runner's own cancelling may come late, or leave workers on.

        On a cluster, a mark that cannot be looked for is a StorageError, since going on might publish a cancelled job.
        """
        if not self.folder:
            return
        if self.local and self.folder not in _failures and not os.path.exists(self._url("failure.json")):
            return  # The usual case, in one system call.
        failure = self.failure() if self.local else storage.load(self._url("failure.json"), Failure)
        if failure:
            raise Stopped(failure)

    def stop_check(self) -> Callable[[], None]:
        """`stop_if_failed` for the inner loop of one job: a function that is cheap enough to call often."""
        if self.local:
            return self.stop_if_failed
        due = time.monotonic() + STOP_CHECK_SECONDS

        def check_when_due() -> None:
            nonlocal due
            if time.monotonic() >= due:
                due = time.monotonic() + STOP_CHECK_SECONDS
                self.stop_if_failed()

        return check_when_due

    def leave_proof(self) -> str:
        """Writes a file, and returns its URL. A worker that finds it shares this folder with the driver."""
        url = self._url("driver")
        storage.write(url, b"")
        return url

    def delete_progress(self) -> None:
        """Leaves only the stop mark."""
        storage.store(self._url()).delete_tree(self._url("progress"))

    def run_id(self) -> str:
        """Names this run. On a cluster with a driver, a stage that is computed again gets the same name."""
        return serial.digest(self.folder) if self.folder and not self.local else uuid.uuid4().hex

    @contextmanager
    def step(self) -> Iterator[None]:
        """Held while a step or a job runs."""
        with _step_ended:
            _steps_under_way[self.folder] += 1
        try:
            yield
        finally:
            with _step_ended:
                _steps_under_way[self.folder] -= 1
                _step_ended.notify_all()

    def wait_for_steps(self, seconds: float) -> None:
        """Waits until no step runs in this process. After a failure, the runner returns while others still write."""
        with _step_ended:
            _step_ended.wait_for(lambda: not _steps_under_way[self.folder], seconds)

    def owner(self) -> liveness.Owner:
        """What other rebuilds need in order to tell whether this run is still alive."""
        return liveness.local_owner(self.folder or "", self.driver) if self.local else liveness.cluster_owner()

    def finish(self, outcome: Outcome) -> None:
        """Leaves the outcome for the driver. Not every runner reports metrics, and Beam is slow to collect them."""
        if self.folder:
            with suppress(Error):
                storage.save(self._url("outcome.json"), outcome)

    def outcome(self) -> Outcome | None:
        return self._load("outcome.json", Outcome)

    def _load(self, name: str, kind: type[T]) -> T | None:
        with suppress(Error):
            return storage.load(self._url(name), kind)
        return None

    def _url(self, *names: str) -> str:
        assert self.folder
        return urls.join(self.folder, *names)

    def _mark_url(self, stage: str, key: str, amount: int) -> str:
        return self._url("progress", f"{stage}_{key}_{amount}")

    def _mark(self, stage: str, key: str, amount: int) -> None:
        """Progress is an empty file whose name says it all, so that the driver needs one listing and no read."""
        if not self.folder:
            return
        url = self._mark_url(stage, key, amount)
        with suppress(OSError, Error):  # Progress is not worth a failed build, or an fsync.
            if urls.is_local(url):
                with suppress(FileExistsError):
                    os.mkdir(self._url("progress"))
                os.close(os.open(url, os.O_CREAT | os.O_WRONLY, 0o666))
            else:
                storage.write(url, b"")


@contextmanager
def local_channel() -> Iterator[Channel]:
    """A channel in the temporary folder, whose run counts as alive until the block ends."""
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(tempfile.TemporaryDirectory("", "imagenet-beam-", ignore_cleanup_errors=True))
            stack.enter_context(liveness.alive(folder))
        except OSError as error:
            advice = "Free some space there, or set TMPDIR."
            raise shortage(error) or StorageError(f"The temporary folder: {error.strerror}. {advice}") from error
        yield Channel(folder, local=True, driver=os.getpid())
