"""Parts of a model's pytree that are not parameters, such as an activation function or a dropout rate."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jax

from jaxreg.core.traced import fingerprint

if TYPE_CHECKING:
    from jaxreg.core.arrays import PyTree


@jax.tree_util.register_static
class Setting:
    """A node with no leaves, which no gradient, optimizer or penalty sees."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self._identity = type(value), fingerprint(value)  # Later it may be asked for within a trace.

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Setting) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(type(self.value))


def with_settings(params: PyTree) -> PyTree:
    """The pytree as its owner knows it."""

    def is_setting(node: object) -> bool:
        return isinstance(node, Setting)

    return jax.tree.map(lambda node: node.value if is_setting(node) else node, params, is_leaf=is_setting)
