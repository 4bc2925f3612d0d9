import pickle

import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxreg
from jaxreg import FitWarning
from jaxreg.data.dataset import Batch
from jaxreg.data.folds import Folds
from jaxreg.errors import Interrupted
from jaxreg.runtime import Runtime
from tests.oracles import allow_warnings, least_squares, optax_loop, scaled, table, textbook

X, Y = table()


@allow_warnings
@pytest.mark.parametrize("stop", [{}, {"steps": 40}, {"epsilon": 1e-4}])
def test_each_trial_is_the_single_fit(stop):
    sweep = jaxreg.sweep(X, Y, scale=["max", "zscore"], l2=[0, 3], learning_rate=[0.1, 0.5, 9], **stop)
    rows = list(sweep.table.itertuples())
    assert [row[1:4] for row in rows] == [
        (s, p, r) for s in ("max", "zscore") for p in (0, 3) for r in (0.1, 0.5, 9)
    ]
    for row, trial, history in zip(rows, sweep, sweep.history, strict=True):
        single = jaxreg.fit(X, Y, scale=row.scale, l2=row.l2, learning_rate=row.learning_rate, **stop)
        assert (trial.status, trial.steps) == (single.status, single.steps) == (row.status, row.steps)
        assert_allclose(trial.weights, single.weights, rtol=1e-9)
        assert_allclose(history[: row.steps + 1], single.history, rtol=1e-9)
        assert np.isnan(history[row.steps + 1 :]).all()


def test_the_default_ladder_runs_up_through_divergence():
    sweep = jaxreg.sweep(X, Y)
    rates = sweep.table.learning_rate.to_numpy()
    assert {f"{rate:.0e}"[0] for rate in rates} == {"1", "3"}
    assert rates[-2] < sweep.best.max_learning_rate < rates[-1]
    assert (sweep.table.status == "diverged").tolist() == [False] * 7 + [True]
    assert sweep.best.steps == sweep.table.query("status == 'converged'").steps.min()


@allow_warnings
@pytest.mark.parametrize("options", [{}, {"optimizer": optax.adam}, {"loss": optax.huber_loss}])
def test_one_huge_rate_leaves_the_others_untouched(options):
    mixed = jaxreg.sweep(X, Y, learning_rate=[0.01, 1e6, 0.1], steps=100, **options)
    alone = jaxreg.sweep(X, Y, learning_rate=[0.01, 0.1], steps=100, **options)
    assert (mixed[1].status, mixed.best.learning_rate) == ("diverged", 0.1)
    assert_allclose(mixed.history[[0, 2]], alone.history, rtol=1e-12)


@allow_warnings
@pytest.mark.parametrize(
    ("options", "factor"), [({}, 1), ({"momentum": 0.5}, 1.5), ({"momentum": 0.5, "nesterov": True}, 0.75)]
)
def test_a_rate_just_above_the_limit_has_diverged(options, factor):
    rates = factor * jaxreg.solve(X, Y).max_learning_rate * np.array([0.99, 1.01])
    assert jaxreg.sweep(X, Y, learning_rate=rates, steps=3, **options).table.status.tolist() == [
        "max_steps",
        "diverged",
    ]
    long = jaxreg.sweep(X, Y, learning_rate=rates, steps=5000, **options)
    assert long[0].status == "converged" and long[1].cost > 1e10


def test_when_every_rate_diverges_there_is_no_best():
    with pytest.warns(FitWarning, match="Every trial diverged"):
        sweep = jaxreg.sweep(X, Y, learning_rate=[10, 100])
    assert sweep.table.status.tolist() == ["diverged"] * 2
    with pytest.raises(
        ValueError, match=f"largest stable rate is {jaxreg.solve(X, Y).max_learning_rate:.4g}"
    ):
        _ = sweep.best


def test_a_poor_winner_is_remarked():
    with pytest.warns(FitWarning) as caught:
        sweep = jaxreg.sweep(X * [1, 1e3, 1, 1], Y, scale="none", learning_rate=[1e-9, 1e-8], steps=100)
    assert ["short of the optimum" in str(caught[0].message), "edge" in str(caught[1].message)] == [
        True,
        True,
    ]
    assert sweep.best.gap == pytest.approx(sweep.best.cost - jaxreg.solve(X, Y).cost)


