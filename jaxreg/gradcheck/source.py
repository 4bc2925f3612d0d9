"""Say where an equation comes from, in the words of the user's own code."""

import os
import sysconfig
import traceback
from typing import NamedTuple

import jax

from . import jaxprs
from .jaxprs import Frame, Step

_JAX = os.path.dirname(jax.__file__) + os.sep
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
# The parts of JAX that hold mathematics, as opposed to transformations of the user's.
_JAX_MATHEMATICS = tuple(
    os.path.join(_JAX, "_src", *part.split("/"))
    for part in ("nn", "numpy", "ops", "random", "scipy", "lax/control_flow/conditionals.py")
)


class Fault(NamedTuple):
    source: str  # "model.py:37 in layer"
    operation: str  # what goes wrong there
    advice: str = ""  # for the hint


def source_of(step: Step) -> str:
    """The innermost line of the user's. Failing that, of a library, or the line that began the check."""
    stack = [frame for eqn in reversed(step) for frame in jaxprs.frames(eqn)]
    callers = [Frame(f.filename, f.lineno or 0, f.name) for f in reversed(traceback.extract_stack())]
    libraries = [frame for frame in stack if not frame.file.startswith((_JAX, _OURS, "<frozen"))]
    installed = [frame for frame in libraries if _is_installed(frame)]
    return _cite([*filter(_is_users, stack), *installed, *filter(_is_users, callers), *callers][0])


def operation_of(step: Step) -> str:
    """Such as "sqrt in norm", or "the custom_vjp of gelu (rule defined at model.py:12 in backward)"."""
    eqn, name = step[-1], jaxprs.name(step)
    if definition := jaxprs.rule_definition(eqn):
        kind = name.removesuffix("_call")
        return f"the {kind} of {jaxprs.callee(eqn)} (rule defined at {_cite(definition)})"
    # The function that the user's line called, if this equation lies deeper.
    for outer in reversed(step):
        if any(map(_is_users, jaxprs.frames(outer))):
            break
    called = jaxprs.callee(outer).lstrip("_") if outer.primitive.name == "jit" else name
    return name if called == name else f"{name} in {called}"


def is_suspect(step: Step) -> bool:
    """Whether someone other than JAX's authors overrides the derivative here."""
    if jaxprs.name(step) == "stop_gradient":
        return not any(frame.file.startswith(_JAX_MATHEMATICS) for frame in jaxprs.frames(step[-1]))
    if jaxprs.name(step) not in jaxprs.RULES:
        return False
    definition = jaxprs.rule_definition(step[-1])
    makers = [definition] if definition else jaxprs.frames(step[-1])
    return not any(frame.file.startswith(_JAX_MATHEMATICS) for frame in makers)


def is_users_rule(step: Step) -> bool:
    definition = jaxprs.rule_definition(step[-1])
    return definition is not None and _is_users(definition)


def _is_installed(frame: Frame) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(frame.file.split(os.sep))


def _is_users(frame: Frame) -> bool:
    return not (_is_installed(frame) or frame.file.startswith((_JAX, _OURS, _STANDARD_LIBRARY, "<frozen")))


def _cite(frame: Frame) -> str:
    return f"{os.path.basename(frame.file)}:{frame.line} in {frame.function.rpartition('.')[2]}"
