"""Covariances, tests, intervals and diagnostics. This file is also the program of the two processes."""

import json
import pickle
import warnings
from fractions import Fraction
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jaxreg
from jaxreg.data import memory, rows
from jaxreg.data.tables import source
from scripts.two_processes import join, launch
from tests.oracles import ROOT, allow_warnings, table, with_ones

pytestmark = allow_warnings
KINDS = ["nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster"]
INTERVALS = ["mean", "mean_ci_lower", "mean_ci_upper", "obs_ci_lower", "obs_ci_upper"]
FAMILIES = {"logistic": sm.families.Binomial(), "poisson": sm.families.Poisson()}


def ours(kind, cluster):
    return {"cluster": cluster} if kind == "cluster" else {"cov_type": kind}


def theirs(kind, groups):
    return {"cov_type": kind} | (
        {"cov_kwds": {"groups": pd.factorize(groups)[0]}} if kind == "cluster" else {}
    )


def assert_same_covariance(found, wanted, tolerance=1e-8):
    spreads = np.sqrt(np.diagonal(wanted))
    assert_allclose((found - np.asarray(wanted)) / np.outer(spreads, spreads), 0, atol=tolerance)


def panel(count=240, clusters=12, seed=0):
    rng = np.random.default_rng(seed)
    X, y = table(count, 2, seed)
    firm = rng.integers(clusters, size=count)
    frame = pd.DataFrame(
        {"a": X[:, 0], "b": X[:, 1], "kind": rng.choice(["p", "q", "r"], count), "firm": firm}
    )
    return frame.assign(y=y + np.sin(firm) + X[:, 0] * rng.normal(size=count))


@pytest.fixture(scope="module")
def california(reference):
    """It has missing values, and a text column."""
    return pd.read_csv(reference / "real/california_housing.csv")


@pytest.mark.parametrize("weights", [None, "households"])
@pytest.mark.parametrize("kind", KINDS)
def test_least_squares_on_real_data(kind, weights, california):
    frame = california.assign(tract=california.latitude.round(1).astype(str) + "N")
    features = ["ocean_proximity", "median_income", "total_bedrooms", "longitude"]
    fit = jaxreg.solve(
        frame, "log(median_house_value)", features=features, sample_weight=weights, **ours(kind, "tract")
    )
    whole = frame.dropna()
    weight = whole[weights] if weights else np.ones(len(whole))
    model = smf.wls(f"np.log(median_house_value) ~ {'+'.join(features)}", whole, weights=weight)
    wanted = model.fit(method="qr", use_t=True, **theirs(kind, whole.tract))

    assert_same_covariance(fit.covariance, wanted.cov_params())
    found = fit.summary(0.9)
    assert_allclose(found[["coef", "stderr", "t"]].T, [wanted.params, wanted.bse, wanted.tvalues], rtol=1e-8)
    assert_allclose(found.p, wanted.pvalues, rtol=1e-5)
    assert_allclose(found[["ci_low", "ci_high"]], wanted.conf_int(0.1), rtol=1e-7)
    test, joint = fit.test("ocean_proximity"), wanted.f_test(np.eye(8)[1:5])
    assert_allclose(test.statistic, joint.fvalue, rtol=1e-8)
    assert_allclose(test.p, joint.pvalue, rtol=1e-4)

    band = fit.intervals(frame, 0.9)
    assert band.isna().all(axis=1).equals(frame.total_bedrooms.isna())
    prediction = wanted.get_prediction()
    prediction.dist_args = (fit.degrees_of_freedom,)  # statsmodels keeps n − k here, even for clusters.
    assert_allclose(band.dropna(), prediction.summary_frame(0.1)[INTERVALS], rtol=1e-8)


