import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import optax
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import jaxreg
from jaxreg import InputError
from jaxreg.run import exact, programs, stretch
from jaxreg.run.ledger import Page
from tests.oracles import ROOT, allow_warnings, table
from tests.study.networks import NETWORK, draw, network, waves

pytestmark = allow_warnings
X, Y = table()
STUDIES = {
    "least squares": (X, Y, {"learning_rate": np.geomspace(1e-3, 3, 20), "l2": [0, 5], "cv": 3}),
    "rates by trial": (X, Y, {"optimizer": "adam", "l2": [0, 5], "max_steps": 900, "record_every": 7}),
    "noise": (X, Y, {"optimizer": optax.noisy_sgd, "seed": [0, 1], "learning_rate": 0.01, "steps": 500}),
    "shrinking": (
        *table(3000),
        {"loss": "huber", "learning_rate": np.geomspace(0.01, 1, 9), "max_steps": 1500},
    ),
    "optima": (X, Y > 3, {"loss": "logistic", "l2": [0.1, 1, 5], "l1": [0, 0.01], "cv": 3}),
    "a model's optima": (*waves(), {"model": network, "init": draw, "l2": [0.1, 1, 3], "max_steps": 9}),
    "pruned": (
        *waves(),
        NETWORK
        | {
            "learning_rate": np.geomspace(1e-4, 0.1, 10),
            "batch_size": 50,
            "seed": [0, 1],
            "steps": 900,
            "cv": 0.2,
            "prune": True,
        },
    ),
}


def assert_same_bits(ours, theirs):
    assert_frame_equal(ours.table, theirs.table, check_exact=True)
    assert_array_equal(ours.history, theirs.history)
    assert_array_equal(ours.cv_history, theirs.cv_history)
    assert ours.best_index == theirs.best_index


@pytest.mark.parametrize("name", STUDIES)
def test_a_sweep_interrupted_again_and_again_gives_the_same_bits(name, tmp_path, monkeypatch):
    X, y, options = STUDIES[name]
    through, rng, write = jaxreg.sweep(X, y, **options), np.random.default_rng(0), Page.write
    monkeypatch.setattr(stretch, "_CALL_SECONDS", 1e-3)
    monkeypatch.setattr(stretch, "_FIRST_CALL_SECONDS", 1e-5)

    def write_and_soon_interrupt(page, make):
        write(page, make)
        if next(writes, None) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(Page, "write", write_and_soon_interrupt)
    for attempt in range(20):
        writes = iter(range(3 + int(rng.integers(2**attempt)), 0, -1))
        try:
            resumed = jaxreg.sweep(X, y, checkpoint=tmp_path / "study", **options)
            break
        except KeyboardInterrupt:
            continue
    assert attempt > 0
    assert_same_bits(resumed, through)

    monkeypatch.setattr(programs, "advance", None)  # A finished checkpoint leaves no work to do.
    monkeypatch.setattr(exact, "minimise", None)
    again = jaxreg.sweep(X, y, checkpoint=tmp_path / "study", **options)
    assert_same_bits(again, through)
    assert_array_equal(again[-3 % len(again)].cost, through[-3 % len(again)].cost)


LONG = NETWORK | {"learning_rate": np.geomspace(1e-4, 0.01, 6), "steps": 24_000, "cv": 0.2, "prune": True}


def run_long(path, seconds):
    from jaxreg.results import checkpoint

    checkpoint._SECONDS = seconds
    jaxreg.sweep(*waves(), checkpoint=path, **LONG)


def started(path, seconds, cache):
    code = f"from tests.study.test_checkpoints import run_long; run_long({str(path)!r}, {seconds})"
    environment = {"JAX_COMPILATION_CACHE_DIR": str(cache), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    return subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, env=os.environ | environment)


def wait_until_it_grows(path, process, by):
    size = path.stat().st_size if path.exists() else 0
    while process.poll() is None and not (path.exists() and path.stat().st_size > size + by):
        time.sleep(0.01)


def test_a_killed_sweep_resumes_to_the_same_bits(tmp_path, tmp_path_factory):
    path, cache, rng = tmp_path / "study.npz", tmp_path_factory.mktemp("cache"), np.random.default_rng(0)
    for _ in range(2):
        with started(path, 0.01, cache) as process:
            wait_until_it_grows(path, process, by=30_000)
            time.sleep(rng.uniform(0, 0.1))
            process.kill()
        assert process.returncode == -signal.SIGKILL
    assert_same_bits(jaxreg.sweep(*waves(), checkpoint=path, **LONG), jaxreg.sweep(*waves(), **LONG))
    assert list(tmp_path.iterdir()) == [path]


