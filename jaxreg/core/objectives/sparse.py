"""The smooth part of an objective with l1: a loss of the linear model, and the ridge.

Its parameters are the bias, if there is one, and the scaled weights, since those are what l1 sets to 0.
Nothing here is as large as features × features: `lift` is a sparse array, and `penalised` has no rows.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from jaxreg.core.algebra import column_lengths
from jaxreg.core.objectives.linear import Linear
from jaxreg.core.objectives.passes import Point

if TYPE_CHECKING:
    from jaxreg.core.arrays import Indices, Mask, Matrix, Vector


@dataclass(frozen=True)
class Sparse(Linear):
    free: int  # 1 if the first parameter is a bias, which no penalty touches; else 0

    def evaluate(self, params: Vector) -> Point:
        point = super().evaluate(params)
        return point._replace(gradient=point.gradient + self.ridge * self.is_weight * params)

    def penalty_at(self, params: Vector) -> float:
        return self.ridge / 2 * float(params[self.free :] @ params[self.free :])

    def curvature_in(self, chosen: Indices, params: Vector, damping: float) -> Matrix:
        """F, with FᵀF the loss's Hessian in the chosen parameters. It has no more rows than the summary."""
        roots, lift = self._roots_of_bends(params, damping), self.lift[:, chosen]
        if len(chosen) <= len(self.effects):
            return replace(self, lift=lift)._products(roots)
        span = np.linalg.qr(self.effects[:, chosen].T).Q  # of the rows
        return replace(self, lift=lift @ span)._products(roots) @ span.T

    @property
    def ridge(self) -> float:
        return float(self.objective.ridge)

    @cached_property
    def is_weight(self) -> Mask:
        return np.arange(self.lift.shape[1]) >= self.free

    @cached_property
    def effects(self) -> Matrix:
        """M, such that ‖M·step‖ is how far a step moves the predictions, in root mean square."""
        return self.moments @ self.lift

    @cached_property
    def lengths(self) -> Vector:
        return column_lengths(self.effects)
