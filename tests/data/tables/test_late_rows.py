"""Nothing far below the first rows is rounded, retyped or skipped."""

import gzip

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxreg.data.tables import ReadOptions, layout, open_table, source

pytestmark = pytest.mark.usefixtures("parser")

ROWS = 30_000
EARLY = "k,x,late,y\n" + "".join(f"{'ab'[i % 2]},{i},,{i % 7}\n" for i in range(ROWS))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(source, "BLOCK_CELLS", 50_000)
    monkeypatch.setattr(layout, "TEXT_CELLS", 10_000)


@pytest.mark.parametrize("between", ["", ",,,\n", "  \n", "\r\n"])
def test_late_fractions_levels_and_values(between, write, load):
    result = load(write(EARLY + between + "c,1.4,2.5,0\n"))
    assert result.columns[0].levels == ("a", "b", "c")
    assert_array_equal(result.values[:, 1], [*range(ROWS), 1.4])
    assert_array_equal(result.values[-1], [2, 1.4, 2.5, 0])


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        (b"a,oops,,1\n", f"column 'x', row {ROWS + 1} (line {ROWS + 2}): 'oops'"),
        (b"a,12 kg,,1\n", "'12 kg' is not a number"),
        (b"a,true,,1\n", "'true' is not a number"),
        (b'a,"1,200",,1\n', "--decimal"),
        (b"a,1,\n", f"line {ROWS + 2}: 3 fields"),
        (b"a,1,,2,3\n", f"line {ROWS + 2}: 5 fields"),
        (b'"a,1,,2\nb,1,,2\n', "quote"),
        (b'"a,1,,2\n"b,1,,2\n', "quote"),
        (b"\xe9,1,,2\n", "--encoding"),
        (b"Total,1,,2\n", "total"),
    ],
)
def test_late_faults(last, cause, write, refusal):
    assert cause in refusal(write(EARLY.encode() + last), ["x", "y"])


@pytest.mark.parametrize("cut", [4, 20_000])
def test_truncated_gzip(cut, write, refusal):
    assert "cut short" in refusal(write(gzip.compress(EARLY.encode())[:-cut]), ["x"])


def test_batches_groups_and_progress(write):
    table = open_table(write(EARLY), ReadOptions())
    columns, _ = table.choose(["y", "x"], asked=True)
    for _ in range(2):
        seen = []
        batches = list(table.read([columns, (), columns[1:]], seen.append))
        both, none, last = (np.vstack(group) for group in zip(*batches, strict=True))
        assert len(batches) > 1
        assert none.shape == (ROWS, 0)
        assert_array_equal(both, np.c_[np.arange(ROWS) % 7, last])
        assert_array_equal(last[:, 0], range(ROWS))
        assert seen == sorted(seen)
        assert seen[-1] == 1
