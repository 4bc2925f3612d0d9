"""The user's own precision and random numbers, and gradients at the limits of rounding."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.ode import odeint
from jax.lax import stop_gradient

from jaxreg.gradcheck import check_gradient
from tests.gradcheck.cases import UNEVEN, W, cost, optimum, regression, slopes, total, with_jvp, with_vjp
from tests.gradcheck.lines import assert_names


def sigmoids(x):
    decay = jnp.exp(-x)  # here
    return jnp.sum(1 / (1 + decay))


@pytest.mark.parametrize("x64", [False, True])
def test_a_nan_in_float32_is_a_fault(x64):
    x = np.float32([-100, 0.5])
    with jax.enable_x64(x64):
        assert np.isnan(jax.grad(sigmoids)(x)[0])
        report = check_gradient(sigmoids, x)
    assert_names(report, sigmoids, "exp")
    assert (report.culprit, report.location) == ("autodiff", "[0]") and "float32" in report.hint


def test_the_same_is_right_in_float64_and_in_a_stable_form():
    with jax.enable_x64(True):
        assert check_gradient(sigmoids, np.array([-100.0, 0.5])).ok
    assert check_gradient(total(jax.nn.sigmoid), np.float32([-100, 0.5])).ok


def test_an_overflow_after_a_cast_to_float16_is_a_fault():
    def fun(x):
        return jnp.log1p(jnp.exp(x.astype(jnp.float16))).sum()  # here

    assert_names(check_gradient(fun, np.float32([20, 1])), fun, "exp")


def mean_growth(x):
    return jnp.sum(jnp.expm1(x) / x)  # here


@pytest.mark.parametrize(("x64", "x"), [(True, 3e-17), (False, 3e-17), (False, np.float32(1e-8))])
def test_a_derivative_that_loses_its_digits_is_named(x64, x):
    with jax.enable_x64(x64):
        report = check_gradient(mean_growth, np.array([x, 0.5], type(x)))
    assert_names(report, mean_growth, "loss of digits")


def test_sinc_passes_only_if_jax_gets_it_right(x64):
    is_right = np.isclose(jax.grad(jnp.sinc)(3e-11), -(np.pi**2) / 3 * 3e-11, rtol=0.01, atol=0)
    assert (check_gradient(jnp.sinc, 3e-11).verdict == "wrong") != is_right


@pytest.mark.parametrize(
    ("fun", "x"),
    [
        (total(jnp.tanh), [9.0, 12.0]),
        (total(jax.nn.sigmoid), [17.0]),
        (lambda z: -jax.nn.log_softmax(z)[0], [1025.0, 1000.0]),
        (lambda z: jax.nn.logsumexp(z) - z[0], [25.0, 0.0]),
        (total(jnp.exp), [-200.0]),
    ],
)
def test_saturation_in_float32_is_no_fault(fun, x):
    assert check_gradient(fun, np.float32(x)).verdict != "wrong"


def test_a_float32_optimum_is_no_fault():
    X, y = regression(200, 3, np.float32)
    for target in (y, X @ np.float32(W) + 1000):
        params = jax.tree.map(np.float32, optimum(X.astype(float), target.astype(float)))
        report = check_gradient(cost(X, target), params)
        assert report.ok, report


def test_a_kink_that_float32_steps_across_is_no_fault():
    def fun(w):
        return jnp.sum(jax.nn.relu(w[0] * w[1] - w[2]))

    w = np.float32([1 + 2**-12, 1 + 2**-12, 1 + 2**-11])  # the product exceeds the third by half a last digit
    assert not jax.grad(fun)(w).any()
    assert check_gradient(fun, w).verdict != "wrong"


def log_softmax_slopes(z):
    tail = np.exp(z[1:] - z[0])
    return np.r_[tail.sum(), -tail] / (1 + tail.sum())


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize(
    ("fun", "x", "grad"),
    [
        (total(jnp.expm1), [-40.0], np.exp),
        (total(jnp.expm1), [-40.0, 0.5], np.exp),
        (total(lambda x: jnp.expm1(x) + 1), [-40.0], np.exp),
        (lambda z: jax.nn.log_softmax(z)[0], [25.0, 0.0], log_softmax_slopes),
        (lambda z: jax.nn.log_softmax(z)[0], [40.0, 0.0, 1.0], log_softmax_slopes),
        (total(jnp.tanh), [20.0], lambda x: np.cosh(x) ** -2),
        (total(lambda w: 1 - jnp.cos(w)), [1e-9], np.sin),
        (total(lambda w: 1 - jnp.cos(w)), [1e-9], None),
        (total(lambda w: jnp.sqrt(1 + w * w) - 1), [1e-10, 1e-9], None),
        (lambda w: 1 - jnp.cos(w[0]) if w[0] > 0 else w[0], [1e-9], np.sin),
        (total(with_jvp(jnp.expm1, jnp.exp)), [-40.0], None),
    ],
)
def test_a_right_closed_form_or_rule_is_not_blamed_for_lost_digits(fun, x, grad, x64):
    with jax.enable_x64(x64):
        report = check_gradient(fun, np.array(x), grad)
    assert report.verdict != "wrong" or (report.culprit == "autodiff" and "digits" in report.operation), (
        report
    )


@pytest.mark.parametrize("half", [jnp.bfloat16, jnp.float16])
@pytest.mark.parametrize(("factor", "verdict"), [(1.0, "ok"), (1.3, "wrong"), (0.85, "wrong")])
def test_a_half_precision_cast_excuses_no_gross_error(half, factor, verdict):
    def fun(w):
        return jnp.sum(0.1 * jax.scipy.special.erf(w.astype(half)))

    report = check_gradient(fun, W, lambda w: factor * 0.2 / np.sqrt(np.pi) * np.exp(-w * w))
    assert report.verdict == verdict and report.culprit in (None, "closed_form"), report


def test_long_float32_sums_in_a_closed_form_are_not_called_wrong():
    X, y = regression(300_000, 2, np.float32)
    X = np.abs(X)
    gram = np.cumsum(X[:, :, None] * X[:, None, :], axis=0)[-1]  # one term at a time, in float32

    def fun(w):
        return jnp.mean((X @ w) ** 2) / 2

    exact = X.astype(float).T @ X.astype(float)
    assert np.abs(gram / exact - 1).max() > 2e-5
    assert check_gradient(fun, np.array([0.3, 1.2]), lambda w: gram @ w / len(y)).verdict != "wrong"
    assert (
        check_gradient(fun, np.array([0.3, 1.2]), lambda w: exact @ w / len(y) * [1, 1.02]).verdict == "wrong"
    )


def test_a_miscount_is_still_wrong_with_float32_data():
    X, y = regression(20_000, 3, np.float32)
    report = check_gradient(cost(X, y), {"w": W, "b": 0.5}, slopes(X, y, times=20_000 / 19_999))
    assert (report.verdict, report.culprit) == ("wrong", "closed_form"), report


@pytest.mark.parametrize("spoil", [stop_gradient, with_jvp(lambda x: x, lambda x: 1.01 + 0 * x)])
def test_a_fault_below_the_rounding_of_the_value_is_found(spoil):
    def fun(w):
        faint = spoil(jnp.sin(w[1]))  # here
        return UNEVEN[0] * jnp.sin(w[0]) + UNEVEN[1] * faint

    report = check_gradient(fun, W[:2])
    assert_names(report, fun)
    assert report.location == "[1]"


def test_a_fault_in_a_coordinate_with_almost_no_effect_is_found():
    w = np.random.default_rng(0).uniform(0.5, 1, 5000)
    weights, fault = np.ones(5000), np.ones(5000)
    weights[1234], fault[1234] = 1e-18, 0
    activation = with_vjp(jnp.sin, lambda w: jnp.cos(w) * fault)

    def fun(w):
        return weights @ activation(w)  # here

    report = check_gradient(fun, w)
    assert_names(report, fun, "custom_vjp")
    assert report.location == "[1234]"


def decay(rate, season=lambda t: 1, **tolerances):
    times = jnp.array([0.0, 2.0])
    return odeint(lambda y, t, k: -k * y * season(t), jnp.ones(()), times, rate, **tolerances)[-1]


def test_a_solver_is_judged_to_its_tolerance():
    report = check_gradient(decay, 0.7, lambda rate: -2 * np.exp(-2 * rate))
    assert report.ok and "solver" in report.coverage, report
    assert check_gradient(decay, 0.7, lambda rate: -2.1 * np.exp(-2 * rate)).culprit == "closed_form"
    # Here differences of the computed solution are 2e-4 off the exact slope, and then far more.
    assert check_gradient(lambda rate: decay(rate, jnp.cos), 0.7).verdict != "wrong"
    assert check_gradient(lambda rate: decay(rate, jnp.cos, rtol=1e-5, atol=1e-5), 0.7).verdict != "wrong"


@pytest.mark.parametrize("runs_first", [True, False])
def test_a_jitted_function_over_numpy_data_works_at_both_precisions(runs_first):
    data = np.array([0.1, 0.2, 0.7])
    fun = jax.jit(lambda w: jnp.sum(jnp.sin(w) * data))
    if runs_first:
        fun(W)
    assert check_gradient(fun, W, lambda w: np.cos(w) * data).ok
    assert check_gradient(fun, W, lambda w: np.cos(w) * data * (1 + 1e-8)).culprit == "closed_form"
    assert (jnp.sin(W) * data).dtype == jax.grad(fun)(W).dtype == np.float32


@pytest.mark.parametrize("x64", [False, True])
def test_the_users_own_random_numbers_are_used(x64):
    key, w = jax.random.key(0), np.linspace(1, 2, 8, dtype=np.float32)
    with jax.enable_x64(x64):
        noise = np.asarray(jax.random.normal(key, w.shape, w.dtype))
        report = check_gradient(
            lambda w: w**2 @ jax.random.normal(key, w.shape, w.dtype), w, lambda w: 2 * w * noise
        )
    assert report.ok, report


@pytest.mark.parametrize("how", ["traced", "callback", "Python control flow"])
def test_a_random_function_is_called_random(how):
    rng = np.random.default_rng(0)

    def fun(w):
        if how == "callback":
            return w.sum() + jax.pure_callback(
                lambda: np.float32(rng.random()), jax.ShapeDtypeStruct((), "float32")
            )
        power = 2 if how == "traced" or w[0] > 0 else 3
        return jnp.sum(w**power * (rng.random(w.shape) < 0.5))

    report = check_gradient(fun, np.linspace(1, 2, 20))
    assert (report.verdict, report.culprit) == ("inconclusive", None) and "random" in report.hint, report
