"""A user's model and its start, in the forms that they come in: plain pytrees, equinox and flax."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.core.settings import Setting
from jaxreg.errors import InputError

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, PyTree
    from jaxreg.run.arguments import Model


def model_of(model: Model | None, init: PyTree) -> Model | None:
    """A flax.linen module is applied, not called. One that holds its own parameters needs no function."""
    if model is None:
        return _by_rows if callable(init) else None
    return getattr(model, "apply", model)


def start_of(init: PyTree, seed: int = 0, is_x64: bool = False) -> PyTree:
    """Its leaves are the parameters, as floats. `is_x64` is the caller's setting."""
    return _as_parameters(_drawn(init, seed, is_x64) if _is_a_function(init) else init)


def _as_parameters(tree: PyTree) -> PyTree:
    from jaxreg.gradcheck.layout import settings_in

    settings = settings_in(tree)

    def sorted_out(path: jax.tree_util.KeyPath, leaf: Array) -> np.ndarray | Setting:
        if path in settings or (callable(tree) and not _is_floating(leaf)):
            return Setting(leaf)
        if (array := np.asarray(leaf)).dtype.kind not in "iufV" or not np.isfinite(array).all():
            raise InputError(f"init must be a pytree of finite real numbers, but it holds {leaf!r}")
        return np.array(array, float)

    params = jax.tree.map_with_path(sorted_out, tree)
    if not any(leaf.size for leaf in jax.tree.leaves(params)):
        raise InputError(f"init must be a pytree of finite real numbers, not {tree!r}")
    return params


def _by_rows(module: PyTree, X: Array) -> Array:
    return jax.vmap(module)(X)


def _is_a_function(init: PyTree) -> bool:
    """A module can be called too, but it holds parameters."""
    return callable(init) and not any(map(_is_floating, jax.tree.leaves(init)))


def _is_floating(leaf: object) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray | np.generic) and jnp.issubdtype(leaf.dtype, jnp.floating)


def _drawn(init: PyTree, seed: int, is_x64: bool) -> PyTree:
    """At another precision, the key would give other numbers than it gives the caller."""
    key = jax.random.key(seed)
    try:
        with jax.enable_x64(is_x64):
            return init(key)
    except Exception as error:
        raise InputError(f"init must be a pytree, or a function init(key) that gives one: {error}") from error
