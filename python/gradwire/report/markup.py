"""HTML in which a string is always text: only `element` makes markup."""

import html
import re
from collections.abc import Sequence

from gradwire.words import ABSENT, shortened, without_controls

MOST_ROWS = 500
_LONGEST_TEXT = 4000
_NUMBER = re.compile(r"[-+]?\.?\d[\d.,e+-]*(%|x| |$)")


class Markup(str):
    """HTML that is safe as it is."""


def escaped(text: str) -> Markup:
    if isinstance(text, Markup):
        return text
    return Markup(html.escape(without_controls(shortened(text, _LONGEST_TEXT))))


def joined(*parts: str) -> Markup:
    return Markup("".join(map(escaped, parts)))


def element(tag: str, *children: str, **attributes: str) -> Markup:
    """`tag` may carry a class, as in "p.note"."""
    name, _, attributes["class"] = tag.partition(".")
    pairs = "".join(f' {key}="{escaped(value)}"' for key, value in attributes.items() if value)
    if name == "img":
        return Markup(f"<img{pairs}>")
    return Markup(f"<{name}{pairs}>{joined(*children)}</{name}>")


def note(text: str) -> Markup:
    return element("p.note", text) if text else Markup()


def folded(summary: str, *children: str) -> Markup:
    return element("details", element("summary", summary), *children)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Markup:
    """Columns of numbers are set flush right. Rows past a limit are counted, not shown."""
    shown = [[cell or ABSENT for cell in row] for row in rows[:MOST_ROWS]]
    wordy = {
        column
        for row in shown
        for column, cell in enumerate(row)
        if column == 0 or (cell != ABSENT and not _NUMBER.match(cell))
    }

    def line(tag: str, cells: Sequence[str]) -> Markup:
        tags = (tag if column in wordy else f"{tag}.number" for column in range(len(cells)))
        return element("tr", *map(element, tags, cells))

    body = element("tbody", *(line("td", row) for row in shown))
    left_out = len(rows) - len(shown)
    return joined(
        element("div.scroll", element("table", element("thead", line("th", header)), body)),
        note(f"{left_out:,} more rows are left out." if left_out else ""),
    )
