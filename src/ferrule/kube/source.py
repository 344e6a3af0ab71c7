"""The source of objects for a cluster.

Nothing is published until every kind has been listed, nor while a Secret or ConfigMap that
translation looked up is being fetched: the output would report it as missing.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import Table
from ferrule.kube.api import LARGE_BYTES, Api, ApiError, Collection, Json
from ferrule.kube.crd_defaults import CrdDefaults, unknown_field
from ferrule.kube.file_limit import fit_file_limit
from ferrule.kube.installed_apis import installed_api_watches
from ferrule.kube.migration import OldControllers
from ferrule.kube.on_demand import ON_DEMAND, OnDemand
from ferrule.kube.reading import read_object
from ferrule.kube.stand_ins import StandIns
from ferrule.kube.watch import ObjectHandler, Watch, all_listed
from ferrule.kube.work import together
from ferrule.resources.base import Resource
from ferrule.resources.gateway import GatewayClass
from ferrule.resources.kinds import KINDS, KUADRANT_KINDS, Batch, Decoded
from ferrule.resources.old_controllers import OLD_CONTROLLER_KINDS
from ferrule.runtime.process import long_lived
from ferrule.runtime.store import Commit, ObjectStore
from ferrule.runtime.worker import in_worker
from ferrule.translate.base import inputs
from ferrule.translate.base.inputs import DEFAULT_CLUSTER_DOMAIN
from ferrule.translate.status.migration.reports import likely_config_maps

# Read by `ferrule kuadrant`, and by `OldControllers`.
_READ_ELSEWHERE = (*KUADRANT_KINDS, *OLD_CONTROLLER_KINDS)
SERVED_KINDS = tuple(kind for kind in KINDS.values() if kind not in _READ_ELSEWHERE)

# Translation starts once all other kinds are listed, so that no route is translated twice.
LONG_TO_LIST = ("HTTPRoute", "GRPCRoute", "Ingress", "HTTPProxy")
FETCH_SECONDS = 2  # how long a translation waits for one turn's Secrets before it goes on


class ClusterSource:
    def __init__(
        self,
        api: Api,
        store: ObjectStore,
        namespaces: Sequence[str] = (),
        on_object: ObjectHandler = lambda ref, raw: None,
        kinds: Sequence[type[Resource]] = SERVED_KINDS,
    ) -> None:
        self.store = store
        self._api = api
        self._on_object = on_object
        self._namespaces = namespaces
        self.stand_ins: StandIns | None = None  # set by a snapshot that had a tenant's rights
        self._crd_defaults = CrdDefaults(api)
        self._spec_hashes: dict[Ref, int] = {}
        self._waiting: dict[Ref, Decoded | None] = {}  # for the next translation
        self._overlay: Batch = {}
        self._held: Commit | None = None  # committed, and not yet published
        self._on_change: Callable[[], None] = lambda: None
        self._commit_lock = asyncio.Lock()
        self._is_listed = self._began_listed = self._waits_for_fetches = False
        self.on_demand = OnDemand(api, store.world, namespaces, self._take_fetched)
        self.old_controllers = OldControllers(api, namespaces, self._take_old_controller)
        self.watches = [
            Watch(api, Collection.of(kind), namespace, self._take_watched)
            for kind in kinds
            if kind not in ON_DEMAND
            for namespace in (kind.namespaced and namespaces) or [""]
        ]
        if GatewayClass in kinds:
            self.watches += installed_api_watches(api, self.watches, self._take_fact)

    async def snapshot(self, overlay: Batch) -> None:
        """Translates the cluster once, as if `overlay` were applied. Raises `ApiError`."""
        self._overlay = overlay
        with long_lived():
            for watch in self.watches:
                await self._list_if_allowed(watch)
            self._learn_cluster_domains()
            self._is_listed = True
            self._waiting.update(overlay)
            if self.stand_ins:
                self._waiting.update(self.stand_ins.complete(self._waiting))
            self.begin()
            while not self.finish():
                for ref in [*self.on_demand.awaited]:
                    await self.on_demand.fetch(ref)

    async def _list_if_allowed(self, watch: Watch) -> None:
        """Lists a kind.

        A tenant may not read those with no namespace, and gets stand-ins instead.
        """
        try:
            await watch.list()
        except ApiError as error:
            kind = KINDS.get(watch.kind)
            is_optional = kind is None or (self._namespaces and not kind.namespaced)
            if error.status != HTTPStatus.FORBIDDEN or not is_optional:
                raise
            if kind is GatewayClass:  # it is listed first, so that the routes' status is seen
                self.stand_ins = StandIns(inputs.settings_of(self.store.world))

    async def watch(self, on_change: Callable[[], None], commit_lock: asyncio.Lock) -> None:
        self._commit_lock = commit_lock
        fit_file_limit(self.watches, self._namespaces)
        watches = [*self.watches, *self.on_demand.watches]

        async def start() -> None:
            """Waits for the first lists.

            Each page of routes is translated while the next is prepared.
            """
            await all_listed([watch for watch in watches if watch.kind not in LONG_TO_LIST])
            self._learn_cluster_domains()
            self._on_change = on_change
            on_change()
            await all_listed(watches)
            self._is_listed = True
            on_change()

        await together(start(), self.on_demand.run(), *(watch.run() for watch in watches))

    def _learn_cluster_domains(self) -> None:
        """Call this after a first request: it reads the names in the API server's certificate."""
        domains = find_cluster_domains(self._api.server_names)
        settings = replace(inputs.settings_of(self.store.world), cluster_domains=domains)
        self.store.world.put(inputs.settings, None, settings)

    def begin(self) -> None:
        batch, self._waiting = self._waiting, {}
        self.store.put(batch)
        # A list that ends later waits for the next translation.
        self._began_listed = self._is_listed
        self._waits_for_fetches = not self.on_demand.awaited

    async def between_turns(self) -> None:
        """Waits for Secrets, since what is translated without them must be translated again."""
        if self._waits_for_fetches:
            self._waits_for_fetches = await self.on_demand.fetches_within(FETCH_SECONDS)

    def finish(self) -> Commit | None:
        if not self._began_listed:
            return None
        commit = self.store.commit()
        if self._held:
            self._held.changes.then(commit.changes)
            self._held.refs.update(commit.refs)
            commit, self._held = self._held, None
        self.on_demand.note_demand()
        if self.on_demand.awaited:
            self._held = commit
            return None
        self.on_demand.drop_unwanted()
        return commit

    def _take_watched(self, ref: Ref, raw: Json | None) -> Awaitable[None] | None:
        self._on_object(ref, raw)
        if self.stand_ins and raw:
            self.stand_ins.see(ref, raw)
        spec = _without_status(raw) if raw else None
        spec_hash = hash(spec) if spec else None
        if spec_hash is not None and spec_hash == self._spec_hashes.get(ref):
            return None
        if raw and spec and len(spec) > LARGE_BYTES:
            return self._take_large(ref, raw, spec_hash)
        decoded = read_object(ref, raw) if raw else None
        if raw and unknown_field(decoded):
            return self._take_without_defaults(ref, raw, spec_hash)
        self._take_decoded(ref, decoded, spec_hash)
        return None

    async def _take_without_defaults(self, ref: Ref, raw: Json, spec_hash: int | None) -> None:
        self._take_decoded(ref, await self._crd_defaults.read_object(ref, raw), spec_hash)

    async def _take_large(self, ref: Ref, raw: Json, spec_hash: int | None) -> None:
        decoded = await self._decode_in_worker(partial(read_object, ref, raw))
        if unknown_field(decoded):
            decoded = await self._crd_defaults.read_object(ref, raw, self._decode_in_worker)
        self._take_decoded(ref, decoded, spec_hash)

    async def _decode_in_worker(self, decode: Callable[[], Decoded | None]) -> Decoded | None:
        """No translation begins meanwhile, or a route could be served before its large policy."""
        async with self._commit_lock:
            return await in_worker(decode)

    def _take_decoded(self, ref: Ref, decoded: Decoded | None, spec_hash: int | None) -> None:
        if spec_hash is None:
            self._spec_hashes.pop(ref, None)
        else:
            self._spec_hashes[ref] = spec_hash
        self._waiting[ref] = decoded
        self._on_change()

    def _take_fetched(self, ref: Ref, raw: Json | None) -> None:
        """Only an object that translation is waiting for joins it.

        Edits wait for the next one, or an object that kept changing would keep it from ending.
        """
        self._on_object(ref, raw)
        if ref not in self._overlay:
            decoded = read_object(ref, raw) if raw else None
            if ref in self.on_demand.awaited:
                self._waiting.pop(ref, None)
                self.store.put({ref: decoded})
            else:
                self._waiting[ref] = decoded
        self._on_change()

    def _take_fact(self, table: Table[None, Any], value: object) -> None:
        self.store.world.put(table, None, value)
        self._on_change()

    def _take_old_controller(self, ref: Ref, raw: Json | None) -> None:
        """Skips `on_object`, because Ferrule does not write these objects' status."""
        if ref.kind == "ConfigMap":
            self.store.world.put(likely_config_maps, ref, True if raw else None)
        else:
            self._waiting[ref] = read_object(ref, raw) if raw else None
        self._on_change()


