"""The linear model, its cost, and the closed-form gradient that autodiff is checked against."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax.numpy as jnp

if TYPE_CHECKING:
    from jaxtyping import Array, ArrayLike, Float

    Theta = Float[Array, " parameters"]
    Matrix = Float[Array, "rows columns"]
    Vector = Float[Array, " rows"]
    Scalar = Float[Array, ""]


def dot(left: Array, right: Array) -> Array:
    # A GPU's default float32 product keeps 10 bits, which moves weights in the third digit.
    # Float64 needs no such request, and on a CPU it would rule out the fastest kernels.
    return jnp.matmul(left, right, precision=None if jnp.result_type(left, right) == "float64" else "highest")


def predict(theta: Theta, X: Matrix, *, intercept: bool = True) -> Vector:
    """f(x) = w·x + b, for θ = [b, w]. Without an intercept, θ = w."""
    return dot(X, theta[1:]) + theta[0] if intercept else dot(X, theta)


def squared_loss(prediction: Vector, y: Vector) -> Vector:
    """Half the squared error of each row."""
    return 0.5 * (prediction - y) ** 2


def cost(
    theta: Theta,
    X: Matrix,
    y: Vector,
    sample_weight: Vector | None = None,
    l2: ArrayLike = 0.0,
    *,
    intercept: bool = True,
) -> Scalar:
    """J = (Σ sᵢeᵢ² + l2·‖w‖²) / 2m, where sᵢ are the sample weights and m is their sum."""
    weight = _row_weights(X, y, sample_weight)
    errors = jnp.sum(weight * squared_loss(predict(theta, X, intercept=intercept), y))
    return (errors + 0.5 * l2 * jnp.sum(theta[int(intercept) :] ** 2)) / jnp.sum(weight)


def gradient(
    theta: Theta,
    X: Matrix,
    y: Vector,
    sample_weight: Vector | None = None,
    l2: ArrayLike = 0.0,
    *,
    intercept: bool = True,
) -> Theta:
    """∂J/∂b = Σ sᵢeᵢ / m and ∂J/∂wⱼ = (Σ sᵢeᵢxᵢⱼ + l2·wⱼ) / m. Training never uses it."""
    weight = _row_weights(X, y, sample_weight)
    errors = weight * (predict(theta, X, intercept=intercept) - y)
    slopes = dot(errors, X) + l2 * theta[int(intercept) :]
    return (jnp.append(jnp.sum(errors), slopes) if intercept else slopes) / jnp.sum(weight)


def _row_weights(X: Matrix, y: Vector, sample_weight: Vector | None) -> Vector:
    import chex  # Slow to import, and the command line's fits never come here.

    weight = jnp.ones(len(X)) if sample_weight is None else sample_weight
    # A y of shape (m, 1) would broadcast against the predictions in silence.
    chex.assert_shape([y, weight], (len(X),), exception_type=ValueError)
    return weight
