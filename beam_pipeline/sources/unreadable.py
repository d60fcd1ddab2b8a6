"""Archives that are not read, since their members cannot be fetched one by one: what to tell the user of each."""

from collections.abc import Sequence

from beam_pipeline.base.wording import shell_word
from beam_pipeline.sources import names
from beam_pipeline.sources.containers import registry

# By extension: the signature, and the command that unpacks one.
_KINDS = {"7z": (b"7z\xbc\xaf\x27\x1c", "7z x"), "rar": (b"Rar!\x1a\x07", "unrar x")}


def explain_input(name: str, head: bytes) -> str | None:
    """The error for an input that starts with `head`, if it is such an archive."""
    for extension, (signature, command) in _KINDS.items():
        if head.startswith(signature):
            return (
                f"{name} is a .{extension} archive, which is not read. Unpack it with `{command} {shell_word(name)}`, "
                "and pass the folder as --input."
            )
    if is_zlib(head):
        return f"{name} is packed with ZLIB, which is not read. If it holds TFRecords, write them plain or as GZIP."
    return None


def is_zlib(head: bytes) -> bool:
    """Whether a file starts as a ZLIB stream does, at any of the four levels that its header can name."""
    return head[:2] in (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")


def explain_members(member_names: Sequence[str]) -> str | None:
    """The error for a source without images that holds such an archive, as a sentence that lacks its subject."""
    for name in member_names:
        if kind := _KINDS.get(names.extension(name)):
            return (
                f"holds no images, and its {name} is an archive that is not read. Take it out, unpack it with "
                f"`{kind[1]} {shell_word('./' + names.base(name))}`, and pass the folder as --input."
            )
    if found := next((name for name in member_names if ".array_record" in names.base(name)), None):
        return (
            f"holds no images, and its {found} is an ArrayRecord file, which is not read. Pass what it was made from."
        )
    if shard := next(filter(registry.of_shard, member_names), None):
        return (
            f"holds no images, and its {shard} is not opened, since it lies inside or beside an archive. "
            "Unpack it if need be, and pass such files as --input, by their folder or a glob."
        )
    return None
