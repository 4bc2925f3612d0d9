from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jaxreg
from jaxreg import core
from jaxreg.core.objective import Objective
from jaxreg.core.objectives.on_device import DeviceRows, OnDevice
from jaxreg.core.objectives.quadratic import Quadratic
from tests.oracles import least_squares, scaled, table, textbook, with_ones


@given(seed=st.integers(0, 999), l2=st.floats(0, 100), weighted=st.booleans(), intercept=st.booleans())
def test_autodiff_equals_the_closed_form(seed, l2, weighted, intercept):
    rng = np.random.default_rng(seed)
    (X, y), theta = table(seed=seed), rng.normal(size=4 + intercept)
    weight = rng.uniform(0, 3, len(y)) if weighted else None
    with jax.enable_x64(True):
        autodiff = jax.grad(core.cost)(theta, X, y, weight, l2, intercept=intercept)
        assert_allclose(autodiff, core.gradient(theta, X, y, weight, l2, intercept=intercept), rtol=1e-10)


def test_finite_differences_confirm_both():
    X, y = table()
    jaxreg.assert_gradient(core.cost, np.arange(5.0), core.gradient, args=(X, y, np.abs(y), 3.0))


def test_a_penalty_has_gradient_zero_at_zero_weights(x64):
    X, y = table()
    assert_allclose(jax.grad(core.cost)(np.zeros(5), X, y, l2=10.0), -with_ones(X).T @ y / len(y))


def test_a_column_vector_does_not_broadcast():
    X, y = table()
    with pytest.raises(ValueError, match="shape"):
        core.cost(np.zeros(5), X, y[:, None])


def test_the_summary_gives_the_cost_curvature_and_answer_of_the_rows(x64):
    X, y = table()
    summary, theta = jax.jit(core.summarise)(X, y), np.arange(5.0)
    assert_allclose(core.summary_cost(theta, summary), np.mean((with_ones(X) @ theta - y) ** 2) / 2)
    assert_allclose(jax.grad(core.summary_cost)(theta, summary), core.gradient(theta, X, y))
    assert_allclose(
        core.curvature(summary), np.linalg.eigvalsh(with_ones(X).T @ with_ones(X) / len(y))[[0, -1]]
    )
    assert_allclose(core.normal_equation(summary), least_squares(X, y))


def test_the_quadratic_cost_has_its_closed_form(x64):
    rng = np.random.default_rng(0)
    axes, (singular, target), theta = (
        np.linalg.qr(rng.normal(size=(5, 3)))[0],
        rng.normal(size=(2, 3)),
        rng.normal(size=5),
    )
    grad = jax.grad(lambda at: Quadratic(axes, singular, target, 1.0, 0.3, 0.0).cost(at)[0])(theta)
    along = theta @ axes
    assert_allclose(grad, axes @ (singular * (singular * along - target)) + 0.3 * (theta - axes @ along))


def test_the_cost_on_blocks_of_rows_has_its_closed_form(x64):
    (X, y), theta = table(), np.arange(5.0)
    weight = np.abs(y)
    blocks = X.reshape(6, 20, 4).swapaxes(1, 2), y.reshape(6, 20), weight.reshape(6, 20) / weight.sum()
    objective = OnDevice(
        Objective(jaxreg.losses.squared, 2 / weight.sum()), DeviceRows(*map(jnp.asarray, blocks))
    )
    grad = jax.grad(lambda at: objective.cost(at)[0])(theta)
    assert_allclose(grad, core.gradient(theta, X, y, weight, 2.0))


def run(Z, y, rate):
    return core.descend(partial(core.cost, X=Z, y=y), optax.sgd(rate), jnp.zeros(5), 30)


def test_descend_runs_under_jit_and_vmap(x64):
    (X, y), rates = table(), np.array([0.01, 0.3])
    thetas, histories = jax.jit(jax.vmap(partial(run, scaled(X), y)))(rates)
    for rate, theta, history in zip(rates, thetas, histories, strict=True):
        wanted_theta, wanted_history = textbook(scaled(X), y, rate, 30)
        assert_allclose(theta, wanted_theta, rtol=1e-10)
        assert_allclose(history, wanted_history, rtol=1e-10)


def test_a_run_can_be_differentiated_by_its_rate(x64):
    X, y = table()
    above, below = (textbook(scaled(X), y, 0.05 + step, 30)[1][-1] for step in (1e-6, -1e-6))
    assert_allclose(
        jax.grad(lambda rate: run(scaled(X), y, rate)[1][-1])(0.05), (above - below) / 2e-6, rtol=1e-6
    )


def test_the_core_works_in_float32():
    X, y = table()
    theta, history = run(scaled(X), y, 0.1)
    assert theta.dtype == history.dtype == "float32"
    assert_allclose(history, textbook(scaled(X), y, 0.1, 30)[1], rtol=1e-4)
