"""`inspect`: shows what a source holds and each way to label it, and ends with a config to save and edit."""

import argparse
import json
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from beam_pipeline.base import split_names
from beam_pipeline.base.wording import choices, counted, examples, shorten
from beam_pipeline.cli.arguments import INSPECT_OPTIONS
from beam_pipeline.cli.display import print_lines
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset.class_table import ClassTable
from beam_pipeline.errors import DataError
from beam_pipeline.labels import labelling, menu, split_rows
from beam_pipeline.labels.candidate import Options
from beam_pipeline.labels.gather import gather
from beam_pipeline.labels.images import Images, find_images
from beam_pipeline.labels.lists import ImageList
from beam_pipeline.pipeline import execution
from beam_pipeline.request import dataset_settings
from beam_pipeline.selection.join import JoinInputs, join
from beam_pipeline.sources import names
from beam_pipeline.sources.catalogue import Catalogue
from beam_pipeline.sources.series import SeveralSets
from beam_pipeline.storage import urls
from beam_pipeline.tables import columns, files
from beam_pipeline.tables.files import ListFile

_MAX_FOLDERS, _MAX_LISTS, _MAX_COLUMNS, _MAX_WAYS, _MAX_SPLITS = 12, 20, 60, 60, 10


def inspect(arguments: argparse.Namespace) -> int:
    """Lists the source as a dry run does, and describes it. Returns the exit code."""
    flags = {name: getattr(arguments, name) for name in INSPECT_OPTIONS} | {"input": arguments.input, "dry_run": True}
    with tempfile.TemporaryDirectory() as empty, ExitStack() as listings:

        def listed(split: str) -> tuple[Settings, Catalogue]:
            job = dataset_settings(flags | {"output": empty, "split": split})
            return job.splits[0], listings.enter_context(execution.listed_without_beam(job))

        by_split = {}
        try:
            whole = listed("all")
        except SeveralSets:  # Each split has its own shards, and is listed by itself.
            for split in split_names.USUAL:
                with suppress(SeveralSets):
                    by_split[split] = listed(split)
            if not by_split:
                raise
            whole = next(iter(by_split.values()))
            print_lines([f"Each split has its own shards. These are those of {whole[0].split}."])
        print_lines(_description(*whole, {split: catalogue for split, (_, catalogue) in by_split.items()}))
    return 0


def _description(settings: Settings, catalogue: Catalogue, by_split: Mapping[str, Catalogue]) -> Iterator[str]:
    given = {
        name: files.load(location, files.version(location, settings.limits), catalogue, settings)
        for name, location in settings.named_lists.items()
    }
    images = labelling.with_known_classes(find_images(settings, catalogue), given)
    found = gather(images, given)
    kinds = Counter(names.extension(name) or "no extension" for name in images.other_files.values())
    others = f" ({examples((f'{kind}: {count:,}' for kind, count in kinds.most_common()), 6)})" if kinds else ""
    yield f"{counted(images.count, 'image')}, and {counted(kinds.total(), 'other file')}{others}"
    yield from _section("Folders", _folders(images))
    unused = [*(file.member for file in found.lists.others), *found.lists.unread]
    lists = [line for listed in found.lists.of_images[:_MAX_LISTS] for line in _list(listed)]
    lists += [f"and {counted(more, 'more list')}"] if (more := len(found.lists.of_images[_MAX_LISTS:])) else []
    lists += [str(error) for error in (*found.lists.faults, *found.lists.unrelated)][:_MAX_LISTS]
    yield from _section("Lists", lists + ([f"These name no image: {examples(unused, 8)}"] if unused else []))
    splits = list(by_split) or _split_names(images, found.lists.of_images)
    # Among several splits, one may have no labels. Then no way needs --on-unlabelled skip for that.
    tolerant = replace(images, settings=replace(settings, on_unlabelled="skip")) if splits else images
    question = labelling.ask(tolerant, images.included, given)
    ways = [(x, list(menu.working_options(x, question))) for x in menu.in_order(found.candidates, question)[:_MAX_WAYS]]
    lines = [
        f"{menu.describe(candidate, question)}." + (f" Pass {menu.flags(options)}" if options else "")
        for candidate, picks in ways
        for options in picks or [{}]
    ]
    if (schema := catalogue.record_schema) and schema.other_fields:
        lines.append(f"The records' other fields, for --label-column: {choices(schema.other_fields)}")
    yield from _section("Ways to label the images", lines or ["None was found. Pass a list with --label-file."])
    verdicts = dict(_verdicts(settings, given, {x: by_split.get(x, catalogue) for x in splits or ["validation"]}))
    yield from _section("Splits, as `build` makes them with these options", [f"{x}: {y}" for x, y in verdicts.items()])
    yield from ("", "# A config to save as dataset.toml, and to edit. Then: imagenet-beam build --config dataset.toml")
    offers = [(menu.describe(x, question), options) for x, picks in ways for options in picks]
    for listed in found.lists.of_images if not splits else ():
        for at in split_rows.split_columns(listed):
            offers.append(
                (
                    "splits: train, validation or test for each NAME",
                    {"split_column": split_rows.option_to_fill_in(listed, at)},
                )
            )
    yield from _config(settings, offers, splits)


