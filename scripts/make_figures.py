"""Write the figures of docs/plots.md in docs/images, from the synthetic housing table."""

import warnings
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

import jaxreg
from jaxreg import plots

ROOT = Path(__file__).parents[1]
HOUSING = ROOT / "data" / "housing.csv"


def pair(height):
    return Figure(figsize=(10, height), layout="constrained").subplots(1, 2)


def figures():
    yield "sweep", plots.overview(jaxreg.sweep(HOUSING, "price", steps=500))

    terms = {
        "quadratic": ["size", "size^2"],
        "cubic": ["size", "size^2", "size^3"],
        "root": ["size", "sqrt(size)"],
    }
    fits = {name: jaxreg.solve(HOUSING, "price", features=features) for name, features in terms.items()}
    left, right = pair(4)
    plots.fitted_curves(fits, left)
    yield "fits", plots.fitted_curve(fits["root"], right).figure

    fit = jaxreg.fit(HOUSING, "price", features=["size", "age"], learning_rate=0.3, steps=40)
    yield "contours", plots.contours(fit, pair(5))[0].figure

    rates = {"sgd": [0.03, 0.3], "adam": [3, 30]}
    trials = [{"optimizer": name, "learning_rate": rate} for name in rates for rate in rates[name]]
    with warnings.catch_warnings(action="ignore", category=jaxreg.FitWarning):  # Minibatches never settle.
        study = jaxreg.sweep(
            HOUSING, "price", trials=trials, batch_size=[16, 128], seed=[0, 1, 2], steps=400, cv=0.2
        )
    yield "study", plots.curve_panels(study)

    yield "path", plots.overview(jaxreg.sweep(HOUSING, "price", degree=2, l1="path", cv=5))


def main(folder=ROOT / "docs" / "images"):
    for name, figure in figures():
        path = folder / f"{name}.png"
        figure.savefig(path, dpi=80)
        Image.open(path).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


if __name__ == "__main__":
    main()
