import numpy as np
import optax
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import loguniform, uniform
from sklearn.model_selection import ParameterSampler

import jaxreg
from jaxreg import InputError
from tests.oracles import allow_warnings, table

pytestmark = allow_warnings
X, Y = table()


def test_a_random_search_is_its_fits_in_order_under_one_vmap_for_each_optimizer():
    space = {"learning_rate": loguniform(1e-3, 0.3), "l2": uniform(0, 9), "momentum": uniform(0, 0.9)}
    sampler = ParameterSampler(space | {"optimizer": ["sgd", "adam"]}, 12, random_state=0)
    sweep = jaxreg.sweep(X, Y, trials=sampler, steps=40, cv=3)
    assert len(sweep) == 12 and len(sweep._fits.each) == 2
    for fit, (_, row), trial in zip(sweep, sweep.table.iterrows(), sampler, strict=True):
        if trial["optimizer"] == "adam":
            assert np.isnan(row.momentum) and trial.pop("momentum")
        assert row[list(trial)].to_dict() == trial
        assert_allclose(fit.history, jaxreg.fit(X, Y, steps=40, **trial).history, rtol=1e-10)


TRIALS = [
    {"learning_rate": 0.1, "batch_size": 16},
    {"learning_rate": 0.2, "l2": 3.0},
    {"optimizer": "adam", "learning_rate": 0.1},
    {"l2": 1.0, "degree": 2},
]


@pytest.mark.parametrize(
    "form", [list, iter, pd.DataFrame, pl.DataFrame, lambda rows: pa.table(pd.DataFrame(rows))]
)
def test_a_trial_takes_what_it_lacks_from_the_call(form):
    sweep = jaxreg.sweep(X, Y, trials=form(TRIALS), steps=20, l2=0.5)
    assert sweep.table.l2.tolist() == [0.5, 3, 0.5, 1]
    assert sweep.table.learning_rate.tolist() == [fit.learning_rate for fit in sweep]
    for fit, trial in zip(sweep, TRIALS, strict=True):
        assert_allclose(fit.theta, jaxreg.fit(X, Y, **{"steps": 20, "l2": 0.5} | trial).theta, rtol=1e-10)


def test_each_trial_runs_with_each_value_of_a_list_and_a_repeat_keeps_its_row():
    trials = [{"learning_rate": 0.1}, {"learning_rate": 0.3}, {"learning_rate": 0.1}]
    sweep = jaxreg.sweep(X, Y, trials=trials, seed=[4, 5], steps=9, cv=3)
    assert sweep.table.learning_rate.tolist() == [0.1, 0.1, 0.3, 0.3, 0.1, 0.1]
    assert sweep.table.seed.tolist() == [4, 5] * 3
    assert_array_equal(sweep.cv_history[:2], sweep.cv_history[4:])


def test_equal_values_are_one_setting_and_a_repeat_is_no_replicate():
    trials = [
        {"loss": jaxreg.losses.huber(2.0), "l2": l2, "seed": seed}
        for l2, seed in [(1, 0), (1.0, 1), (1, 1.0)]
    ]
    assert jaxreg.sweep(X, Y, trials=trials, cv=2).summary().seeds.tolist() == [2, 1]


def test_a_sweeps_own_table_can_be_run_again():
    first = jaxreg.sweep(X, Y, optimizer=["sgd", "adam"], momentum=[0.5], learning_rate=[0.1], steps=9)
    again = jaxreg.sweep(X, Y, trials=first.table[first.varied].to_dict("records"), steps=9)
    assert_array_equal(again.history, first.history)


def test_a_sequence_that_is_one_value_stays_one():
    trials = [{"betas": (0.9, 0.99)}, {"betas": (0.5, 0.9)}]

    def adam(learning_rate, betas=(0.9, 0.999)):
        return optax.adam(learning_rate, *betas)

    sweep = jaxreg.sweep(X, Y, trials=trials, optimizer=adam, learning_rate=0.1, steps=9)
    alone = jaxreg.fit(X, Y, optimizer=optax.adam(0.1, 0.5, 0.9), steps=9)
    assert_allclose(sweep[1].theta, alone.theta, rtol=1e-10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trials": []}, "list of dicts"),
        ({"trials": 20}, "list of dicts"),
        ({"trials": {"l2": [1, 2]}}, "list of dicts"),
        ({"trials": [{"lr": 0.1}]}, "Did you mean 'learning_rate'"),
        ({"trials": [{"l2": -1}]}, "l2 is -1"),
        ({"trials": [{"l2": [1, 2]}]}, "l2 is"),
        ({"trials": [{"l2": 1}], "l2": [1, 2]}, "one place"),
        ({"trials": [{"features": ["x1"]}]}, "the same for all"),
    ],
)
def test_bad_trials_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        jaxreg.sweep(X, Y, **options)