@pytest.mark.parametrize("kind", ["nonrobust", "HC0", "HC3", "cluster"])
@pytest.mark.parametrize("loss", FAMILIES)
def test_likelihoods_on_real_data(loss, kind):
    frame = sm.datasets.fair.load_pandas().data
    frame = frame.assign(y=frame.affairs > 0 if loss == "logistic" else frame.children.round()).astype(float)
    frame.loc[::50, "age"] = np.nan
    whole, terms = frame.dropna(), ["category(religious)", "age", "yrs_married"]
    fit = jaxreg.solve(frame, "y", features=terms, loss=loss, **ours(kind, "educ"))
    model = smf.glm("y ~ C(religious) + age + yrs_married", whole, family=FAMILIES[loss])
    wanted = model.fit(tol=1e-13, use_t=kind == "cluster", **theirs(kind, whole.educ))

    assert_same_covariance(fit.covariance, wanted.cov_params(), 1e-6)
    assert_allclose(fit.summary()[["ci_low", "ci_high"]], wanted.conf_int(), rtol=1e-6)
    test, joint = fit.test("religious"), wanted.wald_test(np.eye(6)[1:4], scalar=True)
    assert_allclose([test.statistic, test.p], [joint.statistic, joint.pvalue], rtol=1e-5)
    assert ("is HC0" in fit.inference_note) == (kind == "HC3")
    if kind != "cluster":
        band = fit.intervals(whole, response=True)
        assert_allclose(band.iloc[:, :3], wanted.get_prediction().summary_frame()[INTERVALS[:3]], rtol=1e-6)
        assert band[["low", "high"]].isna().all(axis=None)
    if kind == "nonrobust":
        influence = wanted.get_influence()
        columns = [wanted.resid_response, influence.hat_matrix_diag, influence.cooks_distance[0]]
        assert_allclose(fit.diagnostics(whole).T, columns, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("kind", ["nonrobust", "HC0", "cluster"])
@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
def test_shares_of_trials_are_weighted_by_their_number(kind):
    star = sm.datasets.star98.load_pandas().data
    trials, X, groups = star.NABOVE + star.NBELOW, star[["LOWINC", "PERASIAN", "AVSALK"]], star.index % 17
    fit = jaxreg.solve(X, star.NABOVE / trials, loss="logistic", sample_weight=trials, **ours(kind, groups))
    model = sm.GLM(star.NABOVE / trials, with_ones(X), FAMILIES["logistic"], var_weights=trials)
    assert_same_covariance(fit.covariance, model.fit(tol=1e-13, **theirs(kind, groups)).cov_params(), 1e-6)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize("kind", KINDS)
def test_counts_are_rows_repeated(kind, loss):
    frame = panel().assign(y=lambda frame: frame.y.abs(), n=np.arange(240) % 4)
    frame.loc[frame.firm == 3, "n"] = 0
    repeated = frame.loc[frame.index.repeat(frame.n)]
    options = {"features": ["a", "kind"], "loss": loss, **ours(kind, "firm")}
    fit = jaxreg.solve(frame, "y", sample_weight="n", counts=True, **options)
    wanted = jaxreg.solve(repeated, "y", **options)
    assert_allclose(fit.summary(), wanted.summary(), rtol=1e-6)
    assert_allclose(fit.diagnostics(repeated), wanted.diagnostics(repeated), rtol=1e-6)
    assert_allclose(fit.intervals(frame), wanted.intervals(frame), rtol=1e-6)


@given(st.sampled_from(KINDS), st.booleans(), st.booleans(), st.integers(1, 12), st.integers(0, 99))
def test_random_designs(kind, intercept, is_weighted, columns, seed):
    (X, y), rng = table(40 + 50 * seed, columns, seed), np.random.default_rng(seed)
    weights, groups = rng.uniform(0.1, 9, len(y)) ** is_weighted, rng.integers(20 + 20 * seed, size=len(y))
    options = {"intercept": intercept, "sample_weight": weights if is_weighted else None}
    fit = jaxreg.solve(X, y, **options, **ours(kind, groups))
    A = with_ones(X) if intercept else X
    wanted = sm.WLS(y, A, weights).fit(**theirs(kind, groups))
    assert_same_covariance(fit.covariance, wanted.cov_params())
    chosen = rng.permutation(A.shape[1])[:3]
    test = fit.test(fit.summary().index[chosen])
    assert_allclose(test.statistic, wanted.f_test(np.eye(A.shape[1])[chosen]).fvalue, rtol=1e-8)


def test_diagnostics_of_a_weighted_fit():
    loss = sm.datasets.stackloss.load_pandas()
    X, y, weights = loss.exog.to_numpy(), loss.endog.to_numpy(), np.linspace(1, 5, 21)
    fit = jaxreg.solve(X, y, sample_weight=weights, cov_type="HC3")
    whitened = sm.OLS(y * weights**0.5, with_ones(X) * weights[:, None] ** 0.5).fit()
    influence = whitened.get_influence()
    wanted = [whitened.resid / weights**0.5, influence.hat_matrix_diag, influence.cooks_distance[0]]
    assert_allclose(fit.diagnostics(X, y, sample_weight=weights).T, wanted, rtol=1e-8)
    without_y = fit.diagnostics(X, sample_weight=weights)
    assert_allclose(without_y.T, [y * np.nan, wanted[1], y * np.nan])
    with pytest.raises(jaxreg.InputError, match="sample_weight"):
        fit.diagnostics(X, y)


def decay(params, X):
    return params["height"] * jnp.exp(-params["rates"][0] * X[:, 0] - params["rates"][1] * X[:, 1])


@pytest.mark.parametrize("kind", KINDS)
def test_a_users_model_is_a_regression_on_its_jacobian(kind, tmp_path):
    rng = np.random.default_rng(0)
    X, weights, groups = rng.uniform(0, 2, (90, 2)), rng.uniform(1, 3, 90), np.arange(90) % 9
    y = 3 * np.exp(-X @ [0.7, 0.2]) * rng.normal(1, 0.1, 90)
    init = {"height": 1.0, "rates": np.ones(2)}
    solved = jaxreg.solve(X, y, model=decay, init=init, sample_weight=weights, **ours(kind, groups))
    solved.save(tmp_path / "model.json")
    fit = jaxreg.load(tmp_path / "model.json", decay)
    fitted = fit.predict(X)
    jacobian = np.column_stack([fitted / fit.params["height"], -fitted[:, None] * X])
    linear = sm.WLS(y - fitted + jacobian @ fit.summary().coef, jacobian, weights)
    wanted = linear.fit(**theirs(kind, groups))

    assert_same_covariance(fit.covariance, wanted.cov_params(), 1e-6)
    assert_allclose(fit.test("rates").statistic, wanted.f_test(np.eye(3)[1:]).fvalue, rtol=1e-6)
    band = fit.intervals(X)
    reach = (fit.summary().ci_high - fit.summary().coef).iloc[0] / fit.stderr[0]
    assert_allclose(band.mean_high, fitted + reach * wanted.get_prediction().se_mean, rtol=1e-6)
    assert fit.intervals([[np.nan, 1]]).isna().all(axis=None)


def test_a_users_model_under_a_likelihood():
    X, y = table(200, 2, noise=3)
    options = {"loss": "logistic", "cluster": np.arange(200) % 20}
    line = jaxreg.solve(X, y > y.mean(), **options)
    own = jaxreg.solve(X, y > y.mean(), model=lambda p, X: p[0] + X @ p[1:], init=np.zeros(3), **options)
    assert_same_covariance(own.covariance, line.covariance, 1e-6)


def exact_inverse(matrix):
    size = len(matrix)
    work = np.hstack([matrix, np.eye(size, dtype=int).astype(object)])
    for at in range(size):
        work[at] = work[at] / work[at, at]
        others = np.arange(size) != at
        work[others] -= np.outer(work[others, at], work[at])
    return work[:, size:]


@pytest.mark.parametrize("kind", ["nonrobust", "HC3", "cluster"])
@pytest.mark.parametrize(("start", "degree"), [(1990, 6), (1_700_000_000, 3)])
def test_powers_of_years_and_timestamps_against_exact_fractions(start, degree, kind):
    x, groups = start + np.arange(24), np.arange(24) % 12
    y = start + np.random.default_rng(0).integers(-9, 9, 24) + np.arange(24) ** 2 // 20
    A = np.array([[Fraction(int(each)) ** power for power in range(degree + 1)] for each in x])
    bread = exact_inverse(A.T @ A)
    coef = bread @ A.T @ y.astype(object)
    residual, leverage, freedom = y.astype(object) - A @ coef, (A @ bread * A).sum(axis=1), 23 - degree
    scores = A * (residual / (1 - leverage) if kind == "HC3" else residual)[:, None] @ bread
    sums = scores[:12] + scores[12:]
    covariance = {
        "nonrobust": bread * (residual @ residual / freedom),
        "HC3": scores.T @ scores,
        "cluster": sums.T @ sums * Fraction(12 * 23, 11 * freedom),
    }[kind]

    fit = jaxreg.solve(x, y, degree=degree, **ours(kind, groups))
    assert_same_covariance(fit.covariance, covariance.astype(float), 1e-10)
    band, table = fit.intervals(x), fit.summary()
    errors = (band.mean_high - band.prediction) / ((table.ci_high - table.coef) / table.stderr).iloc[0]
    assert_allclose(
        errors**2, (A @ covariance * A).sum(axis=1).astype(float), rtol=1e-10 * max(start / 1e5, 1)
    )
    assert_allclose(fit.diagnostics(x, y).T[:2], np.array([residual, leverage], float), rtol=1e-10)
    for chosen in ([2, 3], [1, 2], [0, 1, 3], list(range(1, degree + 1)), list(range(degree))):
        wald = coef[chosen] @ exact_inverse(covariance[np.ix_(chosen, chosen)]) @ coef[chosen]
        assert_allclose(fit.test(table.index[chosen]).statistic, float(wald) / len(chosen), rtol=1e-8)


def test_dependent_columns_leave_the_rest_their_errors():
    X, y = table()
    wide = np.column_stack([X, X[:, 0], np.full(120, 7.0)])
    fit, wanted = jaxreg.solve(wide, y, cov_type="HC2"), jaxreg.solve(X, y, cov_type="HC2")
    assert_allclose(fit.stderr, [*np.where([1, 0, 1, 1, 1], wanted.stderr, np.nan), np.nan, np.nan])
    assert_allclose(fit.covariance.diagonal(), fit.stderr**2)
    assert_allclose(fit.intervals(wide), wanted.intervals(X))
    assert_allclose(fit.diagnostics(wide, y), wanted.diagnostics(X, y))
    assert fit.test(["x2", "x3"]).statistic == pytest.approx(wanted.test(["x2", "x3"]).statistic)
    assert fit.intervals(wide[:2] + np.eye(6)[4:]).mean_low.isna().all()  # No row was like these.
    assert fit.test(["x1", "x2"]).p == pytest.approx(wanted.test("x2").p)  # Its copy stands in for x1.
    assert fit.test(["x1", "x5", "x6"]).p == pytest.approx(wanted.test("x1").p)
    for name in ("x1", "x6"):
        with pytest.raises(jaxreg.InputError, match=f"do not determine '{name}'"):
            fit.test(name)


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
@pytest.mark.parametrize("empty", [["c2"], ["a2"], ["a0", "b1"], ["a1", "c0", "c2"]])
@pytest.mark.parametrize("intercept", [True, False])
def test_empty_cells_are_tested_as_between_nested_models(empty, intercept, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"u": rng.choice([*"abc"], 200), "v": rng.integers(0, 4, 200)})
    frame = frame.assign(year=rng.uniform(1990, 2020, 200), y=rng.normal(size=200))
    frame = frame[~(frame.u + frame.v.astype(str)).isin(empty)]
    terms = ["year", "u", "category(v)", "u*category(v)"]
    jaxreg.solve(frame, "y", features=terms, degree=2, intercept=intercept).save(tmp_path / "model.json")
    small = "y ~ center(year) + I(center(year)**2) + u + C(v)"
    f, p, count = smf.ols(f"{small} + u:C(v)", frame).fit().compare_f_test(smf.ols(small, frame).fit())
    test = jaxreg.load(tmp_path / "model.json").test("u*v")
    assert_allclose([test.statistic, test.p], [f, p], rtol=1e-6)
    assert test.distribution.startswith(f"F({6 - len(empty)}, ") and count == 6 - len(empty)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"l1": 0.1}, "penalty"),
        ({"l2": 1, "cov_type": "HC1"}, "penalty"),
        ({"loss": "absolute"}, "kink"),
        ({"loss": "huber"}, "logistic and Poisson"),
        ({"cluster": np.zeros(120)}, "one cluster"),
        ({"cov_type": "HC3"}, "leverage 1"),
        ({"loss": "logistic"}, "not an optimum"),
    ],
)
def test_the_note_says_why_there_are_none(options, reason):
    X, y = table()
    X = np.column_stack([X, np.arange(120) == 7])
    fit = jaxreg.solve(X, y > 0, **options)
    assert fit.stderr is None and fit.covariance is None and reason in fit.inference_note
    for ask in (lambda: fit.intervals(X), lambda: fit.test("x1")):
        with pytest.raises(jaxreg.InputError, match=reason):
            ask()
    if reason == "leverage 1":
        assert fit.diagnostics(X, y > 0).cooks_distance.isna().tolist() == (X[:, -1] == 1).tolist()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda frame: jaxreg.solve(frame, cluster="firms"), "no column 'firms'"),
        (lambda frame: jaxreg.solve(frame, cluster=["firm", "kind"]), "one column"),
        (lambda frame: jaxreg.solve(frame, cluster=frame[["firm", "kind"]]), "one column"),
        (lambda frame: jaxreg.solve(frame, cluster=[1, 2]), "240 rows but cluster has 2"),
        (lambda frame: jaxreg.solve(frame, cluster=frame.firm[::-1]), "indexes"),
        (lambda frame: jaxreg.solve(frame, cluster="firm", cov_type="HC3"), "does not go with"),
        (lambda frame: jaxreg.solve(frame.assign(firm=frame.firm + 1e17), cluster="firm"), "as text"),
        (lambda frame: jaxreg.solve(frame, cluster="kind").test(["a", "b", "firm"]), "3 clusters"),
        (
            lambda frame: jaxreg.solve(frame, features=["category(firm)"], cluster="firm").test("firm"),
            "fewer",
        ),
        (lambda frame: jaxreg.solve(frame).test("c"), "no term 'c'"),
        (lambda frame: jaxreg.solve(frame).test([]), "at least one"),
        (lambda frame: jaxreg.solve(frame).test("kind=R"), "The terms are 'kind="),
        (lambda frame: jaxreg.solve(frame).test("a, b"), "as a list"),
        (lambda frame: jaxreg.solve(frame).test({"a": 1}), "not 'dict'"),
        (lambda frame: jaxreg.solve(frame).test(np.eye(2)), "not 'ndarray'"),
        (lambda frame: jaxreg.solve(frame, np.ones(240)).test("a"), "no scatter"),
        (lambda frame: jaxreg.solve(frame).intervals(frame, 95), "between 0 and 1"),
        (lambda frame: jaxreg.fit(frame).diagnostics(frame), "come from solve"),
    ],
)
def test_refusals(ask, message):
    with pytest.raises(jaxreg.InputError, match=message):
        ask(panel())


