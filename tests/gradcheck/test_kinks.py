"""Subgradients whose coordinates must fit together."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxreg.gradcheck import check_gradient
from tests.gradcheck.cases import X, with_vjp, y
from tests.gradcheck.lines import assert_names


def row_maxima(w):
    return w.reshape(2, 2).max(axis=1).sum()


def safe_norm(w):
    return jnp.where(w @ w > 0, jnp.sqrt(jnp.where(w @ w > 0, w @ w, 1)), 0)


@pytest.mark.parametrize(
    ("fun", "w", "valid", "invalid"),
    [
        (jnp.max, [1, 1, 1], [0.2, 0, 0.8], [0, 0, 0]),
        (jnp.max, [0, 0], [1, 0], [1, 1]),
        (jnp.min, [3, 3, 4], [0.5, 0.5, 0], [0.6, 0.6, 0]),
        (lambda w: jnp.abs(w).max(), [2, -2], [0.3, -0.7], [1, -1]),
        (lambda w: jnp.maximum(w[0], 2 * w[1]) + w @ w, [2, 1], [4.5, 3], [5, 4]),
        (row_maxima, [1, 1, 2, 2], [1, 0, 0, 1], [1, 1, 0, 0]),
        (safe_norm, [0, 0], [0.6, -0.7], [0.9, 0.9]),
        (jnp.max, [1] * 1000, [1] + [0] * 999, [0] * 1000),
    ],
)
def test_each_coordinate_may_be_valid_and_the_whole_not(fun, w, valid, invalid):
    w = np.array(w, float)
    report = check_gradient(fun, w, lambda w: np.array(valid, float))
    assert report.ok and "kink" in report.hint, report
    report = check_gradient(fun, w, lambda w: np.array(invalid, float))
    assert (report.verdict, report.culprit) == ("wrong", "closed_form") and "subgradient" in report.hint, (
        report
    )


def test_a_rule_that_gives_each_tied_entry_everything_is_named():
    def fun(w):
        return with_vjp(lambda w: w.max(), lambda w: 1.0 * (w == w.max()))(w)  # here

    assert_names(check_gradient(fun, np.ones(2)), fun, "custom_vjp")


def test_kinks_that_bend_opposite_ways_raise_no_alarm():
    for claim in ([1, 0], [-1, -1], [0.5, -1]):
        assert check_gradient(
            lambda w: abs(w[0]) - abs(w[1]), np.zeros(2), lambda w, g=claim: np.array(g, float)
        ).ok
    weights = np.random.default_rng(0).normal(size=4)
    report = check_gradient(
        lambda b: jnp.mean((jax.nn.relu(0 * X[:, :1] + b) @ weights - y) ** 2), np.zeros((1, 4))
    )
    assert report.ok, report
