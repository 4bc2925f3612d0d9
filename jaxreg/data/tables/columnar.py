"""Tables of Arrow batches: Parquet files, and whatever speaks the Arrow stream protocol."""

from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import IO
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jaxreg.data.reading import ReadOptions
from jaxreg.data.tables.arrow import STRINGS, from_arrow
from jaxreg.data.tables.cells import Text
from jaxreg.data.tables.files import File, readable
from jaxreg.data.tables.source import Excerpt, Source, refuse_line_options
from jaxreg.errors import InputError


class Columnar(Source):
    rows = 0

    def __init__(self, label: str, schema: pa.Schema, options: ReadOptions, folders: Sequence[str]) -> None:
        refuse_line_options(label, options)
        if len(set(schema.names)) < len(schema):
            raise InputError(f"{label} has two columns of the same name; rename one")
        pairs = (folder.removesuffix("__HIVE_DEFAULT_PARTITION__").partition("=") for folder in folders)
        partition = {
            unquote(k): unquote(v) for k, sign, v in pairs if sign and unquote(k) not in schema.names
        }
        super().__init__(label, [*schema.names, *partition], options, named=True)
        self.schema, pandas = schema, schema.pandas_metadata or {}
        self.index = {j for j, name in enumerate(schema.names) if name in pandas.get("index_columns", ())}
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
                cells |= {j: Text([value], np.zeros(len(batch), int)) for j, value in self.appended.items()}
                done += len(batch)
                yield Excerpt(cells, len(batch), done / max(self.rows, 1))

    def last_row(self) -> tuple[int, Mapping[int, object]]:
        texts = (j for j, kind in enumerate(self.schema.types) if j in self.categorical or kind in STRINGS)
        names = {j: self.schema.field(j).name for j in texts}
        batches = self.batches(list(names.values()), 1 << 16, ending=True) if names else ()
        last = deque(filter(len, batches), 1)
        return 0, {j: batch[name][-1].as_py() for batch in last for j, name in names.items()}


class Parquet(Columnar):
    def __init__(self, file: File, folders: Sequence[str], options: ReadOptions) -> None:
        self.file = file
        with file.open() as raw:
            schema, self.rows = (parquet := pq.ParquetFile(raw)).schema_arrow, parquet.metadata.num_rows
        super().__init__(file.label, schema, options, folders)

    def batches(self, names: list[str], rows: int, *, ending: bool = False) -> Iterator[pa.RecordBatch]:
        with self.file.open() as raw:  # A small buffer, so as to hold no whole row group.
            file = pq.ParquetFile(raw, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True)
            groups = range(file.num_row_groups)
            yield from file.iter_batches(rows, groups[-1:] if ending else groups, names)


class Stream(Columnar):
    """A table in memory is read where it lies. A reader or a query is run once, into a copy."""

    file: File | None = None

    def __init__(self, table: object, options: ReadOptions) -> None:
        with readable("the table"), pa.RecordBatchReader.from_stream(table) as reader:
            super().__init__("the table", reader.schema, options, ())
            if hasattr(type(table), "slice"):
                self.held = list(reader)
                self.rows = sum(map(len, self.held))
            else:
                self.file = File(self.label, partial(self._spool, reader))

    def batches(self, names: list[str], rows: int, *, ending: bool = False) -> Iterator[pa.RecordBatch]:
        with self.file.open() if self.file else nullcontext() as raw:
            for batch in pa.ipc.open_stream(raw.get_stream(0, raw.size())) if raw is not None else self.held:
                yield from (batch.slice(start, rows) for start in range(0, len(batch), rows))

    def _spool(self, reader: pa.RecordBatchReader, file: IO[bytes]) -> None:
        with pa.ipc.new_stream(file, self.schema) as writer:
            for batch in reader:
                writer.write_batch(batch)
                self.rows += len(batch)
