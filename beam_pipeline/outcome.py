"""The results that the Python API returns. `--json` prints the same fields."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Output:
    """The files of one kind in a split."""

    kind: str  # shard (for tfrecord), index, rejects, or another value of `write`
    path: str  # The first file's path, below the split's folder.
    files: int  # How many files there are.
    size: int  # Their bytes together. For the shards of a dry run, an estimate.


@dataclass(frozen=True)
class Sample:
    """One of the first examples of a dry run, for a person to check the labels by."""

    name: str
    label: int
    class_name: str
    # With --multi-label. `label` is then -1, and `class_name` has the names of all of these.
    labels: tuple[int, ...] = ()


@dataclass(frozen=True)
class Changes:
    """How a version differs from the one that it replaced."""

    previous: str
    # Numbers of images. One that has other bytes and another class counts as changed and as relabelled.
    added: int = 0
    removed: int = 0
    changed: int = 0
    relabelled: int = 0
    # The same bytes under another name. If its class is another too, it counts as relabelled instead.
    renamed: int = 0
    # The share of the earlier images that were removed, changed or relabelled. Of several splits, the largest.
    share: float = 0.0
    classes_added: int = 0
    classes_removed: int = 0
    # Classes that both versions have, under different labels.
    classes_renumbered: int = 0


@dataclass(frozen=True)
class Outcome:
    """What a build came to. For a whole dataset, the counts are sums, and `splits` has each split's own."""

    # built, unchanged, superseded (a newer rebuild holds the pointer), rolled-back (so not published again), dry-run,
    # or submitted (nobody waits).
    status: str
    # Empty for a whole dataset.
    split: str
    # Where the split lies. For `rebuild`, the version's folder.
    folder: str
    # A hash of the inputs' versions and of the options that decide the bytes.
    fingerprint: str = ""
    # The number of examples, and of classes.
    count: int = 0
    class_count: int = 0
    # The number of images that an earlier, interrupted run had converted.
    reused: int = 0
    # The number of images that the shards hold as a new RGB JPEG, since TensorFlow would not take the original, or
    # since --exif apply turned it.
    reencoded: int = 0
    # The number of images left out, by fault: bad-image, missing-image or unlabelled.
    skipped: dict[str, int] = field(default_factory=dict)
    outputs: tuple[Output, ...] = ()
    binary_md5: str | None = None
    samples: tuple[Sample, ...] = ()
    # Sentences for a person to read, such as where the labels came from.
    notes: tuple[str, ...] = ()
    # The versions that `rebuild` deleted because of `keep`.
    pruned: tuple[str, ...] = ()
    # The job's id on a cluster.
    job_id: str | None = None
    # False with --labels-from none. Every label is then -1, and `class_count` is that of the class table, if any.
    labelled: bool = True
    # For `rebuild`: the shards and binaries that were taken over from the version before, as they were.
    files_reused: int = 0
    # For a `rebuild` that has moved the pointer from an earlier version.
    changes: Changes | None = None
    splits: tuple["Outcome", ...] = ()
    # For a split: how many of the classes have no image in it.
    empty_classes: int = 0
    # For a split: what its `tfrecord` shards add to each label. In other outputs, labels count from 0.
    tfrecord_label_offset: int = 0
    # True with --multi-label. `empty_classes` and `changes.relabelled` then do not count by the lists of labels.
    multi_label: bool = False

    def noting(self, *notes: str) -> "Outcome":
        """The same outcome with further notes."""
        return replace(self, notes=(*self.notes, *notes))


@dataclass(frozen=True)
class Verdict:
    """What reading a split back came to."""

    split: str
    folder: str
    # The number of examples, and of bytes, that the manifest lists. Without one, those that were found.
    count: int
    size: int
    # One line for each damaged file, naming the file and the examples.
    problems: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    binary_md5: str | None = None
    # For shards without a manifest: sentences on what was found, and on what could not be checked.
    notes: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()

    @property
    def sound(self) -> bool:
        """Whether the split passed the check. Warnings do not count."""
        return not self.problems
