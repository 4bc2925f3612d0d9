from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.preprocessing import PolynomialFeatures

import jaxreg
from tests.oracles import allow_warnings, least_squares, scaled, table, with_ones

seeds, degrees, methods = st.integers(0, 999), st.integers(1, 3), st.sampled_from(["fit", "solve"])


def powers(X, degree):
    return PolynomialFeatures(degree, include_bias=False).fit_transform(X)


@given(seeds, degrees, methods, st.sampled_from([0, 2.5]))
def test_units_order_and_repetition_leave_predictions_unchanged(seed, degree, method, l2):
    (X, y), rng, estimate = table(columns=3, seed=seed), np.random.default_rng(seed), getattr(jaxreg, method)
    wanted = estimate(X, y, degree=degree, l2=l2).predict(X)
    # A penalty on powers depends on where zero is.
    shift = rng.uniform(-1e5, 1e5, 3) * (degree == 1 or not l2)
    moved, unit, order = (
        (X + shift) * 10 ** rng.uniform(-8, 8, 3),
        10 ** rng.uniform(-8, 8),
        rng.permutation(240) % 120,
    )
    fit = estimate(moved[order], (y[order] + 1e3) * unit, degree=degree, l2=2 * l2)
    assert_allclose(fit.predict(moved) / unit - 1e3, wanted, atol=1e-7)


@given(seeds, degrees, methods, st.sampled_from(["zscore", "mean", "auto", "whiten"]), st.floats(0.01, 1000))
@allow_warnings
def test_l2_is_ridge_after_the_same_scaler(seed, degree, method, scale, l2):
    X, y = table(columns=3, seed=seed)
    Z = scaled(powers(X, degree), "mean" if scale == "mean" else "zscore")
    fit = getattr(jaxreg, method)(
        X, y, degree=degree, scale=scale, l2=l2, **({"max_steps": 10**7} if method == "fit" else {})
    )
    assert_allclose(fit.predict(X), Ridge(l2).fit(Z, y).predict(Z), atol=1e-6 * y.std())


