"""The main jobs, from NumPy arrays to NumPy results, at round sizes and at odd ones near them."""

from functools import partial

import jax
import numpy as np
import optax
from sklearn.linear_model import LinearRegression, Ridge, SGDRegressor
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import jaxreg
from benchmarks import peers
from benchmarks.timing import close, synthetic


def cases(size, _folder):
    for rates, steps, rows, columns in [(64, 200, 100_000, 50), (61, 213, 97_003, 53)]:
        work = f"{rates} rates × {steps} steps, {rows:,} × {columns}"
        yield work, partial(against_vmap, int(rows * size), columns, rates, steps)
    for rates, steps, rows, columns in [(1024, 2000, 100_000, 50), (1031, 1987, 103_001, 47)]:
        work = f"{rates:,} rates × {steps:,} steps, {rows:,} × {columns}"
        yield work, partial(against_numpy, int(rows * size), columns, rates, steps)
    for rows, columns in [(1_000_000, 100), (987_653, 103)]:
        yield f"default fit, {rows:,} × {columns}", partial(large_fit, int(rows * size), columns)
    for steps, rows, columns in [(10_000, 47, 2), (9_973, 53, 3)]:
        yield f"{steps:,} steps, {rows} × {columns}", partial(small_fit, rows, columns, steps)
    yield "degree 2, 1,000,000 × 12", partial(quadratic_fit, int(1_000_000 * size), 12)
    rows = int(100_000 * size)
    huber, adam = {"loss": optax.huber_loss}, {"optimizer": optax.adam}
    yield "Adam, 64 rates × 200 steps, 100,000 × 50", partial(against_vmap, rows, 50, 64, 200, **adam)
    yield "Huber, 64 rates × 200 steps, 100,000 × 50", partial(against_vmap, rows, 50, 64, 200, **huber)
    yield "Huber, one rate, 200 steps, 100,000 × 50", partial(single_huber, rows, 50)
    yield "16 rates × 5 folds, 100,000 × 50", partial(cross_validation, rows, 50)


def accelerator_cases(size, _folder):
    for place, move in [("device", jax.device_put), ("host", np.asarray)]:
        work = f"256 rates × 1,000 steps, 1,000,000 × 100, {place} arrays"
        yield work, partial(against_vmap, int(1_000_000 * size), 100, 256, 1000, move)


def against_vmap(rows, columns, count, steps, move=np.asarray, **options):
    (X, y), rates = map(move, synthetic(rows, columns)), np.geomspace(1e-4, 0.1, count)
    return (
        lambda: jaxreg.sweep(X, y, learning_rate=rates, steps=steps, **options).history[:, :-1],
        {"jit + vmap + scan + optax": lambda: peers.handwritten_vmap(X, y, rates, steps, **options)},
    )


def against_numpy(rows, columns, count, steps):
    (X, y), rates = synthetic(rows, columns), np.geomspace(1e-4, 0.1, count)
    return (
        lambda: jaxreg.sweep(X, y, learning_rate=rates, steps=steps).history[:, :-1],
        {"batched NumPy on XᵀX": lambda: peers.batched_numpy(X, y, rates, steps)},
    )


def large_fit(rows, columns):
    X, y = synthetic(rows, columns)
    others = {
        "LinearRegression": lambda: LinearRegression().fit(X, y).coef_,
        "Ridge(cholesky)": lambda: Ridge(1e-10, solver="cholesky").fit(X, y).coef_,
    }
    return lambda: jaxreg.fit(X, y).weights, others, close, True


def small_fit(rows, columns, steps):
    X, y = synthetic(rows, columns)
    return (
        lambda: jaxreg.fit(X, y, learning_rate=0.01, steps=steps).history[:-1],
        {"NumPy loop": lambda: peers.numpy_loop(X, y, 0.01, steps)},
    )


def quadratic_fit(rows, columns):
    X, y = synthetic(rows, columns)
    pipeline = make_pipeline(PolynomialFeatures(2, include_bias=False), StandardScaler(), LinearRegression())
    return (
        lambda: jaxreg.fit(X, y, degree=2).predict(X[:100]),
        {
            "PolynomialFeatures + StandardScaler + LinearRegression": lambda: pipeline.fit(X, y).predict(
                X[:100]
            )
        },
    )


def single_huber(rows, columns):
    X, y = synthetic(rows, columns)
    return (
        lambda: jaxreg.fit(X, y, loss=optax.huber_loss, learning_rate=0.1, steps=200).history[:-1],
        {"jit + scan + optax": lambda: peers.handwritten_vmap(X, y, 0.1, 200, optax.huber_loss)},
    )


def cross_validation(rows, columns):
    (X, y), rates = synthetic(rows, columns), np.geomspace(1e-4, 0.1, 16)
    folds = KFold(5, shuffle=True, random_state=0)
    pipeline = make_pipeline(StandardScaler(), SGDRegressor(penalty=None, random_state=0))
    search = GridSearchCV(
        pipeline, {"sgdregressor__eta0": rates}, cv=folds, scoring="neg_mean_squared_error", n_jobs=2
    )
    return (
        lambda: jaxreg.sweep(X, y, learning_rate=rates, cv=folds).table.cv_mse.min(),
        {"GridSearchCV(SGDRegressor, n_jobs=2)": lambda: -search.fit(X, y).best_score_},
        lambda ours, theirs: ours <= theirs * (1 + 1e-3 * (rows < 10_000)),
    )
