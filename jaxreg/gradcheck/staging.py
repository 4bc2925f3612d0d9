"""Trace and compile functions at a chosen precision, and keep a few executables."""

import hashlib
import math
import warnings
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal
from jax.typing import ArrayLike

from . import jaxprs
from .interpreter import Interpreter, Value
from .isolation import private_views
from .jaxprs import Program
from .precision import EPS, InDouble, eps_within, widen

Routine = Callable[..., np.ndarray]  # float64 arrays in, one out

_KEPT_EXECUTABLES = 64
_WORTH_OPTIMISING = 2e7  # array elements computed
executables: dict[Hashable, Future[jax.stages.Compiled]] = {}


@dataclass(frozen=True)
class Stage:
    """How a function is traced and run."""

    x64: bool  # JAX's setting while it is traced, which decides its types and its random numbers
    in_double: bool  # whether it then runs in float64, whatever those types are

    @contextmanager
    def settings(self) -> Iterator[None]:
        with private_views(), jax.enable_x64(self.x64), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Explicitly requested dtype")  # the user's own runs say so
            warnings.filterwarnings(
                "ignore", "scatter inputs have incompatible types"
            )  # the widening does it
            yield

    def trace(self, function: Callable[..., jax.Array], *inputs: ArrayLike) -> Program:
        dtype = np.float64 if self.x64 else np.float32
        with self.settings():
            # A new lambda, or JAX would recall an old trace, though the function's globals have changed.
            trace = jax.make_jaxpr(lambda *values: function(*values))
            return trace(*(jax.ShapeDtypeStruct(np.shape(value), dtype) for value in inputs))

    def compile(self, program: Program, *, runs: int = 10) -> Routine:
        """Returns at once, and the first call waits.

        Closed-over data travel as arguments: XLA is slow to fold them, and new data reuse the code.
        """
        dtype = np.float64 if self.in_double else program.in_avals[0].dtype
        data = [widen(c) if self.in_double else c for c in jaxprs.constants(program)]
        optimise = runs * _work(program) > _WORTH_OPTIMISING
        key = (self, optimise, _fingerprint(program.jaxpr, with_constants=False))
        if (executable := executables.pop(key, None)) is None:
            inputs = [jax.ShapeDtypeStruct(aval.shape, dtype) for aval in program.in_avals]
            with jax.enable_x64(self.x64 or self.in_double):
                lowered = jax.jit(self._evaluator(program)).lower(data, *inputs)
            executable = _in_background(lowered.compile, None if optimise else _hasty_options())
        executables[key] = executable
        for stale in list(executables)[:-_KEPT_EXECUTABLES]:
            executables.pop(stale, None)
        return lambda *inputs: np.asarray(
            executable.result()(data, *[np.asarray(x, dtype) for x in inputs]), float
        )

    def uncompiled(self, function: Callable[..., jax.Array]) -> Routine:
        """Op by op, for a function that cannot be traced."""

        def routine(*inputs: np.ndarray) -> np.ndarray:
            with self.settings():
                return np.asarray(function(*map(jax.numpy.array, inputs)), float)

        return routine

    def _evaluator(self, program: Program) -> Callable[..., jax.Array]:
        jaxpr = program.jaxpr
        if self.in_double and eps_within(program) == EPS:
            return lambda data, *inputs: jax.core.eval_jaxpr(jaxpr, data, *inputs)[0]
        interpreter = InDouble() if self.in_double else Interpreter()
        return lambda data, *inputs: interpreter.run(ClosedJaxpr(jaxpr, data), inputs)[0]


def same_numbers(first: Program, second: Program) -> bool:
    """Whether two traces hold the same constants and literals."""
    these, those = list(_numbers(first)), list(_numbers(second))
    return len(these) == len(those) and all(
        a is b or _bytes(a) == _bytes(b) for a, b in zip(these, those, strict=True)
    )


def _hasty_options() -> dict[str, int | bool]:
    """Slower code that compiles in a third of the time. Later releases of XLA have dropped the second."""
    options = {"xla_backend_optimization_level": 0}
    return options | {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else options


def _in_background(function: Callable[..., jax.stages.Compiled], *args: Any) -> Future[jax.stages.Compiled]:
    thread = ThreadPoolExecutor(1)
    future = thread.submit(function, *args)
    thread.shutdown(wait=False)
    return future


def _work(program: Program) -> float:
    """Roughly, the array elements that one run computes."""

    def turns(eqn: JaxprEqn) -> int:
        return 100 if eqn.primitive.name == "while" else eqn.params.get("length", 1)

    return sum(
        math.prod(map(turns, step[:-1])) * getattr(var.aval, "size", 0)
        for step in jaxprs.steps(program)
        for var in step[-1].outvars
    )


def _numbers(program: Program) -> Iterator[Value]:
    yield from program.consts
    for step in jaxprs.steps(program):
        yield from (var.val for var in step[-1].invars if isinstance(var, Literal))
        if jaxprs.name(step) in jaxprs.CALLS:
            yield from jaxprs.body(step[-1]).consts


def _fingerprint(item: Any, *, with_constants: bool = True) -> Hashable:
    """Equal for programs that compute the same. It costs far less than their lowered text."""
    if isinstance(item, tuple | list):
        return tuple(map(_fingerprint, item))
    if not isinstance(item, Jaxpr | ClosedJaxpr):
        return item
    program = jaxprs.closed(item) if with_constants else None
    jaxpr = program.jaxpr if program else item
    inputs = [*jaxpr.constvars, *jaxpr.invars]
    number = {var: i for i, var in enumerate(inputs + [var for eqn in jaxpr.eqns for var in eqn.outvars])}

    def operands(variables: list[Any]) -> Hashable:
        return tuple((v.aval, _bytes(v.val)) if isinstance(v, Literal) else number[v] for v in variables)

    def options(eqn: JaxprEqn) -> Hashable:
        # A rule is a new object in each trace, and is not run here.
        is_custom = "call_jaxpr" in eqn.params
        return _fingerprint(eqn.params["call_jaxpr"] if is_custom else list(eqn.params.items()))

    return (
        tuple(var.aval for var in inputs),
        tuple(hashlib.sha1(_bytes(c)).digest() for c in (program.consts if program else ())),
        tuple((eqn.primitive, eqn.ctx, options(eqn), operands(eqn.invars)) for eqn in jaxpr.eqns),
        operands(jaxpr.outvars),
    )


def _bytes(value: Value) -> bytes:
    is_key = hasattr(value, "dtype") and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(value) if is_key else value).tobytes()
