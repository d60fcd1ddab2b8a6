"""Files that look like images but are not decoded: what to tell the user of each, and which of them are samples.

Most are extras, such as a camera's raw file beside its JPEG, or a logo in a dataset's folder. Those get a note. A file
that would be a sample if it could be read is a bad image. Only names are used, so this works before any image is read.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from posixpath import basename, splitext

from beam_pipeline.base.wording import counted, examples


@dataclass(frozen=True)
class _Kind:
    """A kind of picture file that is not decoded."""

    name: str
    extensions: str
    # A command that converts one.
    command: str
    # Whether one without a converted copy is likely to be a sample, rather than artwork or a depth map.
    is_sample: bool


_RAW_EXTENSIONS = "3fr arw cr2 cr3 crw dcr dng erf iiq kdc mef mos mrw nef nrw orf pef raf rw2 rwl sr2 srf srw x3f"
_KINDS = (
    _Kind("a camera raw file", _RAW_EXTENSIONS, "darktable-cli FILE NAME.jpg", is_sample=True),
    _Kind("a JPEG XL image", "jxl", "djxl FILE NAME.png", is_sample=True),
    _Kind("a DICOM file", "dcm dicom", "dcmj2pnm --write-png FILE NAME.png", is_sample=True),
    _Kind("a bitmap of a rare format", "tga pcx qoi sgi ras pam mpo", "magick FILE NAME.png", is_sample=True),
    _Kind("an image of high dynamic range", "exr hdr pfm fits", "magick FILE NAME.png", is_sample=False),
    _Kind("an editor's document", "psd psb xcf", "magick 'FILE[0]' NAME.png", is_sample=False),
    _Kind("a drawing", "svg svgz eps ai emf wmf", "inkscape FILE -o NAME.png", is_sample=False),
    _Kind("an icon or a texture", "ico cur dds", "magick 'FILE[0]' NAME.png", is_sample=False),
)
_KIND_OF = {f".{extension}": kind for kind in _KINDS for extension in kind.extensions.split()}
_LOOKALIKES = tuple(_KIND_OF)
# What people convert pictures to, and the images that they most often convert, since few tools read them.
_COPIES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp", ".heic", ".heif", ".hif", ".avif")
_OFTEN_CONVERTED = (".heic", ".heif", ".hif", ".jxl")
OFTEN_CONVERTED_NAME = rf"(?i)\.(?:{'|'.join(extension[1:] for extension in _OFTEN_CONVERTED)})$"


@dataclass(frozen=True)
class PassedOver:
    """What to report about the picture files that a split leaves out."""

    # The cause for each that is a bad image, by name.
    bad: dict[str, str]
    # Sentences for the summary, on the others.
    notes: tuple[str, ...]


def cause_for(name: str) -> str | None:
    """Why a file of this name is not decoded, and what to do about it. None for any other name."""
    kind = _kind_of(name)
    return f"it is {kind.name}, which is not decoded: convert it, as with `{kind.command}`" if kind else None


def converted_originals(names: Sequence[str]) -> set[str]:
    """The HEIF and JPEG XL files with a converted copy of the same name beside them, as `a.heic` beside `a.jpg`.

    They are not samples: taking both would put the picture into the split twice.
    """
    originals = [name for name in names if name.lower().endswith(_OFTEN_CONVERTED)]
    if not originals:
        return set()
    copies = {splitext(name)[0] for name in _copies(names) if not name.lower().endswith(_OFTEN_CONVERTED)}
    return {name for name in originals if _is_among(name, copies)}


def passed_over(unused: Iterable[str], names: Sequence[str], *, listed: bool) -> PassedOver:
    """Sorts the picture files among `unused`, the files of a split that are not its images, into bad ones and notes.

    `names` are all members' names, since a converted copy may lie in any folder. `listed` means that a list chose the
    samples, so a file that it leaves out is not one.
    """
    pictures = [name for name in unused if name.lower().endswith(_LOOKALIKES + _OFTEN_CONVERTED)]
    if not pictures:
        return PassedOver({}, ())
    candidates = set(pictures)
    copies = {splitext(basename(name))[0] for name in _copies(names) if name not in candidates}
    bad, with_copy, others = {}, [], []
    for name in sorted(pictures):
        kind = _kind_of(name)
        if _is_among(basename(name), copies):
            with_copy.append(name)
        elif kind and kind.is_sample and not listed:
            bad[name] = cause_for(name) or ""
        elif kind:
            others.append(name)
    notes = []
    if with_copy:
        notes.append(
            f"Note: left out {counted(len(with_copy), 'picture file')} for which an image of the same name is there "
            f"({examples(with_copy)})."
        )
    if others:
        notes.append(
            f"Note: left out {counted(len(others), 'picture file')} that cannot be used ({examples(others)}). "
            f"If the first is a sample: {cause_for(others[0])}."
        )
    return PassedOver(bad, tuple(notes))


def _kind_of(name: str) -> _Kind | None:
    return _KIND_OF.get(splitext(name)[1].lower())


def _copies(names: Iterable[str]) -> Iterator[str]:
    return (name for name in names if name.lower().endswith(_COPIES))


def _is_among(name: str, copies: set[str]) -> bool:
    """`copies` are names without their extension. A converter makes `a.jpg` or `a.cr2.jpg` of `a.cr2`."""
    return name in copies or splitext(name)[0] in copies
