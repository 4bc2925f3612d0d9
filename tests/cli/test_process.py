"""The command as a process: its streams, signals and cache."""

import json
import os
import shlex
import signal
import subprocess
import sys

import pytest

import jaxreg
from tests.oracles import HOUSING

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell and signals")
JAXREG = f"{shlex.quote(sys.executable)} -m jaxreg"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    (tmp_path / "temporary").mkdir()
    (tmp_path / "houses.csv").write_text(HOUSING.read_text())
    jaxreg.solve(HOUSING).save("model.json")
    return tmp_path


def shell(line):
    return subprocess.run(["sh", "-c", line], capture_output=True, text=True, timeout=120)


def test_the_users_own_cache_is_not_trimmed(folder):
    (folder / "own").mkdir()
    with (folder / "own/theirs-cache").open("wb") as entry:
        entry.truncate(100 << 20)
    (folder / "own/theirs-atime").write_bytes(bytes(8))
    process = shell(f"JAX_COMPILATION_CACHE_DIR=own {JAXREG} fit")
    assert (process.returncode, process.stderr) == (0, "")
    assert (folder / "own/theirs-cache").exists()


def test_a_damaged_cache_mends_itself(folder):
    first = shell(f"{JAXREG} fit")
    entries = list(folder.glob("cache/jaxreg/*-cache"))
    for entry in entries:
        entry.write_bytes(b"damaged")
    second = shell(f"{JAXREG} fit")
    assert entries and (second.stdout, second.stderr) == (first.stdout, "")
    assert all(entry.read_bytes() != b"damaged" for entry in folder.glob("cache/jaxreg/*-cache"))


@pytest.mark.parametrize("redirect", [">>", ">"])
def test_output_to_standard_output_keeps_the_log(redirect, folder):
    command = f"{JAXREG} predict model.json houses.csv --output /dev/stdout"
    shell(f"{{ echo before; {command}; echo after; }} {redirect} log")
    lines = (folder / "log").read_text().splitlines()
    assert (lines[:2], len(lines), lines[-1]) == (["before", "prediction"], 503, "after")


def test_a_pipe_in_and_a_pipe_out_leave_no_copy(folder):
    header, rows = HOUSING.read_text().split("\n", 1)
    (folder / "many.csv").write_text(f"{header}\n{rows * 50}")
    process = shell(f"cat many.csv | {JAXREG} predict model.json - | head -1")
    assert (process.stdout, process.stderr) == ("prediction\n", "")
    assert not list((folder / "temporary").iterdir())


def test_closed_stderr_leaves_the_json_whole():
    process = shell(f"(cat houses.csv; echo '?,1,1,1,1,1,1') | {JAXREG} solve - --json 2>&-")
    assert json.loads(process.stdout)["rows_dropped"] == 1


def test_sigterm_leaves_no_draft_and_no_copy(folder):
    program = """
import sys, time
import jaxreg.cli
from jaxreg.results.fit import Fit
first_of = Fit.predict_batches
def stalled(*arguments, **options):
    for batch in first_of(*arguments, **options):
        print(flush=True)
        time.sleep(60)
        yield batch
Fit.predict_batches = stalled
jaxreg.cli.main()
"""
    command = [sys.executable, "-c", program, "predict", "model.json", "-", "--output", "out.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(HOUSING.read_bytes())
        process.stdin.close()
        process.stdout.readline()
        assert list(folder.glob(".jaxreg-*"))
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert not [*folder.glob(".jaxreg-*"), *folder.glob("out.csv"), *folder.glob("temporary/*")]


@pytest.mark.parametrize("module", ["typer", "jax", "pyarrow"])
def test_ctrl_c_during_an_import_gives_one_line(module):
    program = f"""
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
class Interrupting:
    def find_spec(self, name, *_):
        try:
            name == {module!r} and signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt as error:
            raise ImportError("initialization failed") from error  # as compiled modules do
sys.meta_path.insert(0, Interrupting())
import jaxreg.cli
jaxreg.cli.main()
"""
    process = subprocess.run([sys.executable, "-c", program, "solve"], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (130, "Interrupted.\n")
