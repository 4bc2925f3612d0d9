import pickle
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import jaxreg
from jaxreg import InputError, plots
from tests.plots.looking import (
    EXACT,
    FRAME,
    HOUSING,
    RAW,
    SCALED,
    X,
    assert_no_labels_collide,
    band,
    cost,
    iterates,
    limit,
    line,
    rendered,
    y,
)

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.FitWarning")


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


def test_the_bands_of_a_log_target_are_those_of_statsmodels():
    ax = plots.fitted_curve(jaxreg.solve(HOUSING, "log(price)", features=["size", "age"]))
    along, curve = line(ax, "model").T
    rows = np.column_stack([np.ones(200), along, np.full(200, np.sort(X[:, 2])[249])])
    expected = sm.OLS(np.log(y), RAW[:, [0, 1, 3]]).fit().get_prediction(rows).summary_frame()
    dots, mean, new = ax.collections
    assert_allclose(dots.get_offsets()[:, 1], np.log(y))
    assert_allclose(curve, expected["mean"])
    assert_allclose(band(mean), expected[["mean_ci_lower", "mean_ci_upper"]].T)
    assert_allclose(band(new), expected[["obs_ci_lower", "obs_ci_upper"]].T)
    assert ax.get_ylabel() == "log(price)" and len(plots.fitted_curve(jaxreg.fit(FRAME, y)).collections) == 1


def test_a_logistic_band_is_of_probabilities():
    ax = plots.fitted_curve(jaxreg.solve(X[:, 0], y > 400, loss="logistic"))
    model = sm.GLM(1.0 * (y > 400), RAW[:, :2], sm.families.Binomial()).fit()
    expected = model.get_prediction(sm.add_constant(line(ax, "model")[:, 0])).conf_int()
    (_, mean) = ax.collections
    assert_allclose(band(mean), expected.T, atol=1e-5)


def test_a_category_shows_the_mean_of_each_level():
    ax = plots.fitted_curve(
        jaxreg.solve(HOUSING, "price", features=["category(bedrooms)"]), column="bedrooms"
    )
    means = HOUSING.groupby("bedrooms").price.mean()
    assert [float(text.get_text()) for text in ax.get_xticklabels()] == list(means.index)
    assert_allclose(line(ax, "model")[:, 1], means)
    assert_allclose(means.index[ax.collections[0].get_offsets()[:, 0].astype(int)], HOUSING.bedrooms)


def test_a_ratio_stands_for_its_columns_and_a_pole_breaks_the_curve():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"a": random.uniform(1, 2, 60), "b": [-99, 100, *random.uniform(-99, 100, 58)]})
    table["y"] = table.a / table.b + 0.01 * random.normal(size=60)
    fit, ratio = jaxreg.solve(table, features=["a/b"]), table.a / table.b
    ax, best = plots.fitted_curve(fit), np.polyfit(ratio, table.y, 1)
    assert ax.get_xlabel() == "a/b"
    assert_allclose(line(ax, "model"), np.column_stack([np.sort(ratio), np.polyval(best, np.sort(ratio))]))
    b, curve = line(plots.fitted_curve(fit, column="b"), "model").T
    assert not np.any(b[1:] * b[:-1] <= 0) and np.isnan(b).sum() == 1
    assert_allclose(curve[~np.isnan(b)], np.polyval(best, np.sort(table.a)[29] / b[~np.isnan(b)]))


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
