"""What an audit found. `audit --json` prints these fields, and the report shows them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Example:
    """One image of the dataset."""

    split: str
    position: int
    name: str
    label: int
    class_name: str


@dataclass(frozen=True)
class Copies:
    """Images that show the same picture."""

    # The first few, with one from each side of the finding.
    examples: tuple[Example, ...]
    count: int
    # Whether they all have the same bytes.
    is_exact: bool


@dataclass(frozen=True)
class Leak:
    """The pictures that two splits share."""

    smaller: str
    larger: str
    # How many images of the smaller split have a copy in the larger one, and their share of it.
    count: int
    share: float
    first: tuple[Copies, ...]


@dataclass(frozen=True)
class Repeats:
    """Pictures that occur more than once."""

    # The number of such pictures, and of their images beyond the first of each.
    count: int = 0
    extra_images: int = 0
    first: tuple[Copies, ...] = ()


@dataclass(frozen=True)
class SmallClasses:
    """The classes of one split that have no images, or far fewer than most."""

    empty: tuple[str, ...]
    # The number of images, by class.
    tiny: dict[str, int]


@dataclass(frozen=True)
class Agreement:
    """How often a model's first choice is the label, in a sample of one split."""

    split: str
    sampled: int
    # `right`; `wrong`, if another numbering fits; `unclear`, if none does; or `own`, if the classes fit the pictures
    # but have other numbers than the model's, as in a subset that is numbered from 0.
    verdict: str
    # The share that agrees under each numbering, with "as built" first.
    shares: dict[str, float]
    # For `wrong`: the numbering that fits, and the options that give it.
    fitting: str = ""
    flags: str = ""
    # For `right` and `own`, unless the model's `argmax` is the label: its index for each label from 0, or None for a
    # class that it lacks.
    model_indexes: tuple[int | None, ...] = ()


@dataclass(frozen=True)
class Suspect:
    """An image whose label the model finds unlikely. The model may well be the one that is wrong."""

    example: Example
    probability: float
    # The model's own first choice.
    model_labelled_as: str


@dataclass(frozen=True)
class Audit:
    """All findings on one dataset."""

    folder: str
    # The number of images in each split.
    counts: dict[str, int]
    # A hash of the splits' files, by which a report knows that the audit is of these.
    content: str
    searched_near: bool
    leaks: tuple[Leak, ...]
    # The same picture under two labels.
    conflicts: Repeats
    # By split, for those that have any.
    duplicates: dict[str, Repeats]
    small_classes: dict[str, SmallClasses]
    # With --near: the nearly blank images, which it does not compare, and the first few.
    blank_count: int = 0
    blank: tuple[Example, ...] = ()
    model: str = ""
    agreements: tuple[Agreement, ...] = ()
    suspects: tuple[Suspect, ...] = ()
    not_checked: tuple[str, ...] = ()

    @property
    def has_faults(self) -> bool:
        """Whether anything was found that makes a measured accuracy wrong. Duplicates and small classes do not."""
        return bool(self.leaks or self.conflicts.count or any(item.verdict == "wrong" for item in self.agreements))
