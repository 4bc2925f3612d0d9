"""Descent on the least squares cost, at a price for each step that does not depend on the rows."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxreg.core.quadratic import quadratic_cost
from jaxreg.engine import trials
from jaxreg.engine.hosts import Hosts
from jaxreg.engine.landscape import Landscape, landscapes
from jaxreg.engine.problem import EPS, Problem
from jaxreg.engine.runner import Job, Lane, run
from jaxreg.engine.trials import Trials
from jaxreg.engine.watch import Watch
from jaxreg.options import Options

_CPU_BATCH_CELLS, _ACCELERATOR_BATCH_CELLS = 1 << 14, 1 << 22


def descend_on_summary(
    problem: Problem, options: Options, lanes: dict[str, Any], watch: Watch
) -> Iterator[Trials]:
    is_free = trials.leaves_all_to_library(options, lanes)
    for landscape in landscapes(problem, lanes["l2"], may_whiten=is_free and options.scale == "auto"):
        own = {name: values[landscape.trials] for name, values in lanes.items()}
        axes, quadratic, (_, greatest) = landscape.axes, landscape.quadratic, landscape.curvature
        settings = trials.optimizer_settings(options, own, landscape.curvature, problem.size_y)
        # Plain, momentum and Nesterov descent are the same in any rotation, so they run along the axes.
        is_rotated = trials.is_sgd(options)
        size = axes.shape[int(is_rotated)]
        cells = _CPU_BATCH_CELLS if jax.default_backend() == "cpu" else _ACCELERATOR_BATCH_CELLS
        job = Job(
            trials.method_for(quadratic_cost, options),
            data=None if is_rotated else jax.device_put(axes),
            stop=trials.stop_rule(options),
            record_every=options.record_every or 1,
            work=size if is_rotated else axes.size,
            batch=max(cells // size, 16),
            watch=watch,
            hosts=Hosts(),  # Each process has the whole summary, and needs no other.
        )
        tolerance = gap_tolerance(landscape, is_tight=is_free and is_rotated)
        runs = run(job, np.zeros((len(greatest), size)), Lane(settings, quadratic, tolerance))

        along = runs.params if is_rotated else runs.params @ axes
        theta = runs.params @ axes.T if is_rotated else runs.params
        rate = settings.get("learning_rate", np.full_like(greatest, np.nan))
        stable = trials.stable_rate(options, settings, greatest)
        runs = trials.name_divergence(runs, rate, stable, stopped_by_epsilon=options.epsilon is not None)
        yield Trials(
            landscape.trials,
            runs._replace(params=theta),
            learning_rate=rate,
            max_learning_rate=2 / greatest,
            stable_rate=stable,
            gap=landscape.gap(along),
            scale=landscape.scale,
            coefficients=landscape.coefficients(theta).T,
        )


def gap_tolerance(landscape: Landscape, *, is_tight: bool = False) -> Any:
    """The gap at which every prediction is within 1e-6 of the target's deviation from the exact one.

    The gap is half the mean squared difference, and no row's exceeds √rows times the root of that mean.
    """
    problem, (least, greatest) = landscape.problem, landscape.curvature
    rounding = 4 * EPS * problem.size_y
    deviation = problem.deviation_y if problem.deviation_y > rounding else problem.size_y
    distance = np.full_like(least, 1e-6 * deviation / problem.summary.rows**0.5)
    if is_tight:  # At the best rate, more digits take few more steps.
        distance = np.minimum(distance, np.maximum(1e-11 * deviation, 2 * rounding * greatest / least))
    return 0.5 * np.maximum(distance, rounding) ** 2
