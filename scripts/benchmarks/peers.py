"""What people write today, each at its best."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax


def zscored(X):
    xp = X.__array_namespace__()
    return xp.column_stack([xp.ones(len(X)), (X - X.mean(axis=0)) / X.std(axis=0)])


@partial(jax.jit, static_argnums=(3, 4, 5))
def _histories(A, y, rates, steps, loss, factory):
    def trial(rate):
        optimizer, theta = factory(rate), jnp.zeros(A.shape[1])

        def step(carry, _):
            theta, state = carry
            cost, grad = jax.value_and_grad(lambda theta: jnp.mean(loss(A @ theta, y)))(theta)
            updates, state = optimizer.update(grad, state)
            return (optax.apply_updates(theta, updates), state), cost

        return jax.lax.scan(step, (theta, optimizer.init(theta)), length=steps)[1]

    return jax.vmap(trial)(rates) if rates.ndim else trial(rates)


def handwritten_vmap(X, y, rates, steps, loss=optax.l2_loss, optimizer=optax.sgd):
    return np.asarray(_histories(zscored(X), y, np.asarray(rates), steps, loss, optimizer))


def batched_numpy(X, y, rates, steps):
    """All rates at once on XᵀX. The cost comes from the gradient, at no second product."""
    centred = X - X.mean(axis=0)
    gram = centred.T @ centred / len(X)
    spread = np.sqrt(gram.diagonal())
    hessian = np.eye(len(gram) + 1)
    hessian[1:, 1:] = gram / np.outer(spread, spread)
    pull, half_square = np.append(y.mean(), y @ centred / len(X) / spread), 0.5 * y @ y / len(X)
    theta, history = np.zeros((len(rates), len(pull))), np.empty((steps, len(rates)))
    for step in range(steps):
        grad = theta @ hessian
        grad -= pull
        history[step] = half_square + 0.5 * (np.einsum("ij,ij->i", theta, grad) - theta @ pull)
        grad *= rates[:, None]
        theta -= grad
    return history.T


def numpy_loop(X, y, rate, steps):
    A, history = zscored(X), np.empty(steps)
    theta = np.zeros(A.shape[1])
    for step in range(steps):
        errors = A @ theta - y
        history[step] = errors @ errors / (2 * len(y))
        theta -= rate / len(y) * (errors @ A)
    return history
