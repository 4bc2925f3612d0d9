"""`solve`: the exact least squares answer, the baseline for descent."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from jaxreg.engine.folds import Folds
from jaxreg.engine.hosts import Hosts
from jaxreg.engine.landscape import landscapes
from jaxreg.engine.precision import float64
from jaxreg.engine.predictor import Predictor
from jaxreg.engine.problem import Problem
from jaxreg.engine.refine import needs_refinement, refine
from jaxreg.engine.survey import Survey, open_data, take_survey
from jaxreg.engine.watch import Watch
from jaxreg.errors import InputError, refuse_unknown, warn
from jaxreg.options import DATA_OPTIONS, OPTIONS, READ_OPTIONS, Options, make_options
from jaxreg.results import notices
from jaxreg.results.fit import Fit, facts_of
from jaxreg.results.inference import standard_errors


def solve(X: Any, y: Any = None, **options: Any) -> Fit:
    """Solve the normal equation, from a factorisation and never by inverting XᵀX.

    It takes X, y and the data and file options as `fit` does. Ill-conditioned problems are refined to
    full accuracy, and dependent columns get the answer of least norm in scaled units.
    """
    with float64(), Watch(bool(options.get("progress", True))) as watch:
        hosts = Hosts.of(options.get("distributed"))
        chosen = hosts.each(lambda: _data_options(options))
        hosts.require_same(options)
        dataset = open_data(X, y, chosen, hosts)
        survey = take_survey(dataset, chosen, Folds(), hosts, watch)
        with survey.blas_threads():
            result = _exact_fit(survey, chosen, partial(refine, dataset=dataset, hosts=hosts, watch=watch))
    for notice in notices.left_out(survey) + notices.undetermined(result):
        warn(notice)
    return result


def _exact_fit(survey: Survey, options: Options, refined: Callable[..., tuple[Any, Any, float]]) -> Fit:
    problem, design = Problem(survey.whole, survey.design, options), survey.design
    (landscape,) = landscapes(problem, np.array([options.l2], float))
    ridge = options.l2 / problem.summary.weight
    reached = problem.target / (1 + ridge / problem.singular**2)
    coefficients = problem.with_intercept(problem.readout @ reached)
    if not ridge and needs_refinement(problem):
        coefficients, original, unpenalised = refined(problem, coefficients)
    else:
        unpenalised = problem.floor + 0.5 * float(np.sum((problem.target - reached) ** 2))
        original = design.original(coefficients)

    scaled = original[1:] * problem.spread
    cost = unpenalised + (0.5 * ridge * float(scaled @ scaled) if ridge else 0)
    if landscape.stretch is not None:
        scaled = problem.axes @ (reached / problem.singular / landscape.stretch[0])
    return Fit(
        **facts_of(survey, problem, options),
        **standard_errors(problem, cost, options.l2),
        predictor=Predictor(design, coefficients),
        weights=original[1:],
        bias=float(original[0]),
        theta=np.append([problem.mean_y - problem.scaled_mean @ scaled] * options.intercept, scaled),
        scale=problem.scale,
        l2=float(options.l2),
        status="converged",
        steps=0,
        cost=cost,
        history=np.array([cost]),
        max_learning_rate=float(2 / landscape.curvature[1][0]),
        gap=0.0,
        r2=float(problem.r2(2 * unpenalised)),
    )


def _data_options(given: dict[str, Any]) -> Options:
    if for_descent := [name for name in given if name in OPTIONS and name not in DATA_OPTIONS]:
        raise InputError(f"{for_descent[0]!r} is an option of fit and sweep; solve takes no steps")
    refuse_unknown(given, DATA_OPTIONS + READ_OPTIONS)
    return make_options(given)
