import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parents[1]


def conclusion(script, capsys):
    runpy.run_path(str(ROOT / "scripts" / script), run_name="__main__")
    return capsys.readouterr().out.split("Conclusion: ")[1]


def test_scaling_speeds_up_descent(capsys):
    text = conclusion("scaling_and_convergence.py", capsys)
    steps, excess = re.search(r"converge in (\d+) steps. After 100,000, .* (\d+)% above", text).groups()
    assert int(steps) < 300 and int(excess) > 10
    assert "fastest scaling is whiten" in text


def test_cross_validation_finds_the_cubic(capsys):
    text = conclusion("choose_degree.py", capsys)
    assert "chooses degree 3." in text and "alone would choose degree 12." in text


def test_custom_model_is_checked_and_recovered(capsys):
    text = conclusion("custom_model.py", capsys)
    assert "the gradient is ok" in text and "wrong at ['rate']" in text
    assert float(re.search(r"within ([\d.]+)%", text)[1]) < 3


def test_make_figures_writes_the_images_of_the_docs(tmp_path):
    runpy.run_path(str(ROOT / "scripts" / "make_figures.py"))["main"](tmp_path)
    written, kept = ({path.name for path in at.glob("*.png")} for at in (tmp_path, ROOT / "docs" / "images"))
    assert written == kept


def test_a_penalty_for_each_feature_predicts_best(capsys):
    none, shared, separate = map(float, re.findall(r"\d+\.\d+", conclusion("tune_penalties.py", capsys)))
    assert separate < shared < none


def test_a_study_runs_from_start_to_figure(tmp_path, capsys):
    runpy.run_path(str(ROOT / "scripts" / "tune_network.py"))["main"](tmp_path)
    assert 0.007 < float(re.search(r"error of ([\d.]+)", capsys.readouterr().out)[1]) < 0.02
    assert (tmp_path / "curves.pdf").read_bytes().startswith(b"%PDF")
