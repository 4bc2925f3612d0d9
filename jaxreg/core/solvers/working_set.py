"""For a loss of two straight lines: the rows near a fit, with all the others averaged into a few.

On one side of the fit the loss is linear, so rows there cost just what their mean does. If they are still on
that side at the optimum of the small problem, it is the optimum of the whole (Portnoy and Koenker).
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.objectives.linear import Linear, along
from jaxreg.core.objectives.passes import Block, Rows
from jaxreg.core.solvers.line_search import search
from jaxreg.core.solvers.secants import Secant, corrected, with_secant

if TYPE_CHECKING:
    from jaxreg.core.arrays import Vector

_MOST_CELLS = 1 << 22
_BANDS, _MOST_STEPS = 128, 30


class WorkingSet(NamedTuple):
    rows: Rows
    params: Vector  # of the fit that they are near
    band: float

    def still_holds(self, whole: Linear, params: Vector) -> bool:
        def crossings(block: Block) -> Vector:
            before, after = (_errors(whole.lift @ each, block) for each in (self.params, params))
            return np.sum((np.abs(before) >= self.band) & (before * after < 0), dtype=float)

        return not whole.rows.total(crossings)


def working_set(objective: Linear, params: Vector) -> WorkingSet | None:
    """None if that would save little, or too many rows lie on the fit, as ties do."""
    count = objective.rows.count
    room = min(5 * (count * len(params)) ** 0.5, _MOST_CELLS / len(objective.lift))
    if count < 4 * room or (near := _approach(objective, params, room / 24)) is None:
        return None
    line = objective.lift @ near
    if not (band := _widest_band(objective, line, room)):
        return None
    return WorkingSet(objective.rows.condensed(lambda block: _near_and_means(block, line, band)), near, band)


def _approach(objective: Linear, params: Vector, crossings: float) -> Vector | None:
    """A fit that about this many rows have yet to cross. From afar the kinks look smooth to BFGS."""
    assert objective.shape.kink is not None
    root, jump = objective.metric(params).inverse_root, sum(objective.shape.kink)
    point, secants = objective.evaluate(params), tuple[Secant, ...]()
    reach = 4 * min(point.cost / jump, objective.unit) / jump
    for _ in range(_MOST_STEPS):
        if np.linalg.norm(point.gradient @ root) / jump * objective.rows.count <= crossings:
            return point.params
        direction = corrected(lambda gradient: -reach * root @ (gradient @ root), secants, point.gradient)
        length, _, after = search(objective.evaluate, point, direction, is_convex=True)
        if not length:
            break
        point, secants = after, with_secant(secants, point, after)
    return None


def _widest_band(objective: Linear, line: Vector, room: float) -> float:
    """Round the fit, with no more rows in it than there is room for."""
    narrowest = 1e-12 * objective.size

    def histogram(block: Block) -> Vector:
        octaves = np.log2(np.maximum(np.abs(_errors(line, block)) / narrowest, 0.6))
        return np.bincount(np.minimum(2 * octaves + 1, _BANDS).astype(int), minlength=_BANDS + 1) * 1.0

    bands = narrowest * 2 ** (np.arange(_BANDS) / 2)
    return float(bands[np.cumsum(objective.rows.total(histogram))[:_BANDS] <= room].max(initial=0))


def _errors(line: Vector, block: Block) -> Vector:
    return np.asarray(along(line, block) - block.y)


def _near_and_means(block: Block, line: Vector, band: float) -> Block:
    X, y, errors = np.asarray(block.X), np.asarray(block.y), _errors(line, block)
    weight = np.ones(len(y)) if block.weight is None else np.asarray(block.weight)
    is_near = np.abs(errors) < band
    sides = np.stack([errors <= -band, errors >= band]) * weight
    sides = sides[sides.any(axis=1)]
    totals = sides.sum(axis=1)
    shares = sides / totals[:, None]
    return Block(
        np.vstack([X[is_near], shares @ X]),
        np.append(y[is_near], shares @ y),
        np.append(weight[is_near], totals),
    )
