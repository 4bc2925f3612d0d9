"""Settings that suit a short process of our own, and that a library must not make for its caller."""

import gc
import io
import os
import signal
import sys
from pathlib import Path

CACHE_BYTES = 64 << 20


def main() -> None:
    gc.set_threshold(200_000)  # Imports make many objects and no garbage.
    if hasattr(signal, "SIGPIPE"):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # `jaxreg predict … | head` ends quietly
    sys.stdout = sys.stdout or io.TextIOWrapper(io.BytesIO())  # it may have been closed
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every terminal has θ, or a column's name.
    if folder := private_cache_folder():
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(CACHE_BYTES))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    from jaxreg.cli.commands import app

    try:
        app(prog_name="jaxreg")
    finally:
        gc.freeze()  # Spares a last collection, of everything, on the way out.


def private_cache_folder() -> Path | None:
    """Whoever can write compiled code there can run it as this user, so it must be theirs alone."""
    try:
        home = Path(os.environ.get("XDG_CACHE_HOME", ""))
        folder = (home if home.is_absolute() else Path.home() / ".cache") / "jaxreg"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.lstat()
    except (OSError, RuntimeError):
        return None
    is_private = not hasattr(os, "getuid") or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
    return folder if is_private and os.access(folder, os.W_OK) else None
