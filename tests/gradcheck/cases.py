"""Planted gradient bugs and hard correct gradients, on synthetic data.

Shared by the tests and scripts/score_checkers.py.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np


class Case(NamedTuple):
    name: str
    fun: Callable
    params: Any
    grad: Callable | None = None
    culprit: str | None = None
    location: str | None = None  # how the location starts; a whole-leaf error may name any index
    hint: str = ""  # a phrase that the hint contains


def regression(rows, columns, dtype=np.float64):
    rng = np.random.default_rng(rows + columns)
    X = rng.normal(size=(rows, columns))
    return X.astype(dtype), (X @ rng.normal(size=columns) + 3 + rng.normal(size=rows)).astype(dtype)


def cost(X, y, l2=0.0):
    return lambda p: jnp.mean((X @ p["w"] + p["b"] - y) ** 2) / 2 + l2 * jnp.sum(p["w"] ** 2) / 2


def slopes(X, y, l2=0.0, times=1.0, bias_l2=0.0):
    def grad(p):
        residual = (X @ p["w"] + p["b"] - y) * times / len(y)
        return {"w": X.T @ residual + l2 * p["w"], "b": residual.sum() + bias_l2 * p["b"]}

    return grad


def optimum(X, y):
    theta = np.linalg.lstsq(np.c_[np.ones(len(y)), X], y)[0]
    return {"w": theta[1:], "b": theta[0]}


def with_vjp(fun, grad):
    """`fun`, with `grad` as its reverse-mode rule."""
    wrapped = jax.custom_vjp(fun)
    wrapped.defvjp(lambda p: (fun(p), p), lambda p, g: (jax.tree.map(lambda leaf: g * leaf, grad(p)),))
    return wrapped


def with_jvp(fun, derivative):
    """The elementwise `fun`, with `derivative` as its forward-mode rule."""
    wrapped = jax.custom_jvp(lambda w: fun(w))
    wrapped.defjvp(lambda primals, tangents: (wrapped(*primals), derivative(*primals) * tangents[0]))
    return wrapped


def total(elementwise):
    return lambda w: jnp.sum(elementwise(w))


def looped_slopes(p):
    out = {"w": np.zeros(3), "b": 0.0}
    for row, target in zip(X, y, strict=True):
        error = float(np.dot(row, p["w"]) + p["b"] - target) / len(y)
        out["b"] += error
        for j in range(3):
            out["w"][j] += error * row[j]
    return out


def softmax(z):
    return np.exp(z - z.max()) / np.exp(z - z.max()).sum()


def half_stopped(w):
    return jnp.sum(w * jax.lax.stop_gradient(w))


def cast_cost(p):
    return cost(X32, y32)(jax.tree.map(lambda leaf: leaf.astype(jnp.float32), p))


def one_percent(size, index):
    return np.where(np.arange(size) == index, 1.01, 1.0)


X, y = regression(50, 3)
X32, y32 = regression(50, 3, np.float32)
TALL = regression(20_000, 3)
TABLE = np.loadtxt(Path(__file__).parents[2] / "data" / "housing.csv", delimiter=",", skiprows=1)
HOUSES = TABLE[:, :-1], TABLE[:, -1] * np.sqrt(2e10 / np.mean(TABLE[:, -1] ** 2))
P = {"w": np.array([0.3, -1.2, 0.7]), "b": 0.5}
W = P["w"]
LONG = {"w": np.random.default_rng(0).uniform(0.5, 1.5, 1000)}
SQUARE = np.random.default_rng(1).normal(size=(3, 3))
UNEVEN = np.array([1e12, 1e-12])
MSE, GRAD = cost(X, y), slopes(X, y)
CLOSED, AUTODIFF = "closed_form", "autodiff"

# fmt: off
WRONG = [
    Case("missing 1/m", MSE, P, slopes(X, y, times=50), CLOSED, "['b']", "factor of 50"),
    Case("factor 2", MSE, P, slopes(X, y, times=2), CLOSED, "['b']", "factor of 2"),
    Case("sign", MSE, P, slopes(X, y, times=-1), CLOSED, "['b']", "sign"),
    Case("m - 1 for m at 20,000 rows", cost(*TALL), P, slopes(*TALL, times=20_000 / 19_999),
         CLOSED, "['b']", "m/(m − 1) for m = 20000"),
    Case("one dropped row of 20,000", cost(*TALL), P, slopes(TALL[0][1:], TALL[1][1:]), CLOSED, "['"),
    Case("forgotten small penalty", cost(X, y, 1e-6), P, GRAD, CLOSED, "['w']", "penalty"),
    Case("penalised bias", cost(X, y, 0.01), P, slopes(X, y, 0.01, bias_l2=0.01), CLOSED, "['b']"),
    Case("bias left at zero", MSE, P, lambda p: {**GRAD(p), "b": 0.0}, CLOSED, "['b']", "zero"),
    Case("one of 1,000 off by 1%", lambda p: jnp.sum(jnp.sin(p["w"])), LONG,
         lambda p: {"w": np.cos(p["w"]) * one_percent(1000, 617)}, CLOSED, "['w'][617]", "+1%"),
    Case("one of 1,000 off by 1%, in a custom_vjp",
         with_vjp(lambda p: jnp.sum(jnp.sin(p["w"])),
                  lambda p: {"w": jnp.cos(p["w"]) * one_percent(1000, 617)}),
         LONG, None, AUTODIFF, "['w'][617]", "+1%"),
    Case("tiny component beside a huge one", total(lambda w: UNEVEN * w**2), W[:2],
         lambda w: UNEVEN * w * [2, 3], CLOSED, "[1]"),
    Case("tiny bounded component beside a huge one", total(lambda w: UNEVEN * jnp.sin(w)), W[:2],
         lambda w: UNEVEN * np.cos(w) * [1, 2], CLOSED, "[1]"),
    Case("tiny component beside a huge one, float32 constants",
         total(lambda w: UNEVEN.astype(np.float32) * w**2), W[:2],
         lambda w: UNEVEN * w * [2, 3], CLOSED, "[1]"),
    Case("transposed square matrix", lambda A: W @ jnp.tanh(A) @ X[0], SQUARE,
         lambda A: (np.outer(W, X[0]) / np.cosh(A) ** 2).T, CLOSED, "[", "transposed"),
    Case("wrong shape", MSE, P, lambda p: {**GRAD(p), "w": GRAD(p)["w"][:, None]}, CLOSED, "['w']", "(3, 1)"),
    Case("loss scaled by 1e-12", lambda p: 1e-12 * MSE(p), P, slopes(X, y, times=2e-12),
         CLOSED, "['b']", "factor of 2"),
    Case("1% error in a loss plus 1e9", lambda p: MSE(p) + 1e9, P, slopes(X, y, times=1.01), CLOSED, "['b']"),
    Case("stop_gradient", lambda p: MSE({**p, "b": jax.lax.stop_gradient(p["b"])}), P, None,
         AUTODIFF, "['b']", "zero"),
    Case("stop_gradient, closed form right", half_stopped, W, lambda w: 2 * w,
         AUTODIFF, "[0]", "factor of 2"),
    Case("stop_gradient, closed form agrees", half_stopped, W, lambda w: w, "both", "[0]", "factor of 2"),
    Case("wrong custom_vjp", with_vjp(total(jnp.sin), lambda w: -jnp.cos(w)), W, None,
         AUTODIFF, "[0]", "sign"),
    Case("wrong custom_jvp", total(with_jvp(jnp.tanh, lambda w: 1 - jnp.tanh(w))), W, None, AUTODIFF, "[1]"),
    Case("wrong custom_jvp in a loss scaled by 1e-12",
         lambda w: 1e-12 * jnp.sum(with_jvp(jnp.sin, jnp.sin)(w)), W, None, AUTODIFF, "[1]"),
    Case("NaN from the untaken branch of where", total(lambda w: jnp.where(w > 0, jnp.sqrt(w), 0.0)), W, None,
         AUTODIFF, "[1]", "NaN"),
    Case("a function that is NaN", total(jnp.log), W, lambda w: 1 / w, None, None, "NaN"),
    Case("|w| at 0, invalid subgradient", total(jnp.abs), np.array([1.0, 0.0]), lambda w: np.array([1, 1.5]),
         CLOSED, "[1]", "kink"),
]

CORRECT = [
    Case("least squares", MSE, P, GRAD),
    Case("unscaled housing data, cost 1e10", cost(*HOUSES), {"w": np.zeros(TABLE.shape[1] - 1), "b": 0.0},
         slopes(*HOUSES)),
    Case("the optimum", MSE, optimum(X, y), GRAD),
    Case("the optimum of unscaled housing data", cost(*HOUSES), optimum(*HOUSES), slopes(*HOUSES)),
    Case("the optimum of an exact fit", cost(X, X @ W + 0.5), P, slopes(X, X @ W + 0.5)),
    Case("loss plus 1e9", lambda p: MSE(p) + 1e9, P, GRAD),
    Case("loss scaled by 1e-12", lambda p: 1e-12 * MSE(p), P, slopes(X, y, times=1e-12)),
    Case("parameters near 1e-8", total(lambda w: jnp.sin(1e8 * w)), 1e-8 * W,
         lambda w: 1e8 * np.cos(1e8 * w)),
    Case("parameters near 1e-8, of natural size 1", MSE, {"w": 1e-8 * W, "b": 1e-8}, GRAD),
    Case("parameters near 1e8", total(lambda w: jnp.sin(w / 1e8)), 1e8 * W, lambda w: np.cos(w / 1e8) / 1e8),
    Case("parameters near 1e8, of natural size 1", total(jnp.sin), 1e8 + W, np.cos),
    Case("float32 data", cost(X32, y32), jax.tree.map(np.float32, P), slopes(X32, y32)),
    Case("a cast to float32 inside", cast_cost, P, slopes(X32, y32)),
    Case("log at 1e-6", total(jnp.log), np.array([1e-6, 2e-6]), lambda w: 1 / w),
    Case("sqrt at 1e-6", total(jnp.sqrt), np.array([1e-6, 2e-6]), lambda w: 0.5 / np.sqrt(w)),
    Case("sin(10,000 w)", total(lambda w: jnp.sin(1e4 * w)), W, lambda w: 1e4 * np.cos(1e4 * w)),
    Case("sharp logsumexp", lambda w: jax.nn.logsumexp(1e4 * w) / 1e4, np.array([1, 1.0001, 0.99, -3]),
         lambda w: softmax(1e4 * w)),
    Case("Huber at its joint", total(lambda w: jnp.where(abs(w) <= 1, w**2 / 2, abs(w) - 0.5)),
         np.array([1.0, -1.0, 0.2]), lambda w: np.clip(w, -1, 1)),
    Case("|w| at 0, valid subgradient", total(jnp.abs), np.array([1.0, 0.0]), np.sign, hint="kink"),
    Case("NumPy loops", MSE, P, looped_slopes),
    Case("unused parameter", MSE, {**P, "spare": 2.0}, lambda p: {**GRAD(p), "spare": 0.0}),
    Case("tiny component beside a huge one", total(lambda w: UNEVEN * w**2), W[:2], lambda w: 2 * UNEVEN * w),
    Case("right custom_vjp", with_vjp(total(jnp.sin), jnp.cos), W),
    Case("1,000 parameters", lambda p: jnp.sum(jnp.sin(p["w"])), LONG, lambda p: {"w": np.cos(p["w"])}),
]
# fmt: on
