"""Penalties from an array, a streamed file, a device and two processes. This file is also their program."""

import json
import warnings

import jax
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import RidgeCV, lasso_path

import jaxreg
from jaxreg.data import arrays, memory, rows
from jaxreg.data.tables import delimited, source
from scripts.two_processes import join, launch
from tests.oracles import ROOT, allow_warnings, scaled, table


def data():
    """[X, weight, y]. One column is a copy, and one is a level of a single row."""
    X, y = table(900, 6, noise=2)
    return np.column_stack([X, 2 * X[:, 0], np.arange(900) == 800, 1 + np.arange(900) % 3, y])


def results(*given, **options):
    fits = [
        jaxreg.solve(*given, l1=0.3, l2=5, **options),
        jaxreg.solve(*given, l1=0.1, loss="huber", **options),
        jaxreg.sweep(*given, l1="path", **options)[30],
    ]
    loo = jaxreg.sweep(*given, l2=[0, 1, 100], cv="loo", **options).columns
    return np.concatenate([*([fit.cost, *fit.weights] for fit in fits), loo["cv_mse"], loo["cv_se"]])


def of_arrays(cells, **options):
    return results(cells[:, :-2], cells[:, -1], sample_weight=cells[:, -2], **options)


def descents(cells, **options):
    given, pace = (cells[:, :-2], cells[:, -1]), {"l1": 0.2, "learning_rate": 0.1, "steps": 20}
    fits = [jaxreg.fit(*given, loss=loss, **pace, **options) for loss in ("squared", "huber")]
    return np.concatenate([[fit.gap, *fit.weights] for fit in fits])


def assert_as_from_an_array(found):
    wanted = of_arrays(data())
    assert (wanted == 0).any()
    assert_array_equal(np.equal(found, 0), wanted == 0)
    assert_allclose(found, wanted, rtol=1e-7)


@allow_warnings
def test_a_streamed_file(tmp_path, monkeypatch):
    np.savetxt(tmp_path / "rows.csv", data(), delimiter=",", header="a,b,c,d,e,f,g,h,w,y", comments="")
    monkeypatch.setattr(source, "BLOCK_CELLS", 2000)
    monkeypatch.setattr(delimited, "CHUNK_CHARS", 0)
    monkeypatch.setattr(memory, "_SMALL_CELLS", 0)
    monkeypatch.setattr(memory, "memory_bytes", lambda: 0)
    monkeypatch.setattr(rows, "_KEPT_CELLS", 0)
    found = results(tmp_path / "rows.csv", sample_weight="w")
    monkeypatch.undo()
    assert_as_from_an_array(found)


@allow_warnings
def test_arrays_on_a_device(monkeypatch):
    monkeypatch.setattr(arrays, "on_accelerator", lambda value: isinstance(value, jax.Array))
    with jax.enable_x64(True):
        assert_as_from_an_array(of_arrays(jax.numpy.asarray(data())))


@allow_warnings
def test_two_processes(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    first, second = map(json.loads, launch(__file__))
    assert first == second
    assert_as_from_an_array(first[0])
    assert_allclose(first[1], descents(data()), rtol=1e-7)


@allow_warnings
def test_real_data_against_scikit_learn(reference):
    path = reference / "real" / "winequality-red.csv"
    cells = pd.read_csv(path, sep=None, engine="python").to_numpy()
    Z, y = scaled(cells[:, :-1]), cells[:, -1]
    l1, weights, _ = lasso_path(Z, y - y.mean(), tol=1e-14, max_iter=100_000)
    sweep = jaxreg.sweep(path, l1="path")
    assert_allclose(sweep.table.l1, l1)
    theta = np.array([fit.theta[1:] for fit in sweep])
    assert_allclose(theta, weights.T, atol=1e-9)
    assert_array_equal(theta[1:] == 0, weights.T[1:] == 0)

    theirs = RidgeCV(np.geomspace(0.1, 1e4, 30)).fit(Z, y)
    sweep = jaxreg.sweep(path, l2=theirs.alphas, cv="loo")
    assert_allclose([sweep.best.l2, sweep.table.cv_mse.min()], [theirs.alpha_, -theirs.best_score_])


if __name__ == "__main__":
    warnings.simplefilter("ignore", jaxreg.FitWarning)
    own = np.split(data(), [250])[join()]
    print(json.dumps([each(own, distributed=True).tolist() for each in (of_arrays, descents)]))
