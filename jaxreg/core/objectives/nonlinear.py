"""Any loss of a user's own model, in passes over the rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.core.algebra import column_lengths, dot, padded
from jaxreg.core.compiled import compiled
from jaxreg.core.gram import gram_of
from jaxreg.core.losses.loss import Loss
from jaxreg.core.losses.squared import squared
from jaxreg.core.objective import Objective
from jaxreg.core.objectives.passes import Block, InPasses, Point, row_bend
from jaxreg.core.rowwise import over_rows, row_prediction, row_predictions
from jaxreg.core.spectrum import Spectrum, factorise
from jaxreg.core.traced import Traced

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Float, Matrix, PyTree, Scalar, Vector

# Past this, a Jacobian's n² products for each row cost more than the steps that they save.
MOST_JACOBIAN_PARAMETERS = 500
_PROJECTIONS = 8


@dataclass(frozen=True)
class Nonlinear(InPasses):
    @property
    def model(self) -> Traced:
        assert self.objective.model is not None
        return self.objective.model

    def evaluate(self, params: Vector) -> Point:
        return self._point(
            params, self.mean(lambda block: np.asarray(_sums(self.objective, params, self._padded(block))))
        )

    def expand(self, params: Vector, damping: float) -> tuple[Point, Matrix]:
        """The point, and from the same pass F, with FᵀF the Gauss-Newton Hessian."""
        means, factor = self._with_jacobian(self.objective, params, damping)
        return self._point(params, means), self._with_penalty(factor, 1)

    def metric(self, params: Vector) -> Spectrum[np.ndarray]:
        return factorise(self._with_penalty(self.jacobian_factor(params), self.typical_bend))

    def penalty_at(self, params: Vector) -> float:
        return 0.5 * float(self.objective.ridge * params @ params)

    def jacobian_factor(self, params: Vector) -> Matrix:
        """F, with FᵀF the mean product of the derivatives of a prediction by the parameters."""
        return self._with_jacobian(self.objective._replace(loss=squared), params, 0.0)[1]

    def is_at_a_saddle(self, params: Vector) -> bool:
        """Along directions that the Jacobian does not see, Gauss-Newton knows only the penalty."""
        if not self.objective.ridge or len(params) > MOST_JACOBIAN_PARAMETERS:
            return False
        spectrum = factorise(self.jacobian_factor(params))
        unseen = np.linalg.qr(spectrum.right[:, ~spectrum.is_real] / spectrum.lengths[:, None])[0].T
        reach = 1e-5 * max(float(np.linalg.norm(params)), 1)
        changes = [
            self.evaluate(params + step).gradient - self.evaluate(params - step).gradient
            for step in reach * unseen
        ]
        return bool(changes) and bool(np.linalg.eigvalsh(changes @ unseen.T).min() < 0)

    def sensitivities(self, params: Vector) -> Vector:
        """The lengths of the Jacobian's columns, roughly, for a model with too many to form."""
        squares = self.mean(lambda block: column_lengths(self._sketch(params, block)) ** 2)
        return np.sqrt(squares + float(self.objective.ridge) / self.typical_bend)

    def steepness(self, params: Vector) -> float:
        """The greatest eigenvalue of JᵀJ/m. For a large model it is an estimate, which errs high."""
        if len(params) <= MOST_JACOBIAN_PARAMETERS:
            _, gram, _ = self._with_gram(self.objective._replace(loss=squared), params, 0.0)
            return float(np.linalg.eigvalsh(gram)[-1]) if np.isfinite(gram).all() else np.inf
        return float(self.mean(lambda block: np.linalg.norm(self._sketch(params, block), 2) ** 2))

    def _point(self, params: Vector, means: Vector) -> Point:
        gradient = means[2:] + float(self.objective.ridge) * params
        return Point(params, float(means[0]) + self.penalty_at(params), gradient, float(means[1] ** 0.5))

    def _with_jacobian(self, objective: Objective, params: Vector, damping: float) -> tuple[Vector, Matrix]:
        means, gram, jacobian_of = self._with_gram(objective, params, damping)
        return means, self.factor(gram, jacobian_of)

    def _with_gram(
        self, objective: Objective, params: Vector, damping: float
    ) -> tuple[Vector, Matrix, Callable[[Block], Array]]:
        def of_block(block: Block) -> tuple[Array, Array]:
            sums, jacobian = _sums_and_jacobian(objective, params, self._padded(block), damping, self.unit)
            return sums, block.X.__array_namespace__().asarray(jacobian)

        def sums_and_gram(block: Block) -> Vector:
            sums, jacobian = of_block(block)
            return np.append(sums, gram_of(jacobian))

        means, gram = np.split(self.mean(sums_and_gram), [len(params) + 2])
        return means, gram.reshape(len(params), -1), lambda block: of_block(block)[1]

    def _sketch(self, params: Vector, block: Block) -> Matrix:
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (_PROJECTIONS, self.rows.block_length))
        return np.asarray(_projections(self.model, params, self._padded(block), signs / _PROJECTIONS**0.5))

    def _with_penalty(self, factor: Matrix, bend: float) -> Matrix:
        ridge = float(self.objective.ridge)
        return np.concatenate([factor, (ridge / bend) ** 0.5 * np.eye(factor.shape[1])]) if ridge else factor

    def _padded(self, block: Block) -> Block:
        length, count = self.rows.block_length, len(block.y)
        if count == length:
            return block
        weight = np.zeros(length)
        weight[:count] = 1 if block.weight is None else block.weight
        return Block(padded(block.X, length), padded(block.y, length), weight)


