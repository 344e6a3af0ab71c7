"""The source of objects for files and folders: reads them, and decides when an edit counts."""

import io
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ferrule.local.catalogue import Catalogue
from ferrule.local.files import (
    STDIN,
    Stamp,
    is_being_written,
    is_stream,
    open_file,
    read_stream,
    stamp_of,
)
from ferrule.local.manifest import BadFileError, Edit, Finding, Manifest
from ferrule.local.rest import UNCLOSED_REST, rest_needed
from ferrule.local.tree import Tree

_WRITER_POLL_SECONDS = 0.01  # closing a file sends no event


class _Resting(NamedTuple):
    edit: Edit
    due: float


class Folder:
    """A file that goes bad keeps its last good content, and is listed in `bad_files`."""

    def __init__(self, paths: Sequence[Path], like: "Folder | None" = None) -> None:
        """What this folder has in common with `like` is not parsed twice."""
        others = like._manifests.values() if like else ()
        self._elsewhere = {chunk: found for each in others for chunk, found in each.chunks.items()}
        self.catalogue = Catalogue()
        self.bad_files: dict[Path, Finding] = {}
        self._streams = dict.fromkeys(filter(is_stream, paths))
        self.tree = Tree([path for path in paths if path not in self._streams])
        self._manifests: dict[Path, Manifest] = {}
        self._stamps: dict[Path, Stamp | None] = {}
        self._unsure: set[Path] = set()  # their stamps do not vouch for what was read
        self._resting: dict[Path, _Resting] = {}
        # Nothing is serving yet, so nothing has to rest.
        for path in [*sorted(self.tree.scan()), *self._streams]:
            if edit := self._read(path, stamp_of(path)):
                self._apply(path, edit)

    @property
    def seconds_until_due(self) -> float | None:
        due = min((resting.due for resting in self._resting.values()), default=None)
        return None if due is None else max(due - time.monotonic(), _WRITER_POLL_SECONDS)

    def refresh(self, suspects: Iterable[Path]) -> None:
        """Takes in what changed among these files, and the edits that have rested long enough."""
        for path in sorted({*suspects, *self._resting}):
            self._look_at(path)
            resting = self._resting.get(path)
            if resting and self._has_rested(path, time.monotonic() - resting.due):
                self._apply(path, self._resting.pop(path).edit)

    def _has_rested(self, path: Path, overdue: float) -> bool:
        """A new route shows no sign that its guard is still to come, but its writer does."""
        if overdue < 0 or (overdue < UNCLOSED_REST and is_being_written(path)):
            return False
        return self._stamp_of(path) == self._stamps[path]  # or it has been finished since

    def _stamp_of(self, path: Path) -> Stamp | None:
        return stamp_of(path) if self.tree.should_exist(path) else None

    def _look_at(self, path: Path) -> None:
        stamp = self._stamp_of(path)
        written = path not in self._stamps or stamp != self._stamps[path]
        if not written and path not in self._unsure:
            return
        resting = self._resting.pop(path, None)
        if edit := self._read(path, stamp):
            if written or not resting or resting.edit.splice != edit.splice:
                resting = _Resting(edit, time.monotonic() + rest_needed(edit))
            self._resting[path] = resting

    def _read(self, path: Path, stamp: Stamp | None) -> Edit | None:
        name = "<stdin>" if path == STDIN else str(path)
        manifest = self._manifests.get(path) or self._manifests.setdefault(path, Manifest(name))
        self._stamps[path] = stamp
        (self._unsure.add if stamp and stamp.is_recent() else self._unsure.discard)(path)
        try:
            with self._open(path) as file:
                edit = manifest.plan(file, self._elsewhere)
        except OSError as error:
            self._unsure.add(path)  # the cause may pass with no change to the file
            self.bad_files[path] = manifest.unreadable(1, f"{error.strerror}.").finding
        except BadFileError as error:
            self.bad_files[path] = error.finding
        else:
            self.bad_files.pop(path, None)
            return edit
        return None

    def _open(self, path: Path) -> BinaryIO:
        if path in self._streams:
            return io.BytesIO(read_stream(path))
        return open_file(path) if self.tree.should_exist(path) else io.BytesIO()

    def _apply(self, path: Path, edit: Edit) -> None:
        self.catalogue.apply(self._manifests[path], edit)
        if not self.tree.should_exist(path):
            del self._manifests[path], self._stamps[path]
