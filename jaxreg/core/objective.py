"""What is minimised: a model, a loss and a penalty. objectives/ evaluates it on each form of the data."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Protocol

from jaxreg.core.losses.loss import Loss
from jaxreg.core.traced import Traced

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Bool, Int, PyTree, Scalar


class Objective(NamedTuple):
    """J = mean loss(model(params, x), y) + ½·ridge·‖weights‖²"""

    loss: Loss
    ridge: Scalar = 0.0
    model: Traced | None = None  # None for the linear model


class Gap(NamedTuple):
    """A cost, against the exact baseline."""

    size: Scalar
    is_closed: Bool[Array, ""] | bool


class Differentiable(Protocol):
    """An objective on its data, for `jax.grad`."""

    @property
    def is_cheap(self) -> bool:
        """Whether its gradient costs no more than a copy of the parameters."""

    def cost(self, params: PyTree, step: Int[Array, ""] | int, /) -> tuple[Array, Gap | None]:
        """The gap is None where no optimum is known."""
