"""Floating-point types, and running a program in float64 whatever types it was traced with."""

from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, jaxprs_in_params
from jax.typing import DTypeLike

from . import jaxprs
from .interpreter import Interpreter, Value, bind
from .jaxprs import Program, Step

EPS = float(np.finfo(np.float64).eps)
SINGLE_EPS = float(np.finfo(np.float32).eps)
_DTYPE_OPTIONS = ("dtype", "new_dtype", "preferred_element_type")
_REDUCERS = {"update_jaxpr": "scatter", "jaxpr": "reduce"}  # a scalar program, and who may hold it


def is_inexact(value: Any) -> bool:
    if hasattr(value, "dtype") and hasattr(value, "shape"):
        return jnp.issubdtype(value.dtype, jnp.inexact) and not isinstance(value, jax.Ref)
    return isinstance(value, float | complex)


def widen(value: Value) -> Value:
    """Floating-point values in double precision, and others as they are."""
    if not is_inexact(value):
        return value
    double = _double(np.result_type(getattr(value, "dtype", value)))
    if not isinstance(value, jax.Array):
        return np.asarray(value, double)
    if isinstance(value, jax.core.Tracer) or value.dtype == double:
        return value.astype(double)
    return jax.device_put(np.asarray(value, double))  # astype would compile for each new shape


def resolution(eps: float) -> float:
    """The relative difference that long sums in a type can leave between two correct gradients."""
    return max(32 * eps, 1e-9)


def coarsest_eps(dtypes: Iterable[DTypeLike]) -> float:
    return max([EPS] + [float(jnp.finfo(t).eps) for t in set(dtypes) if jnp.issubdtype(t, jnp.inexact)])


def type_name(eps: float) -> str:
    return next(
        t for t in ("float64", "float32", "float16", "bfloat16", "float8_e5m2") if eps <= jnp.finfo(t).eps
    )


def eps_within(program: Program) -> float:
    """The rounding unit of the narrowest type that a program touches."""
    variables = (var for step in jaxprs.steps(program) for var in (*step[-1].invars, *step[-1].outvars))
    return coarsest_eps(var.aval.dtype for var in variables if hasattr(var.aval, "dtype"))


def eps_of_literals(program: Program) -> float:
    """The same for the numbers written into it, such as 2/√π, which no widening can restore."""
    inputs = (var for step in jaxprs.steps(program) for var in step[-1].invars)
    literals: list[Any] = [var for var in inputs if isinstance(var, Literal) and is_inexact(var.aval)]
    return coarsest_eps(var.aval.dtype for var in literals if np.any(np.abs(widen(var.val)) % 0.5 > 0))


class InDouble(Interpreter):
    """Takes and returns float64, and makes every cast between floating-point types a no-op."""

    max_turns = None

    def constant(self, value: Value) -> Value:
        return widen(value)

    def apply(self, step: Step, inputs: Sequence[Value]) -> list[Value]:
        eqn, name = step[-1], jaxprs.name(step)
        if name == "reduce_precision":
            return list(inputs)
        changes: dict[str, Any] = {
            key: self._retrace(eqn.params[key])
            for key, holder in _REDUCERS.items()
            if name.startswith(holder) and eqn.params.get(key) is not None
        }
        if not changes and _is_tied_to_its_types(step):
            # Differences see what rounding is left here as noise.
            inputs = [_cast(value, var.aval) for value, var in zip(inputs, eqn.invars, strict=True)]
        else:
            changes |= {k: _double(eqn.params[k]) for k in _DTYPE_OPTIONS if eqn.params.get(k) is not None}
        return [widen(output) for output in bind(eqn, inputs, **changes)]

    def _retrace(self, reducer: Jaxpr | Program) -> Jaxpr | Program:
        program = jaxprs.closed(reducer)
        inputs = [jax.ShapeDtypeStruct(aval.shape, _double(aval.dtype)) for aval in program.in_avals]
        widened = jax.make_jaxpr(lambda *values: self.run(program, values))(*inputs)
        return widened if isinstance(reducer, ClosedJaxpr) else widened.jaxpr


def _is_tied_to_its_types(step: Step) -> bool:
    foreign = any(word in jaxprs.name(step) for word in ("callback", "bitcast", "ffi_call"))
    return foreign or any(True for _ in jaxprs_in_params(step[-1].params))


def _double(dtype: DTypeLike) -> DTypeLike:
    if not jnp.issubdtype(dtype, jnp.inexact):
        return dtype
    return np.dtype(np.complex128 if jnp.issubdtype(dtype, jnp.complexfloating) else np.float64)


def _cast(value: Value, aval: Any) -> Value:
    return jnp.asarray(value, aval.dtype) if is_inexact(aval) else value
