"""The outcome of a gradient check, and how it prints."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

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
    """The verdict, who is wrong, where and how, what was covered, and the most telling coordinates."""

    verdict: Literal["ok", "wrong", "inconclusive"]
    culprit: Culprit | None = None
    location: str | None = None
    hint: str = ""
    coverage: str = ""
    rows: tuple[Row, ...] = ()

    @property
    def ok(self) -> bool:
        return self.verdict == "ok"

    def __bool__(self) -> bool:
        # Otherwise `assert check_gradient(...)` would always pass.
        return self.ok

    def __repr__(self) -> str:
        blame = f": {_BLAME[self.culprit]}" if self.culprit else ""
        place = f" at {self.location}" if self.location else ""
        lines = [f"Gradient {self.verdict}{blame}{place}", self.hint, *self._table(), self.coverage]
        return "\n".join(line for line in lines if line)

    def _table(self) -> list[str]:
        if not self.rows:
            return []
        cells = [["", "autodiff", "closed form", "differences", "±", ""]]
        for name, autodiff, closed, differences, error, status in self.rows:
            numbers = ["-" if value is None else f"{value:.9g}" for value in (autodiff, closed, differences)]
            cells.append([name, *numbers, f"{error:.1g}", status])
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return ["  ".join(["", *map(str.rjust, row[:-1], widths), row[-1]]).rstrip() for row in cells]
