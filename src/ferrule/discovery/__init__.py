"""Fetches the documents that translation asks for by URL."""

import asyncio
from collections.abc import Callable

from ferrule.incremental import Changes, World


class Discovery:
    def __init__(self, world: World, step: Callable[[], None]) -> None:
        """`step` commits the world and publishes what changed."""
        self._world = world
        self._step = step

    def take(self, changes: Changes) -> None:
        """Called after every commit."""

    async def run(self) -> None:
        """Runs until it is cancelled."""
        await asyncio.Event().wait()
