"""Kinds of function beyond the hard cases: each passes as it is, and fails with a 1% fault."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.lax import stop_gradient

from jaxreg.gradcheck import check_gradient
from tests.gradcheck.cases import (
    X32,
    W,
    X,
    cost,
    one_percent,
    optimum,
    regression,
    total,
    with_jvp,
    with_vjp,
    y32,
)

RNG = np.random.default_rng(0)
LAYERS = [RNG.normal(size=(3, 5)), np.zeros((1, 5)), RNG.normal(size=5)]
WIDE_LAYERS = [RNG.normal(size=(3, 300)), RNG.normal(size=(1, 300)), RNG.normal(size=300) / 17]


def network(activation, dtype=jnp.float64):
    def loss(layers):
        first, bias, last = (layer.astype(dtype) for layer in layers)
        return jnp.mean((activation(X32.astype(dtype) @ first + bias) @ last - y32.astype(dtype)) ** 2)

    return loss


def recurrence(w):
    return jax.lax.scan(lambda c, x: (jnp.tanh(c * w[0] + x * w[1]), None), jnp.float32(0), X32[:9, 0])[0]


def newton_root(a):
    return jax.lax.while_loop(lambda x: abs(x * x - a) > 1e-14, lambda x: (x + a / x) / 2, a)


def guarded_square(x):
    if x < 0:
        raise ValueError("x must not be negative")
    return x**2 + x


FUNCTIONS = {
    "raises outside its domain": (guarded_square, 0.0),
    "ReLU network": (network(jax.nn.relu), LAYERS),
    "wide ReLU network in float32": (network(jax.nn.relu, jnp.float32), WIDE_LAYERS),
    "tanh network in bfloat16": (network(jnp.tanh, jnp.bfloat16), LAYERS),
    "Python control flow": (lambda w: sum(v**2 if v > 0 else -(v**3) for v in w), W),
    "a rule with Python control flow": (with_vjp(jnp.abs, lambda w: 1.0 if w > 0 else -1.0), 0.5),
    "while_loop": (newton_root, 2.0),
    "scan with a float32 carry": (recurrence, W.astype(np.float32)),
    "zeros of natural size 1e-12": (total(lambda w: jnp.exp(1e12 * w)), np.zeros(2)),
    "zeros of natural size 1e12": (total(lambda w: jnp.exp(1e-12 * w)), np.zeros(2)),
    "near a domain edge": (total(jnp.arccos), np.array([1 - 1e-7])),
    "on a domain edge": (total(lambda w: w**1.5 + w), np.array([0.0, 1.0])),
    "noise": (lambda w: jnp.sum(jnp.sin(w)) + 1e-9 * stop_gradient(jnp.sin(1e15 * jnp.sum(w))), W),
    "cancellation inside": (lambda w: jnp.mean((X @ w + 1.7e9 - (y32 + np.float64(1.7e9))) ** 2) + w @ w, W),
    "complex leaves": (total(lambda z: abs(z - 1j) ** 3), np.array([1 + 2j, -0.5j])),
    "2,000 sizes from 1e-9 to 1e9": (total(jnp.log), 10 ** RNG.uniform(-9, 9, 2000)),
}


@pytest.mark.parametrize(("fun", "params"), FUNCTIONS.values(), ids=FUNCTIONS)
def test_autodiff_alone_is_judged_rightly(fun, params):
    def faulty(p):
        return fun(jax.tree.map(lambda v: v + 0.01 * (v - stop_gradient(v)), p))

    report = check_gradient(fun, params)
    assert report.ok, report
    report = check_gradient(faulty, params)
    assert (report.verdict, report.culprit) == ("wrong", "autodiff"), report


@pytest.mark.parametrize(
    ("fun", "params", "grad"),
    [
        (lambda w: 1e20 + jnp.sum(jnp.sin(w)), W, np.cos),
        (lambda w: 1e17 + jnp.sum(jnp.sin(w) + w**2), W, None),
        (lambda w: jnp.sum(w) + stop_gradient(jnp.sin(1e18 * jnp.sum(w))) * 1e42, W, None),
        (total(jnp.sqrt), np.array([0.0, 1.0]), None),
        (total(jnp.sign), np.zeros(2), np.zeros_like),
    ],
    ids=["lost in rounding", "partly lost in rounding", "all noise", "infinite slope", "jump"],
)
def test_what_cannot_be_told_is_inconclusive(fun, params, grad):
    report = check_gradient(fun, params, grad)
    assert (report.verdict, report.ok, report.culprit) == ("inconclusive", False, None), report


def test_a_staircase_has_slope_zero_so_a_straight_through_estimator_is_wrong():
    assert check_gradient(total(jnp.floor), W).ok
    assert check_gradient(total(lambda w: w + stop_gradient(jnp.floor(w) - w)), W).culprit == "autodiff"


def test_a_tie_in_max_takes_a_subgradient_and_no_more():
    assert "kink" in check_gradient(jnp.max, np.ones(2), lambda w: np.array([0.9, 0.1])).hint
    assert check_gradient(jnp.max, np.ones(2), lambda w: np.array([1.1, 0.0])).location == "[0]"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("at_optimum", [False, True])
def test_rounding_of_a_closed_form_whose_terms_cancel_is_no_alarm(dtype, at_optimum):
    X, y = (column - column.mean(axis=0) for column in regression(5000, 4, dtype))

    def from_moments(p):
        w = (X.T @ X @ p["w"] + X.sum(axis=0) * p["b"] - X.T @ y) / len(y)
        return {"w": w, "b": X.mean(axis=0) @ p["w"] + p["b"] - y.mean()}

    params = optimum(X.astype(float), y.astype(float)) if at_optimum else {"w": np.zeros(4), "b": 0.0}
    report = check_gradient(cost(X, y), params, from_moments)
    assert report.ok, report


def test_one_fault_in_a_million_coordinates_of_autodiff_is_located():
    w = np.random.default_rng(1).normal(size=1_000_000)
    fault = one_percent(len(w), 617_283)
    report = check_gradient(with_vjp(total(jnp.square), lambda w: 2 * w * fault), w)
    assert (report.culprit, report.location) == ("autodiff", "[617283]")
    assert "of 1,000,000 coordinates" in report.coverage and "random directions" in report.coverage


def test_thousands_of_kinks_do_not_hide_a_fault():
    w = np.where(np.arange(5000) % 2, np.linspace(1, 2, 5000), 0.0)
    assert check_gradient(total(jnp.abs), w, np.sign).ok
    faulty = check_gradient(total(jnp.abs), w, lambda w: np.sign(w) * one_percent(5000, 4321))
    assert faulty.location == "[4321]"


def test_second_order_finds_a_rule_that_is_right_only_once():
    frozen_slope = total(with_jvp(jnp.sin, lambda w: stop_gradient(jnp.cos(w))))
    assert check_gradient(frozen_slope, W).ok
    report = check_gradient(frozen_slope, W, order=2)
    assert report.culprit == "autodiff" and "Hessian" in report.hint
    report = check_gradient(with_vjp(total(jnp.sin), jnp.cos), W, order=2)
    assert report.ok and "Hessian" in report.coverage
