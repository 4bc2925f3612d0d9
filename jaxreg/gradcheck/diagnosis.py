"""Trace a fault of autodiff to the line that causes it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import jax
import numpy as np

from . import jaxprs
from .autodiff import Autodiff
from .births import birthplace
from .defects import Defects
from .derivatives import Derivative
from .jaxprs import Program, Step
from .report import GradientReport
from .rounding import Rounding, last_to_spoil
from .source import Fault, is_suspect, is_users_rule, operation_of, source_of
from .suspects import without

_OVERRIDES = {*jaxprs.RULES, "stop_gradient"}
_OUT_OF_RANGE = "keep its input in range, as masking its result does not clear its derivative"
_CAUSES = {
    "eigh": "its eigenvectors have no derivative at repeated eigenvalues",
    "svd": "its vectors have no derivative at repeated or zero singular values",
    "exp": "it overflows, which a stable form such as jax.nn.sigmoid or logsumexp avoids",
    **dict.fromkeys(("div", "log", "log1p", "pow", "rsqrt", "sqrt"), _OUT_OF_RANGE),
}


class Diagnosis:
    """Each finding is confirmed by mending it. Everything here compiles, so it runs only on suspicion."""

    def __init__(self, autodiff: Autodiff, program: Program, cotangent: np.ndarray) -> None:
        self._autodiff, self._program, self._cotangent = autodiff, program, cotangent

    @cached_property
    def value_noise(self) -> float:
        """How far rounding inside the function moves its value."""
        noise = Rounding(self._program, self._autodiff.stage, [self._autodiff.point]).noise()
        return float(np.linalg.norm(self._cotangent * noise))

    @cached_property
    def gradient_rounding(self) -> Rounding:
        return self._rounding_of(self._autodiff.gradient)

    @cached_property
    def plain_noise(self) -> np.ndarray:
        return self._rounding_of(self._autodiff.plain_gradient).noise()

    def non_finite_value(self, index: int) -> Fault | None:
        step, inherited = birthplace(self._program, self._autodiff.stage, [self._autodiff.point], index)
        return _birth(step, inherited, operation_of(step), "") if step else None

    def non_finite_derivative(
        self, derivative: Derivative, inputs: Sequence[np.ndarray], index: int
    ) -> Fault | None:
        assert derivative.program
        step, inherited = birthplace(derivative.program, derivative.stage, inputs, index)
        return _birth(step, inherited, self._origin(step), "the derivative of ") if step else None

    def loss_of_digits(self, index: int, error: float) -> Fault | None:
        step = self.gradient_rounding.loss_of_digits(index, error)
        return (
            Fault(source_of(step), f"loss of digits in the derivative of {self._origin(step)}")
            if step
            else None
        )

    def bad_rule(
        self, error: float, direction: np.ndarray, steps: Sequence[float], *, each_side: bool = False
    ) -> Step | None:
        """A custom rule or `stop_gradient` that accounts for the error of the slope along a direction."""
        return self._rule_defects.explain(error, self._cotangent, direction, steps, each_side=each_side)

    def bad_primitive(self, error: float, direction: np.ndarray, steps: Sequence[float]) -> Fault | None:
        """The same among all other operations, as where two kinks meet or a `Primitive` is home-made."""
        defects = Defects(self._autodiff, self._program, lambda step: jaxprs.name(step) not in _OVERRIDES)
        step = defects.explain(error, self._cotangent, direction, steps, each_side=False)
        return _slope_fault(step) if step else None

    def by_elimination(
        self,
        derivative: Callable[..., jax.Array],
        inputs: Sequence[np.ndarray],
        is_wrong: Callable[[np.ndarray], bool],
    ) -> Fault | None:
        """Take out the rules until the fault goes. It is slow, but finds one that is not even linear."""
        suspects = self._autodiff.removable

        def is_spoilt(count: int) -> bool:
            function = without(suspects[:count], self._program)
            mended = self._autodiff.attempt("mended", partial(derivative, function), *inputs)
            return mended is None or is_wrong(mended(*inputs))

        step = last_to_spoil(suspects, is_spoilt) if suspects else None
        return rule_fault(step) if step else None

    @cached_property
    def _rule_defects(self) -> Defects:
        def is_rule(step: Step) -> bool:
            return jaxprs.name(step) in jaxprs.RULES

        both = Defects(self._autodiff, self._program, lambda step: is_rule(step) or is_suspect(step))
        # What lies behind a stop_gradient may have no derivative, and then only the rules can be mended.
        return both if both.exist else Defects(self._autodiff, self._program, is_rule)

    def _rounding_of(self, gradient: Derivative | None) -> Rounding:
        assert gradient and gradient.program
        return Rounding(gradient.program, gradient.stage, [self._autodiff.point, self._cotangent])

    def _origin(self, derived: Step) -> str:
        """The operation of the user's program that a step of its derivative comes from."""
        origins: dict[int, Step] = {}
        for step in jaxprs.steps(self._program):
            origins.setdefault(jaxprs.lineage(step[-1]), step)
        known = [origins[key] for key in map(jaxprs.lineage, derived) if key in origins]
        rules = [step for step in known if jaxprs.rule_origins(step[-1])]
        return operation_of([*rules, *reversed(known), derived][0])


def diagnose(autodiff: Autodiff, cotangent: np.ndarray) -> Diagnosis | None:
    return Diagnosis(autodiff, autodiff.program, cotangent) if autodiff.program else None


def with_fault(report: GradientReport, fault: Fault | None, autodiff: Autodiff) -> GradientReport:
    """The report with the line at fault, or with why there is none."""
    if fault is None:
        return replace(report, hint=f"{report.hint}; cannot tell which line, as {_why_unknown(autodiff)}")
    hint = "; ".join(filter(None, [report.hint, fault.advice]))
    return replace(report, hint=hint, source=fault.source, operation=fault.operation)


def _why_unknown(autodiff: Autodiff) -> str:
    if autodiff.program is None:
        return "fun cannot be traced by jit"
    if failure := autodiff.failures.get("mended"):
        return f"mending it raises {failure}"
    return "no one operation accounts for the fault"


def rule_fault(step: Step) -> Fault:
    if jaxprs.name(step) == "stop_gradient":
        return Fault(source_of(step), f"{operation_of(step)} cuts a path that the value depends on")
    fault = (
        Fault(source_of(step), f"{operation_of(step)} is wrong") if is_suspect(step) else _slope_fault(step)
    )
    # A library's rule, such as an ODE solver's, may in turn use a rule of the user's.
    inner = next(filter(is_users_rule, jaxprs.steps(jaxprs.body(step[-1]), step)), None)
    if inner is None or is_users_rule(step):
        return fault
    return fault._replace(
        advice=f"the cause may lie inside it, in {operation_of(inner)} at {source_of(inner)}"
    )


def _slope_fault(step: Step) -> Fault:
    advice = "its derivative is right only on average" if jaxprs.name(step) == "random_gamma" else ""
    return Fault(source_of(step), f"the derivative of {operation_of(step)} is not its slope here", advice)


def _birth(step: Step, inherited: bool, operation: str, part: str) -> Fault:
    if inherited:
        return Fault(
            source_of(step),
            f"a NaN or infinity in the data enters {part}{operation}",
            "it comes from the data; mask those first",
        )
    cause = _CAUSES.get(operation.split()[0])
    advice = f"it comes from {operation}" + (f"; {cause}" if cause else "")
    return Fault(source_of(step), f"a NaN or infinity is born in {part}{operation}", advice)
