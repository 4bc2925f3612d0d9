"""Check the objectives and the loop that really train, on a user's data, against their closed forms."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

import jax
import numpy as np

from jaxreg import core
from jaxreg.core.compiled import compiled
from jaxreg.core.landscape import Landscape, landscapes
from jaxreg.core.losses.function import Function
from jaxreg.core.losses.loss import Loss
from jaxreg.core.losses.squared import Squared
from jaxreg.core.objective import Differentiable
from jaxreg.core.objectives.on_device import DeviceRows, OnDevice
from jaxreg.core.objectives.passes import Block
from jaxreg.errors import InputError, option, warn
from jaxreg.gradcheck import check_gradient
from jaxreg.results.notices import left_out
from jaxreg.run import batch
from jaxreg.run.baselines import quadratic_of
from jaxreg.run.methods import solve_task
from jaxreg.run.on_rows import descend_on_rows
from jaxreg.run.on_summary import descend_on_summary
from jaxreg.run.row_objectives import on_device
from jaxreg.run.study import opened
from jaxreg.run.task import Task

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Matrix, Vector
    from jaxreg.run.arguments import Data, Side

_TOLERANCE = 1e-9
_DIFFERENCE_ROWS = 5000
# How each form of the objective descends, and after how many steps it is checked.
_FORMS = {"summary": (descend_on_summary, (1, 10, 100, 1000)), "rows": (descend_on_rows, (1, 10))}


class Check(TypedDict):
    ok: bool
    scale: str
    learning_rate: float
    gradients: list[dict[str, Any]]  # for each point
    iterates: list[dict[str, Any]]  # for each form of the objective and each number of steps


class Textbook(NamedTuple):
    """The scaled rows, and the closed forms on them."""

    X: Matrix
    y: Vector
    weight: Vector
    l2: float
    intercept: bool
    loss: Loss

    @property
    def design(self) -> Matrix:
        return np.column_stack([np.ones(len(self.X)), self.X]) if self.intercept else self.X

    def gradient(self, theta: Vector) -> Vector:
        return np.asarray(core.gradient(theta, *self[:4], intercept=self.intercept, loss=self.loss))

    def gradient_size(self, theta: Vector) -> Vector:
        """At the optimum the gradient is all rounding, so it is judged by the terms that cancel in it."""
        design = self.design
        slopes = abs(np.asarray(self.loss.derivative(design @ theta, self.y)))
        terms = slopes + abs(design) @ abs(theta) + abs(self.y)
        return ((self.weight * terms) @ abs(design) + self.l2 * abs(theta)) / self.weight.sum()

    def iterate(self, rate: float, steps: int) -> Vector:
        if isinstance(self.loss, Squared):
            return self._least_squares_iterate(rate, steps)
        theta = np.zeros(self.X.shape[1] + self.intercept)
        for _ in range(steps):
            theta = theta - rate * self.gradient(theta)
        return theta

    def _least_squares_iterate(self, rate: float, steps: int) -> Vector:
        """θₜ = θ* + (I − αH)ᵗ(θ₀ − θ*) from θ₀ = 0, in a form that holds where H is singular."""
        design, total = self.design, self.weight.sum()
        penalty = self.l2 * np.diag(np.arange(design.shape[1]) >= self.intercept)
        curvatures, axes = np.linalg.eigh((design.T * self.weight @ design + penalty) / total)
        pull = axes.T @ (design.T @ (self.weight * self.y)) / total
        decay = np.clip(rate * curvatures, 1e-300, 1 - 1e-16)
        return axes @ (-np.expm1(steps * np.log1p(-decay)) / decay * rate * pull)


def check_data(X: Data, y: Side | None, **given: Any) -> Check:
    """Takes the options of `solve`, for the linear model."""
    with opened(X, y, given, "check") as study:
        task = study.task(study.groups[0])
        _require_closed_forms(task)
        (exact,), (landscape,) = (
            solve_task(task),
            landscapes(task.problem, task.problem.ridge(task.group.lanes.l2)),
        )
        textbook, optimum, rate = (
            _textbook(task, landscape),
            exact.params(0),
            float(exact.max_learning_rate[0] / 2),
        )
        random = np.random.default_rng(0).normal(size=len(optimum)) * (abs(optimum) + 1e-3)
        objectives, names = (
            _objectives(task, landscape),
            ["intercept"] * textbook.intercept + task.survey.design.features.names,
        )
        gradients = [
            {"point": point, **_gradients_at(theta, names, objectives, textbook)}
            for point, theta in {"zero": 0 * optimum, "random": random, "optimum": optimum}.items()
        ]
        iterates = [
            _iterate(task, form, rate, steps, textbook) for form in objectives for steps in _FORMS[form][1]
        ]
    for notice in left_out(task.survey):
        warn(notice)
    is_ok = all(each["ok"] for each in gradients + iterates)
    return {
        "ok": is_ok,
        "scale": exact.scale,
        "learning_rate": rate,
        "gradients": gradients,
        "iterates": iterates,
    }


def _require_closed_forms(task: Task) -> None:
    if task.options.scale == "whiten":
        raise InputError(f"check cannot take {option('scale', 'whiten')}, which has no textbook iterates")
    if task.options.l1:
        raise InputError(f"check cannot take {option('l1')}, which has no gradient at 0")
    if isinstance(task.options.loss, Function):
        raise InputError(f"check needs a {option('loss')} with a closed form: one of jaxreg's own")


def _textbook(task: Task, landscape: Landscape) -> Textbook:
    def scaled(block: Block) -> Block:
        weight = np.ones(len(block.y)) if block.weight is None else block.weight
        return Block(landscape.basis.rows(block.X, task.shift), block.y, weight)

    X, y, weight = map(np.concatenate, zip(*task.rows.collect(scaled), strict=True))
    return Textbook(X, y, weight, task.options.l2, task.options.intercept, task.options.loss)


def _objectives(task: Task, landscape: Landscape) -> dict[str, Differentiable]:
    """Those that descent would be given."""
    objectives = {"summary": quadratic_of(landscape, np.zeros(1))} if task.options.is_least_squares else {}
    return batch.only_trial({**objectives, "rows": on_device(task, landscape)})


def _gradients_at(
    theta: Vector, names: list[str], objectives: dict[str, Differentiable], textbook: Textbook
) -> dict[str, Any]:
    closed, size = textbook.gradient(theta), textbook.gradient_size(theta)
    autodiff = {form: np.asarray(_gradient(objective, theta)) for form, objective in objectives.items()}
    agrees = np.all([abs(found - closed) <= _TOLERANCE * size for found in autodiff.values()], axis=0)
    verdicts = [check_gradient(partial(_cost, _thinned(each)), theta).verdict for each in objectives.values()]
    verdict = max(verdicts, key=["ok", "inconclusive", "wrong"].index)
    columns = {"name": names, "autodiff": next(iter(autodiff.values())), "on_rows": autodiff["rows"]}
    columns |= {"closed_form": closed, "ok": agrees.tolist()}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return {
        "ok": bool(agrees.all()) and verdict != "wrong",
        "finite_differences": verdict,
        "parameters": rows,
    }


def _cost(objective: Differentiable, theta: Array) -> Array:
    return objective.cost(theta, 0)[0]


@compiled
def _gradient(objective: Differentiable, theta: Array) -> Array:
    return jax.grad(_cost, argnums=1)(objective, theta)


def _thinned(objective: Differentiable) -> Differentiable:
    """Differences take hundreds of costs, so they get a few thousand of the rows."""
    if not isinstance(objective, OnDevice):
        return objective
    stride = -(-objective.rows.y.size // _DIFFERENCE_ROWS)
    return replace(objective, rows=DeviceRows(*(part[..., ::stride] for part in objective.rows)))


def _iterate(task: Task, form: str, rate: float, steps: int, textbook: Textbook) -> dict[str, Any]:
    lanes = task.group.lanes._replace(settings={"learning_rate": np.array([rate])})
    group = task.group._replace(options=replace(task.options, steps=steps), lanes=lanes)
    (trials,), wanted = _FORMS[form][0](replace(task, group=group)), textbook.iterate(rate, steps)
    size = np.linalg.norm(wanted) + 1e-3 * task.problem.size_y * rate**0.5  # above 0 even if θ stays there
    error = float(np.linalg.norm(trials.params(0) - wanted) / (size or 1))
    return {"on": form, "step": steps, "relative_error": error, "ok": error <= _TOLERANCE}