def test_a_term_stands_for_all_its_levels():
    terms = ["a", "firm", "kind", "a*kind", "firm*b", "category(firm)*b^2"]
    fit = jaxreg.solve(panel(clusters=2), features=terms)
    assert fit.test("kind").terms == ["kind=q", "kind=r"]
    assert fit.test(["kind * a", "a*kind=q", "intercept"]).terms == ["intercept", "a*kind=q", "a*kind=r"]
    assert fit.test("b^2*category(firm)").terms == ["firm=0*b^2", "firm=1*b^2"]
    assert fit.test("firm").p == pytest.approx(fit.summary().p["firm"])


@pytest.mark.parametrize(
    "labelled",
    [
        lambda firm: firm.to_numpy(),
        lambda firm: [None if np.isnan(each) else f"{each:.0f}e999" for each in firm],
        lambda firm: firm.astype("Int64") + 2**62,
        lambda firm: firm.astype("category"),
        lambda firm: pd.to_datetime(firm, unit="D"),
        lambda firm: pl.Series(firm).cast(pl.String),
        np.ma.masked_invalid,
    ],
)
def test_labels_of_any_type_and_rows_that_lack_one(labelled):
    frame = panel()
    firm = frame.pop("firm").where(frame.index % 50 > 0)
    with pytest.warns(jaxreg.FitWarning, match=r"5 of 240 rows, for missing values in 'cluster' \(row 1, 51"):
        fit = jaxreg.solve(frame, cluster=labelled(firm))
    whole = frame[firm.notna()]
    wanted = smf.ols("y ~ a + b + kind", whole).fit(**theirs("cluster", firm.dropna()))
    assert_allclose(fit.stderr, wanted.bse.iloc[[0, 3, 4, 1, 2]], rtol=1e-8)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize("spelling", ["{}", "firm {}", "{}e999", "90071992547409{:04}"])
