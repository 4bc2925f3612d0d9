"""How many steps does gradient descent need under each scaling? The data is the synthetic housing table."""

import warnings
from pathlib import Path

import jaxreg

HOUSING = Path(__file__).parents[1] / "data" / "housing.csv"
SCALES = ["none", "max", "mean", "zscore", "whiten"]


def main():
    # Some scalings are expected to run out of steps.
    with warnings.catch_warnings(action="ignore", category=jaxreg.FitWarning):
        # With no learning_rate, each scaling gets a rate that suits its own curvature.
        fits = {scale: jaxreg.fit(HOUSING, "price", scale=scale, max_steps=100_000) for scale in SCALES}

    print(f"{'scale':8}{'rate':>10}{'steps':>10}{'gap':>10}  status")
    for scale, fit in fits.items():
        print(f"{scale:8}{fit.learning_rate:10.3g}{fit.steps:10,}{fit.gap:10.2g}  {fit.status}")

    raw, zscore = fits["none"], fits["zscore"]
    fastest = min(fits, key=lambda scale: fits[scale].steps)
    print(
        f"\nConclusion: z-scores converge in {zscore.steps:,} steps. After {raw.steps:,}, the unscaled "
        f"cost is still {raw.gap / zscore.cost:.0%} above the optimum. The fastest scaling is {fastest}."
    )


if __name__ == "__main__":
    main()
