"""Decides when an edit to a folder applies. A half-written file often still parses.

An edit is pending until its delay has passed and the writer has closed the file. All pending edits
apply together, once every one of them is ready.

The folder is on hold while a guard may be missing: a file is unreadable, two guards share a name,
or some edits were applied while others stayed unfinished. See `hold` for what may change then.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ferrule.local.files import is_being_written
from ferrule.local.manifest import Edit
from ferrule.local.reader import Reader
from ferrule.local.weakening import weakens

WEAKENING_DELAY = 1.0
REMOVAL_DELAY = 0.2  # lets an editor finish a save that starts by emptying or renaming the file
_UNCLOSED_DELAY = 10.0  # added for a file that its writer has not closed
_MAX_WAIT_FOR_OTHERS = 2.0  # after this, a ready edit applies without the other files, on hold
# Closing a file sends no event, so writers are polled: often at first, and then less.
_WRITER_POLL_SECONDS = 0.01
_SLOW_WRITER_POLL_SECONDS = 0.2
_DATA_KINDS = ("EndpointSlice", "Secret", "ConfigMap")


def delay_for(edit: Edit) -> float:
    """How long the file must stay unchanged, judging by this edit alone."""
    removed, added = edit.objects()
    if weakens(removed, [*{item.ref: item for item in reversed(added)}.values()]):
        return WEAKENING_DELAY
    return REMOVAL_DELAY if {item.ref for item in removed} - {item.ref for item in added} else 0


class _Pending(NamedTuple):
    edit: Edit | None  # None if there is nothing to apply, but other files must wait for this one
    due: float


class Folder:
    def __init__(self, paths: Sequence[Path], like: "Folder | None" = None) -> None:
        self._reader: Reader = Reader(paths, like._reader if like else None)
        self.tree, self.catalogue = self._reader.tree, self._reader.catalogue
        self.bad_files = self._reader.bad_files
        self.unfinished: list[Path] = []  # the files that the pending edits last waited for
        self._pending: dict[Path, _Pending] = {}
        self._is_bulk = False  # whether the pending change may span more files than were seen
        self._may_weaken = False  # whether the pending change would remove or bypass a guard
        for path, edit in self._reader.read_all():  # nothing is served yet, so there is no delay
            self._reader.apply(path, edit)
        self.tree.take_bulk_change()

    def settle(self, on_wait: Callable[[Path], None]) -> None:
        """Blocks until no file is half written, so that serving does not start from one."""
        is_tool_writing = bool(self.tree.writers.at_work())
        for path in self.tree.scan():
            if is_tool_writing or is_being_written(path):
                self._pending[path] = _Pending(None, time.monotonic())
        self.refresh(self.tree.scan())
        reported: set[Path] = set()
        while (delay := self.seconds_until_due) is not None:
            for path in sorted({*self.unfinished} - reported):
                on_wait(path)
                reported.add(path)
            time.sleep(delay)
            self.refresh(())

    @property
    def seconds_until_due(self) -> float | None:
        if not self._pending:
            return None
        now = time.monotonic()
        waits = [pending.due - now for pending in self._pending.values()]
        if (until_partial := min(waits) + _MAX_WAIT_FOR_OTHERS) <= 0:
            return _SLOW_WRITER_POLL_SECONDS
        return max(min(max(waits), until_partial), _WRITER_POLL_SECONDS)

    def refresh(self, suspects: Iterable[Path]) -> None:
        """Reads those of these files that have changed, and applies the edits that are due."""
        self._check_all({*suspects, *self._pending})
        ready = self._ready()
        # Events lag behind the disk, so a bulk change may include files with no event yet.
        if ready and self._is_bulk and self._check_all(self.tree.scan()):
            ready = self._ready()
        if ready and self.unfinished:
            self.catalogue.is_on_hold = True
        for path in ready:
            self._apply_pending(path)
        if not self._pending:
            self._is_bulk, self._may_weaken, self.unfinished = False, False, []
        if self.bad_files or self.catalogue.ambiguous:
            self.catalogue.is_on_hold = True
        elif not self._pending:
            self.catalogue.is_on_hold = False

    def _check_all(self, paths: set[Path]) -> bool:
        """Returns whether any has changed."""
        changed = [path for path in sorted(paths) if self._check(path)]
        if any(map(self.tree.has_been_swapped, changed)):
            changed += [path for path in sorted(self.tree.scan()) if self._check(path)]
        is_bulk = self.tree.take_bulk_change() or len(self._pending) > 1
        for path in changed if is_bulk else ():
            edit, due = self._pending.get(path, (None, 0.0))
            if edit and any(item.ref.kind not in _DATA_KINDS for item in chain(*edit.objects())):
                self._is_bulk = True
                self._pending[path] = _Pending(edit, max(due, time.monotonic() + REMOVAL_DELAY))
        return bool(changed)

    def _check(self, path: Path) -> bool:
        """Returns whether the file has changed since it was last read."""
        stamp = self._reader.stamp_of(path)
        written = path not in self._reader.stamps or stamp != self._reader.stamps[path]
        if not written and path not in self._reader.must_reread:
            return False
        was_bad, pending = path in self.bad_files, self._pending.get(path)
        edit = self._reader.read(path, stamp)
        if not written and was_bad == (edit is None):
            known = pending.edit if pending else None
            if edit is None or (edit.splice == known.splice if known else edit.is_empty):
                return False
        # An unreadable or empty file is often one that an editor is in the middle of saving.
        delay = 0 if edit and stamp and stamp.size else REMOVAL_DELAY
        if edit:
            is_diverting = self.catalogue.guarded.are_diverted(*edit.objects())
            delay = WEAKENING_DELAY if is_diverting else max(delay, delay_for(edit))
        self._may_weaken |= delay >= WEAKENING_DELAY
        self._pending[path] = _Pending(edit, time.monotonic() + delay)
        return True

    def _ready(self) -> list[Path]:
        """The files to apply now: all, once all are finished. After a long wait, those that are."""
        if not self._pending:
            return []
        now = time.monotonic()
        overdue = {path: now - pending.due for path, pending in self._pending.items()}
        delayed = {path for path, seconds in overdue.items() if seconds < 0}
        has_waited_long = max(overdue.values()) >= _MAX_WAIT_FOR_OTHERS
        if delayed and not has_waited_long:
            return []
        markers = self.tree.writers.at_work()
        self._is_bulk |= bool(markers)
        unclosed = set(filter(self._is_unfinished, overdue))
        self.unfinished = sorted({*delayed, *unclosed, *markers})
        if self._may_weaken and not self.unfinished:
            self.unfinished = self.tree.writers.open_among(self._reader.manifests)
        if not self.unfinished:
            return [*overdue]
        return [
            path
            for path, seconds in overdue.items()
            if has_waited_long
            and self._pending[path].edit
            and seconds >= (_UNCLOSED_DELAY if path in unclosed else 0)
        ]

    def _is_unfinished(self, path: Path) -> bool:
        """Whether the file is open or has changed. Nothing else shows that a guard may yet come."""
        reader = self._reader
        return is_being_written(path) or reader.stamp_of(path) != reader.stamps.get(path)

    def _apply_pending(self, path: Path) -> None:
        edit, due = self._pending.pop(path)
        if edit:
            self._reader.apply(path, edit)
        if self.unfinished and path in self._reader.manifests:
            self._pending[path] = _Pending(None, due)  # the hold lasts until all are finished
