"""Run a traced program in float64, whatever narrower types it was written with."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal, jaxprs_in_params, subjaxprs

EPS = float(np.finfo(np.float64).eps)
_CALLS = {"jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2"}
_BODIES = {"scan": ["jaxpr"], "while": ["cond_jaxpr", "body_jaxpr"], "cond": ["branches"]}
_DTYPE_OPTIONS = ("dtype", "new_dtype", "preferred_element_type")


def resolution(eps: float) -> float:
    """The relative difference that long sums in a type can leave between two correct gradients."""
    return max(32 * eps, 1e-9)


def coarsest_eps(dtypes: Sequence[Any]) -> float:
    return max([EPS] + [float(jnp.finfo(t).eps) for t in set(dtypes) if jnp.issubdtype(t, jnp.inexact)])


def eps_within(jaxpr: Any) -> float:
    """The rounding unit of the narrowest type that a program touches."""
    dtypes = [var.aval.dtype for eqn in jaxpr.eqns for var in eqn.invars if hasattr(var.aval, "dtype")]
    return max([coarsest_eps(dtypes), *map(eps_within, subjaxprs(jaxpr))])


def in_double(program: Any) -> Any:
    inputs = [jax.ShapeDtypeStruct(aval.shape, _double(aval.dtype)) for aval in program.in_avals]
    return jax.make_jaxpr(lambda *values: _run(program, values))(*inputs)


def _run(program: Any, inputs: Sequence[Any]) -> list[Any]:
    jaxpr, constants = getattr(program, "jaxpr", program), getattr(program, "consts", [])
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *inputs], strict=True))

    def read(var: Any) -> Any:
        return _cast(var.val if isinstance(var, Literal) else values[var], _double(var.aval.dtype))

    for eqn in jaxpr.eqns:
        values.update(zip(eqn.outvars, _apply(eqn, [read(var) for var in eqn.invars]), strict=True))
    return [read(var) for var in jaxpr.outvars]


def _apply(eqn: Any, inputs: list[Any]) -> list[Any]:
    name, options = eqn.primitive.name, dict(eqn.params)
    if name in _CALLS:
        return _run(options.get("jaxpr") or options["call_jaxpr"], inputs)
    if name in _BODIES:
        options |= {key: jax.tree.map(in_double, options[key]) for key in _BODIES[name]}
    elif "callback" in name or "bitcast" in name or any(True for _ in jaxprs_in_params(options)):
        # These are tied to their types. Differences see what rounding is left as noise.
        inputs = [_cast(value, var.aval.dtype) for value, var in zip(inputs, eqn.invars, strict=True)]
    else:
        options |= {key: _double(options[key]) for key in _DTYPE_OPTIONS if options.get(key) is not None}
    outputs = eqn.primitive.bind(*inputs, **options)
    return outputs if eqn.primitive.multiple_results else [outputs]


def _double(dtype: Any) -> Any:
    if not jnp.issubdtype(dtype, jnp.inexact):
        return dtype
    return np.dtype(np.complex128 if jnp.issubdtype(dtype, jnp.complexfloating) else np.float64)


def _cast(value: Any, dtype: Any) -> Any:
    if not jnp.issubdtype(dtype, jnp.inexact):
        return value
    return value.astype(dtype) if isinstance(value, jax.Array) else np.asarray(value, dtype)
