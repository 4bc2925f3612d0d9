"""Choose a polynomial's degree by cross-validation, on synthetic data from a noisy cubic."""

import numpy as np

import jaxreg


def noisy_cubic(rows=60):
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, rows)
    return x, 1 - 4 * x + 0.5 * x**2 + x**3 + rng.normal(0, 2, rows)


def main():
    table = jaxreg.sweep(*noisy_cubic(), degree=range(1, 13), cv=10).table.set_index("degree")
    print(table[["cost", "cv_mse", "cv_se"]].round(2))

    # Errors within one standard error of the least cannot be told apart, so the simplest of them wins.
    least = table.loc[table.cv_mse.idxmin()]
    chosen = table.index[table.cv_mse <= least.cv_mse + least.cv_se].min()
    print(
        f"\nConclusion: cross-validation chooses degree {chosen}. "
        f"Training cost alone would choose degree {table.cost.idxmin()}."
    )


if __name__ == "__main__":
    main()
