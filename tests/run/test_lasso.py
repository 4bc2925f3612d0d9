"""l1, against scikit-learn and against the optimality conditions, taken on the rows."""

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.linear_model import ElasticNet, Lasso, LassoCV, LogisticRegression
from sklearn.model_selection import KFold

import jaxreg
from jaxreg import InputError
from tests.oracles import allow_warnings, least_squares, scaled, table

EXACT = {"tol": 1e-14, "max_iter": 1_000_000}
SLOPES = {
    "squared": lambda z, y: z - y,
    "huber:0.3": lambda z, y: np.clip(z - y, -0.3, 0.3),
    "logistic": lambda z, y: expit(z) - y,
    "poisson": lambda z, y: np.exp(z) - y,
}


def same_with_zeros(ours, theirs, tolerance=1e-8):
    assert_array_equal(ours == 0, theirs == 0)
    assert_allclose(ours, theirs, atol=tolerance * abs(theirs).max())


def targets(loss, y, seed=0):
    rng, signal = np.random.default_rng(seed), (y - y.mean()) / y.std()
    made = {"logistic": signal > rng.logistic(size=len(y)) / 2, "poisson": rng.poisson(np.exp(signal))}
    return 1.0 * made.get(loss, y)


def breach(fit, X, y, spread, weight, slope):
    """Of the optimality conditions, at worst, as a share of l1."""
    pulls = weight * slope(X @ fit.weights + fit.bias, y) / weight.sum()
    centred = X - np.average(X, axis=0, weights=weight) * fit.intercept
    gradient = pulls @ centred / spread + fit.l2 / weight.sum() * fit.weights * spread
    gaps = np.where(fit.weights == 0, abs(gradient) - fit.l1, abs(gradient + fit.l1 * np.sign(fit.weights)))
    return max(gaps.max(), abs(pulls.sum()) * fit.intercept) / fit.l1


@pytest.mark.parametrize("scale", ["none", "max", "mean", "zscore", "whiten"])
@pytest.mark.parametrize("l2", [0, 30])
def test_each_scale_is_elastic_net_after_the_same_scaler(scale, l2):
    X, y = table(150, 12)
    Z, l1 = scaled(X, scale.replace("whiten", "zscore")), 0.1 if scale in ("max", "mean") else 0.5
    alpha = l1 + l2 / 150
    theirs = ElasticNet(alpha=alpha, l1_ratio=l1 / alpha, **EXACT).fit(Z, y)
    assert 0 < np.count_nonzero(theirs.coef_) < 12
    errors, w = theirs.predict(Z) - y, theirs.coef_
    for method in jaxreg.solve, jaxreg.fit:
        fit = method(X, y, l1=l1, l2=l2, scale=scale)
        same_with_zeros(fit.weights * X.std(axis=0) / Z.std(axis=0), w)
        assert_allclose(fit.predict(X), theirs.predict(Z))
        assert_allclose(X @ fit.weights + fit.bias, theirs.predict(Z))
        assert_allclose(fit.cost, (errors @ errors + l2 * w @ w) / 300 + l1 * abs(w).sum())
        assert_allclose(fit.r2, theirs.score(Z, y))
        assert (fit.status, fit.gap, fit.l1) == ("converged", 0, l1)
        if scale != "whiten":
            same_with_zeros(fit.theta, np.append(theirs.intercept_, w))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(90, 10), (25, 80)])
def test_weights_and_more_columns_than_rows(shape, intercept):
    (X, y), weight = table(*shape), np.random.default_rng(0).uniform(0, 3, shape[0])
    theirs = Lasso(alpha=0.8, fit_intercept=intercept, **EXACT).fit(X, y, weight)
    fit = jaxreg.solve(X, y, l1=0.8, scale="none", intercept=intercept, sample_weight=weight)
    same_with_zeros(fit.weights, theirs.coef_)
    assert_allclose(fit.bias, theirs.intercept_)


def test_powers_keep_their_zeros():
    x = np.linspace(1, 4, 60)
    y, powers = np.sin(2 * x), x[:, None] ** np.arange(1, 7)[None]
    theirs = Lasso(alpha=0.002, **EXACT).fit(scaled(powers), y)
    fit = jaxreg.solve(x, y, degree=6, l1=0.002)
    same_with_zeros(fit.weights, theirs.coef_ / powers.std(axis=0), 1e-7)
    assert_allclose(fit.predict(x), theirs.predict(scaled(powers)), atol=1e-8)


