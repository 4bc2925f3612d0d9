"""Fit an exponential decay to synthetic data, after checking a gradient derived by hand."""

import jax.numpy as jnp
import numpy as np

import jaxreg

TRUTH = {"amplitude": 5.0, "rate": 1.3, "floor": 0.5}
START = {"amplitude": 1.0, "rate": 0.5, "floor": 0.0}
t = np.linspace(0, 4, 200)
y = TRUTH["amplitude"] * np.exp(-TRUTH["rate"] * t) + TRUTH["floor"]
y += np.random.default_rng(0).normal(0, 0.05, len(t))


def decay(params, X):
    return params["amplitude"] * jnp.exp(-params["rate"] * X[:, 0]) + params["floor"]


def cost(params):
    return 0.5 * jnp.mean((decay(params, t[:, None]) - y) ** 2)


def gradient(params):
    error, fall = decay(params, t[:, None]) - y, jnp.exp(-params["rate"] * t)
    return {
        "amplitude": jnp.mean(error * fall),
        "rate": jnp.mean(error * fall * -t * params["amplitude"]),
        "floor": jnp.mean(error),
    }


def gradient_with_a_slip(params):
    right = gradient(params)
    return right | {"rate": -right["rate"]}


def main():
    slip, right = (jaxreg.check_gradient(cost, START, each) for each in (gradient_with_a_slip, gradient))
    print(slip, right, sep="\n\n")

    fit = jaxreg.fit(t, y, model=decay, init=START)
    print(f"\n{fit.explain()}")
    for name, value in TRUTH.items():
        print(f"{name:10} fitted {fit.params[name]:.3f}, true {value}")

    worst = max(abs(fit.params[name] / value - 1) for name, value in TRUTH.items())
    print(
        f"\nConclusion: the gradient is {right.verdict}; with a slip of sign it is {slip.verdict} at "
        f"{slip.location}. The fit is within {worst:.1%} of every true parameter."
    )


if __name__ == "__main__":
    main()
