import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal
from pandas.testing import assert_frame_equal

import jaxreg
from jaxreg import InputError
from tests.oracles import HOUSING, allow_warnings, table
from tests.study.networks import NETWORK, network, waves

pytestmark = allow_warnings


def assert_alike(loaded, sweep):
    assert_frame_equal(loaded.table, sweep.table, check_exact=True)
    assert_frame_equal(loaded.summary(), sweep.summary(), check_exact=True)
    for name in ("history", "cv_history", "cv_steps", "varied", "best_index", "why_no_best", "record_every"):
        assert_equal(getattr(loaded, name), getattr(sweep, name))


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": ["sgd", "adam", None], "momentum": [0.0, 0.5], "learning_rate": [0.1, 9], "steps": 20},
        {"degree": [1, 2], "intercept": [True, False], "l2": [0, 1], "record_every": 3, "cv": 3},
        {"learning_rate": np.geomspace(1e-3, 3, 6), "seed": [0, 1], "steps": 60, "cv": 0.2, "prune": True},
    ],
)
def test_a_saved_sweep_opens_whole(options, tmp_path):
    sweep = jaxreg.sweep(HOUSING, "price", **options)
    sweep.save(tmp_path / "first")
    jaxreg.load_sweep(tmp_path / "first").save(tmp_path / "second")
    houses = pd.read_csv(HOUSING)
    for loaded in jaxreg.load_sweep(tmp_path / "second"), pickle.loads(pickle.dumps(sweep)):
        assert_alike(loaded, sweep)
        for ours, theirs in zip(loaded, sweep, strict=True):
            assert_equal(ours.to_dict(), theirs.to_dict())
        assert_array_equal(loaded.best.predict(houses), sweep.best.predict(houses))


def test_only_the_fits_of_a_model_need_its_function(tmp_path):
    (X, y), path = waves(), tmp_path / "sweep.npz"
    sweep = jaxreg.sweep(X, y, **NETWORK, learning_rate=[0.01, 0.03], seed=[0, 1], steps=20, cv=0.2)
    sweep.save(path)
    assert_alike(loaded := jaxreg.load_sweep(path), sweep)
    assert jaxreg.plots.overview(loaded).axes and "<table" in loaded._repr_html_()
    with pytest.raises(InputError, match="model="):
        loaded.best  # noqa: B018
    assert_array_equal(jaxreg.load_sweep(path, model=network).best.predict(X), sweep.best.predict(X))
    assert not any(array.dtype.hasobject for array in dict(np.load(path)).values())


def test_version_1_opens():
    """It was saved by `sweep(*table(), learning_rate=[0.1, 3], seed=[0, 1], steps=20, cv=3)`."""
    saved = jaxreg.load_sweep(Path(__file__).with_name("sweep-version-1.npz"))
    fresh = jaxreg.sweep(*table(), learning_rate=[0.1, 3], seed=[0, 1], steps=20, cv=3)
    assert_frame_equal(saved.table, fresh.table[saved.table.columns], rtol=1e-9)
    np.testing.assert_allclose(saved.cv_history, fresh.cv_history)
    np.testing.assert_allclose(saved.best.predict(table()[0]), fresh.best.predict(table()[0]))


def test_other_files_are_refused_and_the_data_are_not_overwritten(tmp_path):
    (data := tmp_path / "houses.csv").write_bytes(HOUSING.read_bytes())
    sweep = jaxreg.sweep(data, steps=5)
    with pytest.raises(InputError, match="is an input"):
        sweep.save(data)
    sweep.best.save(tmp_path / "model")
    np.savez(tmp_path / "newer.npz", format="jaxreg-sweep", version=99)
    np.savez(tmp_path / "code.npz", format="jaxreg-sweep", version=1, json=np.array([print]))
    for name, message in [("model", "not a jaxreg sweep"), ("newer.npz", "Upgrade"), ("code.npz", "damaged")]:
        with pytest.raises(InputError, match=message):
            jaxreg.load_sweep(tmp_path / name)


def test_names_stay_text_in_a_notebook():
    def optimizer(learning_rate):
        import optax

        return optax.sgd(learning_rate)

    optimizer.__name__ = "<b>"
    shown = jaxreg.sweep(*table(), optimizer=[optimizer, "adam"], learning_rate=0.1, steps=3)._repr_html_()
    assert "&lt;b&gt;" in shown and "<b>" not in shown and "<th>optimizer</th>" in shown
