"""Print how many digits jaxreg and its peers get right on NIST's certified least squares problems.

    python scripts/nist_digits.py FOLDER

FOLDER holds NAME.csv for each set (y first) and certified.json (degree, intercept, coef and stderr of each).
"""

import json
import sys
from pathlib import Path

import numpy as np
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression

import jaxreg


def digits(found, certified):
    """The fewest correct digits of any value, up to 15. An error in a certified 0 is absolute."""
    certified = np.array(certified, float)
    error = np.max(np.abs(found - certified) / np.where(certified == 0, 1, np.abs(certified)))
    return max(0.0, -np.log10(max(error, 1e-15)))


def row(folder, name, certified):
    table = np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1)
    X, y, degree, intercept = table[:, 1:], table[:, 0], certified["degree"], certified["intercept"]
    ours = jaxreg.solve(X, y, degree=degree, intercept=intercept).summary()
    powers = np.hstack([X**power for power in range(1, degree + 1)])
    design = np.column_stack([np.ones(len(X)), powers]) if intercept else powers
    sklearn = LinearRegression(fit_intercept=intercept).fit(powers, y)
    peers = [
        np.append([sklearn.intercept_] * intercept, sklearn.coef_),
        sm.OLS(y, design).fit().params,
        sm.OLS(y, design).fit(method="qr").params,
        np.linalg.lstsq(design, y)[0],
    ]
    scores = [digits(ours.coef, certified["coef"]), digits(ours.stderr, certified["stderr"])]
    scores += [digits(peer, certified["coef"]) for peer in peers]
    return f"| {name} | {' | '.join(f'{score:.1f}' for score in scores)} |"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    folder = Path(sys.argv[1])
    print(
        "| Set | jaxreg | its standard errors | scikit-learn | statsmodels | statsmodels, QR | NumPy lstsq |"
    )
    print("|---|" + "--:|" * 6)
    for name, certified in json.loads((folder / "certified.json").read_text()).items():
        print(row(folder, name, certified))
