"""A loss, a model or a schedule means what it means at the time of the call."""

import copy
import pickle
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from jaxreg.core import compiled
from tests.oracles import allow_warnings, least_squares, optax_loop, run_python, scaled, table

X, Y = table()
POWER = 1.0


def test_a_loss_reads_the_current_value_and_compiles_once(compilations):
    def pinball(prediction, y):
        return jnp.maximum(tau * (y - prediction), (tau - 1) * (y - prediction))

    counts = []
    for tau in (0.1, 0.5, 0.9):
        fit = jaxreg.fit(X, Y, loss=pinball)
        counts.append(len(compilations))
        assert np.mean(fit.predict(X) > Y) == pytest.approx(tau, abs=5 / 120)
    assert counts[0] == counts[2]


def test_descent_reads_the_current_value_and_compiles_once(compilations):
    def huber(z, y):
        return optax.huber_loss(z, y, delta=delta)

    histories, counts = [], []
    for delta in (0.5, 2.0):  # noqa: B007
        fit = jaxreg.fit(X, Y, loss=huber, learning_rate=0.3, steps=9)
        histories.append(fit.history)
        counts.append(len(compilations))
    assert counts[0] == counts[1]
    for delta, history in zip((0.5, 2.0), histories, strict=True):
        assert_allclose(history, optax_loop(scaled(X), Y, optax.sgd(0.3), 9, jaxreg.losses.huber(delta))[1])


def powered(params, X):
    return params[0] + params[1] * jnp.abs(X[:, 0]) ** POWER


def test_a_fit_keeps_the_values_that_it_was_fitted_with(monkeypatch):
    first = jaxreg.fit(X, Y, model=powered, init=np.ones(2))
    monkeypatch.setitem(powered.__globals__, "POWER", 2.0)
    second = jaxreg.fit(X, Y, model=powered, init=np.ones(2))
    for fit, power in [(first, 1), (second, 2), (pickle.loads(pickle.dumps(first)), 1)]:
        column = abs(X[:, 0]) ** power
        assert_allclose(fit.params, least_squares(column, Y))
        assert_allclose(fit.predict(X[:3]), fit.params[0] + fit.params[1] * column[:3])


def test_a_copy_never_takes_on_another_program(monkeypatch):
    fit = jaxreg.fit(X, Y, model=powered, init=np.ones(2))
    pickled = pickle.dumps(fit)
    monkeypatch.setitem(powered.__globals__, "POWER", 2)  # A whole power is another operation.
    assert_array_equal(copy.deepcopy(fit).predict(X), fit.predict(X))
    with pytest.raises(ValueError, match="no longer computes"):
        pickle.loads(pickled)


def test_an_array_that_is_written_to_later():
    mix = np.ones(4)
    first = jaxreg.fit(X, Y, model=lambda p, X: p * (X @ mix), init=1.0)
    before = first.predict(X)
    mix[0] = 5
    assert_array_equal(first.predict(X), before)
    assert jaxreg.fit(X, Y, model=lambda p, X: p * (X @ mix), init=1.0).params == pytest.approx(
        (X @ mix) @ Y / np.sum((X @ mix) ** 2)
    )


@allow_warnings
def test_a_value_that_only_a_derivative_rule_reads():
    @jax.custom_vjp
    def clipped(z):
        return z

    clipped.defvjp(lambda z: (z, None), lambda _, cotangent: (cotangent * gain,))
    for gain in (1.0, 0.5):
        fit = jaxreg.fit(X, Y, loss=lambda z, y: 0.5 * (clipped(z) - y) ** 2, learning_rate=0.2, steps=5)
        assert_allclose(fit.history, optax_loop(scaled(X), Y, optax.sgd(0.2 * gain), 5)[1])


