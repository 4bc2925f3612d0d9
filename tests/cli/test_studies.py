import pytest
from numpy.testing import assert_allclose

import jaxreg
from tests.cli.test_commands import as_json, jaxreg_
from tests.oracles import HOUSING, allow_warnings


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@allow_warnings
def test_a_study_on_the_command_line_is_the_librarys(tmp_path):
    (tmp_path / "trials.csv").write_text(
        "\ufeffalpha, batch-size,l2\r\n0.01,,1\r\n0.1,32,\r\n0.001,,0\r\n0.3,,9\r\n"
    )
    command = [
        "sweep",
        "--trials",
        "trials.csv",
        "--steps",
        "90",
        "--seed",
        "0,1",
        "--cv",
        "0.2",
        "--prune",
        "--checkpoint",
        "c",
        "--save-sweep",
        "s",
    ]
    printed = as_json(*command)
    trials = [{"learning_rate": rate, "l2": l2} for rate, l2 in [(0.01, 1), (0.1, 0), (0.001, 0), (0.3, 9)]]
    trials[1]["batch_size"] = 32
    wanted = jaxreg.sweep(HOUSING, trials=trials, steps=90, seed=[0, 1], cv=0.2, prune=True)
    assert [trial["status"] for trial in printed["trials"]] == wanted.table.status.tolist()
    assert_allclose([trial["cv_mse"] for trial in printed["trials"]], wanted.table.cv_mse)
    assert as_json("show", "s") == printed == as_json(*command)
    assert "differs in --steps" in jaxreg_(*command, "--steps", 91, status=2).stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("--cv half", "not a number or loo"),
        ("--prune", "--cv 0.2"),
        ("--checkpoint a --save-sweep a", "same file"),
        ("--trials trials.csv --save-sweep trials.csv", "is an input"),
        ("--trials trials.csv --save model.json", "needs a best trial"),
        ("--l1 path --save model.json", "needs a best trial"),
        ("--trials empty.csv", "a column for each option"),
    ],
)
def test_a_study_that_cannot_work_is_refused_before_it_runs(command, message, tmp_path):
    (tmp_path / "trials.csv").write_text("l2\n0\n1\n")
    (tmp_path / "empty.csv").touch()
    result = jaxreg_("sweep", *command.split(), status=2)
    assert message in result.stderr and not result.stdout
