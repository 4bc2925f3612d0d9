"""All that the checker assumes of a jaxpr. tests/gradcheck/test_jaxprs.py pins each fact."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, jaxprs_in_params

Program = ClosedJaxpr
Step = tuple[JaxprEqn, ...]  # an equation, after the calls, loops and branches that enclose it
T = TypeVar("T")

# The parameter that holds the body of each primitive that only calls another program.
CALLS = {"jit": "jaxpr", "remat2": "jaxpr", "closed_call": "call_jaxpr"}
# These compute their body too, but take their derivative from elsewhere.
RULES = {"custom_jvp_call", "custom_vjp_call", "custom_linear_solve"}
STAIRS = {"ceil", "floor", "round", "sign"}
# These move or pick values, and round nothing.
EXACT = {
    *("abs", "broadcast_in_dim", "ceil", "clamp", "concatenate", "conj", "copy", "cummax", "cummin"),
    *("dynamic_slice", "dynamic_update_slice", "floor", "gather", "imag", "iota", "max", "min", "neg"),
    *("pad", "real", "reduce_max", "reduce_min", "reduce_window_max", "reduce_window_min", "reshape"),
    *("rev", "round", "scatter", "select_n", "sign", "slice", "sort", "split", "squeeze", "stack"),
    *("stop_gradient", "tile", "top_k", "transpose", "unstack"),
}


class Frame(NamedTuple):
    file: str
    line: int
    function: str


def closed(jaxpr: Jaxpr | Program) -> Program:
    return jaxpr if isinstance(jaxpr, ClosedJaxpr) else ClosedJaxpr(jaxpr, ())


def constants(program: Program) -> list[jax.Array]:
    """As JAX arrays, which a rule may index with a tracer. NumPy's may also have too wide a type."""
    avals: list[Any] = [var.aval for var in program.jaxpr.constvars]
    return [
        jax.device_put(np.asarray(value, aval.dtype).view()) if isinstance(value, np.ndarray) else value
        for value, aval in zip(program.consts, avals, strict=True)
    ]


def name(step: Step) -> str:
    return step[-1].primitive.name


def steps(program: Jaxpr | Program, within: Step = ()) -> Iterator[Step]:
    """Every equation, at any depth."""
    for eqn in program.eqns:
        step = (*within, eqn)
        yield step
        for inner in jaxprs_in_params(eqn.params):
            yield from steps(inner, step)


def primitives(program: Jaxpr | Program) -> set[str]:
    return set(map(name, steps(program)))


def body(eqn: JaxprEqn) -> Program:
    """What a call or a rule computes."""
    if eqn.primitive.name == "custom_linear_solve":
        return eqn.params["jaxprs"].solve
    return closed(eqn.params[CALLS.get(eqn.primitive.name, "call_jaxpr")])


def body_inputs(eqn: JaxprEqn, inputs: Sequence[T]) -> Sequence[T]:
    if eqn.primitive.name != "custom_linear_solve":
        return inputs
    matvec, vecmat, solve, transpose_solve = eqn.params["const_lengths"]
    start = matvec + vecmat
    return [*inputs[start : start + solve], *inputs[start + solve + transpose_solve :]]


def closed_over(eqn: JaxprEqn) -> int:
    """How many of a rule's first inputs it closes over. JAX refuses to differentiate those."""
    return eqn.params.get("num_consts", 0)


def scan_inputs(eqn: JaxprEqn, inputs: Sequence[T]) -> tuple[list[T], list[T], list[T]]:
    """The constants, the first carry and the scanned arrays."""
    if "ft_in" in eqn.params:  # newer releases of JAX
        constants, carry, _ = map(len, eqn.params["ft_in"].unpack())
    else:
        constants, carry = eqn.params["num_consts"], eqn.params["num_carry"]
    return _three_parts(inputs, constants, carry)


def while_inputs(eqn: JaxprEqn, inputs: Sequence[T]) -> tuple[list[T], list[T], list[T]]:
    """The constants of the test, those of the body, and the first carry."""
    return _three_parts(inputs, eqn.params["cond_nconsts"], eqn.params["body_nconsts"])


def branches(eqn: JaxprEqn) -> Sequence[Program]:
    """Of a `cond`. Where it chooses by platform, only this platform's branch can be compiled."""
    if not eqn.params.get("branches_platforms"):
        return eqn.params["branches"]
    options = zip(eqn.params["branches"], eqn.params["branches_platforms"], strict=True)
    return [branch for branch, names in options if names is None or jax.default_backend() in names][-1:]


def frames(eqn: JaxprEqn) -> list[Frame]:
    """The Python stack that made an equation, innermost first, as far as the function being traced."""
    stack: Sequence[Any] = eqn.source_info.traceback.frames if eqn.source_info.traceback else []
    return [Frame(frame.file_name, frame.line_num, frame.function_name) for frame in stack]


def lineage(eqn: JaxprEqn) -> int:
    """The same number for an equation and for those that autodiff derives from it."""
    return id(eqn.source_info.traceback)


def rule_origins(eqn: JaxprEqn) -> list[Frame]:
    """Where the derivative of a `custom_jvp` or `custom_vjp` is written, and then its function."""
    rule = eqn.params.get("bwd") or eqn.params.get("jvp_jaxpr_fun")
    if rule is None:
        return []
    places = (item.debug_info.func_src_info for item in (rule, body(eqn).jaxpr))
    found = filter(None, (re.fullmatch(r"(.*?) at (.*):(\d+)", place) for place in places))
    return [Frame(match[2], int(match[3]), match[1]) for match in found]


def callee(eqn: JaxprEqn) -> str:
    """The name of the function behind a call or a rule."""
    return eqn.params.get("name") or body(eqn).jaxpr.debug_info.func_name


def _three_parts(items: Sequence[T], first: int, second: int) -> tuple[list[T], list[T], list[T]]:
    return list(items[:first]), list(items[first : first + second]), list(items[first + second :])
