"""A work queue that merges repeated keys and retries failures, and helpers to run tasks."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from http import HTTPStatus
from typing import Any

from ferrule.core.ref import Ref
from ferrule.kube.api import ApiError
from ferrule.kube.logs import log


def backoff(failures: int, longest: float = 5) -> float:
    return min(0.05 * 2.0 ** min(failures, 16), longest) * random.uniform(0.5, 1)


async def together(*work: Coroutine[Any, Any, object]) -> None:
    """Runs until all have ended. If one fails, the rest are cancelled."""
    async with asyncio.TaskGroup() as tasks:
        for job in work:
            tasks.create_task(job)


async def first_of(*work: Coroutine[Any, Any, object]) -> None:
    """Runs until one has ended, and cancels the rest."""
    async with asyncio.TaskGroup() as tasks:
        running = [tasks.create_task(job) for job in work]
        await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
        for task in running:
            task.cancel()


class WorkQueue:
    """One worker at a time processes a key. A key that is added meanwhile is processed again."""

    def __init__(self, task: str, do: Callable[[Ref], Awaitable[None]]) -> None:
        self._task = task
        self._do = do
        self._ready: asyncio.Queue[Ref] = asyncio.Queue()
        self._wanted: set[Ref] = set()
        self._processing: set[Ref] = set()
        self._timers: dict[Ref, asyncio.TimerHandle] = {}
        self.failures: dict[Ref, int] = {}

    def add(self, *keys: Ref) -> None:
        self.extend(keys)

    def extend(self, keys: Iterable[Ref]) -> None:
        for key in keys:
            if key not in self._wanted and key not in self._processing:
                self._ready.put_nowait(key)
            self._wanted.add(key)

    def is_pending(self, key: Ref) -> bool:
        return key in self._wanted or key in self._processing or key in self._timers

    def add_later(self, key: Ref, seconds: float) -> None:
        self._cancel_timer(key)
        self._timers[key] = asyncio.get_running_loop().call_later(seconds, self.add, key)

    async def run(self, workers: int) -> None:
        try:
            await together(*(self._work() for _ in range(workers)))
        finally:
            for key in [*self._timers]:
                self._cancel_timer(key)

    def _cancel_timer(self, key: Ref) -> None:
        if timer := self._timers.pop(key, None):
            timer.cancel()

    async def _work(self) -> None:
        while True:
            key = await self._ready.get()
            self._wanted.remove(key)
            if not self._wanted:
                self._wanted.clear()  # an emptied set would keep its largest size
            self._processing.add(key)
            self._cancel_timer(key)
            await self._attempt(key)
            self._processing.remove(key)
            if key in self._wanted:
                self._ready.put_nowait(key)
            if not self._ready.empty():  # a long run of keys with nothing to do would hold up xDS
                await asyncio.sleep(0)

    async def _attempt(self, key: Ref) -> None:
        try:
            await self._do(key)
        except ApiError as error:
            write_log = log.debug if error.status == HTTPStatus.CONFLICT else log.warning
            write_log(f"Cannot {self._task}.", extra={"object": key, "error": error})
            self._retry(key, longest=30 if error.status else 5)
        except Exception:  # tenants write these objects, and one of them must not stop the rest
            log.exception(f"Cannot {self._task}.", extra={"object": key})
            self._retry(key, longest=300)
        else:
            self.failures.pop(key, None)

    def _retry(self, key: Ref, longest: float) -> None:
        self.failures[key] = self.failures.get(key, 0) + 1
        self.add_later(key, backoff(self.failures[key], longest))
