"""Synthetic data, and answers that owe nothing to jaxreg."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

ROOT = Path(__file__).parents[1]
HOUSING = ROOT / "data" / "housing.csv"
allow_warnings = pytest.mark.filterwarnings("ignore::jaxreg.FitWarning")


def table(rows=120, columns=4, seed=0, noise=0.5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) + 0.4 * rng.normal(size=(rows, 1))
    X = X * rng.uniform(0.5, 3, columns) + rng.uniform(-4, 4, columns)
    return X, X @ rng.normal(size=columns) + 3 + noise * rng.normal(size=rows)


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def scaled(X, scale="zscore", ddof=0):
    centred = X - X.mean(axis=0)
    zscored = centred / X.std(axis=0, ddof=ddof)
    if scale == "whiten":
        values, vectors = np.linalg.eigh(zscored.T @ zscored / (len(X) - ddof))
        return zscored @ vectors / np.sqrt(values) @ vectors.T
    return {
        "none": X,
        "max": X / np.abs(X).max(axis=0),
        "mean": centred / np.ptp(X, axis=0),
        "zscore": zscored,
    }[scale]


def least_squares(X, y):
    return np.linalg.lstsq(with_ones(X), y)[0]


def textbook(Z, y, rate, steps, l2=0.0):
    """Batch gradient descent on the rows. Returns θ and the cost at each iterate."""
    A, history = with_ones(Z), []
    theta, penalty = np.zeros(A.shape[1]), l2 * (np.arange(A.shape[1]) > 0)
    for step in range(steps + 1):
        errors = A @ theta - y
        history.append((errors @ errors + penalty @ theta**2) / (2 * len(y)))
        if step < steps:
            theta = theta - rate * (A.T @ errors + penalty * theta) / len(y)
    return theta, np.array(history)


def optax_loop(Z, y, optimizer, steps, loss=optax.l2_loss, l2=0.0):
    with jax.enable_x64(True):
        A, history = jnp.asarray(with_ones(Z)), []
        theta = jnp.zeros(A.shape[1])
        state = optimizer.init(theta)

        def objective(theta):
            return loss(A @ theta, y).mean() + l2 * theta[1:] @ theta[1:] / (2 * len(y))

        cost = jax.jit(jax.value_and_grad(objective))
        update = jax.jit(partial(optax.with_extra_args_support(optimizer).update, value_fn=objective))
        for step in range(steps + 1):
            value, grad = cost(theta)
            history.append(float(value))
            if step < steps:
                updates, state = update(grad, state, theta, value=value, grad=grad)
                theta = optax.apply_updates(theta, updates)
        return np.asarray(theta), np.array(history)


def run_python(*arguments, cwd=None, **environment):
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=environment, timeout=300)
