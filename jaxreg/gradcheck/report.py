"""The outcome of a gradient check, and how it prints."""

import html
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Verdict = Literal["ok", "wrong", "inconclusive"]
Culprit = Literal["closed_form", "autodiff", "both"]
_BLAME = {"closed_form": "the closed form", "autodiff": "autodiff", "both": "both closed form and autodiff"}


class Row(NamedTuple):
    location: str
    autodiff: float
    closed_form: float | None
    differences: float  # at a kink, the middle of the valid subgradients
    error: float  # at a kink, half their range
    status: str


@dataclass(frozen=True, repr=False)
class GradientReport:
    """What `check_gradient` found. It is true if the verdict is "ok", and prints as a short account.

    Attributes:
        verdict: "ok", "wrong" or "inconclusive".
        culprit: "closed_form", "autodiff" or "both". None if nothing is wrong, or if the function is.
        location: The worst coordinate, such as `['w'][617]`.
        hint: The size and shape of the error, or the reason for doubt.
        coverage: What was compared with what.
        rows: The most telling coordinates, from every faulty leaf.
        source: The line at fault, such as "model.py:37 in layer". None if there is none, or it is unknown.
        operation: What goes wrong on that line.
        leaves: A verdict for each leaf that was checked, by its path.
        modes: Those of "reverse" and "forward" in which JAX can differentiate the function.
    """

    verdict: Verdict
    culprit: Culprit | None = None
    location: str | None = None
    hint: str = ""
    coverage: str = ""
    rows: tuple[Row, ...] = ()
    source: str | None = None
    operation: str | None = None
    leaves: dict[str, Verdict] = field(default_factory=dict, hash=False)
    modes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return self.verdict == "ok"

    def __bool__(self) -> bool:
        # Otherwise `assert check_gradient(...)` would always pass.
        return self.ok

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        table = ["  ".join(["", *map(str.rjust, row[:-1], widths), row[-1]]).rstrip() for row in cells]
        return "\n".join([*self._findings(), *table, *self._scope()])

    def _repr_html_(self) -> str:
        headline, *findings = map(_as_html, self._findings())
        rows = [_html_row(row, "td" if at else "th") for at, row in enumerate(self._cells())]
        table = f"<table>{''.join(rows)}</table>" if rows else ""
        above, below = (
            "<br>".join([f"<b>{headline}</b>", *findings]),
            "<br>".join(map(_as_html, self._scope())),
        )
        # The classes keep a notebook from reading a name such as '$x$' as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{above}</p>{table}<p>{below}</p></div>'

    def _findings(self) -> list[str]:
        blame = f": {_BLAME[self.culprit]}" if self.culprit else ""
        place = f" at {self.location}" if self.location else ""
        fault = f"{self.source}: {self.operation}" if self.source else ""
        return [line for line in (f"Gradient {self.verdict}{blame}{place}", fault, self.hint) if line]

    def _scope(self) -> list[str]:
        return [line for line in (self._tally(), self.coverage) if line]

    def _tally(self) -> str:
        counts = Counter(self.leaves.values())
        if len(self.leaves) < 2 or set(counts) == {"ok"}:
            return ""
        return (
            f"Leaves: {', '.join(f'{count} {verdict}' for verdict, count in sorted(counts.items())[::-1])}."
        )

    def _cells(self) -> list[list[str]]:
        """The table, with its heading; or nothing, if there are no rows."""
        cells = [["coordinate", "autodiff", "closed form", "differences", "±", "status"]]
        for name, autodiff, closed, differences, error, status in self.rows:
            numbers = ["-" if value is None else f"{value:.9g}" for value in (autodiff, closed, differences)]
            cells.append([name, *numbers, f"{error:.1g}", status])
        return cells if self.rows else []


def _html_row(cells: list[str], tag: str) -> str:
    return f"<tr>{''.join(f'<{tag}>{_as_html(cell)}</{tag}>' for cell in cells)}</tr>"


def _as_html(text: str) -> str:
    return html.escape(text).replace("\n", "<br>")
