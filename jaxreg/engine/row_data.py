"""Lay rows out on the device as blocks of one shape, each process holding its own."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from jaxreg.core.rows import Rows
from jaxreg.engine.hosts import Hosts
from jaxreg.inputs.blocks import Block, map_blocks
from jaxreg.inputs.dataset import Batch
from jaxreg.inputs.design import Design
from jaxreg.inputs.memory import require_memory

_CPU_CELLS, _ACCELERATOR_CELLS = 1 << 17, 1 << 26
_BLOCK_ROWS = 4096
ROWS_SPEC: Any = Rows(P("hosts"), P("hosts"), P("hosts"), P(), P())  # type: ignore[arg-type]


def host_mesh(hosts: Hosts) -> Mesh | None:
    if hosts.count == 1:
        return None
    return Mesh(np.array([jax.local_devices(index)[0] for index in range(hosts.count)]), ("hosts",))


def scaled_rows(design: Design, batch: Batch, rows: Any, scale: Callable[[Any], Any]) -> list[Any]:
    """The scaled X, the y and the weight of those rows that count."""
    xp = batch.X.__array_namespace__()
    if xp is np:
        require_memory(len(batch.X) * len(design.features.products))

    def convert(block: Block) -> tuple[Any, Any, Any]:
        _, y, weight, _ = block.source
        return scale(block.values[1:-1].T), y.astype("float64"), xp.ones(len(y)) if weight is None else weight

    return [
        xp.concatenate(parts) for parts in zip(*map_blocks(convert, design, batch, rows=rows), strict=True)
    ]


def block_rows(
    X: Any, y: Any, weight: Any, hosts: Hosts, batch_size: int | None = None, seed: int = 0
) -> Rows:
    """Minibatches are shuffled once. Padding repeats a real row, at which the model is defined, with weight 0."""
    xp = X.__array_namespace__()
    shares = hosts.gather(lambda: (len(X), float(weight.sum()), np.asarray(X[:1]), np.asarray(y[:1])))
    counts, weights, *spares = zip(*shares, strict=True)
    if not len(X):
        X, y, weight = *(np.concatenate(spare)[:1] for spare in spares), np.zeros(1)

    if batch_size is None:
        on_cpu = jax.default_backend() == "cpu"
        size = (
            np.clip(_CPU_CELLS // X.shape[1], 256, _BLOCK_ROWS)
            if on_cpu
            else _ACCELERATOR_CELLS // X.shape[1]
        )
        size = _round_up(min(int(size), max(counts)))
        blocks = -(-max(counts) // size)
        order = np.arange(_round_up(blocks) * size).reshape(-1, size)
    else:
        blocks = -(-sum(counts) // batch_size)
        size = -(-max(counts) // blocks)
        shuffled = np.append(
            np.random.default_rng(seed).permutation(len(X)), np.arange(len(X), blocks * size)
        )
        order = shuffled.reshape(size, blocks).T
    picks = np.minimum(order, len(X) - 1)
    parts = [xp.take(X, picks, axis=0), y[picks], weight[picks] * (order < len(X)) / sum(weights)]
    if mesh := host_mesh(hosts):
        sharding = NamedSharding(mesh, P("hosts"))
        parts = [jax.make_array_from_process_local_data(sharding, part) for part in parts]
    else:
        parts = jax.device_put(parts, may_alias=True)
    return Rows(parts[0], parts[1], parts[2], np.int64(blocks), None)  # type: ignore[arg-type]


def _round_up(count: int) -> int:
    """To three significant bits, so that tables of nearly one length share compiled code."""
    unit = 1 << max(count.bit_length() - 3, 0)
    return -(-count // unit) * unit
