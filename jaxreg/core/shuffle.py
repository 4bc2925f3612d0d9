"""A random order of the rows for each epoch, of which any part can be had without the rest.

It is the swap-or-not shuffle of Hoang, Morris and Rogaway (2012). Since it keeps no state, a run that
resumes, or runs on another device, meets the same minibatches.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Int

# Two rows keep their distance only if they choose alike in every round.
_ROUNDS = 12


def shuffled(places: Int[Array, " some"], count: int, seed: Array | int, epoch: Array | int) -> jax.Array:
    """The rows at these places, in a permutation of `count` rows."""
    stream = _mixed(_mixed(jnp.uint64(seed)) + jnp.uint64(epoch))
    keys = _mixed(stream + jnp.arange(_ROUNDS, dtype="uint64"))
    pivots = (keys % count).astype(int)
    rows = jnp.asarray(places)
    for turn in range(_ROUNDS):
        partners = jnp.where(rows <= pivots[turn], pivots[turn] - rows, pivots[turn] - rows + count)
        # A row and its partner see the same coin, so either both move or neither does.
        coins = _mixed(keys[turn] + jnp.maximum(rows, partners).astype("uint64")) >> 63
        rows = jnp.where(coins == 1, partners, rows)
    return rows


def _mixed(bits: jax.Array) -> jax.Array:
    """The output function of SplitMix64."""
    bits += jnp.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> 30)) * jnp.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * jnp.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)
