"""Write a file whole or not at all, and never over an input."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from jaxreg.errors import InputError


def check_output(path: str | os.PathLike[str], inputs: Iterable[Path]) -> Path:
    """The real file that `path` names, if it may be written."""
    target = Path(path).expanduser().resolve()
    if target.exists() and any(source.exists() and target.samefile(source) for source in inputs):
        raise InputError(f"{path} is an input, and would be overwritten. Choose another name")
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise InputError(f"cannot write {path}: it must be an ordinary file, in a folder that exists")
    return target


@contextmanager
def replacing(path: str | os.PathLike[str], inputs: Iterable[Path]) -> Iterator[IO[Any]]:
    """A binary file that takes the place of `path` once it is complete."""
    target = check_output(path, inputs)
    draft = target.with_name(f".jaxreg-{secrets.token_hex(8)}.tmp")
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
