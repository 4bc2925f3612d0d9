"""Pure functions, for your own jit, vmap and grad. They compute in the precision of their arguments."""

from jaxreg.core.descent import descend
from jaxreg.core.model import cost, gradient, predict, squared_loss
from jaxreg.core.summary import curvature, normal_equation, summarise, summary_cost

__all__ = [
    "cost",
    "curvature",
    "descend",
    "gradient",
    "normal_equation",
    "predict",
    "squared_loss",
    "summarise",
    "summary_cost",
]
