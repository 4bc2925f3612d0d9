"""Every optimizer means here what it means in a plain optax loop."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import nnls

import jaxreg
from jaxreg.run import programs
from tests.oracles import allow_warnings, least_squares, optax_loop, scaled, table, with_ones

X, Y = table()
CLOSE = np.column_stack([X[:, 0], X[:, 0] + 0.02 * X[:, 1], X[:, 2]])
Y_CLOSE = 5 + CLOSE @ [3, -2, 1]


@allow_warnings
def test_a_constraint_is_not_whitened_away():
    fit = jaxreg.fit(CLOSE, Y_CLOSE, optimizer=optax.chain(optax.sgd(0.3), optax.keep_params_nonnegative()))
    assert fit.scale == "zscore"
    assert_allclose(fit.theta, nnls(with_ones(scaled(CLOSE)), Y_CLOSE)[0], atol=1e-8)


@allow_warnings
@pytest.mark.parametrize(
    ("optimizer", "scale"),
    [
        (optax.adamw, "zscore"),
        (optax.chain(optax.add_decayed_weights(0.01), optax.sgd(0.3)), "zscore"),
        (optax.chain(optax.stateless(lambda updates, _: updates.at[1].set(0)), optax.sgd(0.3)), "zscore"),
        (optax.sgd(0.3), "whiten"),
        (optax.adam, "whiten"),
        (optax.lbfgs, "whiten"),
    ],
)
def test_only_optimizers_that_do_not_mind_are_whitened(optimizer, scale):
    assert jaxreg.fit(CLOSE, Y_CLOSE, optimizer=optimizer, max_steps=50).scale == scale


@pytest.mark.parametrize("optimizer", [optax.rprop(0.1), optax.MultiSteps(optax.sgd(0.3), 4)])
def test_an_idle_step_does_not_meet_epsilon(optimizer):
    fit = jaxreg.fit(X, Y, optimizer=optimizer, epsilon=1e-12)
    assert fit.status == "converged" and fit.gap < 1e-9


@allow_warnings
@pytest.mark.parametrize("on_rows", [{}, {"loss": optax.l2_loss}])
def test_a_line_search_followed_by_clipping(on_rows):
    optimizer = optax.chain(optax.lbfgs(), optax.clip_by_global_norm(0.1))
    fit = jaxreg.fit(X, Y, optimizer=optimizer, steps=12, **on_rows)
    assert_allclose(fit.history, optax_loop(scaled(X), Y, optimizer, 12)[1], rtol=1e-8)
    assert jaxreg.fit(X, Y, optimizer=optimizer, **on_rows).gap < 1e-9


@allow_warnings
@pytest.mark.parametrize(
    ("spell", "limit"),
    [
        (lambda rate: {"optimizer": partial(optax.sgd), "learning_rate": rate}, 1),
        (lambda rate: {"optimizer": partial(optax.sgd, momentum=0.5), "learning_rate": rate}, 1.5),
        (lambda rate: {"optimizer": partial(optax.sgd, learning_rate=rate)}, 1),
        (lambda rate: {"optimizer": optax.sgd(rate, 0.5, nesterov=True)}, 0.75),
        (lambda rate: {"optimizer": optax.scale(-rate)}, 1),
        (
            lambda rate: {
                "optimizer": lambda learning_rate: optax.sgd(2 * learning_rate),
                "learning_rate": rate,
            },
            0.5,
        ),
    ],
)
def test_plain_descent_is_judged_alike_however_it_is_spelt(spell, limit):
    limit *= jaxreg.solve(X, Y).max_learning_rate
    below, above = (jaxreg.fit(X, Y, steps=3, **spell(limit * factor)) for factor in (0.99, 1.01))
    assert (below.status, above.status, above.stable_rate) == ("max_steps", "diverged", pytest.approx(limit))


@allow_warnings
@pytest.mark.parametrize("call", [jaxreg.fit, lambda *data, **options: jaxreg.sweep(*data, **options)[0]])
@pytest.mark.parametrize(
    ("factory", "keywords"),
    [
        (optax.lbfgs, {"linesearch": None}),
        (optax.contrib.prodigy, {"betas": (0.8, 0.99)}),
        (
            lambda learning_rate, key: optax.noisy_sgd(learning_rate, key=jax.random.wrap_key_data(key)),
            {"key": jax.random.PRNGKey(7)},
        ),
        (optax.noisy_sgd, {"key": jax.random.key(7)}),
    ],
)
def test_a_keyword_is_passed_on_as_one_value(call, factory, keywords):
    fit = call(X, Y, optimizer=factory, learning_rate=0.1, steps=10, **keywords)
    assert_allclose(fit.history, optax_loop(scaled(X), Y, factory(0.1, **keywords), 10)[1], rtol=1e-6)


def test_optax_takes_a_raw_key():
    raw, typed = (
        jaxreg.fit(X, Y, optimizer="noisy_sgd", learning_rate=0.1, steps=5, key=key(7))
        for key in (jax.random.PRNGKey, jax.random.key)
    )
    assert_allclose(raw.history, typed.history)


@allow_warnings
def test_a_list_of_such_values_is_swept():
    sweep = jaxreg.sweep(
        X, Y, optimizer="prodigy", learning_rate=1, betas=[(0.8, 0.99), (0.9, 0.999)], steps=9
    )
    assert sweep.table.betas.tolist() == ["(0.8, 0.99)", "(0.9, 0.999)"]
    assert_allclose(sweep[1].history, optax_loop(scaled(X), Y, optax.contrib.prodigy(), 9)[1], rtol=1e-6)


def test_a_mask_with_no_rate():
    options = {"model": lambda p, X: X @ p["w"] + p["b"], "init": {"w": np.zeros(4), "b": 0}, "steps": 30}
    options |= {"optimizer": optax.adamw, "weight_decay": 0.5}
    chosen = jaxreg.fit(X, Y, mask={"w": False, "b": False}, **options)
    plain = jaxreg.fit(X, Y, **options | {"weight_decay": 0.0, "learning_rate": chosen.learning_rate})
    assert_allclose(chosen.history, plain.history)


@pytest.mark.parametrize(
    "name", ["lamb", "adafactor", "fromage", "lion", "rmsprop", "adagrad", "prodigy", "schedule_free_sgd"]
)
def test_optimizers_reach_the_optimum_with_no_rate(name):
    assert_allclose(jaxreg.fit(X, Y, optimizer=name).weights, least_squares(X, Y)[1:], atol=1e-5)


def test_a_default_rate_that_is_too_small_for_the_target():
    fit = jaxreg.fit(X, 500 + 100 * Y, optimizer="schedule_free_adamw")
    assert_allclose(fit.weights, 100 * least_squares(X, Y)[1:], atol=1e-3)


def test_a_schedule_free_optimizer_gives_its_average(x64):
    optimizer, A = optax.contrib.schedule_free_sgd(0.3), jnp.asarray(with_ones(scaled(X)))
    theta = jnp.zeros(5)
    state = optimizer.init(theta)
    for _ in range(8):
        updates, state = optimizer.update(A.T @ (A @ theta - Y) / 120, state, theta)
        theta = optax.apply_updates(theta, updates)
    answer = optax.contrib.schedule_free_eval_params(state, theta)
    fit = jaxreg.fit(X, Y, optimizer="schedule_free_sgd", learning_rate=0.3, steps=8)
    assert_allclose([*fit.theta, fit.cost], [*answer, np.mean((A @ answer - Y) ** 2) / 2], rtol=1e-6)


@pytest.mark.parametrize(
    ("optimizer", "message"),
    [
        (optax.contrib.sam, "needs 'optimizer', 'adv_optimizer'"),
        (
            optax.contrib.sam(optax.sgd(0.1), optax.sgd(0.01), opaque_mode=True),
            "must update plain parameters",
        ),
        (optax.lookahead(optax.sgd(0.1), 5, 0.5), "lookahead"),
    ],
)
def test_an_optimizer_that_needs_more_is_refused(optimizer, message):
    with pytest.raises(jaxreg.InputError, match=message):
        jaxreg.fit(X, Y, optimizer=optimizer)


@allow_warnings
@pytest.mark.parametrize("options", [{}, {"optimizer": optax.noisy_sgd, "key": 0, "eta": 1e-30}])
def test_trials_that_have_stopped_leave_the_batch(options, monkeypatch):
    lane_steps, advance = [], programs.advance

    def spy(runs, solution, limits, **static):
        after, costs = advance(runs, solution, limits, **static)
        lane_steps.append(len(after.solution.steps) * (int(after.solution.steps.max()) - limits[0]))
        return after, costs

    monkeypatch.setattr(programs, "advance", spy)
    (X, y), rates = table(2000, 10), np.array([0.3, 0.001, *np.linspace(0.2, 0.6, 14)])
    options = options | {"loss": "huber", "max_steps": 4000, "record_every": 3}
    sweep = jaxreg.sweep(X, y, learning_rate=rates, **options)
    assert sweep[1].steps == 4000 and sum(lane_steps) < 2 * sweep.table.steps.sum() + 8000
    for trial in (0, 1, 15):
        alone = jaxreg.fit(X, y, learning_rate=rates[trial], **options)
        assert_allclose(sweep[trial].history, alone.history, rtol=1e-10)
        assert np.isnan(sweep.history[trial, len(alone.history) :]).all()
