"""The penalty l1·‖w‖₁ has a kink at 0, so two things stand in for its derivative. Both take NumPy or JAX."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Scalar

A = TypeVar("A", bound="Array")


def shrunk(values: A, threshold: Scalar) -> A:
    """The proximal map: each moves towards 0 by the threshold, and stops there."""
    return values - values.clip(-threshold, threshold)  # type: ignore[return-value]


def least_subgradient(gradient: A, weights: Array, l1: Scalar) -> A:
    """Of a smooth cost plus the penalty. The optimality conditions are that it is 0."""
    xp = gradient.__array_namespace__()
    return xp.where(weights == 0, shrunk(gradient, l1), gradient + xp.copysign(l1, weights))
