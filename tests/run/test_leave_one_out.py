"""The formula for leaving one row out, against scikit-learn and against fitting again without each row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import RidgeCV

import jaxreg
from jaxreg import InputError
from tests.oracles import allow_warnings, scaled, table

pytestmark = allow_warnings
L2 = [0.01, 1.0, 300.0]


def errors(X, y, **options):
    columns = jaxreg.sweep(X, y, cv="loo", **options).columns
    return columns["cv_mse"], columns["cv_se"]


def refitted(Z, y, l2, weight, intercept=True, left_out=None):
    """Each row's squared error under the shortest optimum of the others."""
    squares = []
    for row in range(len(y)):
        own = weight - (weight if left_out is None else left_out) * (np.arange(len(y)) == row)
        mean, level = (np.average(each, axis=0, weights=own) * intercept for each in (Z, y))
        A = np.vstack([(Z - mean) * own[:, None] ** 0.5, l2**0.5 * np.eye(Z.shape[1])])
        b = np.append((y - level) * own**0.5, np.zeros(Z.shape[1]))
        squares.append((level + (Z[row] - mean) @ np.linalg.lstsq(A, b, rcond=1e-12)[0] - y[row]) ** 2)
    return np.array(squares)


@pytest.mark.parametrize("scale", ["none", "max", "mean", "zscore"])
@pytest.mark.parametrize("shape", [(700, 6), (20, 50)])
def test_it_is_ridge_cv_after_the_same_scaler(shape, scale):
    X, y = table(*shape)
    squares = RidgeCV(L2, store_cv_results=True).fit(scaled(X, scale), y).cv_results_
    wanted = squares.mean(axis=0), squares.std(axis=0, ddof=1) / len(y) ** 0.5
    assert_allclose(errors(X, y, l2=L2, scale=scale), wanted, rtol=1e-7)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["plain", "wide", "a level of one row", "a wild cell", "equal columns"])
def test_it_is_fitting_again_without_each_row(kind, intercept):
    X, y = table(30, 45 if kind == "wide" else 4)
    lone, weight, l2 = np.arange(30) == 7, np.random.default_rng(0).uniform(0.2, 3, 30), [0, 1e-9, 2]
    extra = {"a level of one row": lone, "a wild cell": np.cos(y) + 1e8 * lone, "equal columns": X[:, 0]}
    X = np.column_stack([X, extra.get(kind, np.sin(y))])
    wanted = [np.average(refitted(X, y, each, weight, intercept), weights=weight) for each in l2]
    found, _ = errors(X, y, l2=l2, scale="none", sample_weight=weight, intercept=intercept)
    assert_allclose(found, wanted, rtol=1e-6)


def test_weights_that_count_are_rows_repeated():
    X, y = table(25, 3)
    X, counts = np.column_stack([X, np.arange(25) == 0, np.arange(25) == 1]), 1 + np.arange(25) % 3
    repeated = errors(X.repeat(counts, axis=0), y.repeat(counts), l2=[0, *L2])
    assert_allclose(errors(X, y, l2=[0, *L2], sample_weight=counts, counts=True), repeated)


def test_powers_of_years():
    year = np.arange(1990.0, 2020)
    y = np.sin(year / 4)
    wanted = refitted(((year - 2005) / 15)[:, None] ** np.arange(1, 6)[None], y, 0, np.ones(30)).mean()
    assert_allclose(errors(year, y, degree=[5])[0], wanted, rtol=1e-7)


@pytest.mark.parametrize(
    "options",
    [{"l1": 0.1}, {"loss": "huber"}, {"steps": 5}, {"learning_rate": 0.1}, {"batch_size": 8}],
    ids=str,
)
def test_what_has_no_formula_is_refused(options):
    with pytest.raises(InputError, match="Use a number of folds"):
        errors(*table(), l2=L2, **options)
