"""The parts of an image file that hold no pixels, in one form for every format. `jpeg.py` and `png.py` find them."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, TypeAlias

# `appended` is what follows the picture, such as a second picture or a phone's video clip, and the index of that.
# `transparency` is a PNG's list of transparent colours, the only kind that a decoder needs.
Kind: TypeAlias = Literal["exif", "xmp", "appended", "transparency", "other"]

EXIF_PREFIX = b"Exif\0\0"


class Block(NamedTuple):
    """A JPEG's segment or a PNG's chunk. A tuple is quick to make, and most images have several."""

    kind: Kind
    # Unpacked, and without the prefix or keyword that tells its kind.
    content: bytes
    # Where it lies in the file. Both are 0 in the formats whose files are never edited.
    start: int = 0
    end: int = 0
    # Whether readers based on Pillow are known to refuse or misread a file that has it.
    is_flawed: bool = False


def exif_of(blocks: Iterable[Block]) -> bytes:
    """The file's EXIF, which a JPEG may spread over several segments."""
    return b"".join(block.content for block in blocks if block.kind == "exif")


def replaced(data: bytes, replacements: Mapping[Block, bytes]) -> bytes:
    """The file with each of these blocks replaced by the given bytes, which may be empty."""
    pieces, at = [], 0
    for block in sorted(replacements, key=lambda block: block.start):
        pieces += [data[at : block.start], replacements[block]]
        at = block.end
    return b"".join([*pieces, data[at:]]) if at else data


def pixels_only(data: bytes, blocks: Iterable[Block]) -> bytes:
    """The file without the blocks that a decoder does not need, so that no flaw in those can stop one."""
    return replaced(data, {block: b"" for block in blocks if block.kind != "transparency"})
