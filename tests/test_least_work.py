"""Least squares does no more than it is asked to, and its shorter ways give the same answers."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_score

import jaxreg
from jaxreg.core import least_squares
from jaxreg.data import merging
from jaxreg.run import refine
from tests.oracles import allow_warnings, scaled, table, with_ones

TALL, WIDE = (900, 150), (70, 600)


def counted(monkeypatch, module, name):
    """A list of the arguments of each call."""
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: calls.append(arguments) or function(*arguments))
    return calls


@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize("scale", ["zscore", "none"])
@pytest.mark.parametrize("intercept", [True, False])
def test_ridge_finds_no_singular_vectors(shape, scale, intercept, monkeypatch):
    (X, y), svds = table(*shape), counted(monkeypatch, least_squares, "factorise")
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    fit = jaxreg.solve(X, y, l2=3, scale=scale, intercept=intercept, sample_weight=weight)
    Z = X / np.sqrt(np.cov(X.T, aweights=weight, ddof=0).diagonal()) if scale == "zscore" else X
    ridge = Ridge(3, fit_intercept=intercept, solver="svd").fit(Z, y, weight)
    assert_allclose(fit.theta[int(intercept) :], ridge.coef_, atol=1e-11)
    assert_allclose(fit.predict(X), ridge.predict(Z), atol=1e-10)
    assert fit.rank == min(len(X), X.shape[1] + intercept)
    assert not svds


@pytest.mark.parametrize("copied", ["itself", "pickle", "file"])
def test_fields_that_wait_are_whole_when_read(copied, tmp_path):
    X, y = table(*TALL)
    fit = jaxreg.solve(X, y, l2=9)
    if copied == "pickle":
        fit = pickle.loads(pickle.dumps(fit))
    elif copied == "file":
        fit.save(tmp_path / "model.json")
        fit = jaxreg.load(tmp_path / "model.json")
    singular = np.linalg.svdvals(with_ones(scaled(X)))
    assert (fit.rank, fit.dependent_features) == (151, [])
    assert fit.condition_number == pytest.approx(singular[0] / singular[-1])
    assert fit.max_learning_rate == pytest.approx(2 * len(X) / (singular[0] ** 2 + 9))


def test_standard_errors_need_no_singular_vectors(monkeypatch):
    (X, y), svds = table(*TALL), counted(monkeypatch, least_squares, "factorise")
    fit, ols = jaxreg.solve(X, y), sm.OLS(y, with_ones(X)).fit()
    assert_allclose([fit.bias, *fit.weights], ols.params, atol=1e-12)
    assert_allclose(fit.stderr, ols.bse, rtol=1e-11)
    assert not svds


@allow_warnings
@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize(
    "fault", ["constant column", "twin columns", "twin rows", "lone row", "remote column"]
)
def test_a_large_table_keeps_its_rank_and_its_shortest_answer(shape, fault):
    X, y = table(*shape)
    if fault == "constant column":
        X[:, 5] = 0.1
    elif fault == "twin columns":
        X[:, 5] = 3 * X[:, 6]
    elif fault == "twin rows":
        X[1] = X[0]
    elif fault == "lone row":  # Only column 5 tells it from its twin, so no other can stand in.
        X[1], X[:, 5] = X[0], np.arange(len(X)) == 1
    else:
        X[:, 5] += 1e5
    Z = (X - X.mean(axis=0)) / np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
    inverse, fit = np.linalg.pinv(Z, 1e-9), jaxreg.solve(X, y)
    seen = (inverse @ Z).diagonal()
    assert fit.rank == round(seen.sum()) + 1
    assert fit.dependent_features == [
        f"x{at + 1}" for at in np.flatnonzero((seen > 1e-9) & (seen < 1 - 1e-9))
    ]
    assert_allclose(fit.theta[1:], inverse @ (y - y.mean()), atol=1e-9)


def exact_ridge(X, y, l2):
    """[bias, weights], by elimination in fractions."""
    rows = np.vectorize(Fraction)(np.column_stack([with_ones(X), y]))
    system = (rows.T @ rows)[:-1]
    for at in range(len(system)):
        system[at, at] += Fraction(l2) * (at > 0)
    for at in range(len(system)):
        pivot = system[at] / system[at, at]
        system -= np.outer(system[:, at], pivot)
        system[at] = pivot
    return system[:, -1].astype(float)


@pytest.mark.parametrize("seed", range(8))
def test_refinement_stops_only_when_the_last_digits_are_right(seed, monkeypatch):
    rng, (X, y) = np.random.default_rng(seed), table(60, 4, seed=seed)
    X[:, 1:3] = X[:, :1] + X[:, 1:3] * 10 ** rng.uniform(-8, -3, 2)
    X[:, 3] += 10 ** rng.uniform(0, 9)
    X *= 10 ** rng.uniform(-3, 3, 4)
    l2, passes = seed % 2 * 2.0**-50, counted(monkeypatch, refine, "_residual_products")
    fit = jaxreg.solve(np.tile(X, (1024, 1)), np.tile(y, 1024), l2=1024 * l2, scale="none")
    assert_allclose([fit.bias, *fit.weights], exact_ridge(X, y, l2), rtol=1e-15)
    assert len(passes) <= 3


@pytest.mark.parametrize("folds", [2, 7, 100])
@allow_warnings
def test_merges_grow_as_the_folds_do(folds, monkeypatch):
    (X, y), merges = table(400, 3), counted(monkeypatch, merging, "merge_parts")
    monkeypatch.setattr("jaxreg.runtime.runtime.CORES", 1)
    sweep = jaxreg.sweep(X, y, l2=[2.0], scale="none", cv=KFold(folds))
    scores = cross_val_score(Ridge(2), X, y, cv=KFold(folds), scoring="neg_mean_squared_error")
    assert sweep.table.cv_mse[0] == pytest.approx(-scores.mean(), rel=1e-6)
    assert 0 < sum(len(parts) for (parts,) in merges) <= 6 * folds


@allow_warnings
def test_a_fold_of_wild_rows_leaves_no_trace_in_the_others():
    X, y = table(2000, 120)
    X[:500] *= 1e9
    y[:500] *= 1e9
    first, *_ = splits = list(KFold(4).split(X))
    sweep = jaxreg.sweep(X, y, l2=[1.0], cv=splits)
    rest = sweep.best.training.survey.merged([1, 2, 3]).summary
    assert_allclose(rest.X.T @ rest.X, 1500 * np.cov(X[first[0]].T, ddof=0), rtol=1e-10, atol=1e-9)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int16", "bool"])
@pytest.mark.parametrize("order", "CF")
def test_narrow_rows_are_predicted_in_float64(dtype, order):
    X, y = table(60_000, 20)
    fit, narrow = jaxreg.solve(X[:200], y[:200]), X.astype(dtype, order=order)
    assert_allclose(fit.predict(narrow), narrow.astype(float) @ fit.weights + fit.bias, atol=1e-13)
