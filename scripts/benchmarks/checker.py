"""Time `check_gradient`: a fault in a transformer block, and passing checks beside an older release.

python scripts/benchmarks/checker.py OLDER_RELEASE_FOLDER [--tokens 32] [--only trace|small|block]

Every time is taken in a fresh process, after JAX has started and compiled one unrelated function.
The small cases are timed three times each, with and without compiled code, and the best time counts.
"""

import argparse
import json
import runpy
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

ROOT = Path(__file__).parents[2]
WIDTH = 288  # 999,072 parameters


def seconds(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def forget_compiled_code():
    import jax

    jax.clear_caches()
    for module, cache in (("staging", "executables"), ("witnesses", "_executables")):  # now, and in 0.1
        getattr(sys.modules.get(f"jaxreg.gradcheck.{module}"), cache, {}).clear()


def measure(work, tokens):
    """Runs in the child, where `jaxreg` is the release to be timed. The cases always come from this one."""
    import jax
    import jax.numpy as jnp

    from jaxreg.gradcheck import check_gradient

    jax.jit(jnp.cosh)(1.0)
    if work == "small":
        cases = runpy.run_path(str(ROOT / "tests/gradcheck/cases.py"))["CORRECT"]
        checks = [partial(check_gradient, case.fun, case.params, case.grad) for case in cases]
    else:
        block = runpy.run_path(str(ROOT / "tests/gradcheck/transformer.py"))
        params, x, y = block["draw"](WIDTH, tokens)
        activation = block["make_gelu"](0.003 if work == "trace" else 0)
        checks = [partial(check_gradient, block["loss"], params, args=(x, y, activation))]
    first, again = [], []
    for check in checks:
        times = []
        for _ in range(3 if work == "small" else 1):
            forget_compiled_code()
            took, report = seconds(check)
            times.append(took)
        first.append(min(times))
        again.append(min(seconds(check)[0] for _ in range(3)) if work == "small" else None)
    return {
        "first": first,
        "again": again,
        "verdict": report.verdict,
        "source": getattr(report, "source", None),
    }


def in_child(folder, work, tokens):
    command = [sys.executable, __file__, str(folder), "--tokens", str(tokens), "--child", work]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def compare(name, ours, theirs):
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    ours, theirs = statistics.median(ours), statistics.median(theirs)
    spread = f" (median; at most {max(ratios):.2f}×)" if len(ratios) > 1 else ""
    print(f"{name}: {ours:.3g} s against {theirs:.3g} s, {statistics.median(ratios):.2f}×{spread}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("older", type=Path)
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--only", choices=["trace", "small", "block"])
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        sys.path[0] = str(options.older)
        print(json.dumps(measure(options.child, options.tokens)))
        return
    if options.only in (None, "trace"):
        found = in_child(ROOT, "trace", options.tokens)
        print(f"A 0.3% fault: {found['verdict']} at {found['source']}, in {found['first'][0]:.1f} s")
    if options.only in (None, "small"):
        ours, theirs = (in_child(folder, "small", options.tokens) for folder in (ROOT, options.older))
        compare("The correct cases, first call", ours["first"], theirs["first"])
        compare("The correct cases, repeat call", ours["again"], theirs["again"])
    if options.only in (None, "block"):
        ours, theirs = (in_child(folder, "block", options.tokens) for folder in (ROOT, options.older))
        compare(
            f"The correct block ({ours['verdict']} against {theirs['verdict']})",
            ours["first"],
            theirs["first"],
        )


if __name__ == "__main__":
    main()
