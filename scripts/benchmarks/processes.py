"""Whole processes, from start to exit, with their peak memory."""

import json
import os
import subprocess
import sys
from functools import partial

import duckdb
import numpy as np
import pandas as pd

from benchmarks.timing import Process, synthetic

# Linux counts a parent's memory in its child's peak, so each child is started from a small one.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""
PANDAS_SCRIPT = """
import sys, pandas
from sklearn.linear_model import LinearRegression
frame = (pandas.read_parquet if sys.argv[1].endswith("parquet") else pandas.read_csv)(sys.argv[1])
print(LinearRegression().fit(frame.iloc[:, :-1], frame.iloc[:, -1]).coef_.tolist())
"""
LOGISTIC_SCRIPT = """
import sys, pandas
from sklearn.linear_model import LogisticRegression
frame = pandas.read_parquet(sys.argv[1])
model = LogisticRegression(C=float("inf"), solver="newton-cholesky", tol=1e-8)
print(model.fit(frame.iloc[:, :-1], frame.iloc[:, -1]).coef_[0].tolist())
"""
GLOB_SCRIPT = """
import glob, sys, pandas
from sklearn.linear_model import LinearRegression
frame = pandas.concat(map(pandas.read_csv, sorted(glob.glob(sys.argv[1]))))
print(LinearRegression().fit(frame.iloc[:, :-1], frame.iloc[:, -1]).coef_.tolist())
"""
ARRAY_SCRIPT = """
import numpy as np
rng = np.random.default_rng(0)
X = rng.standard_normal({shape})
y = X.sum(axis=1) + rng.standard_normal(len(X))
{work}
print(result.tolist())
"""
SKLEARN = "from sklearn import linear_model as lm, pipeline as pl, preprocessing as pp; result = "
QUADRATIC = "pl.make_pipeline(pp.PolynomialFeatures(2), pp.StandardScaler(), lm.LinearRegression())"


def cases(size, folder):
    yield "`jaxreg --help`, against the script on 100 rows", partial(help_text, folder)
    yield "`jaxreg fit`, 100 rows", partial(on_file, folder, 100, "csv")
    for name, rows, kind in [
        ("400 MB CSV", 1, "csv"),
        ("2 GB CSV", 5, "csv"),
        ("the same as Parquet", 5, "parquet"),
    ]:
        yield f"`jaxreg fit`, {name}", partial(on_file, folder, int(rows * 1_020_000 * size), kind)
    yield (
        "`jaxreg fit`, a glob of 1,000 files of 100 rows",
        partial(on_glob, folder, max(2, int(1000 * size))),
    )
    yield "`jaxreg solve --loss logistic`, 2 GB Parquet", partial(on_classes, folder, int(12_500_000 * size))
    rows = int(1_000_000 * size)
    yield (
        "script: fit, 1,000,000 × 100 (800 MB)",
        partial(
            on_arrays, (rows, 100), "jaxreg.fit(X, y).weights", "Ridge", "lm.Ridge(1e-10).fit(X, y).coef_"
        ),
    )
    ours, theirs = "jaxreg.fit(X, y, degree=2).predict(X[:9])", f"{QUADRATIC}.fit(X, y).predict(X[:9])"
    yield (
        "script: degree 2, 1,000,000 × 12 (96 MB)",
        partial(on_arrays, (rows, 12), ours, "the pipeline", theirs),
    )


def python(folder, *arguments, parse=json.loads):
    environment = os.environ | ({"XDG_CACHE_HOME": str(folder)} if folder else {})
    command = [sys.executable, "-S", "-c", LAUNCHER, *map(str, arguments)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=environment).stdout
    result, peak = output.rstrip().rsplit("\n", 1)
    return Process(parse(result), int(peak))


def table_file(folder, rows, kind):
    X, y = synthetic(rows, 20)
    path = folder / f"table.{kind}"
    getattr(duckdb.from_df(pd.DataFrame(X).add_prefix("c").assign(y=y)), f"write_{kind}")(str(path))
    return path


def on_file(folder, rows, kind):
    return fitting(folder, table_file(folder, rows, kind), PANDAS_SCRIPT)


def on_glob(folder, files):
    header, *rows = table_file(folder, 100 * files, "csv").read_text().splitlines(keepends=True)
    for part in range(files):
        (folder / f"part{part:04}.csv").write_text("".join([header, *rows[100 * part : 100 * (part + 1)]]))
    return fitting(folder, folder / "part*.csv", GLOB_SCRIPT)


def on_classes(folder, rows):
    X, y = synthetic(rows, 20)
    is_high = (y - y.mean()) / y.std() > np.random.default_rng(1).logistic(size=rows)
    path = folder / "table.parquet"
    pd.DataFrame(X, copy=False).add_prefix("c").assign(y=1.0 * is_high).to_parquet(path)
    return fitting(folder, path, LOGISTIC_SCRIPT, ["solve", "--loss", "logistic"])


def fitting(folder, path, script, command=("fit",)):
    return (
        lambda: python(
            folder, "-m", "jaxreg", *command, path, "--json", parse=lambda text: json.loads(text)["weights"]
        ),
        {"pandas + scikit-learn": lambda: python(folder, "-c", script, path)},
    )


def help_text(folder):
    _, script = on_file(folder, 100, "csv")
    return (
        lambda: python(folder, "-m", "jaxreg", "--help", parse=str),
        script,
        lambda text, _: "sweep" in text,
    )


def on_arrays(shape, ours, peer, theirs):
    def script(work):
        return lambda: python(None, "-c", ARRAY_SCRIPT.format(shape=shape, work=work))

    return script(f"import jaxreg; result = {ours}"), {peer: script(SKLEARN + theirs)}
