"""Descent with l1, against the textbook's loop and the exact optimum."""

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import jaxreg
from jaxreg import InputError
from tests.oracles import allow_warnings, scaled, table, with_ones

X, Y = table(120, 8)
LABELS = 1.0 * (Y - np.median(Y) > 3 * np.cos(np.arange(120)))
LOSSES = {
    "squared": (Y, lambda z: (z - Y) ** 2 / 2, lambda z: z - Y, 0.8),
    "logistic": (LABELS, lambda z: np.logaddexp(0, z) - LABELS * z, lambda z: expit(z) - LABELS, 0.05),
}


def ista(loss, scale, rates, l1, l2):
    _, losses, slopes, _ = LOSSES[loss]
    A, theta, is_weight, history = with_ones(scaled(X, scale)), np.zeros(9), np.arange(9) > 0, []
    for rate in [*rates, 0]:
        w = theta * is_weight
        history.append(losses(A @ theta).mean() + l2 * w @ w / 240 + l1 * abs(w).sum())
        moved = theta - rate * (slopes(A @ theta) @ A + l2 * w) / 120
        theta = np.sign(moved) * np.maximum(abs(moved) - rate * l1 * is_weight, 0)
    return theta, history


@pytest.mark.parametrize(("loss", "scale"), [("squared", "none"), ("logistic", "zscore")])
def test_each_trial_of_a_sweep_is_the_textbooks_iteration(loss, scale):
    y, *_, l1 = LOSSES[loss]
    options = {"loss": loss, "scale": scale, "l2": 5}
    sweep = jaxreg.sweep(X, y, l1=[0, l1, 2 * l1], learning_rate=[0.003, 0.01], steps=40, **options)
    for fit in sweep:
        theta, history = ista(loss, scale, [fit.learning_rate] * 40, fit.l1, 5)
        assert_allclose(fit.theta, theta, atol=1e-12)
        assert_array_equal(fit.weights == 0, theta[1:] == 0)
        assert_allclose(fit.history, history)
        assert_allclose(fit.gap, fit.cost - jaxreg.solve(X, y, l1=fit.l1, **options).cost)
        assert_allclose(fit.r2, fit.score(X, y))


def test_a_schedule_shrinks_by_each_steps_rate_and_sgd_may_come_built():
    schedule = optax.exponential_decay(0.25, 1, 0.5)
    fit = jaxreg.fit(X, Y, l1=0.8, learning_rate=schedule, steps=6)
    assert_allclose(fit.theta, ista("squared", "zscore", 0.25 * 0.5 ** np.arange(6), 0.8, 0)[0], rtol=1e-6)
    fit = jaxreg.fit(X, Y, l1=0.8, optimizer=optax.sgd(0.1), steps=6)
    assert_allclose(fit.theta, ista("squared", "zscore", [0.1] * 6, 0.8, 0)[0])


@pytest.mark.parametrize("pace", [{"learning_rate": 0.2}, {"optimizer": "sgd"}, {"epsilon": 1e-14}], ids=str)
@pytest.mark.parametrize("loss", LOSSES)
def test_it_converges_to_the_zeros_of_solve(loss, pace):
    y, *_, l1 = LOSSES[loss]
    fit, exact = jaxreg.fit(X, y, loss=loss, l1=l1, **pace), jaxreg.solve(X, y, loss=loss, l1=l1)
    assert fit.status == "converged" and fit.steps > 10 and 0 < np.count_nonzero(fit.weights) < 8
    assert_array_equal(fit.weights == 0, exact.weights == 0)
    assert_allclose(fit.predict(X), exact.predict(X), atol=1e-4)


@allow_warnings
def test_more_columns_than_rows_and_powers():
    for data, options in (table(15, 40), {"l2": 3}), (table(60, 2), {"degree": 3, "intercept": False}):
        fit, exact = (
            jaxreg.fit(*data, l1=0.3, optimizer="sgd", **options),
            jaxreg.solve(*data, l1=0.3, **options),
        )
        assert fit.status == "converged"
        assert_array_equal(fit.weights == 0, exact.weights == 0)
        assert_allclose(fit.weights, exact.weights, atol=1e-3)


def test_a_loss_that_is_not_convex_is_put_to_the_optimality_conditions():
    def cauchy(z, y):
        return 25 * jnp.log1p((z - y) ** 2 / 50)

    fit = jaxreg.fit(X, Y, loss=cauchy, l1=0.8, learning_rate=0.3)
    assert fit.status == "converged" and np.isnan(fit.gap)
    assert_allclose(fit.weights, jaxreg.solve(X, Y, loss=cauchy, l1=0.8).weights, atol=1e-4)
    with pytest.warns(jaxreg.FitWarning, match="stalled"):
        jaxreg.fit(X, Y, loss=cauchy, l1=0.8, learning_rate=1e-18)


def test_minibatches_come_near_and_a_large_rate_diverges():
    fit = jaxreg.fit(X, Y, l1=0.8, batch_size=30, learning_rate=0.02, steps=600)
    assert_allclose(fit.gap, fit.cost - jaxreg.solve(X, Y, l1=0.8).cost)
    assert 0 < fit.gap < 0.01 * fit.cost
    with pytest.warns(jaxreg.FitWarning, match="Diverged"):
        jaxreg.fit(X, Y, l1=0.8, learning_rate=3, steps=20)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimizer": "adam"}, "no such form"),
        ({"optimizer": optax.lbfgs()}, "no such form"),
        ({"optimizer": optax.sgd(0.1, momentum=0.9)}, "no such form"),
        ({"momentum": 0.9}, "no such form"),
        ({"scale": "whiten"}, "z-scored weights"),
        ({"loss": "absolute"}, "smooth loss"),
        ({"model": lambda p, X: p * X[:, 0], "init": 1.0}, "for the linear model"),
    ],
)
def test_what_has_no_proximal_step_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        jaxreg.fit(X, Y, l1=0.1, steps=5, **options)
