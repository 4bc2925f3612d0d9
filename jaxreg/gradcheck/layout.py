"""The floating-point leaves of a pytree as one real vector, and back."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import keystr


def is_inexact(leaf: Any) -> bool:
    if isinstance(leaf, np.ndarray | np.generic | jax.Array):
        return jnp.issubdtype(leaf.dtype, jnp.inexact)
    return isinstance(leaf, float | complex)


def widen(leaf: Any) -> np.ndarray:
    """A double-precision copy."""
    return np.array(leaf, np.complex128 if np.iscomplexobj(leaf) else np.float64)


class Misshapen(ValueError):
    """A gradient does not have the parameters' structure. The arguments are where and how."""


@dataclass(frozen=True)
class Block:
    """A real leaf, or one half of a complex leaf, and its place in the vector."""

    leaf: int
    path: tuple[Any, ...]
    part: str  # "", ".real" or ".imag"
    shape: tuple[int, ...]
    span: slice

    def name(self, index: str = "") -> str:
        return (keystr(self.path) + index or "params") + self.part

    @property
    def size(self) -> int:
        return self.span.stop - self.span.start


class Layout:
    def __init__(self, params: Any) -> None:
        found, self._tree = jax.tree.flatten_with_path(params)
        self._leaves = [leaf for _, leaf in found]
        self.skipped = sum(not is_inexact(leaf) for leaf in self._leaves)
        self.blocks: list[Block] = []
        size = 0
        for number, (path, leaf) in enumerate(found):
            if is_inexact(leaf):
                for part in (".real", ".imag") if np.iscomplexobj(leaf) else ("",):
                    span = slice(size, size := size + np.size(leaf))
                    self.blocks.append(Block(number, path, part, np.shape(leaf), span))
        if size == 0:
            raise ValueError("params holds no floating-point value to differentiate; write 1.0 for 1")
        self.point = np.concatenate([_part(self._leaves[block.leaf], block) for block in self.blocks])
        if not np.isfinite(self.point).all():
            index = int(np.argmin(np.isfinite(self.point)))
            raise ValueError(f"params must be finite, but {self.locate(index)} is {self.point[index]}")

    def unflatten(self, vector: Any, *, original_dtypes: bool = False) -> Any:
        leaves = list(self._leaves)
        split: Any = np.split if isinstance(vector, np.ndarray) else jnp.split  # compiles faster than slices
        for block, piece in zip(
            self.blocks, split(vector, [b.span.stop for b in self.blocks[:-1]]), strict=True
        ):
            values = piece.reshape(block.shape)
            values = leaves[block.leaf] + 1j * values if block.part == ".imag" else values
            if original_dtypes and block.part != ".real":
                values = values.astype(np.result_type(self._leaves[block.leaf]))
            leaves[block.leaf] = values
        return jax.tree.unflatten(self._tree, leaves)

    def gradient_leaves(self, gradient: Any) -> list[np.ndarray]:
        """A gradient's array for each block. Lists pass for tuples, and integer leaves may be absent."""
        leaves = []
        for block in self.blocks:
            try:
                leaf = _follow(gradient, block.path)
                shape = widen(leaf).shape if leaf is not None else None
            except (LookupError, AttributeError, TypeError, ValueError):
                shape = None
            if shape != block.shape:
                found = "no array" if shape is None else f"shape {shape}"
                flipped = ", so it looks transposed" if shape == block.shape[::-1] else ""
                raise Misshapen(block.name(), f"{found} where the parameter has shape {block.shape}{flipped}")
            leaves.append(np.asarray(leaf))
        return leaves

    def flatten_gradient(self, leaves: list[np.ndarray]) -> np.ndarray:
        # JAX's gradient for z = x + iy is ∂f/∂x − i ∂f/∂y.
        return np.concatenate([_part(np.conj(leaf), b) for leaf, b in zip(leaves, self.blocks, strict=True)])

    def block_of(self, index: int) -> Block:
        return next(block for block in self.blocks if index < block.span.stop)

    def locate(self, index: int) -> str:
        block = self.block_of(index)
        position = np.unravel_index(index - block.span.start, block.shape)
        return block.name(str([int(axis) for axis in position]) if position else "")


def _part(leaf: Any, block: Block) -> np.ndarray:
    return (widen(leaf).imag if block.part == ".imag" else widen(leaf).real).ravel()


def _follow(tree: Any, path: tuple[Any, ...]) -> Any:
    for key in path:
        if isinstance(key, jax.tree_util.GetAttrKey):
            tree = tree[key.name] if isinstance(tree, dict) else getattr(tree, key.name)
        elif isinstance(key, jax.tree_util.FlattenedIndexKey):
            tree = jax.tree.leaves(tree, is_leaf=lambda node, root=tree: node is not root)[key.key]  # type: ignore[misc]
        else:
            tree = tree[key.idx if isinstance(key, jax.tree_util.SequenceKey) else key.key]
    return tree
