"""What XLA is asked for beyond its defaults, one program at a time. The user's own programs are untouched."""

import jax

from jaxreg.core.compiled import XlaOptions

# XLA refuses an option that it does not know, and promises to keep none.
_NEWEST_TRIED = (0, 12)

# A processor with narrower vectors ignores it.
_WIDEST_VECTORS = ("xla_cpu_prefer_vector_width", 512)
# That library's kernels are the faster for two matrices, and XLA's own for a matrix and a vector.
_NO_YNNPACK = ("xla_cpu_experimental_ynn_fusion_type", "")


def loop_options(*, multiplies_by_vectors: bool) -> XlaOptions:
    if jax.default_backend() != "cpu" or jax.__version_info__[:2] > _NEWEST_TRIED:
        return ()
    return (_WIDEST_VECTORS, _NO_YNNPACK) if multiplies_by_vectors else (_WIDEST_VECTORS,)
