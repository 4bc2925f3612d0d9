"""Labels that stay text, and stay short, whatever a column is called."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.text import Text


def short(value: object, most: int = 32) -> str:
    """A number or a name for a label. A character that no installed font has becomes its \\u escape."""
    text = f"{float(f'{value:.3g}'):g}" if isinstance(value, float) else str(value)
    text = "".join(each if _font_with(each) else ascii(each)[1:-1] for each in text)
    text = " " * text.startswith("_") + text  # A legend would take it for private, and leave it out.
    return text if len(text) <= most else f"{text[: most - 12]}…{text[-11:]}"


def as_written(text: Text) -> None:
    """No mathtext, and other fonts for the characters that its own lacks."""
    from matplotlib.font_manager import findfont

    own = _characters(findfont(text.get_fontproperties()))
    others = filter(None, (_font_with(each) for each in text.get_text() if ord(each) not in own))
    family = list(dict.fromkeys([*text.get_fontfamily(), *others]))
    text.set(fontfamily=family, parse_math=False, usetex=False)


@cache
def _characters(path: str) -> frozenset[int]:
    from matplotlib.font_manager import get_font

    try:
        return frozenset(get_font(path).get_charmap())
    except (OSError, RuntimeError):  # matplotlib's list of fonts can outlive the files
        return frozenset()


@cache
def _font_with(character: str) -> str | None:
    from matplotlib.font_manager import fontManager

    # "Last Resort" fonts claim every character, and draw boxes.
    fonts = (font for font in fontManager.ttflist if "lastresort" not in font.name.lower().replace(" ", ""))
    regular = (font for font in fonts if font.style == "normal" and font.weight == 400)
    covering = (font.name for font in regular if ord(character) in _characters(font.fname))
    return next(covering, None) if character.isprintable() else None
