"""What a call borrows from its process, it gives back."""

import sys
from types import ModuleType

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxreg
from jaxreg.data import arrays
from tests.oracles import run_python, table

OVERLAPPING = """
import threading, numpy as np, jaxreg
from threadpoolctl import ThreadpoolController
from jaxreg.data import parts
from jaxreg.runtime import running
from jaxreg.runtime.blas import factorising

X = np.random.default_rng(0).normal(size=(30_000, 20))
blas = ThreadpoolController().select(filepath=[each["filepath"] for each in ThreadpoolController().info()])
counts = lambda: [each["num_threads"] for each in blas.info()]
before, seen = counts(), {}
inside, may_leave, gram = {name: threading.Event() for name in "ab"}, threading.Event(), parts._gram

def pause(*block):
    name = threading.current_thread().name
    if name in inside:
        seen.setdefault("in the pass", counts())
        inside[name].set()
        (inside["b"] if name == "a" else may_leave).wait(60)
    return gram(*block)

def work():
    jaxreg.fit(X, X[:, 0])
    may_leave.set()
    done.wait(60)

parts._gram, done = pause, threading.Barrier(3)
for name in "ab":  # The first in is the first out, and stays alive.
    threading.Thread(target=work, name=name).start()
    inside[name].wait(60)
done.wait(60)
with running(), factorising(5000):
    seen["large"] = counts()
print(set(seen["in the pass"]) == {1}, seen["large"] == before, counts() == before)
"""


def test_blas_is_limited_in_a_call_but_for_large_factors_and_restored_after_fits_that_overlap():
    process = run_python("-c", OVERLAPPING, OPENBLAS_NUM_THREADS=2)
    assert process.stdout.split() == ["True"] * 3, process.stderr


@pytest.mark.parametrize("fails", [False, True])
def test_the_handler_of_ctrl_c_is_restored(fails):
    program = f"""
import contextlib, signal, jaxreg
from jaxreg.runtime import Runtime
signal.signal(signal.SIGINT, signal.default_int_handler)
during = set()
Runtime.show = lambda *_: during.add(signal.getsignal(signal.SIGINT)) or 1 / {int(not fails)}
with contextlib.suppress(ZeroDivisionError):
    jaxreg.fit([1, 2, 3], [2, 4, 7])
usual = signal.default_int_handler
print(len(during - {{usual}}), signal.getsignal(signal.SIGINT) is usual)
"""
    assert run_python("-c", program).stdout.split() == ["1", "True"]


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_weights_on_a_device_beside_rows_on_the_host(loss, monkeypatch):
    X, y = table(200_000, 5)
    weight = jax.random.uniform(jax.random.key(0), y.shape) + 0.1
    wanted = jaxreg.solve(X, y, sample_weight=np.asarray(weight, float), loss=loss)
    monkeypatch.setattr(arrays, "on_accelerator", lambda value: isinstance(value, jax.Array))
    found = jaxreg.solve(X, y, sample_weight=weight, loss=loss)
    assert_allclose([found.cost, *found.weights], [wanted.cost, *wanted.weights], rtol=1e-13)


def test_a_fit_goes_on_while_another_thread_is_importing_pandas(monkeypatch):
    X, y = table()
    wanted = jaxreg.solve(X, y).weights
    monkeypatch.setitem(sys.modules, "pandas", ModuleType("pandas"))
    assert_allclose(jaxreg.solve(X, y).weights, wanted)
