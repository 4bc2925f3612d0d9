"""Find where a NaN or an infinity is born, passing over those that never reach the result."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from . import jaxprs
from .interpreter import Interpreter, Value
from .jaxprs import Program, Step
from .precision import is_inexact
from .rounding import last_to_spoil
from .staging import Stage

_HARMLESS = 0.375  # inside the domain of nearly every function


class _Scrubbed(Interpreter):
    """Replaces what is not finite in the results of the first `count` steps."""

    def __init__(self, count: jax.Array, inherited: jax.Array) -> None:
        self._count, self._inherited = count, inherited
        self.numbers: dict[Step, int] = {}

    def apply(self, step: Step, inputs: Sequence[Value]) -> list[Value]:
        outputs = super().apply(step, inputs)
        if jaxprs.name(step) in jaxprs.EXACT or not any(map(is_inexact, outputs)):
            return outputs
        chosen = self.numbers.setdefault(step, len(self.numbers)) < self._count
        # In a loop, an early step can inherit what a later one bore on the turn before.
        floats = list(filter(is_inexact, inputs))
        given_nan = jnp.array([jnp.isnan(value).any() for value in floats], bool).any()
        given_inf = jnp.array([jnp.isinf(value).any() for value in floats], bool).any()

        def scrub(value: jax.Array) -> jax.Array:
            inherits = jnp.where(jnp.isnan(value), given_nan, given_inf) & (self._inherited == 0)
            return jnp.where(chosen & ~jnp.isfinite(value) & ~inherits, _HARMLESS, value)

        return [scrub(output) if is_inexact(output) else output for output in outputs]


def birthplace(
    program: Program, stage: Stage, inputs: Sequence[np.ndarray], index: int
) -> tuple[Step | None, bool]:
    """The step that makes one entry of the result not finite, and whether it only inherits that from data."""
    steps: list[Step] = []

    def scrubbed(count: jax.Array, inherited: jax.Array, *values: jax.Array) -> jax.Array:
        interpreter = _Scrubbed(count, inherited)
        [result] = interpreter.run(program, values)
        steps[:] = interpreter.numbers
        return result

    routine = stage.compile(stage.trace(scrubbed, 0.0, 0.0, *inputs))

    def search(inherited: bool) -> Step | None:
        return last_to_spoil(
            steps, lambda count: not np.isfinite(routine(count, inherited, *inputs).flat[index])
        )

    born = search(inherited=False)
    return (born, False) if born else (search(inherited=True), True)
