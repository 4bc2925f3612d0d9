"""Axes to draw on, and labels that stay text whatever a column is called."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxreg.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.text import Text

BLUE, ORANGE, RED, GREY = "#1f6fb4", "#e07b00", "#d1302f", "#555555"
STAR: dict[str, Any] = {
    "marker": "*",
    "ms": 14,
    "mfc": "gold",
    "mec": "black",
    "mew": 0.7,
    "ls": "",
    "zorder": 5,
}


def axes(ax: Axes | None) -> Axes:
    """The caller's Axes, or new ones."""
    return _panels(ax, 1)[0]


def pair_of_axes(ax: Sequence[Axes] | None) -> Sequence[Axes]:
    return _panels(ax, 2)


def _panels(ax: Any, count: int) -> Any:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(1, count, figsize=(1.6 + 4.8 * count, 5.2), layout="constrained")[1]
    if np.size(ax) != count:
        raise InputError(f"ax holds {np.size(ax)} Axes; this plot needs {count}: plt.subplots(1, {count})")
    return np.ravel(ax)


def finish(ax: Axes, title: str, x: str, y: str, *, is_crowded: bool = False) -> Axes:
    for text in (ax.set_title(title, size="medium"), ax.set_xlabel(x), ax.set_ylabel(y)):
        _as_written(text)
    ax.spines[["top", "right"]].set_visible(False)
    if labels := ax.get_legend_handles_labels()[1]:
        longest = max(map(len, labels))
        place: dict[str, Any] = {"fontsize": "small" if longest < 30 else "x-small"}
        if is_crowded and ax.figure.get_layout_engine():  # Only a layout engine makes room below the axes.
            columns = 1 + (longest < 24) + (longest < 44)
            place |= {"loc": "upper center", "bbox_to_anchor": (0.5, -0.16), "ncols": columns}
        for text in ax.legend(edgecolor="none", columnspacing=1, **place).get_texts():
            _as_written(text)
    return ax


def name_ticks(axis: Axis, values: Sequence[object], most: int = 6) -> None:
    """Label positions 0, 1, … with these values, or with evenly spaced ones of them."""
    ticks = range(0, len(values), -(-len(values) // most))
    axis.set_ticks(ticks, [short(values[at]) for at in ticks])
    # Ticks take their text from the formatter at each drawing, so it must hold the escapes too.
    axis.set_ticklabels([short(_as_written(text)) for text in axis.get_ticklabels()], parse_math=False)


def short(value: object) -> str:
    text = f"{value:.3g}" if isinstance(value, float) else str(value)
    return text if len(text) <= 32 else f"{text[:20]}…{text[-11:]}"


def is_wide(values: np.ndarray) -> bool:
    """Whether these call for a log axis."""
    finite = values[np.isfinite(values)]
    return bool(len(finite) and finite.min() >= 0 and finite.max() > 20 * finite.min())


def _as_written(text: Text) -> str:
    """No mathtext. A character that no installed font has becomes its \\u escape, not a box and a warning."""
    from matplotlib.font_manager import findfont

    own = _characters(findfont(text.get_fontproperties()))
    fonts = {each: _font_with(each) for each in text.get_text() if ord(each) not in own and each != "\n"}
    escapes = {ord(each): ascii(each)[1:-1] for each, font in fonts.items() if font is None}
    family = list(dict.fromkeys([*text.get_fontfamily(), *filter(None, fonts.values())]))
    text.set(text=text.get_text().translate(escapes), fontfamily=family, parse_math=False, usetex=False)
    return text.get_text()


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
