"""The entry points: trace the user's function at two precisions, then have it examined."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from . import versions
from .autodiff import Autodiff
from .call import Call
from .closed_form import ClosedForm
from .derivatives import gradient
from .examination import examine
from .inquiry import Witnesses
from .layout import PyTree
from .report import GradientReport
from .staging import Stage


def check_gradient(
    fun: Callable[..., PyTree],
    params: PyTree,
    grad: Callable[..., PyTree] | None = None,
    *,
    args: tuple[Any, ...] = (),
    has_aux: bool = False,
    argnums: int | Sequence[int] = 0,
    order: int = 1,
    seed: int = 0,
) -> GradientReport:
    """Compare autodiff, a closed form and finite differences, and name the line if autodiff is wrong.

    The comparison is in float64, with error bars, so there is no tolerance to choose. Autodiff is checked
    in reverse and in forward mode, and again at the precision in which your program runs.

    Args:
        fun: `fun(params, *args)` returns a number, an array or a pytree of them.
        params: Any pytree, such as an equinox or flax module. Its floating-point leaves are checked.
        grad: A closed form with the same arguments. It returns a pytree like `params`, or for other
            outputs than one number the Jacobian, as `jax.jacrev` would. It may be plain NumPy.
        args: Further arguments of `fun` and `grad`.
        has_aux: Whether `fun` returns a pair, of which only the first is differentiated.
        argnums: Which arguments to differentiate by: 0 is `params`, 1 the first of `args`.
        order: 2 also checks a Hessian-vector product.
        seed: Fixes the random directions and cotangents.

    Returns:
        A `GradientReport`, which is true if the verdict is "ok".

    Raises:
        ValueError: If an argument is not as described.

    Example:
        >>> import jax.numpy as jnp
        >>> report = check_gradient(lambda w: jnp.sum(w**2), jnp.array([1.0, 2.0]), lambda w: w)
        >>> report.verdict, report.culprit, report.hint
        ('wrong', 'closed_form', 'the gradient is too small by a factor of 2')
    """
    _validate(fun, grad, args, order, seed)
    user = Stage(x64=jax.dtypes.canonicalize_dtype(float) == np.float64, in_double=False)
    rng = np.random.default_rng(seed)
    with _probing():
        call = Call(fun, (params, *args), _positions(argnums, 1 + len(args)), has_aux)
        autodiff = versions.in_double(call, user)
        autodiff.start_compiling()
        as_called, note = versions.as_called(call, user, autodiff)
        closed_form = None if grad is None else ClosedForm(grad, call, autodiff.stage)
        cotangent = versions.random_cotangent(call.outputs, autodiff, rng)
        witnesses = Witnesses(autodiff, as_called, closed_form, call.layout)
        report = examine(witnesses, cotangent, rng)
        if order == 2 and report.ok:
            report = _second_order(report, witnesses, cotangent, rng)
        return replace(report, coverage=report.coverage + note, modes=autodiff.modes)


def assert_gradient(
    fun: Callable[..., PyTree],
    params: PyTree,
    grad: Callable[..., PyTree] | None = None,
    *,
    args: tuple[Any, ...] = (),
    has_aux: bool = False,
    argnums: int | Sequence[int] = 0,
    order: int = 1,
    seed: int = 0,
) -> None:
    """`check_gradient` for a test: fail unless the verdict is "ok".

    Args:
        fun: `fun(params, *args)` returns a number, an array or a pytree of them.
        params: Any pytree. Its floating-point leaves are checked.
        grad: A closed form of the gradient or Jacobian, with the same arguments as `fun`.
        args: Further arguments of `fun` and `grad`.
        has_aux: Whether `fun` returns a pair, of which only the first is differentiated.
        argnums: Which arguments to differentiate by: 0 is `params`, 1 the first of `args`.
        order: 2 also checks a Hessian-vector product.
        seed: Fixes the random directions and cotangents.

    Raises:
        AssertionError: With the report as its message.

    Example:
        >>> import jax.numpy as jnp
        >>> assert_gradient(lambda w: jnp.sum(w**2), jnp.array([1.0, 2.0]), lambda w: 2 * w)
    """
    __tracebackhide__ = True
    report = check_gradient(
        fun, params, grad, args=args, has_aux=has_aux, argnums=argnums, order=order, seed=seed
    )
    if not report.ok:
        raise AssertionError(str(report))


def _validate(fun: object, grad: object, args: object, order: object, seed: object) -> None:
    if not callable(fun):
        raise ValueError(f"fun must be a function of params, not {type(fun).__name__}")
    if grad is not None and not callable(grad):
        raise ValueError(
            f"grad must be a function, not {type(grad).__name__}; pass `lambda params: gradient`"
        )
    if not isinstance(args, tuple | list):
        raise ValueError(f"args must be a tuple, not {type(args).__name__}; write args=(value,)")
    if order not in (1, 2):
        raise ValueError(f"order must be 1 or 2, not {order!r}")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise ValueError(f"seed must be a non-negative integer, not {seed!r}")


def _positions(argnums: int | Sequence[int], count: int) -> int | tuple[int, ...]:
    several = isinstance(argnums, Sequence)
    given = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    positions = [int(n) % count for n in given if isinstance(n, int | np.integer) and -count <= n < count]
    if not given or len(set(positions)) < len(given):
        raise ValueError(
            f"argnums must be one or more distinct integers from 0 to {count - 1}, not {argnums!r}"
        )
    return tuple(positions) if several else positions[0]


@contextmanager
def _probing() -> Iterator[None]:
    """Probes leave the function's domain on purpose, so neither a NaN nor a refusal may raise an alarm."""
    callbacks, quiet = logging.getLogger("jax._src.callback"), logging.Filter("nothing")
    callbacks.addFilter(quiet)  # it logs each exception that it also raises
    try:
        with (
            jax.enable_x64(True),
            jax.disable_jit(False),
            jax.debug_nans(False),
            jax.debug_infs(False),
            np.errstate(all="ignore"),
        ):
            yield
    finally:
        callbacks.removeFilter(quiet)


def _second_order(
    first: GradientReport, witnesses: Witnesses, cotangent: np.ndarray, rng: np.random.Generator
) -> GradientReport:
    """The gradient of ∇f·v is the Hessian times v, so the same check applies."""
    autodiff, as_called, _, layout = witnesses
    size = np.abs(autodiff.point)
    vector = np.where(size > 0, size, 1.0) * rng.standard_normal(len(size))

    def along_vector(of: Autodiff) -> Autodiff:
        def product(x: jax.Array) -> jax.Array:
            found = gradient(of.modes[0], of.function, x, jnp.asarray(cotangent, x.dtype))
            return jnp.vdot(found, vector.astype(x.dtype))[None]

        return Autodiff(product, of.stage, of.point)

    as_called = along_vector(as_called) if as_called else None
    as_called = as_called if as_called and as_called.modes else None
    second = examine(Witnesses(along_vector(autodiff), as_called, None, layout), np.ones(1), rng)
    if second.ok:
        return replace(first, coverage=f"{first.coverage} A Hessian-vector product was checked as well.")
    return replace(second, hint=f"first derivatives pass, but in the Hessian-vector product {second.hint}")
