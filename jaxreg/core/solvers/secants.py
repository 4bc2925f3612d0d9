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


def corrected(inverse: Callable[[Vector], Vector], secants: tuple[Secant, ...], gradient: Vector) -> Vector:
    """The corrected inverse Hessian times the gradient."""
    if not secants:
        return inverse(gradient)
    step, change = secants[-1]
    share = step @ gradient / (step @ change)
    rest = corrected(inverse, secants[:-1], gradient - share * change)
    return rest + (share - change @ rest / (step @ change)) * step
