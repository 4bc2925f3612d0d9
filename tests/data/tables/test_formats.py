"""What is particular to DataFrames, Parquet, workbooks, globs and pipes."""

import datetime
import decimal
import os
import subprocess
import sys
import threading

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from jaxreg.data.tables import Column, ReadOptions, files, open_table


def test_float_frame_is_not_copied():
    frame = pd.DataFrame(np.arange(40.0).reshape(10, 4))
    table = open_table(frame, ReadOptions(), share=(1, 2))
    columns, _ = table.choose(table.names, asked=False)
    ((X, y, none),) = table.read([columns[:3], columns[3:], ()])
    assert (table.names, table.named, table.paths) == (("x1", "x2", "x3", "x4"), False, ())
    assert np.shares_memory(X, frame.to_numpy())
    assert_array_equal(np.hstack([X, y, none]), frame)


def test_frame_dtypes(load):
    frame = pd.DataFrame(
        {
            7: pd.array([1, None, 3], "Int64"),
            "flag": pd.array([True, None, False], "boolean"),
            "mixed": [1, None, "2.5"],
            "exact": [decimal.Decimal("0.1"), None, decimal.Decimal(2)],
            "grade": pd.Categorical([10, None, 2], categories=[2, 5, 10]),
            "wait": pd.to_timedelta(["36h", None, "0h"]),
            "when": pd.to_datetime(["1970-01-02 01:00+01:00", None, "1970-01-03 01:00+01:00"]),
            "day": [datetime.date(1970, 1, 5), None, datetime.date(1970, 1, 6)],
            "arrow": pd.array([1.5, None, 2], "double[pyarrow]"),
            "single": np.array([0.5, -99.9, 2], np.float32),
        }
    )
    result = load(frame, [str(label) for label in frame], na_values=("-99.9",))
    assert result.columns[4] == Column("grade", "category", ("2", "10"))
    expected = [[1, 1, 1, 0.1, 1, 1.5, 1, 4, 1.5, 0.5], [np.nan] * 10, [3, 0, 2.5, 2, 0, 0, 2, 5, 2, 2]]
    assert_array_equal(result.values, expected)


def test_odd_frames(load, refusal):
    assert "complex" in refusal(pd.DataFrame({"z": [1j]}))
    assert "no columns" in refusal(pd.DataFrame())
    assert "no rows" in refusal(pd.DataFrame({"x": []}), ["x"])
    assert load(pd.DataFrame({"lists": [[1], [2], [3]], "y": 1})).names == ["y"]
    assert load(pd.DataFrame({"y": [1], "Unnamed: 1": np.nan})).table.last_column() == "y"
    assert load(pd.DataFrame({"late": [np.nan] * 600 + [1.5]})).values[-1] == 1.5


def test_parquet_types(tmp_path, load):
    columns = {
        "a.b": pa.array([2**60 + 1, None]),
        "a": pa.array([decimal.Decimal("0.30"), None]),
        "day": pa.array([datetime.date(1970, 1, 5), None]),
        "flag": pa.array([True, None]),
        "wait": pa.array([datetime.timedelta(hours=12), None]),
        "kind": pa.array(["7", None]).dictionary_encode(),
    }
    pq.write_table(pa.table({**columns, "nested": [[1], [2]], "none": pa.nulls(2)}), tmp_path / "t")
    assert_array_equal(
        load(tmp_path / "t", list(columns)).values, [[2.0**60, 0.3, 4, 1, 0.5, 0], [np.nan] * 6]
    )
    assert load(tmp_path / "t").left_out["none"] == "empty"


def test_intervals_are_days(load):
    spans = pa.array([(0, 1, 12 * 3600 * 10**9), None, (1, 0, 0)], pa.month_day_nano_interval())
    assert_array_equal(load(pa.table({"wait": spans})).values[:, 0], [1.5, np.nan, 30])


def test_arrow_columns_of_one_name_are_refused(refusal):
    assert "two columns of the same name" in refusal(pa.table([[1], [2]], names=["a", "a"]))


def test_parquet_index_and_damage(tmp_path, write, load, refusal):
    pd.DataFrame({"x": [1, 2, 3], "y": [4, 5, 6]}, index=[9, 2, 4]).to_parquet(tmp_path / "t.parquet")
    result = load(tmp_path / "t.parquet")
    assert (result.names, result.table.last_column()) == (["x", "y"], "y")
    assert "cannot be read" in refusal(write((tmp_path / "t.parquet").read_bytes()[:-20]))


def test_parquet_with_an_empty_row_group(tmp_path, refusal):
    table = pa.table({"k": ["a", "b", "Total"], "x": [1, 2, 3]})
    with pq.ParquetWriter(tmp_path / "t", table.schema) as writer:
        writer.write_table(table)
        writer.write_table(table[:0])
    assert "total" in refusal(tmp_path / "t", ["x"])
    pq.write_table(table[:0], tmp_path / "t")
    assert "no rows" in refusal(tmp_path / "t", ["x"])


