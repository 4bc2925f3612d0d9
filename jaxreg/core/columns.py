"""What a summary says of each original feature, and the scaling that follows from it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from jaxreg.core.algebra import EPS, column_lengths
from jaxreg.core.basis import Basis, Centring, Scaling
from jaxreg.core.summary import Summary

if TYPE_CHECKING:
    from jaxreg.core.arrays import Mask, Matrix, Vector

Scale = Literal["auto", "none", "max", "mean", "zscore", "whiten"]


class Columns(NamedTuple):
    mean: Vector
    deviation: Vector  # 0 where it is only rounding
    extremes: Matrix | None  # the greatest values, then the greatest of their negatives

    @property
    def remoteness(self) -> Vector:
        """How many deviations each column lies from 0."""
        return abs(self.mean) / np.where(self.deviation > 0, self.deviation, np.inf)

    def are_constant(self, intercept: bool) -> Mask:
        """Without an intercept, a constant column stands in for one."""
        return (self.deviation == 0) & (intercept | (self.mean == 0))


def describe_columns(summary: Summary, centring: Centring, extremes: Matrix | None) -> Columns:
    means, root = np.asarray(summary.mean_X), summary.weight**0.5
    mean = np.asarray(centring.mixed(means)) + centring.offset
    deviation = column_lengths(centring.mixed(summary.X)) / root
    sizes = np.hypot(means, deviation if centring.mix is None else column_lengths(summary.X) / root)
    rounding = 4 * EPS * abs(mean) + 1e-13 * (sizes if centring.mix is None else sizes @ abs(centring.mix))
    return Columns(mean, np.where(deviation > rounding, deviation, 0), extremes)


def scaled_basis(
    summary: Summary, centring: Centring, columns: Columns, scale: str, intercept: bool, z_size: float
) -> Basis:
    """Whitening starts from z-scores, each of the size `z_size`."""
    spread = _spread(columns, scale, z_size)
    spread = np.where(spread > 0, spread, 1)
    is_centred = intercept and scale not in ("none", "max")
    centre = columns.mean if is_centred else np.zeros_like(spread)
    return Basis(
        scale,
        intercept,
        centring,
        Scaling(centre, spread),
        columns.are_constant(intercept),
        mean_X=np.asarray(summary.mean_X) * intercept,
        scaled_mean=(columns.mean - centre) / spread * intercept,
    )


def _spread(columns: Columns, scale: str, z_size: float) -> Vector:
    if scale == "none":
        return np.ones_like(columns.mean)
    if scale in ("zscore", "whiten"):
        return columns.deviation / z_size
    assert columns.extremes is not None
    return (
        columns.extremes.max(axis=0)
        if scale == "max"
        else columns.extremes.sum(axis=0) * (columns.deviation > 0)
    )
