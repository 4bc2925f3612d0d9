"""A grain, a tolerance or a guard round 0 gives the smallest steps a slope that is not the function's."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental.ode import odeint
from jax.scipy.sparse.linalg import cg

from jaxreg import check_gradient


def guarded(rate, width):
    is_small = jnp.abs(rate) < width
    return jnp.where(is_small, 1.0, jnp.expm1(rate) / jnp.where(is_small, 1.0, rate))


@pytest.mark.parametrize("width", [1e-5, 1e-8, 1e-10])
def test_a_flat_guard_round_zero_hides_the_slope_from_autodiff(width):
    assert check_gradient(lambda rate: guarded(rate, width), 0.0, lambda _: 0.5).culprit == "autodiff"
    assert check_gradient(lambda rate: guarded(rate, width), 0.0).verdict == "wrong"


@pytest.mark.parametrize("halvings", [24, 30])
def test_a_root_by_bisection_is_missed_beside_a_smooth_term(halvings):
    def root(p):
        def halve(_, ends):
            middle = sum(ends) / 2
            is_below = middle**3 + middle < p
            return jnp.where(is_below, middle, ends[0]), jnp.where(is_below, ends[1], middle)

        return sum(lax.fori_loop(0, halvings, halve, (0.0, 4.0))) / 2

    assert check_gradient(lambda p: root(p) + p**2, 1.3).verdict == "wrong"


@pytest.mark.parametrize(("factor", "verdict"), [(0, "wrong"), (1, "ok")])
def test_a_rule_over_a_float32_callback_beside_a_penalty(factor, verdict):
    def sine(x):
        return jax.pure_callback(lambda x: np.float32(np.sin(x)), jax.ShapeDtypeStruct((), "float32"), x)

    ruled = jax.custom_vjp(sine)
    ruled.defvjp(lambda x: (sine(x), x), lambda x, g: (factor * g * jnp.cos(x),))
    assert check_gradient(lambda x: ruled(x) + 0.01 * x**2, 0.7).verdict == verdict


TIMES, MATRIX = jnp.array([0.0, 5.0]), np.array([[2.0, 1.0], [1.0, 3.0]])
AT_THEIR_SOLUTION = {
    "control": (lambda u: (odeint(lambda y, _, u: u - y, 0.0, TIMES, u)[-1] - 1) ** 2, 0.0),
    "decay": (lambda y: odeint(lambda y, _: -y, y, TIMES)[-1], 0.0),
    "cg": (lambda b: cg(jnp.asarray(MATRIX), b, atol=1e-8)[0].sum(), np.zeros(2)),
}


@pytest.mark.parametrize("case", AT_THEIR_SOLUTION)
def test_a_solver_that_starts_at_its_solution_is_not_blamed(case):
    assert check_gradient(*AT_THEIR_SOLUTION[case]).verdict != "wrong"


@pytest.mark.parametrize(
    ("function", "slope", "further_off"),
    [(lambda w: jax.nn.softplus(1e9 * w), 5e8, 1e9), (lambda w: jax.nn.relu(w + 1e-9), 1.0, 0.0)],
)
def test_a_bend_or_a_kink_nearby_is_no_tread(function, slope, further_off):
    assert check_gradient(function, 0.0, lambda _: slope).ok
    assert check_gradient(function, 0.0, lambda _: further_off).culprit == "closed_form"