def test_schedules_and_optimizers_read_the_current_value():
    def schedule(step):
        return rate / (1 + step)

    def factory(learning_rate):
        return optax.sgd(learning_rate, momentum=rate)

    for rate in (0.1, 0.4):
        scheduled = jaxreg.fit(X, Y, learning_rate=schedule, steps=5)
        assert_allclose(scheduled.history, optax_loop(scaled(X), Y, optax.sgd(schedule), 5)[1], rtol=1e-6)
        built = jaxreg.fit(X, Y, optimizer=factory, learning_rate=0.1, steps=5)
        assert_allclose(built.history, optax_loop(scaled(X), Y, optax.sgd(0.1, rate), 5)[1])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_levels_off_when_every_call_has_a_new_program():
    program = """
import warnings, numpy as np, jaxreg
from jaxreg.core import compiled
warnings.simplefilter("ignore")
x = np.linspace(0, 1, 50)
for call in range(1, 25):
    loss = lambda z, y: (z - y) ** 2 + 1e-9 * (z - y) ** (2 * call)
    jaxreg.fit(x, x, loss=loss, learning_rate=0.1, steps=3)
    print(open("/proc/self/statm").read().split()[1], compiled._jitted.cache_info().currsize)
"""
    pages, programs = np.loadtxt(run_python("-c", program).stdout.splitlines()).T
    assert programs[11] == programs[-1] == compiled.KEPT_PROGRAMS
    assert pages[-1] - pages[-9] < (pages[8] - pages[0]) / 4


@pytest.mark.parametrize("name", ["value", "grad", "count", "z"])
@pytest.mark.parametrize(
    "options", [{}, {"optimizer": optax.lbfgs}, {"optimizer": optax.adam, "learning_rate": 0.1}]
)
def test_a_parameter_may_have_any_name(name, options):
    fit = jaxreg.fit(X, Y, model=lambda p, X: p[name] * X[:, 0] + p["b"], init={name: 1, "b": 0}, **options)
    assert_allclose([fit.params["b"], fit.params[name]], least_squares(X[:, 0], Y), rtol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"model": lambda p, X: p * (X[:, 0] - X[:, 0].mean()), "init": 1.0},
        {"model": lambda p, X: p * jnp.cumsum(X[:, 0]), "init": 1.0},
        {"model": lambda p, X: p[0] + p[1] * jnp.cumsum(X[:, 0]), "init": np.zeros(2)},
        {"model": lambda p, X: jax.lax.while_loop(lambda u: u < 9, lambda u: 2 * u, p) * X[:, 0], "init": 1},
        {"loss": lambda z, y: (z - y) ** 2 / jnp.var(y)},
        {"loss": lambda z, y: (z - y) ** 2 * np.arange(120)},
        {"loss": lambda z, y: (z - y) ** 2 if z[0] > 0 else z},
    ],
)
def test_a_function_that_mixes_rows_is_refused(options):
    with pytest.raises(jaxreg.InputError, match="from that row alone"):
        jaxreg.fit(X, Y, **options)


def test_a_model_that_squeezes_its_output():
    fit = jaxreg.solve(
        X, Y, model=lambda p, X: (X @ p["w"]).squeeze() + p["b"], init={"w": np.zeros((4, 1)), "b": 0}
    )
    assert_allclose(fit.summary().coef, least_squares(X, Y))


@pytest.mark.parametrize("is_used_first", [False, True])
def test_the_users_own_float32_program_and_the_fit_do_not_spoil_each_other(is_used_first):
    mix = np.array([0.1, 0.2, 0.3, 0.4])

    def model(params, X):
        return params * jnp.dot(X, mix)

    jitted = jax.jit(model)
    if is_used_first:
        jitted(1.0, X)
    fit = jaxreg.solve(X, Y, model=model, init=1.0)
    assert fit.params == pytest.approx((X @ mix) @ Y / np.sum((X @ mix) ** 2), rel=1e-12)
    assert_allclose(jitted(1.0, X), X @ mix, atol=1e-5)
    assert_allclose(jax.jit(lambda rows: model(1.0, rows))(X), X @ mix, atol=1e-5)
