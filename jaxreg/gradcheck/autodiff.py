"""A function's value and its derivatives, in each mode that JAX has for it."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np

from . import jaxprs
from .call import VectorFunction
from .interpreter import Interpreter, Value
from .jaxprs import Program, Step
from .precision import EPS, eps_within
from .source import is_suspect
from .staging import Routine, Stage, constants, same_numbers

Mode = Literal["reverse", "forward"]
NEEDS_VALUES = (jax.errors.JAXTypeError, jax.errors.JAXIndexError)
_NO_SUCH_MODE = (TypeError, ValueError, NotImplementedError, AssertionError)  # JAX raises each of them
_TANGENTS_AT_ONCE = 64


def gradient(mode: Mode, function: VectorFunction, x: jax.Array, cotangent: jax.Array) -> jax.Array:
    """The cotangent times the Jacobian."""
    if mode == "reverse":
        return jax.vjp(function, x)[1](cotangent)[0]

    def partial_derivative(index: jax.Array) -> jax.Array:
        return slope(function, x, cotangent, (jnp.arange(len(x)) == index).astype(x.dtype))

    if len(x) <= _TANGENTS_AT_ONCE or not isinstance(x, jax.core.Tracer):
        return jax.vmap(partial_derivative)(jnp.arange(len(x)))
    return jax.lax.map(partial_derivative, jnp.arange(len(x)), batch_size=_TANGENTS_AT_ONCE)


def slope(function: VectorFunction, x: jax.Array, cotangent: jax.Array, tangent: jax.Array) -> jax.Array:
    """The cotangent times the Jacobian times the tangent, in forward mode."""
    return jnp.sum(cotangent * jax.jvp(function, (x,), (tangent,))[1])


class Autodiff:
    """Traced and compiled, or op by op if the function has Python control flow."""

    def __init__(self, function: VectorFunction, stage: Stage, point: np.ndarray) -> None:
        self.function, self.stage, self.point = function, stage, point
        self.program: Program | None
        try:
            self.program = stage.trace(function, point)
            self._find_modes(_replay(self.program))
        except NEEDS_VALUES:
            self.program = None
            self._find_modes(function)

    def _find_modes(self, function: VectorFunction) -> None:
        self._replay = function
        self.outputs = self.program.out_avals[0].size if self.program else len(self.value(self.point))
        self._inputs = self.point, np.ones(self.outputs)
        self.missing: dict[Mode, str] = {}  # a mode that does not exist, and JAX's reason
        self.reverse = self._attempt("reverse", partial(gradient, "reverse", function), *self._inputs)

    @cached_property
    def forward(self) -> "Derivative | None":
        """The slope along a tangent."""
        return self._attempt("forward", partial(slope, self._replay), *self._inputs, self.point)

    @property
    def modes(self) -> tuple[Mode, ...]:
        found: dict[Mode, Derivative | None] = {"reverse": self.reverse, "forward": self.forward}
        return tuple(mode for mode, derivative in found.items() if derivative)

    @cached_property
    def value(self) -> Routine:
        if self.program is None:
            return self.stage.uncompiled(self.function)
        return self.stage.compile(self.program, optimise=self.stage.in_double)

    @cached_property
    def gradient(self) -> "Derivative":
        """In reverse mode, or in forward mode if that is all there is."""
        return self.reverse or self._derive(partial(gradient, "forward", self._replay), *self._inputs)

    @cached_property
    def suspects(self) -> list[Step]:
        return [step for step in jaxprs.steps(self.program) if is_suspect(step)] if self.program else []

    @cached_property
    def plain_gradient(self) -> "Derivative | None":
        """The gradient with no custom rule and no `stop_gradient`. None if JAX needs them to find one."""
        return self.without(self.removable, partial(gradient, self.modes[0]), *self._inputs)

    @property
    def removable(self) -> list[Step]:
        return list(filter(_is_removable, self.suspects))

    def without(
        self, suspects: Sequence[Step], derivative: Callable[..., jax.Array], *inputs: np.ndarray
    ) -> "Derivative | None":
        """`derivative(function, *inputs)`, where the function has lost these rules and `stop_gradient`s."""
        if not (program := self.program) or not suspects:
            return None

        def function(x: jax.Array) -> jax.Array:
            return _Without(suspects).run(program, [x])[0]

        return try_deriving(lambda: self._derive(partial(derivative, function), *inputs))

    @property
    def has_opaque_rule(self) -> bool:
        """Whether the plain gradient, too, has to take some rule on trust."""
        return self.program is None or len(self.removable) < len(self.suspects)

    @cached_property
    def solvers(self) -> list[Step]:
        """The rules that stand for a loop that stops at a tolerance, as in `odeint` or `cg`."""
        return list(filter(is_solver, jaxprs.steps(self.program))) if self.program else []

    @cached_property
    def eps(self) -> float:
        """The rounding unit of the narrowest type that the function touches."""
        if self.program:
            return eps_within(self.program)
        with self.stage.settings():
            linear = jax.vjp if self.reverse else jax.linearize
            example = jnp.asarray(self._inputs[1] if self.reverse else self.point)
            return max(
                EPS, eps_within(jax.make_jaxpr(linear(self.function, jnp.asarray(self.point))[1])(example))
            )

    def is_random(self, tries: int) -> bool:
        """Whether it differs from call to call. A trace freezes NumPy's draws, so each try has its own."""
        first = self.value(self.point)
        for _ in range(tries):
            again = self.value
            if self.program and not same_numbers(
                self.program, other := self.stage.trace(self.function, self.point)
            ):
                again = self.stage.compile(other, optimise=True)
            # A GPU may add in another order each time.
            if not np.allclose(again(self.point), first, rtol=1e-12, atol=0, equal_nan=True):
                return True
        return False

    def _attempt(
        self, mode: Mode, derivative: Callable[..., jax.Array], *inputs: np.ndarray
    ) -> "Derivative | None":
        try:
            found = self._derive(derivative, *inputs)
            if found.program is None:
                found(*inputs)
            elif "custom_lin" in jaxprs.primitives(found.program):  # it would raise only when compiled
                raise TypeError("a custom_vjp has no forward mode")
            return found
        except _NO_SUCH_MODE as error:
            if isinstance(error, NEEDS_VALUES) and mode == "reverse":
                raise  # it is the tracing that fails, not the mode
            self.missing[mode] = summarise(error)
            return None

    def _derive(self, derivative: Callable[..., jax.Array], *inputs: np.ndarray) -> "Derivative":
        return Derivative(
            derivative, self.stage, self.stage.trace(derivative, *inputs) if self.program else None
        )


