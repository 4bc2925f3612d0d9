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
    stack = [frame for eqn in reversed(step) for frame in jaxprs.frames(eqn)] + _rule_places(step)
    if users := next(filter(_is_users, stack), None):
        return _cite(users)
    libraries = [
        frame for frame in stack if _is_installed(frame) and not frame.file.startswith((_JAX, _OURS))
    ]
    callers = [Frame(f.filename, f.lineno or 0, f.name) for f in reversed(traceback.extract_stack())]
    return _cite([*libraries, *filter(_is_users, callers), *callers][0])


def operation_of(step: Step) -> str:
    """Such as "sqrt in norm", or "the custom_vjp of gelu (defined at model.py:12 in backward)"."""
    name = jaxprs.name(step)
    if places := _rule_places(step):
        function = jaxprs.callee(step[-1])
        if is_suspect(step):
            definition = next(filter(_is_users, places), places[0])
            return f"the {name.removesuffix('_call')} of {function} (defined at {_cite(definition)})"
        name = function.lstrip("_")
    # The function that the user's line called, if this equation lies deeper.
    outer = next((eqn for eqn in reversed(step) if any(map(_is_users, jaxprs.frames(eqn)))), step[0])
    called = jaxprs.callee(outer).lstrip("_") if outer.primitive.name == "jit" else name
    return name if called == name else f"{name} in {called}"


def is_suspect(step: Step) -> bool:
    """Whether someone other than JAX's authors overrides the derivative here."""
    if jaxprs.name(step) != "stop_gradient" and jaxprs.name(step) not in jaxprs.RULES:
        return False
    # The first place that is not JAX's machinery says whose it is.
    places = jaxprs.rule_origins(step[-1]) or jaxprs.frames(step[-1])
    authors = (p for p in places if p.file.startswith(_JAX_MATHEMATICS) or not p.file.startswith(_JAX))
    return not next(authors, Frame("", 0, "")).file.startswith(_JAX_MATHEMATICS)


def is_users_rule(step: Step) -> bool:
    return any(map(_is_users, jaxprs.rule_origins(step[-1])))


def _rule_places(step: Step) -> list[Frame]:
    """A wrapper such as `defjvps` hides the user's rule, but not the function beside it."""
    if not (origins := jaxprs.rule_origins(step[-1])):
        return []
    return origins + [frame for eqn in jaxprs.body(step[-1]).eqns[:1] for frame in jaxprs.frames(eqn)]


def _is_installed(frame: Frame) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(frame.file.split(os.sep))


def _is_users(frame: Frame) -> bool:
    return not (_is_installed(frame) or frame.file.startswith((_JAX, _OURS, _STANDARD_LIBRARY, "<frozen")))


def _cite(frame: Frame) -> str:
    return f"{os.path.basename(frame.file)}:{frame.line} in {frame.function.rpartition('.')[2]}"
