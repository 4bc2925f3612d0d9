"""Results as text and as JSON."""

import json
from collections.abc import Container, Mapping, Sequence
from typing import Any

from jaxreg.errors import InputError, listing
from jaxreg.results import Fit, Sweep
from jaxreg.results.display import Table, page_of, text_table
from jaxreg.results.document import plain
from jaxreg.results.hypotheses import JointTest
from jaxreg.results.replicates import summarise


def as_json(content: object) -> str:
    return json.dumps(plain(content, lambda _: None))


def result(
    found: Fit | Sweep, wants_json: bool, given: Container[str] = (), tests: Sequence[JointTest] = ()
) -> str:
    """`given` has the options that were set. Whoever sets the pace of a descent is shown θ."""
    if isinstance(found, Fit):
        if wants_json:
            return as_json(
                _fit_fields(found) | ({"tests": [test._asdict() for test in tests]} if tests else {})
            )
        page = page_of(found, theta="learning_rate" in given or "steps" in given)
        return "\n".join([page.text(), *map(_test_text, tests)])
    if not wants_json:
        return _sweep_text(found)
    return as_json(_sweep_fields(found))


def check_text(check: Mapping[str, Any]) -> str:
    rows = [{"point": at["point"], **row} for at in check["gradients"] for row in at["parameters"]]
    differences = ", ".join(f"{at['finite_differences']} at {at['point']}" for at in check["gradients"])
    return "\n".join(
        [
            f"jax.grad against the closed-form partial derivatives (scale: {check['scale']})",
            text_table({name: [row[name] for row in rows] for name in rows[0]}),
            f"Finite differences: {differences}.\n",
            f"The compiled loop against the textbook's iterates, at α = {check['learning_rate']:.4g}",
            text_table({name: [row[name] for row in check["iterates"]] for name in check["iterates"][0]}),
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


def _sweep_fields(sweep: Sweep) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "trials": _records(sweep.columns),
        "best": None if (best := _best_of(sweep)) is None else _fit_fields(best),
        "best_index": sweep.best_index,
        "why_no_best": sweep.why_no_best,
    }
    if over_seeds := _over_seeds(sweep):
        fields["summary"] = _records(over_seeds)
    if sweep.cv_history is not None:
        fields |= {"cv_steps": sweep.cv_steps, "cv_history": sweep.cv_history}
    return fields


def _best_of(sweep: Sweep) -> Fit | None:
    """A saved sweep may have a winner, but not the user's function that its fit needs."""
    try:
        return sweep.best
    except InputError:
        return None


def _records(columns: Table) -> list[dict[str, object]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _over_seeds(sweep: Sweep) -> Table:
    return summarise(sweep.columns, sweep.varied, sweep.settings) if "seed" in sweep.varied else {}


def _test_text(test: JointTest) -> str:
    return f"Test of {listing(test.terms)} = 0: {test.distribution} = {test.statistic:.6g}, p = {test.p:.3g}"


def _sweep_text(sweep: Sweep) -> str:
    marks = ["best" if index == sweep.best_index else "" for index in range(len(sweep))]
    lines = [text_table({**sweep.columns, "": marks}), ""]
    if over_seeds := _over_seeds(sweep):
        lines += ["Over the seeds:", text_table(over_seeds), ""]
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
    best = _best_of(sweep)
    return "\n".join(
        [*lines, sweep.why_no_best if best is None else f"The best trial. {page_of(best).text()}"]
    )
