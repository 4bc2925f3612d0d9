"""Results as text and as JSON."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxreg.results import Fit, Sweep
from jaxreg.results.document import plain

_DIGITS = {
    "coef": 10,
    "cost": 8,
    "autodiff": 12,
    "on_rows": 12,
    "closed_form": 12,
    "t": 4,
    "p": 3,
    "gap": 3,
    "relative_error": 2,
}


def as_json(content: object) -> str:
    return json.dumps(plain(content, lambda _: None))


def result(found: Fit | Sweep, wants_json: bool) -> str:
    if isinstance(found, Fit):
        return as_json(_fit_fields(found)) if wants_json else _fit_text(found)
    if not wants_json:
        return _sweep_text(found)
    trials = [dict(zip(found.columns, row, strict=True)) for row in zip(*found.columns.values(), strict=True)]
    best = None if found.best_index is None else _fit_fields(found.best)
    return as_json(
        {"trials": trials, "best": best, "best_index": found.best_index, "why_no_best": found.why_no_best}
    )


def check_text(check: Mapping[str, Any]) -> str:
    rows = [{"point": at["point"], **row} for at in check["gradients"] for row in at["parameters"]]
    differences = ", ".join(f"{at['finite_differences']} at {at['point']}" for at in check["gradients"])
    return "\n".join(
        [
            f"jax.grad against the closed-form partial derivatives (scale: {check['scale']})",
            _table({name: [row[name] for row in rows] for name in rows[0]}),
            f"Finite differences: {differences}.\n",
            f"The compiled loop against the textbook's iterates, at α = {check['learning_rate']:.4g}",
            _table({name: [row[name] for row in check["iterates"]] for name in check["iterates"][0]}),
            "\nAll agree." if check["ok"] else "\nThe check FAILED.",
        ]
    )


def _fit_fields(fit: Fit) -> dict[str, Any]:
    fields = {"target": fit.target, **fit.to_dict()}
    if fit.status == "interrupted":  # Whoever pressed Ctrl-C should not wait for millions of costs.
        del fields["history"]
    if fit.stderr is not None:
        names, columns = fit.coefficient_table()
        fields["summary"] = {"term": names, **columns}
    return fields


def _fit_text(fit: Fit) -> str:
    dropped = f" ({fit.rows_dropped:,} left out)" if fit.rows_dropped else ""
    lines = [f"Target {_cell(fit.target)}, {fit.rows:,} rows{dropped}"]
    if fit.status in ("diverged", "pruned"):
        return "\n".join([*lines, fit.explain()])
    names, columns = fit.coefficient_table()
    is_exact = fit.loss == "squared" and not fit.steps and math.isnan(fit.learning_rate)
    lines += [
        "",
        _table({"term": names, **(columns if fit.stderr is not None else {"coef": columns["coef"]})}),
        "",
    ]
    deviation = "" if math.isnan(fit.residual_sd) else f", residual deviation {fit.residual_sd:.6g}"
    measure = "R²" if fit.loss in ("squared", "function") else "share of deviance explained"
    r2 = "" if math.isnan(fit.r2) else f", {measure} {fit.r2:{'.10f' if fit.r2 > -1e6 else '.3g'}}"
    lines.append(f"Cost {fit.cost:.8g}{r2}{deviation}")
    lines.append(
        f"Rank {fit.rank} of {len(names)}, condition number {fit.condition_number:.3g}, scale {fit.scale}"
    )
    if is_exact:
        return "\n".join([*lines, fit.inference_note or "Intervals are at 95%."])
    if not math.isnan(fit.learning_rate):
        lines.append(f"Plain descent is stable below 2/L = {fit.max_learning_rate:.4g}.")
    return "\n".join([*lines, fit.explain()])


def _sweep_text(sweep: Sweep) -> str:
    marks = ["best" if index == sweep.best_index else "" for index in range(len(sweep))]
    lines = [_table({**sweep.columns, "": marks}), ""]
    meanings = {
        "max_steps": "ran out of steps",
        "stalled": "no more progress, and no evidence of an optimum",
        "unbounded": "there is no optimum",
        "diverged": "the rate is too large, so the cost grows",
        "pruned": "dropped for its held-out error, and not fitted on all the rows",
        "interrupted": "stopped by Ctrl-C",
    }
    lines += [
        f"{status}: {meaning}" for status, meaning in meanings.items() if status in sweep.columns["status"]
    ]
    lines += ["gap: the cost above the exact optimum", ""]
    return "\n".join([*lines, sweep.why_no_best or f"The best trial. {_fit_text(sweep.best)}"])


def _table(columns: Mapping[str, Sequence[object] | np.ndarray]) -> str:
    """Never wrapped or cut to the terminal's width, which would lose digits."""
    from rich.cells import cell_len

    padded = []
    for name, values in columns.items():
        cells = [name, *(_cell(value, _DIGITS.get(name, 6)) for value in values)]
        width, is_text = max(map(cell_len, cells)), isinstance(values[0], str)
        gaps = [" " * (width - cell_len(cell)) for cell in cells]
        padded.append([cell + gap if is_text else gap + cell for cell, gap in zip(cells, gaps, strict=True)])
    return "\n".join("  ".join(row).rstrip() for row in zip(*padded, strict=True))


def _cell(value: object, digits: int = 6) -> str:
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.{digits}g}"
    # A control character in a column's name must not reach the terminal.
    return str(value) if str(value).isprintable() else repr(str(value))
