"""`jax.jit`, with a bound on the compiled code that is kept. jit alone keeps all of it for good."""

from collections.abc import Callable, Hashable
from functools import lru_cache, wraps
from typing import ParamSpec, TypeVar

import jax
from jax.tree_util import PyTreeDef

P = ParamSpec("P")
T = TypeVar("T")

KEPT_PROGRAMS = 48
XlaOptions = tuple[tuple[str, int | str], ...]


def compiled(function: Callable[P, T], options: XlaOptions = ()) -> Callable[P, T]:
    """Positional arguments are pytrees of arrays. Keywords are static. With options, no jit may call it."""

    @wraps(function)
    def call(*arguments: P.args, **static: P.kwargs) -> T:
        leaves, structure = jax.tree.flatten(arguments)
        shapes = tuple(getattr(leaf, "shape", ()) for leaf in leaves)
        return _jitted(function, structure, tuple(static.items()), options, shapes)(*leaves)

    return call


def where_it_lies(function: Callable[P, T], rows: object) -> Callable[P, T]:
    """As it is for NumPy's rows. On a device, each operation by itself would be compiled by itself."""
    return compiled(function) if isinstance(rows, jax.Array) else function


@lru_cache(KEPT_PROGRAMS)
def _jitted(
    function: Callable[..., T],
    structure: PyTreeDef,
    static: tuple[tuple[str, Hashable], ...],
    options: XlaOptions,
    _shapes: Hashable,
) -> Callable[..., T]:
    """A jit of its own for each program, since an executable lives as long as its jit."""

    def flat(*leaves: jax.Array) -> T:
        return function(*jax.tree.unflatten(structure, leaves), **dict(static))

    flat.__name__ = function.__name__
    return jax.jit(flat, compiler_options=dict(options))
