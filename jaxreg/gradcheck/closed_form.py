"""The user's own gradient or Jacobian, as a function of one vector."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import keystr

from .call import Call, on_device
from .layout import PyTree, Segment, follow
from .precision import EPS, coarsest_eps, widen
from .staging import Stage


class Misshapen(ValueError):
    """A closed form does not have the structure it should. The arguments are where and how."""


class ClosedForm:
    """Calls `grad` on fresh NumPy copies, so that it may loop, branch and write to its input."""

    def __init__(self, grad: Callable[..., PyTree], call: Call, stage: Stage) -> None:
        self._grad, self._call, self._stage = grad, call, stage
        self._on_device = False
        self.eps = EPS  # of the narrowest type that it has returned

    def __call__(self, x: np.ndarray, cotangent: np.ndarray) -> np.ndarray:
        """The cotangent times the Jacobian."""
        result = self._evaluate(x)
        if self._call.has_aux and self._is_paired(result):
            result = result[0]
        gradient = np.zeros(len(x))
        for output in self._call.outputs.segments:
            weights = cotangent[output.span] * (-1j if output.part == ".imag" else 1)
            for segment in self._call.layout.segments:
                block = self._block(result, output, segment).reshape(output.size, segment.size)
                # JAX's gradient for z = x + iy is ∂f/∂x − i ∂f/∂y.
                gradient[segment.span] += segment.half(np.conj(weights @ block))
            self._refuse_integer_slopes(follow(result, output.path))
        return gradient

    def _evaluate(self, x: np.ndarray) -> PyTree:
        def on_host(array: np.ndarray | jax.Array) -> np.ndarray | jax.Array:
            return widen(array) if isinstance(array, jax.Array) else np.array(widen(array))

        call = self._call
        arguments = call.arguments(call.layout.unflatten(x.copy()), call.fixed_arguments(on_host))
        with self._stage.settings():
            if not self._on_device:
                try:
                    return self._grad(*arguments)
                except AttributeError:  # such as `.at`, which only JAX arrays have; any other comes again
                    self._on_device = True
                    return self._evaluate(x)
            return self._grad(*on_device(arguments))

    def _is_paired(self, result: PyTree) -> bool:
        """Whether the gradient comes with the auxiliary data, as it does from `jax.grad`."""
        if not isinstance(result, tuple) or len(result) != 2:
            return False
        outputs, segments = self._call.outputs.segments, self._call.layout.segments
        return all(
            _shape(follow(result[0], o.path + s.path)) == o.shape + s.shape for o in outputs for s in segments
        )

    def _block(self, result: PyTree, output: Segment, segment: Segment) -> np.ndarray:
        block, wanted = follow(result, output.path + segment.path), output.shape + segment.shape
        if (shape := _shape(block)) != wanted:
            found = "no array" if shape is None else f"shape {shape}"
            is_gradient = not (output.path or output.shape)
            whose = "the parameter" if is_gradient else f"the Jacobian of output{keystr(output.path)}"
            flipped = ", so it looks transposed" if shape == wanted[::-1] else ""
            raise Misshapen(segment, f"{found} where {whose} has shape {wanted}{flipped}")
        block = np.asarray(block)
        self.eps = max(self.eps, coarsest_eps([block.dtype]) if block.any() else EPS)
        return widen(block)

    def _refuse_integer_slopes(self, gradient: PyTree) -> None:
        for path, leaf in self._call.layout.left_alone.items():
            given = follow(gradient, path)
            if _shape(leaf) is None or _shape(given) is None or not np.any(given):
                continue
            is_copied = type(given) is type(leaf) and np.array_equal(given, leaf)  # as by `params | {...}`
            if not is_copied:
                raise ValueError(
                    f"grad gives a slope for {keystr(path)}, which is not floating-point and so cannot be"
                    " checked; write 0.0 for 0, or leave it out of the gradient"
                )


def _shape(value: Any) -> tuple[int, ...] | None:
    """None unless the value is a number, an array of numbers, or an even nest of lists of them."""
    if isinstance(value, tuple | list):
        shapes = set(map(_shape, value))
        inner = shapes.pop() if len(shapes) == 1 else None
        return None if inner is None else (len(value), *inner)
    if hasattr(value, "dtype"):
        return np.shape(value) if jnp.issubdtype(value.dtype, jnp.number) else None
    return () if isinstance(value, int | float | complex) else None
