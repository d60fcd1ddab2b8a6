"""Which members are the images of this build."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pyarrow.compute as pc

from beam_pipeline.base import split_names
from beam_pipeline.base.texts import Mask, Numbers, Texts, is_repeated, to_mask
from beam_pipeline.base.wording import counted, examples, listed, option
from beam_pipeline.config.settings import Settings
from beam_pipeline.errors import DataError
from beam_pipeline.imaging import lookalikes
from beam_pipeline.labels.matching import Matcher
from beam_pipeline.sources import names, unreadable
from beam_pipeline.sources.catalogue import Catalogue
from beam_pipeline.sources.containers import registry
from beam_pipeline.sources.containers.base import OwnSplits
from beam_pipeline.sources.inputs import folder_with_images
from beam_pipeline.storage import urls


@dataclass(frozen=True, eq=False)
class Images:
    """The images that need a label, and the catalogue that they come from. A member's number is its row there."""

    settings: Settings
    catalogue: Catalogue
    # Whether each member is an image by its extension, outside hidden folders.
    everywhere: Mask
    # Whether --include takes a member, by number; and whether it would take one with this name.
    included: Mask
    includes: Callable[[str], bool]
    # Returns the one matcher over all members. It is made on first use, since only lists need it.
    matcher: Callable[[], Matcher]
    # The split of each folder that lies in a split folder. Empty if this split takes all folders, as `all` does.
    split_of: Mapping[str, str]
    # Whether a name is that of a class in --classes or in the dataset's table. `labelling` fills it in.
    is_class: Callable[[str], bool] = lambda name: False

    @property
    def names(self) -> Texts:
        """The name of every member, by number: also of those that are not images."""
        return self.catalogue.names

    def knows(self, name: str) -> bool:
        """Whether a text from a list names an image of the source."""
        return self.matcher().knows(name)

    @cached_property
    def is_taken(self) -> Mask:
        """The images that --include takes."""
        return self.everywhere & self.included

    @property
    def numbers(self) -> Numbers:
        """The members that `is_taken` marks."""
        return np.flatnonzero(self.is_taken)

    @cached_property
    def count(self) -> int:
        return int(self.is_taken.sum())

    @cached_property
    def in_name_order(self) -> Numbers:
        """The members that `everywhere` marks, in the order of the names."""
        order = pc.sort_indices(self.names.array).to_numpy().view(np.int64)
        return order if self.everywhere.all() else order[self.everywhere[order]]

    def folders_of(self, members: Mask) -> list[str]:
        """The distinct folders of these members."""
        folders = self.catalogue.folders
        return folders.dictionary.take(pc.unique(folders.indices.filter(members))).to_pylist()

    def by_name(self) -> Numbers:
        """`numbers`, in the order of the names."""
        return self.in_name_order[self.is_taken[self.in_name_order]]

    @cached_property
    def other_files(self) -> Mapping[int, str]:
        """The names of the members that are not images, by number."""
        numbers = np.flatnonzero(~self.catalogue.is_image)
        return dict(zip(numbers.tolist(), self.names.at(numbers), strict=True))

    def mask(self, numbers: Iterable[int]) -> Mask:
        """These members as a mask."""
        mask = np.zeros(len(self.names), bool)
        mask[numbers if isinstance(numbers, np.ndarray) else np.fromiter(numbers, np.int64)] = True
        return mask


def find_images(settings: Settings, catalogue: Catalogue) -> Images:
    """The members that are images and that this split takes. Raises `DataError` if there can be none."""
    split_of = _split_folders(settings, catalogue)
    includes, findable, everywhere = _inclusion(settings, catalogue, split_of), catalogue.names, catalogue.is_image
    included = np.fromiter(map(includes, findable), bool) if includes else np.ones(len(findable), bool)
    if findable.matching(lookalikes.OFTEN_CONVERTED_NAME).any():
        # With a converted copy beside it, an original is no image, and no list's name means it.
        is_original = np.fromiter(map(lookalikes.converted_originals(findable).__contains__, findable), bool)
        findable, everywhere = Texts(pc.if_else(is_original, "", findable.array)), everywhere & ~is_original
    is_hidden = to_mask(pc.match_substring_regex(catalogue.folders.dictionary, names.IN_HIDDEN_FOLDER))
    visible = everywhere & ~is_hidden[catalogue.folders.indices.to_numpy()]
    if (included & visible).any():  # Else the hidden folders are what the user is after.
        everywhere = visible
    # A list may still name images that have no extension.
    if not ((everywhere & included).any() or (settings.label_file and settings.takes_labels_of_lists)):
        raise DataError(explain_no_images(settings, catalogue))
    test = includes or (lambda name: True)
    return Images(settings, catalogue, everywhere, included, test, cache(lambda: Matcher(findable, test)), split_of)


