"""Check that two ways agree, time them in turns, and make a row of the table."""

import time
from typing import NamedTuple

import jax
import numpy as np

HEADING = (
    "| Work | jaxreg | Peer | Peer's time | Warm | First call | Peak memory |\n|---|--:|---|--:|--:|--:|--:|"
)
_SECONDS_EACH = 0.6
_compilations = []


class Process(NamedTuple):
    """The result of a command, with the most memory it held."""

    result: object
    peak_bytes: int


def synthetic(rows, columns, seed=0):
    """Columns with their own means and spreads, mildly correlated, and a noisy linear target."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns))
    X += 0.3 * rng.standard_normal((rows, 1))
    X *= rng.uniform(0.5, 5, columns)
    X += rng.uniform(-3, 3, columns)
    return X, X @ rng.standard_normal(columns) + 2 + rng.standard_normal(rows)


def close(ours, theirs, tolerance=1e-6):
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    return ours.shape == theirs.shape and np.abs(ours - theirs).max() <= tolerance * np.abs(theirs).max()


def measure(name, ours, peers, agree=close, show_all=False):
    """Rows for the fastest peer that agrees with jaxreg, or for every one that does."""
    ways, first, results = {"jaxreg": ours, **peers}, {}, {}
    for label, way in ways.items():
        jax.clear_caches()
        first[label], results[label] = _timed(way)
    peaks = {label: each.peak_bytes for label, each in results.items() if isinstance(each, Process)}
    results = {label: each.result if label in peaks else each for label, each in results.items()}
    agreeing = [label for label in peers if agree(results["jaxreg"], results[label])]
    if not agreeing:
        raise SystemExit(f"{name}: no peer agrees with jaxreg")
    del results
    if not show_all:  # A peer this far behind on its first call, compiling included, will not be the fastest.
        agreeing = [label for label in agreeing if first[label] < 15 + 4 * min(map(first.get, agreeing))]

    warm = {}
    for _ in range(2):
        for label in ["jaxreg", *agreeing]:
            if label in warm and warm[label] > 3:
                continue
            time.sleep(0.15)  # lets the last one's BLAS threads stop spinning
            times = [_warm_time(ways[label])]
            while len(times) < 20 and sum(times) + times[-1] < _SECONDS_EACH:
                times.append(_timed(ways[label])[0])
            warm[label] = min(*times, warm.get(label, np.inf))

    rows = []
    for label in agreeing if show_all else [min(agreeing, key=warm.get)]:
        ratios = [f"{_figure(times[label] / times['jaxreg'])}×" for times in (warm, first)]
        memory = f"{peaks['jaxreg'] / 1e6:,.0f} MB against {peaks[label] / 1e6:,.0f}" if peaks else ""
        rows.append([name, _duration(warm["jaxreg"]), label, _duration(warm[label]), *ratios, memory])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _warm_time(way):
    """Another side's first call has cleared the caches, so this one may have to compile again."""
    compiled = len(_compilations)
    seconds, _ = _timed(way)
    return seconds if len(_compilations) == compiled else _timed(way)[0]


def _note_compilation(event, _seconds, **_):
    if event.endswith("backend_compile_duration"):
        _compilations.append(event)


jax.monitoring.register_event_duration_secs_listener(_note_compilation)


def _timed(way):
    began = time.perf_counter()
    result = way()
    return time.perf_counter() - began, result


def _figure(value):
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def _duration(seconds):
    return f"{_figure(seconds)} s" if seconds >= 1 else f"{_figure(1000 * seconds)} ms"
