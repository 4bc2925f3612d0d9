"""A file of named arrays: NumPy's .npz with no pickle in it, and with the name and version of its format."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from jaxreg.errors import InputError
from jaxreg.results.document import Format
from jaxreg.results.output import replacing

_DAMAGE = (BadZipFile, zlib.error, ValueError, TypeError, LookupError, OSError, EOFError, RuntimeError)


def write(
    path: str | os.PathLike[str], form: Format, arrays: Mapping[str, np.ndarray], inputs: Iterable[Path]
) -> None:
    """Atomically, and never over one of the `inputs`."""
    with replacing(path, inputs) as file:
        np.savez(file, allow_pickle=False, format=form.name, version=form.version, **arrays)


@contextmanager
def reading(path: str | os.PathLike[str], form: Format) -> Iterator[dict[str, np.ndarray]]:
    """Each array is checked against its CRC. A failure to make sense of them is blamed on the file."""
    with Path(path).expanduser().open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                if str(arrays.get("format")) != form.name:
                    raise InputError(f"{path} is not a {form}")
                if (version := int(arrays["version"])) > form.version:
                    raise InputError(
                        f"{path} has format version {version}, from a newer jaxreg; this one reads "
                        f"up to version {form.version}. Upgrade jaxreg"
                    )
                yield {name: arrays[name] for name in arrays if name not in ("format", "version")}
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(f"{path} is damaged, or is not a {form} ({error})") from None
