"""Feature scaling as an affine map, on NumPy or JAX arrays."""

from typing import Any, NamedTuple


class Scaling(NamedTuple):
    """z = (x − centre) / spread; then, to whiten, z is stretched along orthonormal `axes`."""

    centre: Any
    spread: Any
    axes: Any = None
    stretch: Any = None

    def apply(self, X: Any) -> Any:
        scaled = (X - self.centre[None]) / self.spread[None]
        return scaled if self.axes is None else self._stretched(scaled, self.stretch)

    def undo(self, scaled: Any) -> Any:
        if self.axes is not None:
            scaled = self._stretched(scaled, 1 / self.stretch)
        return scaled * self.spread[None] + self.centre[None]

    def _stretched(self, scaled: Any, stretch: Any) -> Any:
        return scaled + (scaled @ self.axes * (stretch - 1)[None]) @ self.axes.T
