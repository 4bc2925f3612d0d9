"""All the parts but one, for each in turn, in a number of merges that grows as the parts do.

Taking a part away from the whole would lose the digits of the others wherever that part is the larger.
"""

from __future__ import annotations

from collections.abc import Sequence

from jaxreg.data.parts import Part, merge_parts


class PartTree:
    """A binary tree, as in a heap: node i has the children 2i and 2i + 1, and the leaves are the parts."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._count = len(parts)
        self._inside = dict(enumerate(parts, len(parts)))
        for node in reversed(range(1, len(parts))):
            self._inside[node] = merge_parts([self._inside[2 * node], self._inside[2 * node + 1]])
        # What lies outside a node is as large as the whole, so only the latest of each depth is kept.
        self._latest: dict[int, tuple[int, Part]] = {}

    @property
    def whole(self) -> Part:
        return self._inside[1]

    def all_but(self, part: int) -> Part:
        """Asked for in order, each takes two merges on average."""
        return self._outside(self._count + part)

    def _outside(self, node: int) -> Part:
        parent, sibling, depth = node // 2, self._inside[node ^ 1], node.bit_length()
        if parent == 1:
            return sibling
        if (latest := self._latest.get(depth)) is None or latest[0] != node:
            latest = self._latest[depth] = node, merge_parts([self._outside(parent), sibling])
        return latest[1]