def flattened(params: PyTree) -> Vector:
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(params)])


def unflattened(model: Traced, flat: Float[Array, " parameters"]) -> PyTree:
    """The pytree that the model takes."""
    leaves, structure = jax.tree.flatten(model.program.arguments[0])
    ends = np.cumsum([leaf.size for leaf in leaves])
    parts = [flat[end - leaf.size : end].reshape(leaf.shape) for leaf, end in zip(leaves, ends, strict=True)]
    return jax.tree.unflatten(structure, parts)


def block_predictions(model: Traced, params: Vector, X: Array, length: int) -> Array:
    """For up to `length` rows, which is what it compiles for."""
    return X.__array_namespace__().asarray(_predictions(model, params, padded(X, length)))[: len(X)]


@compiled
def _predictions(model: Traced, params: Array, X: Array) -> jax.Array:
    return row_predictions(model, unflattened(model, params), X)


def _linearised(
    model: Traced | None, params: Array, X: Array
) -> tuple[Array, Callable[[Array], tuple[Array]]]:
    assert model is not None
    return jax.vjp(lambda at: row_predictions(model, unflattened(model, at), X), params)


def _totals(loss: Loss, prediction: Array, block: Block, pull_back: Callable[[Array], Array]) -> Array:
    """Of the loss, of its squared slope, and of its gradient."""
    slopes = loss.slope(prediction, block.y)
    sums = [block.weighted(each).sum() for each in (loss(prediction, block.y), slopes**2)]
    return jnp.append(jnp.stack(sums), pull_back(block.weighted(slopes)))


@compiled
def _sums(objective: Objective, params: Array, block: Block) -> Array:
    prediction, pull_back = _linearised(objective.model, params, block.X)
    return _totals(objective.loss, prediction, block, lambda slopes: pull_back(slopes)[0])


@compiled
def _sums_and_jacobian(
    objective: Objective, params: Array, block: Block, damping: Scalar, unit: Scalar
) -> tuple[Array, Float[Array, "parameters rows"]]:
    """A gradient for each row: one reverse pass in all, which a model with a `custom_vjp` allows too."""
    loss, _, model = objective
    assert model is not None
    # By the pytree. By the flat vector, XLA would pad each leaf's part to the size of the whole.
    of_row = jax.value_and_grad(partial(row_prediction, model))
    prediction, by_leaf = over_rows(partial(of_row, unflattened(model, params)), block.X)
    jacobian = jnp.concatenate([jax.lax.collapse(leaf[None], 0, -1) for leaf in jax.tree.leaves(by_leaf)])
    roots = jnp.sqrt(block.weighted(row_bend(loss, prediction, block.y, damping, unit)))
    return _totals(loss, prediction, block, lambda slopes: dot(jacobian, slopes)), jacobian * roots[None]


@compiled
def _projections(model: Traced, params: Array, block: Block, signs: Array) -> Array:
    _, pull_back = _linearised(model, params, block.X)
    roots = jnp.sqrt(block.weighted(jnp.ones(len(block.y))))
    return jax.vmap(lambda sign: pull_back(sign * roots)[0])(signs)
