"""Members' names: decoding and splitting them, telling a file's kind by its name, and matching globs."""

import re
from contextlib import suppress

# Each image extension, with the format that it stands for.
IMAGE_FORMATS = {
    **dict.fromkeys(("jpg", "jpeg", "jpe", "jfif"), "JPEG"),
    **dict.fromkeys(("tif", "tiff"), "TIFF"),
    **dict.fromkeys(("ppm", "pgm", "pbm", "pnm"), "PPM"),
    **dict.fromkeys(("heic", "heif", "hif"), "HEIF"),
    **dict.fromkeys(("jp2", "j2k", "jpf", "jpx"), "JPEG2000"),
    **dict.fromkeys(("png", "apng"), "PNG"),
    **{extension: extension.upper() for extension in ("webp", "bmp", "gif", "avif", "jxl")},
}
LIST_EXTENSIONS = ("txt", "csv", "tsv", "json", "jsonl", "lst", "list")
# A WordNet id, which names one of ImageNet's classes.
WNID = re.compile(r"n\d{8}", re.ASCII)
# Arrow runs these patterns over whole columns, so they keep to the syntax that RE2 shares with Python.
IMAGE_NAME = rf"(?i)\.(?:{'|'.join(IMAGE_FORMATS)})$"
IN_HIDDEN_FOLDER = r"(?:^|/)\.(?:[^./][^/]*|\.[^/]+)/"
JUNK = re.compile(r"(?:^|/)(?:\._[^/]*$|\.DS_Store$|__MACOSX/)")
LEFT_BY_BROWSING = re.compile(JUNK.pattern + r"|(?:^|/)(?i:thumbs\.db|desktop\.ini)$")

_MAX_LABEL_BYTES = 256
_GLOB_TOKEN = re.compile(r"\*\*/|\*\*|\[[^\]]+\]|.", re.DOTALL)


def decode(raw: bytes, encoding: str | None = None, fallback: str = "latin-1") -> str:
    """A name or a label as text: by `encoding` (from --encoding) or as UTF-8, and if neither fits, by `fallback`.

    Raises UnicodeError if that does not fit either. Latin-1 fits any bytes.
    """
    if raw.isascii():
        return raw.decode()
    readings = []
    for candidate in filter(None, (encoding, "utf-8")):
        with suppress(UnicodeError):
            readings.append(raw.decode(candidate))
    # The shorter is right: UTF-8 gets longer when read by a code page, and GBK that is valid UTF-8 does not.
    return min(readings, key=len) if readings else raw.decode(fallback)


def clean(name: str) -> str:
    """The name with forward slashes, and without `./`, doubled slashes or one at the start."""
    if _may_be_unclean(name):
        return "/".join(part for part in name.replace("\\", "/").split("/") if part not in ("", "."))
    return name


def clean_all(names: list[str]) -> list[str]:
    """`clean` for each name. One look at them all shows if none needs it."""
    return list(map(clean, names)) if _may_be_unclean("/".join(names)) else names


def _may_be_unclean(name: str) -> bool:
    return "\\" in name or "//" in name or "./" in name or name.startswith("/")


def base(name: str) -> str:
    """The last part of a name: `c.jpg` for `a/b/c.jpg`."""
    return name[name.rfind("/") + 1 :]


def folder(name: str) -> str:
    """All but the last part of a name: `a/b/` for `a/b/c.jpg`, and "" at the top."""
    return name[: name.rfind("/") + 1]


def extension(name: str) -> str:
    """The extension in lower case and without its dot, or ""."""
    _, dot, last = name.rpartition(".")
    return last.lower() if dot and "/" not in last else ""


def is_image(name: str) -> bool:
    """Whether the extension is that of an image."""
    return extension(name) in IMAGE_FORMATS


def without_image_extension(name: str) -> str:
    """`a/b` for `a/b.jpg`. Any other extension stays."""
    return name[: name.rfind(".")] if is_image(name) else name


def webdataset_key(name: str) -> str:
    """A name up to the first dot of its last part: `a/b` for `a/b.left.jpg`. Files of one sample share it."""
    return folder(name) + base(name).partition(".")[0]


def is_hidden(name: str) -> bool:
    """Whether a file is in a hidden folder, such as `.ipynb_checkpoints`."""
    return (name.startswith(".") or "/." in name) and bool(re.search(IN_HIDDEN_FOLDER, name))


def is_junk(name: str) -> bool:
    """Whether a file is one that macOS adds to an archive."""
    return bool(JUNK.search(name))


def is_left_by_browsing(name: str) -> bool:
    """Whether macOS or Windows writes this file into a folder when someone only opens it."""
    return is_junk(name) or base(name).lower() in ("thumbs.db", "desktop.ini")


def holds_label(name: str, size: int) -> bool:
    """Whether a file is a WebDataset `.cls` label. It is read while listing, which saves a request later."""
    return size <= _MAX_LABEL_BYTES and name[-4:].lower() == ".cls"


def under(prefix: str, name: str) -> str:
    """A member's name below its archive's stem. `a.tar` often holds a folder `a`, which is not repeated."""
    return all_under(prefix, [name])[0] if prefix else name


def all_under(prefix: str, names: list[str]) -> list[str]:
    """`under` for each name."""
    if not prefix:
        return names
    own_folder, above, below = base(prefix) + "/", folder(prefix), prefix + "/"
    return [above + name if name.startswith(own_folder) else below + name for name in names]


def glob_pattern(glob: str, *, star_crosses_folders: bool) -> str:
    """A glob with `*`, `**`, `?` and `[...]` as a regular expression."""
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": ".*" if star_crosses_folders else "[^/]*", "?": "[^/]"}
    parts = []
    for token in _GLOB_TOKEN.findall(re.sub(r"\*{3,}", "**", glob)):
        if token in wildcards:
            parts.append(wildcards[token])
        elif token.startswith("[") and len(token) > 2:
            parts.append(_character_class(token))
        else:
            parts.append(re.escape(token))
    return "".join(parts)


def _character_class(token: str) -> str:
    """`[a-c]` or `[!a-c]` as a regular expression. A range that runs backwards stands for its first character."""
    body, opening = token[1:-1], "["
    if body[0] in "!^":
        body, opening = body[1:], "[^"
    if not body:
        return re.escape(token)
    ranges = re.findall(r"(.)(?:-(.))?", body, re.DOTALL)
    return opening + "".join(f"{re.escape(low)}-{re.escape(max(low, high))}" for low, high in ranges) + "]"
