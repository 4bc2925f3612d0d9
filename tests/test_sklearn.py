import pickle
import subprocess
import sys

import numpy as np
import optax
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import jaxreg
from jaxreg.sklearn import Regressor

rng = np.random.default_rng(0)
X = rng.normal(size=(80, 3)) * [[1, 10, 100]]
y = X @ [2, -0.3, 0.01] + X[:, 0] ** 2 + rng.normal(size=80)
METHODS = pytest.mark.parametrize("method", ["descent", "solve"])


# The checks fit constant and dependent columns, and skip those that need the array API.
@pytest.mark.filterwarnings("ignore::jaxreg.FitWarning", "ignore::sklearn.exceptions.SkipTestWarning")
@METHODS
def test_passes_every_scikit_learn_check(method):
    check_estimator(Regressor(method=method))
    check_dataframe_column_names_consistency("Regressor", Regressor(method=method))


@METHODS
def test_weighted_fit_equals_linear_regression(method):
    weight = np.arange(80) % 4
    ours, theirs = Regressor(method=method).fit(X, y, weight), LinearRegression().fit(X, y, weight)
    assert_allclose(ours.coef_, theirs.coef_, rtol=1e-8)
    assert ours.intercept_ == pytest.approx(theirs.intercept_)
    assert (ours.n_iter_ > 0) == (method == "descent")


@METHODS
def test_l1_is_lassos_alpha(method):
    ours, theirs = Regressor(method=method, l1=1.5).fit(X, y), Lasso(1.5, tol=1e-12)
    assert_allclose(ours.predict(X), make_pipeline(StandardScaler(), theirs).fit(X, y).predict(X))
    assert (ours.coef_ == 0).tolist() == (theirs.coef_ == 0).tolist() == [False, False, True]


def test_grid_search_scores_equal_those_of_ridge():
    ours = GridSearchCV(make_pipeline(Regressor()), {"regressor__degree": [1, 2], "regressor__l2": [0.1, 10]})
    theirs = GridSearchCV(
        make_pipeline(PolynomialFeatures(include_bias=False), StandardScaler(), Ridge()),
        {"polynomialfeatures__degree": [1, 2], "ridge__alpha": [0.1, 10]},
    )
    assert_allclose(*(search.fit(X, y).cv_results_["mean_test_score"] for search in (ours, theirs)))


def test_terms_and_text_columns_of_a_frame_survive_pickle_and_clone():
    frame = pd.DataFrame({"size": np.arange(1.0, 41), "city": ["a", "b"] * 20, "unused": 1.0})
    target = 3 * np.sqrt(frame["size"]) + 5 * (frame.city == "b") + 1
    model = clone(Regressor(features=["sqrt(size)", "city"])).fit(frame, target)
    assert_allclose(model.coef_, [3, 5])
    assert (model.n_features_in_, list(model.feature_names_in_)) == (3, list(frame))
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(frame), target)


def test_optimizer_keywords_reach_the_optimizer():
    options = {"optimizer": optax.sgd, "learning_rate": 0.01, "steps": 7}
    model = Regressor(**options, optimizer_options={"momentum": 0.9}).fit(X, y)
    assert_allclose(model.result_.history, jaxreg.fit(X, y, **options, momentum=0.9).history)


@pytest.mark.parametrize("given", [X, X.astype("float32"), np.asfortranarray(X), pd.DataFrame(X)])
def test_x_reaches_the_library_without_a_copy(given, monkeypatch):
    seen = []

    def spy(X, y, **options):
        seen.append(X)
        return jaxreg.solve(X, y, **options)

    monkeypatch.setitem(jaxreg.sklearn._METHODS, "solve", spy)
    Regressor(method="solve").fit(given, y)
    assert np.shares_memory(np.asarray(seen[0]), np.asarray(given))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [np.asarray, pd.DataFrame])
def test_a_search_on_missing_values_fails_and_does_not_pick_its_first_candidate(kind):
    holed = X.copy()
    holed[0, 1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        GridSearchCV(Regressor(method="solve"), {"degree": [1, 2]}).fit(kind(holed), y)
    with pytest.raises(ValueError, match="NaN"):
        Regressor(method="solve").fit(kind(X), y).predict(kind(holed))


@pytest.mark.parametrize("features", [["c", "b", "a"], ["c", "a"], ["c^3", "b", "a"]])
def test_coef_follows_the_columns(features):
    frame = pd.DataFrame(X, columns=list("abc"))
    model = Regressor(method="solve", features=features)
    terms = frame.assign(c=frame.c ** (3 if "c^3" in features else 1), b=frame.b * ("b" in features))
    assert_allclose(model.fit(frame, y).coef_, LinearRegression(tol=0).fit(terms, y).coef_, atol=1e-9)
    assert list(SelectFromModel(model, max_features=1).fit(frame, y).get_feature_names_out()) == ["a"]


def test_fitted_on_an_array_a_frame_is_matched_by_position():
    model = Regressor(method="solve").fit(X, y)
    with pytest.warns(UserWarning, match="fitted without feature names"):
        assert_allclose(model.predict(pd.DataFrame(X, columns=["x3", "x1", "x2"])), model.predict(X))
    assert_allclose(model.predict(pd.DataFrame(X, columns=[2, 0, 1])), model.predict(X))


def test_fitted_on_a_frame_an_array_is_in_its_order_whatever_that_of_the_features():
    model = Regressor(method="solve", features=["c", "a", "b"]).fit(pd.DataFrame(X, columns=list("abc")), y)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert_allclose(model.predict(X), LinearRegression(tol=0).fit(X, y).predict(X))


def test_a_polars_table_keeps_its_text_columns():
    columns = {"x": X[:, 0], "city": ["a", "b"] * 40}
    ours, frame = Regressor(method="solve").fit(pl.DataFrame(columns), y), pd.DataFrame(columns)
    assert_allclose(ours.predict(pl.DataFrame(columns)), clone(ours).fit(frame, y).predict(frame))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"method": "qr"}, "method is 'qr'"), ({"method": "solve", "steps": 3}, "'steps'")],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(jaxreg.InputError, match=message):
        Regressor(**options).fit(X, y)


def test_missing_scikit_learn_names_the_extra():
    code = "import sys; sys.modules['sklearn'] = None; import jaxreg.sklearn"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "ImportError: jaxreg.sklearn needs" in error and "sklearn extra" in error


def test_the_estimator_follows_the_loss():
    from sklearn.linear_model import PoissonRegressor

    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(200, 3)), rng.uniform(size=200)
    y = rng.poisson(np.exp(X[:, 0]))
    peer = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12).fit(X, y)
    ours = Regressor(loss="poisson").fit(X, y)
    assert_allclose(ours.predict(X), peer.predict(X), rtol=1e-7)
    assert ours.score(X, y, weight) == pytest.approx(peer.score(X, y, weight))
