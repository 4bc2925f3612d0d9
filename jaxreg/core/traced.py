"""A user's function as it stands at one moment: a program, and the numbers that it reads.

jit knows a function by its identity. So one that reads a variable goes stale, and each new lambda compiles
again. Here the program is the identity, and the numbers are data.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, Literal, Var, jaxprs_in_params

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, PyTree

_CUSTOM_RULES = ("custom_jvp_call", "custom_vjp_call")


@dataclass(frozen=True)
class Program:
    """Two programs are equal if they compute the same from the same numbers."""

    key: Hashable
    jaxpr: Jaxpr = field(compare=False, repr=False)
    function: Callable[..., PyTree] = field(compare=False)
    arguments: PyTree = field(compare=False)  # their shapes

    def __reduce__(self) -> tuple[Callable[..., Program], tuple[object, ...]]:
        """A jaxpr cannot be pickled, so the function is traced again, and must not have changed."""
        return _traced_again, (self.function, self.arguments, jax.__version__, _digest(self.key))

    def __deepcopy__(self, _memo: object) -> Program:
        return self


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Traced:
    program: Program = field(metadata={"static": True})
    numbers: tuple[Array, ...]

    def __call__(self, *arguments: PyTree) -> jax.Array:
        """The function's first output, for arguments of the shapes that it was traced with."""
        return jax.core.eval_jaxpr(self.program.jaxpr, self.numbers, *jax.tree.leaves(arguments))[0]

    def identity(self) -> Hashable:
        """The program together with its numbers."""
        return self.program.key, fingerprint(self.numbers)

    def digest(self) -> str:
        """`identity`, in a form that processes can compare."""
        return _digest(self.identity())


def trace(function: Callable[..., PyTree], *arguments: PyTree) -> Traced:
    """The function, for arguments of these shapes."""
    shapes = shapes_of(arguments)
    # JAX remembers the trace of a function that it has met, so it gets a new one.
    closed = jax.make_jaxpr(lambda *values: function(*values))(*shapes)
    jaxpr, literals = _without_literals(closed.jaxpr)
    numbers = tuple(map(_copied, (*closed.consts, *literals)))
    return Traced(Program(fingerprint(jaxpr), jaxpr, function, shapes), numbers)


def trace_differentiable(function: Callable[..., PyTree], *arguments: PyTree) -> Traced:
    """`trace`, for a function that will be differentiated by its first argument.

    A custom derivative rule stays Python code until it is used. So the gradient's program joins the key.
    """
    traced = trace(function, *arguments)
    program = traced.program
    if not _has_custom_rule(program.jaxpr):
        return traced

    def total(at: PyTree, traced: Traced, *others: PyTree) -> jax.Array:
        return jnp.sum(traced(at, *others), dtype=float)

    first, *others = program.arguments
    key = program.key, fingerprint(jax.make_jaxpr(jax.grad(total))(first, traced, *others))
    return Traced(Program(key, program.jaxpr, function, program.arguments), traced.numbers)


def shapes_of(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), tree)


def cells_of(jaxpr: Jaxpr) -> int:
    """In all the arrays that a program makes."""

    def of_equation(equation: JaxprEqn) -> int:
        inner = sum(map(cells_of, jaxprs_in_params(equation.params))) * equation.params.get("length", 1)
        return inner or sum(getattr(output.aval, "size", 0) for output in equation.outvars)

    return sum(map(of_equation, jaxpr.eqns))


def is_stateless(function: object) -> bool:
    """Whether this is one of optax's functions or ours. They read no variable: one trace will do."""
    module = getattr(function, "__module__", None) or ""
    is_top_level = "<" not in getattr(function, "__qualname__", "<")
    return module.startswith(("optax.", "jaxreg.")) and is_top_level


def _digest(key: Hashable) -> str:
    return hashlib.sha256(re.sub("0x[0-9a-f]+", "", repr(key)).encode()).hexdigest()


def _traced_again(function: Callable[..., PyTree], arguments: PyTree, version: str, digest: str) -> Program:
    with jax.enable_x64(True):
        program = trace_differentiable(function, *arguments).program
    if version == jax.__version__ and _digest(program.key) != digest:  # Another JAX may trace it otherwise.
        raise ValueError(f"{function!r} no longer computes what it did when the fit was pickled")
    return program


def _without_literals(jaxpr: Jaxpr) -> tuple[Jaxpr, list[Array]]:
    """The program with a constant in place of each number that was written into it, and those numbers."""
    lifted: dict[Var, Array] = {}

    def variable(atom: Var | Literal) -> Var:
        if isinstance(atom, Var):
            return atom
        lifted[constant := Var(atom.aval)] = np.asarray(atom.val, atom.aval.dtype)  # type: ignore[attr-defined]
        return constant

    equations = [each.replace(invars=list(map(variable, each.invars))) for each in jaxpr.eqns]
    return jaxpr.replace(constvars=[*jaxpr.constvars, *lifted], eqns=equations), list(lifted.values())


def _has_custom_rule(jaxpr: Jaxpr) -> bool:
    inner = (each for equation in jaxpr.eqns for each in jaxprs_in_params(equation.params))
    return any(each.primitive.name in _CUSTOM_RULES for each in jaxpr.eqns) or any(
        map(_has_custom_rule, inner)
    )


def _copied(number: Array) -> Array:
    if isinstance(number, jax.core.Tracer):
        raise ValueError("it reads a value that is being traced. Inside jit, vmap or grad, use jaxreg.core")
    return number if isinstance(number, jax.Array) else np.array(number)  # The user may yet write to it.


def fingerprint(value: Any) -> Hashable:
    """A hashable stand-in for a jaxpr or for anything in it."""
    if hasattr(value, "eqns"):
        return _equations(getattr(value, "jaxpr", value)), fingerprint(tuple(getattr(value, "consts", ())))
    if isinstance(value, tuple | list):
        return tuple(map(fingerprint, value))
    if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        return fingerprint(jax.random.key_data(value))
    if hasattr(value, "__array__") and not isinstance(value, type):
        return np.shape(value), hashlib.sha256(np.asarray(value).tobytes()).hexdigest()
    return value


def _equations(jaxpr: Jaxpr) -> Hashable:
    inputs = [*jaxpr.constvars, *jaxpr.invars]
    variables = [*inputs, *(output for each in jaxpr.eqns for output in each.outvars)]
    position = {variable: index for index, variable in enumerate(variables)}

    def name(atom: Var | Literal) -> Hashable:
        return position[atom] if isinstance(atom, Var) else (atom.aval, fingerprint(atom.val))

    def settings(primitive: str, params: dict[str, object]) -> Hashable:
        # Custom rules are new objects in each trace. The gradient's program stands for them.
        kept = ["call_jaxpr"] if primitive in _CUSTOM_RULES else sorted(params)
        return tuple((key, fingerprint(params[key])) for key in kept)

    steps = tuple(
        (each.primitive.name, tuple(map(name, each.invars)), settings(each.primitive.name, each.params))
        for each in jaxpr.eqns
    )
    return tuple(variable.aval for variable in inputs), steps, tuple(map(name, jaxpr.outvars))