def test_many_clusters_across_the_batches_of_a_file(spelling, loss, tmp_path, monkeypatch):
    frame = panel(2500, clusters=2000).assign(y=lambda frame: frame.y.abs())
    frame.loc[::9, "a"] = np.nan
    labels = frame.firm.map(spelling.format).where(frame.index % 100 != 1)
    wanted = jaxreg.solve(frame.drop(columns="firm"), loss=loss, cluster=frame.firm.where(labels.notna()))
    frame.assign(firm=labels)[["a", "b", "kind", "y", "firm"]].to_csv(tmp_path / "t.csv", index=False)
    monkeypatch.setattr(source, "BLOCK_CELLS", 20_000)
    monkeypatch.setattr(rows, "_KEPT_CELLS", 0)
    with pytest.warns(jaxreg.FitWarning, match="missing values in 'a', 'firm' "):
        fit = jaxreg.solve(tmp_path / "t.csv", loss=loss, cluster="firm")
    assert (fit.target, fit.feature_names) == ("y", ["a", "b", "kind=q", "kind=r"])
    assert fit.clusters == labels[frame.a.notna()].nunique() > 1000
    assert_allclose(fit.summary(), wanted.summary(), rtol=1e-7)


@pytest.mark.parametrize(
    "labelled", [lambda n: n * 2 - 9, lambda n: n + 2**62, lambda n: n.astype("uint8") * 20]
)
def test_integer_labels_with_gaps_or_many_digits(labelled):
    frame = panel()
    fit = jaxreg.solve(frame.assign(firm=labelled(frame.firm)), cluster="firm")
    assert fit.clusters == 12
    assert_allclose(fit.stderr, jaxreg.solve(frame.astype({"firm": float}), cluster="firm").stderr)


