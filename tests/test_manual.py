"""Every example in the manual runs: its Python blocks in order, then its `jaxreg` commands."""

import re
import shlex
import shutil

import matplotlib.pyplot as plt
import pytest
from typer.testing import CliRunner

from jaxreg.cli.commands import app
from tests.oracles import ROOT, allow_warnings, run_python

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL
    )


@allow_warnings
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_examples(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {"__name__": "manual"})
    plt.close("all")
    for command in re.findall(r"^jaxreg (.*)", "\n".join(blocks(page, "sh")), re.MULTILINE):
        result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
        assert result.exit_code == 0, result.output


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
