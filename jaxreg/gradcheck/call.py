"""The user's function, as one from a vector to a vector."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .layout import Layout, PyTree
from .precision import coarsest_eps, is_inexact, widen
from .staging import Stage

VectorFunction = Callable[[jax.Array], jax.Array]


class Call:
    """`fun(*arguments)`, of which those at `argnums` vary."""

    outputs: Layout  # known once the function has run

    def __init__(
        self,
        fun: Callable[..., PyTree],
        arguments: Sequence[Any],
        argnums: int | Sequence[int],
        has_aux: bool,
    ) -> None:
        self._fun, self._arguments, self._argnums, self.has_aux = fun, arguments, argnums, has_aux
        varied = arguments[argnums] if isinstance(argnums, int) else tuple(arguments[i] for i in argnums)
        self.layout = Layout(varied)
        if not self.layout.size:
            raise ValueError("params holds no floating-point value to differentiate; write 1.0 for 1")
        self.point = self.layout.flatten()
        if not np.isfinite(self.point).all():
            index = int(np.argmin(np.isfinite(self.point)))
            raise ValueError(f"params must be finite, but {self.layout.locate(index)} is {self.point[index]}")

    def function(self, stage: Stage, *, as_given: bool) -> VectorFunction:
        """With the types that the user gave, or with every array widened to float64."""
        fixed = self.fixed_arguments(lambda array: array if as_given else widen(array))
        with stage.settings():
            fixed = on_device(fixed)  # a traced index cannot pick from a NumPy array

        def function(x: jax.Array) -> jax.Array:
            others = jax.tree.map(lambda leaf: leaf, fixed)  # flax lets a trace change only its own modules
            result = self._fun(*self.arguments(self.layout.unflatten(x, original_types=as_given), others))
            return self._flatten_result(result, x.dtype)

        return function

    @property
    def eps(self) -> float:
        """The rounding unit of the narrowest array among the arguments."""
        return coarsest_eps(leaf.dtype for leaf in jax.tree.leaves(self._arguments) if hasattr(leaf, "dtype"))

    def fixed_arguments(self, convert: Callable[[Any], Any]) -> list[Any]:
        """The arguments that do not vary, with each floating-point array converted."""

        def leaf_of(leaf: Any) -> Any:
            return convert(leaf) if hasattr(leaf, "dtype") and is_inexact(leaf) else leaf

        return jax.tree.map(leaf_of, self.arguments(None, self._arguments))

    def arguments(self, varied: PyTree, others: Sequence[Any]) -> list[Any]:
        if isinstance(self._argnums, int):
            placed = {self._argnums: varied}
        else:
            placed = dict(zip(self._argnums, varied or [None] * len(self._argnums), strict=True))
        return [placed.get(number, other) for number, other in enumerate(others)]

    def _flatten_result(self, result: PyTree, dtype: np.dtype) -> jax.Array:
        if self.has_aux:
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise ValueError(f"with has_aux, fun must return a pair, not {_describe(result)}")
            result = result[0]
        self.outputs = outputs = Layout(result)
        leaves = outputs.leaves
        outputs.leaves, outputs.left_alone = [], {}  # tracers must not outlive their trace
        if not outputs.size:
            raise ValueError(f"fun must return floating-point values, not {_describe(result)}")
        return jnp.concatenate([s.half(jnp.asarray(leaves[s.leaf])).astype(dtype) for s in outputs.segments])


def on_device(tree: PyTree) -> PyTree:
    return jax.tree.map(
        lambda v: jax.device_put(v) if isinstance(v, np.ndarray) and is_inexact(v) else v, tree
    )


def _describe(result: object) -> str:
    return jax.typeof(result).str_short() if hasattr(result, "dtype") else type(result).__name__
