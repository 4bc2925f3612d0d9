"""Lay rows out on the device as blocks of one shape, each process holding its own."""

import math
from collections.abc import Callable
from itertools import repeat
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from jaxreg.core.rows import Rows
from jaxreg.data.blocks import Block, map_blocks
from jaxreg.data.dataset import Batch
from jaxreg.data.design import Design
from jaxreg.data.memory import require_memory
from jaxreg.engine.hosts import Hosts
from jaxreg.engine.runner import round_up

_CPU_CELLS, _ACCELERATOR_CELLS = 100_000, 1 << 26
_CELLS_BESIDE_A_ROW = 12  # its y, weight, prediction, loss and so on
ROWS_SPEC: Any = Rows(P("hosts"), P("hosts"), P("hosts"), P())  # type: ignore[arg-type]


class Piece(NamedTuple):
    columns: Any  # X, transposed
    y: Any
    weight: Any


def host_mesh(hosts: Hosts) -> Mesh | None:
    if hosts.count == 1:
        return None
    return Mesh(np.array([jax.local_devices(index)[0] for index in range(hosts.count)]), ("hosts",))


def scaled_rows(design: Design, batch: Batch, rows: Any, scale: Callable[[Any], Any]) -> list[Piece]:
    """The rows that count, scaled, a block at a time."""
    xp = batch.X.__array_namespace__()
    if xp is np:
        require_memory(len(batch.X) * len(design.features.products))

    def convert(block: Block) -> Piece:
        _, y, weight, _ = block.source
        weight = xp.ones(len(y)) if weight is None else weight
        return Piece(scale(block.values[1:-1].T).T, y.astype("float64"), weight)

    return map_blocks(convert, design, batch, rows=rows)


def joined(pieces: list[Piece]) -> Piece:
    xp = pieces[0].columns.__array_namespace__()
    if xp is not np:
        return Piece(*(xp.concatenate(parts, axis=-1) for parts in zip(*pieces, strict=True)))
    rows = sum(len(piece.y) for piece in pieces)
    outputs = [_aligned((*part.shape[:-1], rows)) for part in pieces[0]]
    return Piece(*map(np.concatenate, zip(*pieces, strict=True), repeat(-1), outputs))


def block_rows(
    pieces: list[Piece], hosts: Hosts, batch_size: int | None = None, seed: int = 0, one_product: bool = False
) -> Rows:
    """Minibatches are shuffled once. Padding has weight 0, and repeats a row where the model is defined."""
    count, first = sum(len(piece.y) for piece in pieces), max(pieces, key=lambda piece: len(piece.y))
    weight, sample = sum(float(piece.weight.sum()) for piece in pieces), (first.columns[:, :1], first.y[:1])
    counts, weights, *samples = zip(
        *hosts.gather(lambda: (count, weight, *map(np.asarray, sample))), strict=True
    )
    if batch_size is None:
        most = _most_rows(len(first.columns), one_product)
        blocks = round_up(-(-max(counts) // most))
        # Spare rows cost as much as real ones, which matters only in a long table.
        size = round_up(-(-max(counts) // blocks), bits=1 if max(counts) <= min(most, 4096) else 5)
    else:
        blocks = -(-sum(counts) // batch_size)
        size = -(-max(counts) // blocks)

    spare = blocks * size - count
    padding = [np.concatenate(sample, axis=-1)[..., :1].repeat(spare, axis=-1) for sample in samples]
    columns, y, weight = joined([*pieces, Piece(padding[0], padding[1], np.zeros(spare))])
    parts = [columns, y, weight / sum(weights)]
    if batch_size is not None:
        order = np.append(np.random.default_rng(seed).permutation(count), count + np.arange(spare))
        parts = [part.take(order.reshape(size, blocks).T.ravel(), axis=-1) for part in parts]
    parts = [part.reshape(*part.shape[:-1], blocks, size) for part in parts]
    parts[0] = parts[0].swapaxes(0, 1)
    if mesh := host_mesh(hosts):
        sharding = NamedSharding(mesh, P("hosts"))
        parts = [jax.make_array_from_process_local_data(sharding, part) for part in parts]
    else:
        parts = jax.device_put(parts, may_alias=True)
    return Rows(parts[0], parts[1], parts[2], None)


def _most_rows(columns: int, one_product: bool) -> int:
    """Blocks that stay in cache pay when trials share them. A lone product wants them long, for all cores."""
    cells = _CPU_CELLS if jax.default_backend() == "cpu" else _ACCELERATOR_CELLS
    if one_product and columns < 16:
        cells = max(cells, 16 * _CPU_CELLS)
    elif one_product and jax.__version_info__ < (0, 12):  # 0.12 takes 20 times as long over a long, wide one.
        cells = _ACCELERATOR_CELLS
    return max(cells // (columns + _CELLS_BESIDE_A_ROW), 256)


def _aligned(shape: tuple[int, ...]) -> Any:
    """JAX takes over a buffer on a 64-byte boundary without copying it."""
    buffer = np.empty(math.prod(shape) + 8)
    return buffer[-buffer.ctypes.data % 64 // 8 :][: math.prod(shape)].reshape(shape)
