"""Lists loose files: those of a folder, a bucket prefix or a glob."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from beam_pipeline import storage
from beam_pipeline.dataset import layout, listings
from beam_pipeline.errors import SourceChanged
from beam_pipeline.sources import archives, inputs, loose, members, names, series
from beam_pipeline.sources.archives import Archive
from beam_pipeline.sources.containers import registry
from beam_pipeline.sources.extents import Extent
from beam_pipeline.sources.fetch import fetch
from beam_pipeline.sources.inputs import Source
from beam_pipeline.sources.lister import Lister
from beam_pipeline.sources.members import NO_CHECKSUM, Member
from beam_pipeline.storage import Stat

_WORK_FOLDER = re.compile(rf"(?:^|/){layout.WORK}/")


def list_files(lister: Lister, source: Source, number: int) -> None:
    """Adds each file of input `number` to `lister`: as a member, or as an inner archive if its name says so.

    Raises `SourceChanged` if the files are no longer those that the fingerprint was taken from.
    """
    content = loose.find(source.name, lister.context.output)
    if inputs.version_of(content.files) != source.version:
        raise SourceChanged(source.name)
    files = [(names.decode(content.path_of(file.url)), file) for file in content.files]
    lister.folders += [names.decode(content.path_of(url)) for url in content.empty_folders]
    without_copies = _without_our_other_outputs(files)
    if shards := _shards_of_split(without_copies, content.root, lister.context.wanted.split):
        files = without_copies
    archive_names = {file.url: name for name, file in files if registry.is_archive(inputs.whole_name(name))}
    inner = [
        Archive(file.url, (Extent(file.url, file.version, 0, file.size),), source=number, source_offset=None)
        for file in shards.values()
    ]
    if shards:  # The only archives beside them are the same images in our own WebDataset shards.
        archive_names = {}
    for archive in inputs.as_archives(file for _, file in files if file.url in archive_names):
        prefix = registry.archive_stem(inputs.whole_name(archive_names[archive.pieces[0].url]))
        inner.append(replace(archives.of_source(archive, number), prefix=prefix, source_offset=None))
    lister.inner += [replace(item, grace_bytes=item.grace_bytes / len(inner)) for item in inner]
    found = [
        _member(name, file, source) for name, file in files if not (file.url in archive_names or file.url in shards)
    ]
    label_files = [member for member in found if names.holds_label(member.name, member.size) and not member.problem]
    contents = zip(label_files, fetch(label_files), strict=True)
    labels = {member.name: names.decode(data) for member, data in contents if isinstance(data, bytes)}
    lister.tables.append(members.to_table(x._replace(label=labels[x.name]) if x.name in labels else x for x in found))


def _without_our_other_outputs(files: list[tuple[str, Stat]]) -> list[tuple[str, Stat]]:
    """The files without those of --write imagefolder and edm2. Beside shards, those are the same images again."""
    ours = tuple(f"{listings.folder_of(file.url)}/" for _, file in files if listings.is_listing(file.url))
    return [(name, file) for name, file in files if not (file.url.startswith(ours) or loose.is_own_zip(file.url))]


def _shards_of_split(files: Sequence[tuple[str, Stat]], root: str, split: str) -> dict[str, Stat]:
    """The Parquet or TFRecord shards that the split is built from, by URL and in order.

    There are none in a folder that has images in any other form. A Parquet file there is more likely a table about
    them, and shards an earlier conversion.
    """
    visible = [(name, file) for name, file in files if not (names.is_hidden(name) or _WORK_FOLDER.search(name))]
    shards = {file.url: file for name, file in visible if registry.of_shard(name)}
    if not shards or any(names.is_image(name) and not names.is_junk(name) for name, _ in visible):
        return {}
    archive_urls = [file.url for name, file in visible if registry.is_archive(inputs.whole_name(name))]
    if not (all(map(loose.is_own_tar, archive_urls)) and all(map(_is_ours, set(map(names.folder, archive_urls))))):
        return {}
    return {url: shards[url] for url in series.of_split(split, shards, root).files}


def _is_ours(folder: str) -> bool:
    """Whether --write webdataset made this folder of tars. Other programs name their tars the same way."""
    return layout.DATASET_NAME.encode() in (storage.store(folder).read_all(folder + layout.WEBDATASET_INFO) or b"")


def _member(name: str, file: Stat, source: Source) -> Member:
    url = file.url
    problem = "" if file.version else "it is a link to a file that does not exist"
    if not url.isascii() and os.fsencode(url).decode(errors="replace") != url:
        url, problem = "", "its file name is not UTF-8; rename it, or pack the folder as a tar and pass --encoding"
    checksum = NO_CHECKSUM if file.crc32c is None else file.crc32c
    return members.of_file(name, source.name, Extent(url, file.version, 0, file.size), checksum, problem)
