"""The summary: n + 2 rows R on which every least squares cost is what it is on all m rows of [1, X, y]."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax.numpy as jnp

from jaxreg.core.model import dot, squared_loss

if TYPE_CHECKING:
    from jaxtyping import Array

    from jaxreg.core.model import Matrix, Scalar, Theta, Vector


def summarise(X: Matrix, y: Vector) -> Matrix:
    """The triangular factor of [1, X, y] / √m."""
    return jnp.linalg.qr(jnp.column_stack([jnp.ones(len(X)), X, y]), mode="r") / len(X) ** 0.5


def summary_cost(theta: Theta, summary: Matrix) -> Scalar:
    """`cost(theta, X, y)`, in time that does not depend on the number of rows."""
    return jnp.sum(squared_loss(dot(summary[:, :-1], theta), summary[:, -1]))


def curvature(summary: Matrix) -> tuple[Array, Array]:
    """The Hessian's extreme eigenvalues μ and L. Descent is fastest at 2/(μ + L) and diverges above 2/L."""
    singular = jnp.linalg.svdvals(summary[:, :-1])
    return singular[-1] ** 2, singular[0] ** 2


def normal_equation(summary: Matrix) -> Theta:
    """The θ of least cost. Columns are brought to one length first, or small ones would be cut off."""
    lengths = jnp.linalg.norm(summary[:, :-1], axis=0)
    lengths = jnp.where(lengths > 0, lengths, 1)
    return jnp.linalg.lstsq(summary[:, :-1] / lengths[None], summary[:, -1])[0] / lengths
