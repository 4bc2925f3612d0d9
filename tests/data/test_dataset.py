"""From a table to the features, the target and the rows, through the public functions."""

import datetime
import os

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import jaxreg
from jaxreg.data.dataset import open_dataset
from jaxreg.data.tables import ReadOptions, source
from tests.oracles import allow_warnings, least_squares

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "x": rng.normal(size=90),
        "a": rng.choice(["p", "q", "r"], 90),
        "z": rng.normal(size=90),
        "b": rng.choice(["u", "v"], 90),
        "y": rng.uniform(1, 9, 90),
    }
)


class OnlyAStream:
    """Speaks the protocol and nothing else, and only once."""

    def __init__(self, frame):
        self.reader = pa.table(frame).to_reader(max_chunksize=7)

    def __arrow_c_stream__(self, requested_schema=None):
        return self.reader.__arrow_c_stream__(requested_schema)


def lstsq_of(frame):
    return smf.ols("y ~ x + a + z + b", frame).fit().fittedvalues


@pytest.mark.parametrize("kind", [pl.from_pandas, pa.table, pa.record_batch, duckdb.from_df, OnlyAStream])
def test_an_arrow_table_is_as_a_frame(kind, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_CELLS", 200)
    fit = jaxreg.solve(kind(FRAME))
    assert fit.feature_names == ["x", "a=q", "a=r", "z", "b=v"]
    assert_allclose(fit.predict(kind(FRAME[["b", "z", "a", "x"]])), lstsq_of(FRAME))
    with pytest.raises(jaxreg.InputError, match="no column 'z'"):
        fit.predict(kind(FRAME.rename(columns={"z": "w"})))


def test_a_stream_can_be_passed_over_many_times_at_once(monkeypatch):
    monkeypatch.setattr(source, "BLOCK_CELLS", 50)
    dataset = open_dataset(OnlyAStream(FRAME), "y", read=ReadOptions())
    pairs = list(zip(dataset.batches(), dataset.batches(), strict=True))
    assert len(pairs) > 1
    for batches in zip(*pairs, strict=True):
        assert_allclose(np.concatenate([batch.y for batch in batches]), FRAME.y)


@pytest.mark.parametrize("column", [pl.Series, lambda values: pa.chunked_array([values])])
def test_a_lone_arrow_column_is_a_vector(column):
    x, y = FRAME.x.to_numpy(), FRAME.y.to_numpy()
    assert_allclose(jaxreg.solve(column(x), column(y)).weights, least_squares(x, y)[1:])


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "terms", ["a", "x a b", "x*a", "x*a x", "a*b", "a*b a", "x*a*b x*b a", "x*a x*b", "a*b b a"]
)
def test_a_base_level_is_dropped_only_where_it_is_redundant(terms, intercept):
    theirs = smf.ols(f"y ~ {int(intercept)} + {terms.replace(' ', '+').replace('*', ':')}", FRAME).fit()
    ours = jaxreg.solve(FRAME, features=terms.split(), intercept=intercept)
    assert len(ours.weights) + intercept == ours.rank == len(theirs.params)
    assert_allclose(ours.predict(FRAME), theirs.fittedvalues)


def test_without_an_intercept_each_level_has_its_mean():
    fit = jaxreg.solve(FRAME, features=["a"], intercept=False)
    assert fit.feature_names == ["a=p", "a=q", "a=r"]
    assert_allclose(fit.weights, FRAME.groupby("a").y.mean())


@pytest.mark.parametrize("kind", ["pandas", "arrow", "parquet", "polars"])
def test_a_category_keeps_its_order_and_its_levels(kind, tmp_path):
    levels = ["unused", "US", "NA", "EU"]
    frame = (
        FRAME[["a", "y"]]
        .replace({"p": "EU", "q": "NA", "r": "US"})
        .astype({"a": pd.CategoricalDtype(levels)})
    )
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_csv(tmp_path / "t.csv")
    enum = pl.from_pandas(frame.astype({"a": str})).cast({"a": pl.Enum(levels)})
    given = {"pandas": frame, "arrow": pa.table(frame), "parquet": tmp_path / "t.parquet", "polars": enum}
    fit = jaxreg.solve(given[kind])
    assert (fit.feature_names, fit.rows) == (["a=NA", "a=EU"], 90)
    assert_allclose(fit.predict(tmp_path / "t.csv"), frame.groupby("a").y.transform("mean"))