@pytest.mark.parametrize("kind", ["str", "object", "category"])
def test_a_frame_of_text_labels_is_read_as_a_file_is(kind):
    frame = panel()
    labels = frame.firm.map(lambda firm: {0: None, 1: "NA", 2: "f3 "}.get(firm, f"f{firm}")).astype(kind)
    wanted = jaxreg.solve(frame[frame.firm > 1].replace({"firm": {2: 3}}), cluster="firm")
    assert_allclose(jaxreg.solve(frame.assign(firm=labels), cluster="firm").stderr, wanted.stderr)


@pytest.mark.parametrize("model", [{}, {"model": lambda p, X: p[0] + p[1] * X[:, 0], "init": np.zeros(2)}])
def test_whole_batches_may_lack_labels(model, tmp_path, monkeypatch):
    frame = panel()[["a", "firm", "y"]]
    frame.assign(firm=frame.firm.where(frame.index >= 100)).to_parquet(tmp_path / "t.parquet")
    monkeypatch.setattr(source, "BLOCK_CELLS", 500)
    monkeypatch.setattr(memory, "_SMALL_CELLS", 0)
    fit = jaxreg.solve(tmp_path / "t.parquet", cluster="firm", **model)
    assert_allclose(fit.stderr, jaxreg.solve(frame[100:], cluster="firm").stderr, rtol=1e-6)


