"""The linear model, its cost, and the closed-form gradient that autodiff is checked against."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax.numpy as jnp

from jaxreg.core.algebra import dot
from jaxreg.core.losses.loss import Loss
from jaxreg.core.losses.squared import squared

if TYPE_CHECKING:
    from typing import TypeAlias

    import jax

    from jaxreg.core.arrays import Array, Float, Scalar

    Theta: TypeAlias = Float[Array, "parameters *targets"]
    Features: TypeAlias = Float[Array, "rows features"]
    Targets: TypeAlias = Float[Array, "rows *targets"]
    Weights: TypeAlias = Float[Array, " rows"]
    Penalty: TypeAlias = Float[Array, " features"] | Scalar


def predict(theta: Theta, X: Features, *, intercept: bool = True) -> Targets:
    """f(x) = w·x + b, for θ = [b, w]. Without an intercept, θ = w. θ may have a column for each target."""
    theta, X = jnp.asarray(theta), jnp.asarray(X)
    if not intercept:
        return dot(X, theta)
    products = dot(X, theta[1:])
    return products + jnp.broadcast_to(theta[0], products.shape)


def cost(
    theta: Theta,
    X: Features,
    y: Targets,
    sample_weight: Weights | None = None,
    l2: Penalty = 0.0,
    *,
    intercept: bool = True,
    loss: Loss = squared,
) -> Float[jax.Array, ""]:
    """J = (Σ sᵢ·loss(f(xᵢ), yᵢ) + ½ Σ l2ⱼ·wⱼ²) / m, for sample weights sᵢ that add up to m.

    `l2` is a number, or one for each feature. The costs of several targets add up.
    """
    weight = row_weights(X, sample_weight)
    losses = loss(_prediction_of(y, theta, X, intercept), y)
    return (jnp.sum(dot(weight, losses)) + penalty(theta[int(intercept) :], l2)) / jnp.sum(weight)


def gradient(
    theta: Theta,
    X: Features,
    y: Targets,
    sample_weight: Weights | None = None,
    l2: Penalty = 0.0,
    *,
    intercept: bool = True,
    loss: Loss = squared,
) -> Theta:
    """∂J/∂b = Σ sᵢeᵢ / m and ∂J/∂wⱼ = (Σ sᵢeᵢxᵢⱼ + l2ⱼ·wⱼ) / m. Training never uses it.

    eᵢ is the error f(xᵢ) − yᵢ, or the closed-form derivative of another `loss`.
    """
    weight, weights = row_weights(X, sample_weight), theta[int(intercept) :]
    errors = _scale_rows(weight, loss.derivative(_prediction_of(y, theta, X, intercept), y))
    slopes = dot(X.T, errors) + _scale_rows(for_each_feature(l2, len(weights)), weights)
    parts = [jnp.sum(errors, axis=0, keepdims=True), slopes] if intercept else [slopes]
    return jnp.concatenate(parts) / jnp.sum(weight)


def penalty(weights: Float[Array, "features *targets"], l2: Penalty) -> Float[jax.Array, ""]:
    """½ Σ l2ⱼ·wⱼ²"""
    return 0.5 * jnp.sum(_scale_rows(for_each_feature(l2, len(weights)), weights**2))


def for_each_feature(l2: Penalty, features: int) -> Float[jax.Array, " features"]:
    l2 = jnp.asarray(l2)
    if l2.shape not in ((), (features,)):
        raise ValueError(
            f"l2 has shape {l2.shape}; it must be a number, or one for each of {features} features"
        )
    return jnp.broadcast_to(l2, (features,))


def row_weights(X: Features, sample_weight: Weights | None) -> Float[jax.Array, " rows"]:
    if sample_weight is None:
        return jnp.ones(len(X), jnp.result_type(X, float))
    if jnp.shape(sample_weight) != (len(X),):
        raise ValueError(f"sample_weight has shape {jnp.shape(sample_weight)}; X has {len(X)} rows")
    return jnp.asarray(sample_weight)


def _prediction_of(y: Targets, theta: Theta, X: Features, intercept: bool) -> Targets:
    prediction = predict(theta, X, intercept=intercept)
    if prediction.shape != jnp.shape(y):  # A y of shape (m, 1) would broadcast in silence.
        raise ValueError(f"y has shape {jnp.shape(y)}, but the predictions have shape {prediction.shape}")
    return prediction


def _scale_rows(factors: Array, array: Array) -> Array:
    return jnp.expand_dims(factors, range(1, array.ndim)) * array
