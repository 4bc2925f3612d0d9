"""Arrow batches as cells: Parquet files, and whatever speaks the Arrow stream protocol."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import IO
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from jaxreg.data.reading import ReadOptions
from jaxreg.data.tables.cells import Cells, Spelling
from jaxreg.data.tables.files import File, readable
from jaxreg.data.tables.source import EndRow, Excerpt, Source
from jaxreg.errors import InputError

NUMERIC = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_null)
STRINGS = (pa.string(), pa.large_string(), pa.string_view())


def from_arrow(array: pa.Array, spelling: Spelling) -> Cells:
    kind = array.type
    if any(test(kind) for test in NUMERIC):
        return _numbers(array if kind == pa.float64() else array.cast(pa.float64(), safe=False))
    if pa.types.is_decimal(kind):  # by way of text, which rounds correctly
        return _numbers(array.cast(pa.string()).cast(pa.float64()))
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        return _numbers(array.cast(pa.timestamp("us"), safe=False).view(pa.int64())).astype("M8[us]")
    if pa.types.is_duration(kind):
        return _numbers(array.view(pa.int64())) / (np.timedelta64(1, "D") / np.timedelta64(1, kind.unit))
    if pa.types.is_interval(kind):  # a month counts as 30 days, as in SQL
        spans = [span or (np.nan,) * 3 for span in array.to_pylist()]
        return np.reshape(spans, (-1, 3)) @ [30, 1, 1 / 86400e9]
    if kind in STRINGS:
        return from_arrow(array.cast(pa.large_string()).dictionary_encode(), spelling)
    if pa.types.is_dictionary(kind):
        return spelling.coded(array.dictionary.to_pylist(), _numbers(array.indices))
    return spelling.coded(array.to_pylist(), np.arange(len(array)))


def _numbers(array: pa.Array) -> np.ndarray:
    """With NaN for null. `Array.to_numpy` would import pandas."""
    if not array.null_count:
        return np.from_dlpack(array)
    return pa.RecordBatch.from_arrays([array], [""]).to_tensor(null_to_nan=True).to_numpy()[:, 0]


def own_stream(file: IO[bytes]) -> pa.NativeFile:
    """From the start, with a position that no other pass can move."""
    return (raw := pa.PythonFile(file, "r")).get_stream(0, raw.size())


class Columnar(Source):
    rows = 0

    def __init__(self, label: str, schema: pa.Schema, options: ReadOptions, folders: Sequence[str]) -> None:
        if len(set(schema.names)) < len(schema):
            raise InputError(f"{label} has two columns of the same name; rename one")
        pairs = (folder.removesuffix("__HIVE_DEFAULT_PARTITION__").partition("=") for folder in folders)
        named = {unquote(key): unquote(value) for key, sign, value in pairs if sign}
        partition = {name: value for name, value in named.items() if name not in schema.names}
        super().__init__(label, [*schema.names, *partition], options, named=True)
        self.schema, pandas = schema, schema.pandas_metadata or {}
        # Other libraries keep pandas' index as a column, and drop the metadata that say so.
        unnamed = [name for name in schema.names if name.startswith("__index_level_")]
        index = pandas.get("index_columns") or unnamed
        self.index = {j for j, name in enumerate(schema.names) if name in index}
        self.appended = dict(enumerate(partition.values(), len(schema)))
        encoded = {j: kind for j, kind in enumerate(schema.types) if pa.types.is_dictionary(kind)}
        self.categorical = {j: bool(kind.ordered or pandas) for j, kind in encoded.items()}
        self.categorical |= dict.fromkeys(self.appended, False)

    def batches(self, names: list[str], rows: int, *, ending: bool = False) -> Iterator[pa.RecordBatch]:
        """Batches of at most `rows`. With `ending`, any but the last may be left out."""
        raise NotImplementedError

    def blocks(self, places: Sequence[int], rows: int, numbers: Collection[int] = ()) -> Iterator[Excerpt]:
        stored, done = {j: self.schema.field(j).name for j in places if j not in self.appended}, 0
        with readable(self.label):
            for batch in self.batches(list(stored.values()), rows):
                cells = {j: from_arrow(batch[name], self.spelling) for j, name in stored.items()}
                cells |= {j: self.spelling.coded([v], np.zeros(len(batch))) for j, v in self.appended.items()}
                done += len(batch)
                yield Excerpt(cells, len(batch), done / max(self.rows, 1))

    def end_rows(self) -> dict[str, EndRow]:
        names = {j: f.name for j, f in enumerate(self.schema) if j in self.categorical or f.type in STRINGS}
        if not (names and self.rows):
            return {}
        first = next(filter(len, self.batches(list(names.values()), 1)))
        (last,) = deque(filter(len, self.batches(list(names.values()), 1 << 16, ending=True)), 1)
        ends = {"last": last, "first": first}
        return {
            end: EndRow(0, {j: rows[n][-1].as_py() for j, n in names.items()}) for end, rows in ends.items()
        }


class Parquet(Columnar):
    def __init__(self, file: File, folders: Sequence[str], options: ReadOptions) -> None:
        from pyarrow.parquet import ParquetFile  # slow to load, and text has no need of it

        self.file, self._parse = file, partial(ParquetFile, pre_buffer=False, page_checksum_verification=True)
        with file.open() as raw:
            schema, self.rows = (parquet := ParquetFile(raw)).schema_arrow, parquet.metadata.num_rows
        super().__init__(file.label, schema, options, folders)

    def batches(self, names: list[str], rows: int, *, ending: bool = False) -> Iterator[pa.RecordBatch]:
        with self.file.open() as raw:
            file = self._parse(raw, buffer_size=1 << 16)  # A small buffer, so as to hold no whole row group.
            groups = [at for at in range(file.num_row_groups) if file.metadata.row_group(at).num_rows]
            yield from file.iter_batches(rows, groups[-1:] if ending else groups, names)


class Stream(Columnar):
    """A table in memory is read where it lies. A reader or a query is run once, into a copy."""

    def __init__(self, table: object, options: ReadOptions) -> None:
        with readable("the table"), pa.RecordBatchReader.from_stream(table) as reader:
            super().__init__("the table", reader.schema, options, ())
            self.held = list(reader) if hasattr(type(table), "slice") else []
            self.rows = sum(map(len, self.held))
            self.file = None if self.held else File(self.label, partial(self._spool, reader))

    def batches(self, names: list[str], rows: int, *, ending: bool = False) -> Iterator[pa.RecordBatch]:
        with self.file.open() if self.file else nullcontext() as raw:
            for batch in pa.ipc.open_stream(own_stream(raw)) if raw else self.held:
                yield from (batch.slice(start, rows) for start in range(0, len(batch), rows))

    def _spool(self, reader: pa.RecordBatchReader, file: IO[bytes]) -> None:
        with pa.ipc.new_stream(file, self.schema) as writer:
            for batch in reader:
                writer.write_batch(batch)
                self.rows += len(batch)
