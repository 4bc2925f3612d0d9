"""Cluster labels as floats: the same in every batch, file and process, with no list of them to share."""

from __future__ import annotations

import hashlib
import math
import re
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxreg.errors import InputError, option

if TYPE_CHECKING:
    from jaxreg.core.arrays import Vector

_NUMERAL = re.compile(r"-?(0|[1-9]\d{0,14})(\.0+|\.\d*[1-9])?")  # 1.10 may be a version, and not 1.1
_CODES = (1024 - 64) << 52  # the floats from 2⁶⁴ up


def label_of(text: str) -> float:
    """A plain numeral is its number, as it would be in a typed column. Other text is a hash of 62 bits.

    Hashes lie above 2⁶⁴, apart from the numbers. Among a million, two agree with a chance of 1e-7.
    """
    if _NUMERAL.fullmatch(text):
        return float(text)
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    exponent, fraction = divmod(int.from_bytes(digest) % _CODES, 1 << 52)
    return math.ldexp((1 << 52) + fraction, exponent + 12)


def as_labels(values: Any) -> np.ndarray:
    """From a vector of numbers, text, dates or anything else that can be told apart.

    NaN is a missing one. Integers stay so, since they are quicker to group.
    """
    import pandas as pd

    vector = values if isinstance(values, pd.Series | pd.Index) else _as_vector(values)
    kind = vector.dtype.kind if isinstance(vector.dtype, np.dtype) else "O"
    if kind == "f":
        return exact(np.asarray(vector, float))
    if kind in "biu" and _are_short(integers := np.asarray(vector)):
        return integers.astype(np.int64, copy=False)
    codes, distinct = pd.factorize(vector)
    return np.array([*(label_of(str(each)) for each in distinct.tolist()), np.nan])[codes]


def exact(labels: Vector, name: str | None = None) -> Vector:
    """These, unless they are identifiers of 17 digits, of which floats have made neighbours one."""
    sizes = np.abs(labels)
    if ((sizes >= 2.0**53) & (sizes <= 2.0**64)).any():
        name = name or option("cluster")
        raise InputError(f"{name} has numbers too long to be told apart. Store them as text, such as 'id123'")
    return labels


def _as_vector(values: Any) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(values), None, values.data)  # type: ignore[call-overload]
    # A list is kept as objects, since NumPy would write a NaN among text as "nan".
    array = np.asarray(values, object if isinstance(values, list | tuple) else None)
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise InputError(f"{option('cluster')} has shape {array.shape}; it must hold one label for each row")
    return array.reshape(-1)


def _are_short(integers: np.ndarray) -> bool:
    """Longer ones are read as text."""
    return int(integers.min(initial=0)) > -(10**15) and int(integers.max(initial=0)) < 10**15
