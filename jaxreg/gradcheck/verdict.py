"""Weigh the three witnesses against each other and write the report."""

from dataclasses import replace

import numpy as np

from .hints import describe
from .layout import Layout
from .report import Culprit, GradientReport, Row
from .survey import Survey

_SHOWN = 6
_CULPRITS: dict[tuple[bool, bool], Culprit] = {
    (True, False): "autodiff",
    (False, True): "closed_form",
    (True, True): "both",
}


def disagreement(a: np.ndarray, b: np.ndarray, slack: np.ndarray) -> np.ndarray:
    """0 where two gradients agree, else their relative difference: at most 1, or 2 for a NaN."""
    severity, apart = np.zeros(len(a)), (a != b) & ~(np.abs(a - b) <= slack)
    a, b = a[apart], b[apart]
    severity[apart] = np.nan_to_num(np.abs(a - b) / (np.abs(a) + np.abs(b)), nan=2.0)
    return severity


def judge(layout: Layout, survey: Survey, closed: np.ndarray | None, slack: np.ndarray) -> GradientReport:
    autodiff = survey.autodiff
    status = {index: _status(survey, index, closed, slack[index]) for index in sorted(survey.slopes)}

    def having(*labels: str) -> list[int]:
        return [index for index, label in status.items() if label in labels]

    wrong, unknown, kinks = having(*_CULPRITS.values()), having("unresolved", "jump"), having("kink")
    report = GradientReport("ok")
    if wrong:
        culprit = _CULPRITS[bool(having("autodiff", "both")), bool(having("closed_form", "both"))]
        found = closed if culprit == "closed_form" and closed is not None else autodiff
        truth, margin = _best_knowledge(survey, closed, culprit, slack)
        wrong = having("autodiff", "both") or wrong
        severity = disagreement(found[wrong], truth[wrong], np.zeros(len(wrong)))
        wrong = [wrong[rank] for rank in np.argsort(-severity.astype(np.float16), kind="stable")]
        hint = describe(layout, wrong[0], found, truth, margin)
        if wrong[0] in survey.slopes and survey.slopes[wrong[0]].kink:
            hint += "; the function has a kink there, and this is not a valid subgradient"
        report = GradientReport("wrong", culprit, layout.locate(wrong[0]), hint)
    elif having("jump"):
        report = GradientReport(
            "inconclusive", None, layout.locate(having("jump")[0]), "the function jumps here"
        )
    elif survey.unsettled or unknown:
        place = layout.locate(unknown[0]) if unknown else survey.unsettled[0].name()
        hint = "the function is too noisy, too steep or too large beside its changes to show a slope"
        report = GradientReport("inconclusive", None, place, hint)
        # Two witnesses that agree carry a few faint coordinates, if the third confirms the others.
        seen = any(survey.slopes[index].step for index in having("ok", "kink"))
        faint = all(
            survey.slopes[i].distance(autodiff[i]) < survey.slopes[i].error + slack[i] for i in unknown
        )
        if closed is not None and seen and faint and not survey.unsettled:
            report = replace(
                report, verdict="ok", location=None, hint=f"only autodiff vouches for {place}: {hint}"
            )
    if kinks and report.ok:
        note = f"kink at {layout.locate(kinks[0])}: the gradient is a valid subgradient there"
        report = replace(report, hint="; ".join(filter(None, [note, report.hint])))
    rows = []
    for index in list(dict.fromkeys([*wrong, *unknown, *kinks, *status]))[:_SHOWN]:
        slope, given = survey.slopes[index], None if closed is None else float(closed[index])
        middle, error = (slope.low + slope.high) / 2, (slope.high - slope.low) / 2 + slope.error
        label = (
            f"{status[index].replace('_', ' ')} wrong"
            if status[index] in _CULPRITS.values()
            else status[index]
        )
        rows.append(Row(layout.locate(index), float(autodiff[index]), given, middle, error, label))
    return replace(report, rows=tuple(rows))


def _status(survey: Survey, index: int, closed: np.ndarray | None, slack: float) -> str:
    slope, autodiff = survey.slopes[index], survey.autodiff[index]

    def refuted(claim: float, bar: float) -> bool:
        return bool(np.isnan(claim) or slope.distance(claim) > bar + slack)

    autodiff_wrong = refuted(autodiff, slope.doubt)
    closed_wrong = closed is not None and refuted(closed[index], slope.doubt)
    disputed = closed is not None and not abs(autodiff - closed[index]) <= slack
    if closed is not None and disputed and not (autodiff_wrong or closed_wrong or slope.kink or slope.jumps):
        # One of the two must be wrong. Autodiff is presumed right unless differences say otherwise.
        autodiff_wrong = refuted(autodiff, slope.error) and not refuted(closed[index], slope.error)
        closed_wrong = not autodiff_wrong and bool(np.isfinite(autodiff))
    if autodiff_wrong or closed_wrong:
        both = closed is not None and not disputed
        return _CULPRITS[autodiff_wrong or both, closed_wrong or both]
    if slope.jumps:
        return "jump"
    if not slope.resolved or refuted(autodiff, slope.error):
        return "unresolved"
    return "kink" if slope.high - slope.low > slack else "ok"


def _best_knowledge(
    survey: Survey, closed: np.ndarray | None, culprit: Culprit, slack: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The true gradient as far as it is known, and its margin."""
    if closed is not None and culprit != "both":
        return survey.autodiff if culprit == "closed_form" else closed, slack
    truth, margin = np.full_like(slack, np.nan), slack.copy()
    for index, slope in survey.slopes.items():
        truth[index] = np.clip(np.nan_to_num(survey.autodiff[index]), slope.low, slope.high)
        margin[index] += slope.error
    return truth, margin
