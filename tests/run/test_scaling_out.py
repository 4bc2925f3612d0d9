"""Several devices and several processes. This file is also the program that they run."""

import json
import sys
import warnings
from pathlib import Path

import jax
import numpy as np
import optax
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxreg
from jaxreg.run import programs
from scripts.two_processes import join, launch
from tests.oracles import ROOT, allow_warnings, run_python, table

RATES = [0.001, 0.01, 0.03, 0.1, 0.2, 0.3, 1e3]


def sweeps(*data):
    options = [{}, {"optimizer": optax.adam, "steps": 50}, {"loss": optax.huber_loss, "steps": 50}]
    return [jaxreg.sweep(*(data or table()), learning_rate=RATES, **each) for each in options]


def study(X, y, checkpoint, **options):
    """Its curves, from a second call that has only the checkpoint to go on."""
    options |= {"loss": "huber", "learning_rate": np.geomspace(1e-3, 0.1, 8), "steps": 45, "cv": 0.25}
    first, again = (jaxreg.sweep(X, y, prune=True, checkpoint=checkpoint, **options) for _ in range(2))
    assert first.table.equals(again.table) and first.table.status.tolist().count("pruned") == 5
    return np.nan_to_num(again.cv_history).tolist()


def on_devices():
    used, advance = set(), programs.advance

    def spy(*arguments, **static):
        solution, costs = advance(*arguments, **static)
        used.update(device.id for device in costs.devices())
        return solution, costs

    programs.advance = spy
    tables = [each.table[["steps", "cost"]].to_numpy().tolist() for each in sweeps()]
    mesh = jax.make_mesh((4,), ("rows",))
    with jax.enable_x64(True):
        X, y = jax.device_put(table(), jax.NamedSharding(mesh, jax.P("rows")))
    with jax.set_mesh(mesh):
        in_a_mesh = [each.table[["steps", "cost"]].to_numpy().tolist() for each in sweeps(X, y)]
        predictions = [jaxreg.solve(X, y, loss=loss).predict(X).tolist() for loss in ("squared", "huber")]
        assert jax.sharding.get_abstract_mesh().axis_names == ("rows",)
    return {
        "tables": tables,
        "devices": sorted(used),
        "in_a_mesh": in_a_mesh,
        "predictions": predictions,
        "study": study(*table(), "checkpoint"),
    }


@allow_warnings
def test_trials_are_spread_over_four_devices(tmp_path):
    process = run_python(__file__, cwd=tmp_path, PYTHONPATH=ROOT, JAX_NUM_CPU_DEVICES=4, JAX_PLATFORMS="cpu")
    assert process.returncode == 0, process.stderr
    found = json.loads(process.stdout)
    assert found["devices"] == [0, 1, 2, 3]
    assert_allclose(found["study"], study(*table(), None), rtol=1e-9)
    assert study(*table(), tmp_path / "checkpoint") == found["study"]  # It opens on one device too.
    wanted, (X, y) = [each.table[["steps", "cost"]] for each in sweeps()], table()
    assert_allclose([found["tables"], found["in_a_mesh"]], [wanted] * 2, rtol=1e-9)
    assert_allclose(
        found["predictions"], [jaxreg.solve(X, y, loss=loss).predict(X) for loss in ("squared", "huber")]
    )


def curve(params, X):
    return params[0] + params[1] ** 3 * X[:, 0]


def fits(rows, files, **shared):
    X, y = table(300)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(kind=np.repeat(["p", "q", "r"], 100))
    results = [
        jaxreg.solve(frame[rows], y[rows], degree=2, **shared),
        jaxreg.fit(X[rows], y[rows], scale="max", learning_rate=0.1, steps=50, **shared),
        jaxreg.fit(X[rows], y[rows], loss=optax.huber_loss, **shared),
        jaxreg.fit(X[rows], y[rows], batch_size=32, **shared),
        jaxreg.sweep(
            X[rows], y[rows], loss=optax.huber_loss, learning_rate=[0.01, 0.5], steps=30, **shared
        ).best,
        jaxreg.sweep(X[rows], y[rows], l2=[0.1, 1e3], cv=3, **shared).best,
        jaxreg.solve(f"{files}/*.csv", **shared),
        jaxreg.solve(X[rows], y[rows], loss="quantile:0.8", l2=1, **shared),
        jaxreg.solve(
            X[rows], y[rows] > np.median(y) + np.cos(np.arange(300))[rows] * 3, loss="logistic", **shared
        ),
        jaxreg.solve(X[rows], y[rows], model=curve, init=np.ones(2), **shared),
        jaxreg.fit(f"{files}/0.csv", loss=optax.huber_loss, learning_rate=0.1, steps=9, **shared),
    ]
    return np.concatenate([[fit.rows, fit.cost, *fit.summary().coef] for fit in results]).tolist()


def in_process(index, files):
    rows, (X, y) = (slice(70), slice(70, None))[index], table()
    errors = []
    for data, options in [
        ((X * [1, 1, 1, (1, np.inf)[index]], y), {}),
        ((X, y), {"l2": index}),
        ((X[:, index:], y), {}),
        ((X, y), {"loss": lambda z, y: (1 + index) * (z - y) ** 2}),
        ((X, y), {"loss": jaxreg.losses.huber(1 + index)}),
        ((X, y), {"optimizer": (optax.adam, optax.sgd)[index], "learning_rate": 0.1}),
        ((X, y), {"learning_rate": optax.linear_schedule(0.1, 0, 10 + index)}),
        ((X, y), {"model": lambda p, X: p * X[:, index], "init": 1.0}),
    ]:
        with pytest.raises(ValueError) as caught:
            jaxreg.fit(*data, distributed=True, **options)
        errors.append(str(caught.value))
    curves = study(X[rows], y[rows], "checkpoint", distributed=True, batch_size=30)
    return {"errors": errors, "curves": curves, "fits": fits(rows, files, distributed=True)}


@allow_warnings
def test_two_processes_with_unequal_shares_and_devices(tmp_path, monkeypatch):
    for index in range(3):
        np.savetxt(tmp_path / f"{index}.csv", np.column_stack(table(50 + index, seed=index)), delimiter=",")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    first, second = map(json.loads, launch(__file__))
    assert first == second and first["curves"][-1][-1] < 0.5 * first["curves"][-1][0]
    assert_allclose(first["fits"], fits(slice(None), tmp_path), rtol=1e-6, atol=1e-7)
    causes = ["process 1: column 'x4' is infinite", "'l2'", "process 1 has", "'loss'", "'loss'"]
    for error, cause in zip(first["errors"], [*causes, "'optimizer'", "'optimizer'", "'model'"], strict=True):
        assert cause in error


def test_the_example_script():
    process = run_python(ROOT / "scripts/two_processes.py", JAX_PLATFORMS="cpu")
    assert process.stdout.count("of 100,000 rows: weights [") == 2, process.stderr


if __name__ == "__main__":
    warnings.simplefilter("ignore", jaxreg.FitWarning)
    if sys.argv[1:]:
        jax.config.update("jax_num_cpu_devices", 1 + 2 * int(sys.argv[1]))
    print(json.dumps(in_process(join(), Path.cwd()) if sys.argv[1:] else on_devices()))
