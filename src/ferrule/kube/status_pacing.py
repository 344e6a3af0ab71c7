"""How soon an object's status may be written again. No I/O.

A Gateway's status counts its routes, so in a burst it would be written for each of them. A pause
after each write merges those changes.

Some clients wait for the status before they make their next change. Pauses only slow such a client
down. It shows as a single change early in a pause, and then the next few writes have no pause.
Pauses resume as soon as several changes arrive between two writes.
"""

import time
from collections import OrderedDict
from dataclasses import dataclass

from ferrule.core.ref import Ref

PAUSE_SECONDS = 0.5
UNPAUSED_WRITES = 16  # then another pause shows whether the client still waits
_TIMER_SECONDS = 0.001  # a shorter timer fires at once, and would be set again and again


@dataclass(slots=True)
class _Write:
    at: float
    unpaused_left: int
    changes_since: int = 0
    last_change_at: float = 0

    @property
    def was_awaited(self) -> bool:
        return self.changes_since == 1 and self.last_change_at < self.at + PAUSE_SECONDS / 2


class Pacer:
    def __init__(self) -> None:
        self._writes: OrderedDict[Ref, _Write] = OrderedDict()  # the oldest first

    def delay(self, ref: Ref) -> float | None:
        """The seconds until the next write, or None if the last one is not recent."""
        last = self._writes.get(ref)
        if last is None or (left := last.at + PAUSE_SECONDS - time.monotonic()) <= 0:
            return None
        return 0 if last.unpaused_left else max(left, _TIMER_SECONDS)

    def note_change(self, ref: Ref) -> None:
        if self.delay(ref) is not None:
            last = self._writes[ref]
            last.changes_since += 1
            last.last_change_at = time.monotonic()

    def note_write(self, ref: Ref) -> None:
        now, writes = time.monotonic(), self._writes
        while writes and next(iter(writes.values())).at < now - 2 * PAUSE_SECONDS:
            writes.popitem(last=False)
        last, unpaused = writes.pop(ref, None), 0
        if last and last.was_awaited:
            unpaused = last.unpaused_left - 1 if last.unpaused_left else UNPAUSED_WRITES
        writes[ref] = _Write(now, unpaused)

    def forget(self, ref: Ref) -> None:
        self._writes.pop(ref, None)
