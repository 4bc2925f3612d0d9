"""The programs that a GPU would get, read on a CPU: their temporaries, and their returns to the host."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from jaxreg.run import programs
from tests.oracles import allow_warnings, table
from tests.study.networks import NETWORK, waves

pytestmark = allow_warnings


class Caught(Exception):
    pass


def pretend(patch):
    patch.setattr(jax, "default_backend", lambda: "gpu")


def program_of(monkeypatch, X, y, **options):
    """The program that would advance the first batch, which is not run; and the trials in that batch."""

    def catch(runs, *, mesh):
        raise Caught(runs)

    with monkeypatch.context() as patch:
        pretend(patch)
        patch.setattr(programs, "start", catch)
        with pytest.raises(Caught) as caught:
            jaxreg.sweep(X, y, steps=1000, **options)
    with jax.enable_x64(True), monkeypatch.context() as patch:
        patch.setattr(programs, "loop_options", lambda **_: ())  # as on an accelerator
        (runs,), form = caught.value.args, programs.Form(512, 16, False, None)
        state = programs.shape_of_state(runs, None)
        traced = jax.jit(lambda *arguments: programs.advance(*arguments, form=form)).trace(
            runs, state, np.zeros(3, int)
        )
        return traced.lower().compile(), len(state.solution.status)


def wide_network(params, X):
    return jnp.tanh(jnp.tanh(X @ params[0]) @ params[1]) @ params[2]


WIDE = {"model": wide_network, "init": [np.ones((8, 128)), np.eye(128), np.ones(128)], "optimizer": "adam"}


@pytest.mark.parametrize(
    ("rows", "options"),
    [(1_000_000, {"loss": "huber"}), (30_000, WIDE), (10_000, WIDE | {"batch_size": 8192})],
)
def test_temporaries_stay_small_whatever_the_trials_and_the_width(rows, options, monkeypatch):
    program, trials = program_of(
        monkeypatch, *table(rows, 8), learning_rate=np.geomspace(1e-4, 0.1, 256), **options
    )
    assert program.memory_analysis().temp_size_in_bytes < 1e9
    assert trials == 256 or "model" in options


def loops_in(jaxpr, within=()):
    """Each innermost loop, as the lengths of the loops down to it. None stands for a `while`."""
    for equation in jaxpr.eqns:
        is_loop = equation.primitive.name in ("while", "scan")
        path = (*within, equation.params.get("length")) if is_loop else within
        inner = [found for each in jaxprs_in_params(equation.params) for found in loops_in(each, path)]
        yield from inner or [path] * is_loop


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (table(), {"learning_rate": [0.01, 0.3, 9], "max_steps": 700}),
        (table(), {"learning_rate": [0.01, 0.3], "loss": "huber", "steps": 1003, "cv": 2}),
        (waves(), NETWORK | {"learning_rate": [0.001, 0.003], "batch_size": 64, "steps": 100}),
    ],
)
def test_steps_go_in_bursts_of_known_length_and_give_the_same_results(data, options, monkeypatch):
    on_cpu, advance, loops = jaxreg.sweep(*data, **options), programs.advance, []

    def spy(*arguments, form):
        loops.extend(loops_in(jax.make_jaxpr(lambda *own: advance(*own, form=form))(*arguments).jaxpr))
        return advance(*arguments, form=form)

    pretend(monkeypatch)
    monkeypatch.setattr(programs, "advance", spy)
    in_bursts = jaxreg.sweep(*data, **options)
    assert any(path[:2] == (None, 16) for path in loops)
    assert_array_equal(in_bursts.table[["status", "steps"]], on_cpu.table[["status", "steps"]])
    assert_allclose(in_bursts.history[:, : on_cpu.history.shape[1]], on_cpu.history, rtol=1e-10)
    if "cv" in options:
        assert_allclose(in_bursts.cv_history, on_cpu.cv_history, rtol=1e-10)
