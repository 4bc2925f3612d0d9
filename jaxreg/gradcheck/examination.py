"""The order of the checks on one function, and the account of what they covered."""

from dataclasses import replace

import numpy as np

from .appeal import appeal
from .as_called import check_as_called
from .autodiff import Autodiff
from .closed_form import Misshapen
from .diagnosis import diagnose, with_fault
from .forward_mode import check_forward_mode
from .inquiry import Inquiry, Witnesses
from .kinks import check_subgradient
from .layout import Layout
from .precision import type_name
from .report import GradientReport
from .verdict import judge, verdicts

_RANDOM = "the function is random: two calls with the same arguments differ; fix its draws, as with a key"
_OTHER_COTANGENT = -0.5  # scales a right gradient exactly


def examine(witnesses: Witnesses, cotangent: np.ndarray, rng: np.random.Generator) -> GradientReport:
    autodiff, layout = witnesses.autodiff, witnesses.layout
    if (obstacle := _obstacle(autodiff, layout, cotangent)) is not None:
        return obstacle
    try:
        inquiry = Inquiry(witnesses, cotangent, rng)
    except Misshapen as fault:
        segment, how = fault.args
        leaves = verdicts(layout, "inconclusive")
        leaves[segment.leaf_name] = "wrong"
        return GradientReport("wrong", "closed_form", segment.name(), f"it returns {how}", leaves=leaves)
    report = _weigh(inquiry)
    if report.verdict != "wrong" and not _is_linear(inquiry):
        # `jax.grad` starts from a cotangent of 1, which hides a rule that ignores it.
        other = _weigh(Inquiry(witnesses, _OTHER_COTANGENT * cotangent, rng))
        if other.verdict == "wrong":
            report = replace(other, hint=f"with the output scaled by {_OTHER_COTANGENT}, {other.hint}")
    if not report.ok and autodiff.is_random(tries=8):  # two draws may be the same by chance
        return _inconclusive(layout, _RANDOM)
    return replace(report, coverage=_coverage(inquiry, report))


def _obstacle(autodiff: Autodiff, layout: Layout, cotangent: np.ndarray) -> GradientReport | None:
    """What leaves no gradient to check."""
    if autodiff.is_random(tries=1):
        return _inconclusive(layout, _RANDOM)
    values = autodiff.value(autodiff.point)
    if not np.isfinite(values).all():
        index = int(np.argmin(np.isfinite(values)))
        what = "NaN" if np.isnan(values[index]) else "infinite"
        hint = f"the function is {what} at these parameters, so it has no gradient"
        diagnosis = diagnose(autodiff, cotangent)
        report = GradientReport("wrong", hint=hint, leaves=verdicts(layout, "wrong"))
        return with_fault(report, diagnosis.non_finite_value(index) if diagnosis else None, autodiff)
    if not autodiff.modes:
        reasons = "; ".join(f"{mode} mode raises {reason}" for mode, reason in autodiff.failures.items())
        return _inconclusive(layout, f"JAX can differentiate the function in neither mode: {reasons}")
    return None


def _weigh(inquiry: Inquiry) -> GradientReport:
    fault = appeal(inquiry)
    report = judge(inquiry.evidence)
    if report.culprit in ("autodiff", "both"):
        return with_fault(report, fault, inquiry.autodiff)
    for cross_check in (check_subgradient, check_as_called, check_forward_mode):
        if report.verdict != "wrong":
            report = cross_check(inquiry, report)
    return report


def _is_linear(inquiry: Inquiry) -> bool:
    scaled = inquiry.autodiff.gradient(inquiry.point, _OTHER_COTANGENT * inquiry.cotangent)
    gap = np.abs(scaled / _OTHER_COTANGENT - inquiry.evidence.autodiff)
    return not (gap > inquiry.evidence.allowance.between).any()


def _inconclusive(layout: Layout, hint: str) -> GradientReport:
    return GradientReport("inconclusive", hint=hint, leaves=verdicts(layout, "inconclusive"))


def _coverage(inquiry: Inquiry, report: GradientReport) -> str:
    measurements, evidence = inquiry.measurements, inquiry.evidence
    size, left_alone = measurements.layout.size, len(measurements.layout.left_alone)
    parts = [f"Finite differences on {len(measurements.slopes):,} of {size:,} coordinates"]
    if len(measurements.slopes) < size:
        parts.append(f"random directions through the rest: {measurements.directions}")
    if len(inquiry.cotangent) > 1:
        parts.append(f"{len(inquiry.cotangent):,} outputs under a random cotangent")
    if evidence.closed is not None:
        parts.append(f"closed form against autodiff on all {size:,}")
    if evidence.plain is not None:
        parts.append("autodiff against itself without custom rules and stop_gradient")
    if failure := inquiry.autodiff.failures.get("plain"):
        parts.append(f"not against itself without custom rules and stop_gradient, which raises {failure}")
    if left_alone:
        parts.append(f"non-float leaves left alone: {left_alone}")
    if (allowance := evidence.allowance).cause:
        parts.append(f"{allowance.cause} limit the comparison to about {allowance.resolution:.0e}")
    if refusal := inquiry.autodiff.domain.refusal:
        parts.append(f"{refusal} at some nearby points was taken for the edge of the domain")
    if inquiry.as_called and report.verdict != "wrong" and inquiry.gradient_as_called is not None:
        parts.append(f"autodiff also as called, in {type_name(inquiry.as_called.eps)}")
    return f"{'; '.join(parts)}.\n{_modes(inquiry.autodiff)}."


def _modes(autodiff: Autodiff) -> str:
    users = {"reverse": "jax.grad", "forward": "jax.jvp"}
    missing = [f" only; {users[m]} raises {autodiff.failures[m]}" for m in users if m not in autodiff.modes]
    return f"Modes: {' and '.join(autodiff.modes)}{''.join(missing)}"