def test_sigterm_writes_the_checkpoint_and_then_does_what_it_would_have(tmp_path, monkeypatch):
    path, advance, sizes = tmp_path / "study", programs.advance, []

    def terminated(*arguments, **static):
        sizes.append(path.stat().st_size)
        signal.raise_signal(signal.SIGTERM)
        return advance(*arguments, **static)

    def handler(*_):
        sizes.append(path.stat().st_size)
        raise SystemExit

    monkeypatch.setattr(programs, "advance", terminated)
    usual = signal.signal(signal.SIGTERM, handler)
    try:
        with pytest.raises(SystemExit):
            jaxreg.sweep(X, Y, learning_rate=0.1, steps=9, checkpoint=path)
    finally:
        assert signal.signal(signal.SIGTERM, usual) is handler
    assert sizes[1] > sizes[0]


def test_other_data_or_options_are_refused_and_the_file_is_kept(tmp_path):
    path, (X, y) = tmp_path / "study", waves()
    options = NETWORK | {"learning_rate": [0.01, 0.02], "steps": 5, "cv": 0.2}
    jaxreg.sweep(X, y, checkpoint=path, **options)
    saved = path.read_bytes()
    others = [
        ("data", {"y": np.append(y[:-1], 0)}),
        ("data", {"X": X[::-1], "y": y[::-1]}),
        ("data", {"sample_weight": np.arange(300)}),
        ("learning_rate", {"learning_rate": [0.01, 0.03]}),
        ("steps", {"steps": 6}),
        ("seed", {"seed": 1}),
        ("cv", {"cv": 0.3}),
        ("b1", {"b1": 0.5}),
        ("optimizer", {"optimizer": "adamw"}),
        ("model", {"model": lambda params, X: 2 * network(params, X)}),
        ("init", {"init": lambda key: draw(key) | {"bias": np.zeros(8)}}),
    ]
    for name, changes in others:
        with pytest.raises(InputError, match=f"another sweep: it differs in {name}"):
            jaxreg.sweep(**{"X": X, "y": y} | options | changes, checkpoint=path)
    jaxreg.sweep(X.tolist(), y, checkpoint=path, progress=False, l2=0, **options)
    assert path.read_bytes() == saved


def test_the_keywords_of_a_partial_count(tmp_path):
    options = {"learning_rate": 0.1, "steps": 9, "checkpoint": tmp_path / "a"}
    jaxreg.sweep(X, Y, optimizer=partial(optax.sgd, momentum=0.5), **options)
    with pytest.raises(InputError, match="optimizer"):
        jaxreg.sweep(X, Y, optimizer=partial(optax.sgd, momentum=0.9), **options)


@pytest.mark.parametrize(("name", "value"), [("batch_size", 16), ("learning_rate", 0.02), ("epsilon", 0.1)])
def test_a_list_in_which_none_has_moved_is_refused(name, value, tmp_path):
    options = {"learning_rate": 0.01, "steps": 9, "checkpoint": tmp_path / "a"}
    jaxreg.sweep(X, Y, **options | {name: [value, None]})
    with pytest.raises(InputError, match=f"differs in {name}"):
        jaxreg.sweep(X, Y, **options | {name: [None, value]})


def test_a_schedule_that_has_changed_is_refused(tmp_path):
    jaxreg.sweep(X, Y, learning_rate=optax.linear_schedule(0.1, 0, 9), steps=9, checkpoint=tmp_path / "a")
    with pytest.raises(InputError, match="optimizer"):
        jaxreg.sweep(X, Y, learning_rate=optax.linear_schedule(0.2, 0, 9), steps=9, checkpoint=tmp_path / "a")


def test_a_file_that_is_no_checkpoint_is_left_alone(tmp_path):
    options = {"learning_rate": [0.1, 0.2], "steps": 9}
    jaxreg.sweep(X, Y, checkpoint=tmp_path / "good", **options).save(tmp_path / "sweep")
    good = (tmp_path / "good").read_bytes()
    at = good.index(np.float64(0.5 * np.mean(Y**2)).tobytes()[2:])
    contents = [b"notes", good[:-99], good[:at] + b"\1\2" + good[at + 2 :], (tmp_path / "sweep").read_bytes()]
    for content in contents:
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(InputError, match="not a jaxreg checkpoint"):
            jaxreg.sweep(X, Y, checkpoint=tmp_path / "bad", **options)
        assert (tmp_path / "bad").read_bytes() == content
    with pytest.raises(InputError, match="folder that exists"):
        jaxreg.sweep(X, Y, checkpoint=tmp_path / "no" / "such", **options)


def test_version_1_resumes(tmp_path, monkeypatch):
    """Its digests are of one machine's data and one JAX, so they are not compared."""
    path = shutil.copy(Path(__file__).with_name("checkpoint-version-1.npz"), tmp_path)
    options = {"learning_rate": [0.1, 3], "steps": 20, "cv": 2}
    fresh = jaxreg.sweep(X, Y, **options)
    monkeypatch.setattr(Page, "require_same", lambda *_: None)
    monkeypatch.setattr(programs, "advance", None)
    assert_frame_equal(jaxreg.sweep(X, Y, checkpoint=path, **options).table, fresh.table, rtol=1e-9)
