"""Pure functions, for your own jit, vmap and grad. They compute in the precision of their arguments."""

from jaxreg.core.descend import descend
from jaxreg.core.losses.squared import squared_loss
from jaxreg.core.model import cost, gradient, predict
from jaxreg.core.normal_equation import curvature, normal_equation, summary_cost
from jaxreg.core.summary import Summary, merge, summarise

__all__ = [
    "Summary",
    "cost",
    "curvature",
    "descend",
    "gradient",
    "merge",
    "normal_equation",
    "predict",
    "squared_loss",
    "summarise",
    "summary_cost",
]
