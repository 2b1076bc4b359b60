"""Building HTML so that text stays text: only what `tag` made is ever taken as markup."""

import html
import re
from collections.abc import Iterable, Sequence

from shardflow.cli.text import printable, seconds

_REORDERING = re.compile("[\u202a-\u202e\u2066-\u2069]")


class Markup(str):
    __slots__ = ()


Content = str | None | Iterable["Content"]


def visible(text: str) -> str:
    """Spells out control characters, and those that would reverse the text around them."""
    return _REORDERING.sub(lambda found: ascii(found[0])[1:-1], printable(text))


def joined(content: Content) -> Markup:
    if isinstance(content, Markup):
        return content
    if isinstance(content, str):
        return Markup(html.escape(visible(content)))
    return Markup("".join(map(joined, content or ())))


def tag(name: str, /, *content: Content, **attributes: str | float | None) -> Markup:
    """`name` may carry classes, as in `td.number`. In the name of an attribute, `_` stands for `-`."""
    name, *classes = name.split(".")
    written = "".join(
        f' {key.replace("_", "-")}="{joined(value) if isinstance(value, str) else round(value, 2)}"'
        for key, value in {"class": " ".join(filter(None, classes)) or None, **attributes}.items()
        if value is not None
    )
    return Markup(f"<{name}{written}>" if name == "meta" else f"<{name}{written}>{joined(content)}</{name}>")


def section(name: str, title: str, lead: Content, *content: Content) -> Markup:
    return tag("section", tag("h2", title), tag("p.lead", lead) if lead else None, content, id=name)


def table(header: Sequence[str], rows: Iterable[Sequence[Content | int]], left_out: int = 0) -> Markup:
    """A header that starts with `>` is aligned right."""
    classes = [".number" if name.startswith(">") else "" for name in header]
    head = tag("tr", (tag(f"th{kind}", name.removeprefix(">")) for kind, name in zip(classes, header, strict=True)))
    body = (
        tag("tr", (tag(f"td{kind}", _cell(value)) for kind, value in zip(classes, row, strict=True))) for row in rows
    )
    more = tag("p.note", f"… and {left_out:,} more") if left_out > 0 else None
    return tag("div.scroll", tag("table", tag("thead", head), tag("tbody", body)), more)


def _cell(value: Content | int) -> Content:
    if isinstance(value, int):
        return f"{value:,}" if value else tag("span.faint", "0")
    return value


def tiles(figures: Iterable[tuple[str, str, str]]) -> Markup:
    """Each has a label, a value and a remark."""
    return tag(
        "dl.tiles",
        (tag("div", tag("dt", label), tag("dd", value), tag("dd.note", remark)) for label, value, remark in figures),
    )


def bar(kind: str, start: float, end: float, whole: float, **attributes: str | float | None) -> Markup:
    """A part of an `svg.bars`. Its place is in attributes, because the page's policy allows no inline style."""
    left, width = (100 * part / (whole or 1) for part in (start, end - start))
    return tag(f"rect.{kind}", x=f"{left:.2f}%", width=f"{max(width, 0.15):.2f}%", height="100%", **attributes)


def duration(count: float) -> str:
    if count >= 0.9995:
        return seconds(count)
    return f"{count * 1000:.1f}ms" if 0 < count < 0.00995 else f"{count * 1000:.0f}ms"


def percent(part: float, whole: float) -> str:
    share = part / (whole or 1)
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def shortened(text: str, most: int) -> str:
    """Cuts the middle, because long names tend to share their start."""
    start = most // 4
    return text if len(text) <= most else f"{text[:start]}…{text[start + 1 - most :]}"
