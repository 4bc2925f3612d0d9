"""The one reader: delimited text, Parquet, Excel, DataFrames and Arrow streams, as batches of floats."""

from jaxreg.data.reading import ReadOptions
from jaxreg.data.tables.opening import find_files, open_table
from jaxreg.data.tables.source import Column
from jaxreg.data.tables.table import Table

__all__ = ["Column", "ReadOptions", "Table", "find_files", "open_table"]
