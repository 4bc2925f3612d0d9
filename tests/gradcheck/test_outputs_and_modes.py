"""Outputs beyond one number, `has_aux` and `argnums`, and the two modes of autodiff."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxreg.gradcheck import assert_gradient, check_gradient
from tests.gradcheck.cases import P, W, X, with_jvp, with_vjp
from tests.gradcheck.lines import assert_names


def model(p):
    return {"fit": jnp.tanh(X[:4] @ p["w"] + p["b"]), "size": (p["w"] @ p["w"], jnp.outer(p["w"], p["w"]))}


def test_a_pytree_of_outputs_takes_a_jacobian_as_jacrev_gives_it():
    report = check_gradient(model, P, jax.jacrev(model))
    assert report.ok and "14 outputs" in report.coverage, report

    def one_entry_off(p):
        jacobian = jax.jacrev(model)(p)
        jacobian["fit"]["w"] = jacobian["fit"]["w"].at[2, 1].multiply(1.001)
        return jacobian

    report = check_gradient(model, P, one_entry_off)
    assert (report.culprit, report.location) == ("closed_form", "['w'][1]"), report
    assert report.leaves == {"['b']": "ok", "['w']": "wrong"}


def test_a_transposed_jacobian_is_wrong():
    assert "transposed" in check_gradient(lambda w: X @ w, W, lambda w: X.T).hint
    assert check_gradient(lambda w: X[:3] @ w, W, lambda w: X[:3].T).culprit == "closed_form"
    assert check_gradient(lambda w: X[:3] @ w, W, lambda w: X[:3].tolist()).ok


def test_a_small_output_is_heard_beside_a_large_one():
    def fun(w):
        return 1e12 * jnp.sin(w), 1e-12 * w @ w

    def jacobian(w, factor):
        return 1e12 * np.diag(np.cos(w)), factor * 1e-12 * w

    assert check_gradient(fun, W, lambda w: jacobian(w, 2)).ok
    assert check_gradient(fun, W, lambda w: jacobian(w, 2.01)).culprit == "closed_form"


def test_complex_outputs_take_a_holomorphic_jacobian():
    z = np.array([1 + 2j, 0.5 - 1j])
    assert check_gradient(jnp.sin, z, lambda z: np.diag(np.cos(z))).ok
    assert check_gradient(jnp.sin, z, lambda z: np.diag(np.cos(z)).conj()).culprit == "closed_form"


@pytest.mark.parametrize("forward", [jnp.sin, lambda w: jnp.sin(w).sum()], ids=["array", "number"])
def test_a_rule_that_ignores_its_cotangent_is_caught(forward):
    careless = jax.custom_vjp(forward)
    careless.defvjp(lambda w: (forward(w), w), lambda w, g: (jnp.cos(w),))

    def fun(w):
        return careless(w)  # here

    assert_names(check_gradient(fun, W), fun, "custom_vjp")


def test_auxiliary_data_are_not_differentiated():
    def fun(w):
        return w @ w, {"note": "text", "frozen": lax.stop_gradient(w)}

    assert_gradient(fun, W, lambda w: 2 * w, has_aux=True)
    assert_gradient(lambda w: (w @ w, w), W, jax.grad(lambda w: (w @ w, w), has_aux=True), has_aux=True)
    assert check_gradient(fun, W, lambda w: w, has_aux=True).culprit == "closed_form"


def test_argnums_picks_the_arguments():
    def fun(w, scale, v):
        return scale * w @ lax.stop_gradient(v)

    assert_gradient(fun, W, lambda w, scale, v: w @ v, args=(2.0, W), argnums=1)
    assert_gradient(fun, W, jax.grad(fun, (1, 0)), args=(2.0, W), argnums=(1, 0))
    report = check_gradient(fun, W, args=(2.0, W), argnums=(0, 2))
    assert report.leaves == {"[0]": "ok", "[1]": "wrong"}


def doubling(w, activation=jnp.sin):
    return lax.while_loop(lambda x: x @ x < 50, lambda x: 2 * x + 0.1 * activation(x), w).sum()


def test_the_report_says_which_modes_exist():
    assert check_gradient(jnp.sum, W).modes == ("reverse", "forward")
    report = check_gradient(doubling, W)
    assert report.ok and report.modes == ("forward",) and "jax.grad raises" in str(report)
    report = check_gradient(with_vjp(jnp.sin, jnp.cos), W)
    assert report.ok and report.modes == ("reverse",) and "jax.jvp raises" in str(report)
    report = check_gradient(doubling, W, args=(with_vjp(jnp.sin, jnp.cos),))
    assert (report.verdict, report.modes) == ("inconclusive", ()) and "neither mode" in report.hint


def test_forward_mode_alone_serves_for_many_parameters():
    assert check_gradient(doubling, np.linspace(0.01, 0.1, 300)).ok


def test_a_nan_in_forward_mode_alone_is_a_fault():
    def fun(w):
        return jnp.sum(jnp.sqrt(jnp.where(w > 0, w, 0.0)))  # here

    assert np.isfinite(jax.grad(fun)(W)).all() and np.isnan(jax.jvp(fun, (W,), (W,))[1])
    report = check_gradient(fun, W)
    assert_names(report, fun, "sqrt")
    assert "forward mode" in report.hint


@pytest.mark.parametrize(
    "tangent",
    [lambda x, t: jnp.cos(x) * t + 1, lambda x, t: jnp.cos(x) * t * t, lambda x, t: jnp.cos(x)],
    ids=["offset", "squared", "ignored"],
)
def test_a_rule_that_is_not_linear_in_its_tangent_is_named(tangent):
    sine = jax.custom_jvp(lambda x: jnp.sin(x))
    sine.defjvp(lambda primals, tangents: (sine(*primals), tangent(*primals, *tangents)))

    def fun(w):
        right = with_jvp(jnp.cos, lambda x: -jnp.sin(x))(w)
        return jnp.sum(sine(w) + right)  # here

    assert_names(check_gradient(fun, W), fun, "custom_jvp")
