import json
import shutil
import signal
import subprocess
import sys
import time

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import jaxreg
from jaxreg import core
from jaxreg.cli.cache import private_cache_folder
from jaxreg.cli.commands import app
from jaxreg.core.objectives.on_device import OnDevice
from jaxreg.core.objectives.quadratic import Quadratic
from jaxreg.data.tables import source
from scripts.make_housing import housing_csv
from tests.oracles import HOUSING, allow_warnings, least_squares, run_python, table

HOUSES = np.loadtxt(HOUSING, delimiter=",", skiprows=1)


def jaxreg_(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def as_json(*arguments, status=0):
    return json.loads(jaxreg_(*arguments, "--json", status=status).stdout, parse_constant=pytest.fail)


def test_the_bundled_table_comes_from_its_script():
    assert HOUSING.read_text() == housing_csv()


@pytest.mark.parametrize("command", ["fit", "solve"])
def test_with_no_file_the_bundled_table_is_fitted(command):
    fit = as_json(command)
    assert_allclose([fit["bias"], *fit["weights"]], least_squares(HOUSES[:, :-1], HOUSES[:, -1]))
    assert f"{fit['r2']:.10f}" in jaxreg_(command).stdout


def test_solve_prints_the_courses_answer(reference):
    text = jaxreg_("solve", reference / "course/ex1data2.txt").stdout
    assert all(number in text for number in ("89597.9095", "139.21067", "-8738.0191", "stderr"))


@pytest.mark.parametrize(
    ("name", "options", "rows", "r2"),
    [
        ("winequality-red.csv", [], 1599, 0.3605517030),
        ("auto-mpg.data", ["--target", "x1"], 392, 0.8214780765),
        (
            "AirQualityUCI.csv",
            ["--target", "C6H6(GT)", "--features", "PT08.S1(CO),PT08.S2(NMHC),T,RH", "--na-values", "-200"],
            8991,
            0.9657974388,
        ),
        ("ENB2012_data.xlsx", ["--target", "Y1", "--features", "X1,X2,X3,X4,X5,X6,X7,X8"], 768, 0.9162021649),
        ("california_housing.csv", ["--target", "median_house_value"], 20433, 0.6464638320),
    ],
)
@pytest.mark.parametrize("command", ["fit", "solve"])
def test_real_files(command, name, options, rows, r2, reference):
    fit = as_json(command, reference / "real" / name, *options)
    assert (fit["rows"], fit["r2"]) == (rows, pytest.approx(r2, abs=1e-10))


def test_sweep():
    sweep = as_json("sweep", "--alpha", "0.01,0.1,1e300", "--momentum", "0,0.5", "--cv", "3")
    assert [trial["status"] for trial in sweep["trials"]].count("diverged") == 2
    assert sweep["best"]["status"] == "converged"
    assert "--cv 5" in jaxreg_("sweep", "--l2", "0,1").stdout
    trials = as_json("sweep", "--loss", "huber", "--optimizer", "sgd,adam", "--alpha", "1", "--steps", "5")[
        "trials"
    ]
    assert [trial["optimizer"] for trial in trials] == ["sgd", "adam"]


@pytest.mark.parametrize("command", ["fit", "sweep"])
def test_divergence_exits_with_1_and_saves_nothing(command, tmp_path):
    assert (
        "largest stable rate" in jaxreg_(command, "--alpha", "9", "--save", tmp_path / "m", status=1).stdout
    )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "options",
    [[], ["--scale", "none", "--l2", "3", "--sample-weight", "floors"], ["--degree", "2", "--no-intercept"]],
)
def test_check_passes(options):
    check = as_json("check", *options)
    assert check["ok"] and [each["finite_differences"] for each in check["gradients"]] == ["ok"] * 3


def test_check_fails_on_a_wrong_closed_form(monkeypatch):
    right = core.gradient
    monkeypatch.setattr(core, "gradient", lambda *arguments, **options: 1.001 * right(*arguments, **options))
    assert "FAILED" in jaxreg_("check", "--l2", "0.123", status=1).stdout


