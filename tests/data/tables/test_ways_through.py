"""Each refusal names an option, and the file is read once that option is given."""

import re

import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.usefixtures("chunks")

HEADER = "k,x,y\n"
BODY = "".join(f"{'ab'[i % 2]},{i},{i * i}\n" for i in range(8))
VALUES = [[i % 2, i, i * i] for i in range(8)]
EXTRA_LINES = {
    "units": HEADER + "-,m2,EUR\n" + BODY,
    "units and a total": HEADER + ",m2,EUR\n" + BODY + "Total,28,140\n,,\n",
    "a note below": HEADER + BODY + "\nSource: the 2024 survey\n",
    "padded notes below": HEADER + BODY + ",,\nSource: the 2024 survey,,\nAll prices are net,,\n",
    "a total above": HEADER + "Total,28,140\n" + BODY,
    "a heading below": HEADER + BODY + "Notes:,,\n",
    "a note in Chinese": HEADER + BODY + "注：数据来源于统计局,,\n",
    "a note between": HEADER + BODY.replace("a,4", "second batch\na,4"),
    "a repeated header": HEADER + BODY.replace("a,4", HEADER + "a,4"),
    "a note with a quote": HEADER + BODY + '"Net" means after tax\n',
    "a title with an open quote": '"Net prices\n' + HEADER + BODY,
    "figures above": "rows,8,3\n" + HEADER + BODY,
    "a row cut short": HEADER + BODY + "a,8",
}


def as_sheet(text, path):
    book = openpyxl.Workbook()
    for line in text.splitlines():
        book.active.append([int(cell) if cell.isdigit() else cell for cell in line.split(",")])
    book.save(path)
    return path


@pytest.mark.parametrize("case", EXTRA_LINES)
def test_the_lines_that_a_refusal_names_can_be_skipped(case, write, load, refusal):
    path, skipped = write(EXTRA_LINES[case]), None
    for _ in range(2 if case in ("units and a total", "padded notes below") else 1):
        (skipped,) = re.findall(r"--skip-lines ([\d,]+)", refusal(path, skip_lines=skipped))
    if case == "figures above":  # the header is what looks wrong there, and the message offers the range
        skipped = "1"
    result = load(path, skip_lines=skipped)
    assert result.names == ["k", "x", "y"]
    assert_array_equal(result.values, VALUES)


@pytest.mark.parametrize("skip_lines", ["1-2,4,13-", [1, "2", 4, "13-99"], " 4, 13 - , 1-2"])
@pytest.mark.parametrize("kind", ["text", "sheet"])
def test_ranges_of_lines(skip_lines, kind, write, load, tmp_path):
    text = "1,2,3\n4,5,6\n" + HEADER + "-,m2,EUR\n" + BODY + "Total,28,140\nSource: a survey\n"
    path = write(text) if kind == "text" else as_sheet(text, tmp_path / "t.xlsx")
    assert_array_equal(load(path, skip_lines=skip_lines).values, VALUES)


@pytest.mark.parametrize("header", ["", HEADER, "x,y\n"])
def test_names(header, write, load):
    result = load(write(header + BODY), names=["p", "q", "r"])
    assert (result.names, result.table.named) == (["p", "q", "r"], True)
    assert_array_equal(result.values, VALUES)


@pytest.mark.parametrize(("header", "row"), [("a,b,c,d", "1,2,3,4"), ("a,b", "1,2")])
def test_either_of_two_tables_can_be_skipped(header, row, write, load, refusal):
    path = write(HEADER + BODY + f"{header}\n" + f"{row}\n" * 30)
    first, second = re.findall(r"--skip-lines ([\d-]+)", refusal(path))
    assert_array_equal(load(path, skip_lines=second).values, VALUES)
    assert load(path, skip_lines=first).values.shape == (30, len(row.split(",")))


def test_lines_and_names_are_not_for_frames(refusal):
    assert "for text and sheets" in refusal(pd.DataFrame({"x": [1]}), skip_lines=1)
