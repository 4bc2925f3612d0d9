"""The columns Z of the weights that are not 0, and the inverse of ZᵀZ + ridge·I as columns come and go.

Columns are stored as rows, so that each lies along memory.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.algebra import EPS, column_lengths, nonzero

if TYPE_CHECKING:
    from jaxreg.core.arrays import Indices, Mask, Matrix, Vector

ROUNDING = 16 * EPS  # of a column, as a share of its length
_MOST_ROUNDS = 4
_FIRM = 1e-9  # a ridge, as a share of the trace of ZZᵀ, under which Woodbury's identity keeps enough digits
_DISTINCT = 1e-9  # the share of a column that others must leave unexplained, for it to join them in a crowd


class Support(NamedTuple):
    """By an inverse root R, which makes Z·R orthonormal. So it has the accuracy of a QR factorisation."""

    columns: Matrix
    ridge: float
    inverse_root: Matrix

    def solve(self, vector: Vector) -> Vector:
        return self.inverse_root.dot(vector.dot(self.inverse_root))

    def joined(self, candidates: Matrix) -> tuple[Support | WideSupport, Indices]:
        """With the candidates that bring something new, or else the first alone; and which those are.

        A dependent column leaves a direction that is flat but for rounding. The next step is so long
        that way that it takes some weight to 0, and that column leaves in exchange.
        """
        lengths = column_lengths(candidates.T)
        is_wide = self.ridge and len(self.columns) + len(candidates) > 2 * candidates.shape[1]
        if is_wide and self.ridge > 2 * _FIRM * (np.vdot(self.columns, self.columns) + lengths @ lengths):
            return WideSupport(self.columns, self.ridge, self.columns.T @ self.columns).joined(candidates)
        shares, rest = self._regressed(candidates, lengths)
        triangle = self._triangle(shares, rest, lengths)
        taken = np.flatnonzero(abs(triangle.diagonal()) > _DISTINCT * lengths)
        if len(taken) < len(candidates):
            taken = taken if len(taken) else np.zeros(1, int)
            shares = shares[taken]
            triangle = self._triangle(shares, rest[taken], lengths[taken])

        old, inverse = len(self.columns), np.linalg.inv(triangle)
        root = np.zeros((old + len(taken), old + len(taken)))
        root[:old, :old], root[:old, old:], root[old:, old:] = self.inverse_root, -shares.T @ inverse, inverse
        return Support(np.concatenate([self.columns, candidates[taken]]), self.ridge, root), taken

    def without(self, leaves: Mask) -> Support:
        """A reflection gathers all of a leaving weight into one direction, which goes with it."""
        root, stays = self.inverse_root.copy(), np.ones(len(leaves), bool)
        for weight in np.flatnonzero(leaves):
            normal = root[weight] * stays
            pivot = abs(normal).argmax()
            normal[pivot] += np.copysign(np.sqrt(normal @ normal), normal[pivot])
            root -= np.outer(root @ normal, normal * (2 / (normal @ normal)))
            stays[pivot] = False
        return Support(self.columns[~leaves], self.ridge, root[~leaves].compress(stays, axis=1))

    def afresh(self) -> Support:
        """Without the rounding that its changes have left."""
        triangle = self._triangle(self.columns[:, :0], self.columns, column_lengths(self.columns.T))
        return self._replace(inverse_root=np.linalg.inv(triangle))

    def _regressed(self, candidates: Matrix, lengths: Vector) -> tuple[Matrix, Matrix]:
        """Each one's coefficients on the columns, and what is left of it: Gram-Schmidt.

        Where a round takes most of a column away, digits have cancelled, and another wins them back.
        """
        shares, rest, root = np.zeros((len(candidates), len(self.columns))), candidates, self.inverse_root
        for _ in range(_MOST_ROUNDS):
            more = (rest @ self.columns.T - self.ridge * shares) @ root @ root.T
            shares, rest = shares + more, rest - more @ self.columns
            before, lengths = lengths, column_lengths(rest.T)
            if (lengths >= before / 4).all():
                break
        return shares, rest

    def _triangle(self, shares: Matrix, rest: Matrix, lengths: Vector) -> Matrix:
        """The factor of the curvature that the candidates add. Rounding keeps it invertible."""
        own = np.diag(np.hypot(self.ridge**0.5, ROUNDING * nonzero(lengths)))
        parts = [rest, own, self.ridge**0.5 * shares] if self.ridge else [rest, own]
        return np.asarray(np.linalg.qr(np.concatenate(parts, axis=1).T, mode="r"))


class WideSupport(NamedTuple):
    """A ridge lets in far more columns than there are rows. Woodbury's identity then needs only ZZᵀ."""

    columns: Matrix
    ridge: float
    kernel: Matrix

    def solve(self, vector: Vector) -> Vector:
        ridged = self.kernel + self.ridge * np.eye(len(self.kernel))
        return (vector - self.columns @ np.linalg.solve(ridged, vector @ self.columns)) / self.ridge

    def joined(self, candidates: Matrix) -> tuple[Support | WideSupport, Indices]:
        columns, kernel = np.concatenate([self.columns, candidates]), self.kernel + candidates.T @ candidates
        if self.ridge < _FIRM * kernel.trace():
            return Support(self.columns, self.ridge, np.empty((0, 0))).afresh().joined(candidates)
        return WideSupport(columns, self.ridge, kernel), np.arange(len(candidates))

    def without(self, leaves: Mask) -> WideSupport:
        gone = self.columns[leaves]
        return WideSupport(self.columns[~leaves], self.ridge, self.kernel - gone.T @ gone)

    def afresh(self) -> WideSupport:
        return self._replace(kernel=self.columns.T @ self.columns)