@pytest.mark.parametrize("shape", [(120, 4), (10, 30)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("estimate", [jaxreg.fit, jaxreg.solve])
def test_l2_without_scaling_is_plain_ridge(shape, intercept, estimate):
    X, y = table(*shape)
    fit, ridge = (
        estimate(X / 3, y, scale="none", l2=30, intercept=intercept),
        Ridge(30, fit_intercept=intercept).fit(X / 3, y),
    )
    assert_allclose([fit.bias, *fit.weights], [ridge.intercept_, *ridge.coef_], atol=1e-6)


@given(seeds, st.integers(1, 2), st.booleans())
def test_inference_equals_statsmodels(seed, degree, intercept):
    X, y = table(columns=3, seed=seed)
    fit = jaxreg.solve(X, y, degree=degree, intercept=intercept)
    ols = sm.OLS(y, with_ones(powers(X, degree)) if intercept else powers(X, degree)).fit()
    wanted = np.column_stack([ols.params, ols.bse, ols.tvalues, ols.pvalues, ols.conf_int(0.1)])
    assert_allclose(fit.summary(0.9), wanted, rtol=1e-6)
    assert_allclose([fit.r2, fit.residual_sd], [ols.rsquared, ols.scale**0.5])


@given(seeds, methods, st.sampled_from(["max", "mean", "zscore"]))
def test_a_weight_is_a_number_of_repeats(seed, method, scale):
    (X, y), weight = table(seed=seed), np.random.default_rng(seed).integers(0, 4, 120)
    X[weight.argmin()] = 1e12
    estimate, options = getattr(jaxreg, method), {"scale": scale, "ddof": 1, "l2": 5 * (method == "fit")}
    weighted = estimate(X, y, sample_weight=weight, counts=True, **options)
    repeated = estimate(X.repeat(weight, axis=0), y.repeat(weight), **options)
    assert_allclose(weighted.theta, repeated.theta, rtol=1e-7)
    assert_allclose(weighted.summary().stderr, repeated.summary().stderr)
    assert (weighted.rows, weighted.rows_dropped) == ((weight > 0).sum(), 0)


@allow_warnings
def test_inference_says_where_it_does_not_apply():
    X, y = table()
    assert "penalty" in jaxreg.solve(X, y, l2=1).summary().attrs["note"]
    assert jaxreg.solve(X[:5], y[:5]).stderr is None
    stderr = jaxreg.solve(np.column_stack([X, X[:, 0]]), y).stderr
    assert np.isnan(stderr).tolist() == [False, True, False, False, False, True]
    assert_allclose(stderr[[0, 2, 3, 4]], sm.OLS(y, with_ones(X)).fit().bse[[0, 2, 3, 4]])


@pytest.mark.parametrize("scale", ["none", "zscore"])
def test_the_condition_number_is_the_scaled_designs(scale):
    X, y = table()
    assert jaxreg.solve(X, y, scale=scale).condition_number == pytest.approx(
        np.linalg.cond(with_ones(scaled(X, scale)))
    )


@allow_warnings
@pytest.mark.parametrize("estimate", [jaxreg.fit, jaxreg.solve])
def test_dependent_powers_get_the_least_norm(estimate):
    X, y = table(columns=2)
    X[:, 0] = 1 + (X[:, 0] > X[:, 0].mean())
    fit = estimate(X, y, degree=2, scale="zscore")
    assert_allclose(fit.theta[1:], np.linalg.pinv(scaled(powers(X, 2)), 1e-10) @ y, atol=1e-6)
    assert fit.dependent_features == ["x1", "x1^2"]


@pytest.mark.parametrize("gap", [1e-3, 1e-6, 1e-9])
def test_a_long_ill_conditioned_table_is_solved_to_the_last_digits(gap):
    X, y = table(40, 2)
    X[:, 1] = X[:, 0] + gap * X[:, 1]
    a, b, c = (
        [Fraction(value) - sum(map(Fraction, column)) / 40 for value in column] for column in (*X.T, y)
    )
    aa, ab, bb, ac, bc = (
        sum(map(Fraction.__mul__, *pair)) for pair in ((a, a), (a, b), (b, b), (a, c), (b, c))
    )
    exact = [float(top / (aa * bb - ab * ab)) for top in (ac * bb - bc * ab, bc * aa - ac * ab)]
    fit = jaxreg.solve(np.tile(X, (4000, 1)), np.tile(y, 4000))
    assert_allclose(fit.weights, exact, rtol=1e-9 if gap == 1e-3 else 1e-14)


def test_a_long_near_perfect_fit_keeps_the_digits_of_its_cost():
    X, y = table(50_000, 8, noise=1e-8)
    residuals = with_ones(X) @ least_squares(X, y) - y
    assert jaxreg.fit(X, y, steps=2000).cost == pytest.approx(np.mean(residuals**2) / 2, rel=1e-5, abs=0)


def test_terms_are_named_and_applied_again():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(1, 3, (80, 4)), columns=["a", "b*c", "log(a)", "d e"])
    a, bc, fake_log, de = frame.to_numpy().T
    terms = {
        "a^2": a**2,
        "b*c": bc,
        "log(a)": fake_log,
        "sqrt(d e)": np.sqrt(de),
        "a*b*c": a * bc,
        "log(d e)^2*a": np.log(de) ** 2 * a,
        "a^-1.5": a**-1.5,
    }
    matrix, y = np.column_stack(list(terms.values())), rng.normal(size=80)
    fit = jaxreg.solve(frame, y, features=list(terms))
    assert fit.feature_names == list(terms)
    assert_allclose([fit.bias, *fit.weights], least_squares(matrix, y))
    assert_allclose(fit.predict(frame), matrix @ fit.weights + fit.bias)
    with pytest.raises(ValueError, match="neither a column nor a term"):
        jaxreg.solve(frame, y, features=["__import__('os').getcwd()"])


def test_degree_follows_scikit_learns_order():
    X, y = table(columns=3)
    names = PolynomialFeatures(3, include_bias=False).fit(X).get_feature_names_out(["x1", "x2", "x3"])
    assert jaxreg.solve(X, y, degree=3).feature_names == [name.replace(" ", "*") for name in names]


def test_text_columns_are_one_hot_and_identifiers_are_left_out():
    X, y = table(columns=1)
    city = np.resize(["Oslo", "Bern", "Lima"], 120)
    frame = pd.DataFrame({"id": [f"row{row}" for row in range(120)], "x": X[:, 0], "city": city})
    with pytest.warns(jaxreg.FitWarning, match="Left out column 'id'"):
        fit = jaxreg.solve(frame, y, degree=2)
    assert (fit.feature_names, list(fit.columns_dropped)) == (["x", "city=Lima", "city=Oslo", "x^2"], ["id"])
    assert_allclose(
        fit.weights, least_squares(np.column_stack([X, city == "Lima", city == "Oslo", X**2]), y)[1:]
    )
    assert jaxreg.solve(frame, y, features=["x*city"]).feature_names == [
        "x*city=Bern",
        "x*city=Lima",
        "x*city=Oslo",
    ]
    with pytest.raises(ValueError, match="'Rome'"):
        fit.predict(frame.assign(city="Rome"))


@given(seeds, st.floats(-6, 6))
def test_weights_are_relative_as_in_statsmodels(seed, power):
    (X, y), weight = table(seed=seed), np.random.default_rng(seed).lognormal(size=120) * 10**power
    fit, wls = jaxreg.solve(X, y, sample_weight=weight), sm.WLS(y, with_ones(X), weight).fit()
    assert_allclose(
        fit.summary(), np.column_stack([wls.params, wls.bse, wls.tvalues, wls.pvalues, wls.conf_int()])
    )
    assert_allclose([fit.r2, fit.residual_sd], [wls.rsquared, wls.scale**0.5])


@allow_warnings
def test_rows_that_are_left_out_leave_no_trace_in_the_origin(tmp_path):
    seconds = np.arange(300.0)
    y = (seconds - 100) ** 3 / 1e4 + np.cos(seconds)
    (tmp_path / "a.csv").write_text("x,y\n" + "0,\n" * 200)
    pd.DataFrame({"x": 1.7e9 + seconds, "y": y}).to_csv(tmp_path / "b.csv", index=False)
    wanted = np.polynomial.Polynomial.fit(seconds, y, 3)(seconds)
    together = np.append(np.zeros(299), 1.7e9 + seconds), np.append(np.full(299, np.nan), y)
    for data in ([tmp_path / "*.csv"], together):
        assert_allclose(jaxreg.solve(*data, degree=3).predict(1.7e9 + seconds), wanted, atol=1e-9)


@pytest.mark.parametrize("shape", [(100, 6), (200, 40), (10, 30)])
@pytest.mark.parametrize("decades", [10, 30])
def test_ridge_on_unscaled_columns_of_any_size(shape, decades):
    (X, y), count = table(*shape), shape[1]
    X *= 10 ** np.random.default_rng(0).uniform(-decades, decades, count)
    rows = np.vstack([X - X.mean(axis=0), np.eye(count)])
    lengths, target = np.linalg.norm(rows, axis=0), np.append(y - y.mean(), np.zeros(count))
    best = np.linalg.lstsq(rows / lengths, target)[0] / lengths
    found = jaxreg.solve(X, y, l2=1, scale="none").weights
    assert np.sum((rows @ found - target) ** 2) <= np.sum((rows @ best - target) ** 2) + 1e-12 * y.var()


@allow_warnings
@pytest.mark.parametrize("size", [1e4, 1e6])
@pytest.mark.parametrize("l2", [0, 1e-30])
def test_the_rounding_of_long_twins_does_not_stand_in_for_a_short_column(size, l2):
    rng = np.random.default_rng(0)
    long, y = size * rng.integers(1, 50, 30), rng.normal(size=30)
    X = np.column_stack([long, 2 * long, rng.integers(0, 2, 30)])
    unscaled, wanted = jaxreg.solve(X, y, degree=2, l2=l2, scale="none"), least_squares_of_degree_2(X, y)
    assert_allclose(unscaled.predict(X), wanted, atol=1e-10)


@allow_warnings
@pytest.mark.parametrize("seed", range(20))
def test_units_do_not_change_an_unscaled_polynomial_of_dependent_columns(seed):
    rng = np.random.default_rng(seed)
    Z, y = rng.normal(size=(40, 3)) + rng.choice([0, 3], 3), rng.normal(size=40)
    X = Z * 2.0 ** rng.integers(-80, 80, 3)
    X = np.column_stack([X, 2 * X[:, 0]])
    A = np.column_stack([Z[:, 0] ** 0, Z, (Z[:, None] * Z[..., None])[:, *np.triu_indices(3)]])
    unscaled = jaxreg.solve(X, y, degree=2, scale="none")
    assert_allclose(unscaled.predict(X), A @ np.linalg.lstsq(A, y)[0], atol=1e-9)


@allow_warnings
@settings(max_examples=150)
@given(seeds, st.integers(0, 20), st.sampled_from([3, 6, 20, 140]), st.sampled_from([0, 1]))
def test_unscaled_twins_share_their_weight_and_a_constant_column_has_none(seed, decades, count, l2):
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(500, count))
    y, units = Z.sum(axis=1) + rng.normal(size=500), 10.0 ** (decades * (rng.random(count) < 0.3))
    copies = 1 + (rng.random(count) < rng.choice([0, 0.3]))
    # Copies share a weight equally, which divides its penalty among them.
    Z -= Z.mean(axis=0)
    shared = np.linalg.solve(Z.T @ Z + np.diag(l2 / copies / units**2), Z.T @ y) / copies
    sources = rng.permutation([*np.arange(count).repeat(copies), *[count] * rng.integers(3)])
    X = np.column_stack([Z * units, np.ones(500)])[:, sources]
    found = jaxreg.solve(X, y, l2=l2, scale="none").weights * np.append(units, 1)[sources]
    assert_allclose(found, np.append(shared, 0)[sources], atol=1e-7)


