import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jaxreg
from tests.oracles import allow_warnings, least_squares, scaled, table, textbook, with_ones

SCALES = ["none", "max", "mean", "zscore", "whiten"]


@given(
    seed=st.integers(0, 999),
    scale=st.sampled_from(SCALES),
    ddof=st.integers(0, 1),
    l2=st.sampled_from([0, 7]),
)
def test_descent_on_the_summary_is_the_loop_on_the_rows(seed, scale, ddof, l2):
    (X, y), l2 = table(seed=seed), l2 * (scale != "whiten")
    Z = scaled(X, scale, ddof)
    hessian = with_ones(Z).T @ with_ones(Z) / len(y) + np.diag([0, 1, 1, 1, 1]) * l2 / len(y)
    limit = 2 / np.linalg.eigvalsh(hessian)[-1]
    fit = jaxreg.fit(X, y, learning_rate=limit / 5, steps=25, scale=scale, ddof=ddof, l2=l2)
    theta, history = textbook(Z, y, limit / 5, 25, l2)
    assert_allclose(fit.history, history, rtol=1e-11)
    assert_allclose(fit.theta, theta, rtol=1e-9, atol=1e-12)
    assert_allclose([fit.predict(X), X @ fit.weights + fit.bias], [with_ones(Z) @ theta] * 2, atol=1e-10)
    assert fit.max_learning_rate == pytest.approx(limit)
    exact = jaxreg.solve(X, y, scale=scale, ddof=ddof, l2=l2)
    assert fit.gap == pytest.approx(fit.cost - exact.cost, abs=1e-10)
    assert_allclose(exact.theta, np.linalg.solve(hessian, with_ones(Z).T @ y / len(y)), rtol=1e-8)


def test_epsilon_stops_at_the_first_small_decrease():
    X, y = table()
    _, history = textbook(scaled(X), y, 0.05, 500)
    fit = jaxreg.fit(X, y, learning_rate=0.05, epsilon=1e-3)
    assert (fit.status, fit.steps) == ("converged", np.argmax(-np.diff(history) <= 1e-3) + 1)


def test_epsilon_waits_for_a_schedule_that_starts_at_zero():
    assert jaxreg.fit(*table(), learning_rate=optax.linear_schedule(0, 0.3, 10), epsilon=1e-9).gap < 1e-7


@pytest.mark.parametrize("steps", [0, 1, 20_000])
def test_steps_are_taken_exactly(steps):
    fit = jaxreg.fit(*table(), steps=steps)
    assert (fit.steps, len(fit.history), fit.cost) == (steps, steps + 1, fit.history[-1])
    assert fit.status == ("converged" if steps > 1 else "max_steps")


def test_running_out_of_steps_warns_when_the_library_was_to_stop():
    with pytest.warns(jaxreg.FitWarning, match="Not converged after 5 steps") as caught:
        assert jaxreg.fit(*table(), max_steps=5).status == "max_steps"
    assert caught[0].filename == __file__


@given(seed=st.integers(0, 999), mixing=st.floats(0, 7), rate=st.sampled_from([None, 0.2]))
@allow_warnings
def test_converged_means_every_prediction_is_within_a_millionth(seed, mixing, rate):
    X, y = table(seed=seed)
    X[:, 1] = X[:, 0] + X[:, 1] * 10**-mixing
    fit = jaxreg.fit(X, y, learning_rate=rate)
    error = np.abs(fit.predict(X) - with_ones(X) @ least_squares(X, y)).max() / y.std()
    assert (fit.status == "converged" and error < 1e-6) or (rate and fit.status == "max_steps")


@pytest.mark.parametrize(
    "convert",
    [
        *(np.float32, np.float16, np.int8, np.uint64, np.longdouble, np.asfortranarray, np.ndarray.tolist),
        *(jnp.asarray, pd.DataFrame, np.ma.array, np.vectorize(int, "O")),
        lambda X: jnp.asarray(X, "bfloat16"),
    ],
)
def test_any_real_array_is_fitted_in_float64(convert):
    X, y = table()
    X = np.abs(np.round(5 * X))
    fit = jaxreg.fit(convert(X), y)
    assert type(fit.weights) is np.ndarray
    assert_allclose(fit.weights, least_squares(X, y)[1:], rtol=1e-8)


def test_the_callers_settings_and_data_are_left_alone():
    X, y = table(5000, 30)
    X.flags.writeable = y.flags.writeable = False
    with jax.debug_nans(True), jax.numpy_dtype_promotion("strict"), np.errstate(all="raise"):
        batches = jaxreg.fit(X, y).predict_batches(X)
        assert next(batches).dtype == np.float64
        assert jnp.zeros(1).dtype == np.float32


@pytest.mark.parametrize(
    "options", [{}, {"loss": optax.huber_loss, "steps": 20}, {"optimizer": optax.adam, "steps": 20}]
)
@allow_warnings
def test_new_rates_and_new_data_do_not_recompile(options, compilations):
    jax.clear_caches()
    jaxreg.sweep(*table(), learning_rate=[0.01, 0.1], **options)
    first = len(compilations)
    for seed in range(1, 50):
        jaxreg.sweep(*table(120 + seed % 5, seed=seed), learning_rate=[0.002 * seed, 0.2], l2=seed, **options)
    assert len(compilations) == first > 0


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("ddof", [0, 1])
def test_fit_scaler(scale, ddof):
    X, _ = table()
    scaler = jaxreg.fit_scaler(X, scale=scale, ddof=ddof)
    assert_allclose(scaler.transform(X), scaled(X, scale, ddof), atol=1e-12)
    assert_allclose(scaler.inverse_transform(scaler.transform(X)), X, atol=1e-12)


def test_a_constant_column_scales_to_zero():
    X = np.column_stack([np.full(1000, 14.62), np.arange(1000)])
    for scale in ("mean", "zscore", "whiten"):
        assert not jaxreg.fit_scaler(X, scale).transform(X)[:, 0].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learning_rate": 0}, "learning_rate is 0"),
        ({"learning_rate": float("nan")}, "learning_rate is nan"),
        ({"learning_rate": [0.1, 1]}, "use sweep"),
        ({"steps": 2.5}, "steps is 2.5"),
        ({"scale": "standard"}, "'zscore'"),
        ({"l2": -1}, "l2 is -1"),
        ({"degree": True}, "degree is True"),
        ({"alpha": 0.1}, "'learning_rate'"),
        ({"b1": 0.9}, "'b1' is not an option"),
        ({"momentum": "high"}, "momentum is 'high'"),
        ({"optimizer": "adamm"}, "optimizer is 'adamm'"),
        ({"optimizer": optax.adam(0.1), "learning_rate": 0.1}, "has no learning_rate"),
        ({"model": jnp.dot}, "needs init"),
        ({"features": ["x9"]}, "'x9' is neither"),
        ({"features": ["x1", "x1"]}, "twice"),
        ({"features": 7.5}, "neither"),
        ({"degree": 30}, "46,375 columns"),
        ({"steps": 10**9}, "record_every"),
        ({"na_values": [-200]}, "array"),
        ({"distributed": True}, "initialize"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        jaxreg.fit(*table(), **options)
