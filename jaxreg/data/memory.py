"""Hold a whole table in memory, for work that needs the rows, or say in good time that it will not fit."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxreg.data.dataset import Batch, Dataset
from jaxreg.errors import InputError, option

_SMALL_CELLS = 12_000_000  # about 100 MB


def memory_bytes() -> float:
    """The machine's memory, or the container's limit if that is lower."""
    if not hasattr(os, "sysconf"):
        return float("inf")
    limit = Path("/sys/fs/cgroup/memory.max")
    text = limit.read_text().strip() if limit.exists() else ""
    return min(
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), int(text) if text.isdigit() else 2**63
    )


def require_memory(cells: float) -> None:
    """Rows are held about four times over: as read, scaled, in blocks, and on the device."""
    if (needed := 4 * 8 * cells) > (available := memory_bytes()):
        raise InputError(
            f"descent on rows, and a splitter as {option('cv')}, need the rows in memory: about "
            f"{needed / 1e9:.3g} GB, of {available / 1e9:.3g} GB here. With no rate, optimizer or steps, "
            "and a number of folds, they stream"
        )


def hold(dataset: Dataset, progress: Callable[[float], None]) -> Dataset:
    """The same data as one batch."""
    done = 1.0

    def track(fraction: float) -> None:
        nonlocal done
        done = fraction
        progress(fraction)

    batches: list[Batch] = []
    for batch in dataset.batches(track):
        if batches:
            require_memory((batch.start + len(batch.X)) * (batch.X.shape[1] + 2) / max(done, 0.01))
        batches.append(batch)
    return _holding(dataset, batches)


def hold_if_small(dataset: Dataset, progress: Callable[[float], None]) -> Dataset:
    """Spare many passes their parsing, where that takes little memory."""
    batches: list[Batch] = []
    for batch in dataset.batches(progress):
        if batches and (batch.start + len(batch.X)) * (batch.X.shape[1] + 2) > _SMALL_CELLS:
            return dataset
        batches.append(batch)
    return _holding(dataset, batches)


def _holding(dataset: Dataset, batches: list[Batch]) -> Dataset:
    if len(batches) == 1:
        return replace(dataset, held=batches[0])
    if not batches:
        return replace(dataset, held=Batch(np.empty((0, len(dataset.schema.columns))), np.empty(0), None, 0))
    whole: list[Any] = [
        np.concatenate(parts) if np.ndim(parts[0]) else parts[0] for parts in zip(*batches, strict=True)
    ]
    return replace(dataset, held=Batch(*whole))