@allow_warnings
@pytest.mark.parametrize(
    ("table", "y"),
    [
        (FRAME, FRAME[["y"]]),
        (FRAME, np.log(FRAME.y)),
        (FRAME, FRAME.y > 5),
        (FRAME, FRAME.y.between(3, 6)),
        (FRAME, (FRAME.y - 4) ** 2),
        (FRAME.round({"y": 0}), FRAME.y.round() % 2),
        (FRAME, np.sqrt(FRAME[["y"]])),
        (pl.from_pandas(FRAME), pl.from_pandas(FRAME)["y"].log()),
        (pl.from_pandas(FRAME), pl.from_pandas(FRAME).select("y")),
        (pa.table(FRAME), pa.table(FRAME).select(["y"])),
    ],
)
def test_the_column_that_y_was_made_from_is_no_feature(table, y):
    expected = lstsq_of(FRAME.assign(y=np.asarray(y, float).ravel()))
    assert_allclose(jaxreg.solve(table, y).predict(FRAME.drop(columns="y")), expected)


def test_a_feature_that_only_lent_y_its_name_stays():
    assert jaxreg.solve(FRAME[["x", "z"]], 2 * FRAME.x + rng.normal(size=90)).feature_names == ["x", "z"]
    assert_allclose(jaxreg.solve(FRAME[["x"]], 2 * FRAME.x + 1).weights, [2])


@pytest.mark.parametrize("noise", [1, 0.1, 0.01])
def test_noise_shows_that_y_was_not_made_from_its_namesake(noise):
    for seed in range(1, 11):
        y = np.sin(FRAME.x) + np.random.default_rng(seed).normal(0, noise, 90)
        assert jaxreg.solve(FRAME[["x", "z"]], y).feature_names == ["x", "z"]
        if noise == 1:
            assert jaxreg.solve(FRAME[["x", "z"]], y > 0).feature_names == ["x", "z"]


@allow_warnings
@pytest.mark.parametrize("options", [{}, {"loss": "poisson"}, {"sample_weight": "w"}])
@pytest.mark.parametrize(("term", "lost"), [("a", "p"), ("a", "r"), ("category(n)", "p")])
def test_a_level_that_is_only_in_rows_left_out_has_no_feature(term, lost, options, tmp_path):
    frame = FRAME.assign(n=FRAME.a.map({"p": 5, "q": 10, "r": 20}), w=1.0 * (FRAME.a != lost))
    given = frame if "sample_weight" in options else frame.assign(y=frame.y.where(frame.a != lost))
    with pytest.warns(jaxreg.FitWarning, match="No row that counts has"):
        jaxreg.solve(given, "y", features=["x", term, f"z*{term}"], **options).save(tmp_path / "model.json")
    fit = jaxreg.load(tmp_path / "model.json")
    wanted = jaxreg.solve(frame[frame.a != lost], "y", features=["x", term, f"z*{term}"], **options)
    assert fit.feature_names == wanted.feature_names
    assert_allclose(fit.summary(), wanted.summary(), rtol=1e-6)
    predictions = fit.predict(frame.rename(columns=str.upper))
    assert_allclose(predictions[frame.a != lost], wanted.predict(frame[frame.a != lost]))
    assert np.isnan(predictions[frame.a == lost]).all()


def test_the_weights_are_never_the_default_target():
    frame = FRAME[["x", "y"]].assign(w=rng.uniform(1, 2, 90))
    fit = jaxreg.solve(frame, sample_weight="w")
    assert fit.target == "y"
    assert_allclose([fit.bias, *fit.weights], smf.wls("y ~ x", frame, weights=frame.w).fit().params)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x,z\n1,0\n,\n\n2,0\n", [1, np.nan, 2]),
        ('x,z\n,\n1,0\n"",""\n', [np.nan, 1, np.nan]),
        (",\n1,0\n2,0\n", [np.nan, 1, 2]),
        ("x\n1\n\n2\n\n\n", [1, np.nan, 2]),
        ('x\n1\n""\n2\n', [1, np.nan, 2]),
        ("x\r\r\n1\r\r\n2\r\r\n", [1, 2]),
    ],
)
def test_a_row_of_empty_cells_keeps_its_place_in_predictions(text, expected, tmp_path):
    fit = jaxreg.solve(FRAME[["x", "z"]].assign(y=FRAME.x), features=["x"])
    (tmp_path / "new.csv").write_bytes(text.encode())
    assert_allclose(fit.predict(tmp_path / "new.csv"), expected)