def check_stored_once(images: Images) -> None:
    """Refuses two images or `.cls` files of the same name, since a label could mean either."""
    counts = Counter(images.names.at(np.flatnonzero(is_repeated(images.names.hashes()) & images.included)))
    repeated = [name for name, count in counts.items() if count > 1 and (names.is_image(name) or name.endswith(".cls"))]
    if repeated:
        copies = images.catalogue.members([at for at, name in enumerate(images.names) if name == repeated[0]][:2])
        raise DataError(
            f"{repeated[0]} is stored twice: in {copies[0].archive} at byte {copies[0].offset:,}, and in "
            f"{copies[1].archive} at byte {copies[1].offset:,} ({counted(len(repeated), 'name')} in all: "
            f"{examples(repeated)}). Pack each image once, and pass each archive once."
        )


def explain_no_images(settings: Settings, catalogue: Catalogue) -> str:
    """The error for a build without images, with the likeliest cause."""
    source = examples(map(urls.display, settings.input))
    for container in registry.CONTAINERS.values():
        if explanation := container.explain_unusable(catalogue.names):
            return f"{source} {explanation}"
    if not any(map(names.is_image, catalogue.names)) and (explanation := unreadable.explain_members(catalogue.names)):
        return f"{source} {explanation}"
    if (
        settings.include
        and not _split_folders(settings, catalogue)
        and (there := examples(name for name in catalogue.names if names.is_image(name)))
    ):
        globs = " ".join(option("--include", glob) for glob in settings.include)
        return f"{globs} matches no image. {source} has {there}."
    if splits := _own_splits(catalogue):
        return f"{source} {splits.explain_absent(settings.split_in_source)}"
    if found := sorted(set(_split_folders(settings, catalogue).values())):
        return (
            f"{source} has folders for {listed(found)}, and none for {settings.split_in_source}. "
            f"Pass one of those as --split, or --split all to mix them. If a column has it, pass --split-column."
        )
    for name in catalogue.names:
        if cause := lookalikes.cause_for(name):
            return f"{source} holds no images that can be read. As for {name}, {cause}."
    return f"{source} holds no images" + (f", only {examples(catalogue.names)}." if catalogue.names else ".")


def _inclusion(settings: Settings, catalogue: Catalogue, split_of: Mapping[str, str]) -> Callable[[str], bool] | None:
    """Returns a test of whether this split takes a member: by --include, and by the source's own splits.

    None if it takes all.
    """
    matches, ours = _include_test(settings), split_names.split_of(settings.split_in_source)
    if not settings.include and (splits := _own_splits(catalogue)):
        return lambda name: splits.contains(name, settings.split_in_source)
    if split_of:
        return lambda name: split_of.get(names.folder(name)) == ours and matches(name)
    return matches if settings.include else None


def _include_test(settings: Settings) -> Callable[[str], bool]:
    if not settings.include:
        return lambda name: True
    globs = (names.glob_pattern(names.clean(glob).rstrip("/"), star_crosses_folders=True) for glob in settings.include)
    pattern = re.compile(f"(?:^|/)(?:{'|'.join(globs)})(?:/|$)", re.DOTALL)
    return lambda name: bool(pattern.search(name))


def _split_folders(settings: Settings, catalogue: Catalogue) -> dict[str, str]:
    """`Images.split_of`. It is empty if an option says which images the split takes, or only a list is named for it."""
    name, split = settings.split_in_source, split_names.split_of(settings.split_in_source)
    is_chosen = settings.select or settings.split_column or any(map(split_names.splits_in, settings.include))
    if is_chosen or split_names.may_be_a_class(name):
        return {}
    if not any(map(split_names.splits_in, catalogue.folders.dictionary.to_pylist())):  # The usual case, found quickly.
        return {}
    included = filter(_include_test(settings), catalogue.names)
    found = split_names.of_folders(set(filter(None, map(folder_with_images, included))))
    if split in found.values():
        return found
    lists = (names.base(x) for x in catalogue.names if names.extension(x) in names.LIST_EXTENSIONS)
    return found if split_names.usual(name) and split not in map(split_names.split_of, lists) else {}


def _own_splits(catalogue: Catalogue) -> OwnSplits | None:
    """How the source tells its splits apart, if it is in a container that holds several."""
    return next((container.splits for container in catalogue.containers() if container.splits), None)