def test_save_plot_and_predict(tmp_path):
    model, rows = tmp_path / "model.json", tmp_path / "new.csv"
    jaxreg_("solve", "--features", "size,sqrt(age)", "--save", model, "--plot", tmp_path / "fit.png")
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")
    rows.write_text("AGE;note;size\n4;a;1000\n?;b;1500\n9;c;2000\n")
    bias, size, age = least_squares(np.column_stack([HOUSES[:, 0], HOUSES[:, 3] ** 0.5]), HOUSES[:, -1])
    header, *values = jaxreg_("predict", model, rows).stdout.splitlines()
    assert header == "prediction"
    assert_allclose(
        np.array(values, float), [bias + 1000 * size + 2 * age, np.nan, bias + 2000 * size + 3 * age]
    )
    jaxreg_("predict", model, rows, "--output", tmp_path / "out.csv")
    assert len(pd.read_csv(tmp_path / "out.csv")) == 3
    for output in (model, rows):
        assert "is an input" in jaxreg_("predict", model, rows, "--output", output, status=2).stderr


@allow_warnings
def test_a_file_in_many_batches_gives_the_results_of_the_arrays(tmp_path, monkeypatch):
    X, y = table(3000)
    X[2500, 1] = np.nan
    pd.DataFrame(X).add_prefix("c").assign(y=y).to_parquet(tmp_path / "table.parquet")
    monkeypatch.setattr(source, "BLOCK_CELLS", 2000)
    found = as_json("sweep", tmp_path / "table.parquet", "--l2", "1,100", "--cv", "4", "--scale", "mean")
    wanted = jaxreg.sweep(X, y, l2=[1, 100], cv=4, scale="mean")
    assert_allclose([trial["cv_mse"] for trial in found["trials"]], wanted.table.cv_mse)
    assert found["best"]["dropped_rows"] == [2500]


def test_names_stay_text(tmp_path):
    names = ["[red]", "=1+1", 'a"b', "面积", "x,y", "\x1b[2Jz"]
    pd.DataFrame(HOUSES, columns=[*names, "$y$"]).to_csv(tmp_path / "names.csv", index=False)
    text = jaxreg_("solve", tmp_path / "names.csv").stdout
    assert all(name in text for name in names[:-1]) and "\x1b" not in text
    assert as_json("solve", tmp_path / "names.csv", "--features", '"x,y",a"b')["feature_names"] == [
        "x,y",
        'a"b',
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "absent.csv"], "no such file"),
        (["fit", "--target", "cost"], "no column 'cost'"),
        (["fit", "--alpha", "fast"], "not a number"),
        (["fit", "--steps", "1.5"], "not a whole number"),
        (["fit", "--steps", "inf"], "not a whole number"),
        (["fit", "--alpha", "0.1,0.2"], "use sweep"),
        (["solve", "--degree", "1,2"], "use sweep"),
        (["fit", "--loss", "hubber"], "--loss"),
        (["fit", "--loss", "cosine_distance"], "--loss must"),
        (["fit", "--loss", "ctc_loss"], "loss"),
        (["fit", "--optimizer", "adam", "--momentum", "0.9"], "'--momentum'"),
        (["sweep", "--cv", "2,3"], "cv must be"),
        (["fit", "--plot", "x.txt"], ".png"),
        (["fit", "--save", "absent/m.json"], "folder that exists"),
        (["fit", "housing.csv", "--save", "./housing.csv"], "is an input"),
        (["predict", "housing.csv", "housing.csv"], "not a jaxreg model"),
        (["predict", "absent.json", "housing.csv"], "absent.json"),
    ],
)
def test_bad_input_exits_with_2(arguments, message, tmp_path, monkeypatch):
    shutil.copy(HOUSING, tmp_path)
    monkeypatch.chdir(tmp_path)
    result = jaxreg_(*arguments, status=2)
    assert message in result.stderr and not result.stdout


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [("--help", {"jax", "numpy"}), ("fit", {"pandas", "duckdb", "matplotlib", "sklearn"})],
)
def test_a_command_imports_only_what_it_needs(command, unwanted, tmp_path):
    process = run_python("-X", "importtime", "-m", "jaxreg", command, XDG_CACHE_HOME=tmp_path)
    imported = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert process.returncode == 0 and "typer" in imported and not imported & unwanted
    assert any((tmp_path / "jaxreg").iterdir()) == (command == "fit")


