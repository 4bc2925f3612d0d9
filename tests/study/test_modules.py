"""Equinox and flax models, against their own libraries' training loops."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen, nnx
from numpy.testing import assert_allclose

import jaxreg
from tests.oracles import allow_warnings
from tests.study.networks import waves

pytestmark = allow_warnings
X, Y = waves(60)
ADAM = {"optimizer": "adam", "learning_rate": 0.02, "steps": 15}


def trained(predict, params):
    """The predictions of a plain optax loop, in float64."""
    with jax.enable_x64(True):
        params, optimizer = jax.tree.map(lambda leaf: leaf.astype(float), params), optax.adam(0.02)

        def step(carry, _):
            params, state = carry
            grad = jax.grad(lambda at: optax.l2_loss(predict(at).ravel(), Y).mean())(params)
            updates, state = optimizer.update(grad, state)
            return (optax.apply_updates(params, updates), state), None

        return np.ravel(predict(jax.lax.scan(step, (params, optimizer.init(params)), length=15)[0][0]))


def equinox_network(key):
    layers = [eqx.nn.MLP(2, 4, 5, 1, jnp.tanh, key=key), eqx.nn.Dropout(0.3, inference=True)]
    return eqx.nn.Sequential([*layers, eqx.nn.Linear(4, 1, key=key)])


@pytest.mark.parametrize("model", [None, lambda module, X: jax.vmap(module)(X)])
def test_an_equinox_module_comes_back_as_one_with_its_settings_untouched(model, tmp_path):
    module = equinox_network(jax.random.key(0))
    arrays, rest = eqx.partition(module, eqx.is_inexact_array)
    wanted = trained(lambda at: jax.vmap(eqx.combine(at, rest))(X), arrays)
    fit = jaxreg.fit(X, Y, model=model, init=module, **ADAM)
    assert_allclose(fit.predict(X), wanted, rtol=1e-8)
    assert fit.params.layers[1].p == 0.3 and fit.params.layers[0].activation is jnp.tanh
    assert_allclose(jax.vmap(fit.params)(X).ravel(), wanted, atol=1e-5)
    assert len(fit.summary()) == sum(leaf.size for leaf in jax.tree.leaves(arrays))
    fit.save(tmp_path / "fit.json")
    for init in (module, equinox_network):
        assert (jaxreg.load(tmp_path / "fit.json", model, init).predict(X) == fit.predict(X)).all()
    sweep = jaxreg.sweep(X, Y, model=model, init=equinox_network, seed=[0, 1], **ADAM)
    assert_allclose(sweep[0].predict(X), wanted, rtol=1e-8)
    assert sweep[1].cost != sweep[0].cost


@pytest.mark.parametrize("is_applied", [True, False])
def test_a_linen_module_that_returns_a_column(is_applied):
    module = linen.Sequential([linen.Dense(5), jnp.tanh, linen.Dense(1)])
    params = module.init(jax.random.key(0), X)
    fit = jaxreg.fit(X, Y, model=module.apply if is_applied else module, init=params, **ADAM)
    assert_allclose(fit.predict(X), trained(lambda at: module.apply(at, X), params), rtol=1e-8)


def test_an_nnx_module_trains_only_its_params(tmp_path):
    rngs = nnx.Rngs(0)
    norm = nnx.BatchNorm(5, use_running_average=True, rngs=rngs)
    dropout = nnx.Dropout(0.5, deterministic=True, rngs=rngs)
    module = nnx.Sequential(nnx.Linear(2, 5, rngs=rngs), norm, jnp.tanh, dropout, nnx.Linear(5, 1, rngs=rngs))
    graph, params, rest = nnx.split(module, nnx.Param, ...)
    fit = jaxreg.fit(X, Y, model=lambda module, X: module(X), init=module, **ADAM)
    assert_allclose(
        fit.predict(X), trained(lambda at: nnx.merge(graph, at, rest, copy=True)(X), params), rtol=1e-5
    )
    assert not np.any(fit.params.layers[1].mean[...])
    first, resumed = (
        jaxreg.sweep(X, Y, init=lambda key: nnx.clone(module), checkpoint=tmp_path / "a", **ADAM)
        for _ in "ab"
    )
    assert resumed.best.cost == first.best.cost


def test_several_outputs_are_refused_by_their_shape():
    with pytest.raises(jaxreg.InputError, match=r"7 rows it gave the shape \(7, 3\)"):
        jaxreg.fit(X, Y, init=eqx.nn.Linear(2, 3, key=jax.random.key(0)), **ADAM)
