import json

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

import jaxreg
from tests.cli.test_commands import as_json, jaxreg_
from tests.oracles import allow_warnings, table

pytestmark = allow_warnings
X, Y = table(noise=3)
Y = 5e5 + 1e4 * Y


def test_the_courses_run_comes_from_the_raw_file_in_one_command(reference):
    run = json.loads((reference / "course/published.json").read_text())["dlonng_500"]["recomputed"]
    command = [
        "fit",
        reference / "course/ex1data2.txt",
        *["--alpha", "0.01", "--steps", "500", "--ddof", "1"],
    ]
    fit = as_json(*command, "--scale-target")
    assert_allclose(fit["theta"], [run["b"], *run["w"]], rtol=1e-10, atol=1e-14)
    assert_allclose(np.array(fit["history"])[[0, -1]], [run["initial_cost"], run["final_cost"]], rtol=1e-12)
    assert "0.8303838832" in jaxreg_(*command, "--scale-target").stdout


def curve(params, X):
    return params[0] + params[1] * jnp.tanh(X[:, 0] / 4) + params[2] * X[:, 1]


DESCENT = {"learning_rate": 0.05, "steps": 40}
CURVE = {"model": curve, "init": np.ones(3)}


@pytest.mark.parametrize(
    ("method", "options"),
    [
        (jaxreg.fit, DESCENT | {"degree": 2, "ddof": 1, "l2": 3}),
        (jaxreg.fit, DESCENT | {"intercept": False, "scale": "max"}),
        (jaxreg.fit, DESCENT | {"loss": "huber:0.3", "batch_size": 50}),
        (jaxreg.fit, DESCENT | CURVE),
        (jaxreg.solve, {"cov_type": "HC1", "sample_weight": 1 + np.arange(120) % 3}),
        (jaxreg.solve, {"l1": 0.1}),
        (jaxreg.solve, {"loss": "quantile:0.8"}),
        (jaxreg.solve, CURVE),
    ],
)
def test_it_is_the_fit_of_z_scores_in_the_units_of_y(method, options, tmp_path):
    weight = options.get("sample_weight", np.ones(120))
    mean = np.average(Y, weights=weight)
    spread = np.sqrt(weight @ (Y - mean) ** 2 / (weight.sum() - options.get("ddof", 0)))
    centre = mean * options.get("intercept", True)
    by_hand = method(X, (Y - centre) / spread, **options)
    method(X, Y, scale_target=True, **options).save(tmp_path / "fit")
    fit = jaxreg.load(tmp_path / "fit", options.get("model"))
    assert_allclose(
        [fit.cost, fit.r2, fit.score(X, Y)],
        [by_hand.cost, by_hand.r2, by_hand.score(X, (Y - centre) / spread)],
    )
    assert_allclose(fit.predict(X), centre + spread * by_hand.predict(X), rtol=1e-8)
    if "model" not in options:
        assert_allclose(fit.theta, by_hand.theta, rtol=1e-7, atol=1e-12)
        assert_allclose([fit.bias, *fit.weights], [centre + spread * by_hand.bias, *spread * by_hand.weights])
    if fit.stderr is not None:
        assert_allclose(fit.stderr, by_hand.stderr * (1 if "model" in options else spread))
        assert_allclose(fit.intervals(X), centre + spread * by_hand.intervals(X), rtol=1e-8)
        ours, theirs = (
            each.diagnostics(X, y, sample_weight=weight)
            for each, y in [(fit, Y), (by_hand, (Y - centre) / spread)]
        )
        assert_allclose(ours, theirs * [spread, 1, 1], rtol=1e-5)


@pytest.mark.parametrize("options", [DESCENT, DESCENT | CURVE, {"l2": [5], "loss": "huber"}])
def test_each_fold_scales_by_its_own_rows_and_is_scored_in_the_units_of_y(options):
    sweep = jaxreg.sweep(X, Y, scale_target=True, cv=KFold(3), **options)
    options = options | {"l2": sweep[0].l2}
    errors = [
        jaxreg.fit(X[train], Y[train], scale_target=True, **options).predict(X[test]) - Y[test]
        for train, test in KFold(3).split(X)
    ]
    assert_allclose(sweep.table.cv_mse, np.mean(np.square(errors)), rtol=1e-7)


def test_leaving_one_out_and_a_constant_target():
    scaled, plain = (jaxreg.sweep(X, Y, l2=[0, 9], cv="loo", scale_target=each) for each in (True, False))
    assert_allclose(scaled.table[["cv_mse", "cv_se"]], plain.table[["cv_mse", "cv_se"]])
    assert_allclose(jaxreg.fit(X, np.full(120, 0.1), scale_target=True).predict(X), 0.1)


def test_the_contours_end_at_theta():
    fit = jaxreg.fit(X[:, :2], Y, scale_target=True, **DESCENT)
    assert_allclose(jaxreg.plots.contours(fit)[1].lines[0].get_xydata()[-1], fit.theta[1:])


def test_labels_and_counts_cannot_be_scaled():
    with pytest.raises(jaxreg.InputError, match="scale_target"):
        jaxreg.fit(X, Y > 5e5, loss="logistic", scale_target=True)