@pytest.mark.parametrize("rows", [10, 90])
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_file_that_changes_between_passes_is_an_error(rows, kind, tmp_path):
    path = tmp_path / "table"
    getattr(FRAME[:50], f"to_{kind}")(path, index=False)
    dataset = open_dataset(path, "y", read=ReadOptions())
    assert sum(len(batch.X) for batch in dataset.batches()) == 50
    getattr(FRAME[:rows], f"to_{kind}")(path, index=False)
    with pytest.raises(jaxreg.InputError, match="changed while"):
        list(dataset.batches())


def test_a_glob_reads_each_file_once(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    FRAME.to_csv(tmp_path / "a/b/t.csv", index=False)
    os.symlink(tmp_path / "a", tmp_path / "a/b/back")
    assert jaxreg.solve(tmp_path / "**/**/*.csv").rows == 90


@pytest.mark.parametrize("pattern", ["", "*/*/*.parquet", "**/*.parquet"])
def test_parquet_folders_are_read_as_pandas_reads_them(pattern, tmp_path):
    frame = FRAME.replace({"p": "NA", "q": "São Paulo/SP"}).set_axis(pd.Index(rng.permutation(90), name="id"))
    frame.to_parquet(folder := tmp_path / "year=2024", partition_cols=["a", "b"])
    (folder / "_SUCCESS").touch()
    ours, theirs = jaxreg.solve(folder / pattern), jaxreg.solve(pd.read_parquet(folder), "y")
    assert ours.feature_names == theirs.feature_names
    assert_allclose(ours.weights, theirs.weights)
    assert_allclose(
        ours.predict(FRAME.replace({"p": "NA", "q": "São Paulo/SP"}).astype({"a": "category"})),
        lstsq_of(FRAME),
    )
    assert jaxreg.solve(folder / pattern, features=["id"]).feature_names == ["id"]


def test_excel_durations_are_days(tmp_path):
    book = openpyxl.Workbook()
    for row in [["wait", "y"], *([datetime.timedelta(hours=6 * (n % 7)), n % 7] for n in range(20))]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    assert_allclose(jaxreg.solve(tmp_path / "t.xlsx").weights, [4])


def test_a_unit_is_told_of_and_stays_with_the_model(tmp_path):
    frame = pd.DataFrame({"size": ["10 kg", "20 kg", "40 kg"], "price": ["$1,000", "$2,000", "$4,000"]})
    with pytest.warns(jaxreg.FitWarning, match=r"'size' in 'kg', 'price' in '\$'"):
        jaxreg.solve(frame).save(tmp_path / "model.json")
    fit = jaxreg.load(tmp_path / "model.json")
    for new in pd.DataFrame({"size": ["5kg"]}), pd.DataFrame({"size": [5]}), [[5]]:
        assert_allclose(fit.predict(new), [500])
    with pytest.raises(jaxreg.InputError, match="'5 lb' is not a number in 'kg'"):
        fit.predict(pd.DataFrame({"size": ["5 lb"]}))


@allow_warnings
def test_a_sheet_that_holds_shares_is_not_taken_for_percentages(tmp_path):
    fit = jaxreg.solve(pd.DataFrame({"rate": ["10%", "20%", "40%"], "y": [1, 2, 4]}))
    pd.DataFrame({"rate": [0.1, 0.2]}).to_excel(tmp_path / "new.xlsx", index=False)
    with pytest.raises(jaxreg.InputError, match="fitted in %"):
        fit.predict(tmp_path / "new.xlsx")
    assert_allclose(fit.predict(pd.DataFrame({"rate": [30]})), [3])


def test_a_row_index_does_not_take_the_place_of_a_feature(tmp_path):
    rows = np.random.default_rng(1).normal(size=(20, 3))
    np.savetxt(tmp_path / "train.csv", rows, delimiter=",")
    pd.DataFrame(rows[:, :2], columns=["a", "b"]).to_csv(tmp_path / "new.csv")
    with pytest.raises(jaxreg.InputError, match="row index"):
        jaxreg.solve(tmp_path / "train.csv").predict(tmp_path / "new.csv")


def test_python_users_are_shown_keywords(tmp_path):
    (tmp_path / "t.csv").write_text("400,500\n1,2\n2,3\n3,5\n")
    with pytest.raises(jaxreg.InputError, match="header=True or header=False"):
        jaxreg.solve(tmp_path / "t.csv")
