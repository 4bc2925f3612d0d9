import io
import pickle
import re
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_score

import jaxreg
from jaxreg import InputError, plots

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.FitWarning")

HOUSING = pd.read_csv(Path(__file__).parents[1] / "data" / "housing.csv")
FRAME, y = HOUSING[["size", "bedrooms", "age"]], HOUSING.price.to_numpy()
X = FRAME.to_numpy(float)
RAW, SCALED = (np.column_stack([np.ones(len(y)), each]) for each in (X, (X - X.mean(0)) / X.std(0)))
EXACT = np.linalg.lstsq(RAW, y)[0]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def cost(A, theta):
    return 0.5 * np.mean((A @ theta - y) ** 2)


def limit(A):
    return 2 / np.linalg.eigvalsh(A.T @ A / len(y))[-1]


def iterates(A, rate, steps):
    path = [np.zeros(A.shape[1])]
    for _ in range(steps):
        path.append(path[-1] - rate * A.T @ (A @ path[-1] - y) / len(y))
    return np.array(path)


def history(rate, steps):
    return np.array([cost(SCALED, theta) for theta in iterates(SCALED, rate, steps)])


def line(ax, start):
    (found,) = [each for each in ax.lines if each.get_label().startswith(start)]
    return np.asarray(found.get_xydata())


def rendered(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return figure


def assert_no_labels_collide(figure):
    figure.draw_without_rendering()
    for ax in figure.axes:
        low, high = sorted(ax.get_xlim())
        ticks = [text for text in ax.get_xticklabels(which="both") if low <= text.get_position()[0] <= high]
        texts = [
            ax.title,
            ax.xaxis.label,
            ax.yaxis.label,
            *(text for text in ticks if not text.get_rotation()),
        ]
        boxes = [text.get_window_extent() for text in texts if text.get_text()]
        assert not any(one.overlaps(other) for one, other in combinations(boxes, 2)), ax.get_title()
        assert all(figure.bbox.padded(1).count_contains(box.corners()) == 4 for box in boxes), ax.get_title()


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


@pytest.mark.parametrize(("scale", "own"), [("none", RAW), ("zscore", SCALED)], ids=["none", "zscore"])
def test_contours_show_the_whole_path_at_one_share_of_each_limit(scale, own):
    fit = jaxreg.fit(FRAME, y, scale=scale, learning_rate=0.4 * limit(own), steps=45)
    for ax, A in zip(plots.contours(fit, features=["age", "size"]), [RAW, SCALED], strict=True):
        path = iterates(A, 0.4 * limit(A), 45)
        assert_allclose(line(ax, "plain descent"), path[:, [3, 1]], rtol=1e-6, atol=1e-10)
        assert_allclose(line(ax, "exact optimum")[0], np.linalg.lstsq(A, y)[0][[3, 1]])
        assert "45 steps" in ax.get_title() and "0.4 × 2/L" in ax.get_title()
    assert len(line(plots.contours(fit, steps=7)[0], "plain descent")) == 8


@pytest.mark.parametrize("l2", [0, 300])
def test_contours_are_the_true_cost(l2):
    fit = jaxreg.fit(X[:, :2], y, intercept=False, scale="max", l2=l2, learning_rate=0.5, steps=9)
    for ax, A in zip(plots.contours(fit), [X[:, :2], X[:, :2] / X[:, :2].max(0)], strict=True):
        rings = ax.collections[-1]
        for theta in rings.get_paths()[6].vertices[::10]:
            penalty = l2 / (2 * len(y)) * theta @ theta
            assert cost(A, theta) + penalty == pytest.approx(rings.levels[6], rel=2e-3)


def test_on_the_course_data_contours_teach_that_scaling_helps(reference):
    table = np.loadtxt(reference / "course/ex1data2.txt", delimiter=",")
    fit = jaxreg.fit(table[:, :2], table[:, 2], learning_rate=0.01, steps=500)
    pair = plots.contours(fit)
    assert_allclose(line(pair[1], "end")[0], fit.theta[1:])
    before, after = (float(re.search("gap (.*);", ax.get_title())[1]) for ax in pair)
    assert after == pytest.approx(fit.gap, rel=0.01) and before > 10 * after
    # The unscaled path stops in the valley that holds the optimum: inside the second ring.
    assert pair[0].collections[-1].get_paths()[1].vertices[:, 0].max() > line(pair[0], "end")[0, 0]
    later = [jaxreg.fit(table[:, :2], table[:, 2], learning_rate=0.01, steps=k).gap for k in (2000, 2260)]
    assert "takes 260 steps" in pair[1].get_title() and later[0] / later[1] == pytest.approx(10, rel=0.03)
    assert_no_labels_collide(pair[0].figure)


def test_a_very_long_or_diverging_path_is_drawn():
    fit = jaxreg.fit(FRAME, y, scale="none", learning_rate=1.01 * limit(RAW), steps=9)
    before, after = plots.contours(fit, steps=10**9)
    assert "diverges" in before.get_title() and len(line(after, "plain descent")) <= 2000
    assert_allclose(line(after, "end"), line(after, "exact optimum"))


def test_feature_scatter_shows_the_rows_in_equal_units():
    pair = plots.feature_scatter(jaxreg.solve(FRAME, y), features=["age", "size"])
    for ax, A in zip(pair, [RAW, SCALED], strict=True):
        assert_allclose(ax.collections[0].get_offsets(), A[:, [3, 1]], atol=1e-12)
        assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_aspect()) == ("age", "size", 1)


