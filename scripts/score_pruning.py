"""Time a search over 81 Adam trials of a small network, and rank its winner: jaxreg beside Optuna.

    python scripts/score_pruning.py [--draws N] [--quick]

Each draw has new synthetic data, a new start and new trials. One alone is mostly luck.
"""

import argparse
import time
import warnings
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import optuna

import jaxreg

TRIALS, STEPS = 81, 540
# Rows, features, hidden units, and the size of a minibatch.
SIZES = [(2000, 8, 32, None), (1531, 5, 19, None), (20_000, 8, 32, 128)]
FIRST_SEED = 1000  # jaxreg's pauses were chosen on other draws.


class Study(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    split: list[np.ndarray]
    init: dict[str, np.ndarray]
    trials: list[dict[str, float]]
    batch: int | None


def network(params, X):
    return jnp.tanh(X @ params["hidden"] + params["bias"]) @ params["out"] + params["offset"]


def drawn(seed, rows, columns, width, batch):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.2 * rng.normal(size=rows)
    init = {
        "hidden": rng.normal(size=(columns, width)) / columns**0.5,
        "bias": np.zeros(width),
        "out": rng.normal(size=width) / width**0.5,
        "offset": np.zeros(()),
    }
    trials = [
        {"learning_rate": 10**rate, "l2": 10**l2} for rate, l2 in rng.uniform([-4, -3], [0, 1], (TRIALS, 2))
    ]
    return Study(X, y, np.split(np.arange(rows), [rows * 4 // 5]), init, trials, batch)


def by_jaxreg(study, prune):
    """Each trial's held-out error, or infinity if it did not reach the end."""
    X, y, split, init, trials, batch = study
    options = {"model": network, "init": init, "optimizer": optax.adam, "batch_size": batch, "steps": STEPS}
    table = jaxreg.sweep(X, y, trials=trials, cv=[split], prune=prune, **options).table
    return np.where(table.status == "pruned", np.inf, table.cv_mse)


@partial(jax.jit, static_argnames=("steps", "batch"))
def train(state, data, held_out, setting, first_step, steps, batch):
    """Some more steps, and then the held-out error."""
    (X, y), optimizer = data, optax.adam(setting["learning_rate"])

    def cost(params, rows):
        penalty = setting["l2"] * optax.tree.norm(params, squared=True) / (2 * len(y))
        return optax.l2_loss(network(params, X[rows]), y[rows]).mean() + penalty

    def step(state, rows):
        params, memory = state
        updates, memory = optimizer.update(jax.grad(cost)(params, ... if rows is None else rows), memory)
        return (optax.apply_updates(params, updates), memory), None

    draws = batch and jax.random.randint(jax.random.key(first_step), (steps, batch), 0, len(y))
    state, _ = jax.lax.scan(step, state, draws, length=steps)
    return state, jnp.mean((network(state[0], held_out[0]) - held_out[1]) ** 2)


def by_optuna(study, first_rung=30, threads=1, draws_curves=False, pruner=None):
    """Without curves, it measures only where it may prune. It fits only its winner on all the rows."""
    X, y, split, init, trials, batch = study
    (X_train, y_train), (X_test, y_test) = ((X[rows], y[rows]) for rows in split)
    mean, deviation = X_train.mean(axis=0), X_train.std(axis=0)
    data, held_out = jax.device_put(
        (((X_train - mean) / deviation, y_train), ((X_test - mean) / deviation, y_test))
    )
    start = jax.device_put((init, optax.adam(1).init(init)))
    rungs = [step for step in (first_rung * 3**cut for cut in range(4)) if step < STEPS]
    marks = range(0, STEPS + 1, 10) if draws_curves else [0, *rungs, STEPS]

    def objective(trial):
        state = start
        for taken, step in pairwise(marks):
            state, error = train(state, data, held_out, trials[trial.number], taken, step - taken, batch)
            trial.report(float(error), step)
            if step in rungs and trial.should_prune():
                raise optuna.TrialPruned
        return float(error)

    pruner = pruner or optuna.pruners.SuccessiveHalvingPruner(min_resource=first_rung, reduction_factor=3)
    search = optuna.create_study(sampler=optuna.samplers.RandomSampler(0), pruner=pruner)
    search.optimize(objective, n_trials=TRIALS, n_jobs=threads)
    everything = (X - X.mean(axis=0)) / X.std(axis=0), y
    jax.block_until_ready(
        train(start, everything, held_out, trials[search.best_trial.number], 0, STEPS, batch)
    )
    return np.array([trial.value if trial.state.name == "COMPLETE" else np.inf for trial in search.trials])


OPTUNA = {
    "Optuna, first rung at step 30": by_optuna,
    "the same, with curves": partial(by_optuna, draws_curves=True),
    "the same, no curves, 2 threads": partial(by_optuna, threads=2),
    "Optuna, first rung at step 60": partial(by_optuna, first_rung=60),
}
WAYS = {
    "jaxreg": partial(by_jaxreg, prune=True),
    "jaxreg, no pruning": partial(by_jaxreg, prune=False),
} | OPTUNA


def timed(way, study):
    began = time.perf_counter()
    errors = way(study)
    return time.perf_counter() - began, errors


def first_call(way, study):
    jax.clear_caches()
    return timed(way, study)[0]


def ranks_of_winners(study, errors):
    """Among all the trials, run to the end by the same side: the two deal minibatches differently."""
    ours = errors["jaxreg, no pruning"]
    theirs = by_optuna(study, pruner=optuna.pruners.NopPruner(), threads=2)
    finals = {name: theirs if name in OPTUNA else ours for name in WAYS}
    return [1 + np.sum(final < final[errors[name].argmin()]) for name, final in finals.items()]


def print_table(studies):
    first = np.array([first_call(way, studies[0]) for way in WAYS.values()])
    for way in WAYS.values():
        way(studies[0])
    warm, ranks = np.zeros(len(WAYS)), []
    for study in studies:
        seconds, errors = zip(*(timed(way, study) for way in WAYS.values()), strict=True)
        warm += np.array(seconds) / len(studies)
        ranks.append(ranks_of_winners(study, dict(zip(WAYS, errors, strict=True))))

    print(
        "| | Time | Over jaxreg's | First call | Winner's mean rank | In the best tenth |\n|---|" + "--:|" * 5
    )
    for at, (name, rank) in enumerate(zip(WAYS, np.transpose(ranks), strict=True)):
        speed = f"{1000 * warm[at]:,.0f} ms | {warm[at] / warm[0]:.2g}× | {first[at] / first[0]:.2g}×"
        print(
            f"| {name} | {speed} | {rank.mean():.1f} | {np.sum(rank <= TRIALS / 10)} of {len(rank)} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--quick", action="store_true", help="a tenth of the rows, to try the script")
    arguments = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.ERROR)

    for rows, columns, width, batch in SIZES:
        rows //= 10 if arguments.quick else 1
        print(f"\n{rows:,} × {columns}, {width} hidden units" + f", batches of {batch}" * bool(batch) + "\n")
        print_table(
            [drawn(FIRST_SEED + draw, rows, columns, width, batch) for draw in range(arguments.draws)]
        )


if __name__ == "__main__":
    main()
