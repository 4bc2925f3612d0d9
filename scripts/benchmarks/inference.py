"""Robust and clustered standard errors, with the fit itself, at a round size and an odd one near it."""

from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
import statsmodels.api as sm

import jaxreg
from benchmarks.timing import close, synthetic

SHAPES = [(1_000_000, 20), (1_031_777, 19)]


def cases(size, _folder):
    for rows, columns in SHAPES:
        name, shape = f"{rows:,} × {columns}", (int(rows * size), columns)
        yield f"HC1 errors, {name}", partial(errors, *shape)
        yield f"errors for 1,000 clusters, {name}", partial(errors, *shape, clusters=1000)
    yield f"errors for 100,000 clusters, {name}", partial(errors, *shape, clusters=100_000)
    yield f"errors for 1,000 clusters, a DataFrame of {name}", partial(errors, *shape, 1000, from_frame=True)


def errors(rows, columns, clusters=None, from_frame=False):
    """Each peer gets the data in the form that it takes, made before the clock starts."""
    X, y = synthetic(rows, columns)
    groups = np.random.default_rng(1).integers(clusters or 1, size=rows)
    frame, names = pd.DataFrame(X).add_prefix("x"), [f"x{at}" for at in range(columns)]
    frame, with_ones = frame.assign(y=y, group=groups), sm.add_constant(X)
    kind = {"cov_type": "cluster", "cov_kwds": {"groups": groups}} if clusters else {"cov_type": "HC1"}
    peers = {"statsmodels": lambda: sm.OLS(y, with_ones).fit(**kind).bse}
    if find_spec("pyfixest"):
        from pyfixest import feols

        vcov = {"CRV1": "group"} if clusters else "HC1"
        peers["pyfixest"] = lambda: feols(f"y ~ {'+'.join(names)}", frame, vcov=vcov, copy_data=False).se()

    def ours():
        if from_frame:
            return jaxreg.solve(frame, "y", cluster="group").stderr
        return jaxreg.solve(X, y, cov_type="HC1", cluster=groups if clusters else None).stderr

    return ours, peers, partial(close, tolerance=1e-8)
