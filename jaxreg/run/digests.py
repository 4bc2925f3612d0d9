"""A study in a few words, by which two processes, or a call and a checkpoint, can tell that they differ."""

from __future__ import annotations

import hashlib
from functools import partial
from itertools import chain

import jax
import numpy as np

from jaxreg.core.losses.function import Function
from jaxreg.core.losses.loss import Loss
from jaxreg.core.traced import fingerprint
from jaxreg.data.dataset import Dataset
from jaxreg.data.folds import Folds
from jaxreg.run.grid import RUNG, Grid
from jaxreg.run.options import SIDES, Options

_CELLS_AT_ONCE = 1 << 20


def digests_of_options(grid: Grid) -> dict[str, str]:
    """Models, optimizers and schedules are compared later, when there are shapes to trace them with."""
    described = {name: _described(value) for name, value in grid.fixed.items() if name not in SIDES}
    described = {
        name: text for name, text in described.items() if text != _described(getattr(Options, name, None))
    }
    described |= {name: "given" for name in SIDES if grid.fixed.get(name) is not None}
    for name, values in grid.axes.items():
        listed = ["None" if value is None else value for value in values]  # To JAX, None is no leaf.
        axis = name, _described(listed), fingerprint(grid.indices[name])
        described["learning_rate" if name == RUNG else name] = str(axis)
    return {name: _digest(text) for name, text in described.items() if name not in ("progress", "init")}


def digest_of_data(dataset: Dataset, folds: Folds) -> str:
    """Of this process's rows, however they come in batches."""
    hashes = [hashlib.sha256() for _ in ("X", "y", "weight")]
    for batch in dataset.batches():
        length = _CELLS_AT_ONCE // batch.X.shape[1] + 1
        for own, values in zip(hashes, (batch.X, batch.y, batch.weight), strict=True):
            for start in range(0, 0 if values is None else len(values), length):
                own.update(np.ascontiguousarray(values[start : start + length], float).data)  # type: ignore[index]
    columns = [(column.name, column.levels) for column in dataset.schema.columns]
    splits = fingerprint((*folds.partition, *chain(*folds.splits)))
    return _digest(str(([own.hexdigest() for own in hashes], columns, splits)))


def _described(value: object) -> str:
    def describe(leaf: object) -> object:
        if isinstance(leaf, Function):
            return leaf.traced.digest()
        if isinstance(leaf, partial):
            return _described((leaf.func, leaf.args, sorted(leaf.keywords.items())))
        if isinstance(leaf, Loss | str):
            return str(leaf)
        if isinstance(leaf, int | float):
            return int(leaf) if leaf % 1 == 0 else leaf
        return fingerprint(leaf) if hasattr(leaf, "shape") else getattr(leaf, "__name__", type(leaf).__name__)

    return str(list(map(describe, jax.tree.leaves(value, is_leaf=callable))))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
