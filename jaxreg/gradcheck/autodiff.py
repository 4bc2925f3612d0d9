"""A function's value and its derivatives, in each mode that JAX has for it."""

from collections.abc import Callable
from functools import cached_property, partial

import jax
import jax.numpy as jnp
import numpy as np

from . import jaxprs
from .call import VectorFunction
from .derivatives import Derivative, Mode, gradient, slope
from .domain import Domain
from .jaxprs import Program, Step
from .precision import EPS, eps_within
from .source import is_suspect
from .staging import Routine, Stage, same_numbers
from .suspects import is_removable, is_solver, without

NEEDS_VALUES = (jax.errors.JAXTypeError, jax.errors.JAXIndexError)
_NO_DERIVATIVE = (TypeError, ValueError, NotImplementedError, AssertionError)  # JAX raises each of them
_EVALUATIONS = 2000  # of the function, in a typical check


class Autodiff:
    """Traced and compiled, or op by op if the function or one of its rules needs concrete values."""

    def __init__(self, function: VectorFunction, stage: Stage, point: np.ndarray) -> None:
        self.function, self.stage, self.point = function, stage, point
        self.failures: dict[str, str] = {}  # a derivative that does not exist, and JAX's reason
        self.domain = Domain()
        self.program: Program | None
        try:
            self.program = stage.trace(function, point)
            self._begin(_replay(self.program), self.program.out_avals[0].size)
        except NEEDS_VALUES:
            self.program = None
            self._begin(function, len(self.value(point)))

    def _begin(self, replay: VectorFunction, outputs: int) -> None:
        self._replay = replay
        self.example = self.point, np.ones(outputs)  # of the inputs of a gradient
        self.reverse = self.attempt("reverse", partial(gradient, "reverse", replay), *self.example)

    @cached_property
    def value(self) -> Routine:
        if self.program is None:
            return self.stage.uncompiled(self.function)
        return self.stage.compile(self.program, runs=_EVALUATIONS)

    @cached_property
    def forward(self) -> Derivative | None:
        """The slope along a tangent."""
        return self.attempt("forward", partial(slope, self._replay), *self.example, self.point)

    @property
    def modes(self) -> tuple[Mode, ...]:
        found: dict[Mode, Derivative | None] = {"reverse": self.reverse, "forward": self.forward}
        return tuple(mode for mode, derivative in found.items() if derivative)

    @cached_property
    def gradient(self) -> Derivative:
        """In reverse mode, or in forward mode if that is all there is."""
        return self.reverse or self._derive(partial(gradient, "forward", self._replay), *self.example)

    @cached_property
    def plain_gradient(self) -> Derivative | None:
        """The gradient without the user's rules and `stop_gradient`s, if there are any and it exists."""
        if not self.program or not self.removable:
            return None
        function = without(self.removable, self.program)
        return self.attempt("plain", partial(gradient, self.modes[0], function), *self.example)

    @cached_property
    def suspects(self) -> list[Step]:
        return list(filter(is_suspect, jaxprs.steps(self.program))) if self.program else []

    @cached_property
    def removable(self) -> list[Step]:
        return list(filter(is_removable, self.suspects))

    @cached_property
    def solvers(self) -> list[Step]:
        return list(filter(is_solver, jaxprs.steps(self.program))) if self.program else []

    @cached_property
    def eps(self) -> float:
        """The rounding unit of the narrowest type that the function touches."""
        if self.program:
            return eps_within(self.program)
        with self.stage.settings():
            # Only the linear part can be traced, and not even that if a rule needs concrete values.
            x, cotangent = map(jnp.asarray, self.example)
            linear, example = (jax.vjp, cotangent) if self.reverse else (jax.linearize, x)
            try:
                return eps_within(jax.make_jaxpr(linear(self.function, x)[1])(example))
            except NEEDS_VALUES:
                return max(EPS, float(jnp.finfo(x.dtype).eps))

    def start_compiling(self) -> None:
        """All that a passing check runs, in the background, each while Python traces the next."""
        _ = self.value
        if self.reverse or self.forward:
            self.gradient.start_compiling()
            for derivative in filter(None, (self.plain_gradient, self.forward)):
                derivative.start_compiling()

    def is_random(self, tries: int) -> bool:
        """Whether its value differs from call to call."""
        first = self.value(self.point)
        others = (routine(self.point) for routine in filter(None, (self._redraw() for _ in range(tries))))
        return not all(np.array_equal(other, first, equal_nan=True) for other in others)

    def _redraw(self) -> Routine | None:
        """The function once more, or None if it cannot differ. A trace freezes NumPy's draws."""
        if self.program is None:
            return self.value
        again = self.stage.trace(self.function, self.point)
        if not same_numbers(self.program, again):
            return self.stage.compile(again, runs=_EVALUATIONS)
        return self.value if any("callback" in name for name in jaxprs.primitives(again)) else None

    def attempt(
        self, name: str, function: Callable[..., jax.Array], *inputs: np.ndarray
    ) -> Derivative | None:
        """A derivative, or None. Then `failures[name]` says why, and the report passes that on."""
        try:
            derivative = self._derive(function, *inputs)
            if derivative.program is None:
                derivative(*inputs)
            elif "custom_lin" in jaxprs.primitives(derivative.program):  # it would raise only when compiled
                raise TypeError("a custom_vjp has no forward mode")
        except _NO_DERIVATIVE as error:
            if isinstance(error, NEEDS_VALUES) and name == "reverse":
                raise  # it is the tracing that fails, not the mode
            self.failures[name] = summarise(error)
            return None
        return derivative

    def _derive(self, function: Callable[..., jax.Array], *inputs: np.ndarray) -> Derivative:
        return Derivative(function, self.stage, self.stage.trace(function, *inputs) if self.program else None)


def summarise(error: Exception) -> str:
    first_sentence = str(error).strip().split("\n")[0].split(". ")[0].rstrip(".")
    return f"{type(error).__name__}: {first_sentence[:160]}"


def _replay(program: Program) -> VectorFunction:
    """Derivatives are taken of one trace, so they see the same data and each knows its origin."""
    data = jaxprs.constants(program)
    return lambda x: jax.core.eval_jaxpr(program.jaxpr, data, x)[0]
