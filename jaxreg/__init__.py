"""Linear and polynomial regression on JAX."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxreg import core as core
    from jaxreg import losses as losses
    from jaxreg import plots as plots
    from jaxreg import sklearn as sklearn
    from jaxreg.api import fit as fit
    from jaxreg.api import solve as solve
    from jaxreg.api import sweep as sweep
    from jaxreg.errors import FitWarning as FitWarning
    from jaxreg.errors import InputError as InputError
    from jaxreg.gradcheck import GradientReport as GradientReport
    from jaxreg.gradcheck import assert_gradient as assert_gradient
    from jaxreg.gradcheck import check_gradient as check_gradient
    from jaxreg.results import Fit as Fit
    from jaxreg.results import Sweep as Sweep
    from jaxreg.results import load as load
    from jaxreg.results import load_sweep as load_sweep
    from jaxreg.scaler import Scaler as Scaler
    from jaxreg.scaler import fit_scaler as fit_scaler

# Names load on first use, so that `jaxreg --help` does not wait for JAX.
_EXPORTS = {
    "errors": ("FitWarning", "InputError"),
    "api": ("fit", "solve", "sweep"),
    "gradcheck": ("GradientReport", "assert_gradient", "check_gradient"),
    "results": ("Fit", "Sweep", "load", "load_sweep"),
    "scaler": ("Scaler", "fit_scaler"),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
_MODULES = ("core", "losses", "plots", "sklearn")
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"jaxreg.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxreg' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"jaxreg.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
