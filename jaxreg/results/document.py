"""A file of plain data: one JSON object, with the name and version of its format, and a checksum."""

import hashlib
import json
import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxreg.errors import InputError
from jaxreg.results.output import replacing

MAX_BYTES = 1 << 30


class Format(NamedTuple):
    name: str  # such as "jaxreg-model"
    version: int  # the one that is written. Older ones are read too.

    def __str__(self) -> str:
        return self.name.replace("-", " ")


def write(
    path: str | os.PathLike[str], form: Format, content: dict[str, Any], inputs: Iterable[Path]
) -> None:
    """Atomically, and never over one of the `inputs`. NaN and the infinities become text."""
    content = plain({"format": form.name, "version": form.version, **content}, str)
    text = json.dumps(content | {"sha256": _checksum(content)}, ensure_ascii=False).encode() + b"\n"
    if len(text) > MAX_BYTES:
        raise InputError(f"this {form} would take {len(text) / 2**30:.2f} GiB; the limit is 1 GiB")
    with replacing(path, inputs) as file:
        file.write(text)


@contextmanager
def reading(path: str | os.PathLike[str], form: Format) -> Iterator[dict[str, Any]]:
    """The content, with its "version". If the block can make no sense of it, the file is blamed."""
    file = Path(path).expanduser()
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is too large to be a {form}; the limit is 1 GiB")
    try:
        content = json.loads(file.read_bytes())
        if not isinstance(content, dict) or content.get("format") != form.name:
            raise InputError(f"{path} is not a {form}")
        if content["version"] > form.version:
            raise InputError(
                f"{path} has format version {content['version']}, from a newer jaxreg; this one reads "
                f"up to version {form.version}. Upgrade jaxreg"
            )
        if content.pop("sha256") != _checksum(content):
            raise InputError(f"{path} is damaged or was edited: its checksum does not match. Save it again")
        yield content
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or is not a {form} ({type(error).__name__}: {error})") from None


def plain(value: Any, non_finite: Callable[[float], Any]) -> Any:
    """`value` in JSON's own types, which have no NaN or infinity."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype == float and np.isfinite(value).all():
            return value.tolist()
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(each, non_finite) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each, non_finite) for each in value]
    return non_finite(value) if isinstance(value, float) and not math.isfinite(value) else value


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
