import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, Ridge, lasso_path
from sklearn.model_selection import KFold, cross_val_score

import jaxreg
from jaxreg import plots
from tests.plots.looking import (
    EXACT,
    FRAME,
    RAW,
    SCALED,
    X,
    assert_no_labels_collide,
    band,
    cost,
    history,
    limit,
    line,
    y,
)

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.FitWarning")


def test_learning_curves_follow_descent_and_mark_divergence():
    ax = plots.learning_curves(jaxreg.sweep(FRAME, y, learning_rate=[0.01, 0.3, 1.5], steps=40))
    assert_allclose(line(ax, "α = 0.01"), np.column_stack([range(41), history(0.01, 40)]))
    assert_allclose(line(ax, "α = 0.3 (best)")[:, 1], history(0.3, 40))
    assert_allclose(line(ax, "exact optimum")[:, 1], cost(RAW, EXACT))
    runaway = line(ax, "α = 1.5 (diverged)")[:, 1]
    assert_allclose(runaway[:-1], history(1.5, len(runaway) - 2))
    assert runaway[-1] == pytest.approx(ax.get_ylim()[1]) and runaway[-1] < 11 * runaway[0]
    assert ax.get_yscale() == "log"


def test_a_thinned_history_keeps_its_step_numbers_and_its_end():
    ax = plots.learning_curves(jaxreg.fit(FRAME, y, learning_rate=0.01, steps=25, record_every=10))
    steps = [0, 10, 20, 25]
    assert_allclose(line(ax, "α"), np.column_stack([steps, history(0.01, 25)[steps]]))


def test_many_trials_and_many_steps_stay_readable():
    sweep = jaxreg.sweep(FRAME, y, learning_rate=np.geomspace(1e-4, 3, 1000), steps=20)
    ax = plots.learning_curves(sweep)
    labels = [each.get_label() for each in ax.lines]
    assert len(labels) <= 12 and "of 1,000 trials" in ax.get_title()
    assert any("best" in each for each in labels) and any("diverged" in each for each in labels)
    assert "2 of 1,000" in plots.learning_curves(sweep, trials=[3, 4]).get_title()
    long = jaxreg.fit(FRAME, y, learning_rate=1e-4, steps=100_000)
    assert plots.learning_curves(long).get_xscale() == "symlog"


def test_cost_against_rate_draws_the_limit_and_the_baseline():
    ax = Figure().subplots()
    assert plots.cost_against_rate(jaxreg.sweep(FRAME, y, learning_rate=[0.1, 5, 0.001], steps=9), ax) is ax
    expected = [[0.001, history(0.001, 9)[-1]], [0.1, history(0.1, 9)[-1]], [5, np.nan]]
    assert_allclose(ax.lines[0].get_xydata(), expected)
    assert_allclose(line(ax, "2/L")[:, 0], limit(SCALED))
    assert_allclose(line(ax, "exact optimum")[:, 1], cost(RAW, EXACT))
    assert_allclose(line(ax, "diverged")[:, 0], 5)
    assert_allclose(line(ax, "best"), expected[1:2])


def test_with_cv_the_validation_error_is_drawn():
    sweep = jaxreg.sweep(FRAME, y, learning_rate=[0.1, 0.3], cv=KFold(4))
    expected = -cross_val_score(
        LinearRegression(), X, y, cv=KFold(4), scoring="neg_mean_squared_error"
    ).mean()
    ax = plots.cost_against_rate(sweep)
    assert_allclose(ax.lines[0].get_ydata(), expected, rtol=1e-5)
    assert ax.get_ylabel() == "validation mean squared error"
    assert_allclose(plots.cost_against_rate(sweep, measure="cost").lines[0].get_ydata(), cost(RAW, EXACT))


def test_heat_map_puts_each_trial_in_its_cell():
    sweep = jaxreg.sweep(FRAME, y, steps=[8, 3], learning_rate=[0.1, 5, 0.01])
    ax = plots.heat_map(sweep)
    expected = [[history(0.01, steps)[-1], history(0.1, steps)[-1], np.nan] for steps in (3, 8)]
    assert_allclose(ax.images[0].get_array().filled(np.nan), expected)
    assert [text.get_text() for text in ax.get_xticklabels()] == ["0.01", "0.1", "5"]
    assert (sorted(line(ax, "diverged").tolist()), line(ax, "best").tolist()) == ([[2, 0], [2, 1]], [[1, 1]])
    assert_allclose(plots.heat_map(sweep, x="steps").images[0].get_array().filled(np.nan).T, expected)


def labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_held_out_curves_are_the_errors_of_the_iterates_on_other_rows():
    train, test = np.arange(400), np.arange(400, 500)
    sweep = jaxreg.sweep(FRAME, y, learning_rate=[0.03, 0.3], steps=100, cv=[(train, test)])
    A = np.column_stack([np.ones(500), (X - X[train].mean(0)) / X[train].std(0)])
    theta, errors = np.zeros(4), []
    for _ in range(101):
        errors.append(np.mean((A[test] @ theta - y[test]) ** 2))
        theta -= 0.03 * A[train].T @ (A[train] @ theta - y[train]) / 400
    ax = plots.held_out_curves(sweep)
    steps, drawn = line(ax, "α = 0.03").T
    assert_allclose(drawn, np.array(errors)[steps.astype(int)])
    assert steps[-1] == 100 and drawn[-1] < ax.get_ylim()[1] < drawn[0]


def test_a_held_out_curve_ends_where_its_trial_has_converged():
    sweep = jaxreg.sweep(FRAME, y, learning_rate=[0.1, 0.3], cv=0.2)
    last, error = line(plots.held_out_curves(sweep), "α = 0.3")[-1]
    assert error == pytest.approx(sweep.table.cv_mse[1])
    assert sweep[1].steps <= last < 2 * sweep[1].steps < sweep.cv_steps[-1]


def test_seeds_make_one_line_and_a_band():
    options = {"batch_size": 16, "steps": 40}
    sweep = jaxreg.sweep(FRAME, y, seed=[0, 1, 2], learning_rate=[0.01, 0.1], **options)
    fits = [jaxreg.fit(FRAME, y, seed=seed, learning_rate=0.01, **options) for seed in range(3)]
    histories, ax = np.array([fit.history for fit in fits]), plots.learning_curves(sweep)
    assert labels(ax)[:2] == ["α = 0.01", "α = 0.1 (best)"] and "3 seeds" in ax.get_title()
    assert_allclose(line(ax, "α = 0.01")[:, 1], histories.mean(0))
    assert_allclose(band(ax.collections[0]), [histories.min(0), histories.max(0)])
    assert_allclose(line(plots.learning_curves(sweep, trials=[2, 3]), "α = 0.01")[:, 1], histories[1])

    ax = plots.cost_against_rate(sweep)
    assert ax.lines[0].get_ydata()[0] == pytest.approx(histories[:, -1].mean())
    assert_allclose(np.array(band(ax.collections[0]))[:, 0], [histories[:, -1].min(), histories[:, -1].max()])
    assert_allclose(line(plots.cost_against(sweep, setting="seed"), "α = 0.01")[:, 1], histories[:, -1])


def test_only_noisy_curves_are_smoothed_and_the_label_says_so():
    sweep = jaxreg.sweep(FRAME, y, batch_size=[8, 500], learning_rate=0.02, steps=500)
    ax = plots.learning_curves(sweep)
    assert line(ax, "batch_size = 8")[300, 1] == pytest.approx(sweep[0].history[290:311].mean())
    assert_allclose(line(ax, "batch_size = 500")[:, 1], history(0.02, 500))
    assert "smoothed" in ax.get_ylabel()


@pytest.fixture(scope="module")
def study():
    settings = {"learning_rate": [0.01, 0.1, 0.3], "momentum": [0.0, 0.5], "l2": [0, 300], "seed": [0, 1]}
    return jaxreg.sweep(FRAME, y, optimizer=["sgd", "adam"], **settings, steps=60, cv=0.2)


def test_each_optimizer_has_a_panel_whose_legend_names_only_what_differs(study):
    figure = plots.curve_panels(study)
    sgd, adam, held_sgd, held_adam = figure.axes
    assert "sgd" in sgd.get_title() and "adam" in adam.get_title() and sgd.get_ylim() == adam.get_ylim()
    assert labels(held_adam) == [f"α = {rate}, l2 = {l2}" for rate in (0.01, 0.1, 0.3) for l2 in (0, 300)]
    # Of the twelve settings of sgd, the six without a penalty are best.
    assert "best 6 of 12 settings" in held_sgd.get_title() and len(held_sgd.lines) == 12
    means = study.table.query("optimizer == 'sgd'").groupby(["learning_rate", "momentum", "l2"]).cv_mse.mean()
    ends = [each.get_ydata()[-1] for each in held_sgd.lines[:6]]
    assert_allclose(ends, np.sort(means)[:6])
    assert_no_labels_collide(figure)


