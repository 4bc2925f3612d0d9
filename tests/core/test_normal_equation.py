"""Values and derivatives of the normal equation, against a pseudo-inverse and its finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import jaxreg
from jaxreg import core
from tests.oracles import allow_warnings, least_squares, table

RNG = np.random.default_rng(0)
BASE = RNG.normal(size=(9, 3))
# Free numbers, and the columns made from them. Changing those keeps the rank.
DESIGNS = {
    "plain": (BASE, lambda A, xp: A),
    "factorial": (np.array([[1.0, 1], [1, -1], [-1, 1], [-1, -1]]), lambda A, xp: A),
    "twin": (BASE, lambda A, xp: xp.column_stack([A, A[:, 0]])),
    "multiple": (BASE, lambda A, xp: xp.column_stack([A, 3 * A[:, 0] - A[:, 1]])),
    "zero": (BASE, lambda A, xp: xp.column_stack([A, 0 * A[:, 0]])),
    "constant": (BASE, lambda A, xp: xp.column_stack([A, 0 * A[:, 0] + 14.62])),
    "wide": (RNG.normal(size=(4, 7)), lambda A, xp: A),
}


def oracle(X, y, weight, l2):
    means, mean_y = weight @ X / weight.sum(), weight @ y / weight.sum()
    centred = X - means
    hessian = (centred.T * weight) @ centred + np.diag(l2 * np.ones(X.shape[1]))
    weights = np.linalg.pinv(hessian, 1e-11) @ (centred.T * weight) @ (y - mean_y)
    return np.concatenate([[mean_y - means @ weights], weights])


def ours(X, y, weight, l2):
    return core.normal_equation(core.summarise(X, y, weight), l2)


@pytest.mark.parametrize("is_penalised", [False, True])
@pytest.mark.parametrize("name", DESIGNS)
def test_derivatives_in_both_modes_and_at_second_order(name, is_penalised, x64):
    (A, columns), rng = DESIGNS[name], np.random.default_rng(1)
    y = rng.normal(size=(len(A), 2)) * [1, name != "factorial"]
    l2 = is_penalised * rng.uniform(0.5, 2, columns(A, np).shape[1])
    point = (A, y, np.ones(len(A)), l2)

    def along(solver, xp, direction):
        def function(t):
            A, *rest = (
                at + t[part] * step for part, (at, step) in enumerate(zip(point, direction, strict=True))
            )
            return solver(columns(A, xp), *rest)

        return function

    direction = [rng.normal(size=part.shape) * 0.3 for part in point[:3]] + [l2 * 0.3]
    wanted, found, zero, h = along(oracle, np, direction), along(ours, jnp, direction), np.zeros(4), 1e-3

    def differences(function):
        def derivative(t):
            steps = h * np.eye(4)
            rule = [
                8 * (function(t + e) - function(t - e)) - function(t + 2 * e) + function(t - 2 * e)
                for e in steps
            ]
            return np.stack(rule, axis=-1) / (12 * h)

        return derivative

    modes = (found, jax.jacfwd(found), jax.jacrev(found), jax.hessian(found), jax.jacrev(jax.jacrev(found)))
    value, forward, reverse, *seconds = jax.jit(lambda t: [mode(t) for mode in modes])(zero)
    assert_allclose(value, wanted(zero), atol=1e-12)
    assert_allclose([forward, reverse], [differences(wanted)(zero)] * 2, atol=1e-8)
    assert_allclose(seconds, [differences(differences(wanted))(zero)] * 2, atol=1e-6)


def test_a_weight_of_zero_and_a_penalty_of_zero_have_derivatives(x64):
    (X, y), weight = table(12, 3), np.arange(12.0) % 3
    by_weight, by_l2 = jax.jacrev(ours, argnums=(2, 3))(X, y, weight, 0.0)
    nudged = weight + 1e-7 * np.eye(12)[0]
    assert_allclose(by_weight[:, 0], (oracle(X, y, nudged, 0) - oracle(X, y, weight, 0)) / 1e-7, rtol=1e-4)
    assert_allclose(by_l2, (oracle(X, y, weight, 1e-7) - oracle(X, y, weight, 0)) / 1e-7, rtol=1e-4)


@given(seed=st.integers(0, 999), shape=st.sampled_from([(40, 3), (5, 8)]), l2=st.floats(0.01, 100))
def test_weights_and_several_targets_equal_scikit_learn(seed, shape, l2):
    rng, (X, y) = np.random.default_rng(seed), table(*shape, seed=seed)
    Y, weight = np.column_stack([y, np.cos(y)]), rng.uniform(0.1, 3, len(y))
    peer = Ridge(l2).fit(X, Y, weight)
    with jax.enable_x64(True):
        theta = ours(X, Y, weight, l2)
        assert_allclose(theta, np.vstack([peer.intercept_, peer.coef_.T]), atol=1e-9)
        assert_allclose(core.predict(theta, X), peer.predict(X), atol=1e-9)
        assert_allclose(jax.grad(core.cost)(theta, X, Y, weight, l2), 0, atol=1e-9)


def test_a_penalty_for_each_feature(x64):
    (X, y), l2, theta = table(), np.array([0, 1, 10, 100.0]), np.arange(5.0)
    errors = X @ theta[1:] - y
    assert core.cost(theta, X, y, l2=l2) == pytest.approx((errors @ errors + l2 @ theta[1:] ** 2) / 240)
    assert_allclose(jax.grad(core.cost)(theta, X, y, l2=l2), core.gradient(theta, X, y, l2=l2))
    assert_allclose(core.normal_equation(core.summarise(X, y), l2), oracle(X, y, np.ones(120), l2))
    for call in (lambda: core.cost(theta, X, y, l2=l2[:3]), lambda: ours(X, y, None, np.ones(5))):
        with pytest.raises(ValueError, match="one for each of 4 features"):
            call()


def test_the_cost_and_curvature_of_merged_summaries_have_the_rows_derivatives(x64):
    (X, y), theta = table(30), np.arange(5.0)

    def merged(X, y, weight):
        return core.merge([core.summarise(X[rows], y[rows], weight[rows]) for rows in np.s_[:2, 2:11, 11:]])

    def by_summary(*data):
        return core.summary_cost(theta, merged(*data)) + core.curvature(merged(*data))[1]

    def by_rows(X, y, weight):
        A = jnp.column_stack([jnp.ones(30), X])
        return (
            core.cost(theta, X, y, weight)
            + jnp.linalg.eigvalsh(A.T @ (weight[:, None] * A) / weight.sum())[-1]
        )

    found, wanted = (jax.jit(jax.value_and_grad(f, (0, 1, 2)))(X, y, abs(y)) for f in (by_summary, by_rows))
    jax.tree.map(lambda *pair: assert_allclose(*pair, atol=1e-10), found, wanted)


def test_float32_far_from_zero_under_vmap():
    X, y = table(200)
    X, weights = (X + 2000).astype("float32"), np.random.default_rng(0).poisson(1, (8, 200)).astype("float32")
    function = jax.value_and_grad(lambda l2, weight: ours(X, y.astype("float32"), weight, l2)[1])
    slopes, by_l2 = jax.jit(jax.vmap(function, (None, 0)))(5.0, weights)
    above, at, below = (
        np.array([oracle(X.astype(float), y, weight.astype(float), l2)[1] for weight in weights])
        for l2 in (5.001, 5, 4.999)
    )
    assert slopes.dtype == by_l2.dtype == "float32"
    assert_allclose(slopes, at, rtol=1e-4)
    assert_allclose(by_l2, (above - below) / 0.002, rtol=1e-3)


def test_tiny_and_huge_columns_beside_twins(x64):
    (X, y), sizes = table(columns=2), np.array([1e-8, 1e8])
    _, tiny, huge = least_squares(X, y) / [1, *sizes]
    theta = ours((X * sizes)[:, [0, 1, 1]], y, None, 0.0)
    assert_allclose(theta[1:], [tiny, huge / 2, huge / 2], rtol=1e-9)


@allow_warnings
@pytest.mark.parametrize("name", DESIGNS)
def test_the_core_and_the_product_agree(name, x64):
    A, columns = DESIGNS[name]
    X, y = columns(A, np), np.cos(np.arange(len(A)))
    fit = jaxreg.solve(X, y, scale="none")
    assert_allclose(ours(X, y, None, 0.0), [fit.bias, *fit.weights], atol=1e-12)


@pytest.mark.parametrize("option", ["l2", "learning_rate", "init", "loss"])
def test_the_host_functions_refuse_to_be_differentiated(option):
    def cost(value):
        options = {option: (lambda z, y: value * (z - y) ** 2) if option == "loss" else value}
        return jaxreg.fit(*table(), **options).cost

    with pytest.raises(ValueError, match=r"use jaxreg\.core"):
        jax.grad(cost)(1.0)
    with pytest.raises(ValueError, match=r"use jaxreg\.core"):
        jax.grad(lambda l2: jaxreg.solve(*table(), l2=l2).cost)(1.0)
