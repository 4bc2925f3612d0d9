"""Faults that no single coordinate of the float64 gradient shows. Each check amends a report."""

from dataclasses import replace

import numpy as np

from .autodiff import slope
from .diagnosis import diagnose, rule_fault, with_fault
from .evidence import CULPRITS
from .inquiry import Inquiry
from .kinks import Kink
from .precision import type_name
from .report import GradientReport
from .verdict import pick_rows, row, verdicts


def check_subgradient(inquiry: Inquiry, report: GradientReport) -> GradientReport:
    evidence, measurements = inquiry.evidence, inquiry.measurements
    layout, kinks = measurements.layout, evidence.having("kink")
    if not kinks:
        return report
    indices = np.array(kinks)
    if len(measurements.slopes) < layout.size:  # more coordinates may share the kink than were measured
        in_leaves = layout.leafwise_max(1.0 * np.isin(np.arange(layout.size), kinks)) > 0
        indices = np.flatnonzero(in_leaves & np.isin(np.abs(inquiry.point), np.abs(inquiry.point[kinks])))
    if len(indices) < 2:
        return report
    kink, slack = Kink(measurements, inquiry.gradient, indices), evidence.allowance.between
    of_autodiff = of_closed = kink.misfit(evidence.autodiff, slack, is_selection=True)
    if evidence.closed is None:
        of_closed = None
    elif (np.abs(evidence.closed - evidence.autodiff) > slack).any():
        of_closed = kink.misfit(evidence.closed, slack, is_selection=False)
    if not (misfit := of_autodiff or of_closed):
        return report
    weighty = misfit.indices[np.abs(misfit.direction) > 0.01].tolist()
    span = f"{misfit.low:.6g}" + (f" to {misfit.high:.6g}" if misfit.high > misfit.low else "")
    hint = (
        f"the function has a kink, and this is not a valid subgradient: along a direction through"
        f" {len(weighty):,} coordinates it gives a slope of {misfit.claim:.6g}, and the function has {span}"
    )
    culprit = CULPRITS[of_autodiff is not None, of_closed is not None]
    rows = tuple(
        row(evidence, i, culprit)
        for i in pick_rows(layout, [i for i in weighty if i in measurements.slopes], [])
    )
    wrong = replace(_wrong(inquiry, report, weighty, hint), culprit=culprit, rows=rows)
    if of_autodiff is None:
        return wrong
    direction = np.zeros(layout.size)
    direction[misfit.indices] = misfit.direction
    diagnosis, error = diagnose(inquiry.autodiff, inquiry.cotangent), misfit.low - misfit.claim
    rule = diagnosis and diagnosis.bad_rule(error, direction, [abs(misfit.step)])
    fault = (
        rule_fault(rule)
        if rule
        else diagnosis and diagnosis.bad_primitive(error, direction, [abs(misfit.step)])
    )
    return with_fault(wrong, fault, inquiry.autodiff)


def check_forward_mode(inquiry: Inquiry, report: GradientReport) -> GradientReport:
    """Along a random tangent, `jax.jvp` must give the slope that the gradient does."""
    forward, measurements, found = inquiry.autodiff.forward, inquiry.measurements, inquiry.evidence.autodiff
    if forward is None or not np.isfinite(found).all():
        return report
    layout, size = measurements.layout, np.abs(inquiry.point)
    tangent = measurements.random(np.where(size > 0, size, np.minimum(measurements.scale, 1.0)))
    margin = (10 * inquiry.evidence.allowance.between + 1e-6 * np.abs(found)) @ np.abs(tangent)
    inputs = inquiry.point, inquiry.cotangent, tangent

    def is_wrong(claim: np.ndarray, along: np.ndarray = tangent) -> bool:
        return not abs(claim - found @ along) <= margin

    if not is_wrong(claim := forward(*inputs)):
        return report
    seen = measurements.line(slice(None), tangent, 1.0).measure(float(found @ tangent))
    if np.isfinite(claim) and seen.distance(float(claim)) <= seen.doubt + margin:
        return report
    starts = []
    for segment in layout.segments:
        along = np.zeros(layout.size)
        along[segment.span] = tangent[segment.span]
        starts += [segment.span.start] * bool(segment.size and is_wrong(forward(*inputs[:2], along), along))
    hint = (
        f"forward mode gives {'NaN' if np.isnan(claim) else f'{claim:.6g}'} along a random direction"
        f" whose slope is {found @ tangent:.6g}"
    )
    wrong = _wrong(inquiry, report, starts or [0], hint)
    wrong = replace(wrong, location=layout.segment_of((starts or [0])[0]).leaf_name, rows=())
    fault = None
    if diagnosis := diagnose(inquiry.autodiff, inquiry.cotangent):
        fault = None if np.isfinite(claim) else diagnosis.non_finite_derivative(forward, inputs, 0)
        fault = fault or diagnosis.by_elimination(slope, inputs, is_wrong)
    return with_fault(wrong, fault, inquiry.autodiff)


