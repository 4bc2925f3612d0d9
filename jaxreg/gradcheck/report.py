"""The outcome of a gradient check, and how it prints."""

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
        blame = f": {_BLAME[self.culprit]}" if self.culprit else ""
        place = f" at {self.location}" if self.location else ""
        fault = f"{self.source}: {self.operation}" if self.source else ""
        lines = [f"Gradient {self.verdict}{blame}{place}", fault, self.hint, *self._table()]
        return "\n".join(filter(None, [*lines, self._tally(), self.coverage]))

    def _tally(self) -> str:
        counts = Counter(self.leaves.values())
        if len(self.leaves) < 2 or set(counts) == {"ok"}:
            return ""
        return (
            f"Leaves: {', '.join(f'{count} {verdict}' for verdict, count in sorted(counts.items())[::-1])}."
        )

    def _table(self) -> list[str]:
        if not self.rows:
            return []
        cells = [["", "autodiff", "closed form", "differences", "±", ""]]
        for name, autodiff, closed, differences, error, status in self.rows:
            numbers = ["-" if value is None else f"{value:.9g}" for value in (autodiff, closed, differences)]
            cells.append([name, *numbers, f"{error:.1g}", status])
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return ["  ".join(["", *map(str.rjust, row[:-1], widths), row[-1]]).rstrip() for row in cells]