def test_a_vanishing_penalty_is_least_squares_however_ill_conditioned():
    x = np.linspace(1, 3, 80)
    y = np.sin(3 * x) + 0.01 * np.cos(x**5)
    fit = jaxreg.solve(x, y, degree=8, l1=1e-30)
    assert fit.status == "converged"
    assert_allclose(fit.predict(x), np.polynomial.Polynomial.fit(x, y, 8)(x), atol=1e-6)
    X, y = table()
    assert_allclose(jaxreg.solve(X, y, l1=1e-12).weights, least_squares(X, y)[1:])


@allow_warnings
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_the_first_of_equal_columns_takes_the_weight_and_a_constant_has_none(loss):
    X, y = table(3000, 30)
    y, more = targets(loss, y), np.column_stack([X, -3 * X[:, :20], np.full(3000, 7)])
    plain, fit = (jaxreg.solve(each, y, l1=0.003, loss=loss) for each in (X, more))
    same_with_zeros(fit.weights, np.pad(plain.weights, (0, 21)))


@pytest.mark.filterwarnings("ignore:'C' was deprecated")
@pytest.mark.parametrize("l2", [0, 20])
def test_logistic_is_scikit_learns(l2):
    X, y = table(400, 10)
    y, total = targets("logistic", y), 400 * 0.03 + l2
    theirs = LogisticRegression(C=1 / total, l1_ratio=400 * 0.03 / total, solver="saga", **EXACT)
    theirs.fit(scaled(X), y)
    fit = jaxreg.solve(X, y, loss="logistic", l1=0.03, l2=l2)
    assert 0 < np.count_nonzero(fit.weights) < 10
    same_with_zeros(fit.theta, np.append(theirs.intercept_, theirs.coef_))
    z, w = theirs.decision_function(scaled(X)), theirs.coef_[0]
    mean_loss, share = np.mean(np.logaddexp(0, z) - y * z), y.mean()
    assert_allclose(fit.cost, mean_loss + 0.03 * abs(w).sum() + l2 * w @ w / 800)
    assert_allclose(fit.r2, 1 + mean_loss / (share * np.log(share) + (1 - share) * np.log(1 - share)))


def random_problem(seed):
    rng = np.random.default_rng(seed)
    loss, rows = list(SLOPES)[seed % 4], int(rng.choice([12, 40, 150]))
    X, y = table(rows, int(rng.choice([1, 5, 30, 120])), seed)
    X += rng.choice([0, 3, 30]) * rng.normal(size=(rows, 1))
    if rng.random() < 0.3:
        X = np.round(X / X.std(axis=0))
    if rng.random() < 0.4:
        X = np.column_stack([X, X[:, 0], X[:, 0] - 2 * X[:, -1], np.full(rows, 2)])
    X, y = X * 10 ** rng.uniform(-2, 2, X.shape[1]), targets(loss, y, seed)
    weight = rng.uniform(0.1, 4, rows) if rng.random() < 0.5 else np.ones(rows)
    options = {
        "l1": 10 ** rng.uniform(-4, 0),
        "l2": rng.choice([0, 0, 1e-3, 10]),
        "intercept": bool(rng.random() < 0.7),
        "scale": str(rng.choice(["max", "none"])),
    }
    return X, y, weight, loss, options


@allow_warnings
@pytest.mark.parametrize("seed", range(60))
def test_the_optimality_conditions_hold(seed):
    X, y, weight, loss, options = random_problem(seed)
    fit = jaxreg.solve(X, y, loss=loss, sample_weight=weight, **options)
    spread = abs(X).max(axis=0) if options["scale"] == "max" else 1
    assert fit.status == "converged"
    assert breach(fit, X, y, np.where(spread, spread, 1), weight, SLOPES[loss]) < 1e-4


@pytest.mark.parametrize(
    ("loss", "slope"),
    [
        (optax.log_cosh, lambda z, y: np.tanh(z - y)),
        (lambda z, y: jnp.log1p((z - y) ** 2), lambda z, y: 2 * (z - y) / (1 + (z - y) ** 2)),
    ],
    ids=["convex", "not convex"],
)
def test_a_function_as_the_loss(loss, slope):
    X, y = table(200, 8)
    fit = jaxreg.solve(X, y, loss=loss, l1=0.25)
    assert fit.status == "converged" and 0 < np.count_nonzero(fit.weights) < 8
    assert breach(fit, X, y, X.std(axis=0), np.ones(200), slope) < 1e-6
    assert (fit.gap == 0) == (loss is optax.log_cosh)


