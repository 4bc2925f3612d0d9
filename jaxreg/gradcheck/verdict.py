"""Sum up the evidence on each coordinate in a report."""

from dataclasses import replace
from itertools import chain, zip_longest

import numpy as np

from .evidence import CULPRITS, Evidence, Status, disagreement
from .hints import describe
from .layout import Layout
from .report import Culprit, GradientReport, Row, Verdict

_SHOWN = 6
_FAINT = "the function is too noisy, too steep or too large beside its changes to show a slope"
_DOUBTS: dict[Status, str] = {
    "jump": "the function jumps here",
    "approximate": "{gap}, which {cause} could explain",
    "disputed": "closed form and autodiff differ, but too little for differences to say which is right",
    "unresolved": _FAINT,
}


def judge(evidence: Evidence) -> GradientReport:
    layout = evidence.measurements.layout
    status = _statuses(evidence)
    wrong = worst_first(evidence)
    doubted = [index for doubt in _DOUBTS for index in status if status[index] == doubt]
    kinks = [index for index in status if status[index] == "kink"]
    unsettled = _unsettled_leaves(evidence)
    if wrong:
        report = _convict(evidence, wrong[0])
    elif doubted:
        report = _doubt(evidence, doubted[0], status[doubted[0]])
    elif unsettled:
        report = GradientReport("inconclusive", None, layout.segment_of(unsettled[0]).name(), _FAINT)
    else:
        faint = [index for index in status if status[index] == "faint" and not _is_zero(evidence, index)]
        notes = [f"kink at {layout.locate(i)}: the gradient is a valid subgradient there" for i in kinks[:1]]
        notes += [f"only autodiff vouches for {layout.locate(i)}: {_FAINT}" for i in faint[:1]]
        report = GradientReport("ok", hint="; ".join(notes))
    leaves = verdicts(layout, "ok") | verdicts(layout, "inconclusive", [*doubted, *unsettled])
    leaves |= verdicts(layout, "wrong", wrong)
    shown = pick_rows(layout, wrong, [*doubted, *kinks, *status])
    return replace(report, rows=tuple(row(evidence, i, status[i]) for i in shown), leaves=leaves)


def overturn(report: GradientReport, layout: Layout, indices: list[int], hint: str) -> GradientReport:
    """A later check finds autodiff wrong at these coordinates."""
    leaves = report.leaves | verdicts(layout, "wrong", indices)
    return GradientReport("wrong", "autodiff", layout.locate(indices[0]), hint, leaves=leaves)


def worst_first(evidence: Evidence) -> list[int]:
    """The wrong coordinates, with those of autodiff before those of the closed form."""

    def severity(index: int) -> tuple[bool, float]:
        if evidence.closed is not None and evidence.status(index) == "closed_form":
            return False, _relative_gap(evidence.closed[index], evidence.autodiff[index])
        return True, _relative_gap(evidence.autodiff[index], evidence.truth(index))

    return sorted(evidence.having(*CULPRITS.values()), key=severity, reverse=True)


def verdicts(layout: Layout, verdict: Verdict, indices: list[int] | None = None) -> dict[str, Verdict]:
    """One verdict for the leaves that hold these coordinates, or for all."""
    segments = layout.segments if indices is None else map(layout.segment_of, indices)
    return {segment.leaf_name: verdict for segment in segments}


def pick_rows(layout: Layout, wrong: list[int], others: list[int]) -> list[int]:
    """The worst coordinate of every faulty leaf, then the next worst, then others."""
    by_leaf: dict[str, list[int]] = {}
    for index in wrong:
        by_leaf.setdefault(layout.segment_of(index).leaf_name, []).append(index)
    in_turn = [index for index in chain(*zip_longest(*by_leaf.values())) if index is not None]
    return list(dict.fromkeys([*in_turn, *others]))[: max(_SHOWN, len(by_leaf))]


