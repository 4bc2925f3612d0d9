"""Tune a ridge penalty for each feature by gradient descent, then bootstrap the weights under vmap.

The data are synthetic: of 40 features, only the first five matter.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxreg import core

ROWS, FEATURES, USEFUL, FOLDS, RESAMPLES = 100, 40, 5, 5, 1000
TRUTH = np.append([2.0, -1.5, 1.0, -1.0, 0.8], np.zeros(FEATURES - USEFUL))


def draw(rng, rows):
    X = rng.normal(size=(rows, FEATURES))
    return X, X @ TRUTH + 1 + 2 * rng.normal(size=rows)


def ridge(X, y, sample_weight, l2):
    return core.normal_equation(core.summarise(X, y, sample_weight), l2)


def validation_cost(log_l2, X, y):
    """A fold is a set of 0 and 1 weights, so all of them share one vmap."""

    def of_fold(is_held_out):
        theta = ridge(X, y, 1 - is_held_out, jnp.exp(log_l2))
        return core.cost(theta, X, y, is_held_out)

    return jax.vmap(of_fold)(jax.nn.one_hot(jnp.arange(ROWS) % FOLDS, FOLDS).T).mean()


@jax.jit
def tuned(start, X, y):
    log_l2, _ = core.descend(lambda at: validation_cost(at, X, y), optax.adam(0.1), start, steps=40)
    return jnp.exp(log_l2)


def main():
    rng = np.random.default_rng(0)
    (X, y), unseen = draw(rng, ROWS), draw(rng, 20_000)
    shared = tuned(jnp.array(3.0), X, y)
    separate = tuned(jnp.full(FEATURES, jnp.log(shared)), X, y)
    errors = [2 * core.cost(ridge(X, y, None, l2), *unseen) for l2 in (0.0, shared, separate)]

    counts = rng.multinomial(ROWS, np.ones(ROWS) / ROWS, RESAMPLES)  # A resample is a set of weights too.
    thetas = jax.jit(jax.vmap(lambda weight: ridge(X, y, weight, separate)))(counts)
    lows, highs = np.quantile(thetas[:, 1:], [0.025, 0.975], axis=0)
    print("feature  truth  penalty  95% of resamples")
    for index in range(2 * USEFUL):
        interval = f"{lows[index]:5.2f} to {highs[index]:5.2f}"
        print(f"{index + 1:7}  {TRUTH[index]:5.1f}  {separate[index]:7.1f}  {interval}")
    print(
        f"Conclusion: the squared error on unseen rows is {errors[0]:.2f} with no penalty, {errors[1]:.2f} "
        f"with one, and {errors[2]:.2f} with one for each feature. The noise alone gives 4."
    )


if __name__ == "__main__":
    main()