def test_momentum_runs_on_past_a_rise_in_the_cost():
    fit = jaxreg.fit(X, Y, learning_rate=0.3, momentum=0.95)
    assert fit.status == "converged" and (np.diff(fit.history) > 0).any()
    assert_allclose(fit.weights, least_squares(X, Y)[1:], atol=1e-6)


@allow_warnings
@pytest.mark.parametrize("loss", [{}, {"loss": optax.huber_loss}])
@pytest.mark.parametrize(("factory", "name"), [(optax.sgd, "momentum"), (optax.adam, "b1")])
@pytest.mark.parametrize("shape", [(120, 4), (5, 8)])
def test_trials_equal_plain_optax_loops(loss, factory, name, shape):
    X, y = table(*shape)
    sweep = jaxreg.sweep(
        X, y, optimizer=factory, learning_rate=[0.01, 0.1], l2=2, steps=30, **{name: [0.5, 0.9]}, **loss
    )
    for row, trial in zip(sweep.table.itertuples(), sweep, strict=True):
        optimizer = factory(row.learning_rate, **{name: getattr(row, name)})
        theta, history = optax_loop(scaled(X), y, optimizer, 30, l2=2, **loss)
        assert_allclose(trial.history, history, rtol=1e-9)
        assert_allclose(trial.theta, theta, rtol=1e-7, atol=1e-9)


def branching(learning_rate, boost=1.0):
    return optax.sgd(learning_rate * boost if boost > 1 else learning_rate)


SCHEDULE = optax.cosine_decay_schedule(0.3, 20)


@pytest.mark.parametrize(
    ("options", "optimizer"),
    [
        ({"learning_rate": SCHEDULE}, optax.sgd(SCHEDULE)),
        ({"optimizer": optax.adamw(0.1)}, optax.adamw(0.1)),
        ({"optimizer": "rmsprop", "learning_rate": 0.1, "centered": True}, optax.rmsprop(0.1, centered=True)),
        ({"optimizer": branching, "learning_rate": 0.1, "boost": 2.0}, optax.sgd(0.2)),
    ],
)
def test_any_optimizer(options, optimizer):
    assert_allclose(
        jaxreg.fit(X, Y, steps=20, **options).history, optax_loop(scaled(X), Y, optimizer, 20)[1], rtol=1e-6
    )


@pytest.mark.parametrize("optimizer", [optax.lbfgs, optax.adam, "optimistic_gradient_descent", branching])
def test_other_optimizers_converge_with_no_rate(optimizer):
    assert_allclose(jaxreg.fit(X, Y, optimizer=optimizer).weights, least_squares(X, Y)[1:], atol=1e-6)


@allow_warnings
def test_each_optimizer_in_a_list_takes_its_own_settings():
    sweep = jaxreg.sweep(X, Y, optimizer=[optax.sgd, optax.adam], learning_rate=0.1, momentum=0.5, steps=10)
    assert sweep.table.optimizer.tolist() == ["sgd", "adam"]
    assert_allclose(
        sweep.history,
        [optax_loop(scaled(X), Y, each, 10)[1] for each in (optax.sgd(0.1, 0.5), optax.adam(0.1))],
    )


def test_penalties_are_not_ranked_by_cost():
    with pytest.raises(ValueError, match="cv=5"):
        _ = jaxreg.sweep(X, Y, l2=[0, 1, 10]).best


