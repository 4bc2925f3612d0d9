"""The lasso on a few rows, exactly: solve on the support, let in the weights that pull hardest, repeat.

With their signs fixed, the weights of the support have a quadratic cost, and one Newton step solves it.
A weight that would change sign stops at 0 and leaves. The cost falls at each move, so no support recurs.

Products of a matrix and a vector use `dot`: with few rows `@` keeps the GIL, and folds run on threads.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.algebra import column_lengths, nonzero
from jaxreg.core.l1 import least_subgradient
from jaxreg.core.solvers.support import ROUNDING, Support, WideSupport

if TYPE_CHECKING:
    from jaxreg.core.arrays import Indices, Mask, Matrix, Vector

_AIM, _PROOF = 1e-13, 1e-11  # how nearly the optimality conditions hold, as a share of their terms
_MOST_BLUR = 1e-4  # as a share of the target
_STRIDE = 0.5  # from one penalty to the next
_DRIFT = 1e-4  # of the inverse that is kept up to date, from the true one
_PATIENCE = 5  # rounds in which the cost does not fall


@dataclass(frozen=True)
class Lasso:
    """J(w) = ½‖Z·w − target‖² + tilt·w + ½·ridge·‖w‖² + l1·‖w‖₁, for any l1."""

    columns: Matrix  # of Z, as rows
    target: Vector
    ridge: float
    tilt: Vector
    doubt: Vector | float = 0.0  # in the tilt: a pull must pass the penalty by this much

    @cached_property
    def lengths(self) -> Vector:
        return column_lengths(self.columns.T)

    @property
    def zeroing_penalty(self) -> float:
        """The least l1 under which every weight is 0."""
        return float(abs(self.columns @ self.target - self.tilt).max())


class Examined(NamedTuple):
    """Weights under several penalties, with a row for each."""

    weights: Matrix
    mean_loss: Vector  # J without the penalties
    cost: Vector
    is_proved: Mask  # The optimality conditions hold, taken afresh from the weights.


def lasso_path(lasso: Lasso, l1: Vector) -> Examined:
    """The optima are found from the greatest penalty down, each from the last."""
    search, weights = ActiveSet(lasso), np.empty((len(l1), len(lasso.columns)))
    reached = lasso.zeroing_penalty
    for row in np.argsort(-l1):
        # A long leap would let in many weights that only leave again.
        while (reached := reached * _STRIDE) > l1[row]:
            search.minimise(reached)
        weights[row], reached = search.minimise(l1[row]), min(l1[row], reached / _STRIDE)
    return _examined(lasso, weights, l1)


def _examined(lasso: Lasso, weights: Matrix, l1: Vector) -> Examined:
    used = np.flatnonzero(weights.any(axis=0))
    own, penalty = weights[:, used], l1[:, None]
    errors = own @ lasso.columns[used] - lasso.target[None]
    mean_loss = column_lengths(errors.T) ** 2 / 2 + own @ lasso.tilt[used]
    cost = mean_loss + lasso.ridge / 2 * column_lengths(own.T) ** 2 + l1 * abs(own).sum(axis=1)

    slopes = errors @ lasso.columns.T + lasso.tilt[None]
    breaches = abs(slopes) - penalty
    breaches[:, used] = abs(least_subgradient(slopes[:, used] + lasso.ridge * own, own, penalty))
    # Weights that cancel each other leave rounding in the residual. Too much of it, and nothing is shown.
    size, blur = np.linalg.norm(lasso.target), _AIM * abs(own) @ lasso.lengths[used]
    worst = (breaches / nonzero(lasso.lengths)[None]).max(axis=1)
    return Examined(weights, mean_loss, cost, (worst <= _PROOF * size + blur) & (blur <= _MOST_BLUR * size))


def most_urgent(urgency: Vector, count: int) -> Indices:
    """Compared in few digits, so that of equal columns the first is taken, whatever their rounding."""
    return (-urgency.astype(np.float32)).argsort(kind="stable")[:count]


class ActiveSet:
    """Where the search stands. `members`, `signs` and `weights` follow the columns of `support`.

    A weight's *pull* is minus the slope of J without its penalties. Its *net* pull is what those leave.
    """

    def __init__(self, lasso: Lasso, start: Vector | None = None) -> None:
        self.lasso = lasso
        self.support: Support | WideSupport = Support(lasso.columns[:0], lasso.ridge, np.zeros((0, 0)))
        self.members, self.signs, self.weights = np.zeros(0, int), np.zeros(0), np.zeros(0)
        if start is not None and (guesses := np.flatnonzero(start * lasso.lengths)).size:
            self._admit(guesses, start)
            self.weights = start[self.members]
        self.aim(lasso)

    def aim(self, lasso: Lasso) -> None:
        """Turn to a problem in the same columns."""
        self.lasso = lasso
        # Kept by updates: taken afresh, its rounding would hide the pull on a nearly dependent column.
        self.residual = lasso.target - self.weights.dot(self.support.columns)
        self.pull = lasso.columns.dot(self.residual) - lasso.tilt
        self.trail: list[tuple[float, Vector]] = []  # the last two penalties, and the pulls at their optima

    def minimise(self, l1: float) -> Vector:
        size = (self.residual @ self.residual) ** 0.5 * self.lasso.lengths
        # Under a lighter penalty than this, it would pay to fit the rounding of dependent columns.
        penalties, allowance = np.maximum(l1, ROUNDING * size), _AIM * size + self.lasso.doubt
        limits, lowest, idle = penalties + allowance, np.inf, 0
        self._widen(self._expected_pull(l1), limits)
        while idle < _PATIENCE:
            self._settle(penalties)
            if not self._widen(self.pull, limits) and self._is_balanced(penalties, allowance):
                break
            cost = self._cost(penalties[self.members])
            lowest, idle = (cost, 0) if cost < lowest else (lowest, idle + 1)
        self.trail = [*self.trail[-1:], (l1, self.pull)]
        weights = np.zeros(len(penalties))
        weights[self.members] = self.weights
        return weights

    def _expected_pull(self, l1: float) -> Vector:
        """Pulls are piecewise linear in l1, so the last two optima tell which weights will come in next."""
        if len(self.trail) < 2:
            return 0 * self.pull
        (earlier, before), (last, pull) = self.trail
        onward = min(max((last - l1) / (earlier - last or 1), 0), 1)
        # One that is at its limit already is the twin of a member, and stays there.
        return (pull + onward * (pull - before)) * (abs(pull) < (1 - 1e-9) * last)

    def _widen(self, pull: Vector, limits: Vector) -> bool:
        """Let in weights that are pulled harder than they are held, if any: about as many as there are."""
        excess = abs(pull) - limits
        excess[self.members] = 0
        if not (outside := (excess > 0).nonzero()[0]).size:
            return False
        urgency = excess[outside] / self.lasso.lengths[outside]
        self._admit(outside[most_urgent(urgency, 8 + len(self.members))], pull)
        return True

    def _settle(self, penalties: Vector) -> None:
        """Go to the optimum of the support, or of what is left of it."""
        net = self._net(self.pull[self.members], penalties)
        while (crosses := self.signs * (self.weights + (step := self.support.solve(net))) <= 0).any():
            self._stop_short(step, net, crosses)
            net = self._net(
                self.support.columns.dot(self.residual) - self.lasso.tilt[self.members], penalties
            )
        gain = net @ step
        if abs(self._move(step) - gain) > _DRIFT * gain:  # They are equal for Newton's step.
            self.support = self.support.afresh()
        self.pull = self.lasso.columns.dot(self.residual) - self.lasso.tilt

    def _stop_short(self, step: Vector, net: Vector, crosses: Mask) -> None:
        """Where the first weight reaches 0; or, if that gains more, stop each one as it gets there."""
        reach = np.where(crosses, -self.weights / nonzero(step), np.inf)
        first, clipped = reach.min(), np.where(crosses, -self.weights, step)
        if self._gain(clipped, net) > (first - first**2 / 2) * (net @ step):
            self._move(clipped)
            self._dismiss(crosses)
        else:
            self._move(first * step)
            self._dismiss(reach == first)

    def _is_balanced(self, penalties: Vector, allowance: Vector) -> bool:
        return not (abs(self._net(self.pull[self.members], penalties)) > allowance[self.members]).any()

    def _net(self, pull: Vector, penalties: Vector) -> Vector:
        return pull - self.lasso.ridge * self.weights - penalties[self.members] * self.signs

    def _gain(self, step: Vector, net: Vector) -> float:
        moved = step.dot(self.support.columns)
        return float(net @ step - (moved @ moved + self.lasso.ridge * (step @ step)) / 2)

    def _cost(self, penalties: Vector) -> float:
        prices = self.lasso.tilt[self.members] + self.lasso.ridge / 2 * self.weights + penalties * self.signs
        return float(self.residual @ self.residual / 2 + prices @ self.weights)

    def _move(self, step: Vector) -> float:
        """Returns the cost's second derivative along the step."""
        moved = step.dot(self.support.columns)
        self.weights, self.residual = self.weights + step, self.residual - moved
        return float(moved @ moved + self.lasso.ridge * (step @ step))

    def _admit(self, candidates: Indices, ways: Vector) -> None:
        self.support, taken = self.support.joined(self.lasso.columns[candidates])
        self.members = np.concatenate([self.members, candidates[taken]])
        self.signs = np.concatenate([self.signs, np.sign(ways[candidates[taken]])])
        self.weights = np.concatenate([self.weights, np.zeros(len(taken))])

    def _dismiss(self, leaves: Mask) -> None:
        self.support, stays = self.support.without(leaves), ~leaves
        self.members, self.signs, self.weights = self.members[stays], self.signs[stays], self.weights[stays]
