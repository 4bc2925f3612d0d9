import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares as robust_least_squares
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import d2_log_loss_score

import jaxreg
from jaxreg.data import memory
from tests.oracles import HOUSING, allow_warnings, least_squares, scaled, table, textbook, with_ones

X, Y = table()


@pytest.mark.parametrize("unit", [1, 1e3, 1e6])
def test_huber_converges_at_the_defaults(unit):
    y = unit * (Y + 30 * (np.arange(120) % 17 == 0))
    fit, A = jaxreg.fit(X, y, loss=optax.huber_loss), with_ones(X)
    peer = robust_least_squares(
        lambda theta: A @ theta - y, [fit.bias, *fit.weights], loss="huber", xtol=1e-15, ftol=1e-15
    )
    assert fit.status == "converged"
    assert fit.cost == pytest.approx(peer.cost / 120, rel=1e-9)
    assert np.abs(A.T @ np.clip(fit.predict(X) - y, -1, 1)).max() < 1e-2


@pytest.mark.filterwarnings("ignore:.C. was deprecated:FutureWarning")
def test_logistic_loss_equals_scikit_learn():
    labels = Y + np.random.default_rng(1).normal(size=120) > np.median(Y)
    fit = jaxreg.fit(X, labels, loss=optax.sigmoid_binary_cross_entropy, l2=2)
    peer = LogisticRegression(C=0.5, tol=1e-12, solver="newton-cholesky").fit(scaled(X), labels)
    assert_allclose(fit.theta, [*peer.intercept_, *peer.coef_[0]], atol=1e-6)
    assert fit.r2 == pytest.approx(d2_log_loss_score(labels, peer.predict_proba(scaled(X))))


@allow_warnings
@pytest.mark.parametrize("l2", [0, 0.5])
def test_ill_conditioned_rows_are_whitened(l2):
    years = np.arange(1990.0, 2021)
    y = np.sin(years / 5)
    fit = jaxreg.fit(years, y, degree=6, loss=optax.l2_loss, l2=l2)
    assert_allclose(fit.predict(years), jaxreg.solve(years, y, degree=6, l2=l2).predict(years), atol=1e-7)


def test_many_blocks_with_weights_and_missing_rows():
    (X, y), weight = table(9001), np.arange(9001) % 3
    X[4, 0] = np.nan
    with pytest.warns(jaxreg.FitWarning, match="Left out 1"):
        fit = jaxreg.fit(X, y, sample_weight=weight, loss=optax.l2_loss, learning_rate=0.1, steps=20, l2=50)
    weight[4] = 0
    assert_allclose(
        fit.history, textbook(scaled(X.repeat(weight, 0)), y.repeat(weight), 0.1, 20, 50)[1], rtol=1e-11
    )


