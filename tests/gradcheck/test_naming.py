"""The line at fault, and what goes wrong on it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental.ode import odeint
from jax.extend.core import Primitive
from jax.interpreters import ad, mlir

from jaxreg.gradcheck import check_gradient
from tests.gradcheck.cases import W, total, with_jvp, with_vjp
from tests.gradcheck.lines import assert_names, line_of


@jax.custom_vjp
def swish(x):
    return x * jax.nn.sigmoid(x)


def swish_backward(x, g):  # here
    return (g * jax.nn.sigmoid(x),)


swish.defvjp(lambda x: (swish(x), x), swish_backward)
right_sine = with_vjp(jnp.sin, jnp.cos)


def test_a_rule_is_named_with_its_call_and_its_definition():
    @jax.jit
    def layer(x):
        x = right_sine(jax.nn.softmax(x) + x)
        x = swish(x)  # here
        return jax.nn.relu(x + 1)

    report = check_gradient(lambda w: layer(layer(w)).sum(), W)
    assert_names(report, layer, "custom_vjp", "swish", line_of(swish_backward) + "swish_backward")
    assert report.source.endswith(" in layer") and report.modes == ("reverse",)


def test_a_rule_given_through_defjvps_is_found_by_its_function():
    def sine(x):  # defined
        return jnp.sin(x)

    ruled = jax.custom_jvp(sine)
    ruled.defjvps(lambda tangent, _, x: tangent * x)

    def fun(w):
        return ruled(w).sum()  # here

    assert_names(check_gradient(fun, W), fun, "custom_jvp", line_of(sine, "# defined"))


def test_kinks_that_cancel_are_named():
    def fun(w):
        return jnp.sum(jnp.where(w == 0, 0.0, jnp.sin(w)))  # here

    assert_names(check_gradient(fun, np.zeros(2)), fun, "where")


def test_harmless_suspects_are_passed_over():
    flip = with_jvp(lambda x: x, lambda x: -jnp.ones_like(x))

    def fun(w):
        shifted = flip(jnp.exp(w - lax.stop_gradient(w.max())))
        share = flip(shifted)  # two wrongs that cancel
        unused = swish(w)
        scale = lax.stop_gradient(w[0])  # here
        return (share / share.sum()) @ W + 0.01 * scale + 0 * unused.sum()

    assert_names(check_gradient(fun, W), fun, "stop_gradient")


def test_a_rule_over_foreign_code_is_named():
    def on_host(x):
        return jax.pure_callback(np.sin, jax.ShapeDtypeStruct(x.shape, x.dtype), x)

    def fun(w, slope):
        return with_vjp(on_host, slope)(w * w).sum()  # here

    assert check_gradient(fun, W, args=(jnp.cos,)).ok
    assert_names(check_gradient(fun, W, args=(jnp.sin,)), fun, "custom_vjp")


def test_a_rule_over_a_solver_is_named():
    def root(a):
        return lax.while_loop(lambda x: abs(x * x - a) > 1e-6 * a, lambda x: (x + a / x) / 2, a)

    def fun(a, half):
        return with_vjp(root, lambda a: half / root(a))(a)  # here

    assert check_gradient(fun, 2.0, args=(0.5,)).ok
    assert_names(check_gradient(fun, 2.0, args=(0.502,)), fun, "custom_vjp")


def test_a_bad_rule_inside_a_librarys_solver_is_pointed_to():
    def force(y, t, k):
        return -k * swish(y)  # here

    report = check_gradient(lambda k: odeint(force, jnp.ones(()), jnp.array([0.0, 1.0]), k)[-1], 0.7)
    assert report.culprit == "autodiff" and "odeint" in report.operation and line_of(force) in report.hint, (
        report
    )


def test_a_rule_whose_forward_pass_differs_is_named():
    double = jax.custom_vjp(lambda x: 2 * x)
    double.defvjp(lambda x: (3 * x, None), lambda _, g: (2 * g,))

    def fun(w):
        doubled = double(w)  # here
        return jnp.sum(jnp.sin(doubled))

    assert_names(check_gradient(fun, W), fun, "custom_vjp")


def test_a_home_made_primitive_is_named():
    cube = Primitive("cube")
    cube.def_abstract_eval(lambda x: x)
    mlir.register_lowering(cube, mlir.lower_fun(lambda x: x**3, multiple_results=False))
    ad.defjvp(cube, lambda tangent, x: 2 * x**2 * tangent)

    def fun(w):
        cubes = cube.bind(jnp.sin(w))  # here
        return jnp.sum(jnp.exp(cubes))

    assert_names(check_gradient(fun, W), fun, "cube")


def test_the_nan_that_does_harm_is_named():
    def fun(w):
        harmless = jnp.where(W > 0, jnp.log(W), 0.0)
        length = jnp.linalg.norm(w)
        gap = jnp.linalg.norm(w - W)  # here
        return w @ harmless + length + gap

    report = check_gradient(fun, W)
    assert_names(report, fun, "NaN", "sqrt in norm")
    assert "sqrt" in report.hint


def test_a_nan_born_early_in_a_loop_is_not_laid_on_those_who_inherit_it():
    def turn(carry, x):
        carry = jnp.tanh(carry) * 2
        return carry + jnp.log(x), None  # here

    report = check_gradient(lambda w: lax.scan(turn, w[0], w)[0], W)
    assert_names(report, turn, "log")
    assert report.culprit is None and "function is NaN" in report.hint


def test_a_nan_in_masked_data_is_named_where_it_enters():
    y = np.array([1.0, np.nan, 2.0])

    def fun(w):
        error = 2 * w - y  # here
        return jnp.sum(jnp.where(np.isnan(y), 0, error**2))

    assert_names(check_gradient(fun, W), fun, "in the data")


def test_repeated_eigenvalues_are_laid_on_eigh():
    def fun(A):
        values, vectors = jnp.linalg.eigh(A @ A.T)  # here
        return W @ (vectors * jnp.sqrt(values)[None]) @ vectors.T @ W

    report = check_gradient(fun, np.diag([1.0, 1.0, 2.0]))
    assert_names(report, fun, "eigh")
    assert "eigh" in report.hint and "where" not in report.hint and "sqrt" not in report.hint
    assert check_gradient(fun, np.diag([1.0, 1.5, 2.0])).ok


def test_the_users_frame_is_named_and_not_a_librarys():
    optax = pytest.importorskip("optax")

    def fun(w):
        return optax.scale_gradient(w, 0.5).sum()  # here

    assert_names(check_gradient(fun, W), fun, "scale_gradient")


def test_where_it_cannot_tell_it_says_so():
    report = check_gradient(lambda w: swish(w).sum() if w[0] > 0 else w.sum(), W)
    assert (report.culprit, report.source, report.operation) == ("autodiff", None, None)
    assert "cannot tell which line" in report.hint


def test_no_line_is_named_unless_autodiff_is_at_fault():
    for grad in (None, np.sin):
        report = check_gradient(total(right_sine), W, grad)
        assert (report.source, report.operation) == (None, None)


def test_each_leaf_has_a_verdict_and_each_faulty_leaf_a_row():
    params = {f"bad{i}": np.linspace(1, 2, 400 if i else 20) for i in range(7)} | {"good": W}

    def fun(p):
        return sum(jnp.sum(jnp.sin(leaf) if name == "good" else swish(leaf)) for name, leaf in p.items())

    report = check_gradient(fun, params)
    assert report.leaves == {f"['{name}']": "ok" if name == "good" else "wrong" for name in params}
    assert {row.location[:8] for row in report.rows} == {f"['bad{i}']" for i in range(7)}
