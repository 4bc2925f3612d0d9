"""Print the correct digits of jaxreg and SciPy on NIST's nonlinear problems, from both of their starts.

python scripts/nist_nonlinear.py FOLDER
"""

import json
import sys
import warnings
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from scipy.optimize import curve_fit

import jaxreg


def model_of(expression, xp=jnp, units=1.0):
    """NIST's formula as a model, with its parameters measured in `units`."""
    functions = {name: getattr(xp, name) for name in ("exp", "cos", "sin", "arctan", "pi")}

    def model(params, X):
        params = params * units
        names = {f"b{index + 1}": params[index] for index in range(len(params))}
        return eval(
            expression,
            {"__builtins__": {}},
            functions | names | {"x": X[:, 0], "x1": X[:, 0], "x2": X[:, -1]},
        )

    return model


def digits(found, certified):
    with np.errstate(all="ignore"):
        errors = np.abs(np.subtract(found, certified) / certified)
        return float(np.clip(np.nan_to_num(-np.log10(errors.max())), 0, 11))


def by_scipy(problem, start, **options):
    model = model_of(problem["model"], np)
    try:
        return curve_fit(
            lambda X, *params: model(np.array(params), X), problem["X"], problem["y"], start, **options
        )[0]
    except RuntimeError:  # It ran out of evaluations.
        return np.full(len(start), np.nan)


def row(name, problem):
    fits = [
        jaxreg.solve(problem["X"], problem["y"], model=model_of(problem["model"]), init=np.array(start))
        for start in problem["starts"]
    ]
    tight = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "maxfev": 100_000}
    columns = [
        [digits(fit.params, problem["params"]) for fit in fits],
        [digits(fit.stderr, problem["stderr"]) for fit in fits],
        *(
            [digits(by_scipy(problem, start, **options), problem["params"]) for start in problem["starts"]]
            for options in ({}, tight)
        ),
    ]
    return f"| {name} | " + " | ".join(", ".join(f"{each:.1f}" for each in pair) for pair in columns) + " |"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(
        "| Problem | jaxreg | its standard errors | `curve_fit` | `curve_fit`, at 1e-15 |"
        "\n|---|--:|--:|--:|--:|"
    )
    for name, problem in json.loads((Path(sys.argv[1]) / "certified.json").read_text()).items():
        print(row(name, problem), flush=True)