def check_as_called(inquiry: Inquiry, report: GradientReport) -> GradientReport:
    """At the user's precision the gradient must be finite, and keep the digits that the function keeps."""
    if (as_called := inquiry.as_called) is None:
        return report
    measurements, layout, inputs = (
        inquiry.measurements,
        inquiry.measurements.layout,
        (inquiry.point, inquiry.cotangent),
    )
    found, diagnosis = as_called.gradient(*inputs), diagnose(as_called, inquiry.cotangent)
    broken = np.flatnonzero(np.isfinite(inquiry.evidence.autodiff) & ~np.isfinite(found))
    if len(broken):
        # One coordinate of each leaf will do for the table.
        starts = [segment.span.start for segment in layout.segments]
        wrong = np.unique(broken[np.minimum(np.searchsorted(broken, starts), len(broken) - 1)]).tolist()
        what = "NaN" if np.isnan(found[wrong[0]]) else "infinite"
        fault = diagnosis and diagnosis.non_finite_derivative(as_called.gradient, inputs, wrong[0])
    else:
        index, error = _lost_digits(inquiry, found)
        fault = diagnosis.loss_of_digits(index, error) if diagnosis and error else None
        if fault is None:
            return report
        wrong, what = [index], f"{found[index]:.3g} for {found[index] - error:.3g}"
    for index in wrong:
        measurements.measure(index)
    rows = tuple(row(inquiry.evidence, i, "autodiff")._replace(autodiff=float(found[i])) for i in wrong)
    hint = f"in {type_name(as_called.eps)}, as your program runs, autodiff is {what} at {layout.locate(wrong[0])}"
    return with_fault(replace(_wrong(inquiry, report, wrong, hint), rows=rows), fault, as_called)


def _lost_digits(inquiry: Inquiry, found: np.ndarray) -> tuple[int, float]:
    """The worst coordinate, and its error if it has no right digit and the function's own rounding is far less."""
    as_called, measurements = inquiry.as_called, inquiry.measurements
    assert as_called
    error = np.nan_to_num(found - inquiry.evidence.autodiff, posinf=0, neginf=0)
    error[np.abs(error) <= 0.5 * np.abs(inquiry.evidence.autodiff)] = 0
    index = int(np.argmax(np.abs(error)))
    if not error[index]:
        return index, 0.0
    reach = max(abs(inquiry.point[index]), min(measurements.measure(index).scale, 1.0))
    rounding = as_called.eps * measurements.height
    for share in (0, 0.3, -0.3, 0.01, -0.01):
        if abs(error[index]) * reach <= 100 * rounding:
            break
        point = inquiry.point.copy()
        point[index] += share * reach
        coarse, fine = (measurements.probe(each.value, point) for each in (as_called, inquiry.autodiff))
        rounding = np.fmax(
            rounding,
            np.abs(inquiry.cotangent)
            @ (np.abs(coarse - fine) + as_called.eps * np.abs(fine) * np.ones(len(inquiry.cotangent))),
        )
    return index, float(error[index]) if abs(error[index]) * reach > 100 * rounding else 0.0


def _wrong(inquiry: Inquiry, report: GradientReport, indices: list[int], hint: str) -> GradientReport:
    layout = inquiry.measurements.layout
    leaves = report.leaves | verdicts(layout, "wrong", indices)
    return GradientReport(
        "wrong", "autodiff", layout.locate(indices[0]), hint, rows=report.rows, leaves=leaves
    )
