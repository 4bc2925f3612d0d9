"""Standard errors of a least squares fit, and the tests and intervals that follow from them."""

from typing import Any

import numpy as np

from jaxreg.engine.problem import Problem
from jaxreg.errors import InputError


def standard_errors(problem: Problem, cost: float, l2: float) -> dict[str, Any]:
    """The fields of a Fit that inference fills. Weights count as repeated rows."""
    weight, design = problem.summary.weight, problem.design
    freedom = weight - problem.rank
    if l2:
        return {"inference_note": "Standard errors do not apply: the penalty biases the weights."}
    if freedom <= 1e-9 * weight:
        rows = (
            f"{weight:g} rows" if weight == problem.summary.rows else f"weights that count as {weight:g} rows"
        )
        note = f"Standard errors do not apply: {rows} leave nothing over for {problem.rank} parameters."
        return {"inference_note": note}
    variance = 2 * cost * weight / freedom
    # Whitened coordinates and the mean of y are uncorrelated, each with the variance σ²/m.
    spread = design.to_original(np.vstack([-problem.shift[:-1] @ problem.readout, problem.readout]))
    stderr = np.sqrt(variance / weight * (np.sum(spread**2, axis=1) + np.eye(1, len(spread))[0]))
    note = ""
    if problem.is_deficient:
        stderr[_undetermined(problem)] = np.nan
        note = "A coefficient that the data do not determine has no standard error."
    return {
        "stderr": stderr[1 - problem.intercept :],
        "residual_sd": float(np.sqrt(variance)),
        "degrees_of_freedom": float(freedom),
        "inference_note": note,
    }


def _undetermined(problem: Problem) -> Any:
    """Which of [bias, weights] change along directions that the data do not see."""
    unseen = np.random.default_rng(0).normal(size=len(problem.lengths))
    unseen -= problem.row_space @ (problem.row_space.T @ unseen)
    is_free = (problem.is_dependent | ~problem.row_space.any(axis=1)) & ~problem.is_constant
    slopes = unseen * is_free / problem.lengths
    mix, means = problem.design.inverse.mix, problem.design.inverse.offset - problem.shift[:-1]
    moves = slopes != 0 if mix is None else np.abs(mix @ slopes) > 1e-9 * (abs(mix) @ np.abs(slopes))
    return np.append(abs(means @ slopes) > 1e-9 * np.abs(means * slopes).sum(), moves | problem.is_constant)


def table(values: Any, stderr: Any, freedom: float, confidence: float) -> dict[str, Any]:
    if not 0 < confidence < 1:
        raise InputError(f"confidence is {confidence!r}; it must be between 0 and 1, such as 0.95")
    if stderr is None:
        return {"coef": values} | dict.fromkeys(("stderr", "t", "p", "ci_low", "ci_high"), values * np.nan)
    from scipy.special import stdtr, stdtrit

    with np.errstate(all="ignore"):
        t, reach = values / stderr, stderr * stdtrit(freedom, (1 + confidence) / 2)
    p = 2 * stdtr(freedom, -np.abs(t))
    return {
        "coef": values,
        "stderr": stderr,
        "t": t,
        "p": p,
        "ci_low": values - reach,
        "ci_high": values + reach,
    }
