"""The array types of the package, with their shapes.

jaxtyping takes 0.1 s to import, so only a type checker sees it: import these names under TYPE_CHECKING.
"""

from typing import TypeAlias

import jax
import numpy as np
from jaxtyping import Bool as Bool
from jaxtyping import Float as Float
from jaxtyping import Int as Int
from jaxtyping import PyTree as PyTree

# Code that takes either is written over the array API: it runs on the host, or under JAX's transformations.
Array: TypeAlias = jax.Array | np.ndarray
Scalar: TypeAlias = Float[Array, ""] | float

# On the host.
Vector: TypeAlias = Float[np.ndarray, " length"]
Matrix: TypeAlias = Float[np.ndarray, "rows columns"]
Mask: TypeAlias = Bool[np.ndarray, " length"]
Indices: TypeAlias = Int[np.ndarray, " length"]
