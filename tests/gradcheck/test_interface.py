import collections
import doctest
import gc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from xml.etree import ElementTree

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxreg.gradcheck import assert_gradient, check, check_gradient, staging
from tests.gradcheck.cases import GRAD, MSE, X32, P, W, total, with_vjp, y32

SQUARES = total(jnp.square)


@pytest.mark.parametrize("x64", [False, True])
def test_the_callers_precision_neither_matters_nor_changes(x64):
    with jax.enable_x64(x64):
        report = check_gradient(SQUARES, jnp.asarray(W), lambda w: 2 * w * (1 + 1e-8))
        assert report.culprit == "closed_form"
        assert jax.config.jax_enable_x64 == x64


def test_args_reach_both_functions_and_a_closed_form_may_write_to_its_inputs():
    def grad(w, X, y, power):
        y -= X @ w
        w *= 0
        return -power * X.T @ y ** (power - 1)

    w, y = W.copy(), y32.copy()
    assert check_gradient(lambda w, X, y, power: jnp.sum((y - X @ w) ** power), w, grad, args=(X32, y, 2)).ok
    assert (w == W).all() and (y == y32).all()


def test_a_closed_form_may_need_jax_arrays():
    assert check_gradient(lambda w: w[0] ** 2, W, lambda w: (0 * w).at[0].set(2 * w[0])).ok


def test_integer_leaves_are_left_alone():
    params = {"w": W, "power": 3, "rows": np.array([0, 2])}
    report = check_gradient(
        lambda p: jnp.sum(p["w"][p["rows"]] ** p["power"]),
        params,
        lambda p: {"w": 3 * p["w"] ** 2 * [1, 0, 1]},
    )
    assert report.ok and "left alone: 2" in report.coverage


def test_locations_name_the_leaf_and_index():
    Layer = collections.namedtuple("Layer", "kernel gain")
    params = [Layer(np.ones((2, 3)), 2.0)]
    slope = np.array([[2, 2, 2], [2, 2, 5.0]])
    report = check_gradient(lambda p: p[0].gain * p[0].kernel.sum(), params, lambda p: [Layer(slope, 6.0)])
    assert report.location == "[0].kernel[1, 2]"
    assert check_gradient(lambda x: x**3, 2.0, lambda x: x**2).location == "params"
    assert check_gradient(MSE, P, lambda p: {"w": GRAD(p)["w"]}).location == "['b']"


def test_a_complex_closed_form_follows_the_convention_of_jax():
    z, fun = np.array([1 + 2j, 3 - 1j]), total(lambda z: abs(z) ** 2)
    assert check_gradient(fun, z, lambda z: 2 * z.conj()).ok
    assert check_gradient(fun, z, lambda z: 2 * z).location == "[0].imag"


def test_a_function_whose_globals_change_is_seen_afresh():
    state = {"scale": 1.0, "data": np.ones(3)}

    def fun(w):
        return state["scale"] * jnp.sum(state["data"] * w)

    for change in ({}, {"scale": 1 + 1e-7}, {"data": np.arange(3.0)}):
        state.update(change)
        assert check_gradient(fun, W, lambda w: state["scale"] * state["data"]).ok


def test_a_repeated_check_compiles_nothing(monkeypatch):
    check_gradient(MSE, P)
    monkeypatch.setattr(jax.stages.Lowered, "compile", lambda self: pytest.fail("compiled again"))
    assert check_gradient(MSE, {**P, "b": 7.0}).ok


def test_a_report_is_a_named_table_in_a_notebook_and_at_the_prompt():
    key = "<script>&$x$"
    report = check_gradient(lambda p: jnp.sum(p[key] ** 2), {key: np.array([3.0])}, lambda p: p)
    page = ElementTree.fromstring(report._repr_html_().replace("<br>", "<br/>"))
    heading, row = ([cell.text for cell in row] for row in page.iter("tr"))
    assert heading == ["coordinate", "autodiff", "closed form", "differences", "±", "status"]
    assert row[:4] == [f"[{key!r}][0]", "6", "3", "6"] and page.find(".//script") is None
    assert page.find("p/b").text == repr(report).splitlines()[0]
    printed = [line.split() for line in repr(report).splitlines()]
    assert " ".join(heading).split() in printed and " ".join(row).split() in printed
    assert "<table" not in replace(report, rows=())._repr_html_()