def test_only_the_intercept_can_be_unbounded():
    X, y = table()
    assert jaxreg.solve(X, X[:, 0] > X[0, 0], loss="logistic", l1=1e-3).status == "converged"
    with pytest.warns(jaxreg.FitWarning, match="along the intercept"):
        assert jaxreg.solve(X, 0 * y, loss="poisson", l1=0.1).status == "unbounded"


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_a_sweep_is_its_single_solves(loss):
    X, y = table(100, 6)
    y = targets(loss, y)
    sweep = jaxreg.sweep(X, y, loss=loss, l1=[0.05, 0, 0.5, 1e9], l2=[0, 10])
    for fit, l1, l2 in zip(sweep, sweep.table.l1, sweep.table.l2, strict=True):
        alone = jaxreg.solve(X, y, loss=loss, l1=l1, l2=l2)
        same_with_zeros(fit.weights, alone.weights, 1e-6)
        assert_allclose([fit.cost, fit.r2, fit.history[-1]], [alone.cost, alone.r2, alone.cost], atol=1e-8)


@allow_warnings
@pytest.mark.parametrize("shape", [(200, 12), (30, 45)])
def test_the_path_is_lasso_cvs(shape):
    (X, y), folds = table(*shape, noise=3), KFold(4, shuffle=True, random_state=0)
    theirs = LassoCV(cv=folds, tol=1e-12, max_iter=1_000_000).fit(X, y)
    sweep = jaxreg.sweep(X, y, l1="path", cv=folds, scale="none")
    assert_allclose(sweep.table.l1, theirs.alphas_)
    assert_allclose(sweep.table.cv_mse, theirs.mse_path_.mean(axis=1), rtol=1e-6)
    same_with_zeros(sweep.best.weights, theirs.coef_, 1e-7)
    assert set(sweep.table.status) == {"converged"}


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("loss", SLOPES)
def test_the_path_begins_where_the_first_weight_is_about_to_move(loss, intercept):
    X, y = table(80, 5)
    X, y = X - X.mean(axis=0) + 0.5, targets(loss, y)
    sweep = jaxreg.sweep(X, y, loss=loss, l1="path", intercept=intercept)
    assert not sweep[0].weights.any()
    assert jaxreg.solve(X, y, loss=loss, l1=sweep[0].l1 * (1 - 1e-6), intercept=intercept).weights.any()
    assert max(breach(fit, X, y, X.std(axis=0), np.ones(80), SLOPES[loss]) for fit in sweep) < 1e-5


@allow_warnings
@pytest.mark.parametrize("l2", [0, 1e-12, 1e-6, 1])
@pytest.mark.parametrize("kind", ["nearly of rank 3", "smooth", "levels"])
def test_awkward_columns_under_light_penalties(kind, l2):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(8, 200))
    X = {
        "nearly of rank 3": noise[:, :3] @ rng.normal(size=(3, 200)) + 1e-7 * noise,
        "smooth": noise.cumsum(axis=1).cumsum(axis=1),
        "levels": 1.0 * (noise > 0),
    }[kind]
    sweep = jaxreg.sweep(X, rng.normal(size=8), l1=np.geomspace(1, 1e-11, 12), l2=l2, scale="none").table
    assert set(sweep.status) == {"converged"} and (np.diff(sweep.cost) <= 1e-12).all()


def test_weights_that_cancel_beyond_float64_are_not_called_converged():
    year = np.linspace(2000, 2010, 50)
    with pytest.warns(jaxreg.FitWarning, match="too nearly dependent"):
        assert jaxreg.solve(year, np.sin(year), degree=6, scale="none", l1=1e-6).status == "stalled"


@pytest.mark.parametrize("method", [jaxreg.solve, jaxreg.fit])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "absolute"}, "smooth loss"),
        ({"loss": "quantile:0.9"}, "smooth loss"),
        ({"loss": lambda z, y: jnp.maximum(abs(z - y) - 1, 0)}, "smooth loss"),
        ({"model": lambda p, X: p * X[:, 0], "init": 1.0}, "for the linear model"),
    ],
)
def test_what_cannot_be_done_is_refused(method, options, message):
    with pytest.raises(InputError, match=message):
        method(*table(), l1=0.1, **options)
