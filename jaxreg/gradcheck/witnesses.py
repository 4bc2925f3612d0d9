"""The user's functions, as float64 functions of one vector."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .layout import Layout, is_inexact, widen
from .precision import EPS, coarsest_eps, eps_within, in_double

_NEEDS_VALUES = (jax.errors.JAXTypeError, jax.errors.JAXIndexError)
_KEPT_EXECUTABLES = 32
_executables: dict[str, Any] = {}


@dataclass(frozen=True)
class Objective:
    value: Callable[[np.ndarray], Any]
    gradient: Callable[[np.ndarray], Any]
    traceable_gradient: Callable[[Any], Any]
    eps: float  # of the narrowest type that the function touches
    in_double: bool = False  # it runs in float64 all the same


def objective_of(fun: Callable[..., Any], layout: Layout, args: tuple[Any, ...]) -> Objective:
    def attempt(narrow: bool) -> Objective:
        extra = jax.tree.map(_on_device, args if narrow else _widened(args))
        return prepare(
            lambda x: _scalar(fun(layout.unflatten(x, original_dtypes=narrow), *extra)), layout.point
        )

    try:
        return attempt(narrow=False)
    except _NEEDS_VALUES as error:
        raise ValueError("fun hands its parameters to NumPy or float(); write it with jax.numpy") from error
    except TypeError:
        # Convolutions and loop carries refuse to mix float64 with the float32 that fun closes over.
        return attempt(narrow=True)


def prepare(function: Callable[[Any], Any], point: np.ndarray) -> Objective:
    def gradient(x: Any) -> Any:
        try:
            return jax.grad(function)(x)
        except ValueError:  # while_loop has forward mode only
            return jax.jacfwd(function)(x)

    try:
        programs = [jax.make_jaxpr(f)(point) for f in (function, gradient)]
    except _NEEDS_VALUES:  # Python control flow: run op by op
        backward = jax.make_jaxpr(jax.vjp(function, jnp.asarray(point))[1])(np.float64(1))
        value, slope = (lambda x: function(jnp.array(x))), (lambda x: gradient(jnp.array(x)))
        return Objective(value, slope, gradient, eps_within(backward.jaxpr))
    eps = max(eps_within(program.jaxpr) for program in programs)
    if eps > EPS:
        # An operation that refuses float64 leaves the program as written: noisier, but still checkable.
        with suppress(Exception):
            value, slope = (_compile(in_double(program), point) for program in programs)
            return Objective(value, slope, gradient, eps, in_double=True)
    return Objective(_compile(programs[0], point), _compile(programs[1], point), gradient, eps)


class ClosedForm:
    """Calls `grad` on fresh NumPy copies, so that it may loop, branch and write to its input."""

    def __init__(self, grad: Callable[..., Any], layout: Layout, args: tuple[Any, ...]) -> None:
        self._grad, self._layout, self._args = grad, layout, args
        self.eps = EPS

    def __call__(self, x: np.ndarray) -> np.ndarray:
        try:
            result = self._grad(self._layout.unflatten(x.copy()), *_widened(self._args))
        except AttributeError:  # such as `.at`, which only JAX arrays have
            result = self._grad(
                self._layout.unflatten(jnp.array(x)), *jax.tree.map(_on_device, _widened(self._args))
            )
        leaves = self._layout.gradient_leaves(result)
        self.eps = coarsest_eps([leaf.dtype for leaf in leaves if leaf.any()])
        return self._layout.flatten_gradient(leaves)


def _widened(args: tuple[Any, ...]) -> tuple[Any, ...]:
    def copy(leaf: Any) -> Any:
        if isinstance(leaf, jax.Array) and is_inexact(leaf):
            return jax.device_put(widen(leaf))
        return widen(leaf) if isinstance(leaf, np.ndarray | np.generic) and is_inexact(leaf) else leaf

    return jax.tree.map(copy, args)


def _on_device(leaf: Any) -> Any:
    return jax.device_put(leaf) if isinstance(leaf, np.ndarray) and is_inexact(leaf) else leaf


def _scalar(result: Any) -> jax.Array:
    if not is_inexact(result) or np.shape(result) != () or jnp.iscomplexobj(result):
        found = jax.typeof(result).str_short() if hasattr(result, "dtype") else type(result).__name__
        raise ValueError(f"fun must return one real floating-point number, not {found}; reduce it to one")
    return jnp.asarray(result, jnp.float64)


def _compile(program: Any, point: np.ndarray) -> Callable[[np.ndarray], Any]:
    # Closed-over data travel as arguments: XLA is slow to fold them, and new data reuse the executable.
    # The key is the program, not the function, whose globals may have changed since the last call.
    constants = jax.device_put(list(program.consts))
    lowered = jax.jit(lambda data, x: jax.core.eval_jaxpr(program.jaxpr, data, x)[0]).lower(constants, point)
    key = f"{lowered.in_avals}{lowered.as_text()}"
    executable = _executables.pop(key, None) or lowered.compile()
    if "callback" not in key:  # the text does not say which Python function is called
        _executables[key] = executable
    for stale in list(_executables)[:-_KEPT_EXECUTABLES]:
        _executables.pop(stale, None)
    return lambda x: executable(constants, x)
