"""Add up a function of the rows that count. On a device, each block is one call of one compiled program.

Compiled code has fixed shapes, so there a row that does not count keeps its place. It gets the weight 0,
and the values of a row that does count.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.core.algebra import round_up
from jaxreg.core.compiled import compiled
from jaxreg.data.blocks import (
    Expansion,
    block_length,
    counts,
    expand,
    gathered,
    reduce_runs,
    refuse_row,
)
from jaxreg.data.dataset import Batch
from jaxreg.data.design import Design, Features

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Indices, PyTree

T = TypeVar("T")


class Total(NamedTuple, Generic[T]):
    value: T | None  # on the host; None if no row counts
    weight: float
    rows: int


def total_of(
    kernel: Callable[..., T],
    design: Design,
    batch: Batch,
    rows: Indices | None,
    *arguments: PyTree,
    combine: Callable[[T, T], T] = operator.add,
    bulk: int = 1,
) -> Total[T]:
    """Combine `kernel(design, block, *arguments)` over the blocks of `rows` (None for all).

    The kernel is a function of a module, over the array API. One that holds `bulk` arrays as large as its
    block gets shorter blocks.
    """
    length = block_length(design, batch, rows, bulk)

    def on_host(run: range | Indices) -> Total[T]:
        block = expand(design, batch, run)
        return block_total(lambda: kernel(design, block, *arguments), block)

    def on_device(run: range | Indices) -> Total[T]:
        # Folds differ in length by a row or so, and should share a program.
        index = np.full(round_up(length, bits=5), -1)
        index[: len(run)] = np.arange(run.start, run.stop) if isinstance(run, range) else run
        program = compiled(_device_total)
        value, weight, count, broken = jax.device_get(
            program(batch, index, design.origin, arguments, kernel=kernel, features=design.features)
        )
        if broken >= 0:
            refuse_row(design, batch, int(broken))
        return Total(value if count else None, float(weight), int(count))

    def both(left: Total[T], right: Total[T]) -> Total[T]:
        if left.value is None or right.value is None:
            return right if left.value is None else left
        return Total(combine(left.value, right.value), left.weight + right.weight, left.rows + right.rows)

    if isinstance(batch.X, np.ndarray):
        return reduce_runs(on_host, batch, rows, length, both)
    batch = jax.tree.map(lambda leaf: jax.device_put(leaf) if isinstance(leaf, np.ndarray) else leaf, batch)
    return reduce_runs(on_device, batch, rows, length, both)


def block_total(value: Callable[[], T], block: Expansion) -> Total[T]:
    """Of a block on the host, in which every row counts."""
    count, weight = len(block.source.X), block.source.weight
    return Total(value() if count else None, float(count if weight is None else weight.sum()), count)


def _device_total(
    batch: Batch,
    index: Array,
    origin: Array,
    arguments: PyTree,
    *,
    kernel: Callable[..., T],
    features: Features,
) -> tuple[T, Array, Array, Array]:
    """With the weight and the number of its rows, and the first whose features are undefined, or -1."""
    design = Design(features, origin)  # type: ignore[arg-type]
    is_counted = (index >= 0) & counts(gathered(batch, index))
    index = jnp.where(is_counted, index, index[is_counted.argmax()])
    source = gathered(batch, index)
    weight = jnp.where(is_counted, 1.0 if source.weight is None else source.weight, 0.0)
    values = design.expand(source.X, source.y)
    is_broken = is_counted & ~jnp.isfinite(values).all(axis=0)
    value = kernel(design, Expansion(values, source._replace(weight=weight)), *arguments)
    return value, weight.sum(), is_counted.sum(), jnp.where(is_broken.any(), index[is_broken.argmax()], -1)
