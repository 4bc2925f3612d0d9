"""The command's own cache of compiled code. One that the user has set up is left as it is."""

import os
import shutil
from pathlib import Path

CACHE_BYTES = 64 << 20
_FOLDER = "JAX_COMPILATION_CACHE_DIR"
_own: list[Path] = []  # the folder, once it is in use


def turn_on() -> None:
    """Call before JAX is imported."""
    if _FOLDER not in os.environ and (folder := private_cache_folder()):
        os.environ[_FOLDER] = str(folder)
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(CACHE_BYTES))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        _own.append(folder)


def mended(warning: str) -> bool:
    """Empty the cache if this is JAX's warning of damage to it, since JAX never replaces an entry."""
    if not _own or "persistent compilation cache entry" not in warning:
        return False
    shutil.rmtree(_own[0], ignore_errors=True)
    private_cache_folder()
    return True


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
