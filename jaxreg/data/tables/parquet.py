"""Parquet, a batch at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jaxreg.data.tables.arrow import from_arrow
from jaxreg.data.tables.cells import Cells, Spelling
from jaxreg.data.tables.source import HEAD_ROWS, Block, ReadOptions, Source, rows_per_block
from jaxreg.errors import InputError


class Parquet(Source):
    def __init__(self, path: Path, label: str, options: ReadOptions) -> None:
        self.path, self.label = path, label
        with self._open() as file:
            schema = file.schema_arrow
            index = (schema.pandas_metadata or {}).get("index_columns", [])
        # pandas stores its index last, where it would become the default target.
        fields = sorted(schema, key=lambda field: field.name not in index)
        self.stored_names = [field.name for field in fields]
        if len(set(self.stored_names)) < len(fields):
            raise InputError(f"{label} has two columns of the same name; rename one")
        self.categorical = frozenset(
            j for j, field in enumerate(fields) if pa.types.is_dictionary(field.type)
        )
        super().__init__(label, self.stored_names, Spelling(options.decimal, options.na_values), named=True)

    def head(self, places: Sequence[int]) -> list[Cells]:
        blocks = (block.columns for block in self._batches(places, HEAD_ROWS))
        return next(blocks, [np.empty(0) for _ in places])

    def blocks(self, places: Sequence[int], numbers: frozenset[int] = frozenset()) -> Iterator[Block]:
        return self._batches(places, rows_per_block(sum(1 if j in numbers else 20 for j in places)))

    def _batches(self, places: Sequence[int], batch_rows: int) -> Iterator[Block]:
        names, rows = [self.stored_names[place] for place in places], 0
        with self._open() as file:
            for batch in file.iter_batches(batch_rows, columns=names):
                rows += batch.num_rows
                columns = [from_arrow(batch.column(name), self.spelling) for name in names]
                yield Block(columns, batch.num_rows, rows / max(file.metadata.num_rows, 1))

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            # An open file, since pyarrow takes some names for URLs; buffered, to hold no whole row group.
            with (
                pa.OSFile(str(self.path)) as raw,
                pq.ParquetFile(
                    raw, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
                ) as file,
            ):
                yield file
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InputError(
                f"{self.label} cannot be read as Parquet: {' '.join(str(error).split())}"
            ) from None
