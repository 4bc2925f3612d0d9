"""Derivatives of a function from a vector to a vector, and their traced and compiled form."""

from collections.abc import Callable
from functools import cached_property
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np

from .call import VectorFunction
from .jaxprs import Program
from .staging import Routine, Stage

Mode = Literal["reverse", "forward"]
_TANGENTS_AT_ONCE = 64


def gradient(mode: Mode, function: VectorFunction, x: jax.Array, cotangent: jax.Array) -> jax.Array:
    """The cotangent times the Jacobian."""
    if mode == "reverse":
        return jax.vjp(function, x)[1](cotangent)[0]

    def partial_derivative(index: jax.Array) -> jax.Array:
        return slope(function, x, cotangent, (jnp.arange(len(x)) == index).astype(x.dtype))

    if len(x) <= _TANGENTS_AT_ONCE or not isinstance(x, jax.core.Tracer):
        return jax.vmap(partial_derivative)(jnp.arange(len(x)))
    return jax.lax.map(partial_derivative, jnp.arange(len(x)), batch_size=_TANGENTS_AT_ONCE)


def slope(function: VectorFunction, x: jax.Array, cotangent: jax.Array, tangent: jax.Array) -> jax.Array:
    """The cotangent times the Jacobian times the tangent, in forward mode."""
    return jnp.sum(cotangent * jax.jvp(function, (x,), (tangent,))[1])


class Derivative:
    """Without a program it runs op by op."""

    def __init__(self, function: Callable[..., jax.Array], stage: Stage, program: Program | None) -> None:
        self._function, self.stage, self.program = function, stage, program

    @cached_property
    def _routine(self) -> Routine:
        return self.stage.compile(self.program) if self.program else self.stage.uncompiled(self._function)

    def start_compiling(self) -> None:
        _ = self._routine

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        return self._routine(*inputs)
