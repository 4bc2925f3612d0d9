import json
import shutil
from pathlib import Path
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import jaxreg
from tests.oracles import HOUSING, allow_warnings, run_python, table


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@allow_warnings
@pytest.mark.parametrize("estimate", [jaxreg.fit, jaxreg.solve])
def test_a_loaded_model_is_whole_and_predicts_the_same_bits(estimate, path):
    X, y = table()
    frame = pd.DataFrame(np.abs(X), columns=["$x$", 'a"b', "面积", "=1+1"]).assign(
        kind=["p", "[red]", "q"] * 40, same=1.0
    )
    fit = estimate(frame, y, features=["$x$", 'log(a"b)', "面积^0.5", "=1+1", "kind", "same"], degree=2)
    fit.save(path)
    json.loads(path.read_bytes(), parse_constant=pytest.fail)
    loaded = jaxreg.load(path)
    assert_array_equal(loaded.predict(frame), fit.predict(frame))
    assert_equal(loaded.to_dict(), fit.to_dict())


def test_marks_for_missing_values_travel_with_the_model(path):
    frame = pd.DataFrame({"x": [1, 2, 3, 4, -200], "y": [2, 4, 6, 8, 0]})
    with pytest.warns(jaxreg.FitWarning):
        jaxreg.solve(frame, na_values=-200).save(path)
    assert_allclose(jaxreg.load(path).predict(frame), [2, 4, 6, 8, np.nan])


def test_version_1_opens():
    fit = jaxreg.load(Path(__file__).with_name("version-1.json"))
    rows = pd.DataFrame({"size": [4.0, 100.0], "city": ["Bern", "Oslo"]})
    # It was fitted to exactly 1 + 2·size + 0.5·size² + 3·√size + 7·(city is Oslo).
    assert_allclose(fit.predict(rows), [23, 5238], rtol=1e-10)
    assert fit.loss == "squared"
    assert (fit.feature_names, fit.rows) == (["size", "size^2", "sqrt(size)", "city=Oslo"], 12)


def test_other_kinds_of_version_1_open():
    odds = jaxreg.load(Path(__file__).with_name("version-1-logistic.json"))
    assert_allclose(odds.predict([0, 1]), np.log([1 / 3, 3]), rtol=1e-7)  # One in four is a 1, then three.
    assert_allclose(odds.predict([0, 1], response=True), [0.25, 0.75], rtol=1e-7)
    curve = jaxreg.load(
        Path(__file__).with_name("version-1-model.json"),
        model=lambda p, X: p["height"] * jnp.exp(-p["rate"] * X[:, 0]),
    )
    assert_allclose(curve.predict([0, 2]), [3, 3 / np.e], rtol=1e-9)
    assert curve.score([0, 2], [3, 3 / np.e]) == pytest.approx(1)


def test_version_2_opens():
    fit = jaxreg.load(Path(__file__).with_name("version-2.json"))
    rows = pd.DataFrame({"size": ["4 m2"], "city": ["Oslo"]})
    assert fit.feature_names == ["size", "log(size)", "city=Oslo"]
    assert_allclose(fit.predict(rows), fit.bias + fit.weights @ [4, np.log(4), 1])
    assert_allclose(fit.summary().stderr, [0.33843588, 0.11110834, 0.53231285, 0.25216857])
    rates = jaxreg.load(Path(__file__).with_name("version-2-poisson.json"))
    assert_allclose(rates.predict([0, 1], response=True), [2, 6])  # the means of 1, 3 and of 5, 7


@pytest.mark.parametrize("name", ["version-1", "version-2", "version-2-poisson"])
def test_older_versions_say_that_they_have_no_intervals(name, path):
    jaxreg.load(Path(__file__).with_name(f"{name}.json")).save(path)
    for fit in (jaxreg.load(Path(__file__).with_name(f"{name}.json")), jaxreg.load(path)):
        assert not fit.has_intervals and fit.feature_names[0] in repr(fit)
        with pytest.raises(jaxreg.InputError, match="Solve again"):
            fit.intervals([[1, 1]])


@allow_warnings
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("options", [{}, {"cov_type": "HC3"}, {"cluster": np.arange(120) % 4}])
def test_a_loaded_model_keeps_its_inference(options, intercept, path):
    X, y = table()
    X = np.column_stack([X + 2000 * intercept, X[:, 3]])
    fit = jaxreg.solve(X, y, degree=2, intercept=intercept, **options)
    fit.save(path)
    loaded = jaxreg.load(path)
    assert_allclose(loaded.intervals(X), fit.intervals(X), rtol=1e-10)
    assert_allclose(loaded.diagnostics(X, y), fit.diagnostics(X, y), rtol=1e-10)
    assert_allclose(loaded.covariance.diagonal(), fit.stderr**2, rtol=1e-9)
    assert loaded.test(["x1^2", "x1*x2"]).p == pytest.approx(fit.test(["x1^2", "x1*x2"]).p)


def test_a_covariance_takes_half_a_square_and_may_be_left_out(path):
    X, y = table(400, 200)
    fit = jaxreg.solve(X, y)
    fit.save(path)
    whole = path.stat().st_size
    fit.save(path, covariance=False)
    assert whole - path.stat().st_size < 5.5 * 200**2
    with pytest.raises(jaxreg.InputError, match="no covariance"):
        jaxreg.load(path).intervals(X)


class Curve(NamedTuple):
    height: float
    rate: float


def by_key(params, X):
    return params["a"][0] * jnp.tanh(X @ params["w"]) + params["a"][1]


def by_field(params, X):
    return params.height * jnp.tanh(params.rate * X[:, 0])


def test_a_users_model_needs_its_function_again(path):
    X, y = table()
    fit = jaxreg.fit(
        X, y, model=by_key, init={"a": (1, 0), "w": np.ones(4)}, scale="whiten", learning_rate=0.01, steps=9
    )
    fit.save(path)
    with pytest.raises(ValueError, match="model="):
        jaxreg.load(path)
    assert_array_equal(jaxreg.load(path, model=by_key).predict(X), fit.predict(X))

    fit = jaxreg.fit(X, y, model=by_field, init=Curve(1, 1), learning_rate=0.01, steps=9)
    fit.save(path)
    with pytest.raises(ValueError, match="init="):
        jaxreg.load(path, model=by_field)
    assert jaxreg.load(path, model=by_field, init=Curve(0, 0)).params == fit.params


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: "[1]", "not a jaxreg model"),
        (lambda text: text.replace('"rows": 120', '"rows": 121'), "checksum"),
        (lambda text: text.replace('"version": 3', '"version": 4'), "newer jaxreg"),
    ],
)
def test_a_bad_file_is_named(damage, message, path):
    jaxreg.solve(*table()).save(path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(ValueError, match=message):
        jaxreg.load(path)


def test_a_save_killed_midway_leaves_the_old_file_whole(path):
    jaxreg.solve(*table()).save(path)
    before = path.read_bytes()
    program = """
import os, sys, jaxreg
os.fsync = lambda _: os._exit(9)
jaxreg.solve([1, 2], [3, 4]).save(sys.argv[1])
"""
    assert run_python("-c", program, path).returncode == 9
    assert path.read_bytes() == before


def test_a_model_is_never_saved_over_its_data(tmp_path):
    data, link = shutil.copy(HOUSING, tmp_path), tmp_path / "link.json"
    link.symlink_to(data)
    with pytest.raises(ValueError, match="is an input"):
        jaxreg.solve(tmp_path / "*.csv").save(link)
    assert Path(data).read_bytes() == HOUSING.read_bytes()
