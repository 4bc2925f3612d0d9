"""What `jaxreg predict` writes: predictions, their intervals or the rows' diagnostics, as CSV."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from jaxreg.cli.flags import Flag, number
from jaxreg.errors import InputError

if TYPE_CHECKING:
    from jaxreg.core.arrays import Vector
    from jaxreg.results import Fit

FLAGS = {
    "intervals": Flag("Add limits for each mean, and for a new value.", spellings=("--intervals",)),
    "confidence": Flag("Of the intervals. Default: 0.95.", "X", number),
    "diagnostics": Flag(
        "Write each row's residual, leverage and Cook's distance instead.", spellings=("--diagnostics",)
    ),
}


class Output(NamedTuple):
    names: tuple[str, ...]
    batches: Iterable[dict[str, Vector]]

    def write(self, out: IO[bytes]) -> None:
        header = ",".join(self.names) + "\n"  # Held back, so that input refused at once leaves no output.
        for batch in self.batches:
            out.write((header + "\n".join([*self._lines(batch), ""])).encode())
            header = ""
        out.write(header.encode())

    def _lines(self, batch: dict[str, Vector]) -> Iterator[str]:
        columns = [map(repr, batch[name].tolist()) for name in self.names]
        return map(",".join, zip(*columns, strict=True))


def output_of(
    fit: Fit,
    file: str,
    intervals: bool = False,
    confidence: float | None = None,
    diagnostics: bool = False,
    response: bool = False,
    **read: Any,
) -> Output:
    from jaxreg.results.by_row import DIAGNOSTICS, INTERVALS

    wants_intervals = intervals or confidence is not None
    if diagnostics and (wants_intervals or response):
        raise InputError("--diagnostics writes no predictions, so it takes no --intervals or --response")
    if diagnostics:
        return Output(DIAGNOSTICS, fit.diagnostic_batches(file, **read))
    if wants_intervals:
        level = 0.95 if confidence is None else confidence
        return Output(INTERVALS, fit.interval_batches(file, level, response=response, **read))
    predictions = fit.predict_batches(file, response=response, **read)
    return Output(("prediction",), ({"prediction": batch} for batch in predictions))
