"""Arrow arrays as cells. Buffers are read directly, because pyarrow's own conversions import pandas."""

import numpy as np
import pyarrow as pa

from jaxreg.data.tables.cells import Cells, Spelling, Text

NUMERIC = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_null)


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
    if pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        return Text(["" if value is None else str(value) for value in array.to_pylist()])
    if not pa.types.is_dictionary(kind):
        array = array.dictionary_encode()
    values = ["" if value is None else spelling.write(value) for value in array.dictionary.to_pylist()]
    return Text([*values, ""], _values(array.indices.cast(pa.int64()), "i8", len(values)))


def _values(array: pa.Array, dtype: str, missing: object) -> np.ndarray:
    validity, data = array.buffers()
    rows = slice(array.offset, array.offset + len(array))
    values = np.frombuffer(data or b"", dtype, rows.stop)[rows]
    if not array.null_count:
        return values
    valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[rows]
    return np.where(valid, values, np.array(missing, dtype))
