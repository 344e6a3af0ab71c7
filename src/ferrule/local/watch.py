"""Follows the edits to a `Folder`."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable
from pathlib import Path

import watchfiles

from ferrule.local.folder import Folder

_STEP_MS = 2  # the quiet time that ends a burst of events
_LONGEST_BURST_MS = 100
_POLL_MS = 500  # for links and roots, which can change with no event


async def follow(folder: Folder, on_change: Callable[[], None]) -> None:
    """Runs until it is cancelled."""
    timer: asyncio.TimerHandle | None = None

    def refresh(suspects: Iterable[Path]) -> None:
        nonlocal timer
        folder.refresh(suspects)
        on_change()
        if timer:
            timer.cancel()
        if (delay := folder.seconds_until_due) is not None:
            timer = asyncio.get_running_loop().call_later(delay, refresh, ())

    try:
        while True:
            await _watch_until_reshaped(folder, refresh)
    finally:
        if timer:
            timer.cancel()


async def _watch_until_reshaped(folder: Folder, refresh: Callable[[Iterable[Path]], None]) -> None:
    tree = folder.tree
    watches = tree.watches()
    reshaped = asyncio.Event()

    async def watch(paths: list[Path], recursive: bool) -> None:
        scanned = False
        with contextlib.suppress(FileNotFoundError):  # gone before the watch began
            async for events in watchfiles.awatch(
                *paths,
                watch_filter=None,
                recursive=recursive,
                step=_STEP_MS,
                debounce=_LONGEST_BURST_MS,
                rust_timeout=_POLL_MS,
                yield_on_timeout=True,
                stop_event=reshaped,
                ignore_permission_denied=True,
            ):
                # The first scan catches what changed before the watch began.
                refresh(tree.suspects(Path(path) for _, path in events) if scanned else tree.scan())
                scanned = True
                if tree.watches() != watches:
                    break
        reshaped.set()

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(watch([path for path, _ in watches.trees], recursive=True))
        if watches.folders:
            tasks.create_task(watch(list(watches.folders), recursive=False))
    refresh(tree.scan())
