"""A pandas DataFrame."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from jaxreg.data.tables.cells import Cells, Spelling, Text
from jaxreg.data.tables.source import HEAD_ROWS, Block, ReadOptions, Source, rows_per_block
from jaxreg.errors import InputError


class Frame(Source):
    def __init__(self, frame: pd.DataFrame, options: ReadOptions) -> None:
        self.frame, self.dtypes = frame, frame.dtypes.tolist()
        self.categorical = frozenset(
            j for j, d in enumerate(self.dtypes) if isinstance(d, pd.CategoricalDtype)
        )
        labels, default = frame.columns.tolist(), list(range(frame.shape[1]))
        named = labels != default
        # pandas' default labels keep the names x1, x2, … when they are reordered.
        header = [f"x{int(label) + 1}" for label in labels] if set(labels) == set(default) else labels
        header = list(map(str, header))
        super().__init__("the DataFrame", header, Spelling(options.decimal, options.na_values), named=named)

    def find(self, name: str) -> int | None:
        """A default label such as 0 finds its column too."""
        place = super().find(name)
        if place is None and name.isdecimal() and int(name) in self.frame.columns:
            return super().find(f"x{int(name) + 1}")
        return place

    def head(self, places: Sequence[int]) -> list[Cells]:
        return self._cells(self.frame.iloc[:HEAD_ROWS], places)

    def blocks(self, places: Sequence[int], numbers: frozenset[int] = frozenset()) -> Iterator[Block]:
        step = rows_per_block(len(places))
        for start in range(0, len(self.frame), step):
            rows = self.frame.iloc[start : start + step]
            yield Block(self._cells(rows, places), len(rows), (start + len(rows)) / len(self.frame))

    def views(self, groups: Sequence[Sequence[int]]) -> tuple[np.ndarray, ...] | None:
        if self.spelling.missing_numbers or any(self.dtypes[j] != np.float64 for g in groups for j in g):
            return None
        selections = [_as_slice(group) for group in groups]
        # Whether pandas copies depends on how the frame was built, so try it on two rows.
        top = self.frame.iloc[:2]
        for group, selection in zip(groups, selections, strict=True):
            if group and not np.may_share_memory(top.iloc[:, selection].to_numpy(), top.iloc[:, group[0]]):
                return None
        return tuple(self.frame.iloc[:, selection].to_numpy(np.float64) for selection in selections)

    def _cells(self, rows: pd.DataFrame, places: Sequence[int]) -> list[Cells]:
        # All numbers in one call: pandas is slow to hand out thousands of columns one by one.
        numeric = [place for place in places if self.dtypes[place].kind in "fiub"]
        matrix = rows.iloc[:, _as_slice(numeric)].astype(np.float64).to_numpy()
        numbers = dict(zip(numeric, matrix.T, strict=True))
        return [numbers[j] if j in numbers else self._other(rows.iloc[:, j]) for j in places]

    def _other(self, series: pd.Series) -> Cells:
        if series.dtype.kind == "c":
            raise InputError(f"column {series.name!r} holds complex numbers; leave it out with --features")
        if series.dtype.kind == "M":
            return pd.to_datetime(series, utc=True).dt.tz_localize(None).to_numpy()
        if series.dtype.kind == "m":
            return (series / pd.Timedelta(days=1)).to_numpy(np.float64, na_value=np.nan)
        try:
            codes, values = series.factorize()
        except (TypeError, NotImplementedError):  # lists and the like cannot be hashed
            codes, values = series.map(str, na_action="ignore").factorize()
        return Text([*map(self.spelling.write, values.tolist()), ""], np.where(codes < 0, len(values), codes))


def _as_slice(places: Sequence[int]) -> slice | list[int]:
    if places and list(places) == list(range(places[0], places[-1] + 1)):
        return slice(places[0], places[-1] + 1)
    return list(places)
