"""A new loss or solver is one class, and one line that names it."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import statsmodels.api as sm
from numpy.testing import assert_allclose

import jaxreg
from jaxreg.core.losses.loss import Loss, Shape
from jaxreg.core.solver import Iterate, Status
from jaxreg.core.solvers import exact
from tests.oracles import table, with_ones

X, Y = table()


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Expectile(Loss):
    tau: float
    name = "expectile"

    def __call__(self, prediction, y):
        return jnp.where(prediction < y, self.tau, 1 - self.tau) * (prediction - y) ** 2

    def shape(self, y, spread):
        return Shape(bend=2)


def test_a_new_loss_is_solved_swept_scored_and_saved(monkeypatch, tmp_path):
    monkeypatch.setattr(jaxreg.losses, "expectile", Expectile, raising=False)
    fit = jaxreg.solve(X, Y, loss="expectile:0.8")
    weight = np.where(fit.predict(X) < Y, 0.8, 0.2)
    assert_allclose([fit.bias, *fit.weights], sm.WLS(Y, with_ones(X), weight).fit().params)
    sweep = jaxreg.sweep(X, Y, loss=[Expectile(0.5), Expectile(0.8)], learning_rate=0.3)
    assert_allclose(sweep[1].weights, fit.weights, atol=1e-5)
    fit.save(tmp_path / "model.json")
    assert_allclose(jaxreg.load(tmp_path / "model.json").score(X, Y), fit.r2)


@dataclass(frozen=True)
class FixedMetric:
    """Gradient steps in the metric of least squares."""

    steps: int

    @staticmethod
    def suits(objective, _params):
        return objective.objective.loss.name == "huber"

    def init(self, objective, params):
        point = objective.evaluate(params)
        return Iterate(params, point.cost, np.nan, objective.metric(params).newton_step(point.gradient))

    def step(self, objective, iterate, _step):
        return self.init(objective, iterate.params + iterate.memory)

    def terminate(self, _objective, iterate, _step):
        return Status.CONVERGED if abs(iterate.memory).max() < 1e-12 else Status.RUNNING


def test_a_new_solver_serves_solve_and_the_baseline_of_a_descent(monkeypatch):
    newton = jaxreg.solve(X, Y, loss="huber")
    monkeypatch.setattr(exact, "EXACT_SOLVERS", [FixedMetric, *exact.EXACT_SOLVERS])
    fit = jaxreg.solve(X, Y, loss="huber")
    assert fit.status == "converged" and fit.steps > newton.steps
    assert_allclose(fit.weights, newton.weights)
    descent = jaxreg.fit(X, Y, loss="huber", learning_rate=0.1, steps=5)
    assert_allclose(descent.cost - descent.gap, newton.cost)
