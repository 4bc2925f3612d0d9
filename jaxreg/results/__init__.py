"""What `fit`, `solve` and `sweep` return."""

from jaxreg.results.fit import Fit, load
from jaxreg.results.sweep import Sweep, load_sweep

__all__ = ["Fit", "Sweep", "load", "load_sweep"]
