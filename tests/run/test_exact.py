"""`solve` reaches the optimum of every loss, and "converged" is never said anywhere else."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.preprocessing import PolynomialFeatures

import jaxreg
from jaxreg import FitWarning, losses
from jaxreg.data import memory, rows
from tests.oracles import allow_warnings, least_squares, scaled, table, with_ones

X, Y = table()
RNG = np.random.default_rng(1)
LOGIT = scaled(X) @ [1, -0.5, 0, 0.3]
LABELS, COUNTS = 1.0 * (RNG.logistic(size=120) < LOGIT - 2), RNG.poisson(np.exp(LOGIT + 1)).astype(float)


@pytest.fixture(params=["fit", "solve"])
def estimate(request):
    return getattr(jaxreg, request.param)


def linear_program(A, y, q, weight):
    identity, costs = sparse.eye(len(y)), np.concatenate([np.zeros(A.shape[1]), q * weight, (1 - q) * weight])
    bounds = [(None, None)] * A.shape[1] + [(0, None)] * 2 * len(y)
    found = optimize.linprog(costs, A_eq=sparse.hstack([A, identity, -identity]), b_eq=y, bounds=bounds)
    return found.x[: A.shape[1]]


def peer_optimum(loss, Z, y, weight, l2, near):
    """θ from another library. Where none has this objective, a general method searches round `near`."""
    A = with_ones(Z)
    if loss.name == "logistic":
        peer = LogisticRegression(C=1 / l2 if l2 else np.inf, solver="newton-cholesky", tol=1e-13).fit(
            Z, y, weight
        )
        return np.append(peer.intercept_, peer.coef_)
    if loss.name == "poisson":
        peer = PoissonRegressor(alpha=l2 / weight.sum(), solver="newton-cholesky", tol=1e-13).fit(
            Z, y, weight
        )
        return np.append(peer.intercept_, peer.coef_)
    if loss.name != "huber" and not l2:
        return linear_program(A, y / y.std(), getattr(loss, "q", 0.5), weight) * y.std()
    cost = cost_of(loss, Z, y, weight, l2)
    return optimize.minimize(
        cost, near, method="Nelder-Mead", options={"xatol": 0, "fatol": 0, "maxfev": 400}
    ).x


def cost_of(loss, Z, y, weight, l2):
    formulas = {
        "logistic": lambda z: np.logaddexp(0, z) - y * z,
        "poisson": lambda z: np.exp(z) - y * z,
        "absolute": lambda z: abs(z - y),
        "quantile": lambda z: np.maximum(loss.q * (y - z), (loss.q - 1) * (y - z)),
        "huber": lambda z: (
            np.minimum(abs(z - y), loss.delta) * (abs(z - y) - np.minimum(abs(z - y), loss.delta) / 2)
        ),
    }
    return lambda theta: (
        (weight @ formulas[loss.name](with_ones(Z) @ theta) + l2 * theta[1:] @ theta[1:] / 2) / weight.sum()
    )


@allow_warnings
@pytest.mark.filterwarnings("ignore")
@settings(max_examples=120)
@given(
    seed=st.integers(0, 9999),
    name=st.sampled_from(
        ["logistic", "poisson", "absolute", "quantile:0.1", "quantile:0.99", "huber", "huber:0.01"]
    ),
    l2=st.sampled_from([0, 0, 0.01, 30]),
    awkward=st.sets(st.sampled_from(["weights", "units", "outliers", "sorted", "whole", "close"])),
)
def test_converged_is_never_above_a_peers_cost(seed, name, l2, awkward):
    rng, loss = np.random.default_rng(seed), jaxreg.run.functions.as_loss(name)
    X = rng.normal(size=(rng.integers(100, 250), rng.integers(1, 5)))
    X = np.round(X) if "whole" in awkward else X
    signal = X @ rng.normal(size=X.shape[1]) / 2
    y = {
        "logistic": 1.0 * (signal > rng.logistic(size=len(X))),
        "poisson": 1.0 * rng.poisson(np.exp(signal)),
    }.get(name, np.round(3 * signal + rng.standard_t(2, len(X)), 0 if "whole" in awkward else 9))
    if "close" in awkward:
        X = np.column_stack([X, X[:, 0] + 1e-3 * rng.normal(size=len(X))])
    if "outliers" in awkward:
        X[0] *= 1e3
        y[1] *= 1 if name == "logistic" else 1e4
    if "units" in awkward:
        X = (X + rng.uniform(-1e3, 1e3, X.shape[1])) * 10 ** rng.uniform(-6, 6, X.shape[1])
        y = y * (10 ** rng.uniform(-4, 4) if loss.link == "identity" else 1)
    order = np.argsort(y) if "sorted" in awkward else slice(None)
    X, y = X[order], y[order]
    weight = rng.lognormal(size=len(y)) if "weights" in awkward else np.ones(len(y))

    fit = jaxreg.solve(X, y, loss=loss, l2=l2, sample_weight=weight)
    centred = X - np.average(X, axis=0, weights=weight)
    Z = centred / np.average(centred**2, axis=0, weights=weight) ** 0.5
    cost = cost_of(loss, Z, y, weight, l2)
    least = cost(peer_optimum(loss, Z, y, weight, l2, fit.theta))
    assert (fit.status, fit.cost) == ("converged", pytest.approx(cost(fit.theta), rel=1e-9))
    assert not fit.cost > least + 1e-8 * abs(least)


@pytest.mark.parametrize("q", [0.2, 0.5])
def test_a_penalised_quantile_equals_its_quadratic_program(q):
    Z, y, l2 = scaled(X[:40]), Y[:40], 3.0
    dual = optimize.minimize(
        lambda a: (a @ Z) @ (a @ Z) / (2 * l2) - a @ y,
        np.zeros(40),
        jac=lambda a: Z @ (a @ Z) / l2 - y,
        bounds=[(q - 1, q)] * 40,
        constraints={"type": "eq", "fun": np.sum},
        options={"ftol": 1e-14, "maxiter": 500},
    )
    assert jaxreg.solve(X[:40], y, loss=losses.quantile(q), l2=l2).cost == pytest.approx(
        -dual.fun / 40, rel=1e-8
    )


def test_autodiff_that_is_wrong_only_at_zero(estimate):
    fit = estimate(X, LABELS, loss=lambda z, y: jnp.maximum(z, 0) - z * y + jnp.log1p(jnp.exp(-jnp.abs(z))))
    assert_allclose([fit.bias, *fit.weights], sm.Logit(LABELS, with_ones(X)).fit(disp=0).params, rtol=1e-7)
    assert fit.status == "converged" and np.isnan(fit.r2) and np.isnan(fit.score(X, LABELS))
    with pytest.raises(ValueError, match="link"):
        fit.predict(X, response=True)


@pytest.mark.parametrize("q", [0.5, 0.99])
@pytest.mark.parametrize("own", [False, True])
def test_quantiles_of_counts(estimate, q, own):
    whole = np.round(scaled(X))
    fit = estimate(
        whole,
        COUNTS,
        loss=(lambda z, y: jnp.maximum(q * (y - z), (q - 1) * (y - z))) if own else losses.quantile(q),
    )
    least = metrics.mean_pinball_loss(
        COUNTS, with_ones(whole) @ linear_program(with_ones(whole), COUNTS, q, np.ones(120)), alpha=q
    )
    assert (fit.status, fit.cost) == ("converged", pytest.approx(least, rel=1e-9))
    assert fit.gap < 1e-8 * least


@allow_warnings
@pytest.mark.parametrize("seed", range(4))
def test_another_kinked_loss_is_at_its_optimum_or_stalled(seed):
    X, y = table(seed=seed)
    A, fit = with_ones(X), jaxreg.fit(X, y, loss=lambda z, y: jnp.maximum(abs(z - y) - 0.3, 0))
    limits = np.block([[A, -np.eye(120)], [-A, -np.eye(120)]]), np.append(y + 0.3, 0.3 - y)
    least = optimize.linprog(
        np.append(np.zeros(5), np.ones(120) / 120), *limits, bounds=[(None, None)] * 5 + [(0, None)] * 120
    ).fun
    assert fit.cost == pytest.approx(least, rel={"converged": 1e-8, "stalled": 0.02}[fit.status])


def huber_imbalance(A, y, prediction):
    A = A / np.linalg.norm(A, axis=0)
    return np.abs(np.linalg.qr(A)[0].T @ np.clip(prediction - y, -1, 1)).max()


@pytest.mark.parametrize("loss", [optax.huber_loss, losses.huber()])
@pytest.mark.parametrize("count", [400, 100_000])
def test_huber_on_large_prices_and_skewed_powers(estimate, loss, count):
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(count, 2))
    y = 5e5 + 3e4 * np.sqrt(X).sum(axis=1) + 2e4 * rng.normal(size=count)
    fit = estimate(X, y, loss=loss, degree=3)
    assert fit.status == "converged"
    assert huber_imbalance(PolynomialFeatures(3).fit_transform(X), y, fit.predict(X)) < 1e-8 * count**0.5


@pytest.mark.parametrize("loss", ["huber", "absolute"])
def test_one_target_of_1e20(estimate, loss):
    wild, tame = (estimate(X, np.append(Y[:-1], last), loss=loss) for last in (1e20, 1e3))
    assert wild.status == "converged"
    assert_allclose([wild.bias, *wild.weights], [tame.bias, *tame.weights], atol=1e-7)


@allow_warnings
def test_an_outliers_cost_does_not_pass_for_convergence():
    y = np.append(Y[:-1], 1e20)
    short, long = (jaxreg.fit(X, y, loss="huber", learning_rate=0.5, max_steps=steps) for steps in (3, 5000))
    assert (short.status, long.status) == ("max_steps", "converged")
    assert_allclose(long.weights, jaxreg.solve(X, y, loss="huber").weights, atol=1e-5)


@pytest.mark.parametrize("loss", ["squared", "huber"])
@pytest.mark.parametrize("count", [100, 10_000])
def test_one_row_of_1e20(estimate, loss, count):
    x = np.append(np.linspace(0, 1, count), 1e20)
    fit = estimate(x, 3 * x + 2, loss=loss)
    assert (fit.status, fit.bias, fit.weights[0]) == ("converged", pytest.approx(2), pytest.approx(3))


def with_a_level(y, level, value):
    kind = np.resize(["a", "b", "c"], len(y))
    return pd.DataFrame(
        {"x": np.resize(X[:, 0], len(y)), "kind": kind, "y": np.where(kind == level, value, y)}
    )


@pytest.mark.parametrize(
    ("data", "loss", "names"),
    [
        (pd.DataFrame({"x": X[:, 0], "y": X[:, 0] > 0.5 + X[:, 0].mean()}), "logistic", "'x'"),
        (pd.DataFrame({"x": [1, 2, 3, 3, 4, 5], "y": [0, 0, 0, 1, 1, 1]}), "logistic", "'x'"),
        (with_a_level(LABELS, "c", 1), optax.sigmoid_binary_cross_entropy, "along 'kind=c',"),
        (with_a_level(LABELS, "a", 0), "logistic", "along 'kind=b', 'kind=c',"),
        (with_a_level(np.resize(LABELS, 150_001), "b", 0), "logistic", "along 'kind=b',"),
        (with_a_level(COUNTS, "b", 0), "poisson", "along 'kind=b',"),
        (with_a_level(COUNTS, "b", 0), lambda z, y: jnp.exp(z) - y * z, "along 'kind=b',"),
    ],
)
def test_no_optimum_is_unbounded(estimate, data, loss, names):
    with pytest.warns(FitWarning, match=f"no optimum.*{names}.*l2"):
        assert estimate(data, loss=loss).status == "unbounded"
    assert estimate(data, loss=loss, l2=1).status == "converged"
    with pytest.warns(FitWarning, match="no optimum"):
        assert jaxreg.fit(data, loss=loss, learning_rate=0.1, steps=5).status == "unbounded"


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_a_target_of_all_zeros_is_unbounded_even_under_a_penalty(loss):
    with pytest.warns(FitWarning, match="intercept"):
        assert jaxreg.solve(X, 0 * Y, loss=loss, l2=1).status == "unbounded"


@pytest.mark.parametrize("far", [1e3, 1e9])
def test_a_far_row_on_the_right_side_is_not_separation(far):
    fit = jaxreg.solve(np.append(LOGIT, far), np.append(LABELS, 1), loss="logistic")
    assert_allclose(
        [fit.bias, *fit.weights], sm.Logit(LABELS, with_ones(LOGIT)).fit(disp=0).params, rtol=1e-6
    )


@allow_warnings
@pytest.mark.parametrize(("loss", "y"), [("logistic", LABELS), ("quantile:0.3", Y)])
def test_dependent_and_too_many_columns(loss, y):
    plain, twins = (
        jaxreg.solve(each, y, loss=loss) for each in (X, np.column_stack([X, X[:, 0], np.ones(120)]))
    )
    assert_allclose(
        twins.weights, [plain.weights[0] / 2, *plain.weights[1:], plain.weights[0] / 2, 0], atol=1e-7
    )
    wide = np.random.default_rng(0).normal(size=(120, 400))
    fit = jaxreg.solve(wide, LABELS, loss="logistic", l2=5)
    residuals = fit.predict(wide, response=True) - LABELS
    assert_allclose(residuals @ scaled(wide), -5 * fit.theta[1:], atol=1e-7)


@pytest.mark.parametrize(
    ("loss", "y", "metric"),
    [
        ("logistic", LABELS, metrics.d2_log_loss_score),
        ("poisson", COUNTS, lambda *pair: metrics.d2_tweedie_score(*pair, power=1)),
        ("absolute", Y, metrics.d2_absolute_error_score),
        (
            "quantile:0.755",
            Y,
            lambda y, z: (
                1
                - metrics.mean_pinball_loss(y, z, alpha=0.755)
                / min(metrics.mean_pinball_loss(y, 0 * y + at, alpha=0.755) for at in y)
            ),
        ),
    ],
)
@pytest.mark.parametrize("options", [{}, {"l2": 9, "learning_rate": 0.05, "steps": 50}])
def test_r2_and_score_are_the_share_of_deviance(loss, y, metric, options, tmp_path):
    fit = jaxreg.fit(X, y, loss=loss, **options)
    fit.save(tmp_path / "model.json")
    for each in (fit, jaxreg.load(tmp_path / "model.json")):
        assert each.r2 == pytest.approx(metric(y, each.predict(X, response=True)), abs=1e-8)
        assert each.score(X[:60], y[:60]) == pytest.approx(
            metric(y[:60], each.predict(X[:60], response=True)), abs=1e-8
        )


@pytest.mark.parametrize(("loss", "y"), [("logistic", LABELS), (optax.huber_loss, Y), ("absolute", Y)])
def test_a_descent_reports_its_gap(loss, y):
    fit, exact = jaxreg.fit(X, y, loss=loss, learning_rate=0.1, steps=20), jaxreg.solve(X, y, loss=loss)
    assert (fit.status, fit.gap) == ("max_steps", pytest.approx(fit.cost - exact.cost))


def test_a_loss_that_is_not_convex_has_no_gap():
    def cauchy(z, y):
        return jnp.log1p((z - y) ** 2)

    exact, descent = jaxreg.solve(X, Y, loss=cauchy), jaxreg.fit(X, Y, loss=cauchy, learning_rate=0.2)
    peer = optimize.least_squares(
        lambda t: with_ones(X) @ t - Y, least_squares(X, Y), loss="cauchy", ftol=1e-15
    )
    for fit in (exact, descent):
        assert (fit.status, fit.cost) == ("converged", pytest.approx(2 * peer.cost / 120, rel=1e-9))
        assert np.isnan(fit.gap)


def test_a_wrong_derivative_is_found_out(estimate):
    @jax.custom_jvp
    def square(error):
        return error**2

    square.defjvp(lambda primals, tangents: (square(*primals), (2 * primals[0] + 0.2) * tangents[0]))
    with pytest.warns(FitWarning, match="(?s)stalled.*check_gradient finds"):
        assert estimate(X, Y, loss=lambda z, y: square(z - y)).status == "stalled"


@pytest.mark.parametrize("loss", ["logistic", "poisson", "huber", "quantile:0.9"])
def test_a_long_sorted_file_streams_to_the_answer_of_the_arrays(loss, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70_000, 2))
    y = 1.0 * (rng.logistic(size=len(X)) < X @ [1, -1]) + (loss != "logistic") * rng.exponential(size=len(X))
    X[5, 0], order = np.nan, np.argsort(y)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "w": rng.integers(0, 3, len(y)), "y": y}).iloc[order]
    for part in range(4):
        frame[part * 20_000 :][:20_000].to_parquet(tmp_path / f"{part}.parquet", index=False)
    options = {"loss": loss, "degree": 2, "sample_weight": "w", "l2": 1}
    wanted = jaxreg.solve(frame.dropna(), **options)
    monkeypatch.setattr(memory, "_SMALL_CELLS", 0)
    monkeypatch.setattr(rows, "_KEPT_CELLS", 100_000)
    monkeypatch.setattr(memory, "memory_bytes", lambda: 0)
    with pytest.warns(FitWarning, match="Left out 1 ") if frame.w[5] else contextlib.nullcontext():
        found = jaxreg.solve(tmp_path / "*.parquet", **options)
    assert (found.status, found.cost) == ("converged", pytest.approx(wanted.cost, rel=1e-10))
    assert_allclose(found.weights, wanted.weights, atol=1e-6)


def test_a_level_that_the_sample_misses():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=200_000), np.isin(np.arange(200_000), [1, 2, 3])])
    y = np.append([0, 1, 0, 1], X[4:, 0] > rng.logistic(size=199_996))
    fit = jaxreg.solve(X, y, loss="logistic")
    assert_allclose([fit.bias, *fit.weights], sm.Logit(y, with_ones(X)).fit(disp=0).params, atol=1e-6)


@pytest.mark.parametrize("unit", [1, 1e4, 1e5, 1e-6])
@pytest.mark.parametrize(
    "loss", [lambda z, y: y * jnp.exp(-z) + z, lambda z, y: 2 * (z - jnp.log(y) + y / jnp.exp(z) - 1)]
)
def test_a_gamma_loss_in_any_units(loss, unit):
    y = np.random.default_rng(0).gamma(2, np.exp(LOGIT / 2))
    peer = sm.GLM(y, with_ones(X), sm.families.Gamma(sm.families.links.Log())).fit(tol=1e-13)
    fit = jaxreg.solve(X, y * unit, loss=loss)
    assert_allclose([fit.bias - np.log(unit), *fit.weights], peer.params, atol=1e-7)


def test_a_loss_that_is_undefined_at_zero():
    y = np.random.default_rng(0).poisson(6 + LOGIT)
    fit = jaxreg.solve(X, y, loss=lambda z, y: z - y * jnp.log(z))
    assert_allclose((1 - y / fit.predict(X)) @ with_ones(X), 0, atol=1e-6)


@allow_warnings
def test_a_kink_that_is_steeper_in_one_row():
    odd = np.sort(Y)[-2]
    fit = jaxreg.solve(X, Y, loss=lambda z, y: abs(z - y) * jnp.where(y == odd, 50.0, 1.0))
    weight = np.where(odd == Y, 50.0, 1.0)
    least = weight @ abs(with_ones(X) @ linear_program(with_ones(X), Y, 0.5, weight) - Y) / 120
    assert fit.cost == pytest.approx(least, rel={"converged": 1e-8, "stalled": 0.02}[fit.status])


@pytest.mark.parametrize("offset", [1e6, 1.7e12])
def test_an_extreme_quantile_far_from_zero(offset):
    far, near = (jaxreg.solve(X, (Y + offset) - at, loss="quantile:0.999") for at in (0, offset))
    assert far.cost == pytest.approx(near.cost, rel=1e-9)
    assert_allclose(far.weights, near.weights, atol=1e-6)


def test_a_loss_that_reaches_zero_is_not_unbounded():
    fit = jaxreg.solve(X, LOGIT > 0, loss=lambda z, y: jnp.maximum(0, 1 - (2 * y - 1) * z) ** 2)
    assert (fit.status, fit.cost) == ("converged", pytest.approx(0, abs=1e-20))
