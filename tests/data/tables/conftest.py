from types import SimpleNamespace

import numpy as np
import pytest

from jaxreg.data.tables import ReadOptions, delimited, open_table
from jaxreg.errors import InputError


@pytest.fixture(params=["python", "duckdb"])
def parser(request, monkeypatch):
    """Runs a test twice: as a small file is read, and as a large one is."""
    if request.param == "duckdb":
        monkeypatch.setattr(delimited, "LARGE_BYTES", 0)


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture(scope="session")
def load():
    """Reads the named columns, the given Columns, or by default all that are of use."""

    def load(source, names=None, columns=None, **options):
        table, left_out = open_table(source, ReadOptions(**options)), {}
        if columns is None:
            columns, left_out = table.choose(names or table.names, asked=names is not None)
        values = np.vstack([np.empty((0, len(columns))), *(matrix for (matrix,) in table.read([columns]))])
        names = [column.name for column in columns]
        return SimpleNamespace(table=table, columns=columns, names=names, left_out=left_out, values=values)

    return load


@pytest.fixture
def refusal(load):
    """The message with which `load` fails."""

    def refusal(*args, **options):
        with pytest.raises(InputError) as caught:
            load(*args, **options)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return refusal
