"""The rows behind a summary, for solvers that pass over them again and again."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import TYPE_CHECKING, TypeVar

import jax
import numpy as np

from jaxreg.core.algebra import power_of_two
from jaxreg.core.basis import Scaling
from jaxreg.core.compiled import where_it_lies
from jaxreg.core.objectives.passes import Block
from jaxreg.data.blocks import expand, reduce_runs, take
from jaxreg.data.dataset import Batch, Dataset
from jaxreg.data.design import Design
from jaxreg.data.survey import Survey
from jaxreg.runtime import Runtime
from jaxreg.runtime.threads import reduce_in_parallel

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Indices

T = TypeVar("T")

_BLOCK_CELLS, _LONGEST_BLOCK = 1 << 19, 1 << 16
_KEPT_CELLS, _CACHED_CELLS = 1 << 23, 1 << 18
# A sample of this many rows for each parameter knows the Hessian to about a tenth.
_SAMPLE_ROWS_EACH, _LEAST_SAMPLE_ROWS = 256, 1 << 14


@dataclass(frozen=True)
class SharedRows(ABC):
    """Rows of which each process has its own. The count and the weight are of them all."""

    runtime: Runtime
    count: int
    weight: float
    block_length: int
    features: int
    parameters: int  # of the model that they are for

    @abstractmethod
    def reduce_own(self, function: Callable[[Block], T], combine: Callable[[T, T], T]) -> T | None:
        """Over this process's blocks, if it has any."""

    @property
    @abstractmethod
    def stream(self) -> StreamedRows:
        """The same rows as batches of the data, for what a block does not hold."""

    def total(self, function: Callable[[Block], np.ndarray]) -> np.ndarray:
        totals = self.runtime.hosts.gather(lambda: self.reduce_own(function, operator.add))
        return reduce(operator.add, [np.asarray(total) for total in totals if total is not None])

    def collect(self, function: Callable[[Block], T]) -> list[T]:
        return (
            self.runtime.hosts.each(lambda: self.reduce_own(lambda block: [function(block)], operator.iadd))
            or []
        )

    def sample(self) -> HeldRows | None:
        return self._sample

    @cached_property
    def _sample(self) -> HeldRows | None:
        wanted = max(_SAMPLE_ROWS_EACH * self.parameters, _LEAST_SAMPLE_ROWS)
        if (stride := self.count // wanted) < 4 or wanted * self.features > _KEPT_CELLS:
            return None
        stride |= 1  # Odd, since designs often repeat every two or four rows.
        return self.condensed(lambda block: _copied(where_it_lies(_thinned, block.X)(block, stride=stride)))

    def condensed(self, function: Callable[[Block], Block]) -> HeldRows:
        pieces = self.collect(function)
        return held(
            self.runtime,
            _joined(pieces) if pieces else None,
            self.features,
            self.parameters,
            self.block_length,
        )


@dataclass(frozen=True)
class HeldRows(SharedRows):
    blocks: list[Block]
    source: StreamedRows | None = None

    @property
    def stream(self) -> StreamedRows:
        assert self.source is not None
        return self.source

    def reduce_own(self, function: Callable[[Block], T], combine: Callable[[T, T], T]) -> T | None:
        return reduce_in_parallel(function, self.blocks, combine) if self.blocks else None


@dataclass(frozen=True)
class StreamedRows(SharedRows):
    dataset: Dataset
    select: Callable[[Batch], Indices | None]
    convert: Callable[[Batch, range | Indices], Block]

    @property
    def stream(self) -> StreamedRows:
        return self

    def reduce_own(self, function: Callable[[Block], T], combine: Callable[[T, T], T]) -> T | None:
        def either(left: T | None, right: T | None) -> T | None:
            return right if left is None else left if right is None else combine(left, right)

        def of_run(batch: Batch, run: range | Indices) -> T | None:
            block = self.convert(batch, run)
            return function(block) if len(block.y) else None

        totals = (
            reduce_runs(partial(of_run, batch), batch, self.select(batch), self.block_length, either)
            for batch in self.dataset.batches(self.runtime.progress("Solving"))
        )
        return reduce(either, totals, None)


def rows_of(
    dataset: Dataset,
    survey: Survey,
    parts: list[int],
    runtime: Runtime,
    design: Design,
    parameters: int,
    scaling: Scaling | None = None,
) -> SharedRows:
    """The features of `design`, scaled, for the rows of these parts of the survey. y is as it was given."""
    features = design.features
    is_as_given = features.is_linear and features.is_plain and not design.origin.any() and scaling is None

    def convert(batch: Batch, run: range | Indices) -> Block:
        if is_as_given and survey.is_clean:
            source = take(batch, run)
            X = source.X.astype("float64", copy=False)
        else:
            values, source = expand(design, batch, run)
            X = where_it_lies(_features, values)(values, scaling)
        assert source.y is not None
        return Block(X, source.y, source.weight)

    count = sum(survey.parts[part].rows for part in parts)
    weight = float(sum(survey.parts[part].summary.weight for part in parts))
    sizes = (
        count,
        weight,
        _block_length(survey.whole.rows, max(parameters, len(features.terms))),
        len(features.terms),
        parameters,
    )
    streamed = StreamedRows(runtime, *sizes, dataset, partial(survey.folds.rows_of, parts), convert)
    if count * (len(features.terms) + 2) > _KEPT_CELLS:
        return streamed
    return HeldRows(runtime, *sizes, streamed.collect(lambda block: block), streamed)


def in_cache(block: Block) -> Iterator[Block]:
    """In pieces, for work in NumPy that reads each several times. Compiled code wants them longer."""
    length, features = block.X.shape
    pieces = max(length // max(_CACHED_CELLS // features, 2 * features), 1)
    return _cut(jax.tree.map(np.asarray, block), -(-length // pieces))


def _features(values: Array, scaling: Scaling | None) -> Array:
    return values[1:-1].T if scaling is None else scaling.apply(values[1:-1].T)


def held(
    runtime: Runtime, rows: Block | None, features: int, parameters: int, longest: int = _LONGEST_BLOCK
) -> HeldRows:
    """From this process's own rows, if it has any."""
    own = (0, 0.0) if rows is None else (len(rows.y), rows.sum(np.ones(len(rows.y))))
    count, weight = map(sum, zip(*runtime.hosts.gather(lambda: own), strict=True))
    length = min(longest, _block_length(count, parameters))
    return HeldRows(
        runtime, count, weight, length, features, parameters, [] if rows is None else list(_cut(rows, length))
    )


def _block_length(count: int, width: int) -> int:
    """A power of two, so that few lengths are compiled for."""
    most = min(max(power_of_two(_BLOCK_CELLS // (width + 13)), 2048), _LONGEST_BLOCK)
    return min(max(power_of_two(count), 256), most)


def _thinned(block: Block, *, stride: int) -> Block:
    return jax.tree.map(lambda part: part[::stride], block)


def _copied(block: Block) -> Block:
    return jax.tree.map(np.array, block)


def _joined(blocks: list[Block]) -> Block:
    X, y, weights = zip(*blocks, strict=True)
    return Block(
        np.concatenate(X), np.concatenate(y), None if weights[0] is None else np.concatenate(weights)
    )


def _cut(rows: Block, length: int) -> Iterator[Block]:
    X, y, weight = rows
    for start in range(0, len(y), length):
        run = slice(start, start + length)
        yield Block(X[run], y[run], None if weight is None else weight[run])
