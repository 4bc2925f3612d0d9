"""What a loss knows. A new one derives from `Loss`, and is named in jaxreg/losses.py."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import fields
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Mask, Vector


class Shape(NamedTuple):
    """What solvers may assume of a loss, as a function of the prediction."""

    bend: float  # its greatest second derivative, roughly
    is_convex: bool = True
    is_least_at_y: bool = True  # so predictions are in the units of y, and there is always an optimum
    kink: tuple[float, float] | None = None  # if it is two lines that meet at y: how steep, below and above


class Loss(ABC):
    """`loss(prediction, y)` is the loss of each row. Its fields are numbers, which may vary under vmap."""

    name: ClassVar[str]
    targets: ClassVar[str] = "real numbers"  # what `allows` allows, in words
    link: ClassVar[str] = "identity"  # what a prediction is of the mean of y

    @abstractmethod
    def __call__(self, prediction: Array, y: Array) -> Array: ...

    def derivative(self, prediction: Array, y: Array) -> Array:
        """The closed form of `slope`. Training never uses it."""
        raise NotImplementedError(f"the {self.name} loss has no closed-form derivative")

    def slope(self, prediction: Array, y: Array) -> Array:
        return jax.grad(lambda at: jnp.sum(self(at, y)))(prediction)

    def bend(self, prediction: Array, y: Array) -> Array:
        return jax.grad(lambda at: jnp.sum(self.slope(at, y)))(prediction)

    @abstractmethod
    def shape(self, y: Vector, spread: float) -> Shape:
        """Given some of the targets, and how far apart they typically lie."""

    def allows(self, y: Vector) -> Mask:
        return np.ones(len(y), bool)

    def response(self, prediction: Array) -> Array:
        """The inverse of the link: a prediction in the units of y."""
        return prediction

    def linked(self, mean: float) -> float:
        return mean

    def least(self, y: Vector) -> Vector:
        """Each row's loss under a perfect prediction. Deviance is measured from there."""
        return np.zeros(len(y))

    def __str__(self) -> str:
        """As `loss=` takes it: "poisson", "quantile:0.9"."""
        return ":".join([self.name, *(str(getattr(self, each.name)) for each in fields(self))])  # type: ignore[arg-type]


def require_between(name: str, value: object, low: float, high: float) -> None:
    is_number = isinstance(value, int | float | np.number | jax.Array) and np.ndim(value) == 0
    if not isinstance(value, jax.core.Tracer) and not (is_number and low < value < high):  # type: ignore[operator]
        limits = f"above {low:g}" if high == np.inf else f"between {low:g} and {high:g}"
        raise ValueError(f"{name} is {value!r}; it must be a number {limits}")


def x_log_x(x: Vector) -> Vector:
    return x * np.log(np.where(x > 0, x, 1))
