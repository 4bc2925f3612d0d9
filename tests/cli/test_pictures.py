import matplotlib
import pytest
from typer.testing import CliRunner

import jaxreg
from jaxreg.cli.commands import app
from jaxreg.cli.pictures import KINDS, parse_picture
from tests.oracles import HOUSING


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(matplotlib.rcParams, "svg.fonttype", "none")  # so that labels can be read back


def run(command, *more, status=0):
    result = CliRunner().invoke(app, [*command.split(), *map(str, more)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_every_plot_has_a_name_on_the_command_line():
    assert set(KINDS) == set(jaxreg.plots.__all__)


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ("a,b.png", ("overview", {}, "a,b.png")),
        ("run:1.svg", ("overview", {}, "run:1.svg")),
        ("heat-map=l2:at 12:00.PNG", ("heat_map", {"x": "l2"}, "at 12:00.PNG")),
        ('contours="a,b:c",d=e:f.pdf', ("contours", {"features": ["a,b:c", "d=e"]}, "f.pdf")),
    ],
)
def test_a_request_names_a_picture_and_a_file(request_, expected):
    assert parse_picture(request_) == expected


def test_plot_chooses_and_repeats(tmp_path):
    run("fit --alpha 0.1 --steps 70 --plot contours=age,size:a.svg --plot fitted_curve=depth:b.svg")
    first, second = ((tmp_path / name).read_text("utf-8") for name in ("a.svg", "b.svg"))
    assert first.count("weight of age") == first.count("70 steps at") == 2 and ">depth<" in second


def test_saved_models_share_a_scatter(tmp_path):
    run("solve --features size --degree 2 --save quadratic.json")
    run("solve --features sqrt(size) --save root.json")
    assert "--data" in run("plot root.json --plot residuals:a.svg", status=2).stderr
    assert "one result" in run("plot root.json quadratic.json --plot a.svg", status=2).stderr
    run("plot quadratic.json root.json --plot fitted_curves:a.svg --data", HOUSING)
    assert all(f">{name}: R²" in (tmp_path / "a.svg").read_text("utf-8") for name in ("quadratic", "root"))


def test_a_saved_sweep_is_drawn(tmp_path):
    jaxreg.sweep(HOUSING, l1=[0, 1, 10], cv=3).save("path.npz")
    run("plot path.npz --plot weight_path:a.svg --plot fitted_curve:b.png --data", HOUSING)
    assert ">frontage<" in (tmp_path / "a.svg").read_text("utf-8") and (tmp_path / "b.png").exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit --plot contour:a.png", "Did you mean 'contours'"),
        ("fit --plot contours", "NAME:FILE"),
        ("fit --plot contours=age:a.png", "two different features"),
        ("fit --plot residuals=age:a.png", "residuals:FILE"),
        ("fit --plot a.png --plot scaling:a.png", "same file"),
        ("fit --plot heat_map:a.png", "jaxreg sweep"),
        ("fit --loss huber --plot contours:a.png", "squared cost"),
        ("solve --plot learning_curves:a.png", "jaxreg fit"),
        ("sweep --plot held_out_curves:a.png", "--cv 5"),
        ("sweep --plot weight_path:a.png", "--l1 path"),
        ("sweep --plot heat_map:a.png", "2 varied settings"),
        ("sweep --plot cost_against=l2:a.png", "varies ['learning_rate']"),
        ("sweep --l2 0,1 --plot cost_against_rate:a.png", "several rates"),
        ("sweep --l2 0,1 --plot residuals:a.png", "--cv 5"),
    ],
)
def test_a_picture_that_cannot_apply_is_refused_before_the_work(command, message, tmp_path):
    result = run(command, status=2)
    assert message in result.stderr and not result.stdout and not list(tmp_path.iterdir())


def test_a_picture_that_fails_costs_no_other_output(tmp_path):
    result = run("solve --plot fitted_curve=area:a.png --plot residuals:b.png --save c.json", status=2)
    assert "a.png was not drawn" in result.stderr and "no 'area'" in result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["b.png", "c.json"]
