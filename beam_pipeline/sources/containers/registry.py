"""Every kind of container that can be read, and what follows from that list for a file's name or first bytes."""

from beam_pipeline.sources import names
from beam_pipeline.sources.containers import cifar, parquet, tar, tfrecord, zips
from beam_pipeline.sources.containers.base import Container

# By name. The first that recognises a file reads it.
CONTAINERS: dict[str, Container] = {
    container.name: container
    for container in (
        cifar.CIFAR_10,  # A batch has no signature, so it may start like any of the others.
        cifar.CIFAR_100,
        tar.CONTAINER,
        tfrecord.CONTAINER,  # Its checksum is better evidence than the four-byte signatures of the next two.
        zips.CONTAINER,
        parquet.CONTAINER,
    )
}


def recognise(head: bytes, folder: str, *, accept_damaged: bool) -> Container | None:
    """The container for a file that starts with `head`, and whose members are to appear in `folder`."""
    for container in CONTAINERS.values():
        if container.recognises(head, folder) or (accept_damaged and container.looks_damaged(head)):
            return container
    return None


def is_archive(name: str) -> bool:
    """Whether a file in a folder or in another archive is to be opened, judging by its name."""
    if names.is_image(name):
        return False
    for container in CONTAINERS.values():
        if container.matches_name(name):
            return not (container.holds_records or names.is_junk(name))
    return False


def of_shard(name: str) -> Container | None:
    """The container for a shard of records, judging by its name. None for any other file."""
    if names.is_image(name) or names.is_junk(name):
        return None
    return next((item for item in CONTAINERS.values() if item.holds_records and item.matches_name(name)), None)


def archive_stem(name: str) -> str:
    """An archive's name without its extension: `train/n01440764` for `train/n01440764.tar.gz`.

    A file of numbered records may be packed on its own, so `test_batch.bin.zip` loses both extensions.
    """
    of_files = [container for container in CONTAINERS.values() if not container.numbers_entries]
    of_records = [container for container in CONTAINERS.values() if container.numbers_entries]
    return _without_extension(_without_extension(name, of_files), of_records)


def numbers_entries(name: str) -> bool:
    """Whether a file with this name holds records that have numbers in place of names."""
    return any(container.numbers_entries and container.matches_name(name) for container in CONTAINERS.values())


def class_files() -> set[str]:
    """The base names of the class lists that containers are published with."""
    labels = (container.labels for container in CONTAINERS.values() if container.labels)
    return {own.class_file for own in labels if own.class_file}


def expected_kinds() -> str:
    """What an input should be, for an error: "a tar, a zip or a Parquet file"."""
    *others, last = (container.noun for container in CONTAINERS.values() if container.noun)
    return f"{', '.join(others)} or {last}"


def _without_extension(name: str, containers: list[Container]) -> str:
    for container in containers:
        if container.extension.search(name):
            return container.extension.sub("", name)
    return name
