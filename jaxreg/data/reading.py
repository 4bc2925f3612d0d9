"""The file options, as the keywords of a public function."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, TypedDict

import numpy as np

from jaxreg.data.tables import ReadOptions
from jaxreg.errors import refuse_unknown

READ_OPTIONS = tuple(option.name for option in fields(ReadOptions))
Marks = str | float | Sequence[str | float]


class FileOptions(TypedDict, total=False):
    sep: str | None
    decimal: str | None
    encoding: str | None
    na_values: Marks | None
    sheet: str | int | None
    header: bool | None


def read_options(given: Mapping[str, Any]) -> ReadOptions:
    refuse_unknown(given, READ_OPTIONS)
    missing = given.get("na_values")
    marks = () if missing is None else [missing] if np.isscalar(missing) else missing
    return ReadOptions(**{**given, "na_values": tuple(map(str, marks))})
