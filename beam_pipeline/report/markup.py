"""HTML elements and the page's widgets. Text is escaped unless it is already markup, so no name can become a tag.

With Jinja2, the page would be a template that mypy cannot check.
"""

import base64
from collections.abc import Iterable, Sequence
from html import escape
from typing import TypeAlias

from beam_pipeline.errors import printable

_VOID_ELEMENTS = ("img", "meta")
# How many characters of a long caption stay at its start and its end. Names mostly differ at the end.
_KEPT_AT_START, _KEPT_AT_END = 24, 40


class Html(str):
    """A string that is already markup, and is not escaped again. Any other string is treated as text."""


Content: TypeAlias = "str | Iterable[Content]"


def tag(name: str, /, *content: Content, **attributes: str) -> Html:
    """An element with this content, in which text and attribute values are escaped.

    In an attribute's name, `_` stands for `-`, and is dropped at the end: `tag("p", "a < b", class_="note")` gives `<p
    class="note">a &lt; b</p>`.
    """
    pairs = (f' {key.rstrip("_").replace("_", "-")}="{_escaped(value)}"' for key, value in attributes.items())
    start = f"<{name}{''.join(pairs)}>"
    return Html(start if name in _VOID_ELEMENTS else f"{start}{_markup(content)}</{name}>")


def table(header: Sequence[str], rows: Iterable[Sequence[Content]], kind: str = "") -> Html:
    """A table with the CSS class `kind`. An empty `header` gives no header row."""
    head = tag("tr", (tag("th", cell) for cell in header)) if header else ""
    return tag("table", head, (tag("tr", (tag("td", cell) for cell in row)) for row in rows), class_=kind)


def _markup(content: Content) -> str:
    if isinstance(content, Html):
        return content
    return _escaped(content) if isinstance(content, str) else "".join(map(_markup, content))


def _escaped(text: str) -> str:
    return escape("\n".join(map(printable, text.split("\n"))))


def section(title: str, content: Content, id_prefix: str = "") -> Html:
    """A titled section, whose id is the title's first word."""
    return tag("section", tag("h2", title), content, id=id_prefix + title.split()[0].lower())


def figure(jpeg: bytes | None, caption: str, *details: str, title: str = "") -> Html:
    """A picture with a bold caption and further lines in small print. `jpeg` is None for an unreadable one."""
    small_print = [tag("small", _without_middle(line)) for line in details]
    if jpeg is None:
        return tag("figure", tag("div", "unreadable", class_="damaged"), tag("figcaption", small_print))
    picture = tag("img", src=f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}", alt=caption)
    lines = tag("figcaption", tag("b", _without_middle(caption)), small_print)
    return tag("figure", picture, lines, title=title or "\n".join((caption, *details)))


def _without_middle(text: str) -> str:
    if len(text) <= _KEPT_AT_START + 1 + _KEPT_AT_END:
        return text
    return f"{text[:_KEPT_AT_START]}…{text[-_KEPT_AT_END:]}"


def bar(share: float) -> Html:
    """A horizontal bar, with a width from 0 to 1."""
    return tag("div", style=f"width:{share:.1%}")
