"""Results that others have published: a course's runs, NIST's certified values, and real files."""

import json
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxreg
from jaxreg import core
from tests.oracles import allow_warnings

TARGETS = {"1+x^2": lambda x: 1 + x**2, "x^2": lambda x: x**2, "cos(x/2)": lambda x: np.cos(x / 2)}


@pytest.fixture(scope="module")
def runs(reference):
    return json.loads((reference / "course/published.json").read_text())


def data_of(settings, reference):
    if "X" in settings:
        return np.array(settings["X"]), np.array(settings["y"])
    if "powers" in settings:
        x = np.arange(20.0)
        return x[:, None] ** np.array(settings["powers"]), TARGETS[settings["y"]](x)
    rows = np.loadtxt(
        reference / "course" / settings["data"], delimiter=",", skiprows=settings.get("skiprows", 0)
    )
    y = rows[:, -1]
    return rows[:, :-1], (y - y.mean()) / y.std(ddof=1) if settings.get("target_scaled") else y


@allow_warnings
def test_every_run_of_the_course(runs, reference):
    descents = {name: run for name, run in runs.items() if "alpha" in run["settings"]}
    assert len(descents) == len(runs) - 3
    for name, run in descents.items():
        settings, wanted = run["settings"], run["recomputed"]
        fit = jaxreg.fit(
            *data_of(settings, reference),
            learning_rate=settings["alpha"],
            steps=settings["iterations"],
            scale=settings["scaling"].split()[0],
            ddof=settings.get("ddof", 0),
        )
        assert_allclose(fit.theta, [wanted["b"], *wanted["w"]], rtol=1e-7, atol=1e-15, err_msg=name)
        assert_allclose(
            fit.history[[0, -1]], [wanted["initial_cost"], wanted["final_cost"]], rtol=1e-7, err_msg=name
        )
        assert (fit.status == "diverged") == (name == "lab03_9.9e-07")
        for step, cost in run["published"].get("cost_after_step_i_plus_1", {}).items():
            assert fit.history[int(step) + 1] == pytest.approx(float(cost), rel=1e-5), name


@pytest.mark.parametrize(
    ("name", "row"), [("ex1_multi_normal", [1650, 3]), ("lab06_normal", [1200, 3, 1, 40])]
)
def test_the_normal_equations_of_the_course(name, row, runs, reference):
    fit, wanted = jaxreg.solve(*data_of(runs[name]["settings"], reference)), runs[name]["recomputed"]
    assert_allclose([fit.bias, *fit.weights], np.array(wanted["theta_exact"], float), rtol=1e-13)
    assert_allclose(fit.predict(row), [float(wanted["prediction"])], rtol=1e-13)


def test_the_cost_and_gradient_of_the_course(runs, x64):
    run, data = runs["lab02_cost_gradient"], data_of(runs["lab02"]["settings"], None)
    theta, wanted = np.array([run["settings"]["b"], *run["settings"]["w"]]), run["recomputed"]
    assert_allclose(core.cost(theta, *data), wanted["cost"], atol=1e-18)
    assert_allclose(core.gradient(theta, *data), [wanted["dj_db"], *wanted["dj_dw"]], atol=1e-9)


@pytest.mark.parametrize(
    "name",
    ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{n}" for n in range(1, 6))],
)
@pytest.mark.parametrize("copies", [1, 512])
def test_nist(name, copies, reference):
    wanted = json.loads((reference / "nist/certified.json").read_text())[name]
    rows = np.tile(np.loadtxt(reference / f"nist/{name}.csv", delimiter=",", skiprows=1), (copies, 1))
    fit = jaxreg.solve(rows[:, 1:], rows[:, 0], degree=wanted["degree"], intercept=wanted["intercept"])
    table = fit.summary()
    assert_allclose(table.coef, np.array(wanted["coef"], float), rtol=1e-13 if copies == 1 else 1e-10)
    assert fit.r2 == pytest.approx(float(wanted["r2"]), abs=1e-12)
    if copies == 1:
        assert_allclose(
            table.stderr, np.array(wanted["stderr"], float), rtol=1e-10, atol=1e-14 * name.startswith("W")
        )
        assert fit.residual_sd == pytest.approx(float(wanted["residual_sd"]), rel=1e-10, abs=1e-14)


@pytest.mark.parametrize("l2", [1e-9, 1.0])
@pytest.mark.parametrize("copies", [1, 512])
def test_wampler5_is_refined_under_a_penalty(l2, copies, reference):
    y, x = np.loadtxt(reference / "nist/Wampler5.csv", delimiter=",", skiprows=1).T
    A = np.array([[Fraction(int(value)) ** power for power in range(6)] for value in x])
    system = np.column_stack([A.T @ A + np.diag([0, *[Fraction(l2)] * 5]), A.T @ list(map(Fraction, y))])
    for pivot in range(6):  # Gauss and Jordan, in exact arithmetic
        system[pivot] /= system[pivot, pivot]
        system -= np.outer(system[:, pivot] * (np.arange(6) != pivot), system[pivot])
    fit = jaxreg.solve(np.tile(x, copies), np.tile(y, copies), degree=5, l2=l2 * copies, scale="none")
    assert_allclose([fit.bias, *fit.weights], system[:, -1].astype(float), rtol=1e-13)