def test_a_column_of_an_array_may_be_the_cluster():
    X, y = table()
    fit = jaxreg.solve(np.column_stack([np.arange(120) % 7, X]), y, cluster=["x1"])
    wanted = jaxreg.solve(X, y, cluster=np.arange(120) % 7)
    assert_allclose(pickle.loads(pickle.dumps(fit)).intervals(X), wanted.intervals(X))


def fits(share, files, **shared):
    frame = panel().assign(firm=lambda frame: "f" + frame.firm.astype(str), year=np.arange(240) // 50 + 8)
    options = {"features": ["a", "kind", "category(year)"], **shared}
    results = [
        jaxreg.solve(frame[share], "y", cov_type="HC3", **options),
        jaxreg.solve(frame[share], "y", cluster="firm", **options),
        jaxreg.solve(frame[share], "y", sample_weight=frame.year[share] > 8, **options),
        jaxreg.solve(
            frame[share],
            frame.y[share] > frame.y.mean(),
            loss="logistic",
            cluster=frame.firm[share],
            **options,
        ),
        jaxreg.solve(f"{files}/*.csv", cluster="firm", **shared),
        jaxreg.solve(f"{files}/0.csv", cluster="firm", **shared),
    ]
    return np.concatenate([[fit.clusters, *fit.stderr, fit.test("kind").p] for fit in results]).tolist()


def test_a_row_with_no_cluster_has_no_residual_and_no_pull():
    X, y = table()
    frame = pd.DataFrame({"x": X[:, 0], "y": y, "firm": np.resize(["p", "q", "r", None], len(y))})
    found = jaxreg.solve(frame, "y", cluster="firm").diagnostics(frame)
    wanted = smf.ols("y ~ x", frame.dropna()).fit().get_influence().cooks_distance[0]
    assert found.residual.isna().equals(frame.firm.isna())
    assert_allclose(found.cooks_distance.dropna(), wanted)


def test_clusters_span_two_processes(tmp_path, monkeypatch):
    for index in range(3):
        panel(60, 5 + 3 * index, index).to_csv(tmp_path / f"{index}.csv", index=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    first, second = map(json.loads, launch(__file__))
    assert first == second
    assert_allclose(first, fits(slice(None), tmp_path), rtol=1e-7)


if __name__ == "__main__":
    warnings.simplefilter("ignore", jaxreg.FitWarning)
    print(json.dumps(fits((slice(70), slice(70, None))[join()], Path.cwd(), distributed=True)))
