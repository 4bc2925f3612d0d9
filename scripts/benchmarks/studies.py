"""A search over 81 Adam trials of a small network: with pruning, without, and by Optuna."""

import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import optuna

import jaxreg

STEPS, PAUSES = 540, (30, 90, 270, 540)


def cases(size, _folder):
    for rows, columns, width, batch in [(2000, 8, 32, None), (1531, 5, 19, None), (20_000, 8, 32, 128)]:
        work = (
            f"81 trials of a network, {rows:,} × {columns}, {width} units"
            + f", batches of {batch}" * bool(batch)
        )
        yield work, partial(study, max(int(rows * size), 200), columns, width, batch)


def network(params, X):
    return jnp.tanh(X @ params["hidden"] + params["bias"]) @ params["out"] + params["offset"]


def study(rows, columns, width, batch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.2 * rng.normal(size=rows)
    init = {
        "hidden": rng.normal(size=(columns, width)) / columns**0.5,
        "bias": np.zeros(width),
        "out": rng.normal(size=width) / width**0.5,
        "offset": np.zeros(()),
    }
    trials = [{"learning_rate": 10 ** rng.uniform(-4, 0), "l2": 10 ** rng.uniform(-3, 1)} for _ in range(81)]
    split = np.split(np.arange(rows), [rows * 4 // 5])
    options = {"model": network, "init": init, "optimizer": optax.adam, "batch_size": batch, "steps": STEPS}

    def ours(prune):
        sweep = jaxreg.sweep(X, y, trials=trials, cv=[split], prune=prune, **options)
        return sweep.best_index

    errors = jaxreg.sweep(X, y, trials=trials, cv=[split], **options).table.cv_mse.to_numpy()

    def say_how_good(*winners):
        ours, theirs = (1 + np.sum(errors < errors[winner]) for winner in winners)
        print(
            f"Of all 81, run to the end, jaxreg's winner ranks {ours} and a peer's {theirs}.", file=sys.stderr
        )
        return True

    by_optuna = partial(optuna_study, X, y, split, init, trials, batch)
    others = {
        "the same with no pruning": partial(ours, False),
        "Optuna's successive halving, jit + scan": partial(by_optuna, 1),
        "the same, n_jobs=2": partial(by_optuna, 2),
    }
    return partial(ours, True), others, say_how_good, True


@partial(jax.jit, static_argnums=(4, 5))
def _train(state, data, setting, key, steps, batch):
    (X, y), optimizer = data, optax.adam(setting["learning_rate"])

    def cost(params, rows):
        penalty = setting["l2"] * optax.tree.norm(params, squared=True) / (2 * len(y))
        return optax.l2_loss(network(params, X[rows]), y[rows]).mean() + penalty

    def step(state, rows):
        params, memory = state
        updates, memory = optimizer.update(jax.grad(cost)(params, ... if rows is None else rows), memory)
        return (optax.apply_updates(params, updates), memory), None

    draws = batch and jax.random.randint(key, (steps, batch), 0, len(y))
    return jax.lax.scan(step, state, draws, length=steps)[0]


@jax.jit
def _error(params, data):
    return jnp.mean((network(params, data[0]) - data[1]) ** 2)


def optuna_study(X, y, split, init, trials, batch, threads):
    """It reports only where it may be pruned, and fits only its winner on all the rows."""
    train, test = (jax.device_put((X[rows], y[rows])) for rows in split)
    start, keys = (
        jax.device_put((init, optax.adam(1).init(init))),
        list(jax.random.split(jax.random.key(0), 4)),
    )

    def objective(trial):
        state = start
        for taken, step, key in zip((0, *PAUSES), PAUSES, keys, strict=False):
            state = _train(state, train, trials[trial.number], key, step - taken, batch)
            trial.report(error := float(_error(state[0], test)), step)
            if step < STEPS and trial.should_prune():
                raise optuna.TrialPruned
        return error

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=PAUSES[0], reduction_factor=3)
    search = optuna.create_study(sampler=optuna.samplers.RandomSampler(0), pruner=pruner)
    search.optimize(objective, n_trials=len(trials), n_jobs=threads)
    winner = search.best_trial.number
    jax.block_until_ready(_train(start, (X, y), trials[winner], keys[0], STEPS, batch))
    return winner