def test_a_terminal_without_unicode_gets_escapes(tmp_path):
    process = run_python("-m", "jaxreg", "solve", PYTHONIOENCODING="ascii", XDG_CACHE_HOME=tmp_path)
    assert (process.returncode, process.stderr) == (0, "") and r"R\xb2" in process.stdout


def test_a_cache_folder_that_others_can_write_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    private_cache_folder().chmod(0o777)
    assert private_cache_folder() is None


def test_an_interrupted_sweep_prints_its_trials(tmp_path):
    program = """
from jaxreg.runtime import Runtime
import sys
Runtime.show = lambda _, label, fraction: label == "Descending" and print(file=sys.stderr, flush=True)
from jaxreg.cli.commands import app
app("sweep --alpha 1e-9,1e-8 --steps 1e9 --record-every 100000".split())
"""
    with subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        while process.stderr.readline().strip():
            pass
        time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        output, _ = process.communicate(timeout=60)
    assert (process.returncode, output.count("  interrupted  ")) == (130, 2)


@pytest.mark.parametrize(
    "arguments",
    ["fit {}", "fit loop", "fit --save loop", "fit --save {}/m", "predict {} loop", "predict loop {}"],
)
def test_odd_paths_give_one_line_of_text(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / (name := "\x1b]0;title\x07\n.csv")).write_text("x,y\n1,2\n3,oops\n")
    message = jaxreg_(*(word.format(name) for word in arguments.split()), status=2).stderr
    assert message.startswith("error: ") and message[:-1].isprintable()


def test_file_options_as_flags(tmp_path):
    (tmp_path / "t.csv").write_text("made by hand\n1,NA,3\n2,EU,4\n4,NA,9\n5,EU,10\n7,8\n")
    fit = as_json("solve", tmp_path / "t.csv", "--skip-lines", "1,6-", "--names", "x,k,y", "--keep-na", "NA")
    assert fit["feature_names"] == ["x", "k=NA"]
    assert_allclose(fit["weights"], [2, 1])


def test_a_sweep_with_no_winner_to_save_is_refused_before_it_runs(tmp_path):
    result = jaxreg_("sweep", "--l2", "0,1", "--save", tmp_path / "m.json", status=2)
    assert "--cv 5" in result.stderr and not result.stdout


def test_the_commands_follow_the_loss(tmp_path):
    data, model, (X, y) = tmp_path / "data.csv", tmp_path / "model.json", table()
    labels = 1 * (y + 3 * np.cos(np.arange(120)) > y.mean())
    pd.DataFrame(X).add_prefix("c").assign(y=labels).to_csv(data, index=False)
    assert "deviance" in jaxreg_("solve", data, "--loss", "logistic", "--save", model).stdout
    probabilities = np.array(jaxreg_("predict", model, data, "--response").stdout.split()[1:], float)
    assert_allclose((probabilities - labels) @ X, 0, atol=1e-7)
    assert as_json("check", data, "--loss", "logistic")["ok"]
    assert "−1 and 1" in jaxreg_("fit", data, "--loss", "hinge_loss", status=2).stderr
    trials = as_json("sweep", "--loss", "quantile:0.1,quantile:0.9")["trials"]
    assert [(each["loss"], each["status"]) for each in trials] == [
        (f"quantile:{q}", "converged") for q in (0.1, 0.9)
    ]

    pd.DataFrame({"x": X[:, 0], "y": 1 * (X[:, 0] > X[:, 0].mean())}).to_csv(data, index=False)
    assert "--l2 1" in jaxreg_("solve", data, "--loss", "logistic", status=1).stdout


@pytest.mark.parametrize("objective", [Quadratic, OnDevice])
def test_check_fails_on_a_fault_in_an_objective_that_trains(objective, monkeypatch):
    cost = objective.cost
    monkeypatch.setattr(objective, "cost", lambda self, theta, step=0: cost(self, 1.001 * theta, step))
    jax.clear_caches()
    try:
        assert "FAILED" in jaxreg_("check", status=1).stdout
    finally:
        jax.clear_caches()


def test_counts_give_the_standard_errors_of_repeated_rows():
    relative, counts = (as_json("solve", "--sample-weight", "floors", *flag) for flag in ([], ["--counts"]))
    assert (relative["degrees_of_freedom"], counts["degrees_of_freedom"]) == (494, HOUSES[:, 2].sum() - 6)
