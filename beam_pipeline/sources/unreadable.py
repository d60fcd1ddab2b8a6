"""What to tell the user about an input that cannot be read, such as a 7z archive or a web page."""

from collections.abc import Sequence

from beam_pipeline.base.wording import shell_word
from beam_pipeline.sources import names
from beam_pipeline.sources.containers import registry

# Archives whose members cannot be fetched one by one. By extension: the signature, and the command that unpacks one.
_KINDS = {"7z": (b"7z\xbc\xaf\x27\x1c", "7z x"), "rar": (b"Rar!\x1a\x07", "unrar x")}


def explain_input(name: str, head: bytes) -> str:
    """The error message for an input that starts with `head`, and that no container recognises."""
    if not head:
        return f"{name} is empty. Download it again."
    for extension, (signature, command) in _KINDS.items():
        if head.startswith(signature):
            return (
                f"{name} is a .{extension} archive, which is not read. Unpack it with `{command} {shell_word(name)}`, "
                "and pass the folder as --input."
            )
    if is_zlib(head):
        return f"{name} is packed with ZLIB, which is not read. If it holds TFRecords, write them plain or as GZIP."
    if head.startswith(b"version https://git-lfs"):
        return f"{name} only points to a file in Git LFS. Fetch that with `git lfs pull`."
    if head.lstrip().lower().startswith((b"<!doctype", b"<html", b"<?xml")):
        return f"{name} is a web page, not an archive. The download may need a login."
    return (
        f"{name} is not {registry.expected_kinds()}, plain or packed with gzip, bzip2, xz or zstd: at byte 0 it has "
        f"{head[:12]!r}. If it comes in pieces, pass them all; a label list goes to --label-file."
    )


def is_zlib(head: bytes) -> bool:
    """Whether a file starts as a ZLIB stream does, at any of the four levels that its header can name."""
    return head[:2] in (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")


def explain_members(member_names: Sequence[str]) -> str | None:
    """Why a source has no images, if a file in it was not opened: a message to follow the source's name."""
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
