"""Name the shape of an error."""

import numpy as np

from .layout import Layout


def describe(
    layout: Layout, point: np.ndarray, index: int, found: np.ndarray, truth: np.ndarray, margin: np.ndarray
) -> str:
    """`truth` is NaN where it is unknown, and is good to ± `margin` elsewhere."""
    segment = layout.segment_of(index)
    if not np.isfinite(found[index]):
        return f"{'NaN' if np.isnan(found[index]) else 'infinite'} at {layout.locate(index)}"
    known = np.isfinite(truth) & np.isfinite(found)

    def explained_by(model: np.ndarray, span: slice, looseness: float = 1.0) -> bool:
        close = np.abs(found[span] - model) <= looseness * margin[span] + 1e-6 * np.abs(model - truth[span])
        return bool((close | ~known[span] | np.isnan(model)).all())

    if not found[segment.span].any():
        return f"{segment.name()} is left at zero, though the function depends on it"
    square = len(segment.shape) == 2 and segment.shape[0] == segment.shape[1]
    if square and np.isfinite(truth[segment.span]).all():
        transposed = truth[segment.span].reshape(segment.shape).T.ravel()
        if explained_by(transposed, segment.span, 10):
            return f"{segment.name()} is transposed"
    factor, excess = found[index] / truth[index], found[index] - truth[index]
    scaled = abs(truth[index]) > margin[index] and not 0 < abs(found[index]) <= margin[index]
    # Any error in one number is "a factor", so a pattern needs several numbers that are off.
    off = known & (np.abs(found - truth) > margin)
    scopes = [("the gradient", slice(None)), (segment.name(), segment.span)]
    scopes = [(name, span) for name, span in scopes if off[span].sum() > 1]
    is_gross = abs(abs(factor) - 1) + (factor < 0) > 0.2
    alone = [(layout.locate(index), slice(index, index + 1))] if is_gross else []
    for name, span in scopes or alone:
        if scaled and explained_by(factor * truth[span], span, 10 * max(1, abs(factor))):
            return f"{name} {_name_factor(factor, margin[index] / abs(truth[index]))}"
    rate = excess / point[index]
    for name, span in scopes:
        if np.isfinite(rate) and explained_by(truth[span] + rate * point[span], span, 10):
            return f"{name} is off by {rate:.4g} times the parameters, as if a penalty were missing or extra"
    share = f" ({100 * excess / truth[index]:+.3g}%)" if abs(truth[index]) > margin[index] else ""
    return f"{layout.locate(index)} is off by {excess:.4g}{share}"


def _name_factor(factor: float, spread: float) -> str:
    def near(candidate: float) -> bool:
        return abs(factor - candidate) <= abs(factor) * min(spread + 1e-12, 1e-3)

    if factor == 0:
        return "is left at zero"
    if near(-1):
        return "has the wrong sign"
    text = f"is {factor:.{int(np.clip(-np.log10(spread + 1e-9) + 1, 3, 9))}g} times the true value"
    if abs(round(factor)) > 1 and near(round(factor)):
        return f"is too large by a factor of {round(factor)}"
    if abs(round(1 / factor)) > 1 and near(1 / round(1 / factor)):
        return f"is too small by a factor of {round(1 / factor)}"
    if 0.5 < factor < 2 and factor != 1:
        m = round(max(factor, 1) / abs(factor - 1))
        if m > 1 and spread * m < 0.1 and near(m / (m - 1) if factor > 1 else (m - 1) / m):
            ratio = "m/(m − 1)" if factor > 1 else "(m − 1)/m"
            return f"{text}, which is {ratio} for m {'=' if spread * m**2 < 1 else '≈'} {m}"
    return text