@allow_warnings
@pytest.mark.parametrize(("size", "degree"), [(20, 2), (23, 2), (23, 1), (25, 1)])
def test_a_short_column_that_is_the_difference_of_two_long_ones(size, degree):
    rng = np.random.default_rng(0)
    price, fee, x = rng.lognormal(size, 1, 200).round(), rng.integers(0, 50, 200), rng.normal(size=200)
    X, y = np.column_stack([price, fee, 1e-6 * x, price + fee]), x + fee / 20 + rng.normal(size=200)
    A = PolynomialFeatures(degree).fit_transform(np.column_stack([price / price.max(), fee / 50, x]))
    unscaled = jaxreg.solve(X, y, degree=degree, scale="none")
    assert unscaled.status == "converged"
    assert_allclose(unscaled.predict(X), A @ np.linalg.lstsq(A, y)[0], atol=1e-5)


def test_a_ridge_optimum_that_floats_cannot_hold_is_not_called_converged():
    seconds, y = 1.7e9 + np.arange(60.0), np.sin(np.arange(60) / 9)
    with pytest.warns(jaxreg.FitWarning, match="cancel in more digits"):
        assert jaxreg.solve(seconds, y, degree=5, l2=1, scale="none").status == "stalled"


@allow_warnings
@pytest.mark.parametrize(("middle", "reach"), [(2000, 30), (2000, 1), (1.7e9, 1e4)])
@pytest.mark.parametrize("degree", [3, 5, 8, 12])
def test_ridge_on_powers_of_a_year_has_the_weights_of_its_z_scores(middle, reach, degree):
    rng = np.random.default_rng(0)
    u = rng.uniform(-1, 1, 60)
    x, y = middle + reach * u, np.sin(3 * u) + 0.1 * rng.normal(size=60)
    powers = np.array([[Fraction(each) ** power for power in range(1, degree + 1)] for each in x])
    centred = (powers - powers.sum(axis=0) / 60).astype(float)
    spread = centred.std(axis=0)
    sweep = jaxreg.sweep(x, y, degree=degree, l2=[0, 1e-4, 1])
    for l2, descended in (1e-4, sweep[1]), (1, sweep[2]):
        wanted = Ridge(l2, solver="svd").fit(centred / spread, y)
        cost = (np.sum((wanted.predict(centred / spread) - y) ** 2) + l2 * wanted.coef_ @ wanted.coef_) / 120
        for fit in descended, jaxreg.solve(x, y, degree=degree, l2=l2):
            assert (fit.status, fit.cost) == ("converged", pytest.approx(cost, rel=1e-9))
            assert_allclose(fit.weights * spread, wanted.coef_, atol=1e-6)


def least_squares_of_degree_2(X, y):
    a, b = X[:, 0] / X[:, 0].max(), X[:, 2]
    A = np.column_stack([a**0, a, b, a * a, a * b])
    return A @ np.linalg.lstsq(A, y)[0]
