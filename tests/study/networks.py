"""A small network and synthetic data for it."""

import jax
import jax.numpy as jnp
import numpy as np


def waves(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 2))
    return X, np.sin(2 * X[:, 0]) + 0.5 * X[:, 1] ** 2 + 0.1 * rng.normal(size=rows)


def network(params, X):
    return jnp.tanh(X @ params["hidden"] + params["bias"][None]) @ params["out"]


def draw(key, width=8):
    first, second = jax.random.split(key)
    hidden, out = jax.random.normal(first, (2, width)), 0.3 * jax.random.normal(second, (width,))
    return {"hidden": hidden, "bias": jnp.linspace(-1, 1, width), "out": out}


NETWORK = {"model": network, "init": draw, "optimizer": "adam"}
