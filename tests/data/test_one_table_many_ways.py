"""However a table is saved, it gives one fit, and one prediction for each row."""

import bz2
import csv
import gzip
import lzma

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jaxreg
from jaxreg.data.tables import delimited
from tests.oracles import allow_warnings, least_squares, with_ones

LEVELS = ['5" nail', "New York, NY", "Zürich", "two\nlines"]
TEXT_STYLES = st.fixed_dictionaries(
    {
        "marks": st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|.", ",,", " ."]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "end": st.sampled_from(["\n", "\r\n", "\r"]),
        "missing": st.sampled_from(["", "NA", "?"]),
        "above": st.sampled_from(["", "\ufeff", "Prices\n\n", "# exported, with notes\n" * 40]),
        "below": st.sampled_from(["", "\n\n"]),
        "encoding": st.sampled_from(["utf-8", "utf-8", "utf-16"]),
        "pack": st.sampled_from([bytes, gzip.compress, bz2.compress, lzma.compress]),
    }
)


def synthetic(rows):
    """A table with holes in it, and the fit and predictions that NumPy gives."""
    rng = np.random.default_rng(rows)
    level = np.arange(rows) % 4
    X = np.column_stack(
        [rng.normal(size=rows), *(level == at for at in (1, 2, 3)), rng.integers(-9, 9999, rows)]
    )
    y = X @ [2, 1, -1, 3, 0.01] + rng.normal(size=rows)
    X[5::11, 0] = np.nan
    frame = pd.DataFrame({"x": X[:, 0], "k": np.take(LEVELS, level), "n": X[:, 4], "y": y})
    frame.iloc[7], X[7] = None, np.nan
    complete = ~np.isnan(X).any(axis=1)
    coefficients = least_squares(X[complete], y[complete])
    return frame, coefficients, with_ones(X) @ coefficients


def assert_same(saved, coefficients, predictions, **options):
    fit = jaxreg.solve(saved, **options)
    assert fit.feature_names == ["x", *(f"k={level}" for level in LEVELS[1:]), "n"]
    assert_allclose([fit.bias, *fit.weights], coefficients, rtol=1e-8)
    assert_allclose(fit.predict(saved, **options), predictions, rtol=1e-8)


@allow_warnings
@settings(max_examples=120, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(style=TEXT_STYLES, rows=st.sampled_from([24, 900]))
def test_text(style, rows, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_CHARS", 0)  # so that the larger table takes several chunks
    frame, *expected = synthetic(rows)
    sep, decimal = style["marks"]
    missing = style["missing"] or ("NA" if sep == " " else "")  # between spaces, nothing would not show
    cells = frame.map(lambda cell: str(cell).replace(".", decimal), na_action="ignore")
    text = cells.to_csv(index=False, sep=sep, quoting=style["quoting"], na_rep=missing, lineterminator="\n")
    text = (style["above"] + text + style["below"]).replace("\n", style["end"])
    (tmp_path / "table.gz").write_bytes(style["pack"](text.encode(style["encoding"])))
    if style["encoding"] != "utf-8":
        with pytest.raises(jaxreg.InputError, match="encoding"):
            jaxreg.solve(tmp_path / "table.gz")
    assert_same(tmp_path / "table.gz", *expected, encoding=style["encoding"])


@allow_warnings
@pytest.mark.parametrize("way", ["frame", "polars", "polars csv", "parquet", "xlsx", "glob", "large csv"])
def test_other_formats(way, tmp_path):
    frame, *expected = synthetic(100_000 if way == "large csv" else 60)
    saved = {"frame": frame, "polars": pl.from_pandas(frame)}.get(way, tmp_path / "table*")
    if way == "parquet":
        frame.to_parquet(tmp_path / "table", row_group_size=7)
    elif way == "xlsx":
        frame.to_excel(tmp_path / "table.xlsx", index=False, startrow=2)
    elif way == "glob":
        frame[:20].to_csv(tmp_path / "table1", index=False)
        frame[20:40].iloc[:, ::-1].to_csv(tmp_path / "table2", index=False, sep=";", decimal=",")
        frame[40:].to_parquet(tmp_path / "table3")
    elif way.endswith("csv"):
        pl.from_pandas(frame).write_csv(tmp_path / "table")
    assert_same(saved, *expected)