def test_assert_gradient_fails_with_the_report():
    assert_gradient(SQUARES, W, lambda w: 2 * w)
    report = check_gradient(SQUARES, W, lambda w: w)
    with pytest.raises(AssertionError) as failure:
        assert_gradient(SQUARES, W, lambda w: w)
    assert str(failure.value) == str(report)
    assert str(report).startswith("Gradient wrong: the closed form at [0]") and not report
    with pytest.raises(AssertionError, match="inconclusive"):
        assert_gradient(total(jnp.sign), np.zeros(1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fun": 3}, "fun must be a function"),
        ({"fun": lambda w: jnp.argmax(w)}, r"floating-point values, not int"),
        ({"fun": lambda w: None}, "not NoneType"),
        ({"has_aux": True}, "must return a pair"),
        ({"argnums": 1}, "argnums must be"),
        ({"argnums": (0, 0)}, "argnums must be"),
        ({"argnums": ()}, "argnums must be"),
        ({"fun": lambda w: np.sin(w).sum()}, "jax.numpy"),
        ({"params": [1, 2]}, "no floating-point value"),
        ({"params": np.array([1.0, np.nan])}, r"\[1\] is nan"),
        ({"grad": W}, "grad must be a function"),
        ({"args": W}, "args must be a tuple"),
        ({"order": 3}, "order must be 1 or 2"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        check_gradient(**{"fun": SQUARES, "params": W} | arguments)


def test_a_slope_for_an_integer_is_an_error():
    def fun(p):
        return p["w"] @ p["w"] + p["b"]

    with pytest.raises(ValueError, match=r"slope for \['b'\].*write 0.0"):
        check_gradient(fun, {"w": W, "b": 0}, lambda p: {"w": 2 * p["w"], "b": 12345})
    assert check_gradient(fun, {"w": W, "b": 3}, lambda p: p | {"w": 2 * p["w"]}).ok
    assert check_gradient(fun, {"w": W, "b": 3}, jax.grad(fun, allow_int=True)).ok


def test_an_exception_in_the_users_code_reaches_them():
    def broken(w):
        raise KeyError("mine")

    backward_breaks = with_vjp(SQUARES, broken)
    for fun, grad in [(broken, None), (SQUARES, broken), (backward_breaks, None)]:
        with pytest.raises(KeyError, match="mine"):
            check_gradient(fun, W, grad)
    with pytest.raises(AttributeError, match="no_such"):
        check_gradient(SQUARES, W, lambda w: w.no_such)


def test_a_function_that_fails_as_called_is_checked_in_float64_and_the_report_says_so():
    def fun(w):
        assert w.dtype == np.float64, "needs float64"
        return w @ w

    report = check_gradient(fun, W)
    assert report.ok and "AssertionError: needs float64" in report.coverage


def test_compiled_code_is_kept_within_a_bound(monkeypatch):
    monkeypatch.setattr(staging, "_KEPT_EXECUTABLES", 5)
    for power in (2, 3, 4):
        assert check_gradient(lambda w, power: jnp.sum(w**power), W, args=(power,)).ok
    assert len(staging.executables) == 5


def test_no_data_outlive_a_check():
    data = np.random.default_rng(0).normal(size=(1234, 3))
    assert check_gradient(lambda w, data: jnp.tanh(data @ w).sum(), W, args=(data,)).ok
    gc.collect()
    assert not [array for array in jax.live_arrays() if array.shape == data.shape]


def test_checks_may_run_on_several_threads():
    def check_power(power):
        return check_gradient(lambda w: jnp.sum(w**power * W), W, lambda w: 3 * w**2 * W).ok

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(check_power, (2, 3, 4))) == [False, True, False]


def test_the_examples_in_the_docstrings_run():
    assert doctest.testmod(check) == (0, 5)
