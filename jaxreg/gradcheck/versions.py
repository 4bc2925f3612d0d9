"""The two versions of the user's function that are checked, and the cotangent that they share."""

import numpy as np

from . import jaxprs
from .autodiff import NEEDS_VALUES, Autodiff, summarise
from .call import Call
from .layout import Layout
from .precision import EPS
from .staging import Stage

_WIDE = Stage(x64=True, in_double=True)


def in_double(call: Call, user: Stage) -> Autodiff:
    """Traced with float64 inputs if that is the same function. If not, traced as called and then widened."""

    def widened_later() -> Autodiff:
        stage = Stage(user.x64, in_double=True)
        return Autodiff(call.function(stage, as_given=True), stage, call.point)

    try:
        wide = Autodiff(call.function(_WIDE, as_given=False), _WIDE, call.point)
    except NEEDS_VALUES as error:
        raise ValueError("fun hands its parameters to NumPy or float(); write it with jax.numpy") from error
    except TypeError:  # convolutions and loop carries refuse to mix float64 with the float32 in fun
        return widened_later()
    # One key gives other numbers in another type, and a rule may refuse float64 where its function does not.
    is_random = wide.program and "random_bits" in jaxprs.primitives(wide.program)
    return widened_later() if (is_random or not wide.modes) and _is_narrow(call, user) else wide


def as_called(call: Call, user: Stage, double: Autodiff) -> tuple[Autodiff | None, str]:
    """The function as the user's program runs it, if that differs, or a note on why it does not run."""
    if not _is_narrow(call, user) and double.eps == EPS:
        return None, ""
    if double.program is None and call.eps == EPS and not user.x64:
        return None, ""  # a Python loop cannot be cut short, and in float32 it may never end
    try:
        found = Autodiff(call.function(user, as_given=True), user, call.point)
    except (ArithmeticError, AssertionError, TypeError, ValueError) as error:
        return None, f" With the types that it was given, fun raises {summarise(error)}."
    if double.reverse and not found.reverse:
        return None, f" With the types that it was given, jax.grad raises {found.failures['reverse']}."
    if not (found.reverse or found.forward):
        return None, ""
    found.gradient.start_compiling()
    return found, ""


def random_cotangent(outputs: Layout, autodiff: Autodiff, rng: np.random.Generator) -> np.ndarray:
    """1 for a single number. Else random, and smaller for a larger leaf, so that none drowns the others."""
    if outputs.size == 1:
        return np.ones(1)
    sizes = outputs.leafwise_max(np.nan_to_num(np.abs(autodiff.value(autodiff.point)), posinf=0))
    if autodiff.modes and len(outputs.segments) > 1:
        # A leaf of residuals is nearly zero and yet responds, so the size of its gradient counts as well.
        for segment in outputs.segments:
            cotangent = np.zeros(outputs.size)
            cotangent[segment.span] = rng.standard_normal(segment.size)
            response = np.nan_to_num(autodiff.gradient(autodiff.point, cotangent), posinf=0, neginf=0)
            sizes[segment.span] += np.abs(response).max()
    sizes = np.where(sizes > 0, sizes, sizes.max() or 1.0)
    return rng.choice([-1, 1], outputs.size) * rng.uniform(0.5, 1, outputs.size) * sizes.min() / sizes


def _is_narrow(call: Call, user: Stage) -> bool:
    return not user.x64 or call.eps > EPS
