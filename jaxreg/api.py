"""`fit`, `solve` and `sweep`: their signatures, and what each option means."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Literal, Never, ParamSpec, TypeVar

from jaxreg.core.columns import Scale
from jaxreg.data.folds import CrossValidation
from jaxreg.data.reading import Words
from jaxreg.pipeline import run_fit, run_solve, run_sweep
from jaxreg.results import Fit, Sweep
from jaxreg.run.arguments import (
    CovType,
    Data,
    Listed,
    LossLike,
    Model,
    Numbers,
    OptimizerLike,
    Schedule,
    Several,
    Side,
)
from jaxreg.run.study import Search

P = ParamSpec("P")
R = TypeVar("R")


def fit(
    X: Data,
    y: Side | None = None,
    *,
    features: Sequence[str] | str | None = None,
    degree: int = 1,
    scale: Scale | None = "auto",
    scale_target: bool = False,
    ddof: int = 0,
    intercept: bool = True,
    l1: float = 0.0,
    l2: float = 0.0,
    sample_weight: Side | None = None,
    counts: bool = False,
    loss: LossLike | None = None,
    model: Model | None = None,
    init: Any = None,
    learning_rate: float | Schedule | None = None,
    steps: int | None = None,
    max_steps: int | None = None,
    epsilon: float | None = None,
    optimizer: OptimizerLike | None = None,
    batch_size: int | None = None,
    seed: int = 0,
    record_every: int | None = None,
    distributed: bool = False,
    progress: bool = True,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    na_values: Words | None = None,
    keep_na: Words | None = None,
    date_format: str | None = None,
    sheet: str | int | None = None,
    header: bool | None = None,
    names: Sequence[str] | None = None,
    skip_lines: str | int | Sequence[str | int] | None = None,
    **optimizer_options: Any,
) -> Fit:
    """Minimise J = (Σ sᵢ·loss(f(xᵢ), yᵢ) + ½·l2·‖w‖²) / m by gradient descent.

    With no descent option the run ends at the optimum. Least squares takes its rate from the curvature,
    and any other loss or model takes the method of `solve`. With a rate or an optimizer it is the descent
    that you asked for, and `gap` says how far above the optimum it ended.

    Example:
        >>> fit([1, 2, 3], [3, 5, 7], learning_rate=0.5, steps=100).weights.round(6)
        array([2.])

    Data options:
        X: An array, a table, or the path of a file, a glob or a Parquet folder.
        y: An array, a column's name, or a term such as "log(price)". Default: the table's last column.
        features: Terms, such as "size", "log(age)", "a^2", "a*b", "a/b" or "category(a)". Default: every
            other column.
        degree: Add all products of the numeric terms up to this degree. Default: 1.
        scale: "none", "max", "mean", "zscore" or "whiten". Default: "auto", which is z-scores, whitened
            if the pace is left to jaxreg and would be slow. It leaves the features of a `model` alone.
        scale_target: Whether to fit the z-scores of y. `theta`, the costs, `l1` and a loss's own numbers are
            then in those units, while weights and predictions stay in the units of y. Default: False.
        ddof: 0 or 1: z-scores divide by m − ddof. Default: 0.
        intercept: Whether the linear model has one. Default: True.
        l1: The lasso penalty: adds l1·‖w‖₁ on the scaled weights to J. Default: 0.
        l2: The ridge penalty on the scaled weights, or on all of a `model`'s parameters. Default: 0.
        sample_weight: The sᵢ, as an array or a column's name; m is their sum. Default: all 1.
        counts: Whether a weight counts rows, for standard errors. Default: False, so weights are relative.
        loss: One of `jaxreg.losses`, its name, or a function loss(prediction, y) for each row.
            Default: half the squared error.
        model: A function model(params, X) that gives a number for each row. Default: w·x + b.
        init: The pytree of parameters from which `model` starts, an equinox or flax module, or a function
            init(key) that gives one. Default: none; θ starts at zero.
        distributed: Whether each process of a jax.distributed job holds some of the rows. Default: False.
        progress: Whether to show a bar for long work, on a terminal. Default: True.

    File options:
        sep: The separator between cells. Default: judged from the file.
        decimal: The decimal mark, "." or ",". Default: judged from the file.
        encoding: Of a text file. Default: UTF-8.
        na_values: Words for a missing value, such as -200, besides the usual ones. Default: none.
        keep_na: Usual marks, such as "NA", that are levels in a text column. Default: none.
        date_format: How dates are written, such as "%d/%m/%y". Default: judged from the column.
        sheet: The name or position of a workbook's sheet. Default: the only one with data.
        header: Whether the first row holds names. Default: judged from the file.
        names: A name for each column. Default: the header's, or x1, x2, …
        skip_lines: Lines to pass over, counted from 1, such as "2,40-". Default: none.

    Descent options:
        learning_rate: α, or an optax schedule. Default: from the curvature, or from a short trial.
        steps: Take exactly this many updates. Default: as many as it takes to converge.
        max_steps: The limit when `steps` is not given. Default: 100,000 for least squares, else 10,000.
        epsilon: Stop once a step changes the cost by at most this. Default: stop at the optimum.
        optimizer: An optax factory, its name, or a built optimizer. Default: optax.sgd.
        batch_size: The rows in a minibatch. Default: all.
        seed: Shuffles minibatches, is the key of `init`, and deals the folds of a sweep. Default: 0.
        record_every: Keep the cost of every k-th step in `history`. Default: 1.
        **optimizer_options: Further keywords for the optimizer, such as `momentum`.
    """
    given = _given(fit, locals())
    return run_fit(X, y, given)


def solve(
    X: Data,
    y: Side | None = None,
    *,
    features: Sequence[str] | str | None = None,
    degree: int = 1,
    scale: Scale | None = "auto",
    scale_target: bool = False,
    ddof: int = 0,
    intercept: bool = True,
    l1: float = 0.0,
    l2: float = 0.0,
    sample_weight: Side | None = None,
    counts: bool = False,
    loss: LossLike | None = None,
    model: Model | None = None,
    init: Any = None,
    cov_type: CovType = "nonrobust",
    cluster: Side | None = None,
    distributed: bool = False,
    progress: bool = True,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    na_values: Words | None = None,
    keep_na: Words | None = None,
    date_format: str | None = None,
    sheet: str | int | None = None,
    header: bool | None = None,
    names: Sequence[str] | None = None,
    skip_lines: str | int | Sequence[str | int] | None = None,
    **unknown: Never,
) -> Fit:
    """Find the optimum of the cost that `fit` descends, with evidence that it is one.

    Least squares takes one factorisation, refined to full accuracy, and gives standard errors. Dependent
    columns get the answer of least norm in scaled units. A smooth loss takes Newton's method, a quantile
    an interior point method, and your own model Gauss-Newton in a trust region.

    Example:
        >>> solve([1, 2, 3, 4, 5], [3, 5, 7, 9, 500], loss="absolute").weights.round(6)
        array([2.])

    Inference options:
        cov_type: "HC0" to "HC3" for errors that allow unequal variances. Default: "nonrobust".
        cluster: Each row's cluster, as an array or a column's name. Default: rows are independent.
    """
    given = _given(solve, locals())
    return run_solve(X, y, given)


def _told_the_order(function: Callable[P, R]) -> Callable[P, R]:
    """A signature forgets the order of the caller's keywords, which is that of a sweep's table."""

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        keywords["_order"] = list(keywords)
        return function(*arguments, **keywords)

    return call


@_told_the_order
def sweep(
    X: Data,
    y: Side | None = None,
    *,
    cv: CrossValidation | None = None,
    trials: Listed | None = None,
    prune: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
    features: Sequence[str] | str | None = None,
    degree: Numbers[int] = 1,
    scale: Several[Scale | None] = "auto",
    scale_target: bool = False,
    ddof: Numbers[int] = 0,
    intercept: Several[bool] = True,
    l1: Numbers[float] | Literal["path"] = 0.0,
    l2: Numbers[float] = 0.0,
    sample_weight: Side | None = None,
    counts: bool = False,
    loss: Several[LossLike | None] = None,
    model: Several[Model] | None = None,
    init: Any = None,
    learning_rate: Numbers[float | Schedule] | None = None,
    steps: Numbers[int | None] = None,
    max_steps: Numbers[int | None] = None,
    epsilon: Numbers[float | None] = None,
    optimizer: Several[OptimizerLike] | None = None,
    batch_size: Numbers[int | None] = None,
    seed: Numbers[int] = 0,
    record_every: int | None = None,
    distributed: bool = False,
    progress: bool = True,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    na_values: Words | None = None,
    keep_na: Words | None = None,
    date_format: str | None = None,
    sheet: str | int | None = None,
    header: bool | None = None,
    names: Sequence[str] | None = None,
    skip_lines: str | int | Sequence[str | int] | None = None,
    **optimizer_options: Any,
) -> Sweep:
    """Run `fit` for every combination of the options that are given as lists.

    Rates, penalties and the numbers of an optimizer or a loss run under one vmap. With no learning_rate it
    tries a 1, 3, 10 ladder up through divergence, unless only penalties, degree, intercept or loss vary:
    each trial then runs to its optimum.

    Example:
        >>> sweep([1, 2, 3], [3, 5, 7], learning_rate=[0.01, 1, 3]).table.status.tolist()
        ['converged', 'converged', 'diverged']

    Sweep options:
        cv: A number of folds, a share of the rows to hold out, "loo", a scikit-learn splitter, or
            (train, test) pairs of row positions. Held-out error then ranks the trials. Default: cost does.
        trials: The options of each trial, as dicts or a table. Default: every combination of the lists.
        prune: Whether to stop trials of poor held-out error early, by successive halving. Default: False.
        checkpoint: A file in which to keep the work so far. The same call resumes from it. Default: none.
    """
    given = _given(sweep, locals())
    order = [name for name in given.pop("_order") if name not in (*Search._fields, "checkpoint")]
    options = {name: given[name] for name in order if name in given}
    return run_sweep(X, y, Search(cv, trials, prune), checkpoint, options)


def _given(function: Callable[..., object], arguments: dict[str, Any]) -> dict[str, Any]:
    """The options that a call has moved from their defaults, and its further keywords."""
    defaults = inspect.unwrap(function).__kwdefaults__
    own = {name: arguments[name] for name, default in defaults.items() if arguments[name] is not default}
    return own | arguments.get("optimizer_options", {}) | arguments.get("unknown", {})


def _share_options(function: Callable[..., object], until: str = "\0") -> None:
    """Each option is described once, under `fit`, and `help` shows it wherever it applies."""
    _, heading, options = inspect.cleandoc(fit.__doc__ or "").partition("Data options:")
    function.__doc__ = f"{inspect.cleandoc(function.__doc__ or '')}\n\n{heading}{options.partition(until)[0]}"


_share_options(solve, until="Descent options:")
_share_options(sweep)
