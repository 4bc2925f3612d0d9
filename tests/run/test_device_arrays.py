"""Arrays on an accelerator are summarised there. With none at hand, CPU arrays take the same path."""

from functools import partial

import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import jaxreg
from jaxreg.core.compiled import compiled
from jaxreg.data import arrays, blocks, totals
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


def on_device(monkeypatch, *values):
    monkeypatch.setattr(arrays, "on_accelerator", lambda value: isinstance(value, jax.Array))
    with jax.enable_x64(True):
        return jax.device_put(values)


@allow_warnings
def test_one_program_serves_every_block_and_every_fold(compilations, monkeypatch):
    X, y = table(70_001, 6)
    X[np.random.default_rng(0).integers(0, len(X), 50) | 1, 2] = np.nan
    options = {"l2": [0.1, 1e3], "cv": 3}
    wanted = jaxreg.sweep(X, y, **options)
    monkeypatch.setattr(blocks, "_DEVICE_CELLS", 1 << 15)
    data = on_device(monkeypatch, X, y)
    compilations.clear()
    found = jaxreg.sweep(*data, **options)
    assert_allclose(found.table.cv_mse, wanted.table.cv_mse, rtol=1e-10)
    assert len(compilations) <= 4  # the pass, two samples of rows, and the list of what is missing


def test_refinement_on_a_device_gives_the_hosts_digits(compilations, monkeypatch):
    X, y = table(40_003, 4)
    X[:, 1], X[:, 3] = X[:, 0] + 1e-8 * X[:, 1], X[:, 3] + 1e8
    wanted, data = jaxreg.solve(X, y), on_device(monkeypatch, X, y)
    compilations.clear()
    assert_allclose(jaxreg.solve(*data).weights, wanted.weights, rtol=1e-15)
    assert len(compilations) <= 5  # three passes, and two samples of rows


@pytest.mark.parametrize("options", [{}, {"learning_rate": 0.1, "steps": 3}])
def test_another_loss_compiles_for_each_pass_and_not_for_each_operation(options, compilations, monkeypatch):
    data = on_device(monkeypatch, *table(150_001 + len(options), 3))
    compilations.clear()
    jaxreg.fit(*data, loss="huber", **options)
    assert len(compilations) <= 15  # Whole blocks and the last differ in shape.


def test_a_bad_row_on_a_device_is_named(monkeypatch):
    X, y = table(50_000, 4)
    X[40_001, 2] = np.inf
    monkeypatch.setattr(blocks, "_DEVICE_CELLS", 1 << 16)
    with pytest.raises(ValueError, match="'x3' is infinite in row 40,002"):
        jaxreg.solve(*on_device(monkeypatch, X, y))


def test_temporaries_are_those_of_a_block_not_of_the_table(monkeypatch):
    X, y = table(400_000, 3)
    X[:, 1] = X[:, 0] + 1e-3 * X[:, 1]
    temporaries = {}

    def measured(function):
        def call(*arguments, **static):
            if (kernel := static["kernel"].__name__) not in temporaries:
                program = jax.jit(partial(function, **static)).lower(*arguments).compile()
                temporaries[kernel] = program.memory_analysis().temp_size_in_bytes
            return compiled(function)(*arguments, **static)

        return call

    monkeypatch.setattr(totals, "compiled", measured)
    monkeypatch.setattr(blocks, "_DEVICE_CELLS", 1 << 15)
    jaxreg.solve(*on_device(monkeypatch, X.astype("float32"), y))
    assert temporaries.keys() == {"_gram", "_applied", "_products"}
    assert max(temporaries.values()) < 12 * 8 * (1 << 15) < X.nbytes / 3
