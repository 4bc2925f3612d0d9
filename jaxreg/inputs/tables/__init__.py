"""The one reader: delimited text, Parquet, Excel, globs and DataFrames, as batches of floats."""

from jaxreg.inputs.tables.opening import find_files, open_table
from jaxreg.inputs.tables.source import Column, ReadOptions
from jaxreg.inputs.tables.table import Table

__all__ = ["Column", "ReadOptions", "Table", "find_files", "open_table"]
