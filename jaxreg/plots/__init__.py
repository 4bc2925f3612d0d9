"""Plots of a Fit or a Sweep. Each takes a result and an optional `ax`, and returns what it drew on."""

from jaxreg.plots.curves import held_out_curves, learning_curves
from jaxreg.plots.descent import contours
from jaxreg.plots.features import feature_scatter, scaling
from jaxreg.plots.panels import curve_panels, overview
from jaxreg.plots.predictions import fitted_curve, fitted_curves, residuals
from jaxreg.plots.scores import cost_against, cost_against_rate, heat_map
from jaxreg.plots.weights import weight_path

__all__ = [
    "contours",
    "cost_against",
    "cost_against_rate",
    "curve_panels",
    "feature_scatter",
    "fitted_curve",
    "fitted_curves",
    "heat_map",
    "held_out_curves",
    "learning_curves",
    "overview",
    "residuals",
    "scaling",
    "weight_path",
]
