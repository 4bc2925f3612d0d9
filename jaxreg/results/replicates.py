"""Trials that differ only in their seed are replicates of one setting."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from jaxreg.core.arrays import Indices, Vector

_RESULTS = ("steps", "cost", "gap", "cv_mse", "cv_loss", "best_step")
_BETTER_TO_WORSE = ("converged", "max_steps", "stalled", "interrupted", "pruned", "unbounded", "diverged")


def means(values: np.ndarray, settings: Indices) -> Vector:
    """Of each setting."""
    return np.bincount(settings, values) / np.bincount(settings)


def firsts(settings: Indices) -> Indices:
    """The first trial of each."""
    return np.unique(settings, return_index=True)[1]


def summarise(columns: dict[str, np.ndarray], varied: list[str], settings: Indices) -> dict[str, np.ndarray]:
    """A setting's status is the worst of its seeds'."""
    first, seeds = firsts(settings), np.bincount(settings)
    worst = np.zeros(len(first), int)
    for rank, status in enumerate(_BETTER_TO_WORSE):
        worst[settings[columns["status"] == status]] = rank
    summary = {name: columns[name][first] for name in varied if name != "seed"}
    summary |= {"seeds": seeds, "status": np.array(_BETTER_TO_WORSE)[worst]}
    for name in (name for name in _RESULTS if name in columns and name not in varied):
        with np.errstate(all="ignore"):  # One seed has no spread, and nor has an infinite error.
            mean = means(columns[name], settings)
            variance = np.bincount(settings, (columns[name] - mean[settings]) ** 2) / (seeds - 1)
        summary |= {f"{name}_mean": mean, f"{name}_std": np.sqrt(variance)}
    return summary
