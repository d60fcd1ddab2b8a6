"""The settings of a whole job: a build of one or more splits, or the hashing for an audit.

The runners take either. They read only what both have: `input`, `output`, `split`, `to_build`, `named_files`, `write`,
`dry_run` and `is_labelled`.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

from beam_pipeline.config.settings import LIST_OPTIONS, Hashing, Settings


@dataclass(frozen=True, kw_only=True)
class DatasetSettings:
    """The checked options of `build` or `rebuild`. `request.dataset_settings` makes them from a user's values."""

    splits: tuple[Settings, ...]
    # The name of a split that is built by itself. It has its own pointer, and its outcome is the job's.
    # Empty for a whole dataset, whose splits have their names in their own `Settings.split`.
    split: str = ""
    # The splits that `rebuild --split` did not pick. They are carried over from the current version as they are.
    carried: tuple[str, ...] = ()
    # For `rebuild`: the output is a root of versions, of which `keep` stay.
    versioned: bool = False
    keep: int | None = None
    # A note for the summary on each option that no split has a use for.
    remarks: tuple[str, ...] = ()
    # If no option names the splits: the dataset to build instead, should the source have a folder for each usual split.
    if_split_folders: "DatasetSettings | None" = None

    def for_split_folders(self, found: Collection[str]) -> "DatasetSettings":
        """The settings for a source that has folders for the splits `found`. With none, they stay as they are."""
        whole = self.if_split_folders
        if not (whole and found) or any(x.holdout and x.split_in_source not in found for x in whole.splits):
            return self
        splits = tuple(replace(x, is_from_split_folders=True) for x in whole.splits if x.split_in_source in found)
        carried = tuple(name for name in whole.carried if name in found)
        if len(carried) == len(splits):  # --split picks a folder that the source lacks.
            return self
        return replace(whole, splits=splits, carried=carried, versioned=self.versioned, keep=self.keep)

    @property
    def to_build(self) -> tuple[Settings, ...]:
        """The splits whose inputs are read."""
        return tuple(split for split in self.splits if split.split not in self.carried)

    @property
    def input(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(url for split in self.to_build for url in split.input))

    @property
    def named_files(self) -> tuple[str, ...]:
        """The lists and box files that the options name beside the inputs."""
        return tuple(filter(None, (getattr(split, name) for split in self.to_build for name in LIST_OPTIONS)))

    @property
    def output(self) -> str:
        return self.splits[0].output

    @property
    def write(self) -> tuple[str, ...]:
        """The formats that any split is written in."""
        return tuple(sorted({name for split in self.splits for name in split.write}))

    @property
    def dry_run(self) -> bool:
        return self.splits[0].dry_run

    @property
    def is_labelled(self) -> bool:
        return any(split.is_labelled for split in self.splits)


@dataclass(frozen=True)
class AuditSettings:
    """The splits whose images `audit` needs hashes of. `output` is the folder that the hashes go to."""

    output: str
    hashing: tuple[Hashing, ...]

    # It builds no split.
    split = ""
    to_build = named_files = write = ()
    dry_run = is_labelled = False

    @property
    def input(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(item.folder for item in self.hashing))


JobSettings = DatasetSettings | AuditSettings
