import jax
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from sklearn.metrics import mean_pinball_loss

import jaxreg
from jaxreg import losses
from tests.oracles import allow_warnings, optax_loop, scaled, table

ALL = [
    losses.squared,
    losses.absolute,
    losses.huber(0.7),
    losses.quantile(0.8),
    losses.logistic,
    losses.poisson,
]


@pytest.mark.parametrize("loss", ALL, ids=str)
@given(seed=st.integers(0, 999))
def test_the_closed_form_is_autodiffs(loss, seed):
    rng = np.random.default_rng(seed)
    y = np.append(rng.uniform(0, 1, 20), [0, 1, 0, 1, 0, 1])
    z = np.append(rng.normal(size=20) * 3, [0, 0, 300, 300, -300, -300])
    with jax.enable_x64(True):
        assert_allclose(jax.grad(lambda at: loss(at, y).sum())(z), loss.derivative(z, y), atol=1e-15)


def test_values_equal_other_libraries(x64):
    z, y = np.linspace(-40, 40, 41), np.linspace(0, 1, 41)
    assert_allclose(losses.huber(2)(z, y), optax.huber_loss(z, y, delta=2))
    assert_allclose(losses.logistic(z, y), optax.sigmoid_binary_cross_entropy(z, y))
    assert losses.quantile(0.9)(z, y).mean() == pytest.approx(mean_pinball_loss(y, z, alpha=0.9))


@pytest.mark.parametrize("loss", ALL, ids=str)
def test_each_knows_its_link_and_its_least_value(loss, x64):
    found = minimize_scalar(lambda z: float(loss(np.array(z), 0.3)), (-3, 3), tol=1e-10)
    assert float(loss.response(np.array(found.x))) == pytest.approx(0.3, abs=1e-6)
    assert (loss.linked(0.3), *loss.least(np.array([0.3]))) == pytest.approx((found.x, found.fun), abs=1e-6)


@allow_warnings
def test_losses_that_differ_in_a_number_share_one_vmap(compilations):
    (X, y), options = table(), {"learning_rate": [0.1, 0.3], "steps": 10}
    jaxreg.sweep(X, y, loss=[losses.huber(delta) for delta in (1, 2, 3)], **options)
    before = len(compilations)
    sweep = jaxreg.sweep(X, y, loss=["huber:0.5", losses.huber(4), losses.huber], **options)
    assert (len(compilations), len(sweep._fits.each)) == (before, 1)
    assert sweep.table.loss.tolist()[::2] == ["huber:0.5", "huber:4.0", "huber:1.0"]
    assert_allclose(sweep[3].history, optax_loop(scaled(X), y, optax.sgd(0.3), 10, losses.huber(4))[1])


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ("quantile", "quantile:0.9"),
        (losses.quantile, "takes one number"),
        ("quantile:1.5", "between 0 and 1"),
        ("huber:0", "above 0"),
        ("poisson:2", "takes no number"),
        ("hubber", "absolute, huber"),
        ("poisson", "0 or more"),
        ("logistic", "labels from 0 to 1"),
        ("hinge_loss", "−1 and 1"),
        ("sigmoid_focal_loss", "labels from 0 to 1"),
        *(
            (name, "one number for each row")
            for name in dir(optax.losses)
            if "softmax" in name or "multiclass" in name
        ),
    ],
)
def test_a_bad_loss_or_target_is_named(loss, message):
    X, y = table()
    with pytest.raises(jaxreg.InputError, match=message):
        jaxreg.fit(X, np.round(y - y.mean()), loss=loss)
