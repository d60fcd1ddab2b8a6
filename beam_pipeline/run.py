"""What a worker needs to know of the split that it works on."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

from beam_pipeline.channel import Channel
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.errors import naming_split


@dataclass(frozen=True)
class Run:
    """One split's options, its way to the driver, and where it works. A copy goes with each of its jobs."""

    # Once the inputs are pinned, `settings.input` is empty, since there may be thousands. `Inputs.given` has them.
    settings: Settings
    channel: Channel
    space: Workspace

    def naming_errors(self) -> AbstractContextManager[None]:
        """In a dataset of several splits, errors leave the block with this split's name in their message."""
        return naming_split(self.settings.split if self.settings.siblings else "")
