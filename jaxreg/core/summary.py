"""The summary: a few rows on which every least squares cost is what it is on all the data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.core.algebra import derivative_only, dot, nonzero, value_only
from jaxreg.core.gram import SMALL_WORK, factor_of, gram_of
from jaxreg.core.model import row_weights

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Float


class Summary(NamedTuple):
    """The means of the data, and rows [X, Y] with the same weighted sums of products about them.

    X and Y come from a factorisation, which has no derivative where columns are dependent. So they are
    constants, and `variation` carries the derivatives of the sums, which are polynomials in the data.
    """

    weight: Float[Array, ""]  # of all the rows
    mean_X: Float[Array, " features"]
    mean_Y: Float[Array, " *targets"]
    X: Float[Array, "few features"]
    Y: Float[Array, "few *targets"]
    variation: Float[Array, "columns columns"] | None = None  # zeros; None on the host

    @property
    def means(self) -> Float[Array, " columns"]:
        return self.X.__array_namespace__().append(self.mean_X, self.mean_Y)

    @property
    def deviations(self) -> Float[Array, "few columns"]:
        return self.X.__array_namespace__().column_stack([self.X, self.Y])


@jax.jit
def summarise(
    X: Float[Array, "rows features"],
    y: Float[Array, "rows *targets"],
    sample_weight: Float[Array, " rows"] | None = None,
) -> Summary:
    """Reduce m rows of n features to at most n + 1 for one target, and one more for each further target.

    Args:
        X: The features, with no column of ones.
        y: A vector, or a column for each target.
        sample_weight: 0 or more for each row. A weight of 2 is the row twice.
    """
    if X.ndim != 2 or y.ndim not in (1, 2) or len(y) != len(X):
        raise ValueError(
            f"X has shape {X.shape} and y {y.shape}; they must be (m, n), and (m,) or (m, targets)"
        )
    data = jnp.column_stack([X, y]).astype(jnp.result_type(X, y, float))
    return summarise_rows(data, row_weights(X, sample_weight).astype(data.dtype), y.shape[1:])


def summarise_rows(
    data: Float[Array, "rows columns"], weights: Float[Array, " rows"], targets: tuple[int, ...] = ()
) -> Summary:
    """The summary of [X, y], on NumPy or JAX. `targets` is the shape of one row of y."""
    weight = weights.sum()
    means = dot(weights, data) / nonzero(weight)
    centred = data - means[None]
    roots = value_only(weights) ** 0.5
    # Rounding leaves the centred columns a small mean of their own, which a column of ones takes up.
    factor = _shortened(
        data.__array_namespace__().column_stack([roots, roots[:, None] * value_only(centred)])
    )
    remainder, deviations = _split_off_means(factor[:, 0], factor[:, 1:])
    summary = _in_blocks(weight, means + remainder, deviations, targets)
    if not isinstance(data, jax.Array):
        return summary
    return summary._replace(variation=derivative_only(dot(centred.T, weights[:, None] * centred)))


def summarise_factor(factor: Float[Array, "few columns"]) -> Summary:
    """The summary, from any F with FᵀF = AᵀA, where A is the weighted [1, X, y]."""
    ones = factor[:, 0]
    return _in_blocks(ones @ ones, *_split_off_means(ones, factor[:, 1:]), ())


def merge(summaries: Sequence[Summary]) -> Summary:
    """The summary of all the rows of several batches, folds or hosts."""
    if len(summaries) == 1:
        return summaries[0]
    xp, targets = summaries[0].X.__array_namespace__(), summaries[0].Y.shape[1:]
    # The scatter of the whole is that between the parts' means, plus that within each part.
    means, weights = (
        xp.stack([each.means for each in summaries]),
        xp.stack([each.weight for each in summaries]),
    )
    between = summarise_rows(means, weights, targets)
    parts = [between, *summaries]
    deviations = _shortened(xp.concatenate([part.deviations for part in parts]))
    variations = [part.variation for part in parts if part.variation is not None]
    merged = _in_blocks(between.weight, between.means, deviations, targets)
    return merged._replace(variation=sum(variations[1:], variations[0])) if variations else merged


def _split_off_means(ones: Array, data: Array) -> tuple[Array, Array]:
    """The means, and one row fewer of deviations: a reflection turns `ones` onto the first row."""
    xp, weight = data.__array_namespace__(), dot(ones, ones)
    means = dot(ones, data) / nonzero(weight)
    length = xp.copysign(weight**0.5, ones[0])
    pivot = (data[0] + length * means) / nonzero(ones[0] + length)
    deviations = ones[1:, None] * -pivot[None]
    deviations += data[1:]
    return means, deviations


def _shortened(rows: Array) -> Array:
    if len(rows) <= rows.shape[1]:
        return rows
    if isinstance(rows, np.ndarray) and rows.size * rows.shape[1] > SMALL_WORK:
        return factor_of(gram_of(rows.T), lambda function: function(rows.T))
    return rows.__array_namespace__().linalg.qr(rows, mode="r")


def _in_blocks(weight: Array, means: Array, deviations: Array, targets: tuple[int, ...]) -> Summary:
    features = len(means) - (targets[0] if targets else 1)
    Y = deviations[:, features:].reshape(len(deviations), *targets)
    return Summary(weight, means[:features], means[features:].reshape(targets), deviations[:, :features], Y)
