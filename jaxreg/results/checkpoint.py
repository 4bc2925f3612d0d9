"""Keep a study's ledger in a file: every few seconds, on SIGTERM, and at the end, however that comes."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxreg.core.traced import fingerprint
from jaxreg.errors import InputError, option, warn
from jaxreg.results import archive
from jaxreg.results.document import Format
from jaxreg.results.output import check_output, remove_drafts
from jaxreg.run.ledger import Entry, Ledger
from jaxreg.run.study import Study
from jaxreg.runtime.termination import before_termination

CHECKPOINT = Format("jaxreg-checkpoint", 1)
_SECONDS = 2.0
_WORK_TO_WRITING = 10  # A large one is written less often.


@contextmanager
def checkpointed(study: Study, path: str | os.PathLike[str] | None) -> Iterator[None]:
    if path is None:
        yield
        return
    hosts, inputs = study.runtime.hosts, study.dataset.table.paths
    file = hosts.each(lambda: _checked(path, inputs))
    entries = hosts.each(lambda: _read(file))
    hosts.require_same(
        lambda: {"checkpoint": str(fingerprint([list(each.values()) for each in entries.values()]))}
    )
    ledger = Ledger(study.runtime, {name: entry.copy for name, entry in entries.items()}, os.fspath(path))
    writer = _Writer(ledger, file)
    if hosts.index == 0:  # Every process has the same ledger.
        ledger.on_change = writer.note_change
    study.keep_in(ledger)
    hosts.each(writer.write)  # A file that cannot be written is found out before the work.
    with writer.in_the_background(), before_termination(writer.write):
        yield


class _Writer:
    def __init__(self, ledger: Ledger, file: Path) -> None:
        self._ledger, self._file = ledger, file
        self._lock, self._has_changed = threading.RLock(), False

    def note_change(self) -> None:
        self._has_changed = True

    def write(self) -> None:
        with self._lock:
            if not self._has_changed:
                return
            self._has_changed = False
            try:
                entries = self._ledger.entries.copy()
                arrays = {
                    f"{page}:{name}": array
                    for page, make in entries.items()
                    for name, array in make().items()
                }
                remove_drafts(self._file)
                archive.write(self._file, CHECKPOINT, arrays, ())
            except BaseException:
                self._has_changed = True
                raise

    @contextmanager
    def in_the_background(self) -> Iterator[None]:
        is_over = threading.Event()

        def keep_writing() -> None:
            seconds = 0.0
            while not is_over.wait(max(_SECONDS, _WORK_TO_WRITING * seconds)):
                began = time.perf_counter()
                self._write_or_warn()
                seconds = time.perf_counter() - began

        (thread := threading.Thread(target=keep_writing, daemon=True)).start()
        try:
            yield
        finally:
            is_over.set()
            thread.join()
            self._write_or_warn()

    def _write_or_warn(self) -> None:
        """A full disk must not cost the study too."""
        try:
            self.write()
        except (OSError, InputError) as error:
            warn(f"The checkpoint is out of date, since it could not be written: {error}")


def _checked(path: str | os.PathLike[str], inputs: Iterable[Path]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"{option('checkpoint')} is {path!r}; it must be the path of a file")
    if (file := check_output(path, inputs)).exists() and not file.is_file():
        raise InputError(f"{option('checkpoint')} is {str(path)!r}; it must be an ordinary file")
    return file


def _read(file: Path) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    if file.exists() and file.stat().st_size:
        with archive.reading(file, CHECKPOINT) as arrays:
            for key, array in arrays.items():
                page, name = key.rsplit(":", 1)
                entries.setdefault(page, {})[name] = array
    return entries
