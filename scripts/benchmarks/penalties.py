"""Lasso paths and leave-one-out, at round sizes and at odd ones near them.

glmnet takes part if `Rscript` is on the PATH and has it. It runs in a process that already holds the data.
"""

import shutil
import subprocess
from functools import partial

import numpy as np
from sklearn.linear_model import LassoCV, RidgeCV
from sklearn.model_selection import KFold
from sklearn.preprocessing import scale

import jaxreg
from benchmarks.timing import close, synthetic

PATH_SHAPES = [(200_000, 100), (187_003, 107), (20_000, 500), (21_377, 483), (200, 5_000), (213, 4_777)]
FOLDS = 5
# jaxreg's optima are exact. The peers stop at their default tolerances, which is quicker and less accurate.
AGREEMENT = 0.05

GLMNET = """
suppressMessages(library(glmnet))
given <- commandArgs(TRUE); rows <- as.integer(given[2]); columns <- as.integer(given[3])
file <- file(given[1], "rb"); numbers <- function(count) readBin(file, "double", count)
X <- matrix(numbers(rows * columns), rows); y <- numbers(rows); folds <- numbers(rows); l1 <- numbers(100)
requests <- file("stdin", "r"); cat("ready\\n")
while (length(readLines(requests, 1))) {
    found <- suppressWarnings(cv.glmnet(
        X, y, lambda = l1, foldid = folds, standardize = FALSE, maxit = 1e7,
        type.gaussian = if (rows > columns) "covariance" else "naive"
    ))
    cat(format(found$cvm, digits = 17), "\\n")
}
"""


def cases(size, folder):
    def scaled(rows):
        return max(int(rows * size), min(rows, 2000))

    for rows, columns in PATH_SHAPES:
        name = f"100 lasso penalties × {FOLDS} folds, {rows:,} × {columns:,}"
        yield name, partial(lasso_path, scaled(rows), columns)
        if has_glmnet():
            yield f"{name}, glmnet", partial(lasso_path, scaled(rows), columns, folder)
    for rows, columns in PATH_SHAPES[:2]:
        yield (
            f"leave-one-out, 100 ridge penalties, {rows:,} × {columns}",
            partial(ridges, scaled(rows), columns),
        )


def sparse_problem(rows, columns):
    """z-scored columns. Those that bear on y are a tenth as many as the lesser of rows and columns."""
    (X, _), rng = synthetic(rows, columns), np.random.default_rng(1)
    X, count = scale(X), min(columns, rows) // 10
    return X, X[:, :count] @ rng.standard_normal(count) + 2 * rng.standard_normal(rows)


def lasso_path(rows, columns, glmnet_folder=None):
    """The same penalties and folds for all. No fold is scaled again, since LassoCV cannot do that."""
    (X, y), folds = sparse_problem(rows, columns), KFold(FOLDS)

    def ours():
        return jaxreg.sweep(X, y, l1="path", cv=folds, scale="none").columns

    def by_sklearn():
        return LassoCV(cv=folds, max_iter=100_000).fit(X, y).mse_path_.mean(axis=1)

    def agree(ours, theirs):
        return ours.shape == theirs.shape and np.allclose(theirs, ours, rtol=AGREEMENT, atol=0)

    peers = (
        {"glmnet": glmnet(X, y, folds, ours()["l1"], glmnet_folder)}
        if glmnet_folder
        else {"LassoCV": by_sklearn}
    )
    return lambda: ours()["cv_mse"], peers, agree


def has_glmnet():
    command = ["Rscript", "-e", "library(glmnet)"]
    return shutil.which("Rscript") and not subprocess.run(command, capture_output=True).returncode


def glmnet(X, y, folds, l1, folder):
    """The process ends when the function that is returned is dropped, and its input with it."""
    labels = np.concatenate([np.full(len(test), fold + 1.0) for fold, (_, test) in enumerate(folds.split(X))])
    np.concatenate([X.ravel("F"), y, labels, l1]).tofile(folder / "glmnet.bin")
    (folder / "glmnet.R").write_text(GLMNET)
    command = ["Rscript", folder / "glmnet.R", folder / "glmnet.bin", *X.shape]
    process = subprocess.Popen(map(str, command), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    process.stdout.readline()

    def run():
        print("go", file=process.stdin, flush=True)
        return np.array(process.stdout.readline().split(), float)

    return run


def ridges(rows, columns):
    (X, y), l2 = sparse_problem(rows, columns), np.geomspace(0.01, 1e5, 100)
    return (
        lambda: jaxreg.sweep(X, y, l2=l2, cv="loo").columns["cv_mse"],
        {"RidgeCV": lambda: RidgeCV(l2, store_cv_results=True).fit(X, y).cv_results_.mean(axis=0)},
        partial(close, tolerance=1e-8),
    )
