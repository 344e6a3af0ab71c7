"""Follows the edits to a `Folder`."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing
from pathlib import Path

import watchfiles

from ferrule.local.folder import Folder
from ferrule.runtime.worker import in_worker

_STEP_MS = 2  # the quiet time that ends a burst of events
_LONGEST_BURST_MS = 100
IDLE_MS = 100
POLL_SECONDS = 0.5  # for links and roots, which can change with no event


async def follow(folder: Folder, on_change: Callable[[], None], lock: asyncio.Lock) -> None:
    """Runs until it is cancelled. The folder changes only while this holds `lock`."""
    await _Follower(folder, on_change, lock).run()


class _Follower:
    """Collects events all the time, so that a refresh which waited for the lock misses none."""

    def __init__(self, folder: Folder, on_change: Callable[[], None], lock: asyncio.Lock) -> None:
        self._folder, self._on_change, self._lock = folder, on_change, lock
        self._has_work = asyncio.Event()
        self._events: list[Path] = []
        self._must_scan = self._must_poll = self._is_due = False
        self._timer: asyncio.TimerHandle | None = None

    async def run(self) -> None:
        tree = self._folder.tree
        try:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    shape, watching = tree.shape, tasks.create_task(self._watch(tree.watched))
                    while tree.shape == shape and await self._has_work.wait():
                        async with self._lock:
                            await self._refresh()
                    watching.cancel()
        finally:
            if self._timer:
                self._timer.cancel()

    async def _watch(self, folders: Iterable[Path]) -> None:
        while True:
            polled: float | None = None
            async with aclosing(_bursts(folders)) as bursts:
                async for events in bursts:
                    self._events += events
                    if polled is None or time.monotonic() - polled >= POLL_SECONDS:
                        # The first scan catches what changed before the watch began.
                        self._must_scan |= polled is None
                        self._must_poll, polled = True, time.monotonic()
                    if self._events or self._must_poll:
                        self._has_work.set()
            # The watch failed. Scan instead, until a watch can be set up.
            self._must_scan = self._is_due = True
            self._has_work.set()
            await asyncio.sleep(POLL_SECONDS)

    async def _refresh(self) -> None:
        folder, tree, is_due = self._folder, self._folder.tree, self._is_due
        suspects = tree.suspects(self._events)
        if self._must_scan or self._must_poll:
            suspects |= tree.scan() if self._must_scan else tree.poll()
        self._events, self._must_scan, self._must_poll, self._is_due = [], False, False, False
        self._has_work.clear()
        if not (suspects or is_due):
            return
        await in_worker(lambda: folder.refresh(suspects))
        self._on_change()
        if self._timer:
            self._timer.cancel()
        if (delay := folder.seconds_until_due) is not None:
            self._timer = asyncio.get_running_loop().call_later(delay, self._fall_due)

    def _fall_due(self) -> None:
        self._is_due = True
        self._has_work.set()


async def _bursts(folders: Iterable[Path]) -> AsyncGenerator[list[Path], None]:
    """The paths of each burst of events, or an empty list when idle. Ends if the watch fails."""
    try:
        async for events in watchfiles.awatch(
            *folders,
            watch_filter=None,
            recursive=False,
            step=_STEP_MS,
            debounce=_LONGEST_BURST_MS,
            rust_timeout=IDLE_MS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            yield [Path(path) for _, path in events]
    # The caller scans instead. A folder is gone, watches ran out, or a name is not UTF-8.
    except* (OSError, RuntimeError, UnicodeError):
        pass
