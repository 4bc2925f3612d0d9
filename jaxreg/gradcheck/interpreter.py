"""Run a traced program again, with a say in each operation, however deep it lies."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import JaxprEqn, Literal

from . import jaxprs
from .jaxprs import Program, Step

Value = Any  # an array, or whatever pytree of arrays an interpreter carries in its place


class Interpreter:
    """Inlines calls, and rebuilds loops and branches, so the result can be compiled and differentiated.

    Subclasses override `apply`. As it stands, it computes what the program does, and drops its rules.
    """

    # A loop may never meet its stop test once its numbers are coarser or disturbed.
    max_turns: int | None = 20_000

    def constant(self, value: Value) -> Value:
        return value

    def enters(self, rule: Step) -> bool:
        """Whether a custom rule gives way to its body. If not, it reaches `apply` whole."""
        return True

    def apply(self, step: Step, inputs: Sequence[Value]) -> list[Value]:
        return bind(step[-1], inputs)

    def run(self, program: Program, inputs: Sequence[Value], within: Step = ()) -> list[Value]:
        jaxpr = program.jaxpr
        values = dict(zip(jaxpr.constvars, map(self.constant, jaxprs.constants(program)), strict=True))
        values.update(zip(jaxpr.invars, inputs, strict=True))

        def read(variables: Sequence[Any]) -> list[Value]:
            return [self.constant(v.val) if isinstance(v, Literal) else values[v] for v in variables]

        for eqn in jaxpr.eqns:
            values.update(zip(eqn.outvars, self._step((*within, eqn), read(eqn.invars)), strict=True))
        return read(jaxpr.outvars)

    def enter(self, step: Step, inputs: Sequence[Value]) -> list[Value]:
        return self.run(jaxprs.body(step[-1]), jaxprs.body_inputs(step[-1], inputs), step)

    def _step(self, step: Step, inputs: list[Value]) -> list[Value]:
        name = jaxprs.name(step)
        if name in jaxprs.CALLS or (name in jaxprs.RULES and self.enters(step)):
            return self.enter(step, inputs)
        control_flow = {"scan": self._scan, "while": self._while, "cond": self._cond}
        return control_flow.get(name, self.apply)(step, inputs)

    def _scan(self, step: Step, inputs: Sequence[Value]) -> list[Value]:
        options = step[-1].params
        constants, start, scanned = jaxprs.scan_inputs(step[-1], inputs)

        def turn(carry: list[Value], items: list[Value]) -> tuple[list[Value], list[Value]]:
            outputs = self.run(options["jaxpr"], [*constants, *carry, *items], step)
            return outputs[: len(carry)], outputs[len(carry) :]

        end, stacked = lax.scan(turn, start, scanned, options["length"], options["reverse"])
        return [*end, *stacked]

    def _while(self, step: Step, inputs: Sequence[Value]) -> list[Value]:
        options = step[-1].params
        test_constants, body_constants, start = jaxprs.while_inputs(step[-1], inputs)

        def running(carry: list[Value]) -> jax.Array:
            return _leading(self.run(options["cond_jaxpr"], [*test_constants, *carry], step))

        def goes_on(state: tuple[int, list[Value]]) -> jax.Array:
            turns, carry = state
            return jnp.any(running(carry)) & (self.max_turns is None or turns < self.max_turns)

        def turn(state: tuple[int, list[Value]]) -> tuple[int, list[Value]]:
            turns, carry = state
            moved = self.run(options["body_jaxpr"], [*body_constants, *carry], step)
            if options["cond_jaxpr"].out_avals[0].shape:  # under vmap, lanes that are done stand still
                moved = jax.tree.map(partial(_select_lanes, running(carry)), moved, carry)
            return turns + 1, moved

        return lax.while_loop(goes_on, turn, (0, start))[1]

    def _cond(self, step: Step, inputs: Sequence[Value]) -> list[Value]:
        index, *operands = inputs
        branches = [partial(self.run, branch, operands, step) for branch in jaxprs.branches(step[-1])]
        return lax.switch(_leading(index), branches)


class Pair(NamedTuple):
    here: jax.Array
    there: jax.Array


class SideBySide(Interpreter):
    """Runs a program twice in step. Both runs take the path of the first through loops and branches."""

    def constant(self, value: Value) -> Pair:
        return Pair(value, value)

    def apply(self, step: Step, inputs: Sequence[Pair]) -> list[Pair]:
        here, there = [pair.here for pair in inputs], [pair.there for pair in inputs]
        if all(pair.there is pair.here for pair in inputs):
            return list(map(self.constant, bind(step[-1], here)))
        return self.apply_both(step, here, there)

    def apply_both(self, step: Step, here: list[Value], there: list[Value]) -> list[Pair]:
        return list(map(Pair, bind(step[-1], here), bind(step[-1], there)))


def bind(eqn: JaxprEqn, inputs: Sequence[Value], **changes: Any) -> list[Value]:
    """Apply an equation's primitive, with any changes to its parameters."""
    with eqn.ctx.manager:
        outputs = eqn.primitive.bind(*inputs, **eqn.primitive.get_bind_params(eqn.params | changes))
    return list(outputs) if eqn.primitive.multiple_results else [outputs]


def _leading(value: Value) -> jax.Array:
    """Where a value is several arrays, the first decides the path through loops and branches."""
    return jax.tree.leaves(value)[0]


def _select_lanes(lanes: jax.Array, new: jax.Array, old: jax.Array) -> jax.Array:
    return lax.select(lax.broadcast_in_dim(lanes, jnp.shape(new), range(lanes.ndim)), new, old)
