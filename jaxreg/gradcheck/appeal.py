"""Before autodiff or a closed form is blamed, find the cause, or find that rounding explains it."""

from functools import partial

import numpy as np

from .derivatives import gradient
from .diagnosis import Diagnosis, diagnose, rule_fault
from .evidence import CULPRITS
from .inquiry import Inquiry
from .jaxprs import Step
from .source import Fault
from .suspects import is_solver
from .verdict import worst_first


def appeal(inquiry: Inquiry) -> Fault | None:
    """Amend the inquiry's evidence, and return the line that spoils autodiff, if one is found."""
    if diagnosis := diagnose(inquiry.autodiff, inquiry.cotangent):
        return _Appeal(inquiry, diagnosis).hear()
    # With no program to read, stairs too low to be meant are the only sign of lost digits.
    measurements = inquiry.measurements
    flat = [i for i in inquiry.evidence.having(*CULPRITS.values()) if measurements.slopes[i].distance(0) == 0]
    if flat and (grain := measurements.grain(flat[0])) < 1e-12:
        measurements.allow_for(grain, flat)
    return None


class _Appeal:
    def __init__(self, inquiry: Inquiry, diagnosis: Diagnosis) -> None:
        self._inquiry, self._diagnosis, self._evidence = inquiry, diagnosis, inquiry.evidence

    def hear(self) -> Fault | None:
        self._allow_for_lost_digits()
        rule = self._rule_seen_by_differences()
        rule = self._rule_seen_by_plain_gradient() or rule
        self._settle_disputes()
        return rule_fault(rule) if rule else self._other_fault()

    def _against_autodiff(self) -> list[int]:
        return [i for i in worst_first(self._evidence) if self._evidence.status(i) != "closed_form"]

    def _rule_seen_by_differences(self) -> Step | None:
        evidence, wrong = self._evidence, self._against_autodiff()
        if wrong:
            return self._first_rule(wrong) if np.isfinite(evidence.autodiff[wrong]).all() else None
        # A small error may be put down to a solver only if no other rule accounts for it.
        rule = self._first_rule(evidence.having("approximate")) if self._inquiry.autodiff.solvers else None
        if rule is None or is_solver(rule):
            return None
        evidence.allowance = evidence.allowance.without_doubt()
        return rule

    def _first_rule(self, indices: list[int]) -> Step | None:
        rules = (self._diagnosis.bad_rule(*self._error_along(index)) for index in self._clearest(indices))
        return next(filter(None, rules), None)

    def _allow_for_lost_digits(self) -> None:
        """Where 1 − cos(w) is exactly 0, differences are sure of a slope of 0. They must not be."""
        evidence, slopes = self._evidence, self._inquiry.measurements.slopes

        def could_be_blind(index: int) -> bool:
            autodiff = evidence.autodiff[index]
            if evidence.status(index) == "closed_form":
                return not abs(autodiff) > 100 * slopes[index].error  # else they confirm autodiff
            return bool(np.isfinite(autodiff))

        if doubtful := list(filter(could_be_blind, evidence.having(*CULPRITS.values()))):
            self._inquiry.measurements.allow_for(self._diagnosis.value_noise, doubtful)

    def _rule_seen_by_plain_gradient(self) -> Step | None:
        """A term may be lost in the function's value, but differences still see it at the rule itself."""
        evidence = self._evidence
        unseen = [
            i for i in evidence.having("ok", "faint", "unresolved", "disputed") if evidence.plain_objects(i)
        ]
        for index in self._clearest(unseen):
            error, direction, steps = self._error_along(index)
            # The rule may be there because the plain derivative loses its digits.
            is_sound = abs(error) > 30 * self._diagnosis.plain_noise[index]
            if is_sound and (rule := self._diagnosis.bad_rule(error, direction, steps, each_side=True)):
                evidence.plain_is_confirmed = True
                return rule
        return None

    def _settle_disputes(self) -> None:
        if self._evidence.having("disputed"):
            self._evidence.autodiff_noise = self._diagnosis.gradient_rounding.noise()

    def _other_fault(self) -> Fault | None:
        inquiry, diagnosis, wrong = self._inquiry, self._diagnosis, self._against_autodiff()
        if not wrong:
            return None
        inputs = inquiry.point, inquiry.cotangent
        if not np.isfinite(self._evidence.autodiff[wrong[0]]):
            return diagnosis.non_finite_derivative(inquiry.autodiff.gradient, inputs, wrong[0])
        index = self._clearest(wrong)[0]
        error, direction, steps = self._error_along(index)

        def is_wrong(mended: np.ndarray) -> bool:
            return not abs(mended[index] - self._evidence.truth(index)) < 0.1 * abs(error)

        return (
            diagnosis.by_elimination(partial(gradient, inquiry.autodiff.modes[0]), inputs, is_wrong)
            or diagnosis.loss_of_digits(index, error)
            or diagnosis.bad_primitive(error, direction, steps)
        )

    def _clearest(self, indices: list[int]) -> list[int]:
        """The few coordinates whose error is best known."""
        evidence, slopes = self._evidence, self._inquiry.measurements.slopes

        def blur(index: int) -> tuple[bool, float]:
            error = np.abs(evidence.truth(index) - evidence.autodiff[index])
            return slopes[index].kink, slopes[index].error / error

        return sorted(indices, key=blur)[:3]

    def _error_along(self, index: int) -> tuple[float, np.ndarray, list[float]]:
        """The true slope less autodiff's, the coordinate's direction, and steps that may show the error."""
        measurements = self._inquiry.measurements
        slope, size = measurements.slopes[index], abs(float(measurements.point[index])) or 1.0
        direction = np.zeros(len(measurements.point))
        direction[index] = 1
        steps = [abs(slope.step) or 1e-5 * size, *(size * 10.0**-k for k in (5, 7, 3, 9, 12))]
        return self._evidence.truth(index) - float(self._evidence.autodiff[index]), direction, steps
