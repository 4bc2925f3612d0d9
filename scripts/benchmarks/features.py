"""Every feature through every interface, on shapes that nothing was tuned for."""

import pickle
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.test_util import check_grads
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import jaxreg
from benchmarks import peers
from benchmarks.timing import close, synthetic


def ill_conditioned(X, y):
    X = X.copy()
    X[:, 1:4] = X[:, :1] + X[:, 1:4] * [1e-3, 1e-5, 1e-7]
    return X, X.sum(axis=1) + np.cos(y)


SHAPES = {
    "50 × 3": (50, 3),
    "5,000,000 × 3": (5_000_000, 3),
    "50,000 × 1,000": (50_000, 1000),
    "200 × 5,000": (200, 5000),
    "300,000 × 60": (300_000, 60),
    "300,000 × 60 float32": (300_000, 60, lambda X, y: (X.astype("float32"), y.astype("float32"))),
    "300,000 × 60 column-major": (300_000, 60, lambda X, y: (np.asfortranarray(X), y)),
    "300,000 × 60 ill-conditioned": (300_000, 60, ill_conditioned),
}
USUAL, TALL, TINY = "300,000 × 60", "5,000,000 × 3", "50 × 3"


def cases(size, folder):
    def data(shape):
        rows, columns, *change = SHAPES[shape]
        X, y = synthetic(max(int(rows * size), min(rows, 2000)), columns)
        return change[0](X, y) if change else (X, y)

    def each(name, build, shapes):
        for shape in shapes:
            yield f"{name}, {shape}", lambda shape=shape: build(*data(shape))

    plain = list(SHAPES)[:5]
    for method in (jaxreg.fit, jaxreg.solve):
        yield from each(method.__name__, partial(least_squares, method), SHAPES)
    yield from each("ridge", ridge, ["200 × 5,000", "50,000 × 1,000"])
    yield from each("fit, DataFrame", from_frame, plain)
    yield from each(
        "Regressor", partial(least_squares, lambda X, y: jaxreg.sklearn.Regressor().fit(X, y)), plain
    )
    for kind in ("csv", "parquet"):
        yield from each(
            f"fit, {kind} file", partial(from_file, folder / f"table.{kind}"), [TINY, TALL, USUAL]
        )
    yield from each("sweep, 32 rates × 300 steps", sweep, SHAPES)
    yield from each("8 penalties × 5 folds", cross_validation, plain)
    yield from each("predict", predict, SHAPES)
    yield from each("predict, DataFrame", lambda X, y: predict(framed(X), y), plain)
    yield from each("sample_weight", weighted, plain)
    yield from each("degree 3", cubic, [TINY, TALL])
    yield from each("save and load", partial(save_and_load, folder / "model"), [TINY, "200 × 5,000"])
    for parameters in (10, 100, 10_000):
        yield f"check_gradient, {parameters:,} parameters", partial(gradient_check, parameters)


def framed(X):
    return pd.DataFrame(X, columns=[f"c{index}" for index in range(X.shape[1])])


def exact_peers(X, y, **fitting):
    """Those whose predictions are off, as a Cholesky solve's can be, are left out of the timing."""
    models = {
        "Ridge(cholesky)": Ridge(1e-10, solver="cholesky"),
        "LinearRegression": LinearRegression(tol=1e-12),
    }
    if min(X.shape) >= 1000:  # Its SVD takes ten times as long as Ridge here.
        del models["LinearRegression"]
    return {
        name: lambda model=model: model.fit(X, y, **fitting).predict(X[:50]) for name, model in models.items()
    }


def least_squares(method, X, y):
    tolerance = 1e-4 if X.dtype == "float32" else 1e-8
    return lambda: method(X, y).predict(X[:50]), exact_peers(X, y), partial(close, tolerance=tolerance)


def ridge(X, y):
    return (
        lambda: jaxreg.solve(X, y, l2=1, scale="none").weights,
        {"Ridge": lambda: Ridge(1).fit(X, y).coef_},
    )


def from_frame(X, y):
    frame = framed(X)
    return lambda: jaxreg.fit(frame, y).predict(frame[:50]), exact_peers(frame, y)


def from_file(path, X, y):
    getattr(framed(X).assign(y=y), f"to_{path.suffix[1:]}")(path, index=False)

    def with_pandas(**reading):
        frame = getattr(pd, f"read_{path.suffix[1:]}")(path, **reading)
        return Ridge(1e-10, solver="cholesky").fit(frame.iloc[:, :-1], frame.y).coef_

    return lambda: jaxreg.fit(path).weights, {
        "pandas (pyarrow engine) + Ridge": partial(with_pandas, engine="pyarrow")
    }


def sweep(X, y):
    rates = np.geomspace(1e-5, 1 / X.shape[1], 32)
    others = {"batched NumPy on XᵀX": lambda: peers.batched_numpy(X, y, rates, 300)}
    if X.size <= 1e6:
        others["jit + vmap + scan + optax"] = lambda: peers.handwritten_vmap(X, y, rates, 300)
    return (
        lambda: jaxreg.sweep(X, y, learning_rate=rates, steps=300).history[:, :-1],
        others,
        partial(close, tolerance=1e-3 if X.dtype == "float32" else 1e-8),
    )


def cross_validation(X, y):
    penalties, folds = np.geomspace(0.01, 1000, 8), KFold(5, shuffle=True, random_state=0)
    pipeline = make_pipeline(StandardScaler(), Ridge(solver="cholesky"))
    search = GridSearchCV(pipeline, {"ridge__alpha": penalties}, cv=folds, scoring="neg_mean_squared_error")
    return (
        lambda: jaxreg.sweep(X, y, l2=penalties, cv=folds).table.cv_mse,
        {"GridSearchCV(Ridge)": lambda: -search.fit(X, y).cv_results_["mean_test_score"]},
    )


def predict(X, y):
    ours, theirs = jaxreg.solve(X[:2000], y[:2000], l2=1, scale="none"), Ridge(1).fit(X[:2000], y[:2000])
    return (
        lambda: ours.predict(X),
        {"Ridge.predict": lambda: theirs.predict(X)},
        partial(close, tolerance=1e-4),
    )


def weighted(X, y):
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    return lambda: jaxreg.fit(X, y, sample_weight=weight).predict(X[:50]), exact_peers(
        X, y, sample_weight=weight
    )


def cubic(X, y):
    pipeline = make_pipeline(PolynomialFeatures(3, include_bias=False), Ridge(1e-10, solver="cholesky"))
    return (
        lambda: jaxreg.fit(X, y, degree=3).predict(X[:50]),
        {"PolynomialFeatures + Ridge": lambda: pipeline.fit(X, y).predict(X[:50])},
    )


def save_and_load(path, X, y):
    ours, theirs = jaxreg.solve(X, y, l2=1, scale="none"), Ridge(1).fit(X, y)

    def with_jaxreg():
        ours.save(path)
        return jaxreg.load(path).weights

    def with_pickle():
        path.write_bytes(pickle.dumps(theirs))
        return pickle.loads(path.read_bytes()).coef_

    return with_jaxreg, {"pickle": with_pickle}


def gradient_check(parameters):
    point = np.random.default_rng(0).normal(size=parameters)
    function = jax.jit(lambda w: jnp.sum(jnp.tanh(w) * jnp.roll(w, 1)))
    return (
        lambda: 1.0 * jaxreg.check_gradient(function, point).ok,
        {
            "check_grads (one direction)": lambda: (
                1.0 * (check_grads(function, (point,), 1, modes=["rev"]) is None)
            )
        },
    )
