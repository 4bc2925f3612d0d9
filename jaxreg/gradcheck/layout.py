"""The floating-point leaves of a pytree as one real vector, and back."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import KeyPath, keystr

from .precision import is_inexact, widen

PyTree = Any
Array = TypeVar("Array", np.ndarray, jax.Array)


@dataclass(frozen=True)
class Segment:
    """A real leaf, or one half of a complex leaf, and its place in the vector."""

    leaf: int
    path: KeyPath
    part: str  # "", ".real" or ".imag"
    shape: tuple[int, ...]
    span: slice

    @property
    def leaf_name(self) -> str:
        return keystr(self.path) or "params"

    @property
    def size(self) -> int:
        return self.span.stop - self.span.start

    def name(self, index: str = "") -> str:
        return (keystr(self.path) + index or "params") + self.part

    def half(self, array: Array) -> Array:
        return (array.imag if self.part == ".imag" else array.real).ravel()


class Layout:
    def __init__(self, tree: PyTree) -> None:
        found, self._structure = jax.tree.flatten_with_path(tree)
        self.leaves = [leaf for _, leaf in found]
        self.segments: list[Segment] = []
        self.left_alone: dict[KeyPath, Any] = {}
        self.size = 0
        settings = settings_in(tree)
        for number, (path, leaf) in enumerate(found):
            if path in settings:
                continue
            if not is_inexact(leaf):
                self.left_alone[path] = leaf
                continue
            for part in (".real", ".imag") if np.iscomplexobj(leaf) else ("",):
                span = slice(self.size, self.size + int(np.prod(np.shape(leaf))))
                self.segments.append(Segment(number, path, part, np.shape(leaf), span))
                self.size = span.stop

    def flatten(self) -> np.ndarray:
        return np.concatenate([s.half(widen(np.asarray(self.leaves[s.leaf]))) for s in self.segments])

    def unflatten(self, vector: np.ndarray | jax.Array, *, original_types: bool = False) -> PyTree:
        leaves = list(self.leaves)
        split: Any = np.split if isinstance(vector, np.ndarray) else jnp.split  # compiles faster than slices
        cuts = [segment.span.stop for segment in self.segments[:-1]]
        pieces = split(vector, cuts) if cuts else [vector]
        for segment, piece in zip(self.segments, pieces, strict=True):
            values = piece.reshape(segment.shape)
            if segment.part == ".imag":
                values = leaves[segment.leaf] + 1j * values
            if original_types and segment.part != ".real":
                values = _typed_like(self.leaves[segment.leaf], values)
            leaves[segment.leaf] = values
        return jax.tree.unflatten(self._structure, leaves)

    def segment_of(self, index: int) -> Segment:
        return self.segments[bisect_right(self.segments, index, key=lambda segment: segment.span.stop)]

    def locate(self, index: int) -> str:
        segment = self.segment_of(index)
        position = np.unravel_index(index - segment.span.start, segment.shape)
        return segment.name(str([int(axis) for axis in position]) if position else "")

    def first_in_each_leaf(self, mask: np.ndarray) -> list[int]:
        return [s.span.start + int(np.argmax(mask[s.span])) for s in self.segments if mask[s.span].any()]

    def leafwise_max(self, vector: np.ndarray) -> np.ndarray:
        """Each entry replaced by the largest in its leaf."""
        tops = [np.fmax.reduce(vector[segment.span], initial=0) for segment in self.segments]
        return np.repeat(tops, [segment.size for segment in self.segments])


def settings_in(tree: PyTree) -> set[KeyPath]:
    """What a module's own library does not train, such as a dropout rate or a running mean."""

    def is_trained(node: object) -> bool:
        return _is_a(node, "Param") if _is_a(node, "Variable") else hasattr(node, "dtype")

    return {
        (*outer, *middle, *inner)
        for outer, module in jax.tree.leaves_with_path(tree, is_leaf=lambda node: _is_a(node, "Module"))
        if _is_a(module, "Module")
        for middle, field in jax.tree.leaves_with_path(module, is_leaf=lambda node: _is_a(node, "Variable"))
        if not is_trained(field)
        for inner, _ in jax.tree.leaves_with_path(field)
    }


def follow(tree: PyTree, path: KeyPath) -> PyTree:
    """What another tree holds at a path, or None. Lists pass for tuples, and dicts for attributes."""
    for key in path:
        if isinstance(key, jax.tree_util.SequenceKey) and isinstance(tree, tuple | list | np.ndarray):
            tree = tree[key.idx] if np.iterable(tree) and key.idx < len(tree) else None
        elif isinstance(key, jax.tree_util.DictKey) and isinstance(tree, dict):
            tree = tree.get(key.key)
        else:
            tree = _child(tree, key)
    return tree


def _child(node: PyTree, key: object) -> PyTree:
    """By the name of the key, whatever its kind: flax gives a module's gradient as a mapping."""
    children = jax.tree.leaves_with_path(node, is_leaf=lambda child: child is not node)
    wanted = keystr((key,), simple=True)
    return next((child for path, child in children if path and keystr(path, simple=True) == wanted), None)


def _is_a(node: object, class_name: str) -> bool:
    """By name, so that neither equinox nor flax need be imported."""
    return any(base.__name__ == class_name for base in type(node).__mro__)


def _typed_like(leaf: Any, values: np.ndarray | jax.Array) -> jax.Array:
    if hasattr(leaf, "dtype") and not getattr(leaf, "weak_type", False):
        return jnp.asarray(values).astype(jax.dtypes.canonicalize_dtype(leaf.dtype))
    return jax.lax.full_like(leaf, values)  # keeps the weak type, which yields to any array's
