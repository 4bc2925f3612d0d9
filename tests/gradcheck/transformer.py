"""A transformer block on synthetic data. Shared by the tests and scripts/benchmarks/checker.py."""

import jax
import jax.numpy as jnp
import numpy as np


def make_gelu(slip):
    """Its rule is too large by the share `slip`."""

    @jax.custom_vjp
    def gelu(x):
        return x * jax.nn.sigmoid(1.702 * x)

    def backward(x, g):
        gate = jax.nn.sigmoid(1.702 * x)
        return (g * (1 + slip) * (gate + 1.702 * x * gate * (1 - gate)),)

    gelu.defvjp(lambda x: (gelu(x), x), backward)
    return gelu


def dense(p, x):
    return x @ p["kernel"] + p["bias"][None]


def normalise(p, x):
    return jax.nn.standardize(x) * p["gain"][None] + p["bias"][None]


def attend(p, x, heads=4):
    q, k, v = (dense(p[name], x).reshape(len(x), heads, -1) for name in ("query", "key", "value"))
    scores = jnp.einsum("qhd,khd->hqk", q, k) / q.shape[-1] ** 0.5
    weights = jax.nn.softmax(jnp.where(np.tri(len(x), dtype=bool)[None], scores, -jnp.inf))
    return dense(p["out"], jnp.einsum("hqk,khd->qhd", weights, v).reshape(x.shape))


def loss(p, x, y, activation):
    x = x + attend(p, normalise(p["norm1"], x))
    hidden = activation(dense(p["up"], normalise(p["norm2"], x)))  # here
    return jnp.mean((x + dense(p["down"], hidden) - y) ** 2)


def draw(width, tokens):
    """The parameters, about 12·width² of them, then the input and the target."""
    rng = np.random.default_rng(0)
    shapes = dict.fromkeys(("query", "key", "value", "out"), (width, width))
    shapes |= {"up": (width, 4 * width), "down": (4 * width, width)}
    params = {
        name: {"kernel": rng.normal(size=(m, n)) / m**0.5, "bias": np.zeros(n)}
        for name, (m, n) in shapes.items()
    }
    params |= {name: {"gain": np.ones(width), "bias": np.zeros(width)} for name in ("norm1", "norm2")}
    return jax.tree.map(np.float32, (params, *rng.normal(size=(2, tokens, width))))
