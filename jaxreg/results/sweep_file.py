"""A finished sweep in a file. docs/saved-models.md describes it."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxreg.results import archive, storage
from jaxreg.results.document import Format, plain
from jaxreg.results.fit import Fit

if TYPE_CHECKING:
    from jaxreg.core.arrays import Matrix, PyTree
    from jaxreg.results.sweep import Sweep
    from jaxreg.run.arguments import Model

SWEEP = Format("jaxreg-sweep", 1)
_ARRAYS = ("history", "settings", "cv_steps", "cv_history")
_FACTS = ("varied", "measure", "record_every", "best_index", "why_no_best")
_PARTS = ("model", "result")

Content = dict[str, Any]


@dataclass(frozen=True)
class SavedFits:
    contents: list[Content | None]
    costs: Matrix
    model: Model | None
    init: PyTree
    sources: tuple[Path, ...] = ()

    def fit(self, trial: int) -> Fit | None:
        if (content := self.contents[trial]) is None:
            return None
        history = self.costs[trial, : content["result"]["history"]]
        content = content | {"result": content["result"] | {"history": history}}
        return Fit(**storage.fields_of(content, self.model, self.init))

    def history(self) -> Matrix:
        return self.costs


def save(path: str | os.PathLike[str], sweep: Sweep) -> None:
    columns = {name: {"type": values.dtype.str, "values": values} for name, values in sweep.columns.items()}
    facts = plain({name: getattr(sweep, name) for name in _FACTS} | {"columns": columns}, str)
    text = json.dumps(facts | {"fits": list(_changes(sweep))}).encode()
    arrays = {name: array for name in _ARRAYS if (array := getattr(sweep, name)) is not None}
    archive.write(path, SWEEP, arrays | {"json": np.frombuffer(text, np.uint8)}, sweep._fits.sources)


def load(
    path: str | os.PathLike[str], model: Model | None, init: PyTree, build: Callable[..., Sweep]
) -> Sweep:
    with archive.reading(path, SWEEP) as arrays:
        facts = json.loads(arrays["json"].tobytes())
        return build(
            **{name: facts[name] for name in _FACTS},
            **{name: arrays.get(name) for name in _ARRAYS[1:]},
            columns={name: np.array(each["values"], each["type"]) for name, each in facts["columns"].items()},
            _fits=SavedFits(list(_contents(facts["fits"])), arrays["history"], model, init),
        )


def _changes(sweep: Sweep) -> Iterator[Content | None]:
    """Each fit as a model file has it, less what the one before has too. Its history is only a length."""
    latest: Content = {part: {} for part in _PARTS}
    for fit in map(sweep._fits.fit, range(len(sweep))):
        if fit is None:
            yield None
            continue
        content = storage.content_of(fit)
        content["result"]["history"] = len(fit.history)
        content = plain(content, str)
        changes = {part: _news(latest[part], content[part]) for part in _PARTS}
        latest = content
        yield content | changes


def _news(before: Content, after: Content) -> Content:
    """A key that has gone is None."""
    gone = dict.fromkeys(before.keys() - after.keys())
    return gone | {
        name: value for name, value in after.items() if name not in before or before[name] != value
    }


def _contents(changes: list[Content | None]) -> Iterator[Content | None]:
    """The inverse of `_changes`."""
    latest: Content = {part: {} for part in _PARTS}
    for own in changes:
        if own is not None:
            latest = own | {part: latest[part] | own[part] for part in _PARTS}
            latest["model"] = {name: value for name, value in latest["model"].items() if value is not None}
        yield own and latest