def _without_status(raw: Json) -> bytes | None:
    """What decoding depends on, so that status writes (half of all events) can skip it."""
    metadata = raw["metadata"]
    if "spec" not in raw or "generation" not in metadata:
        return None
    fields = map(metadata.get, ("uid", "generation", "labels", "annotations"))
    return msgspec.json.encode([raw["spec"], *fields])


RESOLV_CONF = Path("/etc/resolv.conf")
_API_SERVICE = "kubernetes.default.svc."


def find_cluster_domains(api_server_names: Iterable[str]) -> tuple[str, ...]:
    """The DNS domains of Services, with cluster.local, which many clusters resolve as well.

    No API object states the domain. It is in each Pod's resolv.conf, and in the API server's
    certificate, where a command outside the cluster can see it.
    """
    names = (name.lower() for name in api_server_names)
    certified = {name.removeprefix(_API_SERVICE) for name in names if name.startswith(_API_SERVICE)}
    return tuple(sorted({DEFAULT_CLUSTER_DOMAIN, *certified, *_domains_of_pod()}))


def _domains_of_pod() -> set[str]:
    """A Pod searches NAMESPACE.svc.DOMAIN and svc.DOMAIN. An office network has no such pair."""
    lines = RESOLV_CONF.read_text().lower().splitlines() if RESOLV_CONF.exists() else []
    searched = {
        name.removesuffix(".")
        for line in lines
        if line.startswith("search")
        for name in line.split()[1:]
    }
    parents = {name.partition(".")[2] for name in searched}
    return {name.removeprefix("svc.") for name in searched & parents if name.startswith("svc.")}
