"""Other losses and models, solved to their optimum, at round sizes and at odd ones near them."""

from functools import partial
from importlib.util import find_spec

import jax
import jax.numpy as jnp
import numpy as np
import statsmodels.api as sm
from scipy.optimize import curve_fit
from sklearn.linear_model import LogisticRegression, PoissonRegressor

import jaxreg
from benchmarks.timing import close, synthetic
from jaxreg import core

SHAPES = [
    (5_000_000, 3),
    (4_876_543, 4),
    (1_000_000, 20),
    (1_031_777, 19),
    (300_000, 60),
    (287_001, 63),
    (50, 3),
]


def cases(size, _folder):
    def scaled(rows):
        return max(int(rows * size), min(rows, 2000))

    for loss in ("logistic", "poisson"):
        for rows, columns in SHAPES:
            yield f"{loss}, {rows:,} × {columns}", partial(likelihood, loss, scaled(rows), columns)
    for q, rows, columns in [(0.5, 100_000, 20), (0.9, 100_000, 20), (0.25, 93_011, 23)]:
        yield f"quantile {q}, {rows:,} × {columns}", partial(quantile, q, scaled(rows), columns)
    for rows in (5_000_000, 4_711_003, 50):
        yield f"a model of 3 parameters, {rows:,} rows", partial(own_model, scaled(rows))
    yield "10,000 ridge solves of 100 × 10 under vmap", partial(many_ridges, scaled(10_000), False)
    yield "their gradient by X, y and l2", partial(many_ridges, scaled(10_000), True)
    yield "Huber, one slow rate and 31 fast, 2,000 × 10", uneven_rates


def likelihood(loss, rows, columns):
    (X, y), rng = synthetic(rows, columns), np.random.default_rng(1)
    signal, exact = (y - y.mean()) / y.std(), {"solver": "newton-cholesky", "tol": 1e-8}
    if loss == "logistic":
        y, model, family = (
            1.0 * (signal > rng.logistic(size=rows)),
            LogisticRegression(C=np.inf, **exact),
            "binomial",
        )
    else:
        y, model, family = (
            1.0 * rng.poisson(np.exp(signal / 2)),
            PoissonRegressor(alpha=0, **exact),
            "poisson",
        )
    models = {"scikit-learn (newton-cholesky)": model}
    if find_spec("glum"):
        from glum import GeneralizedLinearRegressor

        models["glum"] = GeneralizedLinearRegressor(family=family, alpha=0, gradient_tol=1e-8)
    others = {name: lambda model=model: model.fit(X, y).coef_.ravel() for name, model in models.items()}
    return lambda: jaxreg.solve(X, y, loss=loss).weights, others, partial(close, tolerance=1e-5)


def quantile(q, rows, columns):
    X, y = synthetic(rows, columns)
    return (
        lambda: jaxreg.solve(X, y, loss=jaxreg.losses.quantile(q)).weights,
        {"statsmodels' QuantReg": lambda: sm.QuantReg(y, sm.add_constant(X)).fit(q).params[1:]},
        partial(close, tolerance=1e-3),
    )


def decay(params, X):
    return params[0] * X.__array_namespace__().exp(-params[1] * X[:, 0]) + params[2]


def own_model(rows):
    X, y = synthetic(rows, 3)
    x = np.abs(X[:, :1])
    y = decay([3, 0.7, 1], x) + 0.1 * np.cos(y)
    return (
        lambda: jaxreg.solve(x, y, model=decay, init=np.ones(3)).params,
        {"SciPy's curve_fit": lambda: curve_fit(lambda x, *params: decay(params, x), x, y, np.ones(3))[0]},
        partial(close, tolerance=1e-4),
    )


def many_ridges(count, wants_gradient):
    def by_summary(X, y, l2):
        return core.normal_equation(core.summarise(X, y), l2)

    def by_lstsq(X, y, l2):
        matrix = jnp.block([[jnp.ones((100, 1)), X], [jnp.zeros((10, 1)), jnp.sqrt(l2) * jnp.eye(10)]])
        return jnp.linalg.lstsq(matrix, jnp.append(y, jnp.zeros(10)))[0]

    def timed(solve):
        gradient = jax.grad(lambda *data: jnp.sum(solve(*data) ** 2), argnums=(0, 1, 2))
        batched = jax.jit(jax.vmap(gradient if wants_gradient else solve))
        return lambda: jax.tree.leaves(jax.block_until_ready(batched(*data)))[-1]

    rng = np.random.default_rng(0)
    data = jax.device_put(
        (rng.normal(size=(count, 100, 10)), rng.normal(size=(count, 100)), rng.uniform(1, 9, count))
    )
    return timed(by_summary), {"jnp.linalg.lstsq": timed(by_lstsq)}


def uneven_rates():
    (X, y), slow, fast = synthetic(2000, 10), [1e-3], list(np.linspace(0.05, 0.5, 31))

    def costs(rates):
        return jaxreg.sweep(X, y, loss="huber", learning_rate=rates).columns["cost"]

    return lambda: costs(slow + fast), {"the two run apart": lambda: np.append(costs(slow), costs(fast))}
