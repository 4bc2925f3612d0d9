"""BFGS: correct a rough inverse Hessian by how the gradient has changed along recent steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from jaxreg.core.objectives.passes import Point

if TYPE_CHECKING:
    from jaxreg.core.arrays import Vector

_KEPT = 20


class Secant(NamedTuple):
    step: Vector
    change: Vector  # in the gradient


def with_secant(secants: tuple[Secant, ...], before: Point, after: Point) -> tuple[Secant, ...]:
    secant = Secant(after.params - before.params, after.gradient - before.gradient)
    return (*secants, secant)[-_KEPT:] if secant.step @ secant.change > 0 else secants


def corrected(
    rough_step: Callable[[Vector], Vector], secants: tuple[Secant, ...], gradient: Vector
) -> Vector:
    """The quasi-Newton step. `rough_step` gives the uncorrected one for any gradient."""
    if not secants:
        return rough_step(gradient)
    step, change = secants[-1]
    share = step @ gradient / (step @ change)
    rest = corrected(rough_step, secants[:-1], gradient - share * change)
    return rest - (share + change @ rest / (step @ change)) * step
