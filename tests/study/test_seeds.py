import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare

import jaxreg
from jaxreg.core.shuffle import shuffled
from tests.oracles import allow_warnings, table
from tests.study.networks import NETWORK, draw, waves

pytestmark = allow_warnings


def test_seeds_are_as_separate_calls_and_init_gets_the_callers_own_numbers():
    options = NETWORK | {"learning_rate": [0.01, 0.03], "batch_size": 32, "steps": 30, "cv": 0.2}
    sweep = jaxreg.sweep(*waves(), seed=[0, 5], **options)
    for rows, seed in [(slice(0, 2), 0), (slice(2, 4), 5)]:
        alone = jaxreg.sweep(*waves(), seed=seed, **options | {"init": draw(jax.random.key(seed))})
        assert_array_equal(sweep.cv_history[rows], alone.cv_history)
        assert_array_equal(sweep.history[rows], alone.history)
    assert len(set(sweep.table.cv_mse)) == 4


def test_the_best_is_by_the_mean_and_not_the_luckiest():
    X, y = table(40, 12, noise=8)
    sweep = jaxreg.sweep(X, y, seed=range(6), l2=[0.1, 3, 10, 30, 300], cv=0.3)
    groups = sweep.table.groupby("l2", sort=False).cv_mse
    luckiest = sweep.table.l2[sweep.table.cv_mse.idxmin()]
    assert sweep.best.l2 == groups.mean().idxmin() != luckiest and sweep.table.seed[sweep.best_index] == 0
    summary = sweep.summary()
    assert summary.l2.tolist() == [0.1, 3, 10, 30, 300] and set(summary.seeds) == {6}
    assert_allclose(summary[["cv_mse_mean", "cv_mse_std"]], groups.agg(["mean", "std"]))


def test_a_setting_that_diverges_with_one_seed_cannot_win():
    def start(key):
        return np.array([3.0 if jax.random.key_data(key)[1] else 1.1])

    x = np.linspace(0.5, 1, 20)
    options = {"model": lambda p, X: p[0] ** 3 * X[:, 0], "init": start, "steps": 50}
    sweep = jaxreg.sweep(x, x, learning_rate=[0.001, 0.2], seed=[0, 1], **options)
    assert sweep.table.cost.idxmin() == 2 and sweep.best_index == 0
    assert sweep.summary().status.tolist() == ["max_steps", "diverged"]


@pytest.mark.parametrize("size", [1, 4, 7])
def test_each_epoch_deals_every_row_once_in_a_new_order(size):
    y = np.sqrt(2 * 2.0 ** np.arange(20))  # At θ = 0, the bits of a minibatch's cost name its rows.
    steps = -(-20 // size)
    fit = jaxreg.fit(np.arange(20), y, batch_size=size, learning_rate=1e-30, steps=4 * steps)
    epochs = np.round(fit.history[steps:-1] * 20 / steps).astype(int).reshape(3, steps)
    assert (epochs.sum(axis=1) == 2**20 - 1).all() and (
        np.bitwise_or.reduce(epochs, axis=1) == 2**20 - 1
    ).all()
    assert np.bitwise_count(epochs).max() <= size and len(set(map(tuple, epochs))) == 3


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.sampled_from([1, 2, 17, 1000]), st.integers(0, 2**63 - 1), st.integers(0, 10**9))
def test_a_shuffle_is_a_permutation(count, seed, epoch):
    with jax.enable_x64(True):
        assert sorted(jax.jit(shuffled, static_argnums=1)(np.arange(count), count, seed, epoch).tolist()) == [
            *range(count)
        ]


def test_neighbours_land_anywhere_independently():
    with jax.enable_x64(True):
        pairs = np.asarray(jax.vmap(lambda epoch: shuffled(np.arange(2), 11, 3, epoch))(np.arange(20_000)))
    counts = np.bincount(pairs[:, 0] * 11 + pairs[:, 1], minlength=121).reshape(11, 11)
    assert chisquare(counts[~np.eye(11, dtype=bool)]).pvalue > 0.001


def test_an_init_that_fails_is_named():
    with pytest.raises(jaxreg.InputError, match=r"init\(key\)"):
        jaxreg.fit(*waves(), **NETWORK | {"init": lambda: 0.0})
