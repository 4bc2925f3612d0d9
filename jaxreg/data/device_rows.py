"""Lay rows out on the device as blocks of one shape, each process holding its own."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import jax
import numpy as np

from jaxreg.core.algebra import round_up
from jaxreg.core.objectives.on_device import Deck, DeviceRows
from jaxreg.core.objectives.passes import Block
from jaxreg.data.memory import require_memory
from jaxreg.data.rows import SharedRows
from jaxreg.runtime.threads import CORES, reduce_in_parallel

if TYPE_CHECKING:
    from collections.abc import Callable

    from jaxreg.core.arrays import Array

T = TypeVar("T")

_CACHE_CELLS = 100_000
WORKING_CELLS = 1 << 26  # for all the trials of a batch together, in one block
_TILE = 1024  # rows that stay in cache
_CELLS_BESIDE_A_ROW = 12  # its prediction, loss, slope and so on, in each trial


class Load(NamedTuple):
    """What a block of rows must serve."""

    trials: int  # at once
    width: int = 0  # the numbers that a model makes for each row; 0 for the linear one

    @property
    def cells_per_row(self) -> int:
        return self.trials * (_CELLS_BESIDE_A_ROW + self.width)


def lay_out(rows: SharedRows, scale: Callable[[Array], Array], load: Load) -> DeviceRows:
    pieces, counts = _pieces(rows, scale)
    features, longest = rows.features, max(counts)
    most = _most_rows(features, load)
    blocks = round_up(-(-longest // most))
    # Spare rows cost as much as real ones, which matters only in a long table.
    length = round_up(-(-longest // blocks), bits=1 if longest <= min(most, 4096) and not load.width else 5)
    columns, y, share = _in_blocks(pieces, blocks, length)
    return _placed(DeviceRows(columns.swapaxes(0, 1), y, share), rows)


def lay_out_deck(rows: SharedRows, scale: Callable[[Array], Array], batch_size: int) -> Deck:
    pieces, counts = _pieces(rows, scale)
    blocks = -(-sum(counts) // batch_size)
    columns, y, share = _in_blocks(pieces, blocks, -(-max(counts) // blocks))
    return _placed(Deck(columns.transpose(1, 2, 0), y, share), rows)


def _pieces(rows: SharedRows, scale: Callable[[Array], Array]) -> tuple[list[list[Array]], tuple[int, ...]]:
    """This process's columns, y and shares, and how many rows each process has.

    The last piece is a row to pad with. It has weight 0, and is one at which the model is defined.
    """
    hosts = rows.runtime.hosts

    def as_columns(block: Block) -> list[Array]:
        X, y, weight = jax.device_get(block)  # One trip to the host compiles nothing, and costs a few steps.
        return [scale(X).T, y, (np.ones(len(y)) if weight is None else weight) / rows.weight]

    hosts.each(lambda: require_memory(rows.count // hosts.count * (rows.features + 2)))
    pieces = rows.collect(as_columns)
    count = sum(len(y) for _, y, _ in pieces)
    first_row = [part[..., :1] for part in next(iter(pieces), [])]
    counts, first_rows = zip(*hosts.gather(lambda: (count, first_row)), strict=True)
    columns, y, share = next(filter(None, first_rows))
    return [*pieces, [columns, y, 0 * share]], counts


def _in_blocks(pieces: list[list[Array]], blocks: int, length: int) -> list[Array]:
    *pieces, spare = pieces
    padding = [part.repeat(blocks * length - sum(len(y) for _, y, _ in pieces), axis=-1) for part in spare]
    parts = [_joined(same) for same in zip(*pieces, padding, strict=True)]
    return [part.reshape(*part.shape[:-1], blocks, length) for part in parts]


def _placed(laid_out: T, rows: SharedRows) -> T:
    hosts = rows.runtime.hosts
    if hosts.mesh is None:
        return jax.device_put(laid_out, may_alias=True)
    return jax.tree.map(hosts.shared_out, laid_out)


def _most_rows(features: int, load: Load) -> int:
    """As many as there is room for. A CPU wants a block in cache, unless all its cores share it."""
    room = WORKING_CELLS // (features + load.cells_per_row)
    if jax.default_backend() != "cpu":
        return max(room, 1)
    stored = load.width // 4  # XLA fuses most of a model's arrays away.
    cached = max(_CACHE_CELLS // (features + _CELLS_BESIDE_A_ROW + stored), 256)
    if load != Load(trials=1):
        return max(min(cached, room), 1)
    return 16 * cached if features < 16 else room


def _joined(parts: tuple[Array, ...]) -> Array:
    """Along the rows. Features are transposed as they are copied, which is worth a core for each block."""
    ends = np.cumsum([part.shape[-1] for part in parts])
    whole = _aligned((*parts[0].shape[:-1], ends[-1]))

    def copy(index: int) -> None:
        part, place = parts[index], whole[..., ends[index] - parts[index].shape[-1] : ends[index]]
        for start in range(0, part.shape[-1], _TILE):
            place[..., start : start + _TILE] = part[..., start : start + _TILE]

    reduce_in_parallel(copy, range(len(parts)), lambda *_: None, min(CORES, whole.size // _CACHE_CELLS))
    return whole


def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    """JAX takes over a buffer on a 64-byte boundary without copying it."""
    buffer = np.empty(math.prod(shape) + 8)
    return buffer[-buffer.ctypes.data % 64 // 8 :][: math.prod(shape)].reshape(shape)
