"""`jax.jit`, with a bound on the compiled code that is kept. jit alone keeps all of it for good."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache, wraps
from typing import TYPE_CHECKING, ParamSpec, TypeVar

import jax
from jax.tree_util import PyTreeDef

if TYPE_CHECKING:
    from jax._src.pjit import JitWrapped

P = ParamSpec("P")
T = TypeVar("T")

KEPT_PROGRAMS = 48
XlaOptions = tuple[tuple[str, int | str], ...]


def compiled(function: Callable[P, T], options: XlaOptions = ()) -> Callable[P, T]:
    """Positional arguments are pytrees of arrays. Keywords are static. With options, no jit may call it."""

    @wraps(function)
    def call(*arguments: P.args, **static: P.kwargs) -> T:
        jitted, leaves = _program(function, options, arguments, static)
        return jitted(*leaves)

    return call


def abstract(function: Callable[P, T], options: XlaOptions = ()) -> Callable[P, T]:
    """The shapes and types of what `compiled` would give, from the same trace."""

    def call(*arguments: P.args, **static: P.kwargs) -> T:
        jitted, leaves = _program(function, options, arguments, static)
        return jitted.eval_shape(*leaves)

    return call


def where_it_lies(function: Callable[P, T], rows: object) -> Callable[P, T]:
    """As it is for NumPy's rows. On a device, each operation by itself would be compiled by itself."""
    return compiled(function) if isinstance(rows, jax.Array) else function


def _program(
    function: Callable[..., object], options: XlaOptions, arguments: object, static: Mapping[str, Hashable]
) -> tuple[JitWrapped, list[jax.Array]]:
    leaves, structure = jax.tree.flatten(arguments)
    shapes = tuple(getattr(leaf, "shape", ()) for leaf in leaves)
    return _jitted(function, structure, tuple(static.items()), options, shapes), leaves


@lru_cache(KEPT_PROGRAMS)
def _jitted(
    function: Callable[..., T],
    structure: PyTreeDef,
    static: tuple[tuple[str, Hashable], ...],
    options: XlaOptions,
    _shapes: Hashable,
) -> JitWrapped:
    """A jit of its own for each program, since an executable lives as long as its jit."""

    def flat(*leaves: jax.Array) -> T:
        return function(*jax.tree.unflatten(structure, leaves), **dict(static))

    flat.__name__ = function.__name__
    return jax.jit(flat, compiler_options=dict(options))