MODELS = {
    "decay": (lambda p, X: p[0] * jnp.exp(-p[1] * X[:, 0]) + p[2], [2.5, 1.3, 0.5], (0, 4)),
    "slow decay": (lambda p, X: p[0] * jnp.exp(-X[:, 0] / (100 * p[1])) + p[2], [4e4, 3, 900], (0, 1000)),
    "saturation": (lambda p, X: p[0] * X[:, 0] / (p[1] + X[:, 0]) + p[2], [200, 40, 3], (1, 500)),
    "power law": (lambda p, X: p[0] * X[:, 0] ** p[1] + p[2], [3000, 0.6, 5e4], (500, 5000)),
    "growth": (lambda p, X: p[0] / (1 + jnp.exp(-p[1] * (X[:, 0] - p[2]))), [10, 0.8, 5], (0, 10)),
    "tiny": (lambda p, X: 1e-8 * (p[0] * jnp.log(X[:, 0] + p[1] ** 2) + p[2]), [3, 2, 0.5], (0, 10)),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_nonlinear_model_recovers_its_parameters(name, x64):
    model, truth, span = MODELS[name]
    x = np.linspace(*span, 100)[:, None]
    y = np.asarray(model(truth, x))
    fit = jaxreg.fit(x, y, model=model, init=np.ones(3))
    assert (fit.status, fit.weights, fit.r2) == ("converged", None, pytest.approx(1))
    assert_allclose(fit.params, truth, rtol=1e-6)
    assert_allclose(fit.predict(x), y, rtol=1e-7)


@pytest.mark.parametrize(
    ("model", "truth", "start"),
    [
        (lambda p, X: p[0] * (1 - jnp.exp(-p[1] * X[:, 0])), [238, 5.5e-4], [500, 1e-4]),
        (lambda p, X: 1e8 * p[0] * X[:, 0] + 1e-8 * p[1] * jnp.sin(X[:, 0]), [1e-8, 3e10], [0, 0]),
    ],
)
def test_parameters_of_very_different_effect_do_not_stall(model, truth, start, x64):
    x = np.linspace(70, 760, 100)[:, None]
    y = np.asarray(model(truth, x)) + np.random.default_rng(0).normal(0, 0.2, 100)
    fit = jaxreg.fit(x, y, model=model, init=np.array(start, float))
    peer = robust_least_squares(lambda p: np.asarray(model(p, x)) - y, truth, x_scale=truth, ftol=1e-14)
    assert (fit.status, fit.cost) == ("converged", pytest.approx(peer.cost / 100, rel=1e-8))
    assert len(fit.history) == fit.steps + 1 and np.isfinite(fit.history).all()


def line(params, X):
    return X @ params["w"] + params["b"]


@allow_warnings
def test_a_users_model_is_scaled_swept_and_validated_like_the_linear_one():
    options = {"scale": "zscore", "learning_rate": [0.01, 0.3], "steps": 30, "cv": 3}
    own = jaxreg.sweep(X, Y, model=line, init={"w": np.zeros(4), "b": 0}, **options)
    linear = jaxreg.sweep(X, Y, **options)
    assert_allclose(own.history, linear.history)
    assert_allclose(own.table.cv_mse, linear.table.cv_mse)
    assert_allclose(own.best.predict(X), linear.best.predict(X))
    assert own.best.max_learning_rate == pytest.approx(linear.best.max_learning_rate, rel=0.02)


@pytest.mark.parametrize("loss", [{}, {"loss": optax.huber_loss}])
def test_minibatches_converge_at_the_defaults(loss):
    fit = jaxreg.fit(X, Y, batch_size=16, **loss)
    assert (fit.status, len(fit.history)) == ("converged", fit.steps + 1)
    assert_allclose(fit.weights, jaxreg.fit(X, Y, **loss).weights, atol=1e-6)


def test_minibatches_follow_the_seed_and_cover_every_row():
    runs = [
        jaxreg.fit(X, Y, batch_size=7, learning_rate=0.003, steps=18 * 400, seed=seed) for seed in (0, 0, 1)
    ]
    assert np.array_equal(runs[0].theta, runs[1].theta) and not np.array_equal(runs[0].theta, runs[2].theta)
    assert_allclose(runs[0].weights, least_squares(X, Y)[1:], atol=0.01)
    assert_allclose(runs[0].history[[0, -1]], [np.mean(Y**2) / 2, np.mean((runs[0].predict(X) - Y) ** 2) / 2])


def test_minibatches_with_uneven_weights_are_stable():
    weight = np.where(np.arange(120) % 40 == 0, 1000, 1.0)
    fit = jaxreg.fit(X, Y, batch_size=8, steps=3000, sample_weight=weight)
    assert fit.status == "max_steps" and fit.cost < fit.history[0] / 5


def test_a_loss_with_no_floor_is_unbounded():
    with pytest.warns(jaxreg.FitWarning, match="no optimum"):
        jaxreg.fit(X, Y, loss=lambda prediction, y: 1 - prediction * y)


def test_a_tiny_rate_is_not_taken_for_convergence():
    with pytest.warns(jaxreg.FitWarning, match="Not converged"):
        jaxreg.fit(X, Y, loss=optax.huber_loss, learning_rate=1e-18, max_steps=50)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": lambda p, X: X[:, :2] * p, "init": 1.0}, "model must return one number for each row"),
        (
            {"loss": lambda prediction, y: jnp.mean(prediction - y)},
            "loss must return one number for each row",
        ),
        ({"model": lambda p, X: jnp.log(p) * X[:, 0], "init": -1.0}, "not finite at the start"),
        ({"loss": optax.sigmoid_binary_cross_entropy}, "labels from 0 to 1"),
        ({"model": line, "init": {"w": "zero"}}, "init must be"),
    ],
)
def test_a_bad_model_or_loss_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        jaxreg.fit(X, Y, **options)


def test_rows_that_will_not_fit_in_memory_are_refused(monkeypatch):
    monkeypatch.setattr(memory, "memory_bytes", lambda: 10_000)
    with pytest.raises(ValueError, match="rows in memory"):
        jaxreg.fit(HOUSING, loss=optax.huber_loss, learning_rate=0.1)
    assert jaxreg.fit(HOUSING, loss=optax.huber_loss).rows == 500
    assert jaxreg.sweep(HOUSING, l2=[1, 2], cv=3).best.rows == 500
