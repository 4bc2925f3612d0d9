"""Plots of a Fit or a Sweep. Each takes a result and an optional `ax`, and returns what it drew on."""

from jaxreg.plots.descent import contours
from jaxreg.plots.features import feature_scatter, scaling
from jaxreg.plots.panels import overview
from jaxreg.plots.predictions import fitted_curve, fitted_curves, residuals
from jaxreg.plots.trials import cost_against, cost_against_rate, heat_map, learning_curves

__all__ = [
    "contours",
    "cost_against",
    "cost_against_rate",
    "feature_scatter",
    "fitted_curve",
    "fitted_curves",
    "heat_map",
    "learning_curves",
    "overview",
    "residuals",
    "scaling",
]
