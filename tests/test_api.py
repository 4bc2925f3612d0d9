"""The public functions, as an editor, `help` and a type checker see them."""

import doctest
import inspect
import re

import pytest

import jaxreg
from jaxreg import api
from jaxreg.core import normal_equation
from jaxreg.data.reading import READ_OPTIONS, FileOptions
from jaxreg.run.options import DESCENT_OPTIONS, INFERENCE_OPTIONS, OPTIONS, Options
from tests.oracles import ROOT, allow_warnings, run_python


@pytest.mark.parametrize("function", [jaxreg.fit, jaxreg.solve, jaxreg.sweep])
def test_every_option_is_in_the_signature_with_its_meaning_and_default(function):
    keywords = {
        name: each.default
        for name, each in inspect.signature(function).parameters.items()
        if each.kind is each.KEYWORD_ONLY
    }
    absent = DESCENT_OPTIONS if function is jaxreg.solve else INFERENCE_OPTIONS
    assert keywords.keys() - {"cv", "trials", "prune", "checkpoint"} == {*OPTIONS, *READ_OPTIONS} - set(
        absent
    )
    assert set(FileOptions.__annotations__) == set(READ_OPTIONS)
    for name, default in keywords.items():
        assert name in ("loss", "prune") or default == getattr(Options, name, None)
        assert (
            "Default"
            in re.search(rf"^    {name}: .*(\n {{8}}.*)*", inspect.getdoc(function), re.MULTILINE)[0]
        )


@allow_warnings
def test_the_examples_in_docstrings():
    names = vars(api) | vars(jaxreg.core) | vars(inspect.getmodule(inspect.unwrap(normal_equation)))
    for function in (jaxreg.fit, jaxreg.solve, jaxreg.sweep, normal_equation):
        test = doctest.DocTestParser().get_doctest(function.__doc__, names, function.__name__, None, None)
        failed, attempted = doctest.DocTestRunner().run(test)
        assert attempted and not failed


def test_mypy_refuses_bad_options_and_takes_good_ones(tmp_path):
    (tmp_path / "use.py").write_text("""import numpy as np, optax, jaxreg
X = np.ones((3, 2))
jaxreg.fit(X, X[:, 0], steps="ten")
jaxreg.fit(X, X[:, 0], scale="zcore")
jaxreg.solve("a.csv", steps=3)
jaxreg.sweep("a.csv", scale=["max", "zcore"])
jaxreg.fit("a.csv", "y", optimizer=optax.sgd, momentum=0.9, loss=jaxreg.losses.huber(2)).predict(X).sum()
jaxreg.sweep(X, [1, 2, 3], learning_rate=np.ones(3), l2=[0, 1.5], cv=5).best.cost + 1
jaxreg.sweep(X, [1, 2, 3], scale=["max", "none"], degree=range(3))
""")
    output = run_python("-m", "mypy", "--follow-imports=silent", tmp_path / "use.py", cwd=ROOT).stdout
    assert sorted({int(line) for line in re.findall(r"use.py:(\d+): error", output)}) == [3, 4, 5, 6], output
