"""Numbers, categories, identifiers and dates, alike in every format."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from jaxreg.data.tables import Column, kinds
from jaxreg.data.tables import source as sources


@pytest.fixture(params=["frame", "csv", "large csv", "parquet", "xlsx"])
def store(request, tmp_path, monkeypatch):
    """Saves columns in one of the formats, beside a column that keeps every row from being empty."""

    def store(**columns):
        frame = pd.DataFrame(columns).assign(y=1.5)
        path = tmp_path / f"table.{request.param.split()[-1]}"
        if request.param == "frame":
            return frame
        if request.param == "large csv":
            monkeypatch.setattr(sources, "BLOCK_CELLS", 1)
        save = {".csv": frame.to_csv, ".parquet": frame.to_parquet, ".xlsx": frame.to_excel}[path.suffix]
        save(path, index=False)
        return path

    return store


def test_what_is_used_and_left_out(store, load):
    result = load(
        store(
            **{"Unnamed: 0": range(6)},
            name=["Ann", "Bo", "Cy", "Di", "Ed", "Flo"],
            code=["12A", "7F", "3C", "9D", "4E", "5B"],
            sold=pd.date_range("2024-01-30", periods=6),
            nothing=[np.nan] * 6,
            city=["Oslo", " Bergen ", "?", "Oslo", None, "Bergen"],
            garden=[True, False, True, True, False, False],
            size=["1", "2.5", "NA", "n/a", "#N/A", ""],
        )
    )
    assert result.left_out == {
        "Unnamed: 0": "an unnamed row index",
        "name": "text with mostly distinct values",
        "code": "text with mostly distinct values",
        "sold": "dates",
        "nothing": "empty",
    }
    assert result.columns[:2] == (Column("city", "category", ("Bergen", "Oslo")), Column("garden"))
    expected = [[1, 0, np.nan, 1, np.nan, 0], [1, 0, 1, 1, 0, 0], [1, 2.5, *[np.nan] * 4]]
    assert_array_equal(result.values.T[:3], expected)


@pytest.mark.parametrize(
    ("cells", "row"),
    [
        (["1", "1", "oops", "1"], 3),
        (["$5", "$7", "€6", "$6"], 3),
        (["5 USD", "6 USD", "7 EUR", "8 GBP", "9 CHF"], 3),
        (["5", "6", "7 kg", "8"], 3),
        (["$5", "($7)", "$6", "$6"], 2),
        (["1", "2", "1_000", "4"], 3),
        (["4", "-", "-", "-"], 2),
        (["3 years", "2 years", "6 months", "5 days"], 3),
        (["5%", "6%", "0.07", "8%"], 3),
        (["950", "1,200", "950", "950"], 2),
        (["1", "2", "3", "4", *["unknown"] * 6], 5),
    ],
)
def test_a_flawed_number_column_is_an_error(cells, row, store, refusal):
    message = refusal(store(size=cells))
    assert f"column 'size', row {row}" in message
    assert repr(cells[row - 1]) in message


def test_asked_columns(store, load, refusal):
    source = store(
        sold=pd.to_datetime(["1970-01-02 12:00", None, "2024-02-29 00:00"]), name=list("cab"), none=np.nan
    )
    assert_array_equal(load(source, ["sold", "NAME"]).values.T, [[1.5, np.nan, 19782], [2, 0, 1]])
    assert "'none' cannot be used, as it is empty" in refusal(source, ["none"])


def test_saved_columns_rule_the_new_table(store, load, refusal):
    source = store(Grade=[2, 1, None], city=["Oslo", "Oslo", "Rome"])
    grade = Column("grade", "category", ("01", "2", "a"))
    assert_array_equal(load(source, columns=[grade]).values[:, 0], [1, 0, np.nan])
    message = refusal(source, columns=[Column("city", "category", ("Bergen", "Oslo"))])
    assert "row 3" in message
    assert "'Rome' is not one of the known levels" in message
    assert "'Oslo' is not a number" in refusal(source, columns=[Column("city")])
    assert "is not a date" in refusal(source, columns=[Column("Grade", "date")])
    assert "no column 'age'" in refusal(source, columns=[Column("age")])


def test_numeric_missing_marker(store, load):
    assert_array_equal(load(store(x=[-200.0, 3.5]), ["x"], na_values=("-200",)).values[:, 0], [np.nan, 3.5])


def test_level_limit(store, load, refusal, monkeypatch):
    monkeypatch.setattr(kinds, "MAX_LEVELS", 3)
    source = store(k=list("abcd") * 3)
    assert "more than 3" in load(source).left_out["k"]
    assert "more than 3" in refusal(source, ["k"])


def test_spellings_of_a_level(store, load, refusal):
    assert load(store(k=["é", "e\u0301", "AA", "Aa"] * 2)).columns[0].levels == ("AA", "Aa", "é")
    assert "'OSLO'" in refusal(store(k=["Oslo"] * 5 + ["OSLO"]))


@pytest.mark.parametrize(
    "cells",
    [
        "2024-02-01|2024-02-13",
        "2024/2/1|2024/2/13",
        "01/02/2024|13/02/2024",
        "2/1/24|2/13/24",
        "01.02.2024|13.02.2024",
        "20240201T000000|20240213T0000Z",
        "20240201 000000|20240213_0000",
        "Thu, 01 Feb 2024 00:00:00 GMT|Tuesday February 13th, 2024",
        "2024年2月1日|2024年02月13日",
        "1 Feb 2024|13-FEB-24",
        "February 1, 2024|Feb 13 2024 12:00 AM",
        "2024-02-01T01:00:00+01:00|2024-02-13 0:00:00.000Z",
    ],
)
def test_date_spellings(cells, load):
    frame = pd.DataFrame({"day": cells.split("|")})
    assert load(frame).left_out == {"day": "dates"}
    assert_array_equal(load(frame, ["day"]).values[:, 0], [19754, 19766])


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ("01/02/2024|03/04/2024", "could be 2024-01-02 or 2024-02-01"),
        ("13/02/24|14/02/24", "could be 2013-02-24 or 2024-02-13"),
        ("02/13/65|02/13/72", "could be in 1965 or 2065"),
        ("Jan-14|Feb-14", "--date-format"),
        ("2024-02-01 10:00 EST|2024-02-02 10:00 EST", "--date-format"),
        ("13-Feb-65|13-Feb-72", "could be in 1965 or 2065"),
        ("13/02/2024|02/13/2024", "'02/13/2024' is not a date"),
        ("2024-02-01|2024-02-30", "'2024-02-30' is not a date"),
    ],
)
def test_doubtful_dates(cells, cause, refusal):
    assert cause in refusal(pd.DataFrame({"day": cells.split("|")}), ["day"])


def test_the_date_format_settles_a_doubt(load):
    frame = pd.DataFrame({"day": ["01/02/24", "13/02/24"], "iso": ["2024-02-01", "2024-02-13"]})
    assert_array_equal(load(frame, ["day", "iso"], date_format="%d/%m/%y").values.T, [[19754, 19766]] * 2)


@pytest.mark.parametrize(
    ("cells", "unit", "values"),
    [
        (["$110,000", "$950.50", "-$1,200,000", "NA"], "$", [110000, 950.5, -1200000, np.nan]),
        (["58.1%", "-3%", "100 %", None], "%", [58.1, -3, 100, np.nan]),
        (["1248 CC", "998 CC", "1248 CC", "1248 CC"], "CC", [1248, 998, 1248, 1248]),
    ],
)
def test_a_unit_in_every_cell(cells, unit, values, store, load):
    result = load(store(size=cells))
    assert result.columns[0] == Column("size", unit=unit)
    assert_array_equal(result.values[:, 0], values)


def test_money_that_may_be_in_thousands_needs_the_decimal_mark(load, refusal):
    frame = pd.DataFrame({"price": ["110.000 €", "95.500 €"]})
    assert "--decimal" in refusal(frame)
    assert_array_equal(load(frame, decimal=",").values[:, 0], [110000, 95500])


@pytest.mark.parametrize(
    "label", ["Total", " TOTAL: ", "Grand total", "Total sales", "Average", "UK Total", "Totale", "All"]
)
def test_a_total_in_any_column_is_refused(label, store, load, refusal):
    assert "total" in refusal(store(x=[1, 2, 3, 6], k=["a", "b", "a", label]), ["x"])
    assert "first row is a total" in refusal(store(x=[6, 1, 2, 3], k=[label, "a", "b", "a"]), ["x"])
    assert len(load(store(x=[1, 2, 3, 6], k=["a", label, "a", label])).values) == 4


def test_durations_are_days(store, load):
    wait = pd.to_timedelta(["36h", "-6h", "36h", "0h"])
    assert_array_equal(load(store(wait=wait)).values[:, 0], [1.5, -0.25, 1.5, 0])


def test_a_total_in_the_index_is_refused(refusal):
    frame = pd.DataFrame({"x": [1.0, 2.0], "y": [3.0, 5.0]})
    frame.loc["Total"] = frame.sum()
    assert "total" in refusal(frame)


def test_the_margin_of_a_pivot_table_is_refused(refusal):
    frame = pd.DataFrame({"k": list("aabb"), "j": list("pqpq"), "x": [1.0, 2, 3, 4], "y": [2.0, 3, 5, 9]})
    assert "'All'" in refusal(frame.pivot_table(["x", "y"], ["k", "j"], aggfunc="sum", margins=True))


def test_a_date_can_mark_a_missing_value(store, load):
    given = store(end=[date(1970, 1, 3), date(9999, 12, 31), date(1970, 1, 5)])
    assert_array_equal(load(given, ["end"], na_values="9999-12-31").values[:, 0], [2, np.nan, 4])


def test_a_mark_with_a_decimal_comma_holds_in_any_format(store, load):
    assert_array_equal(
        load(store(x=[1, -99.9, 2.5]), na_values=["-99,9", "1,000"]).values[:, 0], [1, np.nan, 2.5]
    )


@pytest.mark.parametrize("form", ["%Y%m%d", "%m.%Y", "%m/%Y", "%YM%m"])
def test_a_column_of_the_given_form_holds_dates(form, store, load):
    given = store(month=pd.date_range("1970-01-01", periods=3, freq="MS").strftime(form))
    assert_array_equal(load(given, ["month", "y"], date_format=form).values, [[0, 1.5], [31, 1.5], [59, 1.5]])
    assert load(given, date_format=form).left_out == {"month": "dates"}


def test_quarters_are_levels(store, load):
    quarters = ("2020Q1", "2020Q2", "2020Q3", "2020Q4")
    assert load(store(quarter=quarters * 3)).columns[0].levels == quarters


def test_na_can_be_kept_as_a_level(store, load):
    given = store(region=["NA", "EU", "?", "NA"], x=["1", "NA", "2", "3"])
    assert load(given).columns[0].levels == ("EU",)
    result = load(given, keep_na="NA")
    assert result.columns[0].levels == ("EU", "NA")
    assert_array_equal(result.values.T[:2], [[1, 0, np.nan, 1], [1, np.nan, 2, 3]])


def test_labels_are_equal_where_the_cells_are(store, load):
    given = store(firm=["a", "NA", " a", None, "b"], year=[7, 8, 7, None, 9])
    for labels in load(
        given, columns=[Column("firm", "label"), Column("year", "label")], keep_na="NA"
    ).values.T:
        assert_array_equal(pd.factorize(labels)[0], [0, 1, 0, -1, 2])
