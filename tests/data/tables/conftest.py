from types import SimpleNamespace

import numpy as np
import pytest

from jaxreg.cli.flags import spell
from jaxreg.data.reading import read_options
from jaxreg.data.tables import open_table, source
from jaxreg.errors import InputError, options_spelt


@pytest.fixture(params=["one chunk", "many chunks"])
def chunks(request, monkeypatch):
    """Runs a test twice: as a small file is read, and as a large one is."""
    if request.param == "many chunks":
        monkeypatch.setattr(source, "BLOCK_CELLS", 1)


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture(scope="session")
def load():
    """Reads the named columns, the given Columns, or by default all that are of use."""

    def load(given, asked=None, columns=None, **options):
        table, left_out = open_table(given, read_options(options)), {}
        if columns is None:
            columns, left_out = table.choose(asked or table.names, asked=asked is not None)
        values = np.vstack([np.empty((0, len(columns))), *(matrix for (matrix,) in table.read([columns]))])
        table.refuse_margins()
        names = [column.name for column in columns]
        return SimpleNamespace(table=table, columns=columns, names=names, left_out=left_out, values=values)

    return load


@pytest.fixture
def refusal(load):
    """The message with which `load` fails, its options spelt as flags."""

    def refusal(*args, **options):
        with pytest.raises(InputError) as caught, options_spelt(spell):
            load(*args, **options)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return refusal
