"""One fault among good rules, at a random depth in a random nest of transformations. All synthetic.

Shared by the tests and scripts/score_checkers.py.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tests.gradcheck.cases import with_jvp, with_vjp


def good_jvp(x):
    return with_jvp(jnp.tanh, lambda x: 1 - jnp.tanh(x) ** 2)(x)


def good_vjp(x):
    return with_vjp(jnp.sin, jnp.cos)(x)


def harmless_stop(x):
    shift = lax.stop_gradient(x.max())
    return jnp.log1p(jnp.exp(x - shift) * jnp.exp(shift))


def harmless_nan(x):
    return x * jnp.where(x > 99, jnp.sqrt(-jnp.ones_like(x)), 0.9)


def bad_jvp(x):
    return with_jvp(jnp.tanh, lambda x: 1.003 * (1 - jnp.tanh(x) ** 2))(x)  # here


def bad_vjp(x):
    return with_vjp(jnp.sin, lambda x: 0.997 * jnp.cos(x))(x)  # here


def stray_stop(x):
    return x + 0.1 * lax.stop_gradient(jnp.sin(x))  # here


def harmful_nan(x):
    return x + jnp.sqrt(jnp.maximum(x - 99, 0.0))  # here


WORDS = {bad_jvp: "custom_jvp", bad_vjp: "custom_vjp", stray_stop: "stop_gradient", harmful_nan: "sqrt"}
TRANSFORMS = {
    "jit": jax.jit,
    "checkpoint": jax.checkpoint,
    "vmap": lambda f: lambda x: jax.vmap(f)(jnp.stack([x, 0.5 * x])).mean(axis=0),
    "scan": lambda f: lambda x: lax.scan(lambda c, k: (k * f(c), c), x, jnp.array([0.9, 0.8]))[0],
    "cond": lambda f: lambda x: lax.cond(x.sum() > -99, f, jnp.cos, x),
    "while_loop": lambda f: (
        lambda x: lax.while_loop(lambda s: s[0] < 2 + 0 * s[1][0], lambda s: (s[0] + 1, f(s[1])), (0, x))[1]
    ),
}


def chain(*parts):
    def chained(x):
        for part in parts:
            x = part(x)
        return x

    return chained


def draw(seed):
    """A function that takes the part to plant, a fault to suit it, a point, and the mode that it has."""
    rng = np.random.default_rng(seed)
    nest = rng.choice(list(TRANSFORMS), rng.integers(1, 5))
    # A while_loop has no reverse mode, and a custom_vjp no forward mode.
    barred = {good_vjp, bad_vjp} if "while_loop" in nest else set()
    good = [part for part in (good_jvp, good_vjp, harmless_stop, harmless_nan) if part not in barred]
    faults = [part for part in WORDS if part not in barred]
    neighbours, depth = rng.choice(good, (len(nest) + 1, 2)), int(rng.integers(len(nest) + 1))

    def build(planted):
        inner = chain()
        for level, (before, after) in enumerate(neighbours):
            inner = chain(before, inner, *[planted] * (level == depth), after)
            inner = TRANSFORMS[nest[level]](inner) if level < len(nest) else inner
        return lambda w: jnp.sum(inner(w) ** 2)

    return build, faults[seed % len(faults)], rng.uniform(0.2, 1, 3), "fwd" if barred else "rev"
