"""Tests that coefficients are 0: each alone, and several at once."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.covariance import Sandwich
from jaxreg.errors import InputError, listing
from jaxreg.results.predictor import LinearPredictor
from jaxreg.results.tangent import parameters_of

if TYPE_CHECKING:
    from jaxreg.core.arrays import Matrix, Vector
    from jaxreg.results.fit import Fit


class JointTest(NamedTuple):
    """Wald's test that all these coefficients are 0."""

    statistic: float
    p: float
    distribution: str  # such as "F(2, 494)" or "chi2(2)"
    terms: list[str]


def critical_value(confidence: float, freedom: float) -> float:
    """How many standard errors an interval reaches to each side. With infinite freedom, t is normal."""
    from scipy.special import stdtrit

    require_confidence(confidence)
    return float(-stdtrit(freedom, (1 - confidence) / 2))


def require_confidence(confidence: float) -> None:
    if not (isinstance(confidence, float | np.floating) and 0 < confidence < 1):
        raise InputError(f"confidence is {confidence!r}; it must be between 0 and 1, such as 0.95")


def table(values: Vector, stderr: Vector | None, freedom: float, confidence: float) -> dict[str, Vector]:
    require_confidence(confidence)
    if stderr is None:
        return {"coef": values} | dict.fromkeys(("stderr", "t", "p", "ci_low", "ci_high"), values * np.nan)
    from scipy.special import stdtr

    with np.errstate(all="ignore"):
        t, reach = values / stderr, stderr * critical_value(confidence, freedom)
    return {
        "coef": values,
        "stderr": stderr,
        "t": t,
        "p": 2 * stdtr(freedom, -np.abs(t)),
        "ci_low": values - reach,
        "ci_high": values + reach,
    }


def joint_test(fit: Fit, sandwich: Sandwich, asked: str | Iterable[str]) -> JointTest:
    from scipy.special import chdtrc, fdtrc

    assert fit.stderr is not None
    names, _ = fit.coefficients()
    chosen = np.array(sorted({at for name in _names_in(asked) for at in _find(fit, name)}), int)
    terms, freedom = [names[at] for at in chosen], fit.degrees_of_freedom
    if not terms:
        raise InputError(f"a test needs the name of at least one term: {listing(names)}")

    params = parameters_of(fit.predictor)
    constraints = _constraints(fit, chosen + len(params) - len(names))
    if np.isnan(fit.stderr[chosen]).any():  # As between nested models, only the rank that is lost counts.
        constraints = sandwich.testable(constraints)
    if not (count := len(constraints)):
        raise InputError(
            f"the data do not determine {listing(terms)}: the fit would be the same without. "
            "Leave a dependent column out of the fit, or test it too"
        )

    wald = sandwich.wald(constraints, params)
    if np.isnan(wald) or (fit.clusters and count > freedom):
        evidence = f"{fit.clusters:,} clusters" if fit.clusters else "the residuals"
        if count == 1:
            raise InputError(f"{evidence} show no scatter by which to test {listing(terms)}")
        raise InputError(
            f"{evidence} do not show how all of {listing(terms)} vary together. Test fewer terms"
        )
    if np.isinf(freedom):
        return JointTest(wald, float(chdtrc(count, wald)), f"chi2({count})", terms)
    return JointTest(
        wald / count, float(fdtrc(count, freedom, wald / count)), f"F({count}, {freedom:.10g})", terms
    )


def _names_in(asked: object) -> list[str]:
    """A mapping is refused, since its values would be taken for 0."""
    names = list(asked) if isinstance(asked, Iterable) and not isinstance(asked, str | Mapping) else [asked]
    if others := [name for name in names if not isinstance(name, str)]:
        raise InputError(
            f"test takes a term's name or a list of them, and not {type(others[0]).__name__!r}. It tests "
            "that they are 0; for another hypothesis, use the fit's covariance"
        )
    return list(map(str, names))


def _find(fit: Fit, name: str) -> list[int]:
    """The coefficient of that name; else all the levels of a term, or all the numbers in part of a pytree."""
    names, _ = fit.coefficients()
    if name in names:
        return [len(names) - 1 - names[::-1].index(name)]  # A column that is called "intercept" wins.
    if isinstance(fit.predictor, LinearPredictor):
        found = [at + fit.intercept for at in fit.predictor.design.features.spanning(name)]
    else:
        found = [at for at, each in enumerate(names) if each.startswith((f"{name}[", f"{name}."))]
    if not found:
        # The likest come first, since a long list is cut short.
        names = sorted(names, key=lambda each: -SequenceMatcher(None, name, each).ratio())
        mend = "Give several as a list. " * ("," in name)
        raise InputError(f"there is no term {name!r} to test. {mend}The terms are {listing(names)}")
    return found


def _constraints(fit: Fit, positions: np.ndarray) -> Matrix:
    """Rows that give these entries of [bias, weights] from the parameters."""
    rows = 1.0 * (positions[:, None] == np.arange(len(parameters_of(fit.predictor))))
    if not isinstance(fit.predictor, LinearPredictor):
        return rows
    design, bias, weights = fit.predictor.design, rows[:, :1], rows[:, 1:]
    slopes = weights if design.centring.unmix is None else weights @ design.centring.unmix
    return np.column_stack([bias, slopes + bias * design.zero])
