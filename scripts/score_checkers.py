"""Score gradient checkers on the project's own cases, and time jaxreg's.

python scripts/score_checkers.py [NUMBER_OF_NESTS]
"""

import statistics
import sys
import time
import traceback
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize
from jax._src.api_util import InternalFloatingPointError
from jax.flatten_util import ravel_pytree
from jax.test_util import check_grads

sys.path.insert(0, str(Path(__file__).parents[1]))
from jaxreg.gradcheck import check_gradient, staging
from tests.gradcheck import cases, nests
from tests.gradcheck.lines import line_of


def jaxreg_passes(case):
    return {"ok": True, "wrong": False, "inconclusive": None}[
        check_gradient(case.fun, case.params, case.grad).verdict
    ]


def check_grads_passes(case):
    """At its defaults. It takes no closed form, so one is installed as the function's reverse rule."""
    fun, params = case.fun, jax.tree.map(lambda leaf: jnp.asarray(leaf, float), case.params)
    try:
        if case.grad:
            given = jax.tree.map(lambda leaf: jnp.asarray(leaf, float), closed_form(case, params))
            fun = cases.with_vjp(case.fun, lambda _: given)
        check_grads(fun, (params,), order=1, modes=["rev"])
    except (AssertionError, ValueError):
        return False
    return True


def scipy_passes(case):
    """check_grad returns a norm and no verdict; it passes here below 1e-5 of max(1, the gradient's norm)."""
    point, unravel = ravel_pytree(jax.tree.map(lambda leaf: jnp.asarray(leaf, float), case.params))
    gradient = closed_form(case, unravel(point)) if case.grad else jax.grad(case.fun)(unravel(point))
    flat = np.asarray(ravel_pytree(gradient)[0])
    error = scipy.optimize.check_grad(
        lambda x: float(case.fun(unravel(x))), lambda _: flat, np.asarray(point)
    )
    return bool(error <= 1e-5 * max(1.0, np.linalg.norm(flat)))


def debug_nans_passes(case):
    return (
        first_nan(jax.grad(case.fun), jax.tree.map(lambda leaf: jnp.asarray(leaf, float), case.params))
        is None
    )


def first_nan(derivative, params):
    """None if `jax.debug_nans` stays quiet. Else every line in its traceback and in those of its causes."""
    try:
        with jax.debug_nans(True):
            jax.block_until_ready(derivative(params))
    except (FloatingPointError, InternalFloatingPointError) as error:  # the second escapes from some nests
        return "".join(traceback.format_exception(error)).replace('", line ', ":").replace(", in ", " in ")
    return None


def closed_form(case, params):
    return case.grad(jax.tree.map(np.asarray, params))


def seconds(call, *args):
    start = time.perf_counter()
    call(*args)
    return time.perf_counter() - start


def score(name, passes):
    missed = [case.name for case in cases.WRONG if passes(case) is not False]
    alarms = [case.name for case in cases.CORRECT if passes(case) is not True]
    first, again = [], []
    for case in cases.CORRECT:
        jax.clear_caches()
        staging.executables.clear()
        first.append(seconds(passes, case))
        again.append(seconds(passes, case))
    times = " | ".join(f"{1e3 * statistics.median(runs):.0f} ms" for runs in (first, again))
    print(f"| {name} | {len(cases.WRONG) - len(missed)} | {len(alarms)} | {times} |")
    return f"{name}\n  missed: {missed}\n  false alarms: {alarms}"


def score_nests(count):
    """Each checker returns None for a pass, and else the text of its complaint."""

    def with_jaxreg(fun, w, _):
        report = check_gradient(fun, w)
        return None if report.ok else report.source or ""

    def with_check_grads(fun, w, mode):
        try:
            check_grads(fun, (w,), order=1, modes=[mode])
        except AssertionError as error:
            return str(error)
        return None

    def with_debug_nans(fun, w, mode):
        return first_nan((jax.grad if mode == "rev" else jax.jacfwd)(fun), w)

    print(f"\n| Checker | Faults caught, of {count} | Lines named | False alarms, of {count} |")
    print("|---|---|---|---|")
    checkers = {"jaxreg": with_jaxreg, "`check_grads`": with_check_grads, "`jax.debug_nans`": with_debug_nans}
    for name, checker in checkers.items():
        caught = named = alarms = 0
        for build, fault, w, mode in map(nests.draw, range(count)):
            complaint = checker(build(fault), jnp.asarray(w), mode)
            caught += complaint is not None
            named += line_of(fault) in (complaint or "")
            alarms += checker(build(nests.good_jvp), jnp.asarray(w), mode) is not None
            jax.clear_caches()
        print(f"| {name} | {caught} | {named} | {alarms} |")


def time_hundred_parameters():
    X, y = cases.regression(1000, 99)
    params = {"w": np.linspace(-1, 1, 99), "b": 0.5}
    first, again = (seconds(check_gradient, cases.cost(X, y), params, cases.slopes(X, y)) for _ in range(2))
    print(f"100 parameters, 1,000 rows: {first:.2f} s with compilation, {again:.2f} s again")


def time_million_parameters():
    w = np.random.default_rng(0).normal(size=1_000_000)
    fault = cases.one_percent(len(w), 617_283)
    fun = cases.total(lambda w: jnp.log1p(w**2))
    gradient, on_device = jax.jit(jax.grad(fun)), jnp.asarray(w)
    unit = statistics.median(seconds(lambda: gradient(on_device).block_until_ready()) for _ in range(50))

    def faulty(w):
        return 2 * w / (1 + w**2) * fault

    for name, pair in (("closed form", (fun, faulty)), ("custom_vjp", (cases.with_vjp(fun, faulty), None))):
        start = time.perf_counter()
        report = check_gradient(pair[0], w, pair[1])
        took = time.perf_counter() - start
        print(
            f"1,000,000 parameters, 1% fault in the {name}: {report.verdict} at {report.location}"
            f" in {took:.1f} s, the time of {took / unit:,.0f} compiled gradients"
        )


def main():
    jax.config.update("jax_enable_x64", True)  # the other checkers need it
    warnings.simplefilter("ignore", RuntimeWarning)
    time_hundred_parameters()
    time_million_parameters()
    print(f"\n| Checker | Bugs caught, of {len(cases.WRONG)} | False alarms, of {len(cases.CORRECT)}", end="")
    print(" | First call | Repeat call |\n|---|---|---|---|---|")
    checkers = {"jaxreg": jaxreg_passes, "`check_grads`": check_grads_passes, "SciPy": scipy_passes}
    checkers["`jax.debug_nans`"] = debug_nans_passes
    print("", *[score(name, passes) for name, passes in checkers.items()], sep="\n")
    score_nests(int(sys.argv[1]) if sys.argv[1:] else 40)


if __name__ == "__main__":
    main()
