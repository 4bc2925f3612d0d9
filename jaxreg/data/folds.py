"""Cut rows into parts, each summarised once, and say which parts train and test each fold."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, Protocol, TypeAlias

import numpy as np

from jaxreg.data.dataset import Batch
from jaxreg.errors import InputError, option

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from jaxreg.core.arrays import Indices

MAX_FOLDS = 10_000
_ROWS_PER_SHUFFLE = 1 << 14


class Splitter(Protocol):
    """As in scikit-learn."""

    def split(self, X: ArrayLike, y: ArrayLike, /) -> Iterable[tuple[ArrayLike, ArrayLike]]: ...


CrossValidation: TypeAlias = "int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]]"


@dataclass(frozen=True)
class Folds:
    count: int = 0
    seed: int = 0
    splits: tuple[tuple[Indices, Indices], ...] = ()  # train and test rows, where they are not a partition
    partition: tuple[Indices, ...] = ()  # the test rows of each fold, where the others train it

    def dealt_by(self, seed: int) -> Folds:
        """A splitter's folds stay as they are."""
        return replace(self, seed=seed) if self.count and not (self.splits or self.partition) else self

    def parts(self, batch: Batch) -> list[Indices | None]:
        """The rows of each part within the batch. None stands for all."""
        if self.partition:
            return list(self.partition)
        if self.splits or not self.count:
            return [None, *(rows for split in self.splits for rows in split)]
        folds = self._shuffled(batch.start, batch.start + len(batch.X))
        return [np.flatnonzero(folds == fold) for fold in range(self.count)]

    def rows_of(self, parts: list[int], batch: Batch) -> Indices | None:
        """The rows of these parts together."""
        if parts == self.whole:
            return None
        everything = self.parts(batch)
        return np.sort(np.concatenate([rows for part in parts if (rows := everything[part]) is not None]))

    @property
    def whole(self) -> list[int]:
        return [0] if self.splits or not self.count else list(range(self.count))

    def train_and_test(self, fold: int) -> tuple[list[int], list[int]]:
        if self.splits:
            return [2 * fold + 1], [2 * fold + 2]
        return [part for part in range(self.count) if part != fold], [fold]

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
    return cv is not None and not isinstance(cv, Integral)


def shuffled_folds(count: int) -> Folds:
    if not 2 <= count <= MAX_FOLDS:
        raise InputError(f"{option('cv')} is {count!r}; the number of folds must be from 2 to {MAX_FOLDS:,}")
    return Folds(int(count))


def split_folds(cv: CrossValidation, batch: Batch) -> Folds:
    """Folds from a scikit-learn splitter, or from pairs of train and test rows."""
    rows = np.arange(len(batch.X))
    try:
        is_sklearn = hasattr(cv, "get_n_splits")
        pairs = cv.split(np.asarray(batch.X), np.asarray(batch.y)) if is_sklearn else cv  # type: ignore[union-attr]
        splits = tuple((rows[train], rows[test]) for train, test in pairs)  # type: ignore[union-attr, index]
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            f"{option('cv')} must be a number of folds, a splitter, or "
            f"(train, test) pairs of row positions: {error}"
        ) from None
    if not splits:
        raise InputError("cv gave no folds. An iterator of splits can be used only once")

    def covers_once(*parts: Indices) -> bool:
        return bool((np.bincount(np.concatenate(parts), minlength=len(rows)) == 1).all())

    tests = tuple(test for _, test in splits)
    if len(splits) > 1 and covers_once(*tests) and all(covers_once(*split) for split in splits):
        return Folds(len(splits), partition=tests)
    return Folds(len(splits), splits=splits)