class Derivative:
    """Compiled on its first call."""

    def __init__(self, function: Callable[..., jax.Array], stage: Stage, program: Program | None) -> None:
        self._function, self.stage, self.program = function, stage, program

    @cached_property
    def _routine(self) -> Routine:
        return self.stage.compile(self.program) if self.program else self.stage.uncompiled(self._function)

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        return self._routine(*inputs)


def try_deriving(derive: Callable[[], Derivative]) -> Derivative | None:
    """For programs that the checker has altered. Without its rules a function may have no derivative."""
    try:
        derivative = derive()
    except _NO_SUCH_MODE:
        return None
    return (
        None if derivative.program and "custom_lin" in jaxprs.primitives(derivative.program) else derivative
    )


def is_solver(step: Step) -> bool:
    return jaxprs.name(step) in jaxprs.RULES and "while" in jaxprs.primitives(jaxprs.body(step[-1]))


def summarise(error: Exception) -> str:
    first_sentence = str(error).strip().split("\n")[0].split(". ")[0].rstrip(".")
    return f"{type(error).__name__}: {first_sentence[:160]}"


class _Without(Interpreter):
    max_turns = None

    def __init__(self, suspects: Sequence[Step]) -> None:
        self._suspects = set(suspects)

    def enters(self, rule: Step) -> bool:
        return rule in self._suspects

    def apply(self, step: Step, inputs: Sequence[Value]) -> list[Value]:
        return list(inputs) if step in self._suspects else super().apply(step, inputs)


def _is_removable(step: Step) -> bool:
    """JAX cannot differentiate foreign code, nor a solver's loop in reverse."""
    inside = jaxprs.primitives(jaxprs.body(step[-1])) if jaxprs.name(step) in jaxprs.RULES else set()
    return inside.isdisjoint({"while", "pure_callback", "io_callback", "ffi_call", "pallas_call"})


def _replay(program: Program) -> VectorFunction:
    """Derivatives are taken of one trace, so they see the same data and each knows its origin."""
    data = constants(program)
    return lambda x: jax.core.eval_jaxpr(program.jaxpr, data, x)[0]
