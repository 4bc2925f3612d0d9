"""Small pieces of array arithmetic that are the same on NumPy and on JAX."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Float

A = TypeVar("A", bound="Array")

EPS = float(np.finfo(float).eps)


def dot(left: Array, right: Array) -> Array:
    """The matrix product, at the full precision of its type."""
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        return left @ right
    # A GPU's default float32 product keeps 10 bits, which moves weights in the third digit.
    # Float64 needs no such request, and on a CPU it would rule out the fastest kernels.
    return jnp.matmul(left, right, precision=None if jnp.result_type(left, right) == "float64" else "highest")


def column_lengths(matrix: Float[A, "rows columns"]) -> Float[A, " columns"]:
    xp = matrix.__array_namespace__()
    # einsum spares NumPy a temporary, but XLA would make a matrix product of it.
    return xp.sqrt(np.einsum("ij,ij->j", matrix, matrix) if xp is np else xp.sum(matrix**2, axis=0))


def nonzero(divisor: Array) -> Array:
    """1 in place of 0, to divide what is then 0 itself."""
    return divisor.__array_namespace__().where(divisor == 0, 1, divisor)


def value_only(array: Array) -> Array:
    return jax.lax.stop_gradient(array) if isinstance(array, jax.Array) else array


@jax.custom_jvp
def derivative_only(array: Array) -> jax.Array:
    """Zeros, with every derivative of `array`. Where none is taken, XLA never computes the array."""
    return jnp.zeros_like(array)


derivative_only.defjvp(lambda primals, tangents: (derivative_only(*primals), tangents[0]))


def padded(array: Array, length: int) -> Array:
    """Lengthened by its last row, at which a model or a loss is known to be defined."""
    if len(array) == length:
        return array
    xp = array.__array_namespace__()
    return xp.concatenate([array, xp.repeat(array[-1:], length - len(array), axis=0)])


def power_of_two(count: int) -> int:
    """The least one that is at least `count`."""
    return 1 << max(count - 1, 0).bit_length()


def round_up(count: int, bits: int = 3) -> int:
    """To a few significant bits, so that there are few shapes to compile for."""
    unit = 1 << max(count.bit_length() - bits, 0)
    return -(-count // unit) * unit
