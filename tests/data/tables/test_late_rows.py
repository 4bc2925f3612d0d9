"""Nothing far below the first rows is rounded, retyped or skipped."""

import gzip

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxreg.data.tables import ReadOptions, open_table, source
from jaxreg.errors import InputError

ROWS = 30_000
EARLY = "k,x,late,y\n" + "".join(f"{'ab'[i % 2]},{i},,{i % 7}\n" for i in range(ROWS))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(source, "BLOCK_CELLS", 50_000)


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


@pytest.mark.parametrize("place", [0.2, 0.5, 0.9, 0.99999])
def test_gzip_with_one_bit_flipped(place, write, refusal):
    packed = bytearray(gzip.compress(EARLY.encode(), compresslevel=0))  # stored, so it still unpacks
    packed[packed.index(b"2", int(place * (len(packed) - 50)))] ^= 1
    assert "damaged" in refusal(write(bytes(packed)), ["x"])


@pytest.mark.parametrize("cell", ["x" * 200_000, '"' + "x, y\n" * 40_000 + '"'], ids=["bare", "quoted"])
@pytest.mark.parametrize("early", ["k,x,late,y\n", EARLY], ids=["first", "late"])
def test_a_very_long_cell(cell, early, write, load):
    result = load(write(f"{early}{cell},-1,,2\nb,-2,,3\n"), ["x", "y"])
    assert_array_equal(result.values[-2:], [[-1, 2], [-2, 3]])


@pytest.mark.parametrize(
    "cell", ["nan(1)", "-nan(ind)", "NAN", "1e999", "+1.", "1_0", "0x10", "1d3", "1e", "+-1"]
)
def test_a_cell_means_the_same_wherever_it_is(cell, write, load):
    def meaning(text):
        try:
            return repr(load(write(text), ["x"]).values[-1, 0])
        except InputError:
            return "refused"

    last = f"a,{cell},,1\n"
    in_a_chunk_read_as_text = EARLY + "a,−1,,1\n" + last
    assert (
        len({meaning(EARLY + last), meaning(in_a_chunk_read_as_text), meaning("k,x,late,y\na,1,,1\n" + last)})
        == 1
    )


@pytest.mark.parametrize("rows", [0, ROWS])
def test_the_decimal_mark_is_judged_alike_however_late_it_shows(rows, write, load, refusal):
    whole = "x;y\n" + "1;2\n" * rows
    assert "--decimal" in refusal(write(whole + "1.234;2\n"))
    assert load(write(whole + "1.234;2\n"), decimal=",").values[-1, 0] == 1234
    for mark in ".,":
        assert_array_equal(load(write(f"{whole}1{mark}234;2{mark}5\n")).values[-1], [1.234, 2.5])


def test_lines_are_counted_through_cells_of_several_lines(write, refusal):
    text = "k,x\n" + '"a\n\nb",1\n\n' * ROWS + "c,oops\n"
    assert f"(line {4 * ROWS + 2})" in refusal(write(text))


def test_spaces_in_place_of_tabs(write, load):
    assert_array_equal(load(write("x\ty\n" + "1\t2\n" * ROWS + "3  4\n")).values[-1], [3, 4])


def test_trailing_separators_that_come_and_go(write, load, refusal):
    early = "x,y,\n" + "1,2,\n" * ROWS
    assert_array_equal(load(write(early + "3,\n4,5\n6,,\n")).values[-3:], [[3, np.nan], [4, 5], [6, np.nan]])
    assert f"line {ROWS + 2}: 4 fields" in refusal(write(early + "3,4,5,\n"))
    assert load(write("x,k,\n" + '1,"a,\nb",\n' * 3)).columns[1].levels == ("a,\nb",)


def test_lines_keep_their_numbers_below_skipped_ones(write, refusal):
    path = write(EARLY + "a,oops,,1\n")
    assert f"row 4 (line {ROWS + 2})" in refusal(path, ["y", "x"], skip_lines=f"5-{ROWS + 1}")
