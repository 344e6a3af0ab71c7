"""Secrets and ConfigMaps. A cluster has many, so only those that translation reads are kept."""

import asyncio
import contextlib
import math
import re
from collections.abc import Iterator, Sequence
from http import HTTPStatus

from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.kube.api import Api, ApiError, Collection, Json
from ferrule.kube.file_limit import are_files_short
from ferrule.kube.watch import ChangeWatch, NameWatch, ObjectHandler
from ferrule.kube.work import WorkQueue
from ferrule.resources.base import Resource
from ferrule.resources.core import ConfigMap, Secret
from ferrule.translate.base.inputs import table, unreadable

ON_DEMAND: tuple[type[Resource], ...] = (Secret, ConfigMap)

_COLLECTIONS = {kind.__name__: Collection.of(kind)[0] for kind in ON_DEMAND}
_POSSIBLE_NAME = re.compile(r"[a-z0-9][-.a-z0-9]{0,252}")  # the server may hang on a longer one
_TLS_TYPE = "kubernetes.io/tls"
_WORKERS = 8
# By status: after this many failures an object is unreadable, and no longer holds up publishing.
_MAX_FAILURES: dict[int | None, int] = {
    HTTPStatus.INTERNAL_SERVER_ERROR: 8,
    HTTPStatus.FORBIDDEN: 5,
}


class OnDemand:
    def __init__(
        self, api: Api, world: World, namespaces: Sequence[str], on_object: ObjectHandler
    ) -> None:
        self._api = api
        self._world = world
        self._namespaces = namespaces
        self._on_object = on_object
        self._wanted: set[Ref] = set()
        self._versions: dict[Ref, int] = {}  # of the objects that were delivered
        self._maybe_unwanted: set[Ref] = set()
        self._queue = WorkQueue("read an object", self.fetch)
        self.awaited: set[Ref] = set()  # looked up by translation, and not yet fetched
        self._delivered = asyncio.Event()
        self.watches = [watch for space in namespaces or [""] for watch in self._watches_of(space)]
        for kind in ON_DEMAND:
            world.track_demand(table(kind))

    def _watches_of(self, namespace: str) -> Iterator[ChangeWatch]:
        """A renewed certificate comes in its event. Other objects may be large, and are fetched."""
        api, secrets, on_gap = self._api, _COLLECTIONS["Secret"], self._refresh_all
        yield NameWatch(api, _COLLECTIONS["ConfigMap"], namespace, self._refresh, on_gap)
        if are_files_short(self._namespaces):
            yield NameWatch(api, secrets, namespace, self._refresh, on_gap)
            return
        tls, others = f"type={_TLS_TYPE}", f"type!={_TLS_TYPE}"
        yield ChangeWatch(api, secrets, namespace, self._take_event, on_gap, fieldSelector=tls)
        yield NameWatch(api, secrets, namespace, self._refresh, on_gap, fieldSelector=others)

    async def run(self) -> None:
        await self._queue.run(_WORKERS)

    def note_demand(self) -> None:
        for kind in ON_DEMAND:
            for ref, is_read in self._world.take_demand(table(kind)).items():
                if not is_read:
                    self._maybe_unwanted.add(ref)
                elif ref not in self._wanted and self._may_exist(ref):
                    self._wanted.add(ref)
                    self.awaited.add(ref)
                    self._queue.add(ref)

    def drop_unwanted(self) -> None:
        """Forgets the objects that translation no longer reads.

        Call it only when nothing is awaited: a missing object can hide the lookup of another.
        """
        candidates, self._maybe_unwanted = self._maybe_unwanted & self._wanted, set()
        for ref in candidates:
            if not any(self._world.is_read(table(kind), ref) for kind in ON_DEMAND):
                self._wanted.remove(ref)
                self._versions.pop(ref, None)
                self._world.put(unreadable, ref, None)
                self._on_object(ref, None)

    async def fetches_within(self, seconds: float) -> bool:
        """Waits for every object looked up so far. Returns whether all arrived in time."""
        self.note_demand()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self.awaited:
                    self._delivered.clear()
                    await self._delivered.wait()
        return not self.awaited

    async def fetch(self, ref: Ref) -> None:
        if ref not in self._wanted:
            return
        try:
            raw = await self._api.find(_COLLECTIONS[ref.kind].path(ref.namespace, ref.name))
        except ApiError as error:
            max_failures = _MAX_FAILURES.get(error.status, math.inf)
            if ref in self.awaited and self._queue.failures.get(ref, 0) >= max_failures:
                self._deliver(ref, None, failure=str(error))
            raise
        self._deliver(ref, raw)

    def _deliver(self, ref: Ref, raw: Json | None, failure: str | None = None) -> None:
        if ref in self._wanted:
            self._world.put(unreadable, ref, failure)
            self._versions.pop(ref, None)
            if raw:
                self._versions[ref] = _version_of(raw)
            self._on_object(ref, raw)
            self.awaited.discard(ref)
            self._delivered.set()

    def _may_exist(self, ref: Ref) -> bool:
        is_watched = not self._namespaces or ref.namespace in self._namespaces
        return is_watched and all(map(_POSSIBLE_NAME.fullmatch, (ref.namespace, ref.name)))

    def _take_event(self, ref: Ref, raw: Json | None) -> None:
        """Delivers an event's object if it is surely the newest, and otherwise fetches it.

        An event may be older than what a fetch has brought, or is about to bring.
        """
        is_newer = raw and _version_of(raw) > self._versions.get(ref, math.inf)
        if is_newer and not self._queue.is_pending(ref):
            self._deliver(ref, raw)
        else:
            self._refresh(ref, raw)

    def _refresh(self, ref: Ref, _: Json | None) -> None:
        if ref in self._wanted:
            self._queue.add(ref)

    def _refresh_all(self) -> None:
        self._queue.extend(self._wanted)


def _version_of(raw: Json) -> int:
    """The resourceVersion as a number. One that is not numeric never counts as newer."""
    version = raw["metadata"]["resourceVersion"]
    return int(version) if version.isdecimal() else 0
