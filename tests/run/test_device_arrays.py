"""Arrays on an accelerator are summarised there. With none at hand, CPU arrays take the same path."""

import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import jaxreg
from jaxreg.data import arrays
from tests.oracles import allow_warnings, table


@allow_warnings
@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("fit", {}),
        ("solve", {"degree": 2, "scale": "max", "sample_weight": np.arange(30_000) % 3}),
        ("sweep", {"l2": [0.1, 1e3], "cv": 2, "features": ["x1", "x2^2", "x5"]}),
        ("fit", {"loss": optax.huber_loss, "learning_rate": 0.1, "steps": 5, "degree": 2, "scale": "zscore"}),
    ],
)
def test_device_arrays_give_the_hosts_results(method, options, monkeypatch):
    X, y = table(30_000, 5)
    X[:, 4], X[11, 0] = X[:, 3] + 1e-4 * X[:, 4], np.nan
    wanted = getattr(jaxreg, method)(X, y, **options)
    monkeypatch.setattr(arrays, "on_accelerator", lambda value: isinstance(value, jax.Array))
    with jax.enable_x64(True):
        on_device = jax.device_put((X, y))
    found = getattr(jaxreg, method)(*on_device, **options)
    found, wanted = (getattr(each, "best", each) for each in (found, wanted))
    assert found.dropped_rows == [11]
    assert_allclose(found.predict(on_device[0]), wanted.predict(X), atol=1e-7)
