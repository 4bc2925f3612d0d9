"""A pytree in which some parts differ from trial to trial, and the rest is shared."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, PyTree

T = TypeVar("T")


class _Each(NamedTuple):
    values: PyTree


def each(values: T) -> T:
    """Mark arrays that have a row for each trial. A trial sees its own row in their place."""
    return cast(T, _Each(values))


def take(batch: T, trials: Array) -> T:
    """The same for some of the trials."""
    return map_parts(batch, lambda values: each(rows(values, trials)), lambda shared: shared)


def count(batch: PyTree) -> int:
    """Of its trials."""
    return len(jax.tree.leaves(map_parts(batch, lambda values: values, lambda _: None))[0])


def only_trial(batch: T) -> T:
    """A batch of one, as that trial sees it."""
    return map_parts(batch, lambda values: jax.tree.map(lambda leaf: leaf[0], values), lambda shared: shared)


def over_trials(function: Callable[..., T], batch: PyTree, *batched: PyTree) -> T:
    """`function` of each trial's own view of the batch, and of its row of any further arguments."""

    def of_one(marked: PyTree, *own: PyTree) -> T:
        return function(map_parts(marked, lambda values: values, lambda shared: shared), *own)

    axes = map_parts(batch, lambda _: 0, lambda _: None)
    return jax.vmap(of_one, in_axes=(axes, *[0] * len(batched)))(batch, *batched)


def over_one_trial(function: Callable[..., T], batch: PyTree, *batched: PyTree) -> T:
    """`over_trials` with no vmap, whose axis of length 1 would keep XLA from its best kernels."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], function(only_trial(batch), *rows(batched, 0)))


def map_parts(batch: T, of_varying: Callable[[PyTree], PyTree], of_shared: Callable[[Array], PyTree]) -> T:
    def of_part(part: PyTree) -> PyTree:
        return of_varying(part.values) if isinstance(part, _Each) else of_shared(part)

    return jax.tree.map(of_part, batch, is_leaf=lambda part: isinstance(part, _Each))


def rows(tree: T, trials: Array | slice | int) -> T:
    return jax.tree.map(lambda leaf: leaf[trials], tree)


def joined(trees: Sequence[T]) -> T:
    def join(*leaves: Array) -> Array:
        return (np if isinstance(leaves[0], np.ndarray) else jnp).concatenate(leaves)

    return trees[0] if len(trees) == 1 else jax.tree.map(join, *trees)


def on_host(tree: T) -> T:
    """As NumPy arrays, but for random keys, which have no such form."""
    return from_arrays(as_arrays(tree), like=tree)


def as_arrays(tree: PyTree) -> dict[str, np.ndarray]:
    return {
        str(at): np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)
        for at, leaf in enumerate(jax.tree.leaves(tree))
    }


def from_arrays(arrays: Mapping[str, np.ndarray], like: T) -> T:
    """The inverse of `as_arrays`, given a tree of the same structure and types."""

    def restored(array: np.ndarray, kind: Array) -> Array:
        if _is_key(kind):
            return jax.random.wrap_key_data(
                jnp.asarray(array), impl=jax.random.key_impl(jnp.zeros((), kind.dtype))
            )
        return array.view(kind.dtype)  # A file does not know bfloat16.

    kinds, structure = jax.tree.flatten(like)
    return jax.tree.unflatten(structure, [restored(arrays[str(at)], kind) for at, kind in enumerate(kinds)])


def _is_key(leaf: Array) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
