"""The entry points: gather the witnesses, then have them judged."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .layout import Layout, Misshapen
from .precision import EPS, resolution
from .report import GradientReport
from .survey import Survey
from .verdict import disagreement, judge
from .witnesses import ClosedForm, Objective, objective_of, prepare


def check_gradient(
    fun: Callable[..., Any],
    params: Any,
    grad: Callable[..., Any] | None = None,
    *,
    args: tuple[Any, ...] = (),
    order: int = 1,
    seed: int = 0,
) -> GradientReport:
    """Compare `jax.grad(fun)`, the closed form `grad` and finite differences at `params`, in float64.

    `fun(params, *args)` returns a real scalar. `grad(params, *args)` returns a pytree like `params`
    and may be plain NumPy. Leaves that are not floating-point are left alone. `order=2` also checks
    a Hessian-vector product. `seed` fixes the random directions.
    """
    if not callable(fun):
        raise ValueError(f"fun must be a function of params, not {type(fun).__name__}")
    if grad is not None and not callable(grad):
        raise ValueError(
            f"grad must be a function, not {type(grad).__name__}; pass `lambda params: gradient`"
        )
    if not isinstance(args, tuple | list):
        raise ValueError(f"args must be a tuple, not {type(args).__name__}; write args=(value,)")
    if order not in (1, 2):
        raise ValueError(f"order must be 1 or 2, not {order!r}")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise ValueError(f"seed must be a non-negative integer, not {seed!r}")
    rng = np.random.default_rng(seed)
    # Probes leave the function's domain on purpose, so NaN must be neither an error nor a warning.
    with (
        jax.enable_x64(True),
        jax.disable_jit(False),
        jax.debug_nans(False),
        jax.debug_infs(False),
        np.errstate(all="ignore"),
    ):
        layout = Layout(params)
        objective = objective_of(fun, layout, tuple(args))
        survey = Survey(objective, layout, rng)
        closed_form = None if grad is None else ClosedForm(grad, layout, tuple(args))
        report = _examine(objective, layout, survey, closed_form)
        if order == 1 or not report.ok:
            return report
        # The gradient of ∇f·v is the Hessian times v, so the same check applies.
        vector = np.where(survey.scale > 0, survey.scale, 1.0) * rng.standard_normal(len(layout.point))
        product = prepare(lambda x: jnp.vdot(objective.traceable_gradient(x), vector), layout.point)
        second = _examine(product, layout, Survey(product, layout, rng), None)
    if second.ok:
        return replace(report, coverage=f"{report.coverage} A Hessian-vector product was checked as well.")
    return replace(second, hint=f"first derivatives pass, but in the Hessian-vector product {second.hint}")


def assert_gradient(
    fun: Callable[..., Any],
    params: Any,
    grad: Callable[..., Any] | None = None,
    *,
    args: tuple[Any, ...] = (),
    order: int = 1,
    seed: int = 0,
) -> None:
    """Raise `AssertionError`, with the report as its message, unless `check_gradient` says "ok"."""
    __tracebackhide__ = True
    report = check_gradient(fun, params, grad, args=args, order=order, seed=seed)
    if not report.ok:
        raise AssertionError(str(report))


def _examine(
    objective: Objective, layout: Layout, survey: Survey, closed_form: ClosedForm | None
) -> GradientReport:
    if not np.isfinite(survey.value):
        value = "NaN" if np.isnan(survey.value) else "infinite"
        return GradientReport(
            "wrong", hint=f"the function is {value} at these parameters, so it has no gradient"
        )
    try:
        closed = None if closed_form is None else closed_form(layout.point)
    except Misshapen as fault:
        return GradientReport("wrong", "closed_form", fault.args[0], f"it returns {fault.args[1]}")
    survey.measure_coordinates()
    eps = max(objective.eps, closed_form.eps if closed_form else EPS)
    if objective.in_double and closed_form is None:
        eps = min(eps, float(np.finfo(np.float32).eps))  # only rounded constants are left to allow for
    slack = survey.rounding(objective.gradient, eps)
    if closed_form is not None and closed is not None:
        gap = np.abs(survey.autodiff - closed)
        if ((gap > slack) & (gap < 1e6 * slack)).any() or (
            slack[gap > 0] == 0
        ).any():  # maybe its own rounding
            slack = np.maximum(slack, survey.rounding(closed_form, eps))
        survey.measure_disputed(disagreement(survey.autodiff, closed, slack))
    if np.isfinite(survey.autodiff).all():
        survey.measure_directions(slack)
    else:
        survey.measure_disputed(np.isnan(survey.autodiff) + 1.0 * ~np.isfinite(survey.autodiff))
    report = judge(layout, survey, closed, slack)
    return replace(report, coverage=_coverage(layout, survey, closed is not None, eps))


def _coverage(layout: Layout, survey: Survey, has_closed_form: bool, eps: float) -> str:
    size, measured = len(layout.point), len(survey.slopes)
    text = f"Finite differences on {measured:,} of {size:,} coordinates"
    if survey.directions:
        text += f" and along {survey.directions} random directions through the rest"
    if has_closed_form:
        text += f"; closed form against autodiff on all {size:,}"
    if layout.skipped:
        text += f"; non-float leaves left alone: {layout.skipped}"
    if eps > EPS:
        text += f"; lower-precision values limit the comparison to about {resolution(eps):.0e}"
    return text + "."
