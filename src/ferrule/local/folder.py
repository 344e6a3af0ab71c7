"""The source of objects for files and folders: reads them, and decides when an edit counts."""

import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ferrule.local.catalogue import Catalogue
from ferrule.local.manifest import MAX_FILE_BYTES, BadFileError, Edit, Finding, Manifest
from ferrule.local.rest import rest_needed
from ferrule.local.tree import Signature, Tree, signature

STDIN = Path("-")


class _Resting(NamedTuple):
    edit: Edit
    due: float


class Folder:
    """A file that goes bad keeps its last good content, and is listed in `bad_files`."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.catalogue = Catalogue()
        self.bad_files: dict[Path, Finding] = {}
        self.tree = Tree([path for path in paths if path != STDIN])
        self._manifests: dict[Path, Manifest] = {}
        self._signatures: dict[Path, Signature | None] = {}
        self._resting: dict[Path, _Resting] = {}
        # Nothing is serving yet, so nothing has to rest.
        for path in sorted(self.tree.scan()) + [STDIN] * (STDIN in paths):
            self._signatures[path] = signature(path)
            if edit := self._read(path):
                self._apply(path, edit)

    @property
    def seconds_until_due(self) -> float | None:
        due = min((resting.due for resting in self._resting.values()), default=None)
        return None if due is None else max(due - time.monotonic(), 0)

    def refresh(self, suspects: Iterable[Path]) -> None:
        """Takes in what changed among these files, and the edits that have rested long enough."""
        for path in sorted({*suspects, *self._resting}):
            now = signature(path)
            if now != self._signatures.get(path) or (now is None and path in self.bad_files):
                self._signatures[path] = now
                self._resting.pop(path, None)
                if edit := self._read(path):
                    self._resting[path] = _Resting(edit, time.monotonic() + rest_needed(edit))
            resting = self._resting.get(path)
            if resting and resting.due <= time.monotonic():
                self._apply(path, self._resting.pop(path).edit)

    def _read(self, path: Path) -> Edit | None:
        name = "<stdin>" if path == STDIN else str(path)
        manifest = self._manifests.get(path) or self._manifests.setdefault(path, Manifest(name))
        try:
            edit = manifest.plan(self._content(path))
        except OSError as error:
            self.bad_files[path] = manifest.unreadable(1, f"{error.strerror}.").finding
        except BadFileError as error:
            self.bad_files[path] = error.finding
        else:
            self.bad_files.pop(path, None)
            return edit
        return None

    def _content(self, path: Path) -> bytes:
        if path == STDIN:
            return sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
        if not self.tree.should_exist(path):
            return b""
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)

    def _apply(self, path: Path, edit: Edit) -> None:
        self.catalogue.apply(self._manifests[path], edit)
        if not self.tree.should_exist(path):
            del self._manifests[path], self._signatures[path]
