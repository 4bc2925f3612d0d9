import numpy as np
import optax
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold

import jaxreg
from jaxreg.data.dataset import Batch
from jaxreg.data.folds import shuffled_folds
from tests.oracles import allow_warnings, table, textbook, with_ones
from tests.study.networks import NETWORK, waves

pytestmark = allow_warnings
X, Y = table()
RATES = [0.01, 0.1, 0.5, 1.7]


def test_the_curve_is_that_of_a_textbook_loop_on_each_fold():
    folds = KFold(3)
    sweep = jaxreg.sweep(X, Y, learning_rate=RATES[:3], steps=100, cv=folds)
    assert_array_equal(sweep.cv_steps, range(0, 101, 2))

    def held_out(rate, steps, train, test):
        Z = (X - X[train].mean(axis=0)) / X[train].std(axis=0)
        return np.mean((with_ones(Z[test]) @ textbook(Z[train], Y[train], rate, steps)[0] - Y[test]) ** 2)

    wanted = [
        [np.mean([held_out(rate, steps, *split) for split in folds.split(X)]) for steps in sweep.cv_steps]
        for rate in RATES[:3]
    ]
    assert_allclose(sweep.cv_history, wanted, rtol=1e-10)
    assert_array_equal(sweep.table.best_step, sweep.cv_steps[sweep.cv_history.argmin(axis=1)])


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ((X, Y), {}),
        ((X, Y), {"optimizer": optax.adam, "scale": "whiten", "l2": [0, 9], "degree": 2}),
        ((X, Y), {"scale": "max", "intercept": False, "cv": 0.3}),
        ((X, Y), {"loss": "huber", "sample_weight": np.arange(120) % 3}),
        ((X, Y > 3), {"loss": "logistic", "batch_size": 16, "seed": [1, 2]}),
        (waves(), NETWORK | {"learning_rate": [0.003, 0.01, 0.03], "cv": 0.2}),
    ],
)
def test_a_point_is_the_score_of_a_sweep_that_ends_there(data, options):
    options = {"learning_rate": RATES, "cv": 3} | options
    sweep = jaxreg.sweep(*data, steps=100, **options)
    assert sweep.measure == ("cv_loss" if "loss" in options else "cv_mse")
    assert_array_equal(sweep.cv_history[:, -1], sweep.table[sweep.measure])
    for at in (0, 1, 17):
        short = jaxreg.sweep(*data, steps=sweep.cv_steps[at], **options)
        assert_allclose(sweep.cv_history[:, at], short.table[sweep.measure], rtol=1e-10)


@pytest.mark.parametrize("scale", ["none", "max", "mean", "zscore", "whiten"])
@pytest.mark.parametrize("options", [{}, {"optimizer": "adam", "intercept": False}, {"loss": "huber"}])
def test_the_score_is_the_error_of_a_fit_on_the_training_rows(scale, options):
    wider = np.column_stack([X, 2.0 + (np.arange(120) == 119)])  # It varies only where it is held out.
    options = options | {"scale": scale, "learning_rate": 1e-3, "steps": 30, "l2": 3}
    sweep = jaxreg.sweep(wider, Y, cv=[(np.arange(90), np.arange(90, 120))], **options)
    errors = jaxreg.fit(wider[:90], Y[:90], **options).predict(wider[90:]) - Y[90:]
    assert_allclose(sweep.table.cv_mse, np.mean(errors**2), rtol=1e-9)


def test_a_run_that_converges_keeps_its_last_error_and_one_of_fewer_steps_ends():
    sweep = jaxreg.sweep(X, Y, learning_rate=[0.5, 0.001], cv=3)
    assert 45 <= len(sweep.cv_steps) <= 55 and sweep.cv_steps[-1] == 10_000
    assert_array_equal(sweep.cv_history[0, sweep.cv_steps > 1000], sweep.table.cv_mse[0])
    unlike = jaxreg.sweep(X, Y, learning_rate=0.1, steps=[33, 200], cv=3)
    assert_array_equal(np.isnan(unlike.cv_history[0]), unlike.cv_steps > 33)
    assert unlike.cv_history[1, list(unlike.cv_steps).index(33)] == unlike.table.cv_mse[0]


def test_the_best_step_shows_overfitting():
    X, y = table(50, 30, noise=15)
    sweep = jaxreg.sweep(X, y, learning_rate=0.05, steps=2000, cv=5)
    assert 0 < sweep.table.best_step[0] < 500 and sweep.cv_history.min() < 0.7 * sweep.table.cv_mse[0]


def test_an_exact_solver_has_only_its_end_and_no_cv_has_no_curve():
    sweep = jaxreg.sweep(X, Y, loss="huber", l2=[0, 5], cv=3)
    assert np.isnan(sweep.cv_history[:, :-1]).all()
    assert_array_equal(sweep.cv_history[:, -1], sweep.table.cv_loss)
    assert_array_equal(sweep.table.best_step, sweep.table.steps)
    assert jaxreg.sweep(X, Y, steps=5).cv_history is None


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.floats(0.01, 0.99), st.integers(1, 3000), st.integers(0, 3000), st.integers(0, 99))
def test_a_share_is_held_out_however_the_rows_come_in_batches(share, rows, cut, seed):
    folds, cut = shuffled_folds(share).dealt_by(seed), cut % rows

    def held_out(start, end):
        return start + folds.parts(Batch(np.empty((end - start, 0)), None, None, start))[0]

    assert abs(len(held_out(0, rows)) - share * rows) <= 1.01
    assert_array_equal(held_out(0, rows), np.append(held_out(0, cut), held_out(cut, rows)))


def test_a_share_trains_on_the_rest_and_the_fit_is_on_all_rows():
    test, train = shuffled_folds(0.2).dealt_by(7).parts(Batch(X, None, None, 0))
    sweep = jaxreg.sweep(X, Y, l2=[0, 1], cv=0.2, seed=7)
    errors = with_ones(X[test]) @ np.linalg.lstsq(with_ones(X[train]), Y[train])[0] - Y[test]
    assert len(test) == 24 and sweep[0].rows == 120
    assert_allclose(sweep.table.cv_mse[0], np.mean(errors**2), rtol=1e-8)


@pytest.mark.parametrize("cv", [0.0, 1.0, 2.5, -0.2, float("nan"), True, "half"])
def test_a_bad_cv_is_refused(cv):
    with pytest.raises(jaxreg.InputError, match="cv is"):
        jaxreg.sweep(X, Y, cv=cv)