@allow_warnings
@pytest.mark.parametrize(
    "cv", [KFold(4, shuffle=True, random_state=0), TimeSeriesSplit(3), ShuffleSplit(3, random_state=0), 5]
)
@pytest.mark.parametrize("on_rows", [{}, {"loss": optax.l2_loss}])
def test_cross_validation_equals_scikit_learns(cv, on_rows):
    sweep, penalties = jaxreg.sweep(X, Y, l2=[0.01, 3, 100], cv=cv, **on_rows), [0.01, 3, 100]
    if cv == 5:
        cv = [(np.setdiff1d(np.arange(120), test), test) for test in Folds(5).parts(Batch(X, Y, None, 0))]
    models = [make_pipeline(StandardScaler(), Ridge(l2)) for l2 in penalties]
    errors = -np.array(
        [cross_val_score(model, X, Y, cv=cv, scoring="neg_mean_squared_error") for model in models]
    )
    assert_allclose(sweep.table.cv_mse, errors.mean(axis=1), rtol=1e-7)
    if on_rows:
        assert_allclose(sweep.table.cv_loss, errors.mean(axis=1) / 2, rtol=1e-7)
    assert_allclose(sweep.table.cv_se, errors.std(axis=1, ddof=1) / errors.shape[1] ** 0.5, rtol=1e-6)
    assert_allclose(
        sweep.best.predict(X), models[errors.mean(axis=1).argmin()].fit(X, Y).predict(X), atol=1e-7
    )


@allow_warnings
@pytest.mark.parametrize("scale", ["zscore", "max", "mean"])
def test_an_outlier_in_the_held_out_rows_does_not_reach_the_training_fit(scale):
    wild, train, test = X.copy(), np.arange(100), np.arange(100, 120)
    wild[-1] = 1e9
    options = {"scale": scale, "learning_rate": 0.1, "steps": 20}
    alone = jaxreg.fit(X[train], Y[train], **options)
    for rows in (test, test[:-1]):
        error = jaxreg.sweep(wild, Y, cv=[(train, rows)], **options).table.cv_mse[0]
        assert error == pytest.approx(np.mean((alone.predict(wild[rows]) - Y[rows]) ** 2), rel=1e-9)


@allow_warnings
def test_the_validation_loss_is_the_loss_that_was_trained():
    is_high, cv, penalties = np.median(Y) < Y, KFold(4, shuffle=True, random_state=0), [0.3, 3, 30]
    sweep = jaxreg.sweep(X, is_high, loss="logistic", l2=penalties, cv=cv)
    for l2, found in zip(penalties, sweep.table.cv_loss, strict=True):
        model = make_pipeline(StandardScaler(), LogisticRegression(C=1 / l2, solver="newton-cg", tol=1e-10))
        expected = -cross_val_score(model, X, is_high, cv=cv, scoring="neg_log_loss").mean()
        assert_allclose(found, expected, rtol=1e-5)


def test_folds_are_even_and_do_not_depend_on_batches():
    def parts(start, end, seed=0):
        return [
            start + rows
            for rows in Folds(7, seed).parts(Batch(np.empty((end - start, 0)), None, None, start))
        ]

    assert np.ptp([len(rows) for rows in parts(0, 50_000)]) <= 1
    for whole, head, tail in zip(parts(0, 50_000), parts(0, 20_001), parts(20_001, 50_000), strict=True):
        assert_array_equal(whole, np.append(head, tail))
    assert not np.array_equal(parts(0, 700)[0], parts(0, 700, seed=1)[0])


def test_a_degree_is_chosen_by_validation_error():
    x = np.linspace(0, 10, 200)
    y = x**3 - 12 * x**2 + np.random.default_rng(0).normal(size=200)
    sweep = jaxreg.sweep(x, y, degree=[1, 2, 3, 12], cv=5)
    assert (sweep.table.status.tolist(), len(sweep.best.weights)) == (["converged"] * 4, 3)


@allow_warnings
def test_a_large_grid_runs_in_batches_and_is_thinned():
    rates = np.geomspace(1e-4, 0.5, 5003)
    sweep = jaxreg.sweep(X, Y, learning_rate=rates, steps=200, record_every=7)
    assert sweep.history.shape == (5003, 29)
    for index in (0, 2600, -1):
        assert_allclose(sweep.history[index], textbook(scaled(X), Y, rates[index], 200)[1][::7], rtol=1e-10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learning_rate": []}, "empty"),
        ({"learning_rate": [0.1, -1]}, "learning_rate is -1"),
        ({"learning_rate": np.ones(2000), "l2": np.ones(2000)}, "4,000,000 trials"),
        ({"cv": 1}, "cv is 1"),
        ({"cv": 121}, "fewer folds"),
        ({"cv": "five"}, "cv must be"),
    ],
)
def test_bad_grids_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        jaxreg.sweep(X, Y, **options)


