"""Least squares on a summary, under any of JAX's transformations.

Values come from the factorisation, and derivatives from the equation that the answer satisfies.
Autodiff through the factorisation itself would be NaN wherever two singular values are equal.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.core.algebra import column_lengths, derivative_only, dot, nonzero, value_only
from jaxreg.core.losses.squared import squared_loss
from jaxreg.core.model import for_each_feature
from jaxreg.core.spectrum import Spectrum, factorise, surely_has_full_rank
from jaxreg.core.summary import Summary

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Float
    from jaxreg.core.model import Penalty, Theta


class _Answer(NamedTuple):
    """The shortest weights with H·weights = b, and what their derivatives are made of."""

    weights: Float[Array, "features targets"]
    inverse: Float[Array, "features features"]  # H⁺
    null: Float[Array, "features features"]  # projects onto the directions that H does not see


@jax.jit
def normal_equation(summary: Summary, l2: Penalty = 0.0) -> Theta:
    """The θ of least `cost`, intercept first, with a column for each target if y had columns.

    Where several fit equally well it gives the shortest weights, which is the limit of a vanishing `l2`.
    It can be differentiated by the data, the sample weights and `l2`, in either mode and to any order.

    Args:
        summary: From `summarise`.
        l2: The ridge penalty on the weights of X as given: a number, or one for each feature.

    Example:
        >>> X, y = jnp.array([[0.0], [1.0], [2.0]]), jnp.array([1.0, 3.0, 5.0])
        >>> slope = lambda l2: normal_equation(summarise(X, y), l2)[1]
        >>> round(float(slope(2.0)), 4), round(float(jax.grad(slope)(2.0)), 4)
        (1.0, -0.25)
    """
    features = len(summary.mean_X)
    l2 = for_each_feature(l2, features).astype(summary.X.dtype)
    variation = _variation(summary)
    hessian = variation[:features, :features] + jnp.diag(derivative_only(l2))
    answer = _solve(*jax.tree.map(value_only, (summary, l2)))
    weights = _with_derivatives(answer, hessian, variation[:features, features:]).weights
    bias = summary.mean_Y.ravel() - dot(summary.mean_X, weights)
    return jnp.concatenate([bias[None], weights]).reshape(features + 1, *summary.mean_Y.shape)


def summary_cost(theta: Theta, summary: Summary) -> Float[jax.Array, ""]:
    """`cost(theta, X, y, sample_weight)`, in time that does not depend on the number of rows."""
    theta = jnp.reshape(theta, (len(theta), summary.mean_Y.size))
    combination = jnp.concatenate([theta[1:], -jnp.eye(theta.shape[1], dtype=theta.dtype)])  # X·w − y
    scatter = jnp.sum(dot(summary.deviations, combination) ** 2)
    scatter += jnp.sum(combination * dot(_variation(summary), combination))
    return jnp.sum(squared_loss(dot(summary.means, combination), -theta[0])) + 0.5 * scatter / summary.weight


def curvature(summary: Summary) -> tuple[Float[jax.Array, ""], Float[jax.Array, ""]]:
    """The Hessian's extreme eigenvalues μ and L. Descent is fastest at 2/(μ + L) and diverges above 2/L."""
    features = len(summary.mean_X)
    means = jnp.append(jnp.ones(1, summary.X.dtype), summary.mean_X)
    factor = jnp.vstack([means, jnp.pad(summary.X, ((0, 0), (1, 0))) / summary.weight**0.5])
    eigenvalues = jnp.linalg.svdvals(value_only(factor)) ** 2
    hessian = dot(factor.T, factor) + jnp.pad(
        _variation(summary)[:features, :features] / summary.weight, (1, 0)
    )
    eigenvalues += derivative_only(jnp.linalg.eigvalsh(hessian)[::-1][: len(eigenvalues)])
    return eigenvalues[-1], eigenvalues[0]


def _variation(summary: Summary) -> Array:
    if summary.variation is None:
        return jnp.zeros((len(summary.means),) * 2, summary.X.dtype)
    return summary.variation


def _solve(summary: Summary, l2: Array) -> _Answer:
    """A penalty is a row with the target 0. Singular vectors are slow, so they wait for a doubt."""
    matrix = jnp.concatenate([summary.X, jnp.diag(jnp.sqrt(l2))])
    targets = jnp.pad(summary.Y.reshape(len(summary.Y), summary.mean_Y.size), ((0, len(l2)), (0, 0)))
    lengths = column_lengths(matrix)
    remoteness = jnp.abs(summary.mean_X) * summary.weight**0.5 / nonzero(lengths)
    root, answer = _at_full_rank(matrix, targets)
    is_sure = surely_has_full_rank(lengths, root, remoteness)
    # Under vmap a `cond` runs both branches. A loop runs only if some lane asks for it, and its body
    # reads the flag, so that XLA cannot hoist it out.
    return jax.lax.while_loop(
        lambda carry: ~carry[0],
        lambda carry: (~carry[0], _at_any_rank(matrix * ~carry[0], targets, remoteness)),
        (is_sure, answer),
    )[1]


def _at_full_rank(matrix: Array, targets: Array) -> tuple[Array, _Answer]:
    features = matrix.shape[1]
    factor = jnp.linalg.qr(jnp.hstack([matrix, targets]), mode="r")[:features]
    triangle, moments = factor[:, :features], factor[:, features:]
    root = jax.scipy.linalg.solve_triangular(triangle, jnp.eye(features, dtype=matrix.dtype))
    return root, _Answer(dot(root, moments), dot(root, root.T), jnp.zeros_like(root))


def _at_any_rank(matrix: Array, targets: Array, remoteness: Array) -> _Answer:
    spectrum = factorise(jnp.asarray(matrix), jnp.asarray(remoteness))
    null = _null_projector(spectrum)
    root = spectrum.inverse_root - dot(null, spectrum.inverse_root)
    return _Answer(dot(root, dot(spectrum.left.T, targets)), dot(root, root.T), null)


def _null_projector(spectrum: Spectrum[jax.Array]) -> Array:
    order = jnp.argsort(spectrum.is_real)  # null directions first, so that QR's first columns span them
    directions, is_null = spectrum.right[:, order], ~spectrum.is_real[order][None]
    # Rounding must not draw in a column of its own, which may be far shorter than the dependent ones.
    is_involved = jnp.abs(directions) > 64 * jnp.finfo(directions.dtype).eps
    basis = jnp.linalg.qr(directions * (is_null & is_involved) / spectrum.lengths[:, None])[0] * is_null
    return dot(basis, basis.T)


@jax.custom_jvp
def _with_derivatives(answer: _Answer, _hessian: Array, _moments: Array) -> _Answer:
    return answer


@_with_derivatives.defjvp
def _differentiate(
    primals: tuple[_Answer, Array, Array], tangents: tuple[_Answer, Array, Array]
) -> tuple[_Answer, _Answer]:
    """Golub and Pereyra's derivative of H⁺ at constant rank. It calls itself, which gives every order."""
    weights, inverse, null = answer = _with_derivatives(*primals)
    _, d_hessian, d_moments = tangents
    turn = dot(null, dot(d_hessian, inverse))  # of the directions that H sees, into those that it does not
    leak = dot(turn, inverse)
    return answer, _Answer(
        weights=dot(inverse, d_moments - dot(d_hessian, weights)) + dot(turn, weights),
        inverse=leak + leak.T - dot(inverse, dot(d_hessian, inverse)),
        null=-turn - turn.T,
    )
