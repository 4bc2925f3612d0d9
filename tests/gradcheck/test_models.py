"""Networks, as plain pytrees and as equinox and flax modules."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxreg.gradcheck import check_gradient
from tests.gradcheck import transformer
from tests.gradcheck.cases import X32, W, total, y32
from tests.gradcheck.lines import assert_names

KEY = jax.random.key(0)
BAD_GELU = transformer.make_gelu(0.003)


@pytest.mark.parametrize("width", [8, 96])
def test_a_transformer_block_passes_though_its_key_bias_has_no_effect(width):
    params, x, y = transformer.draw(width, tokens=6)
    report = check_gradient(transformer.loss, params, args=(x, y, transformer.make_gelu(0)))
    assert report.ok and set(report.leaves.values()) == {"ok"}, report


def test_a_gradient_that_is_zero_but_for_rounding_passes_by_itself():
    params, x, y = transformer.draw(8, tokens=6)

    def fun(bias):
        return transformer.loss(params | {"key": params["key"] | {"bias": bias}}, x, y, jnp.tanh)

    report = check_gradient(fun, np.linspace(-1, 1, 8))
    assert report.ok, report


def test_a_slip_in_a_transformer_block_is_traced_to_its_line():
    params, x, y = transformer.draw(96, tokens=6)
    report = check_gradient(transformer.loss, params, args=(x, y, BAD_GELU))
    assert_names(report, transformer.loss, "custom_vjp", "gelu")
    assert (report.leaves["['up']['kernel']"], report.leaves["['down']['kernel']"]) == ("wrong", "ok")


def test_a_convolution_may_close_over_a_float32_kernel():
    kernel = np.float32([[[1, -2, 0.5]]])

    def fun(signal, activation=jnp.tanh):
        return activation(jax.lax.conv(signal, kernel, (1,), "SAME")).sum()  # here

    for dtype in (np.float32, np.float64):
        assert check_gradient(fun, X32[None, None, :8, 0].astype(dtype)).ok
    assert_names(check_gradient(fun, X32[None, None, :8, 0], args=(BAD_GELU,)), fun, "gelu")


def test_an_equinox_module_is_checked_as_it_is():
    eqx = pytest.importorskip("equinox")

    def loss(model):
        outputs = jax.vmap(lambda x, key: model(x, key=key))(X32, jax.random.split(KEY, len(X32)))
        return jnp.mean((outputs[:, 0] - y32) ** 2)

    def network(activation):
        layers = eqx.nn.Linear(3, 4, key=KEY), eqx.nn.Dropout(0.3), eqx.nn.Lambda(activation)
        return eqx.nn.Sequential([*layers, eqx.nn.MLP(4, 1, 3, 1, jnp.tanh, key=KEY)])

    report = check_gradient(loss, network(jnp.tanh), eqx.filter_grad(loss))
    assert report.ok and len(report.leaves) == 6, report

    def activation(x):
        return BAD_GELU(x)  # here

    assert_names(check_gradient(eqx.filter_jit(loss), network(activation)), activation, "gelu")


def test_an_equinox_error_near_the_edge_of_a_domain_is_that_edge(capfd):
    eqx = pytest.importorskip("equinox")
    fun = total(lambda w: eqx.error_if(w, w < 0, "negative") ** 2 + w)
    report = check_gradient(fun, np.array([1e-12, 0.0]))
    assert report.ok and "edge of the domain" in report.coverage, report
    assert capfd.readouterr().err == ""
    with pytest.raises(Exception, match="negative"):
        check_gradient(fun, W)


def test_an_equinox_error_hinders_neither_the_search_nor_the_run_in_float32():
    eqx = pytest.importorskip("equinox")

    def fun(w, activation):
        return activation(eqx.error_if(w, w >= 1, "too large")).sum()  # here

    w = np.array([1 - 1e-9])  # 1 in float32
    assert check_gradient(fun, w, args=(jnp.tanh,)).ok
    assert_names(check_gradient(fun, w, args=(BAD_GELU,)), fun, "gelu")


def test_a_flax_nnx_module_is_checked_as_it_is():
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)

    class Network(nnx.Module):
        def __init__(self, activation):
            rngs, self.activation = nnx.Rngs(0), activation
            self.first, self.last = nnx.Linear(3, 4, rngs=rngs), nnx.Linear(4, 1, rngs=rngs)
            self.norm, self.dropout = nnx.BatchNorm(4, rngs=rngs), nnx.Dropout(0.3, rngs=rngs)

        def __call__(self, x):
            return self.last(self.dropout(self.activation(self.norm(self.first(x)))))  # here

    def loss(model):
        return jnp.mean((model(X32)[:, 0] - y32) ** 2)

    model = Network(jnp.tanh)
    before = jax.tree.leaves(nnx.state(model, (nnx.BatchStat, nnx.RngCount)))
    report = check_gradient(loss, model, nnx.grad(loss))
    assert report.ok and len(report.leaves) == 6, report
    assert check_gradient(lambda x, model: model(x).sum(), X32[:4], args=(model,)).ok
    np.testing.assert_equal(
        jax.device_get(jax.tree.leaves(nnx.state(model, (nnx.BatchStat, nnx.RngCount)))),
        jax.device_get(before),
    )
    assert_names(check_gradient(loss, Network(BAD_GELU)), Network.__call__, "gelu")


def test_a_flax_linen_module_is_checked_through_its_variables():
    nn = pytest.importorskip("flax.linen")

    class Network(nn.Module):
        activation: object

        @nn.compact
        def __call__(self, x):
            x = nn.MultiHeadDotProductAttention(num_heads=1)(nn.Dense(4)(x))
            return nn.Dense(1)(self.activation(x))  # here

    x = X32[:5]
    variables = Network(jnp.tanh).init(KEY, x)
    report = check_gradient(Network(jnp.tanh).apply, variables, args=(x,))
    assert report.ok, report
    assert_names(check_gradient(Network(BAD_GELU).apply, variables, args=(x,)), Network.__call__, "gelu")
