import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from jaxreg.plots import traces
from jaxreg.run import programs
from jaxreg.runtime import Runtime
from tests.oracles import allow_warnings, table
from tests.study.networks import NETWORK, waves

pytestmark = allow_warnings
X, Y = table()


def halved(sweep, pauses):
    """Successive halving, from the curves of an unpruned sweep: the step at which each trial ends."""
    ends, alive = np.full(len(sweep), sweep.cv_steps[-1]), np.unique(sweep.settings)
    for step in pauses:
        errors = sweep.cv_history[:, list(sweep.cv_steps).index(step)]
        ranked = sorted(alive, key=lambda setting: errors[sweep.settings == setting].mean())
        alive, dropped = np.split(ranked, [-(-len(ranked) // 3)])
        ends[np.isin(sweep.settings, dropped)] = step
    return ends


@pytest.mark.parametrize(
    ("data", "options", "pauses"),
    [
        ((X, Y), {"learning_rate": np.geomspace(1e-4, 0.01, 15), "l2": [0, 90], "cv": 3}, [38, 300, 900]),
        ((X, Y), {"optimizer": ["sgd", "adam"], "learning_rate": [1e-4, 1e-3, 3e-3], "seed": [0, 1]}, [900]),
        (
            (X, Y),
            {"loss": "huber", "batch_size": 30, "learning_rate": np.geomspace(1e-4, 0.01, 10)},
            [300, 900],
        ),
        (waves(), NETWORK | {"learning_rate": np.geomspace(1e-5, 0.01, 10)}, [300, 900]),
    ],
)
def test_pruning_is_successive_halving_and_changes_no_trial_that_it_keeps(data, options, pauses):
    options = {"cv": 0.25, "steps": 1350} | options
    pruned = jaxreg.sweep(*data, prune=True, **options)
    with pytest.MonkeyPatch.context() as patch:  # so that it measures at the same steps
        patch.setattr("jaxreg.run.study.marks_for", lambda *_: pruned.cv_steps)
        whole = jaxreg.sweep(*data, **options)
    ends = halved(whole, pauses)
    is_kept = ends == 1350
    assert_array_equal(pruned.table.status, np.where(is_kept, whole.table.status, "pruned"))
    assert_array_equal(pruned.table.steps, ends)
    assert_allclose(
        pruned.cv_history, np.where(pruned.cv_steps <= ends[:, None], whole.cv_history, np.nan), rtol=1e-8
    )
    assert_allclose(pruned.history[is_kept], whole.history[is_kept], rtol=1e-8)
    assert_array_equal(np.isfinite(pruned.history).sum(axis=1), ends + 1)
    assert is_kept[pruned.best_index]


def test_pruned_trials_take_no_more_steps_and_have_no_model(monkeypatch):
    taken, advance = [], programs.advance

    def counted(runs, state, limits, **static):
        after, costs = advance(runs, state, limits, **static)
        taken.append(int(np.sum(np.asarray(after.solution.steps) - state.solution.steps)))
        return after, costs

    monkeypatch.setattr(programs, "advance", counted)
    rates = np.geomspace(1e-5, 0.01, 81)
    sweep = jaxreg.sweep(*waves(), **NETWORK, learning_rate=rates, steps=540, cv=0.2, prune=True)
    assert sum(taken) == 81 * 15 + 27 * 105 + 9 * 240 + 3 * 180 + 3 * 540
    assert sweep.table.steps.value_counts().to_dict() == {15: 54, 120: 18, 360: 6, 540: 3}
    assert sweep[0].status == "pruned"
    with pytest.raises(jaxreg.InputError, match="pruned"):
        sweep[0].predict(waves()[0])


def test_a_short_study_makes_every_cut_but_none_before_step_10():
    sweep = jaxreg.sweep(X, Y, learning_rate=np.geomspace(1e-5, 0.01, 81), steps=90, cv=0.2, prune=True)
    assert sweep.table.steps.value_counts().to_dict() == {10: 54, 20: 18, 60: 6, 90: 3}


@pytest.mark.parametrize(
    "options",
    [
        {"learning_rate": 0.002, "steps": range(100, 1001, 100)},
        {
            "learning_rate": [optax.piecewise_constant_schedule(0.002, {250: k}) for k in (0.1, 1, 3, 9)],
            "steps": 300,
        },
        {"learning_rate": [0.03, 0.1, 0.2, 0.3, 0.5]},
    ],
)
def test_settings_that_tie_at_a_pause_go_on_together(options):
    pruned, whole = jaxreg.sweep(X, Y, cv=3, prune=True, **options), jaxreg.sweep(X, Y, cv=3, **options)
    assert pruned.best_index == whole.best_index == len(whole) - 1


def test_a_ladder_and_rates_that_jaxreg_chooses_can_be_pruned():
    ladder = jaxreg.sweep(X, Y, cv=3, steps=90, prune=True)
    assert_array_equal(ladder.table.learning_rate, jaxreg.sweep(X, Y, steps=90).table.learning_rate)
    assert ladder.table.status.tolist().count("pruned") == 4 and ladder.table.status.iloc[-1] == "diverged"
    options = {"optimizer": "adam", "l2": [0, 1, 100, 1000], "steps": 300, "cv": 3}
    pruned, whole = jaxreg.sweep(X, Y, prune=True, **options), jaxreg.sweep(X, Y, **options)
    assert_allclose(pruned.table.cv_mse[:2], whole.table.cv_mse[:2], rtol=1e-8)


def test_a_pruned_trial_keeps_the_steps_that_name_it():
    sweep = jaxreg.sweep(X, Y, learning_rate=[0.001, 0.01], steps=[5, 90], cv=0.2, prune=True)
    assert sweep.table.steps.tolist() == [5, 90, 5, 90] and "pruned" in sweep.table.status.tolist()


def test_a_pruned_trials_curve_ends_at_its_pause_whatever_steps_name_it():
    sweep = jaxreg.sweep(X, Y, learning_rate=[0.001, 0.01, 0.02], steps=[80, 90], cv=0.2, prune=True)
    assert sweep.table.status[1] == "pruned" and traces.training(sweep, 1).steps[-1] == 60


def test_ctrl_c_leaves_the_curves_so_far(monkeypatch):
    def interrupt(runtime, label, fraction):
        if label == "Descending" and fraction > 0.7:
            raise KeyboardInterrupt

    monkeypatch.setattr(Runtime, "show", interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:
        jaxreg.sweep(X, Y, learning_rate=np.geomspace(1e-4, 0.01, 6), steps=90, cv=0.2, prune=True)
    sweep = caught.value.sweep
    assert sweep.table.status.tolist() == ["pruned"] * 4 + ["interrupted"] * 2
    assert np.isfinite(sweep.cv_history[:, sweep.cv_steps <= 60]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 90}, "cv=0.2"),
        ({"l2": [0, 1], "cv": 3}, "optima"),
        ({"cv": 3, "prune": "yes"}, "True or False"),
    ],
)
def test_pruning_that_cannot_work_is_refused(options, message):
    with pytest.raises(jaxreg.InputError, match=message):
        jaxreg.sweep(X, Y, **{"prune": True} | options)


def test_a_minibatch_trial_that_has_exploded_by_its_pause_is_diverged_as_if_it_ended_there():
    options = {"learning_rate": [0.001, 0.01, 0.1, 3], "batch_size": 32, "cv": 0.2}
    sweep, short = (
        jaxreg.sweep(X, Y, steps=45, prune=True, **options),
        jaxreg.sweep(X, Y, steps=30, **options),
    )
    assert sweep.table.status[[0, 3]].tolist() == ["pruned", "diverged"]
    assert sweep.table.gap.isna().tolist() == [True, False, False, True]
    assert_allclose(sweep.cv_history[:, sweep.cv_steps == 30].ravel(), short.table.cv_mse, rtol=1e-10)
