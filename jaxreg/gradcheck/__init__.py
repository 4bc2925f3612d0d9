"""Check a gradient against finite differences and a closed form. Needs JAX and NumPy only."""

from .check import assert_gradient, check_gradient
from .report import GradientReport

__all__ = ["GradientReport", "assert_gradient", "check_gradient"]
