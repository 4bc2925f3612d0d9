"""Write the figures in docs/images, from the synthetic housing table."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import jaxreg
from jaxreg import plots

ROOT = Path(__file__).parents[1]
HOUSING = ROOT / "data" / "housing.csv"


def figures():
    yield "sweep", plots.overview(jaxreg.sweep(HOUSING, "price", steps=500))

    rates, momenta = np.geomspace(0.001, 3, 22), np.linspace(0, 0.9, 10)
    grid = jaxreg.sweep(HOUSING, "price", momentum=momenta, learning_rate=rates, steps=60)
    figure = Figure(figsize=(7.5, 4.4), layout="constrained")
    plots.heat_map(grid, figure.subplots())
    yield "heat_map", figure

    figure = Figure(figsize=(9.5, 5.6), layout="constrained")
    plots.contours(
        jaxreg.fit(HOUSING, "price", features=["size", "age"], learning_rate=0.3), figure.subplots(1, 2)
    )
    yield "contours", figure

    curved = jaxreg.solve(HOUSING, "price", features=["sqrt(size)", "age", "frontage*depth"])
    yield "fit", plots.overview(curved)


def main(folder=ROOT / "docs" / "images"):
    for name, figure in figures():
        figure.savefig(folder / f"{name}.png", dpi=100)


if __name__ == "__main__":
    main()
