"""What several sections of the page are made of."""

import base64
import math
from collections import Counter
from collections.abc import Iterator

from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.report.markup import Content, Html, tag

MAX_NAMED_BARS = 20

_MAX_COLUMNS = 250


def section(title: str, content: Content, id_prefix: str = "") -> Html:
    return tag("section", tag("h2", title), content, id=id_prefix + title.split()[0].lower())


def figure(jpeg: bytes | None, caption: str, *details: str, title: str = "") -> Html:
    """A picture with a line in bold below it, and further lines in small print. None stands for an unreadable one."""
    small_print = [tag("small", line) for line in details]
    if jpeg is None:
        return tag("figure", tag("div", "unreadable", class_="damaged"), tag("figcaption", small_print))
    picture = tag("img", src=f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}", alt=caption)
    lines = tag("figcaption", tag("b", caption), small_print)
    return tag("figure", picture, lines, title=title or "\n".join((caption, *details)))


def bar(share: float) -> Html:
    return tag("div", style=f"width:{share:.1%}")


def columns(manifest: Manifest, histogram: Counter[int]) -> Iterator[Html]:
    """A column chart, for too many classes to name. Above `_MAX_COLUMNS` classes, neighbours share a column."""
    width = math.ceil(manifest.class_count / _MAX_COLUMNS)
    totals: Counter[int] = Counter()
    for label, count in histogram.items():
        totals[label // width] += count
    tallest = max(totals.values())

    def column(start: int) -> Html:
        last, total = min(start + width, manifest.class_count) - 1, totals[start // width]
        name = manifest.class_name(start) if start == last else f"labels {start} to {last}"
        return tag("div", style=f"height:{total / tallest:.1%}", title=f"{name}: {total:,}")

    yield tag("div", map(column, range(0, manifest.class_count, width)), class_="columns")
    yield tag("p", f"Labels 0 to {manifest.class_count - 1:,}, {width:,} to a column.")
