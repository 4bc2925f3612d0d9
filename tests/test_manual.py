"""Every example in the manual runs: its Python blocks in order, then its `jaxreg` commands."""

import re
import shlex
import shutil
import subprocess

import matplotlib.pyplot as plt
import pytest
from typer.testing import CliRunner

from jaxreg.cli.commands import app
from tests.oracles import ROOT, allow_warnings, run_python

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


RELEASE = "6d4d749"
RELEASED_PAGES = [
    "README.md",
    *(
        f"docs/{name}.md"
        for name in ("files", "gradient-checks", "plots", "reference", "saved-models", "sweeps", "tutorial")
    ),
]


def blocks(text, language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL))


@pytest.fixture
def run_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)

    def run(text):
        exec(compile(blocks(text, "python"), "manual.py", "exec"), {"__name__": "manual"})
        plt.close("all")
        for command in re.findall(r"^jaxreg (.*)", blocks(text, "sh"), re.MULTILINE):
            result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
            assert result.exit_code == 0, result.output

    return run


@allow_warnings
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page.read_text("utf-8"), "python")], ids=lambda page: page.name
)
def test_examples(page, run_examples):
    run_examples(page.read_text("utf-8"))


@allow_warnings
@pytest.mark.parametrize("page", RELEASED_PAGES)
def test_the_examples_of_the_released_manual(page, run_examples):
    if not shutil.which("git"):
        pytest.skip("the released manual is in git's history")
    shown = subprocess.run(["git", "-C", ROOT, "show", f"{RELEASE}:{page}"], capture_output=True)
    if shown.returncode:
        pytest.skip("this copy lacks the history of the release")
    run_examples(shown.stdout.decode())


def test_links_lead_somewhere():
    for page in PAGES:
        for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"


def test_the_benchmark_runs():
    process = run_python(ROOT / "scripts/benchmark.py", "--quick", "--only", "47 × 2", "headline")
    assert "| NumPy loop |" in process.stdout, process.stderr


def test_the_nist_table_is_printed(reference):
    rows = run_python(ROOT / "scripts/nist_digits.py", reference / "nist").stdout.splitlines()[2:]
    assert len(rows) == 11 and min(float(row.split("|")[2]) for row in rows) >= 13
