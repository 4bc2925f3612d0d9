"""A user's own model: its optimum, its standard errors, and the truth where there is none."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit, least_squares

import jaxreg
from jaxreg import FitWarning
from scripts.nist_nonlinear import digits, model_of
from tests.oracles import allow_warnings, table, with_ones


@pytest.mark.parametrize("number", range(27))
def test_nist_from_both_starts_and_in_other_units(number, reference):
    name, problem = list(json.loads((reference / "nist-nonlinear/certified.json").read_text()).items())[
        number
    ]
    count = len(problem["params"])
    for units in (np.ones(count), 10 ** np.random.default_rng(number).uniform(-9, 9, count)):
        for start in problem["starts"]:
            fit = jaxreg.solve(
                problem["X"], problem["y"], model=model_of(problem["model"], units=units), init=start / units
            )
            assert fit.status == "converged" and digits(fit.params * units, problem["params"]) >= 9, name
            assert name == "Lanczos1" or digits(fit.stderr * units, problem["stderr"]) >= 4, name


def decay(params, X):
    return params["height"] * jnp.exp(-params["rate"] * X[:, 0]) + params["floor"]


X = np.linspace(0, 4, 100)
Y = 2.5 * np.exp(-1.3 * X) + 0.5 + 0.05 * np.random.default_rng(0).normal(size=100)
START = {"height": 1, "rate": 1, "floor": 0}


@pytest.mark.parametrize("copies", [1, 1500])
def test_weighted_standard_errors_equal_scipys(copies):
    x, y = np.tile(X, copies), np.tile(Y, copies)
    params, covariance = curve_fit(lambda x, f, h, r: h * np.exp(-r * x) + f, x, y, sigma=1 + x, ftol=1e-14)
    table = jaxreg.solve(x, y, model=decay, init=START, sample_weight=(1 + x) ** -2).summary()
    assert table.index.tolist() == ["floor", "height", "rate"]
    assert_allclose(table[["coef", "stderr"]].T, [params, covariance.diagonal() ** 0.5], rtol=1e-6)


def test_a_robust_loss_and_a_penalty():
    y = Y + 3 * (np.arange(100) % 11 == 0)
    fit = jaxreg.solve(X, y, model=decay, init=START, loss="huber:0.1")
    peer = least_squares(
        lambda p: p[1] * np.exp(-p[2] * X) + p[0] - y, [0, 1, 1], loss="huber", f_scale=0.1, ftol=1e-15
    )
    assert (fit.status, fit.cost) == ("converged", pytest.approx(peer.cost / 100, rel=1e-9))
    fit = jaxreg.solve(X, Y, model=decay, init=START, l2=4)
    peer = least_squares(
        lambda p: np.append(p[1] * np.exp(-p[2] * X) + p[0] - Y, 2 * p), [0, 1, 1], ftol=1e-15
    )
    assert (fit.status, fit.cost) == ("converged", pytest.approx(peer.cost / 100, rel=1e-9))


@pytest.mark.parametrize("estimate", [jaxreg.fit, jaxreg.solve])
def test_tiny_parameters_beside_a_plateau(estimate):
    x = np.linspace(0, 10, 50)
    fit = estimate(
        x,
        2e-11 * np.exp(2.5e-10 * x / 3e-10),
        model=lambda p, X: p[0] * jnp.exp(p[1] * X[:, 0] / 3e-10),
        init=np.array([1e-9, 3e-10]),
    )
    assert fit.status == "converged"
    assert_allclose(fit.params, [2e-11, 2.5e-10], rtol=1e-9)


@pytest.mark.parametrize("options", [{}, {"optimizer": optax.lbfgs}, {"learning_rate": 0.5}])
def test_a_plateau_is_stalled(options):
    with pytest.warns(FitWarning, match="stalled.*'height', 'rate'.*plateau.*init"):
        assert jaxreg.fit(X + 1, Y, model=decay, init=START | {"rate": 1e4}, **options).status == "stalled"


def test_a_descent_that_settles_at_the_optimum_has_converged():
    fit = jaxreg.fit(X, Y, model=decay, init=START, learning_rate=0.5, momentum=0.9)
    assert (fit.status, fit.cost) == (
        "converged",
        pytest.approx(jaxreg.solve(X, Y, model=decay, init=START).cost, rel=1e-9),
    )


def test_a_stop_gradient_in_the_model_is_found_out():
    def model(params, X):
        return decay(params, X) + 0.5 * jax.lax.stop_gradient(params["rate"]) * X[:, 0]

    with pytest.warns(FitWarning, match="(?s)stalled.*check_gradient finds.*rate"):
        jaxreg.fit(X, Y, model=model, init=START)


def test_a_model_too_large_for_a_jacobian():
    X, y = table(2000, 600)
    X = (X - X.mean(axis=0)) * np.geomspace(1e-4, 1e4, 600)
    fit = jaxreg.solve(X, y, model=lambda p, X: X @ p[1:] + p[0], init=np.zeros(601))
    assert fit.status == "converged" and "Jacobian" in fit.inference_note
    assert_allclose(fit.predict(X), with_ones(X) @ np.linalg.lstsq(with_ones(X), y)[0], atol=1e-5)


def test_a_penalty_does_not_make_an_optimum_of_a_saddle():
    options = {"model": lambda p, X: p[0] * p[1] * X[:, 0], "l2": 1e-3}
    with pytest.warns(FitWarning, match="stalled.*saddle"):
        jaxreg.fit(X, Y, init=np.zeros(2), **options)
    fit = jaxreg.fit(X, Y, init=np.array([1, 2]), **options)
    assert (fit.status, fit.params.prod()) == ("converged", pytest.approx((X @ Y - 1e-3) / (X @ X)))


@allow_warnings
def test_a_small_network_with_kinks_fits_down_to_about_the_noise_from_most_starts():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    y = np.sin(2 * X[:, 0]) + 0.1 * rng.normal(size=400)

    def network(p, X):
        return jax.nn.relu(X @ p["W"] + p["c"][None]) @ p["v"] + p["b"]

    def start(rng):
        return {"W": rng.normal(size=(3, 16)), "c": np.zeros(16), "v": 0.1 * rng.normal(size=16), "b": 0}

    fits = [jaxreg.fit(X, y, model=network, init=start(np.random.default_rng(seed))) for seed in (1, 2, 3)]
    assert np.median([fit.r2 for fit in fits]) > 0.95  # The noise allows 0.98, and there are local optima.


@pytest.mark.parametrize("init", [{}, np.zeros(0), {"unused": np.zeros((0, 3))}])
def test_a_model_with_no_parameters_is_refused(init):
    with pytest.raises(jaxreg.InputError, match="init must be"):
        jaxreg.solve(np.arange(5.0), np.arange(5.0), model=lambda _, X: X[:, 0], init=init)
