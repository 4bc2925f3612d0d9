"""Along a random tangent, `jax.jvp` must give the slope that the gradient does."""

from dataclasses import replace

import numpy as np

from .derivatives import slope
from .diagnosis import diagnose, with_fault
from .inquiry import Inquiry
from .report import GradientReport
from .verdict import overturn


def check_forward_mode(inquiry: Inquiry, report: GradientReport) -> GradientReport:
    forward, measurements, found = inquiry.autodiff.forward, inquiry.measurements, inquiry.evidence.autodiff
    if forward is None or not np.isfinite(found).all():
        return report
    layout, size = measurements.layout, np.abs(inquiry.point)
    tangent = measurements.random(np.where(size > 0, size, np.minimum(measurements.scale, 1.0)))
    margin = (10 * inquiry.evidence.allowance.between + 1e-6 * np.abs(found)) @ np.abs(tangent)
    inputs = inquiry.point, inquiry.cotangent, tangent

    def is_wrong(claim: np.ndarray, along: np.ndarray = tangent) -> bool:
        return not abs(claim - found @ along) <= margin

    def is_wrong_within(span: slice) -> bool:
        along = np.zeros(layout.size)
        along[span] = tangent[span]
        return is_wrong(forward(inquiry.point, inquiry.cotangent, along), along)

    if not is_wrong(claim := forward(*inputs)):
        return report
    seen = measurements.line(slice(None), tangent, 1.0).measure(float(found @ tangent))
    if np.isfinite(claim) and seen.distance(float(claim)) <= seen.doubt + margin:
        return report
    leaves = [segment for segment in layout.segments if segment.size]
    leaves = [segment for segment in leaves if is_wrong_within(segment.span)] or leaves
    given = "NaN" if np.isnan(claim) else f"{claim:.6g}"
    hint = f"forward mode gives {given} along a random direction whose slope is {found @ tangent:.6g}"
    wrong = overturn(report, layout, [segment.span.start for segment in leaves], hint)
    fault = None
    if diagnosis := diagnose(inquiry.autodiff, inquiry.cotangent):
        fault = None if np.isfinite(claim) else diagnosis.non_finite_derivative(forward, inputs, 0)
        fault = fault or diagnosis.by_elimination(slope, inputs, is_wrong)
    return with_fault(replace(wrong, location=leaves[0].leaf_name), fault, inquiry.autodiff)
