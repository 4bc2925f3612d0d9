"""Find out what rounding does to a program, by doing it at random (Monte Carlo arithmetic)."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from . import jaxprs
from .interpreter import Pair, SideBySide, Value
from .jaxprs import Program, Step
from .precision import EPS, is_inexact
from .staging import Stage

_SEEDS = (1.2345, 2.7183, 4.6692, 5.8599)  # phases, with nothing in common


class _Jittered(SideBySide):
    """The second run moves each rounded result by up to one last digit, from step number `first` on."""

    def __init__(self, seed: jax.Array, first: jax.Array, *, in_double: bool) -> None:
        self._seed, self._first, self._in_double = seed, first, in_double
        self.numbers: dict[Step, int] = {}

    def apply_both(self, step: Step, here: list[Value], there: list[Value]) -> list[Pair]:
        return [Pair(pair.here, self._disturb(step, pair)) for pair in super().apply_both(step, here, there)]

    def _disturb(self, step: Step, pair: Pair) -> Value:
        if isinstance(pair.here, jax.Ref):
            return pair.there
        # Noise must not change a decision, or a loop that counts in floats would gain a turn.
        if not is_inexact(pair.here) or jaxprs.name(step) in jaxprs.STAIRS:
            return pair.here
        if jaxprs.name(step) in jaxprs.EXACT:
            return pair.there
        return self._jitter(pair.there, self.numbers.setdefault(step, len(self.numbers)))

    def _jitter(self, value: jax.Array, number: int) -> jax.Array:
        eps = EPS if self._in_double else float(jnp.finfo(value.dtype).eps)
        position = jnp.arange(value.size, dtype=self._seed.dtype).reshape(value.shape) + (1 + number**2)
        share = jnp.where(number >= self._first, eps, 0) * jnp.sin(1e3 * self._seed * position)
        return value * (1 + share).astype(value.dtype)  # the cast vanishes, as this runs in double


class Rounding:
    """How far rounding moves a program's result at one point."""

    def __init__(self, program: Program, stage: Stage, inputs: Sequence[np.ndarray]) -> None:
        self._steps: list[Step] = []

        def jittered(seed: jax.Array, first: jax.Array, *values: jax.Array) -> jax.Array:
            interpreter = _Jittered(seed, first, in_double=stage.in_double)
            [result] = interpreter.run(program, [Pair(value, jnp.copy(value)) for value in values])
            self._steps = list(interpreter.numbers)
            return result.there

        routine = Stage(stage.x64, in_double=True).compile(stage.trace(jittered, 0.0, 0.0, *inputs))
        self._run = lambda seed, first: routine(seed, first, *inputs)
        self._exact = self._run(0.0, len(self._steps))

    def noise(self, first: int = 0) -> np.ndarray:
        """Of each entry of the result, if only the steps from `first` on round."""
        return np.fmax.reduce([np.abs(self._run(seed, first) - self._exact) for seed in _SEEDS], initial=0)

    def loss_of_digits(self, index: int, error: float) -> Step | None:
        """The last step whose rounding can put one entry that far off. The cancellation follows it."""
        return last_to_spoil(self._steps, lambda first: self.noise(first)[index] > abs(error) / 30)


def last_to_spoil(steps: Sequence[Step], is_spoilt: Callable[[int], bool]) -> Step | None:
    """The step whose mending ends a fault. `is_spoilt(n)` says if it remains with the first n mended."""
    spoilt, healed = 0, len(steps)
    if not is_spoilt(spoilt) or is_spoilt(healed):
        return None
    while healed - spoilt > 1:
        middle = (spoilt + healed) // 2
        spoilt, healed = (middle, healed) if is_spoilt(middle) else (spoilt, middle)
    return steps[spoilt]
