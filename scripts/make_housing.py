"""Write data/housing.csv, the synthetic table that the command line uses when given no file."""

from pathlib import Path

import numpy as np


def housing_csv(rows=500, seed=0):
    rng = np.random.default_rng(seed)
    size = np.round(rng.lognormal(np.log(1700), 0.4, rows))
    bedrooms = np.clip(np.round(size / 600 + rng.normal(0.3, 0.7, rows)), 1, 7)
    floors = 1 + (size + rng.normal(0, 500, rows) > 1900)
    age = rng.integers(1, 90, rows)
    frontage = rng.integers(25, 100, rows)
    depth = rng.integers(60, 180, rows)
    # Concave in size, and linear in the lot's area: both reward feature engineering.
    price = 11 * np.sqrt(size) - 6 * bedrooms + 12 * floors - 1.1 * age + 0.012 * frontage * depth - 110
    price += rng.normal(0, 18, rows)
    table = np.column_stack([size, bedrooms, floors, age, frontage, depth, np.round(price, 1)])
    lines = [",".join(f"{value:g}" for value in row) for row in table]
    return "\n".join(["size,bedrooms,floors,age,frontage,depth,price", *lines, ""])


if __name__ == "__main__":
    (Path(__file__).parents[1] / "data" / "housing.csv").write_text(housing_csv())
