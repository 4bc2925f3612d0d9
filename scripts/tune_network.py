"""A study from start to figure: a random search over a small network, with pruning, seeds and a checkpoint.

    python scripts/tune_network.py [FOLDER]

Kill it at any time, and run it again: it goes on from the checkpoint. The data are synthetic.
"""

import sys
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import jaxreg

NOISE, WIDTH = 0.1, 16


def noisy_surface(rows=1000):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (rows, 2))
    return X, np.sin(2 * X[:, 0]) + 0.5 * X[:, 1] ** 2 + rng.normal(0, NOISE, rows)


def network(params, X):
    return jnp.tanh(X @ params["hidden"] + params["bias"][None]) @ params["out"]


def init(key):
    hidden, bias, out = jax.random.split(key, 3)
    return {
        "hidden": jax.random.normal(hidden, (2, WIDTH)),
        "bias": jax.random.normal(bias, (WIDTH,)),
        "out": jax.random.normal(out, (WIDTH,)) / WIDTH,
    }


def random_settings(count=30):
    rng = np.random.default_rng(0)
    return [{"learning_rate": 10 ** rng.uniform(-4, 0), "l2": 10 ** rng.uniform(-3, 1)} for _ in range(count)]


def main(folder):
    folder.mkdir(exist_ok=True)
    warnings.filterwarnings("ignore", "The best trial is short of the optimum")  # as every network is
    sweep = jaxreg.sweep(
        *noisy_surface(),
        model=network,
        init=init,
        optimizer="adam",
        batch_size=64,
        steps=1350,
        trials=random_settings(),
        seed=[0, 1, 2],
        cv=0.2,
        prune=True,
        checkpoint=folder / "checkpoint.npz",
    )
    sweep.save(folder / "sweep.npz")

    # From here on, the file is all that is needed.
    saved = jaxreg.load_sweep(folder / "sweep.npz")
    summary = saved.summary().sort_values("cv_mse_mean")
    print(summary[["learning_rate", "l2", "status", "cv_mse_mean", "cv_mse_std"]].head(6))
    jaxreg.plots.curve_panels(saved).savefig(folder / "curves.pdf")

    best = summary[summary.status != "pruned"].iloc[0]
    print(
        f"\nConclusion: a rate of {best.learning_rate:.2g} with l2 = {best.l2:.2g} has a held-out error of "
        f"{best.cv_mse_mean:.4f} ± {best.cv_mse_std:.4f}, where noise alone gives {NOISE**2:.2g}. "
        f"The figure is {folder / 'curves.pdf'}."
    )


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "network-study"))
