"""Axes to draw on, and the look that all the plots share."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from jaxreg.errors import InputError
from jaxreg.plots.text import as_written, short

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.typing import ColorType

BLUE, ORANGE, RED, GREY, PALE = "#1f6fb4", "#e07b00", "#d1302f", "#555555", "#c8c8c8"
# Red is kept for divergence.
HUES = (BLUE, ORANGE, "#009e73", "#8e5bb5", "#56b4e9", "#8c564b", "#e377c2", "#a8a800", "#17807e", "#222222")
STAR: dict[str, Any] = {
    "marker": "*",
    "ms": 16,
    "mfc": "gold",
    "mec": "black",
    "mew": 0.7,
    "ls": "",
    "zorder": 5,
    "clip_on": False,
    "in_layout": False,
}
# The characters that fit across a panel, in a title and in a legend.
_TITLE_WIDTH, _LEGEND_WIDTH = 52, 68


def axes(ax: Axes | None) -> Axes:
    """The caller's Axes, or new ones."""
    return _panels(ax, 1)[0]


def pair_of_axes(ax: Sequence[Axes] | None) -> Sequence[Axes]:
    return _panels(ax, 2)


def figure_size(columns: int) -> tuple[float, float]:
    return 1.6 + 4.4 * columns, 5.4


def _panels(ax: Axes | Sequence[Axes] | None, count: int) -> Sequence[Axes]:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(1, count, figsize=figure_size(count), layout="constrained")[1]
    panels: Any = np.ravel(np.array(ax))
    if len(panels) != count:
        raise InputError(f"ax holds {len(panels)} Axes; this plot needs {count}: plt.subplots(1, {count})")
    return panels


def finish(ax: Axes, title: str, x: str, y: str, *, is_crowded: bool = False) -> Axes:
    """Add the labels, and the legend: below the Axes, if they are crowded."""
    from matplotlib.ticker import AutoLocator, ScalarFormatter

    from jaxreg.plots.ticks import RoomyLocator

    title = "\n".join(textwrap.fill(line, _TITLE_WIDTH) for line in title.splitlines())
    for text in (ax.set_title(title, size="medium"), ax.set_xlabel(x), ax.set_ylabel(y)):
        as_written(text)
    ax.spines[["top", "right"]].set_visible(False)
    if type(locator := ax.xaxis.get_major_locator()) is AutoLocator:
        ax.xaxis.set_major_locator(RoomyLocator(locator))
    for axis in ax.xaxis, ax.yaxis:
        if isinstance(formatter := axis.get_major_formatter(), ScalarFormatter):
            formatter.set_useOffset(False)  # With one, 280.22 would be labelled 0.02.
    _add_legend(ax, is_crowded)
    return ax


def _add_legend(ax: Axes, is_crowded: bool) -> None:
    handles, labels = ax.get_legend_handles_labels()
    if handles:
        labels = [textwrap.fill(label, _LEGEND_WIDTH, break_on_hyphens=False) for label in labels]
        place = _below(ax, labels) if is_crowded and ax.figure.get_layout_engine() else {}
        for text in ax.legend(handles, labels, edgecolor="none", fontsize="small", **place).get_texts():
            as_written(text)


def _below(ax: Axes, labels: list[str]) -> dict[str, Any]:
    """A legend's place under the x label. Only a layout engine makes room there."""
    from matplotlib.transforms import ScaledTranslation

    ruler = ax.xaxis.get_tightbbox() or ax.bbox
    drop = ScaledTranslation(0, (ruler.y0 - ax.bbox.y0) / ax.figure.dpi, ax.figure.dpi_scale_trans)
    return {
        "loc": "upper center",
        "bbox_to_anchor": (0.5, 0),
        "bbox_transform": ax.transAxes + drop,
        "ncols": max(count for count in range(1, 5) if count == 1 or _width(labels, count) <= _LEGEND_WIDTH),
        "columnspacing": 1,
    }


def _width(labels: list[str], columns: int) -> int:
    """Of a legend, in characters. A handle takes about six."""
    return sum(6 + int(column.max(initial=0)) for column in np.array_split(np.char.str_len(labels), columns))


def name_ticks(axis: Axis, values: Sequence[object], most: int = 8) -> None:
    """Label positions 0, 1, … with these values, or with evenly spaced ones of them."""
    ticks = range(0, len(values), -(-len(values) // most))
    labels = [short(values[at], 24) for at in ticks]
    axis.set_ticks(ticks, labels, parse_math=False)
    is_tight = axis is axis.axes.xaxis and len(labels) * (max(map(len, labels)) + 1) > 42
    for text in axis.get_ticklabels():
        as_written(text)
        if is_tight:
            text.set(rotation=35, ha="right", rotation_mode="anchor")


def place_along(axis: Axis, values: pd.Series, *, in_turn: bool = False) -> pd.Series:
    """Each value's place, on an axis made to suit them. Names stand at 0, 1, …, as numbers do `in_turn`."""
    is_numeric = values.dtype.kind in "if"
    letter: Literal["x", "y"] = "x" if axis is axis.axes.xaxis else "y"
    if in_turn or not is_numeric:
        places, distinct = values.factorize(sort=is_numeric, use_na_sentinel=False)
        name_ticks(axis, distinct.tolist(), most=8 if letter == "x" and is_numeric else 12)
        return type(values)(places, values.index)
    positive = np.unique(values[values > 0])
    set_scale = getattr(axis.axes, f"set_{letter}scale")
    is_geometric = is_wide(positive) and 4 * np.quantile(positive, 0.5, method="lower") < positive.max()
    if values.nunique() <= 3 and not is_geometric:
        axis.set_ticks(values.dropna().unique(), [short(each) for each in values.dropna().unique()])
    elif values.name == "degree" or not is_geometric:
        axis.axes.locator_params(letter, integer=values.dtype.kind == "i")
    elif (values <= 0).any():
        set_scale("symlog", linthresh=10 ** np.floor(np.log10(positive.min())))
    else:
        set_scale("log")
    return values


def shades(count: int) -> Sequence[ColorType]:
    """Colours for values that have an order."""
    from matplotlib import colormaps

    return list(colormaps["viridis"](np.linspace(0.85, 0, count))) if count > 1 else [BLUE] * count


def hues(count: int) -> Sequence[ColorType]:
    """Colours for values that have none."""
    return HUES[:count] if count <= len(HUES) else shades(count)


def limit_heights(ax: Axes, low: float, high: float, *, is_cut: bool = False) -> None:
    """Show this range, on the scale that suits it. If it `is_cut` at the top, there is no margin there."""
    ax.set_yscale("log" if low > 0 and is_wide(np.array([low, high])) else "linear")
    if low < high:
        scale = ax.yaxis.get_transform()
        ends = scale.transform(np.array([low, high]))
        ends = scale.inverted().transform(ends + np.ptp(ends) * np.array([-0.06, 0.06]))
        ax.set_ylim(ends[0], high if is_cut else ends[1])


def is_wide(values: np.ndarray) -> bool:
    """Whether these call for a log axis."""
    finite = values[np.isfinite(values)]
    return bool(len(finite) and finite.min() >= 0 and finite.max() > 20 * finite.min())
