"""A least squares cost along its principal axes, where a step of descent takes O(n) work."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.core.model import dot, squared_loss

if TYPE_CHECKING:
    from jaxtyping import Array, Float

    from jaxreg.core.model import Matrix, Scalar, Theta


class Quadratic(NamedTuple):
    """J(θ) = floor + ½‖singular·(axesᵀθ) − target‖² + ½·ridge·‖the part of θ off the axes‖²."""

    singular: Float[Array, " rank"]
    target: Float[Array, " rank"]
    floor: Scalar
    ridge: Scalar


def quadratic_cost(
    theta: Theta, _step: Array, axes: Float[Array, "parameters rank"] | None, quadratic: Quadratic
) -> tuple[Scalar, Scalar]:
    """The cost and its gap to the optimum. With no `axes`, θ is already measured along them."""
    along = theta if axes is None else dot(theta, axes)
    gap = jnp.sum(squared_loss(quadratic.singular * along, quadratic.target))
    if axes is not None and axes.shape[0] > axes.shape[1]:
        gap += quadratic.ridge * jnp.sum(squared_loss(dot(axes, along), theta))
    return quadratic.floor + gap, gap


@jax.jit
def decompose(matrix: Matrix) -> tuple[Array, Array, Array]:
    """The singular value decomposition U, s, V of a tall matrix U·diag(s)·Vᵀ."""
    left, singular, right = jnp.linalg.svd(matrix, full_matrices=False)
    return left, singular, right.T


@jax.jit
def decompose_gram(gram: Matrix) -> tuple[Array, Array]:
    """s and V from AᵀA: several times faster than `decompose`, and as exact if A is well conditioned."""
    squares, right = jnp.linalg.eigh(gram, symmetrize_input=False)
    return jnp.sqrt(jnp.maximum(squares[::-1], 0)), right[:, ::-1]
