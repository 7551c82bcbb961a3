"""Wraps, shortens and escapes text so that matplotlib can draw it."""

import textwrap
from collections.abc import Sequence
from functools import cache

from matplotlib import font_manager

from gradwire.words import shortened, without_controls

_MAIN_FONT = "DejaVu Sans"  # comes with matplotlib
_CJK_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Zen Hei", "Droid Sans Fallback")


@cache
def font_families() -> list[str]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return [_MAIN_FONT, *(name for name in _CJK_FONTS if name in installed)]


def drawable(text: str, width: int = 44, lines: int = 2) -> str:
    """Wrapped and shortened. A letter that no font has becomes its code, not an anonymous box."""
    letters = (
        letter
        if letter.isascii() or any(_has_glyph(family, letter) for family in font_families())
        else letter.encode("ascii", "backslashreplace").decode()
        for letter in without_controls(shortened(text, width * lines))
    )
    return textwrap.fill(shortened("".join(letters), width * lines), width)


def distinct(names: Sequence[str], width: int = 44) -> list[str]:
    """Makes each name drawable, and numbers those that then look the same."""
    drawn = [drawable(name, width) for name in names]
    return [f"{name} #{i + 1}" if drawn.count(name) > 1 else name for i, name in enumerate(drawn)]


@cache
def _has_glyph(family: str, letter: str) -> bool:
    return bool(font_manager.get_font(font_manager.findfont(family)).get_char_index(ord(letter)))