def row(evidence: Evidence, index: int, status: Status) -> Row:
    slope = evidence.measurements.slopes[index]
    closed = None if evidence.closed is None else float(evidence.closed[index])
    middle, error = (slope.low + slope.high) / 2, (slope.high - slope.low) / 2 + slope.error
    label = f"{status.replace('_', ' ')} wrong" if status in CULPRITS.values() else status
    return Row(
        evidence.measurements.layout.locate(index),
        float(evidence.autodiff[index]),
        closed,
        middle,
        error,
        label,
    )


def _statuses(evidence: Evidence) -> dict[int, Status]:
    status = {index: evidence.status(index) for index in sorted(evidence.measurements.slopes)}
    carried = _carried(evidence)
    return {i: "unresolved" if s == "faint" and not carried[i] else s for i, s in status.items()}


def _carried(evidence: Evidence) -> np.ndarray:
    """Where differences may show nothing. Either nothing is claimed, or a second witness agrees."""
    slopes = evidence.measurements.slopes
    seen = any(slopes[index].step for index in evidence.having("ok", "kink", *CULPRITS.values()))
    seconded = evidence.vouched | (evidence.closed is not None)
    is_zero = _is_zero(evidence, slice(None))
    if evidence.plain is not None:
        is_zero &= ~(np.abs(evidence.plain) > 2 * evidence.allowance.between)
    return is_zero | (seconded & seen)


def _is_zero(evidence: Evidence, where: int | slice) -> np.ndarray:
    return np.abs(evidence.autodiff[where]) <= evidence.allowance.between[where]


def _unsettled_leaves(evidence: Evidence) -> list[int]:
    """The first coordinate of each."""
    measurements = evidence.measurements
    carried = _carried(evidence) if measurements.faint else None
    faint = [s for s in measurements.faint if carried is not None and not carried[s.span].all()]
    return [segment.span.start for segment in (*measurements.unsettled, *faint)]


def _convict(evidence: Evidence, index: int) -> GradientReport:
    culprit = CULPRITS[
        bool(evidence.having("autodiff", "both")), bool(evidence.having("closed_form", "both"))
    ]
    hint = _describe(evidence, index, culprit)
    if evidence.measurements.slopes[index].kink:
        hint += "; the function has a kink there, and this is not a valid subgradient"
    return GradientReport("wrong", culprit, evidence.measurements.layout.locate(index), hint)


def _doubt(evidence: Evidence, index: int, doubt: Status) -> GradientReport:
    hint = _DOUBTS[doubt]
    if doubt == "approximate":
        off = evidence.measurements.slopes[index].distance
        is_closed = evidence.closed is not None and off(evidence.closed[index]) > off(
            evidence.autodiff[index]
        )
        gap = _describe(evidence, index, "closed_form" if is_closed else "both")
        hint = hint.format(gap=gap, cause=evidence.allowance.cause)
    return GradientReport("inconclusive", None, evidence.measurements.layout.locate(index), hint)


def _describe(evidence: Evidence, index: int, culprit: Culprit) -> str:
    measurements, closed, margin = evidence.measurements, evidence.closed, evidence.allowance.between
    if closed is not None and culprit == "closed_form":
        found, truth = closed, evidence.autodiff
    else:
        found, truth = evidence.autodiff, np.full(len(margin), np.nan)
        margin = np.minimum(margin, evidence.allowance.autodiff)
        for measured, slope in measurements.slopes.items():
            truth[measured] = evidence.truth(measured)
            margin[measured] += 0 if evidence.plain_objects(measured) else slope.error
        if closed is not None and culprit == "autodiff":
            truth, margin = closed, evidence.allowance.autodiff
    return describe(measurements.layout, measurements.point, index, found, truth, margin)


def _relative_gap(a: float, b: float) -> float:
    """To three digits, so that coordinates off by one factor keep their order."""
    return float(np.float16(disagreement(np.array([a]), np.array([b]), 0.0)[0]))
