"""The optimum of any other loss or model, by the solver that suits it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxreg.core.landscape import landscapes
from jaxreg.core.loop import minimise
from jaxreg.core.losses.function import Function
from jaxreg.core.objectives.linear import Linear
from jaxreg.core.objectives.nonlinear import Nonlinear, flattened, unflattened
from jaxreg.core.objectives.passes import InPasses, Shifted
from jaxreg.core.solver import Solution, Status
from jaxreg.core.solvers.evidence import irregular
from jaxreg.core.solvers.exact import exact_solver
from jaxreg.errors import InputError, option
from jaxreg.run.causes import cause_of
from jaxreg.run.functions import blaming
from jaxreg.run.task import Task
from jaxreg.run.trials import Optima, Trials, batch_of_one
from jaxreg.runtime.blas import factorising

if TYPE_CHECKING:
    from jaxreg.core.arrays import PyTree, Vector


def solve_exactly(task: Task) -> Iterator[Trials]:
    lanes = task.group.lanes
    for lane, (loss, l2) in enumerate(zip(lanes.losses, lanes.l2, strict=True)):
        objective = task.objective(loss, l2)
        yield _as_trials(task, lane, objective, optimum_of(task, objective, task.options.step_limit))


def optimum_of(task: Task, objective: InPasses, steps: int) -> Solution[Any]:
    with factorising(task.rows.parameters):
        start = (
            _linear_start(task, objective) if isinstance(objective, Linear) else flattened(task.options.init)
        )
        require_finite(objective, start)
        if isinstance(objective, Linear) and objective.shape.kink and task.options.intercept:
            return _about(task.typical_y.middle, objective, start, steps)
        return minimise(exact_solver(objective, start, steps), objective, start)


def _about(middle: float, objective: Linear, start: Vector, steps: int) -> Solution[Any]:
    """A kinked loss sees only prediction − y, so a y far from 0 need not cost it any digits."""
    centred, shift = (
        replace(objective, rows=Shifted(objective.rows, middle), size=objective.unit),
        middle * objective.lift[0],
    )
    solution = minimise(exact_solver(centred, start, steps), centred, start - shift)
    return solution._replace(iterate=solution.iterate._replace(params=solution.iterate.params + shift))


def require_finite(objective: InPasses, params: Vector) -> None:
    is_linear = isinstance(objective, Linear)
    with blaming("loss" if is_linear else "model"):  # This is where it is first differentiated.
        point = objective.briefly().evaluate(params)
    if not point.is_finite:
        mend = "the range of y" if is_linear else f"{option('init')}, and the range of y"
        raise InputError(f"the loss or its gradient is not finite at the start. Check {mend}")


def greatest_curvature(objective: InPasses, start: Vector, of_least_squares: float) -> float:
    """An estimate of L: the loss's greatest bend, times the model's steepness at the start."""
    bend, ridge = objective.shape.bend or 1, float(objective.objective.ridge)
    if isinstance(objective, Nonlinear):
        return bend * (objective.briefly().steepness(start) or 1) + ridge
    return linear_curvature(bend, ridge, of_least_squares)


def linear_curvature(bend: float, ridge: float, of_least_squares: float) -> float:
    """That of least squares holds the penalty already, but the loss's bend must not shrink it."""
    return bend * of_least_squares + ridge * max(1 - bend, 0)


def _linear_start(task: Task, objective: Linear) -> Vector:
    ridge = np.array([objective.objective.ridge / objective.typical_bend])
    return best_start(task, objective, lambda: [task.linear_params(task.problem.optimum(ridge)[0])])


def best_start(task: Task, objective: Linear, other_guesses: Callable[[], list[Vector]] = list) -> Vector:
    """The best of a few constant predictions, and of any other guesses at predictions in the units of y."""
    loss, problem, ones = objective.objective.loss, task.problem, objective.lift[0]
    if loss.link != "identity":
        return ones * np.nan_to_num(loss.linked(problem.mean_y), posinf=0, neginf=0)
    guesses = [ones * task.typical_y.middle, *other_guesses()]
    if isinstance(loss, Function):
        guesses += [0 * ones, ones * problem.mean_y]  # Its link is unknown.
        # At 0 or at y, autodiff of max or abs follows a convention, and may be wrong.
        root = objective.metric(ones).inverse_root
        guesses = [guess + 1e-4 * objective.unit * root @ irregular(root.shape[1]) for guess in guesses]
    with blaming("loss"):
        points = [objective.briefly().evaluate(guess) for guess in guesses]
    return min(points, key=lambda point: point.cost if point.is_finite else np.inf).params


def _as_trials(task: Task, lane: int, objective: InPasses, solution: Solution[Any]) -> Trials:
    (params, cost, gap, memory), status, _, history = solution
    landscape = next(landscapes(task.problem, np.array([objective.objective.ridge])))
    start = params if isinstance(objective, Linear) else flattened(task.options.init)

    def trials(shown: PyTree, gap: float) -> Trials:
        return Trials(
            np.array([lane]),
            batch_of_one(
                shown, float(cost), gap, int(status), np.asarray(history), task.options.record_every or 1
            ),
            landscape.basis.scale,
            learning_rate=np.array([np.nan]),
            max_learning_rate=np.array(
                [2 / greatest_curvature(objective, start, landscape.greatest_curvature[0])]
            ),
            stable_rate=np.array([np.nan]),
            mean_loss=np.array([cost - objective.penalty_at(params)]),
            causes={0: cause_of(task, objective, solution)},
        )

    if isinstance(objective, Nonlinear):
        return replace(
            trials(unflattened(objective.model, params), np.nan),
            jacobian=memory.record.latest.distances.metric,
        )
    assert isinstance(objective, Linear)
    coefficients = task.coefficients(objective.lift @ params)[None]
    is_optimum = status == Status.CONVERGED and objective.shape.is_convex
    linear = trials(
        landscape.basis.theta(coefficients)[0], float(np.nan_to_num(gap)) if is_optimum else np.nan
    )
    optima = Optima(coefficients, np.array([cost]), np.array([True])) if is_optimum else None
    return replace(linear, coefficients=coefficients, optima=optima)
