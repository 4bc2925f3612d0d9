"""The two compiled programs of a descent: one starts a batch of trials, and the other advances it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

from jaxreg.core import loop
from jaxreg.core.compiled import XlaOptions, abstract, compiled
from jaxreg.core.objective import Differentiable
from jaxreg.core.objectives.on_device import Deck, DeviceRows, OnDevice
from jaxreg.core.solver import Solution, Status
from jaxreg.core.solvers.descent import Descent, Memory
from jaxreg.core.watch import Watch
from jaxreg.run import batch
from jaxreg.runtime.hosts import AXIS
from jaxreg.runtime.xla import loop_options

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Float, Int, PyTree, Scalar

T = TypeVar("T")


class Runs(NamedTuple):
    """What to run. Parts that differ between trials are marked by `batch.each`."""

    solver: Descent
    objective: Differentiable
    start: PyTree
    watch: Watch | None = None


class State(NamedTuple):
    solution: Solution[Memory]
    # Held-out errors. The marks that lie ahead hold the latest, which is right for a run that has stopped.
    curve: Float[Array, "trials marks 2"] | None


class Form(NamedTuple):
    """The shape of the program that advances a batch."""

    capacity: int  # the most steps in a call
    burst: int  # steps between looks at the stop rule
    in_turn: bool  # Each trial takes all its steps alone, and is not one lane of a vmap.
    mesh: Mesh | None


def start(runs: Runs, *, mesh: Mesh | None) -> State:
    return compiled(_start, _options(runs))(runs, mesh=mesh)


def advance(
    runs: Runs, state: State, limits: Int[Array, " 3"], *, form: Form
) -> tuple[State, Float[Array, "capacity trials"]]:
    """`limits` are those of `loop.advance`: the steps taken, the step to reach, and the fewest trials."""
    return compiled(_advance, _options(runs))(runs, state, limits, form=form)


def shape_of_state(runs: Runs, mesh: Mesh | None) -> State:
    return abstract(_start, _options(runs))(runs, mesh=mesh)


def _options(runs: Runs) -> XlaOptions:
    is_linear = isinstance(runs.objective, OnDevice) and runs.objective.objective.model is None
    return loop_options(multiplies_by_vectors=is_linear and batch.count(runs) == 1)


def _start(runs: Runs, *, mesh: Mesh | None) -> State:
    def of_trial(own: Runs) -> State:
        solution = loop.start(own.solver, own.objective, own.start)
        if own.watch is None:
            return State(solution, None)
        return State(solution, jnp.tile(_errors(own, solution, jnp.inf), (len(own.watch.marks), 1)))

    return _over_hosts(partial(batch.over_trials, of_trial), mesh, runs)


def _advance(runs: Runs, state: State, limits: Array, *, form: Form) -> tuple[State, Array]:
    return _over_hosts(partial(_in_turn if form.in_turn else _together, form), form.mesh, runs, state, limits)


def _in_turn(form: Form, runs: Runs, state: State, limits: Array) -> tuple[State, Array]:
    def alone(trial: Array) -> tuple[State, Array]:
        own, costs = _together(form, batch.take(runs, trial[None]), batch.rows(state, trial[None]), limits)
        return batch.rows(own, 0), costs[:, 0]

    state, costs = jax.lax.map(alone, jnp.arange(len(state.solution.status)))
    return state, costs.T


def _together(form: Form, runs: Runs, state: State, limits: Array) -> tuple[State, Array]:
    taken, until, fewest = limits
    over_trials = batch.over_one_trial if form.in_turn else batch.over_trials

    def step_all(solution: Solution[Memory], step: Array) -> Solution[Memory]:
        return over_trials(
            lambda own, at: loop.take_step(own.solver, own.objective, at, step), runs, solution
        )

    def advance_to(stint: loop.Stint[Memory], step: Array) -> loop.Stint[Memory]:
        return loop.advance(step_all, stint, step, fewest, form.burst)

    stint, curve = loop.stint_from(state.solution, taken, form.capacity), state.curve
    if runs.watch is None:
        stint = advance_to(stint, until)
        return State(stint.batch, None), stint.costs
    assert curve is not None
    marks = jnp.asarray(runs.watch.marks)

    def to_next_mark(carry: tuple[loop.Stint[Memory], Array]) -> tuple[loop.Stint[Memory], Array]:
        stint, curve = carry
        is_ahead = marks > stint.step
        mark = marks[is_ahead.argmax()]
        stint = advance_to(stint, jnp.minimum(mark, until))

        def looked() -> Array:
            errors = over_trials(_errors, runs, stint.batch, curve[:, 0, 0])
            return jnp.where(is_ahead[None, :, None], errors[:, None], curve)

        is_over = jnp.sum(stint.batch.status == Status.RUNNING) <= fewest
        return stint, jax.lax.cond((stint.step == mark) | is_over, looked, lambda: curve)

    stint, curve = jax.lax.while_loop(
        lambda carry: loop.goes_on(carry[0], until, fewest), to_next_mark, (stint, curve)
    )
    return State(stint.batch, curve), stint.costs


def _errors(own: Runs, solution: Solution[Memory], first_loss: Scalar) -> Array:
    assert own.watch is not None
    return own.watch.look(own.solver, own.objective, solution, first_loss)


def _over_hosts(function: Callable[..., T], mesh: Mesh | None, *arguments: PyTree) -> T:
    """Each process computes on its own rows, and has all the rest."""
    if mesh is None:
        return function(*arguments)

    def is_rows(part: object) -> bool:
        return isinstance(part, DeviceRows | Deck)

    specs = jax.tree.map(lambda part: P(AXIS) if is_rows(part) else P(), arguments, is_leaf=is_rows)
    return jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=P(), check_vma=False)(*arguments)
