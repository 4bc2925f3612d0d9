import subprocess
import sys

import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import jaxreg
from jaxreg import InputError, plots
from tests.plots.looking import (
    FRAME,
    HOUSING,
    X,
    assert_no_labels_collide,
    rendered,
    y,
)

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.FitWarning")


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
    "cv": (lambda: jaxreg.sweep(FRAME, y, degree=[1, 2], intercept=[True, False], steps=5, cv=2), 5),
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


LISTS = {
    "learning_rate": [[0.01, 0.3, 30], list(np.geomspace(1e-3, 3, 12))],
    "momentum": [[None, 0.5], [0.0, 0.9]],
    "l2": [[0, 1, 1000]],
    "seed": [[0, 1]],
}


@pytest.mark.parametrize("seed", range(3))
def test_any_sweep_has_a_readable_overview(seed):
    random = np.random.default_rng(seed)
    names = random.choice(list(LISTS), random.integers(1, 5), replace=False).tolist()
    options = {name: LISTS[name][random.integers(len(LISTS[name]))] for name in names}
    sweep = jaxreg.sweep(FRAME, y, **options, steps=[30, 1, 0][seed % 3], cv=[None, 0.2][seed % 2])
    assert_no_labels_collide(plots.overview(sweep))


def test_costs_that_differ_little_are_labelled_with_their_own_values():
    ax = plots.cost_against_rate(jaxreg.sweep(HOUSING, "price"))
    ax.figure.draw_without_rendering()
    labels = [float(label.get_text().replace("−", "-")) for label in ax.get_yticklabels()]
    assert np.ptp(labels) < 1e-3 * labels[0]
    assert labels == pytest.approx(ax.get_yticks(), rel=1e-12)