def test_several_fits_share_one_scatter():
    size = X[:, 0]
    root = jaxreg.solve(HOUSING, "price", features=["sqrt(size)"])
    both = jaxreg.solve(HOUSING, "price", features=["age", "size"])
    ax = plots.fitted_curves([both, root])
    along, curve = line(ax, "sqrt(size)").T
    assert_allclose(curve, np.polyval(np.polyfit(size**0.5, y, 1), along**0.5))
    assert_allclose(ax.collections[0].get_offsets(), np.column_stack([size, y]))
    assert len(line(plots.fitted_curves({"_root": root}), " _root")) == 200

    ax = plots.fitted_curves(jaxreg.sweep(FRAME, y, features=["size"], degree=[2, 3]))
    for degree in (2, 3):
        along, curve = line(ax, f"degree = {degree}").T
        assert_allclose(curve, np.polynomial.Polynomial.fit(size, y, degree)(along), rtol=1e-4)
    for others, message in [
        ({"y": "age"}, "different targets"),
        ({"y": "price", "features": "age"}, "in common"),
    ]:
        with pytest.raises(InputError, match=message):
            plots.fitted_curves([root, jaxreg.solve(HOUSING, **others)])


def test_scaling_shows_ranges_before_and_after():
    pair = plots.scaling(jaxreg.solve(FRAME, y, scale="mean"))
    for ax, values in zip(pair, [X, (X - X.mean(0)) / np.ptp(X, axis=0)], strict=True):
        ranges = np.array(ax.collections[0].get_segments())[..., 0]
        assert_allclose(ranges.T, [values.min(0), values.max(0)])
        assert [text.get_text() for text in ax.get_yticklabels()] == list(FRAME)


def test_fitted_curve_is_the_polynomial_over_the_data():
    ax = plots.fitted_curve(jaxreg.fit(FRAME, y, features=["size"], degree=3))
    along, curve = line(ax, "model").T
    assert_allclose(curve, np.polynomial.Polynomial.fit(X[:, 0], y, 3)(along))
    assert_allclose(ax.collections[0].get_offsets(), np.column_stack([X[:, 0], y]))


def test_fitted_curve_holds_other_columns_at_their_medians():
    fit = jaxreg.solve(FRAME, y)
    assert plots.fitted_curve(fit).get_xlabel() == "size"
    ages, curve = line(plots.fitted_curve(fit, column="age"), "model").T
    assert_allclose(curve, EXACT[:3] @ [1, *np.sort(X, axis=0)[249, :2]] + EXACT[3] * ages)


