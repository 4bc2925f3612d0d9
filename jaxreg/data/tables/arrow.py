"""Arrow arrays as cells. Buffers are read directly, because pyarrow's own conversions import pandas."""

import numpy as np
import pyarrow as pa

from jaxreg.data.tables.cells import Cells, Spelling, Text

NUMERIC = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_null)
STRINGS = (pa.string(), pa.large_string(), pa.string_view())


def from_arrow(array: pa.Array, spelling: Spelling) -> Cells:
    kind = array.type
    if any(test(kind) for test in NUMERIC):
        return _values(array if kind == pa.float64() else array.cast(pa.float64(), safe=False), "f8", np.nan)
    if pa.types.is_decimal(kind):  # by way of text, which rounds correctly
        return from_arrow(array.cast(pa.string()).cast(pa.float64()), spelling)
    if pa.types.is_date(kind):
        return from_arrow(array.cast(pa.timestamp("ms")), spelling)
    if pa.types.is_timestamp(kind):
        return _values(array, f"M8[{kind.unit}]", np.datetime64("NaT", kind.unit))
    if pa.types.is_duration(kind):
        return _values(array, f"m8[{kind.unit}]", np.timedelta64("NaT", kind.unit)) / np.timedelta64(1, "D")
    if pa.types.is_interval(kind):  # a month counts as 30 days, as in SQL
        spans = [span or (np.nan,) * 3 for span in array.to_pylist()]
        return np.reshape(spans, (-1, 3)) @ [30, 1, 1 / 86400e9]
    if kind in STRINGS:
        return from_arrow(array.cast(pa.large_string()).dictionary_encode(), spelling)
    if not pa.types.is_dictionary(kind):
        return Text([spelling.write(value) for value in array.to_pylist()], np.arange(len(array)))
    values = [spelling.write(value) for value in array.dictionary.to_pylist()]
    codes = array.indices if kind.index_type == pa.int32() else array.indices.cast(pa.int32())
    return Text([*values, ""], _values(codes, "i4", len(values)))


def _values(array: pa.Array, dtype: str, missing: object) -> np.ndarray:
    validity, data = array.buffers()
    rows = slice(array.offset, array.offset + len(array))
    values = np.frombuffer(data or b"", dtype, rows.stop)[rows]
    if not array.null_count:
        return values
    valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[rows]
    return np.where(valid, values, np.array(missing, dtype))
