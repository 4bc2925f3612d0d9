"""The one reader: delimited text, Parquet, Excel, DataFrames and Arrow streams, as batches of floats."""

from jaxreg.data.reading import ReadOptions
from jaxreg.data.tables.files import find_files
from jaxreg.data.tables.kinds import Column
from jaxreg.data.tables.table import Table, open_table

__all__ = ["Column", "ReadOptions", "Table", "find_files", "open_table"]
