"""One build's conversion, and the names of its files in the work folder.

Each name has a hash of all that the file is made from. So whoever writes a name writes the same bytes, and a build
never takes another's work for its own. A user's step may give other bytes each time, as a model on a GPU does. So with
one, each attempt at a task has names of its own for its parts.
"""

from dataclasses import dataclass

from beam_pipeline.base.serial import digest
from beam_pipeline.config.settings import Settings
from beam_pipeline.conversion.image import decoder_versions
from beam_pipeline.conversion.plan import Plan, Task
from beam_pipeline.dataset.revisions import code_revision
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.outputs import registry
from beam_pipeline.outputs.format import OutputFormat
from beam_pipeline.storage import Span, urls

# The folders that a conversion fills, below the work folder.
FOLDERS = ("plans", "parts", "receipts", "staged")


@dataclass(frozen=True)
class PreviousVersion:
    """What a rebuild may reuse of the same split in the previous version."""

    folder: str
    # By task number: the byte range and the CRC32C of the published receipt with that task's outline, if there is one.
    receipts: dict[int, tuple[Span, int]]
    # The path of each file, by its size and CRC32C.
    paths: dict[tuple[int, int], str]


@dataclass(frozen=True)
class Conversion:
    """A plan, and all else that a worker needs to run any of its tasks."""

    settings: Settings
    space: Workspace
    plan: Plan
    # Tells this run's receipts from those that it found.
    run_id: str
    # The `code_versions` that every worker must have.
    libraries: dict[str, str]
    # Whether the output is on a disk where all workers may write into one file at once.
    shares_a_disk: bool
    previous: PreviousVersion | None = None
    # With a user's step, once the tasks are done: a hash of the attempts whose parts are to be joined.
    attempts: str = ""

    @property
    def formats(self) -> tuple[OutputFormat, ...]:
        return registry.stored_by(self.settings, self.plan.schema)

    def is_in_place(self, format: OutputFormat) -> bool:
        """Whether tasks write at their offsets in the format's one file, so that no parts need joining."""
        may_borrow_parts = bool(self.previous and self.previous.receipts)
        return self.shares_a_disk and not may_borrow_parts and format.bytes_per_example is not None


def code_versions(settings: Settings) -> dict[str, str]:
    """The versions of the code that can change the bytes, as this worker has them."""
    writers = {
        name: version for format in registry.written_by(settings) for name, version in format.libraries().items()
    }
    return decoder_versions(settings) | writers | {"imagenet-beam-source": code_revision()}


def plan_url(space: Workspace) -> str:
    return space.url("plans", space.build_key, "plan.arrows")


def part_url(conversion: Conversion, task: Task, format: OutputFormat, attempt: str = "") -> str:
    """The file that holds a task's part. All tasks share the file of a format that is written in place."""
    if conversion.is_in_place(format):
        return in_place_url(conversion, format)
    return conversion.space.url("parts", ".".join(filter(None, (_task_stem(conversion, task), attempt, format.name))))


def in_place_url(conversion: Conversion, format: OutputFormat) -> str:
    return conversion.space.url("parts", f"{_in_place_stem(conversion)}.{format.name}")


def listing_url(conversion: Conversion, format: OutputFormat) -> str:
    """Where the listing of a format with loose files is staged. Tasks write the files beside it."""
    return urls.join(in_place_url(conversion, format), urls.base_name(format.path(conversion.settings, 0, 1)))


def hashes_url(conversion: Conversion, task: Task) -> str:
    return conversion.space.url("parts", f"{_task_stem(conversion, task)}.sha256")


def receipt_url(conversion: Conversion, task: Task) -> str:
    return conversion.space.url("receipts", f"{_task_stem(conversion, task)}.json")


def staged_url(conversion: Conversion, name: str) -> str:
    """Where a finished file waits to be checked and published."""
    space, made_from = conversion.space, digest((conversion.plan.key, conversion.libraries))
    return space.url("staged", f"{space.build_key}-{made_from}{conversion.attempts}", name)


def stems(conversion: Conversion) -> set[str]:
    """The names, without extension, of the parts and receipts that this conversion can use."""
    return {_in_place_stem(conversion), *(_task_stem(conversion, task) for task in conversion.plan.tasks)}


def _task_stem(conversion: Conversion, task: Task) -> str:
    # A part's place in a shared file or folder depends on the whole plan.
    is_shared = any(conversion.is_in_place(format) or format.loose_files for format in conversion.formats)
    plan_key = conversion.plan.key if is_shared else ""
    return f"{task.number:06d}-{digest((task.key, plan_key, conversion.libraries))}"


def _in_place_stem(conversion: Conversion) -> str:
    return f"whole-{digest((conversion.plan.key, conversion.libraries))}"
