"""Finished trials, as every method hands them on."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from jaxreg.core.lazy import Lazy
from jaxreg.core.solver import Iterate, Solution
from jaxreg.core.spectrum import Spectrum
from jaxreg.run import batch
from jaxreg.run.ledger import Entry

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Float, Indices, Mask, Matrix, PyTree, Vector


class Optima(NamedTuple):
    """The exact baseline of each trial. NaN where there is none."""

    coefficients: Matrix
    cost: Vector
    is_reached: Mask


@dataclass(frozen=True)
class Trials:
    """Each array has a row for each."""

    lanes: Indices  # their positions in the group
    solution: Solution[None]  # its params are θ, or a user's pytree
    scale: str
    learning_rate: Vector  # NaN for a schedule, a line search or an exact solver
    stable_rate: Vector  # the limit for this optimizer, where theory gives one; else NaN
    max_learning_rate: Lazy[Vector] = Lazy()  # noqa: RUF009
    coefficients: Matrix | None = None  # of the linear model
    original: Matrix | None = None  # its [bias, weights], if they are known to more digits than those give
    optima: Optima | None = None
    mean_loss: Vector | None = None  # the cost without the penalty, if it has been measured
    jacobian: Spectrum[np.ndarray] | None = None  # of a user's model, at the optimum of a single trial
    causes: dict[int, str] = field(default_factory=dict)  # of some rows' statuses
    curve: Float[Array, "trials marks 2"] | None = None  # of a fold's descent: its held-out `Errors`

    def changed(self, **changes: Any) -> Trials:
        """`dataclasses.replace` would work out the lazy field."""
        return Trials(**vars(self) | changes)

    def take(self, rows: Indices) -> Trials:
        causes = {new: self.causes[old] for new, old in enumerate(rows.tolist()) if old in self.causes}
        return replace(self, **batch.rows(self._arrays, rows), causes=causes)

    def as_entry(self) -> Entry:
        """For a checkpoint."""
        parts = {name: part for name, part in self._arrays.items() if part is not None}
        arrays = {
            f"{name} {at}": leaf for name, part in parts.items() for at, leaf in batch.as_arrays(part).items()
        }
        causes = [self.causes.get(row, "") for row in range(len(self.lanes))]
        return arrays | {"scale": np.array(self.scale), "causes": np.array(causes)}

    @staticmethod
    def from_entry(entry: Entry, init: PyTree) -> Trials:
        leaves: dict[str, list[np.ndarray]] = {}
        for name, leaf in entry.items():
            leaves.setdefault(name.split()[0], []).append(leaf)
        (scale,), (causes,) = leaves.pop("scale"), leaves.pop("causes")
        solution = Solution(Iterate(0 if init is None else init, 0, 0, None), *np.zeros((3, 1)))
        like = {"solution": solution, "optima": Optima(*np.zeros((3, 1)))}
        parts = {
            name: jax.tree.unflatten(jax.tree.structure(like.get(name, 0)), own)
            for name, own in leaves.items()
        }
        return Trials(
            **parts,
            scale=str(scale),
            causes={row: cause for row, cause in enumerate(causes.tolist()) if cause},
        )

    @property
    def _arrays(self) -> dict[str, PyTree]:
        """The fields that have a row for each trial."""
        return {
            name: getattr(self, name) for name in vars(self) if name not in ("scale", "jacobian", "causes")
        }

    def params(self, row: int) -> PyTree:
        return jax.tree.map(lambda leaf: np.array(leaf[row]), self.solution.iterate.params)


def batch_of_one(
    params: PyTree, cost: float, gap: float, status: int, history: Vector, record_every: int
) -> Solution[None]:
    iterate = jax.tree.map(lambda leaf: np.asarray(leaf)[None], Iterate(params, cost, gap, None))
    return Solution(iterate, np.array([status]), np.array([len(history) - 1]), history[None, ::record_every])
