"""Cut rows into parts, each summarised once, and say which parts train and test each fold."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

import numpy as np

from jaxreg.data.dataset import Batch
from jaxreg.errors import InputError, option

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from jaxreg.core.arrays import Indices

MAX_FOLDS = 10_000
_LEAST_SHARE = 1e-9
_ROWS_PER_SHUFFLE = 1 << 14


class Splitter(Protocol):
    """As in scikit-learn."""

    def split(self, X: ArrayLike, y: ArrayLike, /) -> Iterable[tuple[ArrayLike, ArrayLike]]: ...


CrossValidation: TypeAlias = "int | float | Literal['loo'] | Splitter | Iterable[tuple[ArrayLike, ArrayLike]]"


@dataclass(frozen=True)
class Folds:
    count: int = 0
    seed: int = 0
    splits: tuple[tuple[Indices, Indices], ...] = ()  # train and test rows, where they are not a partition
    partition: tuple[Indices, ...] = ()  # the test rows of each fold, where the others train it
    share: float = 0.0  # of the rows that are held out, where there is just one fold

    def dealt_by(self, seed: int) -> Folds:
        """A splitter's folds stay as they are."""
        return replace(self, seed=seed) if self.count and not (self.splits or self.partition) else self

    def parts(self, batch: Batch) -> list[Indices | None]:
        """The rows of each part within the batch. None stands for all."""
        if self.partition:
            return list(self.partition)
        if self.splits or not self.count:
            return [None, *(rows for split in self.splits for rows in split)]
        folds = self._dealt(batch)
        ends = np.cumsum(np.bincount(folds, minlength=len(self.whole)))
        return list(np.split(np.argsort(folds, kind="stable"), ends[:-1]))

    def rows_of(self, parts: list[int], batch: Batch) -> Indices | None:
        """The rows of these parts together."""
        if parts == self.whole:
            return None
        if not (self.splits or self.partition):
            return np.flatnonzero(np.isin(self._dealt(batch), parts, kind="table"))
        everything = self.parts(batch)
        return np.sort(np.concatenate([rows for part in parts if (rows := everything[part]) is not None]))

    @cached_property
    def whole(self) -> list[int]:
        return [0] if self.splits or not self.count else list(range(max(self.count, 2)))

    def train_and_test(self, fold: int) -> tuple[list[int], list[int]]:
        if self.splits:
            return [2 * fold + 1], [2 * fold + 2]
        return self.whole[:fold] + self.whole[fold + 1 :], [fold]

    def _dealt(self, batch: Batch) -> Indices:
        return (self._held_out if self.share else self._shuffled)(batch.start, batch.start + len(batch.X))

    def _held_out(self, start: int, end: int) -> Indices:
        """The lesser part gets one row, at random, of each run of 1/share. Part 0 is held out."""
        is_lesser, run = self.share <= 0.5, 1 / min(self.share, 1 - self.share)
        first = max(int(start / run) - 1, 0)
        edges = np.round(np.arange(first, int(end / run) + 3) * run).astype(int)
        draws = np.random.Generator(np.random.PCG64(self.seed).advance(first)).random(len(edges) - 1)
        picks = edges[:-1] + (draws * np.diff(edges)).astype(int)
        parts = np.full(end - start, is_lesser, np.int16)
        parts[picks[(start <= picks) & (picks < end)] - start] = not is_lesser
        return parts

    def _shuffled(self, start: int, end: int) -> Indices:
        """Deal each k rows in turn to the k folds at random: even folds, without knowing the row count."""
        deals = np.tile(np.arange(self.count, dtype=np.int16), (_ROWS_PER_SHUFFLE // self.count, 1))
        first = start // deals.size
        chunks = [
            np.random.default_rng([self.seed, chunk]).permuted(deals, axis=1).ravel()
            for chunk in range(first, end // deals.size + 1)
        ]
        return np.concatenate(chunks)[start - first * deals.size :][: end - start]


def is_splitter(cv: CrossValidation | None) -> bool:
    return cv is not None and not isinstance(cv, Real | str)


def shuffled_folds(cv: float) -> Folds:
    if _LEAST_SHARE <= cv <= 1 - _LEAST_SHARE:
        return Folds(1, share=float(cv))
    if not (isinstance(cv, Integral) and 2 <= cv <= MAX_FOLDS):
        raise InputError(
            f"{option('cv')} is {cv!r}; it must be a number of folds from 2 to {MAX_FOLDS:,}, "
            "or a share of the rows to hold out, such as 0.2"
        )
    return Folds(int(cv))


def split_folds(cv: Any, batch: Batch) -> Folds:
    """Folds from a scikit-learn splitter, or from pairs of train and test rows."""
    rows = np.arange(len(batch.X))
    try:
        is_sklearn = hasattr(cv, "get_n_splits")
        pairs = cv.split(np.asarray(batch.X), np.asarray(batch.y)) if is_sklearn else cv
        splits = tuple((rows[train], rows[test]) for train, test in pairs)
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            f"{option('cv')} must be a number of folds, a share to hold out, a splitter, or "
            f"(train, test) pairs of row positions, such as splitter.split(X, y, groups): {error}"
        ) from None
    if not splits:
        raise InputError("cv gave no folds. An iterator of splits can be used only once")

    def covers_once(*parts: Indices) -> bool:
        is_met = np.zeros(len(rows), bool)
        for part in parts:
            is_met[part] = True
        return sum(map(len, parts)) == len(rows) and bool(is_met.all())

    tests = tuple(test for _, test in splits)
    if len(splits) > 1 and covers_once(*tests) and all(covers_once(*split) for split in splits):
        return Folds(len(splits), partition=tests)
    return Folds(len(splits), splits=splits)
