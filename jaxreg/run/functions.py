"""A user's loss or model, taken as it stands when the call is made."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import TYPE_CHECKING

from jaxreg import losses
from jaxreg.core.losses.function import Function, FunctionOfLabels, FunctionOfSigns
from jaxreg.core.losses.loss import Loss
from jaxreg.core.rowwise import trace_loss
from jaxreg.core.traced import is_stateless
from jaxreg.errors import InputError, option

if TYPE_CHECKING:
    from jaxreg.core.arrays import Vector
    from jaxreg.run.arguments import LossLike

# optax's losses say in their docs, but not in their code, which targets they are for.
_FOR_LABELS = {
    "hinge_loss": FunctionOfSigns,
    "perceptron_loss": FunctionOfSigns,
    "sigmoid_binary_cross_entropy": FunctionOfLabels,
    "sigmoid_focal_loss": FunctionOfLabels,
    "sparsemax_loss": FunctionOfLabels,
}
_DUTIES = {
    "loss": "return one number for each row, in differentiable JAX, from that row alone",
    "model": "return one number for each row, in differentiable JAX, from that row alone",
    "optimizer": "update plain parameters from their gradient and the cost (lookahead, for one, does not)",
}


def as_loss(value: LossLike) -> Loss:
    if isinstance(value, str):
        return _named(value)
    if isinstance(value, Loss):
        return value
    if value in _own_losses().values():  # such as `huber`, not yet called
        return _named(value.__name__)
    if value is getattr(sys.modules.get("optax"), "sigmoid_binary_cross_entropy", None):
        return losses.logistic
    return (_remembered_function if is_stateless(value) else _function)(value)


def require_targets(loss: Loss, y: Vector, target: str) -> None:
    if not (is_allowed := loss.allows(y)).all():
        name = "this loss" if isinstance(loss, Function) else f"the {loss.name} loss"
        raise InputError(f"{target!r} holds {y[is_allowed.argmin()]:g}, but {name} needs {loss.targets}")


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Whatever a user's function raises as it is traced is bad input. Its traceback is kept as the cause."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        reason = (str(error) or type(error).__name__).splitlines()[0]
        raise InputError(f"{option(name)} must {_DUTIES[name]}: {reason}") from error


@contextmanager
def tracing(name: str) -> Iterator[None]:
    """For a loss or a model, whose arrays the user's own float32 programs may share."""
    from jaxreg.gradcheck.isolation import private_views

    with blaming(name), private_views():
        yield


def _function(function: Callable[..., object]) -> Function:
    inner = function.func if isinstance(function, partial) else function
    kind = _FOR_LABELS.get(inner.__name__, Function) if is_stateless(inner) else Function
    with tracing("loss"):
        return kind(trace_loss(function))


_remembered_function = cache(_function)


def _own_losses() -> dict[str, Callable[..., object]]:
    return {name: value for name, value in vars(losses).items() if name.islower() and callable(value)}


def _named(text: str) -> Loss:
    name, *numbers = text.split(":")
    if (own := _own_losses().get(name)) is None:
        return as_loss(_from_optax(text))
    try:
        return own if isinstance(own, Loss) and not numbers else own(*map(float, numbers))  # type: ignore[return-value]
    except TypeError:
        mend = (
            f"takes no number: {option('loss', name)}"
            if isinstance(own, Loss)
            else f"takes one number: {option('loss', name + ':0.9')}"
        )
        raise InputError(f"the {name} loss {mend}") from None
    except ValueError as error:
        raise InputError(f"{option('loss')} is {text!r}: {error}") from None


def _from_optax(name: str) -> Callable[..., object]:
    import optax

    if not callable(function := getattr(optax.losses, name, None)) or name.startswith("_"):
        known = ", ".join(_own_losses())
        raise InputError(f"{option('loss')} is {name!r}; it must be {known}, or a name in optax.losses")
    return function
