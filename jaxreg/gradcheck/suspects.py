"""Custom rules and `stop_gradient`: the places where a derivative is not what the code implies."""

from collections.abc import Sequence

from . import jaxprs
from .call import VectorFunction
from .interpreter import Interpreter, Value
from .jaxprs import Program, Step


def without(suspects: Sequence[Step], program: Program) -> VectorFunction:
    """The same values, but JAX differentiates straight through these steps."""
    return lambda x: _Without(suspects).run(program, [x])[0]


def is_removable(step: Step) -> bool:
    """JAX cannot differentiate foreign code, nor a solver's loop in reverse."""
    return _inside(step).isdisjoint({"while", "pure_callback", "io_callback", "ffi_call", "pallas_call"})


def is_solver(step: Step) -> bool:
    """A rule that stands for a loop that stops at a tolerance, as in `odeint` or `cg`."""
    return "while" in _inside(step)


def _inside(step: Step) -> set[str]:
    return jaxprs.primitives(jaxprs.body(step[-1])) if jaxprs.name(step) in jaxprs.RULES else set()


class _Without(Interpreter):
    max_turns = None

    def __init__(self, suspects: Sequence[Step]) -> None:
        self._suspects = set(suspects)

    def enters(self, rule: Step) -> bool:
        return rule in self._suspects

    def apply(self, step: Step, inputs: Sequence[Value]) -> list[Value]:
        return list(inputs) if step in self._suspects else super().apply(step, inputs)
