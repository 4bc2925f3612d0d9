"""Lay rows out on the device as blocks of one shape, each process holding its own."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import jax
import numpy as np

from jaxreg.core.objectives.on_device import DeviceRows
from jaxreg.core.objectives.passes import Block
from jaxreg.data.memory import require_memory
from jaxreg.data.rows import SharedRows
from jaxreg.runtime.threads import reduce_in_parallel

if TYPE_CHECKING:
    from collections.abc import Callable

    from jaxreg.core.arrays import Array

_CPU_CELLS, _ACCELERATOR_CELLS = 100_000, 1 << 26
_TILE = 1024  # rows that stay in cache
_CELLS_BESIDE_A_ROW = 12  # its y, weight, prediction, loss and so on


class Minibatches(NamedTuple):
    size: int
    seed: int


def lay_out(
    rows: SharedRows, scale: Callable[[Array], Array], minibatches: Minibatches | None, is_lone_product: bool
) -> DeviceRows:
    """Minibatches are shuffled once. Padding has weight 0, and repeats a row where the model is defined."""
    hosts = rows.runtime.hosts

    def as_columns(block: Block) -> list[Array]:
        weight = block.y.__array_namespace__().ones(len(block.y)) if block.weight is None else block.weight
        return [scale(block.X).T, block.y, weight / rows.weight]

    hosts.each(lambda: require_memory(rows.count // hosts.count * (rows.features + 2)))
    pieces = rows.collect(as_columns)
    count, first_row = (
        sum(len(y) for _, y, _ in pieces),
        [np.asarray(part[..., :1]) for part in next(iter(pieces), [])],
    )
    counts, first_rows = zip(*hosts.gather(lambda: (count, first_row)), strict=True)
    columns, y, share = next(filter(None, first_rows))

    blocks, length = _shape(counts, len(columns), minibatches, is_lone_product)
    padding = [part.repeat(blocks * length - count, axis=-1) for part in (columns, y, 0 * share)]
    parts = [_joined(same) for same in zip(*pieces, padding, strict=True)]
    if minibatches is not None:
        order = np.append(
            np.random.default_rng(minibatches.seed).permutation(count), np.arange(count, blocks * length)
        )
        parts = [part.take(order.reshape(length, blocks).T.ravel(), axis=-1) for part in parts]
    columns, y, share = (part.reshape(*part.shape[:-1], blocks, length) for part in parts)
    laid_out = DeviceRows(columns.swapaxes(0, 1), y, share)
    return (
        jax.device_put(laid_out, may_alias=True)
        if hosts.mesh is None
        else jax.tree.map(hosts.shared_out, laid_out)
    )


def round_up(count: int, bits: int = 3) -> int:
    """To a few significant bits, so that there are few shapes to compile for."""
    unit = 1 << max(count.bit_length() - bits, 0)
    return -(-count // unit) * unit


def _shape(
    counts: tuple[int, ...], features: int, minibatches: Minibatches | None, is_lone_product: bool
) -> tuple[int, int]:
    """How many blocks each process has, and how long they are."""
    longest = max(counts)
    if minibatches is not None:
        blocks = -(-sum(counts) // minibatches.size)
        return blocks, -(-longest // blocks)
    most = _most_rows(features, is_lone_product)
    blocks = round_up(-(-longest // most))
    # Spare rows cost as much as real ones, which matters only in a long table.
    return blocks, round_up(-(-longest // blocks), bits=1 if longest <= min(most, 4096) else 5)


def _most_rows(features: int, is_lone_product: bool) -> int:
    """Blocks that stay in cache pay when trials share them. A lone product wants them long, for all cores."""
    cells = _CPU_CELLS if jax.default_backend() == "cpu" else _ACCELERATOR_CELLS
    if is_lone_product and features < 16:
        cells = max(cells, 16 * _CPU_CELLS)
    elif is_lone_product and jax.__version_info__ < (
        0,
        12,
    ):  # 0.12 takes 20 times as long over a long, wide one.
        cells = _ACCELERATOR_CELLS
    return max(cells // (features + _CELLS_BESIDE_A_ROW), 256)


def _joined(parts: tuple[Array, ...]) -> Array:
    """Along the rows. Features are transposed as they are copied, which is worth every core."""
    if not isinstance(parts[0], np.ndarray):
        return jax.numpy.concatenate(parts, axis=-1)
    ends = np.cumsum([part.shape[-1] for part in parts])
    whole = _aligned((*parts[0].shape[:-1], ends[-1]))

    def copy(index: int) -> None:
        part, place = parts[index], whole[..., ends[index] - parts[index].shape[-1] : ends[index]]
        for start in range(0, part.shape[-1], _TILE):
            place[..., start : start + _TILE] = part[..., start : start + _TILE]

    reduce_in_parallel(copy, range(len(parts)), lambda *_: None)
    return whole


def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    """JAX takes over a buffer on a 64-byte boundary without copying it."""
    buffer = np.empty(math.prod(shape) + 8)
    return buffer[-buffer.ctypes.data % 64 // 8 :][: math.prod(shape)].reshape(shape)
