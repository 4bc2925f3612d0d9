"""A pandas DataFrame."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxreg.data.reading import ReadOptions
from jaxreg.data.tables.arrow import from_arrow
from jaxreg.data.tables.cells import Cells
from jaxreg.data.tables.source import EndRow, Excerpt, Source
from jaxreg.errors import InputError, option


class Frame(Source):
    def __init__(self, frame: pd.DataFrame, options: ReadOptions) -> None:
        self.frame, self.dtypes = frame, frame.dtypes.tolist()
        self.categorical = {j: True for j, t in enumerate(self.dtypes) if isinstance(t, pd.CategoricalDtype)}
        labels, default = frame.columns.tolist(), list(range(frame.shape[1]))
        # pandas' default labels keep the names x1, x2, … when they are reordered.
        header = [f"x{int(label) + 1}" for label in labels] if set(labels) == set(default) else labels
        super().__init__("the DataFrame", list(map(str, header)), options, named=labels != default)
        if header is not labels:  # A default label such as 0 finds its column too.
            self.places |= {str(int(label)): place for place, label in enumerate(labels)}

    def blocks(self, places: Sequence[int], rows: int, numbers: Collection[int] = ()) -> Iterator[Excerpt]:
        numeric = [j for j in places if self.dtypes[j].kind in "fiub"]
        for start in range(0, len(self.frame), rows):
            part = self.frame.iloc[start : start + rows]
            # All numbers in one call: pandas is slow to hand out thousands of columns one by one.
            matrix = part.iloc[:, _as_slice(numeric)].astype(np.float64).to_numpy()
            cells = dict(zip(numeric, matrix.T, strict=True))
            cells |= {j: self._other(part.iloc[:, j]) for j in places if j not in cells}
            yield Excerpt(cells, len(part), (start + len(part)) / len(self.frame))

    def end_rows(self) -> dict[str, EndRow]:
        return {"last": self._row(-1), "first": self._row(0)}

    def views(self, groups: Sequence[Sequence[int]]) -> tuple[np.ndarray, ...] | None:
        if self.spelling.missing_numbers or any(self.dtypes[j] != np.float64 for g in groups for j in g):
            return None
        top = self.frame.iloc[:2]  # Whether pandas copies depends on how the frame was built, so try it.
        for group in filter(None, groups):
            if not np.may_share_memory(top.iloc[:, _as_slice(group)].to_numpy(), top.iloc[:, group[0]]):
                return None
        return tuple(self.frame.iloc[:, _as_slice(group)].to_numpy(np.float64) for group in groups)

    def _row(self, at: int) -> EndRow:
        cells = {j: self.frame.iat[at, j] for j, kind in enumerate(self.dtypes) if kind.kind in "OU"}
        labels = label if isinstance(label := self.frame.index[at], tuple) else (label,)
        return EndRow(0, cells | dict(enumerate(labels, -len(labels))))

    def _other(self, series: pd.Series) -> Cells:
        if series.dtype.kind == "c":
            raise InputError(f"column {series.name!r} is complex; leave it out of {option('features')}")
        if series.dtype.kind in "Mm":
            return from_arrow(pa.chunked_array(pa.array(series)).combine_chunks(), self.spelling)
        if isinstance(series.dtype, pd.CategoricalDtype):
            return self.spelling.coded(series.cat.categories.tolist(), series.cat.codes.to_numpy(int))
        try:
            codes, values = series.factorize()
        except (TypeError, NotImplementedError):  # lists and the like cannot be hashed
            codes, values = series.map(str, na_action="ignore").factorize()
        return self.spelling.coded(values.tolist(), codes)


def _as_slice(places: Sequence[int]) -> slice | list[int]:
    if places and list(places) == list(range(places[0], places[-1] + 1)):
        return slice(places[0], places[-1] + 1)
    return list(places)
