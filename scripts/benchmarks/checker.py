"""Time `check_gradient` on a transformer block, with a fault and without. The times include compilation.

python scripts/benchmarks/checker.py [--tokens 32]
"""

import argparse
import runpy
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import jax.numpy as jnp

from jaxreg.gradcheck import check_gradient

ROOT = Path(__file__).parents[2]
WIDTH = 288  # 999,072 parameters


def measure(fault, tokens):
    jnp.cosh(1.0)  # so that JAX has started
    block = runpy.run_path(str(ROOT / "tests/gradcheck/transformer.py"))
    params, x, y = block["draw"](WIDTH, tokens)
    began = time.perf_counter()
    report = check_gradient(block["loss"], params, args=(x, y, block["make_gelu"](fault)))
    where = f" at {report.source}" if report.source else ""
    return f"An error of {fault:.1%}: {report.verdict}{where}, in {time.perf_counter() - began:.1f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=32)
    tokens = parser.parse_args().tokens
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for fault in (0.003, 0):
            print(fresh.submit(measure, fault, tokens).result())


if __name__ == "__main__":
    main()
