"""A fit as a named table: in text for a terminal, and in HTML for a notebook."""

from __future__ import annotations

import html
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from jaxreg.results.fit import Fit

Table: TypeAlias = Mapping[str, Sequence[object] | np.ndarray]  # by column

_DIGITS = {
    "coef": 10,
    "theta": 10,
    "cost": 8,
    "autodiff": 12,
    "on_rows": 12,
    "closed_form": 12,
    "t": 4,
    "p": 3,
    "gap": 3,
    "relative_error": 2,
}
_SHOWN_ROWS = 40


class Page(NamedTuple):
    heading: str
    table: Table
    notes: list[str]

    def shortened(self) -> Page:
        """Without the middle of a long table."""
        if (count := len(next(iter(self.table.values()), ()))) <= _SHOWN_ROWS:
            return self
        half = _SHOWN_ROWS // 2
        table = {name: [*values[:half], "…", *values[-half:]] for name, values in self.table.items()}
        return Page(self.heading, table, [f"summary() has all {count:,} terms.", *self.notes])

    def text(self) -> str:
        return "\n".join(
            [self.heading, *(["", text_table(self.table), ""] if self.table else []), *self.notes]
        )

    def html(self) -> str:
        notes = "<br/>".join(html.escape(note).replace("\n", "<br/>") for note in self.notes)
        # The classes keep a notebook from reading a name such as '$x$' as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{html.escape(self.heading)}</b></p>'
            f"{html_table(self.table) if self.table else ''}<p>{notes}</p></div>"
        )


def page_of(fit: Fit, *, theta: bool = False) -> Page:
    """With `theta`, the table has the parameters in scaled units too."""
    dropped = f" ({fit.rows_dropped:,} left out)" if fit.rows_dropped else ""
    heading = f"Target {cell(fit.target)}, {fit.rows:,} rows{dropped}"
    if not fit.has_model:
        return Page(heading, {}, [fit.explain()])
    names, values = fit.coefficients()
    table: dict[str, Sequence[object] | np.ndarray] = {"term": names, "coef": values}
    if fit.stderr is not None:
        table |= fit.coefficient_table()[1]
    if theta and fit.theta is not None:
        table["theta"] = fit.theta
    return Page(heading, table, [_measures(fit), *_conditioning(fit, len(names)), *_verdict(fit)])


def text_table(columns: Table) -> str:
    """Never wrapped or cut to the terminal's width, which would lose digits."""
    from rich.cells import cell_len

    padded = []
    for name, values in columns.items():
        cells = _cells(name, values)
        width, is_text = max(map(cell_len, cells)), isinstance(values[0], str)
        gaps = [" " * (width - cell_len(each)) for each in cells]
        padded.append([each + gap if is_text else gap + each for each, gap in zip(cells, gaps, strict=True)])
    return "\n".join("  ".join(row).rstrip() for row in zip(*padded, strict=True))


def html_table(columns: Table) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{html.escape(each)}</{tag}>' for each in cells)}</tr>"

    head, *body = zip(*(_cells(name, values) for name, values in columns.items()), strict=True)
    rows = "".join(row(each, "td") for each in body)
    return f"<table><thead>{row(head, 'th')}</thead><tbody>{rows}</tbody></table>"


def cell(value: object, digits: int = 6) -> str:
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.{digits}g}"
    # A control character in a column's name must not reach the terminal.
    return str(value) if str(value).isprintable() else repr(str(value))


def _cells(name: str, values: Sequence[object] | np.ndarray) -> list[str]:
    return [name, *(cell(value, _DIGITS.get(name, 6)) for value in values)]


def _measures(fit: Fit) -> str:
    deviation = "" if math.isnan(fit.residual_sd) else f", residual deviation {fit.residual_sd:.6g}"
    measure = "R²" if fit.loss in ("squared", "function") else "share of deviance explained"
    r2 = "" if math.isnan(fit.r2) else f", {measure} {fit.r2:{'z.10f' if fit.r2 > -1e6 else '.3g'}}"
    penalties = [f"{name} = {size:g}" for name, size in (("l1", fit.l1), ("l2", fit.l2)) if size]
    return f"Cost {fit.cost:.8g}{' with ' * bool(penalties)}{' and '.join(penalties)}{r2}{deviation}"


def _conditioning(fit: Fit, parameters: int) -> list[str]:
    """It is that of the features, which says nothing of a user's model."""
    line = f"Rank {fit.rank} of {parameters}, condition number {fit.condition_number:.3g}, scale {fit.scale}"
    return [line] * (fit.weights is not None)


def _verdict(fit: Fit) -> list[str]:
    lines = []
    if not math.isnan(fit.learning_rate):
        lines.append(f"Plain descent is stable below 2/L = {fit.max_learning_rate:.4g}.")
    if fit.steps or lines or fit.loss != "squared" or fit.status != "converged":
        lines.append(fit.explain())
    if fit.stderr is not None:
        lines.append(f"{_kind_of_errors(fit)}Intervals are at 95%.")
    # The class holds the default note, which only says that this is no fit of `solve`.
    return lines + [fit.inference_note] * (fit.inference_note not in ("", type(fit).inference_note))


def _kind_of_errors(fit: Fit) -> str:
    if fit.clusters:
        return f"Standard errors allow for {fit.clusters:,} clusters. "
    return f"Standard errors are {fit.cov_type}. " if fit.cov_type.startswith("HC") else ""
