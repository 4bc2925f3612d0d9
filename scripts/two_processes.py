"""Fit one model from two processes on this machine, each holding its own share of some synthetic rows.

With no arguments it starts both. On a cluster, your scheduler does that: see docs/scaling-out.md.
"""

import socket
import subprocess
import sys

import jax
import numpy as np

import jaxreg


def launch(script):
    """Run `script INDEX ADDRESS` twice, and return what each printed."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    commands = [[sys.executable, script, str(index), address] for index in range(2)]
    workers = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for command in commands]
    try:
        outputs = [worker.communicate(timeout=240)[0] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    if any(worker.returncode for worker in workers):
        raise SystemExit("a process failed")
    return [output.splitlines()[-1] for output in outputs]


def join():
    index, address = int(sys.argv[1]), sys.argv[2]
    # The coordinator has no authentication, so it listens on loopback alone.
    jax.distributed.initialize(
        address, 2, index, coordinator_bind_address=address, cluster_detection_method="deactivate"
    )
    return index


def work(index):
    rng = np.random.default_rng(index)
    X = rng.normal(size=((30_000, 70_000)[index], 3))
    y = X @ [1, 2, 3] + 4 + rng.normal(size=len(X))
    fit = jaxreg.fit(X, y, distributed=True)
    print(f"process {index} holds {len(X):,} of {fit.rows:,} rows: weights {fit.weights}")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        work(join())
    else:
        print(*launch(__file__), sep="\n")
