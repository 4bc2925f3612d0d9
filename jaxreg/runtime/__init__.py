"""The only holder of side effects: float64, threads, hosts, progress and Ctrl-C."""

from jaxreg.runtime.precision import float64
from jaxreg.runtime.runtime import Runtime, running

__all__ = ["Runtime", "float64", "running"]
