"""Settings that suit a short process of our own, and that a library must not make for its caller."""

import gc
import io
import os
import sys

from jaxreg.cli import cache, signals


def main() -> None:
    _open_standard_streams()
    signals.install()
    gc.set_threshold(1_000_000)  # Imports make many objects and no garbage.
    cache.turn_on()
    from jaxreg.cli.commands import app

    try:
        app(prog_name="jaxreg")
    finally:
        gc.freeze()  # Spares a last collection, of everything, on the way out.


def _open_standard_streams() -> None:
    """Were one left closed, what is meant for it would go to another, or into the next file to be opened."""
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # Not every terminal has θ, or a column's name.
