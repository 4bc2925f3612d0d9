"""Synthetic smooth functions in random units. The data travel in `args`, so one compilation serves all."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxreg.gradcheck import check_gradient

SIZE = 6
TERMS = [
    (jnp.sin, np.cos),
    (jnp.tanh, lambda z: np.cosh(z) ** -2),
    (jnp.square, lambda z: 2 * z),
    (lambda z: jnp.exp(z / 2), lambda z: np.exp(z / 2) / 2),
    (lambda z: jnp.log1p(z**2), lambda z: 2 * z / (1 + z**2)),
    (lambda z: z**3 / 10, lambda z: 0.3 * z**2),
]


def fun(w, problem):
    # Its value is w's, but autodiff sees each coordinate's slope multiplied by `leak`.
    frozen = jax.lax.stop_gradient(w)
    z = problem["mix"] @ ((frozen + problem["leak"] * (w - frozen)) / problem["units"]) + problem["shift"]
    return problem["scale"] * (problem["weights"] @ jnp.stack([f(z[i]) for i, (f, _) in enumerate(TERMS)]))


def grad(w, problem):
    z = problem["mix"] @ (w / problem["units"]) + problem["shift"]
    inner = problem["weights"] * [slope(z[i]) for i, (_, slope) in enumerate(TERMS)]
    return problem["slip"] * problem["scale"] * (inner @ problem["mix"]) / problem["units"]


def draw(seed):
    rng = np.random.default_rng(seed)
    problem = {
        "mix": rng.normal(size=(len(TERMS), SIZE)) / 2,
        "shift": rng.normal(size=len(TERMS)),
        "weights": rng.normal(size=len(TERMS)),
        "units": 10 ** rng.uniform(-12, 12, SIZE),
        "scale": np.array(10 ** rng.uniform(-12, 12)),
        "leak": np.ones(SIZE),
        "slip": np.ones(SIZE),
    }
    # Zeros and near-zeros say nothing of their units.
    w = problem["units"] * rng.normal(size=SIZE) * rng.choice([1, 0, 1e-9], SIZE, p=[0.6, 0.2, 0.2])
    index = rng.integers(SIZE)
    fault = np.where(np.arange(SIZE) == index, rng.choice([1.001, 0.99, 2, -1, 0]), 1)
    return w, problem, index, fault


@pytest.mark.parametrize("seed", range(40))
def test_each_planted_error_is_found_and_no_alarm_is_false(seed):
    w, problem, index, fault = draw(seed)
    plants = {None: {}, "closed_form": {"slip": fault}, "autodiff": {"leak": fault}}
    plants["both"] = {"slip": fault, "leak": fault}
    for culprit, plant in plants.items():
        report = check_gradient(fun, w, grad, args=(problem | plant,))
        expected = ("wrong", culprit, f"[{index}]") if culprit else ("ok", None, None)
        assert (report.verdict, report.culprit, report.location) == expected, report