def test_ctrl_c_keeps_where_the_trials_stood(monkeypatch):
    def interrupt(_watch, label, _fraction):
        if label == "Descending":
            raise KeyboardInterrupt

    monkeypatch.setattr(Runtime, "show", interrupt)
    with pytest.raises(Interrupted) as caught:
        jaxreg.sweep(X, Y, scale=["zscore", "max"], learning_rate=[1e-7, 0.3])
    sweep = caught.value.sweep
    assert sweep.table.status.tolist() == ["interrupted", "converged", "interrupted", "interrupted"]
    assert sweep[0].steps > 0 and sweep[0].cost < sweep[0].history[0]


def test_a_pickled_sweep_works_and_holds_no_rows():
    sweep = jaxreg.sweep(X, Y)
    copy = pickle.loads(pickle.dumps(sweep))
    assert_array_equal(copy[5].predict(X), sweep[5].predict(X))
    assert copy.best.training is None


@allow_warnings
def test_ties_are_only_within_the_solvers_accuracy():
    shifted = jaxreg.sweep(X, Y, loss=lambda z, y: 1e7 + (z - y) ** 2, l2=[30, 0.01, 10], cv=4)
    assert shifted.best.l2 == 0.01
    x = np.linspace(-1, 1, 200)
    for rates in ({}, {"learning_rate": [0.3, 1]}):
        assert len(jaxreg.sweep(x, 1e7 * x + x**2, degree=[1, 2], cv=5, **rates).best.weights) == 2
    assert len(jaxreg.sweep(x, 1 + x**2, degree=[1, 2, 3, 4], cv=5).best.weights) == 2


@allow_warnings
def test_a_trial_has_not_converged_if_one_of_its_folds_has_not():
    close = X.copy()
    close[:100, 1] = close[:100, 0] + 1e-3 * close[:100, 1]  # Only the last rows tell two columns apart.
    options = {"learning_rate": 0.3, "max_steps": 2000}
    assert jaxreg.fit(close, Y, **options).status == "converged"
    sweep = jaxreg.sweep(close, Y, cv=[(np.arange(100), np.arange(100, 120))], **options)
    assert sweep.table.status.tolist() == ["max_steps"] and "in a fold" in sweep[0].explain()


def test_a_splitter_reads_the_features():
    class BySign:
        get_n_splits = 2

        def split(self, X, y):
            return [(X[:, 0] < cut, X[:, 0] >= cut) for cut in np.quantile(X[:, 0], [0.5, 0.8])]

    found, wanted = (
        jaxreg.sweep(X, Y, l2=[0, 1], cv=cv).table.cv_mse for cv in (BySign(), BySign().split(X, Y))
    )
    assert_allclose(found, wanted)


@allow_warnings
@pytest.mark.parametrize("options", [{"cv": 3}, {"optimizer": optax.noisy_sgd}])
def test_each_seed_is_a_separate_call(options):
    options = options | {"learning_rate": 0.1, "steps": 10}
    together = jaxreg.sweep(X, Y, seed=[0, 1, 2], **options).table
    column = "cv_mse" if "cv" in options else "cost"
    assert together[column].nunique() == 3
    assert_allclose(
        together[column], [jaxreg.sweep(X, Y, seed=seed, **options).table[column][0] for seed in range(3)]
    )


@allow_warnings
def test_an_optimizer_is_not_repeated_for_settings_that_it_lacks():
    optimizers = [optax.adam, optax.sgd, optax.sgd(0.2)]
    sweep = jaxreg.sweep(X, Y, momentum=[0.5, 0.9], optimizer=optimizers, learning_rate=0.1, steps=5)
    assert_array_equal(sweep.table.momentum, [np.nan, 0.5, np.nan, 0.9])
    wanted = [optax.adam(0.1), optax.sgd(0.1, 0.5), optax.sgd(0.2), optax.sgd(0.1, 0.9)]
    assert_allclose(sweep.history, [optax_loop(scaled(X), Y, each, 5)[1] for each in wanted])
    assert len(jaxreg.sweep(X, Y, optimizer=optimizers[1:], steps=5)) == 8 + 1
    jaxreg.plots.overview(sweep)