def test_a_loaded_sweep_draws_the_same_pictures(study, tmp_path):
    study.save(tmp_path / "study")
    figures = [plots.overview(each) for each in (study, jaxreg.load_sweep(tmp_path / "study"))]
    for ax, again in zip(*(figure.axes for figure in figures), strict=True):
        assert ax.get_title() == again.get_title()
        for one, other in zip(ax.lines, again.lines, strict=True):
            assert_allclose(one.get_xydata(), other.get_xydata())


def test_a_loaded_sweep_needs_none_of_the_users_functions(tmp_path):
    def slope(weight, X):
        return weight * X[:, 0]

    for varied in ({"learning_rate": [1e-8, 1e-7]}, {"learning_rate": 1e-7, "seed": [0, 1]}):
        sweep = jaxreg.sweep(X, y, model=slope, init=0.0, **varied, steps=5, cv=0.2)
        sweep.save(tmp_path / "study")
        training, held_out, _ = plots.overview(jaxreg.load_sweep(tmp_path / "study")).axes
        assert_allclose(training.lines[0].get_ydata(), sweep.history[0])
        assert held_out.lines[0].get_ydata()[0] > held_out.lines[0].get_ydata()[-1]


def test_listed_trials_are_dots_and_pruned_ones_stop_short():
    rates, momenta = 10 ** np.random.default_rng(0).uniform([[-3], [-2]], [[-0.5], [-0.1]], (2, 27))
    trials = [{"learning_rate": rate, "momentum": each} for rate, each in zip(rates, momenta, strict=True)]
    sweep = jaxreg.sweep(FRAME, y, trials=trials, steps=90, cv=0.2, prune=True)
    is_pruned, errors = (sweep.table.status == "pruned").to_numpy(), sweep.table.cv_mse.to_numpy()
    ax = plots.cost_against(sweep, setting="momentum")
    assert_allclose(ax.lines[0].get_xydata(), np.column_stack([momenta, errors])[~is_pruned])
    assert_allclose(line(ax, "when pruned")[:, 0], momenta[is_pruned])

    ax = plots.heat_map(sweep, x="learning_rate")
    (spots,) = ax.collections
    is_coloured = np.isfinite(spots.get_array().filled(np.nan))
    drawn = np.column_stack([spots.get_offsets(), spots.get_array()])[is_coloured]
    assert_allclose(
        sorted(drawn.tolist()), sorted(np.column_stack([rates, momenta, errors])[~is_pruned].tolist())
    )

    for plot in (plots.learning_curves, plots.held_out_curves):
        ends = [each.get_xdata()[-1] for each in plot(sweep).lines if "optimum" not in each.get_label()]
        assert sorted(ends) == sorted(sweep.table.steps) and len(set(ends)) == 3


def test_the_lasso_path_is_that_of_scikit_learn():
    sweep = jaxreg.sweep(FRAME, y, l1="path", cv=5)
    path, errors = plots.overview(sweep).axes
    penalties, expected, _ = lasso_path(SCALED[:, 1:], y - y.mean(), alphas=sweep.table.l1, tol=1e-12)
    for name, weights in zip(FRAME, expected, strict=True):
        assert_allclose(line(path, name), np.column_stack([penalties, weights])[::-1], atol=1e-6)
    assert path.get_xscale() == errors.get_xscale() == "log"
    assert_allclose(errors.lines[0].get_xydata(), sweep.table.sort_values("l1")[["l1", "cv_mse"]])


def test_the_ridge_path_shows_the_penalised_weights_though_descent_was_whitened():
    powers = X[:, :1] ** [1, 2, 3, 4]
    sweep = jaxreg.sweep(powers, y, l2=[1e-3, 0.1, 10], cv="loo")
    ax, scores = plots.weight_path(sweep), (powers - powers.mean(0)) / powers.std(0)
    expected = [Ridge(l2).fit(scores, y).coef_[1] for l2 in (1e-3, 0.1, 10)]
    assert_allclose(line(ax, "x2")[:, 1], expected, rtol=1e-3)