def _section(title: str, lines: Sequence[str]) -> list[str]:
    return ["", title, *(f"  {line}" for line in lines)] if lines else []


def _folders(images: Images) -> list[str]:
    """The folders at the greatest depth at which they are still few, with what lies below each."""
    counts = Counter(map(names.folder, images.names.at(images.numbers)))

    def top(folder: str, depth: int) -> str:
        return "".join(f"{part}/" for part in folder.split("/")[:-1][:depth])

    depths = range(max((folder.count("/") for folder in counts), default=0) + 1)
    depth = max(depth for depth in depths if len({top(folder, depth) for folder in counts}) <= _MAX_FOLDERS)
    lines = []
    for folder in sorted({top(folder, depth) for folder in counts}):
        inside = [other for other in counts if top(other, depth) == folder]
        below = sorted(other.removeprefix(folder) for other in inside if other != folder)
        in_folders = f", in {counted(len(below), 'folder')} ({examples(below)})" if below else ""
        lines.append(f"{shorten(folder) or './'}  {counted(sum(map(counts.__getitem__, inside)), 'image')}{in_folders}")
    return lines


def _list(listed: ImageList) -> Iterator[str]:
    table, of_splits = listed.table, split_rows.split_columns(listed)
    name = listed.file.member or table.file
    yield f"{name}: {counted(len(table), 'row')}, for {counted(int(listed.mask.sum()), 'image')}"
    for at, cells in enumerate(table.columns[:_MAX_COLUMNS]):
        if values := [shorten(cell, 40) for cell in dict.fromkeys(cells) if cell]:
            role = ", the images' names" if at == listed.name else ", of splits" if at in of_splits else ""
            yield f"  {columns.describe(table, at)}{role}: {counted(len(values), 'value')} ({examples(values)})"


def _split_names(images: Images, lists: Sequence[ImageList]) -> list[str]:
    """The splits that the source's folders, files or lists tell apart."""
    found = []
    for split in split_names.USUAL:
        with suppress(DataError):  # The source has no such split.
            own = find_images(replace(images.settings, split=split), images.catalogue)
            found += [split] if own.count < images.count else []
    with suppress(DataError):  # The verdict names the fault.
        written = {part.split for part in split_rows.parts(lists, images.is_taken, images) if part.members.any()}
        found += sorted(split_names.usual(name) or name for name in written) if len(written) > 1 else []
    return sorted(dict.fromkeys(found), key=lambda name: name != "train")[:_MAX_SPLITS]


def _verdicts(
    settings: Settings, given: Mapping[str, ListFile], splits: Mapping[str, Catalogue]
) -> Iterator[tuple[str, str]]:
    """For each split: its size and its labels, or why it is refused. The first one's classes hold for the others."""
    tables: list[ClassTable] = []
    for split, catalogue in splits.items():
        try:
            joined = join(replace(settings, split=split), catalogue, JoinInputs(given, tables[:1], None, None, {}))
        except DataError as error:
            yield split, f"refused. {error.args[0]}"  # Its menu is shown above.
            continue
        numbering = joined.numbering
        tables.append(ClassTable(split, numbering.class_count, numbering.classes, numbering.rule, is_in_this_job=True))
        yield (
            split,
            f"{counted(len(joined.members), 'image')}, {counted(numbering.class_count, 'class')}. {joined.notes[0]}",
        )


def _config(settings: Settings, ways: Sequence[tuple[str, Options]], splits: Sequence[str]) -> Iterator[str]:
    def line(name: str, value: object) -> str:
        # JSON's strings and lists are TOML's too. Only what cannot be printed is escaped.
        written = json.dumps(value, ensure_ascii=False)
        return f"{name} = " + "".join(x if x.isprintable() else f"\\U{ord(x):08x}" for x in written)

    yield line("input", list(map(urls.display, settings.input)))
    yield line("output", "dataset")
    for name in INSPECT_OPTIONS:
        if value := getattr(settings, name):
            yield line(name, urls.display(value) if name in settings.named_lists else value)
    if not splits:
        yield f"# {line('split', 'train')}  # Without it, the one split is named validation."
    if ways:
        yield "# If the build is refused, or the labels are not those that you want, take the # off the options below."
    for description, options in ways:
        yield f"# --- {description}"
        yield from (f"# {line(name, value or True)}" for name, value in options.items())
    for split in splits:
        yield from ("", f"[splits.{split if split.isidentifier() and split.isascii() else json.dumps(split)}]")
    if splits:
        yield '# For a split without labels, put this in its table: labels_from = "none"'