def test_sheets(tmp_path, write, load, refusal):
    book, path = openpyxl.Workbook(), tmp_path / "t.xlsx"
    sheet = book.create_sheet("Sales")
    for row in [], ["Sales"], [], ["x", "y"], [1, 0.1], [], ["#N/A", "2.5"]:
        sheet.append(row)
    book.active.append(["Notes on the data"])
    book.save(path)
    assert_array_equal(load(path).values, [[1, 0.1], [np.nan, 2.5]])
    sheet.append([3, "oops"])
    book.create_sheet("Other").append([7, 8])
    book.save(path)
    assert "--sheet" in refusal(path)
    assert "--sheet" in refusal(path, sheet="Missing")
    assert "row 4 (line 8): 'oops'" in refusal(path, sheet="sales")
    assert load(path, sheet=1).table.names == ("Notes on the data",)
    assert_array_equal(load(path, sheet="3").values, [[7, 8]])
    assert "workbook" in refusal(write(path.read_bytes()[:500]))


def test_a_sheet_keeps_its_letters_and_row_numbers(tmp_path, load, refusal):
    pd.DataFrame({"k": ["é\nè"] * 3, "x": [1, 2, "oops"]}).to_excel(path := tmp_path / "t.xlsx", index=False)
    assert load(path, ["k"], encoding="cp1252").columns[0].levels == ("é\nè",)
    assert "row 3 (line 4)" in refusal(path)


@pytest.mark.usefixtures("chunks")
def test_glob_matches_by_name_and_is_shared_out(tmp_path, write, load, refusal):
    write("x,k\n1.5,b\n2,b\n", "part1")
    write("K;X\na;3,5\n", "part2")
    pd.DataFrame({"k": ["b"], "x": [4]}).to_parquet(tmp_path / "part3")
    write("x,k\n", "part4")
    result = load(tmp_path / "part*")
    assert_array_equal(result.values, [[1.5, 1], [2, 1], [3.5, 0], [4, 1]])
    for share, expected in {(0, 2): [1.5, 2, 4], (1, 2): [3.5], (4, 5): []}.items():
        table = open_table(tmp_path / "part*", ReadOptions(), share)
        assert table.choose(table.names, asked=False)[0] == result.columns
        assert [x for (batch,) in table.read([result.columns]) for x in batch[:, 0]] == expected
    write("x,z\n1,2\n", "part5")
    assert "part5 has no column 'k'" in refusal(tmp_path / "part*", ["k"])
    assert "part1 has no column 'z'" in refusal(tmp_path / "part*")
    write("1,a\n", "part6")
    assert "--header" in refusal(tmp_path / "part*")


def test_paths_that_lead_nowhere(tmp_path, refusal):
    assert "no such file" in refusal(tmp_path / "absent.csv")
    assert "no file matches" in refusal(tmp_path / "*.csv")
    assert "no such file" in refusal(tmp_path)
    (tmp_path / "t.csv").write_text("1,2")
    assert "give a glob" in refusal(tmp_path)
    assert "is a URL" in refusal("file:///absent.csv")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
@pytest.mark.parametrize("held_bytes", [1, 1000], ids=["on disk", "in memory"])
def test_pipe(held_bytes, tmp_path, load, monkeypatch):
    monkeypatch.setattr(files, "HELD_BYTES", held_bytes)
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=["k,y\na,1\nb,2\n"], daemon=True).start()
    assert_array_equal(load(tmp_path / "pipe").values, [[0, 1], [1, 2]])


def test_heavy_libraries_are_imported_only_when_needed(tmp_path, write):
    pd.DataFrame({"k": ["a", None], "x": [1, None]}).to_parquet(tmp_path / "t.parquet")
    script = """if True:
        import sys
        from jaxreg.data.tables import ReadOptions, open_table
        for path in sys.argv[1:]:
            table = open_table(path, ReadOptions())
            list(table.read([table.choose(table.names, asked=False)[0]]))
            print(*sorted({"duckdb", "pandas", "pyarrow", "python_calamine"} & set(sys.modules)))
    """
    paths = [
        write("k,x\na,1\n"),
        tmp_path / "t.parquet",
        write("k,x\n" + "a,1.23456789\n,2\n" * 150_000, "big"),
    ]
    run = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, text=True, check=True)
    assert run.stdout.split("\n") == ["pyarrow"] * 3 + [""]


def test_a_dictionary_that_fills_its_index_type(load):
    codes = pa.array([127, None, 0, 0], pa.int8())
    for rows in slice(None), slice(2, None):
        levels = pa.DictionaryArray.from_arrays(codes[rows], [f"k{n:03}" for n in range(128)])
        assert_array_equal(load(pa.table({"k": levels}), ["k"]).values[:, 0], [1, np.nan, 0, 0][rows])


def test_an_index_that_has_lost_its_metadata_is_not_the_target(load):
    frame = pd.DataFrame({"x": [1.0, 2, 3], "y": [2.0, 4, 7]}, index=[5, 0, 3])
    table = load(pa.table(frame).replace_schema_metadata()).table
    assert (table.names, table.last_column()) == (("x", "y"), "y")


def test_a_delta_table_is_refused(tmp_path, refusal):
    (tmp_path / "_delta_log").mkdir()
    pd.DataFrame({"x": [1.0]}).to_parquet(tmp_path / "part-0.parquet")
    assert "Delta table" in refusal(tmp_path)
