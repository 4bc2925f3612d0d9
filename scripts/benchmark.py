"""Time jaxreg beside its peers, and print the tables of docs/benchmarks.md.

    python scripts/benchmark.py [--only TEXT] [--quick] [GROUP ...]

Every peer's result is compared with jaxreg's before either is timed. All data are synthetic.
"""

import argparse
import os
import platform
import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path

import jax
from benchmarks import features, headline, inference, optima, penalties, processes
from benchmarks.timing import HEADING, measure

GROUPS = {
    "headline": headline.cases,
    "optima": optima.cases,
    "penalties": penalties.cases,
    "inference": inference.cases,
    "features": features.cases,
    "processes": processes.cases,
}
if jax.default_backend() != "cpu":
    GROUPS["accelerator"] = headline.accelerator_cases


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--only", default="", help="run the cases whose name holds this text")
    parser.add_argument("--quick", action="store_true", help="a hundredth of the rows, to try the script")
    arguments = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    warnings.simplefilter("ignore")

    packages = ", ".join(f"{name} {version(name)}" for name in ("jax", "numpy", "scikit-learn", "pandas"))
    machine = f"{os.cpu_count()} cores, {jax.devices()[0].device_kind}"
    print(f"{machine}, Python {platform.python_version()}, {packages}")
    with tempfile.TemporaryDirectory() as folder:
        for group in arguments.groups or GROUPS:
            print(f"\n### {group.capitalize()}\n\n{HEADING}")
            for name, build in GROUPS[group](0.01 if arguments.quick else 1, Path(folder)):
                if arguments.only in name:
                    print(measure(name, *build()), flush=True)


if __name__ == "__main__":
    main()