def test_a_fit_without_its_rows_asks_for_them(tmp_path):
    fit = jaxreg.fit(HOUSING, "price", features=list(FRAME))
    fit.save(tmp_path / "model.json")
    expected = np.column_stack([RAW @ EXACT, y - RAW @ EXACT])
    assert_allclose(plots.residuals(fit).collections[0].get_offsets(), expected, atol=1e-6)
    for bare in (jaxreg.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        for plot in (plots.residuals, plots.fitted_curve, plots.scaling, plots.contours):
            with pytest.raises(InputError, match="Pass X"):
                plot(bare)
        assert_allclose(plots.residuals(bare, X=HOUSING).collections[0].get_offsets(), expected, atol=1e-6)
        assert len(rendered(plots.overview(bare)).axes) == 1
    assert_allclose(line(plots.contours(bare, X=X, y=y)[0], "exact optimum")[0], EXACT[1:3])
    assert_allclose(plots.scaling(bare, X=X)[1].lines[0].get_xdata(), np.median(SCALED[:, 1:], axis=0))


def test_awkward_names_stay_text():
    names = ["$x$", "[red]", r"$\oops$"]
    frame = FRAME.set_axis(names, axis=1).assign(**{"=1+1": y, "城市": ["$a$", "北京"] * 250})
    fit = jaxreg.fit(frame, "=1+1")
    # Warnings are errors here, so a missing glyph would fail.
    figures = [plots.overview(fit), plots.fitted_curve(fit, column="城市").figure]
    texts = [text for figure in figures for text in rendered(figure).findobj(Text)]
    for spellings in [*([name] for name in [*names, "=1+1", "$a$"]), ["城市", r"\u57ce\u5e02"]]:
        found = [text for text in texts if text.get_text() in spellings]
        assert found and not any(text.get_parse_math() for text in found)


def test_another_font_supplies_what_the_default_lacks():
    # Of matplotlib's own fonts, STIX has this letter and DejaVu does not.
    ax = plots.fitted_curve(jaxreg.solve(pd.DataFrame({"の": X[:, 0]}), y))
    assert rendered(ax.figure).axes[0].get_xlabel() == "の"


def decay(params, X):
    return params[0] * jnp.exp(-params[1] * X[:, 0])


SCHEDULES = [optax.constant_schedule(0.1), optax.linear_schedule(0.3, 0.1, 5)]
OVERVIEWS = {
    "descent": (lambda: jaxreg.fit(FRAME, y, l2=1.0, intercept=False), 7),
    "solve": (lambda: jaxreg.solve(FRAME, y), 2),
    "diverged": (lambda: jaxreg.fit(FRAME, y, scale="none", learning_rate=1e200), 5),
    "whitened": (lambda: jaxreg.fit(np.arange(20), np.cos(np.arange(20) / 2), degree=13), 7),
    "degenerate": (lambda: jaxreg.fit(np.column_stack([y * 0, y, y]), y * 0 + 3, steps=3), 7),
    "zero cost": (lambda: jaxreg.fit(X[:1], y[:1]), 7),
    "long names": (lambda: jaxreg.fit(FRAME.add_prefix("房屋的建筑面积" * 9), y), 7),
    "huber": (lambda: jaxreg.fit(FRAME, y, loss=optax.huber_loss, learning_rate=1.0, steps=5), 5),
    "model": (
        lambda: jaxreg.fit(X[:, 2] / 50, y, model=decay, init=[1.0, 0], learning_rate=1e-6, steps=5),
        3,
    ),
    "one trial": (lambda: jaxreg.sweep(FRAME, y, learning_rate=0.1), 1),
    "all diverged": (lambda: jaxreg.sweep(FRAME, y, learning_rate=[10, 1e200], l2=[0, 1]), 3),
    "no best": (lambda: jaxreg.sweep(FRAME, y, l2=[0, 1, 100]), 2),
    "schedules": (lambda: jaxreg.sweep(FRAME, y, learning_rate=SCHEDULES, steps=5), 2),
    "three settings": (
        lambda: jaxreg.sweep(FRAME, y, scale=["max", "mean"], momentum=[None, 0.5], steps=5),
        4,
    ),
    "cv": (lambda: jaxreg.sweep(FRAME, y, degree=[1, 2], intercept=[True, False], cv=3), 4),
}


@pytest.mark.parametrize(("make", "panels"), OVERVIEWS.values(), ids=OVERVIEWS)
def test_overview_suits_any_result(make, panels):
    figure = plots.overview(make())
    assert_no_labels_collide(figure)
    assert len(figure.axes) == panels
    assert not plt.get_fignums()


def test_an_interrupted_sweep_shows_the_trials_that_ran():
    def interrupt(learning_rate):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        jaxreg.sweep(FRAME, y, optimizer=[optax.sgd, interrupt], learning_rate=[0.1, 0.3], steps=5)
    assert "2 of 4 trials" in rendered(plots.overview(caught.value.sweep)).axes[0].get_title()


def test_a_plot_that_cannot_be_drawn_says_why():
    fit, sweep = jaxreg.solve(FRAME, y), jaxreg.sweep(FRAME, y, l2=[0, 1])
    for draw, message in [
        (lambda: plots.cost_against_rate(fit), "takes a Sweep"),
        (lambda: plots.cost_against_rate(sweep), "does not vary 'learning_rate'"),
        (lambda: plots.cost_against(sweep, setting="l2", measure="cv_mse"), "measure is 'cv_mse'"),
        (lambda: plots.heat_map(sweep), "two settings"),
        (lambda: plots.fitted_curve(fit, column="area"), "no 'area'"),
        (lambda: plots.contours(fit, features=["size"]), "two different features"),
        (lambda: plots.contours(OVERVIEWS["huber"][0]()), "own loss"),
        (lambda: plots.scaling(fit, Figure().subplots()), "needs 2"),
        (lambda: plots.residuals(OVERVIEWS["diverged"][0]()), "diverged"),
    ]:
        with pytest.raises(InputError, match=message):
            draw()
    assert not plt.get_fignums()


def test_matplotlib_loads_on_first_use_and_overview_needs_no_pyplot():
    code = """
import sys, jaxreg.plots
assert "matplotlib" not in sys.modules
jaxreg.plots.overview(jaxreg.solve([1, 2, 4], [1, 2, 3]))
assert "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
