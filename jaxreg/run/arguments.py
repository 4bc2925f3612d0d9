"""The types of what users pass to the public functions."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, TypeVar

import jax
import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from optax import GradientTransformation

T = TypeVar("T")


class ArrowStream(Protocol):
    """A table of pandas, polars, pyarrow or DuckDB."""

    def __arrow_c_stream__(self, requested_schema: Any = None, /) -> object: ...


Data: TypeAlias = ArrayLike | ArrowStream | os.PathLike[str] | str
Side: TypeAlias = ArrayLike | ArrowStream | str  # the target or the weights: values, or a column's name
Listed: TypeAlias = Iterable[Mapping[str, Any]] | ArrowStream  # the options of each trial
Several: TypeAlias = T | Sequence[T]
Numbers: TypeAlias = T | Sequence[T] | np.ndarray | jax.Array

CovType: TypeAlias = Literal["nonrobust", "HC0", "HC1", "HC2", "HC3"]
LossLike: TypeAlias = Callable[..., Any] | str
Model: TypeAlias = Callable[[Any, Any], Any]  # its parameters are any pytree
Schedule: TypeAlias = Callable[[Any], ArrayLike]
OptimizerLike: TypeAlias = "Callable[..., GradientTransformation] | GradientTransformation | str"
