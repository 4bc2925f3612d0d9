"""Share out the error of a slope among the operations that cause it.

Run the program at x and at x + h·d side by side, so that every value has a true tangent, by differences.
The defect of an operation is how much the slope along d would change if its output took that tangent
and not the one from its own rule. Defects add up to the error, and a harmless suspect has none.
"""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from . import jaxprs
from .autodiff import Autodiff
from .derivatives import Mode, gradient
from .interpreter import Pair, SideBySide, Value
from .jaxprs import Program, Step
from .precision import is_inexact
from .source import operation_of, source_of


class _Mended(SideBySide):
    """Its result is the program's. The derivative by each of `mends` is a defect, times h."""

    def __init__(self, sites: dict[Step, int], mends: jax.Array) -> None:
        self._sites, self._mends = sites, mends

    def enters(self, rule: Step) -> bool:
        return False

    def apply_both(self, step: Step, here: list[Value], there: list[Value]) -> list[Pair]:
        if step not in self._sites:
            return super().apply_both(step, here, there)
        # Take the true tangent off the inputs, where it passes through the rule, and put it on the outputs.
        mend, free = self._mends[self._sites[step]], jaxprs.closed_over(step[-1])
        here[free:] = [_shifted(pair, -mend) for pair in map(Pair, here[free:], there[free:])]
        return [Pair(_shifted(pair, mend), pair.there) for pair in super().apply_both(step, here, there)]


def _shifted(pair: Pair, share: jax.Array) -> jax.Array:
    if pair.there is pair.here or not is_inexact(pair.here):
        return pair.here
    change = jax.lax.stop_gradient(pair.there - pair.here)
    counts = jnp.isfinite(change) & (change != 0)  # a NaN cotangent must not meet the rest
    return pair.here + jnp.where(counts, share.astype(change.dtype) * jnp.where(counts, change, 0), 0)


class Defects:
    """Of the chosen steps, summed over all the times that one line does the same thing."""

    def __init__(self, autodiff: Autodiff, program: Program, is_chosen: Callable[[Step], bool]) -> None:
        lines: dict[tuple[str, str], list[Step]] = {}
        for step in filter(is_chosen, filter(_is_differentiated, jaxprs.steps(program))):
            lines.setdefault((source_of(step), operation_of(step)), []).append(step)
        self._steps = [steps[0] for steps in lines.values()]
        sites = {step: number for number, steps in enumerate(lines.values()) for step in steps}

        def defects(mode: Mode, here: jax.Array, there: jax.Array, cotangent: jax.Array) -> jax.Array:
            def mended(mends: jax.Array) -> jax.Array:
                return _Mended(sites, mends).run(program, [Pair(here, there)])[0].here

            return gradient(mode, mended, jnp.zeros(len(lines), here.dtype), cotangent)

        inputs = autodiff.point, *autodiff.example
        attempts = (autodiff.attempt("mended", partial(defects, m), *inputs) for m in autodiff.modes if lines)
        self._defects = next(filter(None, attempts), None)
        self._point, self._domain, self.exist = autodiff.point, autodiff.domain, self._defects is not None

    def _measure(self, cotangent: np.ndarray, direction: np.ndarray, step: float) -> np.ndarray:
        """A row for each side of the point, and a column for each line."""
        assert self._defects
        probe = partial(self._domain.probe, self._defects, self._point)
        found = np.broadcast_arrays(
            *(probe(self._point + h * direction, cotangent) / h for h in (step, -step))
        )
        return np.nan_to_num(np.reshape(found, (2, -1)), nan=0, posinf=0, neginf=0)

    def explain(
        self,
        error: float,
        cotangent: np.ndarray,
        direction: np.ndarray,
        steps: Sequence[float],
        *,
        each_side: bool,
    ) -> Step | None:
        """The step most to blame, if the defects account for `error`, the true slope less autodiff's.

        `each_side` asks that both sides show it, which neither a kink nor noise would do.
        """
        if not self.exist:
            return None
        for step in steps:
            sides = self._measure(cotangent, direction, step)
            rows = sides if each_side else sides.mean(axis=0, keepdims=True)
            best = int(np.argmin(np.abs(sides.mean(axis=0) - error)))
            for total in (rows[:, best], rows.sum(axis=1)):
                if np.abs(total - error).max() < 0.1 * abs(error):
                    return self._steps[best]
        return None


def _is_differentiated(step: Step) -> bool:
    """Autodiff does not look inside a rule, and has nothing to get wrong in a mere container."""
    inside_rule = any(eqn.primitive.name in jaxprs.RULES for eqn in step[:-1])
    return not inside_rule and jaxprs.name(step) not in {*jaxprs.CALLS, "scan", "while", "cond"}
