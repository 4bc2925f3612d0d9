"""Evaluate away from the point, where a function may not be defined."""

from collections.abc import Callable

import numpy as np


class Domain:
    """Outside its domain code may raise, as `equinox.error_if` does, where JAX would give NaN."""

    def __init__(self) -> None:
        self.refusal: str | None = None  # the first exception, which the report names

    def probe(self, function: Callable[..., np.ndarray], *inputs: np.ndarray) -> np.ndarray:
        """The result, or a single NaN."""
        try:
            return function(*inputs)
        except (ArithmeticError, AssertionError, RuntimeError, ValueError) as error:
            self.refusal = self.refusal or type(error).__name__
            return np.asarray(np.nan)
