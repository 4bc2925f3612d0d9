"""Dialects, headers and damage in delimited text."""

import bz2
import csv
import gzip
import lzma
import re

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.usefixtures("chunks")

CLEAN = "size,rooms,price\n1200.5,3,250\n980,2,199.25\n1500,4,320\n"
BODY = CLEAN.split("\n", 1)[1]
VALUES = [[1200.5, 3, 250], [980, 2, 199.25], [1500, 4, 320]]
SAME = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "runs of spaces": "  " + CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "spaces and tabs": CLEAN.replace(",", " \t"),
    "quotes": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "padded quotes": '"' + CLEAN.replace(",", '" ,  "').replace("\n", '" \n"')[:-1],
    "BOM": "\ufeff" + CLEAN,
    "BOM and quote": '\ufeff"size"' + CLEAN[4:],
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CR CR LF": CLEAN.replace("\n", "\r\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN[:-1],
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n"),
    "rows of separators": CLEAN.replace("\n", "\n,,\n"),
    "rows of spaces": CLEAN.replace("\n", "\n  \n , , \n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in the header": CLEAN.replace("\n", ",\n", 1),
    "trailing separator in the data": "size,rooms,price\n" + BODY.replace("\n", ",\n"),
    "spaces round cells": CLEAN.replace(",", " , "),
    "title": "House prices, 2024\n\n" + CLEAN,
    "title of three words": "Sales in March\n" + CLEAN.replace(",", ", "),
    "padded title": "House prices,,\n,,\n" + CLEAN,
    "quoted title of two lines": '"House\nprices"\n' + CLEAN,
    "title with a quoted word": '"Net" prices\n' + CLEAN,
    "quoted trailing separators": CLEAN.replace("\n", ',""\n'),
    "export details": "Exported,2024-01-31\nRows,3\n\n" + CLEAN,
    "group names": "House,,Sale\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "commented header": "# made by savetxt\n# " + CLEAN,
    "commented header and spaces": "# " + CLEAN.replace(",", " "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and tabs": CLEAN.replace(",", "\t").replace(".", ","),
    "decimal commas and spaces": CLEAN.replace(",", " ").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1200.5", '"1200,5"').replace("199.25", '"199,25"'),
    "forty comments": "# site: north, south, east\n" * 40 + CLEAN,
    "comments with quotes": '# a,"b\n#\n\n# 1,2,3\n' + CLEAN,
    "comments and a commented header": "# a b c\n" * 40 + "# " + CLEAN.replace(",", " "),
    "more comments than the first chunk holds": "# made by the instrument\n" * 2000 + CLEAN,
    "forty titles": "A line of prose.\n" * 40 + CLEAN,
    "tabs in some rows": CLEAN.replace(",", " ", 4).replace(",", "\t"),
    "tabs below spaces": CLEAN.replace(",", " ", 2).replace(",", "\t"),
    "a tab in each row": "size rooms\tprice\n1200.5 3\t250\n980\t2 199.25\n1500\t\t4\t320\n",
    "tabs under a title of three words": "Sales in March\n" + CLEAN.replace(",", "\t"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("variant", SAME)
def test_reads_as_the_clean_file(variant, write, load):
    result = load(write(SAME[variant]))
    assert result.table.names == ("size", "rooms", "price")
    assert result.table.last_column() == "price"
    assert_array_equal(result.values, VALUES)


@pytest.mark.parametrize(
    "text",
    [
        BODY,
        "\ufeff" + BODY,
        "Prices\n" + BODY,
        "Prices,,\n,,\n" + BODY,
        BODY.replace("\n", ",\n"),
        BODY.replace(",", " "),
    ],
)
def test_no_header(text, write, load):
    result = load(write(text))
    assert (result.table.names, result.table.named) == (("x1", "x2", "x3"), False)
    assert_array_equal(result.values, VALUES)


@pytest.mark.parametrize(
    ("text", "names", "values"),
    [
        ("x\n1\n\n2.5\n", ["x"], [[1], [2.5]]),
        ("7,8\n", ["x1", "x2"], [[7, 8]]),
        ("0,1\n1,3\n2,5\n", ["x1", "x2"], [[0, 1], [1, 3], [2, 5]]),
        ("?,?\n1,2\n3,4\n", ["x1", "x2"], [[np.nan, np.nan], [1, 2], [3, 4]]),
        ("b,1\na,2\nb,3\n", ["x1", "x2"], [[1, 1], [0, 2], [1, 3]]),
        ("0,1,y\n1.5,2.5,3\n", ["0", "1", "y"], [[1.5, 2.5, 3]]),
        ("city\nNew York\nSan Jose\n", ["city"], [[0], [1]]),
        ("room no\ty\nRoom 1\t5\nRoom 2\t6\n", ["room no", "y"], [[0, 5], [1, 6]]),
        ("k x y\na 1,5 2,5\nb 3,5 4,5\n", ["k", "x", "y"], [[0, 1.5, 2.5], [1, 3.5, 4.5]]),
        ('"x" "y"\n"1" 5 6\n"2" 7 8\n', ["x", "y"], [[5, 6], [7, 8]]),
        (",x1,x2\n0,5,6\n1,7,8\n", ["x1", "x2"], [[5, 6], [7, 8]]),
        ('"x" "y"\n"24" 5 6\n"25" 7 8\n"33" 9 9\n', ["x", "y"], [[5, 6], [7, 8], [9, 9]]),
        ('"x","y"\n"24",5,6\n"25",7,8\n"33",9,9\n', ["x", "y"], [[5, 6], [7, 8], [9, 9]]),
        ("k x y\na 1 2\nb\t3\t4\na\t5 6\n", ["k", "x", "y"], [[0, 1, 2], [1, 3, 4], [0, 5, 6]]),
        ('Sales, 2024\nx k\n1 "a,b"\n2 "c d"\n3 "a,b"\n', ["x", "k"], [[1, 0], [2, 1], [3, 0]]),
        ("x\tk\t\n1\tA 1\t\n\tA 1\t\n2\tB 2\t\n", ["x", "k"], [[1, 0], [np.nan, 0], [2, 1]]),
        ("the home town\na\nb\n", ["the home town"], [[0], [1]]),
        ("#,y\n1,2\n3,4\n", ["#", "y"], [[1, 2], [3, 4]]),
        ("#N/A,2\n#N/A,3\n1,4\n2,5\n", ["x1", "x2"], [[np.nan, 2], [np.nan, 3], [1, 4], [2, 5]]),
        ('k,y\n5" nail,1\n"a\nb",2\n5" nail,3\n', ["k", "y"], [[0, 1], [1, 2], [0, 3]]),
        ("a,a,b\n1,2,3\n", ["a_1", "a_2", "b"], [[1, 2, 3]]),
    ],
)
def test_small_layouts(text, names, values, write, load):
    result = load(write(text))
    assert result.names == names
    assert_array_equal(result.values, values)


@pytest.mark.parametrize("first", ["0,1,2", ",0,1", "2019,2020,2021", "400,500,600", "1,oops,3"])
def test_a_doubtful_first_row_needs_the_option(first, write, load, refusal):
    path = write(f"{first}\n1.5,2.5,3.5\n4.5,5.5,6.5\n")
    assert "--header or --no-header" in refusal(path)
    assert len(load(path, header=True).values) == 2
    assert len(load(path, ["x3"], header=False).values) == 3


@pytest.mark.parametrize(("mean", "deviation"), [(0.5, 0.2), (50, 20), (20_000, 3000)])
def test_a_header_of_wavelengths_needs_the_option(mean, deviation, write, load, refusal):
    values = np.random.default_rng(0).normal(mean, deviation, (40, 3))
    body = "".join(",".join(map(str, row)) + "\n" for row in values)
    assert "--header" in refusal(write("400,500,600\n" + body))
    assert_array_equal(load(write("400,500,600\n" + body), header=True).values, values)
    assert_array_equal(load(write(body)).values, values)


def test_names_match_in_any_case(write, load):
    table = load(write(" SIZE ,a,A,bb,Bb\n1,2,3,4,5\n")).table
    assert [table.find(name) for name in ("size ", "a", "A", "BB", "c")] == ["SIZE", "a", "A", None, None]


def test_odd_names_and_paths_stay_text(write, load):
    names = ["$x$", "[red]", "=1+1", 'a"b', "面积", "'); DROP TABLE t; --"]
    header = ",".join('"' + name.replace('"', '""') + '"' for name in names)
    write("other\n9\n", "year=2020/it's 1x.csv")
    result = load(
        write(f"{header}\n1,2,3,4,5,n'a\n1,2,3,4,5,6\n", "year=2020/it's [1]*.csv"), na_values=("n'a",)
    )
    assert result.names == names
    assert_array_equal(result.values, [[1, 2, 3, 4, 5, np.nan], [1, 2, 3, 4, 5, 6]])


@pytest.mark.parametrize(
    ("encoding", "name"), [("gbk", "面积"), ("cp1252", "größe"), ("utf-16", "größe"), ("utf-16-le", "size")]
)
def test_other_encodings_need_the_option(encoding, name, write, load, refusal):
    path = write(CLEAN.replace("size", name).encode(encoding))
    assert "--encoding" in refusal(path)
    result = load(path, encoding=encoding)
    assert result.names[0] == name
    assert_array_equal(result.values, VALUES)


def test_missing_values(write, load):
    result = load(
        write("x;y\n?;1,5\nNA;2\n n/a ;3\n#N/A;4\n;5\nNA;NA\n-200,0;6\ngone;7\n8;-200\n"),
        na_values=("-200", "gone"),
    )
    assert_array_equal(result.values.T, [[np.nan] * 8 + [8], [1.5, 2, 3, 4, 5, np.nan, 6, 7, np.nan]])


@pytest.mark.parametrize(
    ("text", "decimal", "values"),
    [
        ('x,y\n"1,200",1\n950,2\n', ".", [1200, 950]),
        ("x;y\n1,200;1\n950;2\n", ",", [1.2, 950]),
        ("x;y\n1.200;1\n950;2\n", ",", [1200, 950]),
        ("x;y\n1.200;1\n950;2\n", ".", [1.2, 950]),
        ("x;code\n3.220;10.1\n697;10.2\n1.234;10.3\n", ".", [3.22, 697, 1.234]),
        ("x\ty\n3.220\t1\n697\t2\n", ",", [3220, 697]),
        ("x;y\n1.200,5;1\n1\xa0950,5;2,5\n", ",", [1200.5, 1950.5]),
    ],
)
def test_thousands_marks_need_the_decimal_mark(text, decimal, values, write, load, refusal):
    assert "--decimal" in refusal(write(text))
    assert_array_equal(load(write(text), decimal=decimal).values[:, 0], values)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("", {}, "is empty"),
        ("x,y\n", {"asked": ["y"]}, "no rows"),
        ("x,y\n1,2,3\n4,5,6\n", {}, "line 1: 2 fields"),
        ("1,2\n" + BODY, {}, "line 1: 2 fields"),
        ("x,y\n12 kg,5\n13 kg,6\n9 lb,7\n", {}, "column 'x', row 3 (line 4): '9 lb'"),
        ("x\n1,5\n2,5\n", {}, "--sep"),
        ("Prices\nx\n1,5\n2,5\n", {}, "--sep"),
        ("1,2\n" + BODY, {"header": False}, "line 1: 2 fields"),
        ("1,2\n?,?,?\n" + BODY, {}, "line 1: 2 fields"),
        ('k,y\na,1\nb,"2\n', {}, "line 3: a quote"),
        ('y,k\n1,"a""\n2,"b"\n3,"b"\n', {}, "line 2: a quote"),
        ("x,y\n1,2\n# note\n3,4\n", {}, "line 3: 1 fields"),
        ("10m,20m\n1,2\n3,4\n", {}, "--header"),
        ("size,price\nm2,EUR\n1,2\n3,4\n", {}, "'m2' is not a number"),
        (CLEAN, {"skip_lines": "0"}, "--skip-lines"),
        (CLEAN, {"skip_lines": "5-2"}, "--skip-lines"),
        (CLEAN, {"skip_lines": "1-"}, "is empty"),
        (CLEAN, {"names": ["a", "b"]}, "3 columns"),
        (CLEAN, {"header": 0}, "True or False"),
        (CLEAN, {"sep": "::"}, "--sep"),
        (CLEAN, {"decimal": ";"}, "--decimal"),
        (CLEAN, {"encoding": "klingon"}, "--encoding"),
        (CLEAN, {"encoding": "hex"}, "--encoding"),
        (CLEAN, {"asked": ["age"]}, "no column 'age'"),
    ],
)
def test_refusals_name_the_cause(text, options, cause, write, refusal):
    assert cause in refusal(write(text), **options)


def test_separator_option(write, load):
    assert_array_equal(load(write(CLEAN.replace(",", ":")), sep=":").values, VALUES)
    assert_array_equal(load(write(CLEAN.replace(",", "；")), sep="；").values, VALUES)
    assert_array_equal(load(write("1,5\n2,5\n"), sep="\\t").values, [[1.5], [2.5]])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    rows=st.lists(
        st.tuples(
            st.floats(allow_infinity=False),
            st.integers(-(2**53), 2**53),
            st.sampled_from(["a, b", 'c"d', "e\nf"]),
        ),
        min_size=1,
    ).filter(lambda rows: not np.isnan(rows[0][0])),
    sep=st.sampled_from(",;\t|"),
    end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
)
def test_what_is_written_is_read_bit_for_bit(rows, sep, end, quoting, tmp_path, load):
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=sep, lineterminator=end, quoting=quoting).writerows(
            [("x", "n", "k"), *rows]
        )
    result = load(tmp_path / "t.csv", ["x", "n", "k"], decimal=".")
    levels = result.columns[2].levels
    assert_array_equal(result.values, [(x, n, levels.index(k)) for x, n, k in rows])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(cells=st.lists(st.text('a", \n', min_size=1, max_size=5), min_size=1, max_size=4))
def test_the_layout_and_the_parser_split_a_record_alike(cells, write, load):
    """The header is split in Python and the rows by pyarrow, which must agree on any quoting."""
    written = [
        cell if re.fullmatch('a[a" ]*', cell) else '"' + cell.replace('"', '""') + '"' for cell in cells
    ]
    record = ",".join(
        f'{cell[:-1]}{j}"' if cell[0] == '"' else f"{cell}{j}" for j, cell in enumerate(written)
    )
    result = load(write(f"{record},y\n" + f"{record},1\n" * 3), sep=",", header=True)
    expected = [f"{cell}{j}".strip() for j, cell in enumerate(cells)]
    assert result.names[:-1] == expected
    words = [column for column in result.columns if column.kind == "category"]
    assert all(column.levels == (column.name,) for column in words)
