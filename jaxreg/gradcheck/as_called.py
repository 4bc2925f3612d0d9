"""Judge the gradient as the user's program computes it: finite, and no coarser than its function."""

from dataclasses import replace

import numpy as np

from .autodiff import Autodiff
from .diagnosis import diagnose, with_fault
from .inquiry import Inquiry
from .precision import type_name
from .report import GradientReport
from .verdict import overturn, row

_MARGIN = 100  # times rounding


def check_as_called(inquiry: Inquiry, report: GradientReport) -> GradientReport:
    as_called, found, exact = inquiry.as_called, inquiry.gradient_as_called, inquiry.evidence.autodiff
    if as_called is None or found is None:
        return report
    layout, inputs = inquiry.measurements.layout, (inquiry.point, inquiry.cotangent)
    diagnosis = diagnose(as_called, inquiry.cotangent)
    if wrong := layout.first_in_each_leaf(np.isfinite(exact) & ~np.isfinite(found)):
        what = "NaN" if np.isnan(found[wrong[0]]) else "infinite"
        fault = diagnosis.non_finite_derivative(as_called.gradient, inputs, wrong[0]) if diagnosis else None
    else:
        errors = np.where(np.abs(found - exact) > np.abs(exact) / 2, found - exact, 0)  # no digit is right
        index = int(np.argmax(np.abs(errors)))
        if not diagnosis or any(excuse(inquiry, as_called, index, errors[index]) for excuse in _EXCUSES):
            return report
        if (fault := diagnosis.loss_of_digits(index, errors[index])) is None:
            return report  # no operation rounds that badly, so it is the rounding of the inputs
        wrong, what = [index], f"{found[index]:.3g} for {exact[index]:.3g}"
    for index in wrong:
        inquiry.measurements.measure(index)
    rows = tuple(row(inquiry.evidence, i, "autodiff")._replace(autodiff=float(found[i])) for i in wrong)
    place = layout.locate(wrong[0])
    hint = f"in {type_name(as_called.eps)}, as your program runs, autodiff is {what} at {place}"
    return with_fault(replace(overturn(report, layout, wrong, hint), rows=rows), fault, as_called)


def _is_invisible(inquiry: Inquiry, as_called: Autodiff, index: int, error: float) -> bool:
    """Even over a long way, the error amounts to less than the last digits of the function's value."""
    return bool(abs(error) * _reach(inquiry, index) <= _MARGIN * as_called.eps * inquiry.measurements.height)


def _is_nearby_gradient(inquiry: Inquiry, as_called: Autodiff, index: int, error: float) -> bool:
    """The true gradient moves as much within the point's last digits, as at an optimum or beside a kink."""
    measurements, exact = inquiry.measurements, inquiry.evidence.autodiff[index]
    nudges = [measurements.random(min(_MARGIN * as_called.eps, 0.1) * measurements.scale) for _ in range(2)]
    points = (inquiry.point + sign * nudge for nudge in nudges for sign in (1, -1))
    nearby = (measurements.probe(lambda x: inquiry.gradient(x)[index], point) for point in points)
    return any(abs(slope - exact) > abs(error) / 4 for slope in nearby)


def _is_like_the_function(inquiry: Inquiry, as_called: Autodiff, index: int, error: float) -> bool:
    """The function's own values nearby are rounded as badly."""
    measurements, weights = inquiry.measurements, np.abs(inquiry.cotangent)
    reach = min(_reach(inquiry, index), measurements.measure(index).scale)
    for share in (0, 0.3, -0.3, 0.01, -0.01):
        point = inquiry.point.copy()
        point[index] += share * reach
        coarse, fine = (measurements.probe(each.value, point) for each in (as_called, inquiry.autodiff))
        rounding = np.sum(weights * (np.abs(coarse - fine) + as_called.eps * np.abs(fine)))
        if abs(error) * reach <= _MARGIN * rounding:
            return True
    return False


def _reach(inquiry: Inquiry, index: int) -> float:
    return max(abs(float(inquiry.point[index])), 1.0)


_EXCUSES = _is_invisible, _is_nearby_gradient, _is_like_the_function  # the cheapest first
