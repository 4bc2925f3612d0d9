"""Held-out error in the course of a descent."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, Protocol

import jax.numpy as jnp

from jaxreg.core.algebra import dot
from jaxreg.core.objective import Differentiable
from jaxreg.core.solver import Solution, Status
from jaxreg.core.solvers.descent import Descent, Memory

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Float, Int, PyTree, Scalar


class HeldOut(Protocol):
    def errors(self, params: PyTree, /) -> Float[Array, " 2"]:
        """The mean loss, and the mean squared error in the units of y."""


class HeldOutSummary(NamedTuple):
    """The mean squared error is ‖rows·(gain ⊙ axesᵀθ) − y‖²."""

    axes: Float[Array, "parameters rank"] | None  # None if `rows` are in the coordinates of θ
    gain: Float[Array, " rank"]
    rows: Float[Array, "few rank"]
    y: Float[Array, " few"]

    def errors(self, theta: Float[Array, " parameters"]) -> Float[Array, " 2"]:
        along = theta if self.axes is None else dot(theta, self.axes)
        squared = jnp.sum((dot(self.rows, self.gain * along) - self.y) ** 2)
        return jnp.stack([squared / 2, squared])


class Watch(NamedTuple):
    marks: Int[Array, " marks"]  # the steps at which to look, rising from 0 to the limit or beyond
    held_out: HeldOut
    is_cost_exact: bool = True  # That of a minibatch may have risen by chance.

    def look(
        self, solver: Descent, objective: Differentiable, solution: Solution[Memory], first_loss: Scalar
    ) -> Array:
        """The errors of a run that ended here: infinite, if it would be judged to have diverged."""
        iterate, status, steps, _ = solution
        errors = self.held_out.errors(iterate.params)
        has_doubled = errors[0] > first_loss + jnp.abs(first_loss)
        as_the_last = replace(solver, steps=steps).terminate(objective, iterate, steps)  # type: ignore[arg-type]
        is_judged = (status == Status.RUNNING) & (self.is_cost_exact | has_doubled)
        return jnp.where(jnp.where(is_judged, as_the_last, status) == Status.DIVERGED, jnp.inf, errors)
