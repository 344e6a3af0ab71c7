"""A cluster's objects and their translation together.

A long translation runs in turns. Objects that arrive meanwhile wait for the next one, or it might
never end. A Secret that it has asked for joins it at once, and while one is on its way the outputs
are held back: they would show it as missing.
"""

import asyncio
import contextlib
from collections.abc import Callable, Sequence

import msgspec

from ferrule.heap import long_lived
from ferrule.incremental import Changes
from ferrule.kube.api import Api, Collection, Json
from ferrule.kube.on_demand import ON_DEMAND, OnDemand
from ferrule.kube.reading import read_object
from ferrule.kube.watch import Watch, all_listed
from ferrule.kube.work import first_of, together
from ferrule.quarantine import translate_or_quarantine
from ferrule.ref import Ref
from ferrule.resources.base import Resource
from ferrule.resources.istio import EnvoyFilter
from ferrule.resources.kinds import KINDS, Batch, Decoded
from ferrule.translate.inputs import Settings, put_batch
from ferrule.translator import Translator

# EnvoyFilters are read by `ferrule kuadrant` alone.
SERVED_KINDS = tuple(kind for kind in KINDS.values() if kind is not EnvoyFilter)

# All else is listed before a route is translated, or that would have to be done again.
_LONG_TO_LIST = ("HTTPRoute", "GRPCRoute", "Ingress", "HTTPProxy")
_KEYS_A_TURN = 100  # of a long translation, before the Lease and xDS get theirs
_FETCH_SECONDS = 2  # for the Secrets of one turn, before the translation goes on without them


class ClusterSource(Translator):
    def __init__(
        self,
        api: Api,
        settings: Settings,
        namespaces: Sequence[str] = (),
        on_object: Callable[[Ref, Json | None], None] = lambda ref, raw: None,
        kinds: Sequence[type[Resource]] = SERVED_KINDS,
    ) -> None:
        super().__init__(settings, self._take_begun)
        self._on_object = on_object
        self._editions: dict[Ref, int] = {}
        self._waiting: dict[Ref, Decoded | None] = {}  # for the next translation
        self._begun: dict[Ref, Decoded | None] = {}  # in the world, and not yet committed
        self._held: tuple[Changes, set[Ref]] | None = None  # committed, and not yet given out
        self._has_work = asyncio.Event()
        self.whole = asyncio.Lock()  # whoever holds it finds no translation half done
        self._on_demand = OnDemand(api, self.world, namespaces, self._take_fetched)
        self._watches = [
            Watch(api, Collection.of(kind), namespace, self._take_watched)
            for kind in kinds
            if kind not in ON_DEMAND
            for namespace in (kind.namespaced and namespaces) or [""]
        ]

    async def snapshot(self) -> Changes:
        """Translates the cluster as it is now. Raises `ApiError`, where `watch` would try again."""
        with long_lived():
            for watch in self._watches:
                await watch.list()
            self._begin_waiting()
            changes, _ = self.commit()
            while self._held:
                for ref in [*self._on_demand.awaited]:
                    await self._on_demand.fetch(ref)
                changes, _ = self.commit()
            return changes

    async def watch(self) -> None:
        watches = [*self._watches, *self._on_demand.watches]
        await together(self._on_demand.run(), *(watch.run() for watch in watches))

    async def first_build(self) -> Changes:
        """Waits until `watch` has brought in everything."""
        watches = [*self._watches, *self._on_demand.watches]
        await all_listed([each for each in watches if each.kind not in _LONG_TO_LIST])
        await self._translate_until_listed(watches)
        while True:
            async with self.whole:
                with long_lived():
                    await self._translate_in_turns()
                    changes, _ = self.commit()
            if not self._held:
                return changes
            await self._has_work.wait()

    async def follow(self, step: Callable[[], None]) -> None:
        while await self._has_work.wait():
            async with self.whole:
                await self._translate_in_turns()
                step()

    def wake(self) -> None:
        """Has `follow` take a step, for an input that is not an object."""
        self._has_work.set()

    def commit(self) -> tuple[Changes, set[Ref]]:
        """Ends the translation that has begun."""
        changes, refs = super().commit()
        if self._held:
            earlier, earlier_refs = self._held
            earlier_refs.update(refs)
            changes, refs = earlier.then(changes), earlier_refs
        self._on_demand.note_demand()
        if self._on_demand.awaited:
            self._held = changes, refs
            return Changes(), set()
        self._held = None
        self._on_demand.drop_unwanted()
        return changes, refs

    def _translate(self, batch: Batch) -> Changes:
        return translate_or_quarantine(self.world, batch)

    async def _translate_until_listed(self, watches: Sequence[Watch]) -> None:
        """Uses the time in which the API server makes the next page. Nothing is committed."""
        while not all(each.listed.is_set() for each in watches):
            async with self.whole:
                with long_lived():
                    await self._translate_in_turns()
            await first_of(self._has_work.wait(), all_listed(watches))

    async def _translate_in_turns(self) -> None:
        """Fetches Secrets as it goes: whatever is made without one must be made again."""
        self._has_work.clear()
        self._begin_waiting()
        is_patient = not self._on_demand.awaited
        with contextlib.suppress(Exception):  # the commit meets it again, and finds the culprit
            while not self.world.advance(_KEYS_A_TURN):
                await asyncio.sleep(0)
                is_patient = is_patient and await self._on_demand.fetches_within(_FETCH_SECONDS)

    def _take_watched(self, ref: Ref, raw: Json | None) -> None:
        self._on_object(ref, raw)
        edition = _edition_of(raw) if raw else None
        if edition is None:
            self._editions.pop(ref, None)
        elif edition == self._editions.get(ref):
            return
        else:
            self._editions[ref] = edition
        self._waiting[ref] = read_object(ref, raw) if raw else None
        self.wake()

    def _take_fetched(self, ref: Ref, raw: Json | None) -> None:
        self._on_object(ref, raw)
        self._begin({ref: read_object(ref, raw) if raw else None})
        self.wake()

    def _begin_waiting(self) -> None:
        self._begin(self._waiting)
        self._waiting = {}

    def _begin(self, batch: Batch) -> None:
        put_batch(self.world, batch)
        self._begun.update(batch)

    def _take_begun(self) -> Batch:
        batch, self._begun = self._begun, {}
        return batch


def _edition_of(raw: Json) -> int | None:
    """Stays the same through a write of the status alone, which is half of all that we hear."""
    metadata = raw["metadata"]
    if "spec" not in raw or "generation" not in metadata:
        return None
    stated = map(metadata.get, ("uid", "generation", "labels", "annotations"))
    return hash(msgspec.json.encode([raw["spec"], *stated]))
