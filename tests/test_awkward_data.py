"""Inputs that give other libraries wrong answers. `fit` and `solve` get each right at their defaults."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxreg
from jaxreg import FitWarning
from tests.oracles import allow_warnings, least_squares, scaled, table


@pytest.fixture(params=["fit", "solve"])
def estimate(request):
    return getattr(jaxreg, request.param)


def test_a_long_line(estimate):
    x = np.linspace(0, 1000, 200)
    fit = estimate(x, 3 * x + 2)
    assert_allclose([fit.bias, *fit.weights], [2, 3], rtol=1e-10)


def test_divergence_names_the_stable_rate_and_cannot_be_used(tmp_path):
    x = np.linspace(0, 1000, 200)
    with pytest.warns(FitWarning, match=f"largest stable rate is {2 / (np.mean(x**2) + 0.75):.4g}"):
        fit = jaxreg.fit(x, 3 * x + 2, scale="none", learning_rate=0.01)
    assert fit.status == "diverged"
    for use in (lambda: fit.predict(x), lambda: fit.save(tmp_path / "model.json")):
        with pytest.raises(ValueError, match="diverged"):
            use()


@pytest.mark.parametrize("unit", [1e-6, 1e9, 1e-60, 1e60])
def test_the_targets_unit_does_not_matter(unit):
    X, y = table()
    plain, rescaled = jaxreg.fit(X, y), jaxreg.fit(X, y * unit)
    assert_allclose(rescaled.weights, plain.weights * unit, rtol=1e-9)
    assert abs(rescaled.steps - plain.steps) <= 1


def test_a_target_far_from_zero(estimate):
    X, y = table()
    assert_allclose(estimate(X, y + 1e9).weights, least_squares(X, y)[1:], atol=1e-6)


def test_timestamps(estimate):
    seconds = np.arange(100.0)
    line = estimate(1.7e9 + seconds, 3 * seconds + 2)
    assert_allclose([line.bias, *line.weights], [2 - 5.1e9, 3], rtol=1e-14)
    curve = (seconds - 30) ** 4 / 1e4 - seconds
    assert_allclose(estimate(1.7e9 + seconds, curve, degree=4).predict(1.7e9 + seconds), curve, atol=1e-9)


@pytest.mark.parametrize("scale", ["auto", "whiten", "mean"])
def test_tiny_and_huge_columns(estimate, scale):
    (X, y), sizes = table(columns=2), np.array([1e-8, 1e8])
    assert_allclose(estimate(X * sizes, y, scale=scale).weights * sizes, least_squares(X, y)[1:], rtol=1e-8)
    assert_allclose(
        jaxreg.solve(X * sizes, y, scale="none").weights * sizes, least_squares(X, y)[1:], rtol=1e-12
    )


@pytest.mark.parametrize("dtype", ["float64", "int32"])
@pytest.mark.parametrize("terms", [{"degree": 3}, {"features": ["x1^3", "x1", "x1^2"]}, {"degree": 9}])
def test_a_cubic_in_years(estimate, dtype, terms):
    years = np.arange(1990, 2021)
    y = 0.01 * (years - 2000.0) ** 3 - (years - 2000.0) + 5
    fit = estimate(years.astype(dtype), y, **terms)
    assert fit.r2 == pytest.approx(1, abs=1e-15)
    assert_allclose(fit.predict(years.astype(dtype)), y, atol=1e-9)


def test_a_cosine_at_degree_13(estimate):
    x = np.arange(20.0)
    best = np.polynomial.Chebyshev.fit(x, np.cos(x / 2), 13)(x)
    fit = estimate(x, np.cos(x / 2), degree=13)
    assert fit.cost == pytest.approx(np.mean((best - np.cos(x / 2)) ** 2) / 2, rel=1e-4, abs=0)
    assert_allclose(fit.predict(x), best, atol=1e-10)


@pytest.mark.parametrize("rows", [1000, 100_000])
@pytest.mark.parametrize("values", [[14.62], [0.3, 0.1 + 0.2]])
def test_a_constant_column(estimate, rows, values):
    X, y = table(rows)
    with pytest.warns(FitWarning, match="constant column: 'x5'"):
        fit = estimate(np.column_stack([X, np.resize(values, rows)]), y)
    assert (fit.weights[4], fit.rank, fit.constant_features) == (0, 5, ["x5"])
    assert_allclose([fit.bias, *fit.weights[:4]], least_squares(X, y), rtol=1e-8)


@pytest.mark.parametrize("rows", [120, 60_000])
@pytest.mark.parametrize(
    ("extra", "offset", "names"),
    [
        ([1, 0, 0, 0], 0, "'x1', 'x5'"),
        ([1, 1, 0, 0], 0, "'x1', 'x2', 'x5'"),
        ([1, 1, 0, 0], 1e5, "'x1', 'x2', 'x5'"),
    ],
)
def test_dependent_columns(estimate, rows, extra, offset, names):
    X, y = table(rows)
    X = np.column_stack([X + offset, (X + offset) @ extra])
    with pytest.warns(FitWarning, match=f"rank is 5 of 6: {names} are"):
        fit = estimate(X, y)
    assert_allclose(fit.theta[1:], np.linalg.pinv(scaled(X), 1e-8) @ (y - y.mean()), atol=1e-8)


@pytest.mark.parametrize(("rows", "columns"), [(6, 15), (150, 400)])
def test_more_columns_than_rows(estimate, rows, columns):
    X, y = table(rows, columns)
    with pytest.warns(FitWarning, match=f"rank is {rows} of {columns + 1}"):
        fit = estimate(X, y)
    assert_allclose(fit.theta[1:], np.linalg.pinv(scaled(X), 1e-10) @ y, atol=1e-8)


@allow_warnings
def test_a_single_row_and_a_constant_target(estimate):
    assert estimate([[1.0, 2.0]], [5.0]).predict([[3.0, 4.0]]) == pytest.approx([5])
    fit = estimate(table()[0], np.full(120, 14.62))
    assert (fit.status, fit.r2, fit.bias) == ("converged", 1, pytest.approx(14.62))


def test_y_as_a_column_vector(estimate):
    X, y = table()
    assert_allclose(estimate(X, y[:, None]).weights, least_squares(X, y)[1:])


def test_columns_are_matched_by_name(estimate):
    X, y = table()
    frame = pd.DataFrame(X, columns=list("abcd"))
    fit = estimate(frame, y)
    assert_allclose(fit.predict(frame[list("dcba")].assign(e="other")), X @ fit.weights + fit.bias)
    assert_allclose(fit.predict(X), X @ fit.weights + fit.bias)
    single = estimate(frame, y, features=["b"])
    assert_allclose(single.predict(frame.iloc[7]), single.predict(frame)[7:8])
    with pytest.raises(ValueError, match="no column 'b'"):
        fit.predict(frame.drop(columns="b"))
    with pytest.raises(ValueError, match="3 columns"):
        fit.predict(X[:, :3])


def test_integer_labels_are_matched_as_names_are(estimate):
    X, y = table()
    frame = pd.DataFrame(X)
    fit = estimate(frame, y)
    assert_allclose(fit.predict(frame[[3, 2, 1, 0]]), X @ fit.weights + fit.bias)
    assert_allclose(estimate(frame, 0, features=[2]).weights, least_squares(X[:, 2], X[:, 0])[1:])


def test_the_target_is_never_its_own_feature(estimate):
    X, y = table()
    frame = pd.DataFrame(X, columns=list("abcd")).assign(price=y)
    assert estimate(frame, frame["price"]).feature_names == list("abcd")
    with pytest.raises(ValueError, match="which is the target"):
        estimate(frame, "price", features=["a*price"])


def test_different_indexes_are_refused(estimate):
    X, y = table()
    with pytest.raises(ValueError, match="different pandas indexes"):
        estimate(pd.DataFrame(X), pd.Series(y).sort_values())


@pytest.mark.parametrize("rows", [120, 80_000])
def test_rows_with_missing_values_are_left_out(estimate, rows):
    X, y = table(rows)
    X[3, 1] = X[rows - 2, 1] = y[7] = np.nan
    with pytest.warns(FitWarning, match=f"Left out 3 of {rows:,} rows, for missing values in 'x2', 'y'"):
        fit = estimate(X, y)
    assert (fit.rows, fit.rows_dropped, fit.dropped_rows) == (rows - 3, 3, [3, 7, rows - 2])
    assert_allclose(
        fit.weights, least_squares(*(np.delete(each, fit.dropped_rows, 0) for each in (X, y)))[1:]
    )
    assert np.flatnonzero(np.isnan(fit.predict(X))).tolist() == [3, rows - 2]
    assert fit.score(X, y) == pytest.approx(fit.r2)


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


X, Y = table()


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ((changed(X, np.s_[:61, 2], np.nan), Y), {}, "61 of 120 rows.*'x3'"),
        ((changed(X, (9, 2), np.inf), Y), {}, "'x3' is infinite in row 10"),
        ((X, changed(Y, 0, -np.inf)), {}, "'y' is infinite in row 1"),
        ((X[:0], Y[:0]), {}, "no rows"),
        (([], []), {}, "no rows"),
        ((X[:, :0], Y), {}, "no column"),
        ((X, Y[1:]), {}, "120 rows but y has 119"),
        ((X[1:], Y), {}, "119 rows but y has 120"),
        ((X, X), {}, "one number for each row"),
        ((X[None], Y), {}, "rows × columns"),
        ((X + 0j, Y), {}, "real numbers"),
        ((X, ["a"] * 120), {}, "real numbers"),
        ((X, None), {}, "y is missing"),
        ((X * 1e200, Y), {}, "Rescale"),
        ((X * 1e100, Y), {"degree": 4}, "overflows"),
        ((X, Y), {"sample_weight": changed(np.ones(120), 4, -1)}, "-1.0 in row 5"),
        ((X, Y), {"sample_weight": np.zeros(120)}, "weight above 0"),
        (
            (changed(np.abs(X), (5, 0), -4), Y),
            {"features": ["sqrt(x1)"]},
            r"sqrt\(x1\) is undefined in row 6.*-4",
        ),
        ((changed(np.abs(X), (5, 0), 0), Y), {"features": ["log(x1)"]}, r"log\(x1\) is undefined in row 6"),
    ],
)
def test_bad_data_is_named(estimate, data, options, message):
    with pytest.raises(ValueError, match=message):
        estimate(*data, **options)


def test_rows_lost_to_na_in_a_text_column_name_the_option_that_keeps_them(tmp_path):
    regions = ["NA", "EU", "AS"] * 10
    rows = [f"{at},{region},{at**2}\n" for at, region in enumerate(regions)]
    (path := tmp_path / "t.csv").write_text("x,region,y\n" + "".join(rows))
    with pytest.warns(jaxreg.FitWarning, match=r'Left out 10 of 30 rows.*keep_na="NA"'):
        jaxreg.solve(path)
    assert jaxreg.solve(path, keep_na="NA").rows == 30


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("x\n\n3\n", [np.nan, 3]),
        ("x\n\n3\n\n2\n", [np.nan, 3, np.nan, 2]),
        ("x\n\n3\n\n2\n\n\n5\n", [np.nan, 3, np.nan, 2, np.nan, np.nan, 5]),
        ("x\r\r\n3\r\r\n2\r\r\n", [3, 2]),
        ("x\n\n" + "3\n\n" * 9000, [3] * 9000),
    ],
    ids=["one", "alternate", "uneven", "spaced", "long and spaced"],
)
def test_empty_lines_of_one_column_are_missing_values_unless_each_line_has_one(text, wanted, tmp_path):
    (path := tmp_path / "t.csv").write_bytes(text.encode())
    fit = jaxreg.solve(pd.DataFrame({"x": [1, 2, 3], "y": [1, 2, 3]}))
    assert_allclose(fit.predict(path), wanted)
