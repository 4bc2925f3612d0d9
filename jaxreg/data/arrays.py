"""NumPy and JAX arrays, behind the same face as a file."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxreg.data.tables import Column
from jaxreg.errors import InputError

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Float


def is_pandas(value: object, *kinds: str) -> bool:
    """Whoever holds a pandas object has imported all of pandas. Another thread may be half way through."""
    pandas = sys.modules.get("pandas")
    return isinstance(value, tuple(getattr(pandas, kind, ()) for kind in kinds))


def is_table(value: object) -> bool:
    """A DataFrame, or an Arrow stream of rows. A lone column may speak the stream protocol too."""
    kind = type(value)  # A DataFrame would answer for a column named dtype.
    is_column = hasattr(kind, "dtype") or hasattr(kind, "num_chunks")
    return is_pandas(value, "DataFrame") or (hasattr(kind, "__arrow_c_stream__") and not is_column)


def on_accelerator(value: object) -> bool:
    return isinstance(value, jax.Array) and any(device.platform != "cpu" for device in value.devices())


def as_numbers(value: Any, name: str) -> Array:
    """A real array, with no copy where `value` is one already. One on an accelerator stays there."""
    if isinstance(value, jax.core.Tracer):
        raise InputError(f"{name} is being traced. Inside jit, vmap or grad, use jaxreg.core")
    if hasattr(value, "toarray"):
        raise InputError(f"{name} is sparse. Pass {name}.toarray()")
    if hasattr(type(value), "collect"):
        raise InputError(f"{name} is a lazy query. Pass {name}.collect()")
    try:
        if is_pandas(value, "Series", "DataFrame"):
            value = value.to_numpy()
            if value.dtype == object:
                value = np.where(sys.modules["pandas"].isna(value), np.nan, value)
        elif is_table(value):
            import pyarrow

            value = pyarrow.table(value)
        if isinstance(value, np.ma.MaskedArray):
            value = np.where(np.ma.getmaskarray(value), np.nan, value.data)
        array = value if on_accelerator(value) else np.asarray(value)
        if array.dtype.kind in "cmM":
            raise ValueError(f"it has the type {array.dtype}")
        return array if array.dtype.kind in "biuf" and array.itemsize <= 8 else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        mend = f". For named columns, pass pandas.DataFrame({name})" * ("'dict'" in str(error))
        raise InputError(f"{name} must hold real numbers: {error}{mend}") from None


def as_vector(value: object, name: str) -> Float[Array, " rows"]:
    array = as_numbers(value, name)
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise InputError(f"{name} has shape {array.shape}; it must hold one number for each row")
    return array.reshape(-1)


@lru_cache(maxsize=4)
def _numbered(width: int) -> tuple[tuple[str, ...], tuple[Column, ...], dict[str, int]]:
    """Names, columns, and the position of each name. They take longer to make than a wide fit to solve."""
    names = tuple(f"x{index + 1}" for index in range(width))
    return names, tuple(map(Column, names)), dict(zip(names, range(width), strict=True))


class ArrayTable:
    """A matrix whose columns are called x1, x2, …"""

    named = False
    paths = ()

    def __init__(self, values: object, width: int | None = None) -> None:
        """A vector is one column, unless rows are known to be `width` long and it is one such row."""
        matrix = as_numbers(values, "X")
        if matrix.ndim < 2:
            is_row = matrix.size == width
            matrix = matrix.reshape((1, -1) if is_row else (-1, 1))
        if matrix.ndim != 2:
            raise InputError(f"X has shape {matrix.shape}; it must be rows × columns")
        self._matrix = matrix
        self.names, self._columns, self._positions = _numbered(matrix.shape[1])

    def find(self, name: str) -> str | None:
        return name if name in self._positions else None

    def last_column(self, besides: Collection[str] = ()) -> str:
        raise InputError("y is missing: pass an array, or the name of a column")

    def choose(self, names: Sequence[str], *, asked: bool) -> tuple[tuple[Column, ...], dict[str, str]]:
        if tuple(names) == self.names:
            return self._columns, {}
        return tuple([self._columns[self._positions[name]] for name in names]), {}

    def read(
        self,
        groups: Sequence[Sequence[Column]],
        progress: Callable[[float], None] | None = None,
        *,
        keep_empty: bool = False,
    ) -> Iterator[tuple[Array, ...]]:
        yield tuple(self._select(group) for group in groups)

    def refuse_margins(self) -> None:
        """An array has no labels."""

    def _select(self, columns: Sequence[Column]) -> Float[Array, "rows columns"]:
        if columns == self._columns:
            return self._matrix
        if any(column.kind == "category" for column in columns):
            raise InputError("X is an array, but the model reads text columns. Pass a DataFrame or a file")
        if not (positions := [self._positions[column.name] for column in columns]):
            return np.empty((len(self._matrix), 0))
        first = positions[0]
        if positions == list(range(first, first + len(positions))):
            return self._matrix[:, first : first + len(positions)]
        return self._matrix[:, np.array(positions)]
