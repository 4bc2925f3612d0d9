"""Check jaxreg's own gradient and loop on a user's data, against their closed forms."""

import warnings
from functools import cache, partial
from typing import Any

import jax
import numpy as np

from jaxreg import core
from jaxreg.data.memory import hold
from jaxreg.engine.folds import Folds
from jaxreg.engine.hosts import Hosts
from jaxreg.engine.precision import float64
from jaxreg.engine.problem import Problem
from jaxreg.engine.row_data import joined, scaled_rows
from jaxreg.engine.survey import open_data, take_survey
from jaxreg.engine.watch import Watch
from jaxreg.errors import FitWarning, InputError
from jaxreg.fitting import sweep
from jaxreg.gradcheck import check_gradient
from jaxreg.options import make_options
from jaxreg.solving import solve

STEPS = (1, 10, 100, 1000)
_DIFFERENCE_ROWS = 5000
_TOLERANCE = 1e-9


def check_data(X: Any, y: Any, **given: Any) -> dict[str, Any]:
    """Takes the options of `solve`. Returns `ok`, `gradients` at three points, and `iterates`."""
    options = make_options(given)
    if options.scale == "whiten":
        raise InputError("check takes every scale but 'whiten', which has no textbook iterates")
    exact = solve(X, y, **given)
    with float64(), Watch(True) as watch:
        dataset = hold(open_data(X, y, options, Hosts()), partial(watch.show, "Reading"))
        survey = take_survey(dataset, options, Folds(), Hosts(), watch)
        problem = Problem(survey.whole, survey.design, options)
        pieces = scaled_rows(survey.design, next(dataset.batches()), None, problem.scale_rows)
        rows = [part.T for part in joined(pieces)]
        names = ["intercept"] * options.intercept + exact.feature_names
        random = np.random.default_rng(0).normal(size=len(names)) * (np.abs(exact.theta) + 1e-3)
        points = {"zero": np.zeros(len(names)), "random": random, "optimum": exact.theta}
        model: dict[str, Any] = {"l2": options.l2, "intercept": options.intercept}
        gradients = [
            {"point": point, **_gradient_at(theta, names, rows, model)} for point, theta in points.items()
        ]

    rate = exact.max_learning_rate / 2
    with warnings.catch_warnings(action="ignore", category=FitWarning):  # These runs stop short by design.
        runs = sweep(X, y, **given, learning_rate=rate, steps=list(STEPS))
    iterates = []
    for run, wanted in zip(runs, _closed_form_iterates(rows, rate, **model), strict=True):
        size = np.linalg.norm(wanted) + 1e-3 * problem.size_y * rate**0.5  # above 0 even if θ stays there
        error = float(np.linalg.norm(run.theta - wanted) / (size or 1))
        iterates.append({"step": run.steps, "relative_error": error, "ok": error <= _TOLERANCE})
    is_ok = all(each["ok"] for each in gradients + iterates)
    return {
        "ok": is_ok,
        "scale": exact.scale,
        "learning_rate": rate,
        "gradients": gradients,
        "iterates": iterates,
    }


def _gradient_at(theta: Any, names: list[str], rows: list[Any], model: dict[str, Any]) -> dict[str, Any]:
    cost, gradient = _cost_and_gradient(**model)
    autodiff, closed = (
        np.asarray(function(theta, *rows)) for function in (jax.jit(jax.grad(cost)), gradient)
    )
    # At the optimum the gradient is all rounding, so it is judged by the size of the terms that cancel in it.
    sizes = np.asarray(gradient(np.abs(theta), np.abs(rows[0]), -np.abs(rows[1]), rows[2]))
    agrees = np.abs(autodiff - closed) <= _TOLERANCE * sizes
    stride = -(-len(rows[0]) // _DIFFERENCE_ROWS)
    report = check_gradient(cost, theta, gradient, args=tuple(part[::stride] for part in rows))
    columns = zip(names, autodiff.tolist(), closed.tolist(), agrees.tolist(), strict=True)
    return {
        "ok": bool(agrees.all()) and report.verdict != "wrong",
        "finite_differences": report.verdict,
        "parameters": [
            dict(zip(("name", "autodiff", "closed_form", "ok"), row, strict=True)) for row in columns
        ],
    }


@cache
def _cost_and_gradient(l2: float, intercept: bool) -> tuple[Any, Any]:
    cost, gradient = (partial(each, l2=l2, intercept=intercept) for each in (core.cost, core.gradient))
    return cost, jax.jit(gradient)


def _closed_form_iterates(rows: list[Any], rate: float, l2: float, intercept: bool) -> list[Any]:
    """θₜ = θ* + (I − αH)ᵗ(θ₀ − θ*) from θ₀ = 0, in a form that holds where H is singular."""
    X, y, weight = rows
    design = np.column_stack([np.ones(len(X)), X]) if intercept else X
    penalty = l2 * np.diag(np.arange(design.shape[1]) >= intercept)
    curvatures, axes = np.linalg.eigh((design.T * weight @ design + penalty) / weight.sum())
    pull = axes.T @ (design.T @ (weight * y)) / weight.sum()
    decay = np.clip(rate * curvatures, 1e-300, 1 - 1e-16)
    return [axes @ (-np.expm1(steps * np.log1p(-decay)) / decay * rate * pull) for steps in STEPS]
