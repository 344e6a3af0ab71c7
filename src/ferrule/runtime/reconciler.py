"""The loop that translates a source's objects and publishes the changes to sinks.

Code that changes an input never commits: it wakes the reconciler. A long translation yields to the
event loop between turns, and within a turn that one slow key draws out, so that xDS and the Lease
keep running. A short one never yields.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Protocol

from ferrule.admin import Metrics
from ferrule.runtime.process import long_lived
from ferrule.runtime.store import Commit, ObjectStore
from ferrule.runtime.worker import BLOCK_SECONDS, in_worker

log = logging.getLogger("ferrule")

KEYS_PER_TURN = 400
SECONDS_PER_TURN = BLOCK_SECONDS / 2  # so that a turn's last key seldom ends after the blocking
_PASSES_BETWEEN_TURNS = 8  # of the event loop: enough to accept a connection and answer a request
_SYSTEM_CA_POLL_SECONDS = 3600
# A timer misses a suspend or a change of the system clock, so long waits are taken in steps.
_MAX_TIMER_SECONDS = 60


class Source(Protocol):
    store: ObjectStore

    def begin(self) -> None:
        """Puts the changed objects in the store. Later changes wait for the next translation."""

    async def between_turns(self) -> None:
        """May fetch objects that a long translation has looked up so far."""

    def finish(self) -> Commit | None:
        """Commits the store. Returns None while objects are missing and nothing may go out."""


class Sink(Protocol):
    def publish(self, commit: Commit) -> None: ...


class Reconciler:
    def __init__(self, source: Source, sinks: Sequence[Sink], metrics: Metrics) -> None:
        """The event loop runs between sinks, so a later sink cannot delay an earlier one's I/O."""
        self._source = source
        self.store = source.store
        self._sinks = sinks
        self._metrics = metrics
        self._has_work = asyncio.Event()
        self._next_published = asyncio.Event()
        self._is_built = False
        self.between_turns: Callable[[], Awaitable[None]] | None = None  # may `put` more inputs
        self._expiry_timer: asyncio.TimerHandle | None = None
        self.commit_lock = asyncio.Lock()  # hold it to read the world with no translation under way

    def wake(self) -> None:
        self._has_work.set()

    async def catch_up(self) -> None:
        """Returns once everything that is in the store now has been published."""
        self.wake()
        await self._next_published.wait()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._poll_system_cas())
            while await self._has_work.wait():
                async with self.commit_lock:
                    with contextlib.nullcontext() if self._is_built else long_lived():
                        await self._reconcile()
                    self._wake_at(self.store.clock.next_change())

    async def _reconcile(self) -> None:
        started = time.perf_counter()
        self._has_work.clear()
        self.store.clock.set(datetime.now(UTC))
        self._source.begin()
        while not await self._translate_one_turn():
            for _ in range(_PASSES_BETWEEN_TURNS):
                await asyncio.sleep(0)
            await self._source.between_turns()
            if self.between_turns:
                await self.between_turns()
        if (commit := self._source.finish()) is None:
            return
        seconds = time.perf_counter() - started
        published, self._next_published = self._next_published, asyncio.Event()
        for position, sink in enumerate(self._sinks):
            if position:
                await asyncio.sleep(0)
            sink.publish(commit)
        if commit.refs:
            self._metrics.translation_seconds.observe(seconds)
        self._is_built = True
        published.set()

    async def _translate_one_turn(self) -> bool:
        """Returns whether it is time to commit."""
        world, deadline = self.store.world, time.monotonic() + SECONDS_PER_TURN
        turn = partial(world.advance, KEYS_PER_TURN, lambda: time.monotonic() > deadline)
        try:
            if not world.advance(0):
                await in_worker(turn, world.shared())
            return world.advance(0)  # inputs that were held during the turn may need another
        except Exception as error:  # the commit retries, and closes the object that causes it
            log.warning("Translation raised %r, and is retried.", error)
            return True

    def _wake_at(self, moment: datetime | None) -> None:
        if self._expiry_timer:
            self._expiry_timer.cancel()
        if moment is None:
            return
        if (seconds := (moment - datetime.now(UTC)).total_seconds()) <= 0:
            self.wake()
        else:
            delay = min(seconds, _MAX_TIMER_SECONDS)
            self._expiry_timer = asyncio.get_running_loop().call_later(delay, self._wake_at, moment)

    async def _poll_system_cas(self) -> None:
        while True:
            await asyncio.sleep(_SYSTEM_CA_POLL_SECONDS)
            self.store.read_system_cas()
            self.wake()
