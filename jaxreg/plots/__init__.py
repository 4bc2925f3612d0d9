"""Plots of a Fit or a Sweep. Each takes a result and an optional `ax`, and returns what it drew on."""

from jaxreg.plots.data import fitted_curve, residuals, scaling
from jaxreg.plots.descent import contours
from jaxreg.plots.panels import overview
from jaxreg.plots.trials import cost_against, cost_against_rate, heat_map, learning_curves

__all__ = [
    "contours",
    "cost_against",
    "cost_against_rate",
    "fitted_curve",
    "heat_map",
    "learning_curves",
    "overview",
    "residuals",
    "scaling",
]
