"""Write a file whole or not at all, and never over an input."""

import os
import secrets
import shutil
import stat
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from jaxreg.errors import InputError

DRAFTS: set[Path] = set()  # the files being written, for a process that must end at once to remove


def check_output(path: str | os.PathLike[str], inputs: Iterable[Path]) -> Path:
    """The real file that `path` names, if it may be written."""
    name = os.path.expanduser(path)
    target = Path(os.path.realpath(name))
    try:
        status = os.stat(name)
    except FileNotFoundError:
        if not target.parent.is_dir():
            raise InputError(f"cannot write {str(path)!r}: it must be in a folder that exists") from None
        return target
    except OSError as error:
        raise InputError(f"cannot write {str(path)!r}: {error.strerror}") from None
    if stat.S_ISDIR(status.st_mode):
        raise InputError(f"cannot write {str(path)!r}: it is a folder")
    if stat.S_ISREG(status.st_mode) and any(each.exists() and each.samefile(name) for each in inputs):
        raise InputError(f"{str(path)!r} is an input, and would be overwritten. Choose another name")
    return target


@contextmanager
def replacing(path: str | os.PathLike[str], inputs: Iterable[Path]) -> Iterator[IO[bytes]]:
    """A binary file that takes the place of `path` once it is complete. A stream is just written to."""
    target = check_output(path, inputs)
    if (stream := _open_stream(Path(os.path.expanduser(path)))) is not None:
        with stream:
            yield stream
        return
    draft = target.with_name(f"{_draft_prefix(target)}{secrets.token_hex(8)}.tmp")
    DRAFTS.add(draft)
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
        DRAFTS.discard(draft)


def remove_drafts(target: Path) -> None:
    """That a killed process left behind."""
    for draft in target.parent.glob(f"{_draft_prefix(target)}*.tmp"):
        draft.unlink(missing_ok=True)


def _draft_prefix(target: Path) -> str:
    return f".jaxreg-{zlib.crc32(os.fsencode(target.name)):08x}-"


def _open_stream(path: Path) -> IO[bytes] | None:
    """A pipe, a device, or a file that the shell has opened for us, whose position and mode must be kept."""
    named = [int(path.name)] if path.parent.name == "fd" and path.name.isdecimal() else []
    for descriptor in (*named, 1, 2):
        with suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return open(os.dup(descriptor), "wb")
    return path.open("wb") if path.exists() and not path.is_file() else None
