"""Brings one proxy up to date, make before break.

Changes go out in rounds. A round takes the store's state at one moment and sends it so that
no resource refers to one that is not loaded, and a request meets the old routes or the new:

1. clusters, the secrets of filter chains, and then the internal listeners that guards call;
2. new scopes, the route tables that they load, and the scopes that switch to those tables;
3. the other tables, and then the scopes that switch to them or are removed;
4. changes of client CAs, so that the routes already know of a CA that a connection records;
5. filter chains, the listeners that refer to them, and then the removal of chains;
6. the removal of clusters.

Endpoints and other secrets need no order, and are sent as soon as they are asked for. A running
Envoy subscribes to a cluster's endpoints before it reads the next response. So an idle one is sent
them right after the cluster, and a new route takes no round trip.

Many chains take Envoy seconds to load. They go a few at a time, and steps 1 to 3 of later changes
go in between, unless those changes have a step 4 or 5 too.

A starting Envoy asks for no listener until every cluster that it has is warm, and a tenant decides
how long a health check takes. So clusters that warm slowly are sent only once it has asked.
"""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import AsyncIterable, Awaitable, Callable, Collection, Iterable
from functools import partial

from envoy.service.discovery.v3.discovery_pb2 import DeltaDiscoveryRequest, DeltaDiscoveryResponse
from msgspec.structs import replace

from ferrule.envoy import sds_preload
from ferrule.envoy.clusters import endpoints
from ferrule.envoy.resource import (
    CLIENT_CAS_PREFIX,
    FCDS_WARMUP,
    Key,
    XdsResource,
    XdsType,
    opens_port,
)
from ferrule.xds import provisional
from ferrule.xds.ledger import UNSUPPORTED_PROXY, WILDCARD_TYPES, AckState, Ledger, Update
from ferrule.xds.store import LINGERING_TYPES, Store
from ferrule.xds.updates import batches, needs_of, present

_UNORDERED_TYPES = (XdsType.ENDPOINTS, XdsType.SECRET)
SUBSCRIBE_SECONDS = 30  # a backstop: Envoy either asks for what a resource needs, or refuses it
WARMING_SECONDS = 2  # how long one tenant's slow DNS name may hold back the others' changes
_FIRST_WARMING_SECONDS = 5  # and how long it may keep a starting proxy's ports closed
_RETRY_SECONDS = 1
_WITHDRAWAL_SECONDS = 5  # how long routes wait for the patch of a refused cluster to be withdrawn
# Cap on unacknowledged responses, plus one per secret. A warming cluster can delay ACKs by 15 s.
MAX_UNANSWERED = 20_000
BATCH_BYTES = 256 << 10
CHAINS_AT_ONCE = 10  # Envoy takes about 4 ms to load one


class UnansweredError(Exception):
    """The proxy reads responses but never ACKs them, so tracking them would use up memory."""


class Stream:
    def __init__(
        self,
        store: Store,
        write: Callable[[DeltaDiscoveryResponse], Awaitable[None]],
        warmup_listener: Callable[[Iterable[str]], XdsResource],
        on_ack_state: Callable[[], None],
        on_nack: Callable[[XdsType], None],
        on_synced: Callable[[float], None] = lambda seconds: None,
    ) -> None:
        self._store = store
        self._write = write
        self._warmup_listener = warmup_listener
        self._on_ack_state = on_ack_state
        self._on_nack = on_nack
        self._on_synced = on_synced
        self._behind_since: float | None = None
        self._ledger = Ledger()
        self._writing = asyncio.Lock()
        self._dirty: dict[XdsType, set[str]] = defaultdict(set)
        self._has_work = asyncio.Event()
        self._got_request = asyncio.Event()
        self._in_round = False
        self._owed_first_answer: set[XdsType] = set()
        self._send_alone: set[Key] = set()  # NACKed together: resending each finds the bad one
        self._refused_nonce = ""
        self._is_starting = False  # the proxy connected with no clusters, and has had no listeners
        # Set if the proxy connected with routes. It only shrinks: a table that turns provisional
        # later has a new guard, which must not wait.
        self._kept_tables: set[str] | None = None
        self.ack_state = AckState()
        self.has_synced = False  # whether the proxy has ever been in sync

    async def run(self, requests: AsyncIterable[DeltaDiscoveryRequest]) -> None:
        self._store.watchers.add(self._on_store_change)
        try:
            async with asyncio.TaskGroup() as tasks:
                sender = tasks.create_task(self._send_rounds())
                async for request in requests:
                    await self._handle_request(request)
                sender.cancel()
        finally:
            self._store.watchers.discard(self._on_store_change)

    async def withhold(self, requests: AsyncIterable[DeltaDiscoveryRequest], reason: str) -> None:
        """Sends nothing. The stream stays open, so the reason is reported while the proxy runs."""
        self.ack_state = AckState(refusals=((UNSUPPORTED_PROXY, reason),))
        self._on_ack_state()
        async for _ in requests:
            pass

    def _on_store_change(self, kind: XdsType, name: str) -> None:
        if self.has_synced and self._behind_since is None:
            self._behind_since = time.monotonic()
        self._mark_dirty(kind, name)

    def _mark_dirty(self, kind: XdsType, name: str) -> None:
        self._dirty[kind].add(name)
        self._has_work.set()

    def _resend(self, kind: XdsType, name: str) -> None:
        if name in self._ledger.held[kind]:
            self._ledger.held[kind][name] = ""
        self._mark_dirty(kind, name)

    async def _handle_request(self, request: DeltaDiscoveryRequest) -> None:
        kind = XdsType(request.type_url)
        if request.response_nonce:
            self._handle_answer(kind, request)
        first = not self._ledger.has_asked_for(kind)
        if first or request.resource_names_subscribe or request.resource_names_unsubscribe:
            await self._subscribe(kind, request, first)
        self._got_request.set()
        self._record_sync()

    async def _subscribe(self, kind: XdsType, request: DeltaDiscoveryRequest, first: bool) -> None:
        self._ledger.subscribe(kind, request)
        if first and kind is XdsType.CLUSTER:
            self._is_starting = not request.initial_resource_versions
        has_routes = (
            kind in (XdsType.LISTENER, XdsType.ROUTES) and request.initial_resource_versions
        )
        if has_routes and self._kept_tables is None:
            self._kept_tables = self._tables_to_keep()
            asyncio.get_running_loop().call_later(provisional.KEEP_SECONDS, self._stop_keeping)
        if kind in _UNORDERED_TYPES:
            await self._send_current(kind, sorted(request.resource_names_subscribe))
        elif kind not in WILDCARD_TYPES:
            for name in request.resource_names_subscribe:
                self._mark_dirty(kind, name)
        elif first:
            self._start_wildcard(kind)

    def _tables_to_keep(self) -> set[str]:
        kind = XdsType.ROUTES
        return provisional.kept_tables(self._store.resources[kind], self._ledger.held[kind])

    def _stop_keeping(self) -> None:
        if self._kept_tables:
            self._kept_tables.clear()
            self._has_work.set()

    def _take_dirty(self, only_routes: bool) -> dict[XdsType, set[str]]:
        """The names for this round. Those that must wait for a table or for chains stay dirty."""
        dirty, self._dirty = self._dirty, defaultdict(set)
        if self._kept_tables:
            self._kept_tables &= self._tables_to_keep()
        current, kept = self._store.resources, self._kept_tables or ()
        for kind, names in dirty.items() if kept or only_routes else ():
            self._dirty[kind] = {
                name
                for name in names
                if provisional.must_wait(kind, name, current[kind].get(name), kept)
            }
            names -= self._dirty[kind]
        return dirty

    @property
    def in_sync(self) -> bool:
        """Whether the proxy has accepted everything in the store."""
        ledger = self._ledger
        is_busy = self._in_round or self._has_work.is_set() or ledger.unanswered
        has_subscribed = all(map(ledger.has_asked_for, WILDCARD_TYPES))
        return has_subscribed and not (is_busy or self._kept_tables or self.ack_state.refusals)

    def has_refused(self, kind: XdsType, name: str) -> bool:
        return self._ledger.has_refused(kind, name)

    def _record_sync(self) -> None:
        if self.in_sync:
            self.has_synced = True
            if self._behind_since is not None:
                self._on_synced(time.monotonic() - self._behind_since)
                self._behind_since = None

    def _start_wildcard(self, kind: XdsType) -> None:
        self._owed_first_answer.add(kind)  # a starting Envoy waits for a response, even empty
        self._has_work.set()
        current = self._store.resources[kind]
        self._dirty[kind].update(current)
        if kind is XdsType.LISTENER:  # a reconnecting proxy does not ask for chains that it missed
            self._dirty[XdsType.CHAIN].update(self._store.resources[XdsType.CHAIN])
        for stale in self._ledger.held[kind].keys() - current.keys():
            is_internal = kind is XdsType.LISTENER and not opens_port(kind, stale)
            if kind in LINGERING_TYPES or (is_internal and stale != FCDS_WARMUP):
                self._store.retire(kind, stale)  # the store's timer survives reconnections
            else:
                asyncio.get_running_loop().call_soon(self._mark_dirty, kind, stale)

    def _handle_answer(self, kind: XdsType, request: DeltaDiscoveryRequest) -> None:
        error = request.error_detail.message if request.HasField("error_detail") else None
        refused = self._ledger.record_answer(request.response_nonce, error)
        if refused:
            self._refused_nonce = request.response_nonce
            self._on_nack(kind)
        for name in refused:
            if len(refused) > 1:
                self._send_alone.add((kind, name))
                self._resend(kind, name)
            elif kind is XdsType.LISTENER:  # its port may come free
                asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._resend, kind, name)
        if (ack_state := self._ledger.ack_state) != self.ack_state:
            self.ack_state = ack_state
            self._on_ack_state()

    async def _send_rounds(self) -> None:
        while await self._has_work.wait():
            self._has_work.clear()
            secrets = self._store.resources[XdsType.SECRET]
            if len(self._ledger.unanswered) > MAX_UNANSWERED + len(secrets):
                raise UnansweredError
            if self._ledger.has_asked_for(XdsType.CLUSTER):
                self._in_round = True
                await self._send_round()
                self._in_round = False
                self._record_sync()

    async def _send_round(self, only_routes: bool = False) -> None:
        has_tables = partial(self._ledger.has_asked_for, XdsType.ROUTES)
        # A reconnecting proxy reports its route tables after its scopes.
        if self._ledger.held[XdsType.SCOPE] and not has_tables():
            await self._until(has_tables, SUBSCRIBE_SECONDS)
        dirty = self._take_dirty(only_routes)
        owed, self._owed_first_answer = self._owed_first_answer, set()
        changed = defaultdict[XdsType, Update](dict)
        changed.update((kind, self._current(kind, names)) for kind, names in dirty.items())
        clusters, listeners = changed[XdsType.CLUSTER], changed[XdsType.LISTENER]
        if self._is_starting and not self._ledger.has_asked_for(XdsType.LISTENER):
            slow = {name for name, cluster in clusters.items() if cluster and cluster.warms_slowly}
            self._dirty[XdsType.CLUSTER] |= slow
            clusters = {name: cluster for name, cluster in clusters.items() if name not in slow}
        held_scopes = self._ledger.held[XdsType.SCOPE]
        new_scopes = {n: s for n, s in changed[XdsType.SCOPE].items() if s and n not in held_scopes}
        new_tables = self._current(XdsType.ROUTES, (name for _, name in needs_of(new_scopes)))
        onto_new_tables = {
            name: scope
            for name, scope in changed[XdsType.SCOPE].items()
            if scope and all(table in new_tables for _, table in scope.needs)
        }
        client_cas = sorted(n for n in dirty[XdsType.SECRET] if n.startswith(CLIENT_CAS_PREFIX))
        new_cas = self._current(XdsType.SECRET, client_cas)

        for kind in _UNORDERED_TYPES:
            await self._send_current(kind, dirty[kind].difference(client_cas))
        patched = {name: new for name, new in clusters.items() if new and new.is_patched}
        on_trial = self._ledger.missing(XdsType.CLUSTER, patched)
        await self._load(XdsType.CLUSTER, present(clusters), XdsType.CLUSTER in owed)
        if on_trial and not owed and await self._was_refused(on_trial):
            for kind, names in dirty.items():  # start again, so that no route moves to it
                self._dirty[kind] |= names
            self._has_work.set()
            return
        chains = self._chains_due(changed[XdsType.CHAIN], listeners)
        await self._preload_secrets(chains)
        # Envoy treats its first LDS response as complete, so that one must not be sent early.
        if self._ledger.held[XdsType.LISTENER]:
            internal = {name: new for name, new in listeners.items() if new and new.is_internal}
            await self._send(XdsType.LISTENER, internal)
        await self._load(XdsType.SCOPE, new_scopes, XdsType.SCOPE in owed)
        await self._send_in_batches(XdsType.ROUTES, new_tables)
        await self._send(XdsType.SCOPE, onto_new_tables)
        await self._send_in_batches(XdsType.ROUTES, changed[XdsType.ROUTES])
        await self._send(XdsType.SCOPE, changed[XdsType.SCOPE])
        if only_routes:
            return
        await self._send(XdsType.SECRET, new_cas)
        await self._send_listeners(listeners, chains, XdsType.LISTENER in owed)
        self._is_starting &= XdsType.LISTENER not in owed
        # Last, because a slow proxy's routes may have used these clusters until this round.
        gone = (name for name, cluster in clusters.items() if not cluster)
        current = self._store.resources[XdsType.CLUSTER]  # one may have come back meanwhile
        await self._send(XdsType.CLUSTER, {name: None for name in gone if name not in current})

    async def _was_refused(self, clusters: Update) -> bool:
        """If the proxy refused a patched cluster, returns once its patch has been withdrawn."""
        kind, current = XdsType.CLUSTER, self._store.resources[XdsType.CLUSTER]
        refused = [name for name in clusters if self.has_refused(kind, name)]
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_WITHDRAWAL_SECONDS):
                while refused and all(name in current for name in refused):
                    self._has_work.clear()
                    await self._has_work.wait()
        return bool(refused) or any((kind, name) in self._send_alone for name in clusters)

    def _chains_due(self, chains: Update, listeners: Update) -> Update:
        """The changes of chains that go in this round. The others wait until they are asked for."""
        if not chains:
            return chains
        due = dict(self._ledger.missing(XdsType.CHAIN, chains))
        if self._replaces_listeners(listeners):
            due |= {
                n: new for n, new in chains.items() if n not in self._ledger.held[XdsType.CHAIN]
            }
        return due

    def _replaces_listeners(self, listeners: Update) -> bool:
        kind = XdsType.LISTENER
        return bool(self._ledger.held[kind] and self._ledger.missing(kind, present(listeners)))

    async def _preload_secrets(self, chains: Update) -> None:
        """Preloads the chains' secrets, even loaded ones, whose last user may be about to go."""
        needs = {name for _, name in needs_of(chains)}
        if secrets := present(self._current(XdsType.SECRET, sorted(needs))):
            preload = sds_preload.cluster(filter(None, secrets.values()))
            # `_load` would send the others again, and a newer client CA must wait for its routes.
            lacking = (name for name in secrets if not self._ledger.wants(XdsType.SECRET, name))
            preload = replace(preload, needs=tuple((XdsType.SECRET, name) for name in lacking))
            await self._load(XdsType.CLUSTER, {preload.name: preload}, even_empty=False)

    async def _send_listeners(self, listeners: Update, chains: Update, even_empty: bool) -> None:
        if not (listeners or chains or even_empty):
            return
        if self._replaces_listeners(listeners):
            await self._warm_chains(chains)
        await self._send_chains(present(chains), chains)
        # Internal listeners went first, and may have newer versions.
        if self._ledger.held[XdsType.LISTENER]:
            current = self._current(XdsType.LISTENER, listeners)
            newer = {name for name, now in current.items() if now and now.is_internal}
            listeners = {name: new for name, new in listeners.items() if name not in newer}
        await self._send(XdsType.LISTENER, listeners, even_empty)
        # Envoy drains a chain only on an explicit removal.
        await self._send_in_batches(XdsType.CHAIN, chains)
        await self._send(XdsType.CLUSTER, {sds_preload.NAME: None})

    async def _warm_chains(self, chains: Update) -> None:
        """Loads new filter chains in a warm-up listener, and returns once the proxy has ACKed them.

        Envoy's workers get a listener a moment before the FCDS chains that it names. In between
        they would close connections for a new hostname, which a wildcard may have been serving.
        """
        held = self._ledger.held[XdsType.CHAIN]
        if lacking := {name: chain for name, chain in present(chains).items() if name not in held}:
            warmup = self._warmup_listener(lacking)
            await self._load(XdsType.LISTENER, {warmup.name: warmup}, even_empty=False)
            await self._until_answered(await self._send_chains(lacking, chains), SUBSCRIBE_SECONDS)

    async def _send_chains(self, chains: Update, of_round: Update) -> str | None:
        """Sends some of a round's chains, and returns the last nonce."""
        missing, nonce = self._ledger.missing(XdsType.CHAIN, chains), None
        is_paced = self.has_synced and len(missing) > CHAINS_AT_ONCE
        for batch in batches(missing, BATCH_BYTES, CHAINS_AT_ONCE if is_paced else None):
            nonce = await self._send(XdsType.CHAIN, batch) or nonce
            is_paced = is_paced and await self._until_answered(nonce, WARMING_SECONDS)
            if is_paced and self._have_only_routes_changed(of_round):
                await self._send_round(only_routes=True)
        return nonce

    def _have_only_routes_changed(self, chains: Update) -> bool:
        """Routes that went ahead of their own chain or client CA would answer 421 meanwhile."""
        dirty = self._dirty
        return (
            any(names for kind, names in dirty.items() if kind is not XdsType.CHAIN)
            and not any(opens_port(XdsType.LISTENER, name) for name in dirty[XdsType.LISTENER])
            and not any(name.startswith(CLIENT_CAS_PREFIX) for name in dirty[XdsType.SECRET])
            and self._current(XdsType.CHAIN, dirty[XdsType.CHAIN]).items() <= chains.items()
        )

    async def _until_answered(self, nonce: str | None, seconds: float) -> bool:
        await self._until(lambda: nonce not in self._ledger.unanswered, seconds)
        return nonce not in self._ledger.unanswered

    def _current(self, kind: XdsType, names: Iterable[str]) -> Update:
        return {name: self._store.resources[kind].get(name) for name in names}

    async def _load(self, kind: XdsType, update: Update, even_empty: bool) -> None:
        """Sends resources, and returns once the proxy has asked for all that they need.

        Waiting for the ACK would not do: one warming cluster holds back that of every other.
        """
        if not (update or even_empty):
            return
        update = self._ledger.missing(kind, update)
        needs = needs_of(update)
        asked_before = {need for need in needs if self._ledger.wants(*need)}
        # Waiting for a busy proxy merges the changes that come meanwhile.
        is_idle = self.has_synced and not self._ledger.unanswered
        nonce = await self._send(kind, update, even_empty)
        # A replaced cluster warms until it gets its endpoints again, but Envoy does not ask twice:
        # https://github.com/envoyproxy/envoy/issues/13009.
        for need_kind, name in asked_before:
            self._ledger.forget(need_kind, [name])
        # Routes must not overtake the proxy's refusal of a patch.
        if is_idle and not any(new and new.is_patched for new in update.values()):
            self._ledger.expect(need for need in needs if need[0] is XdsType.ENDPOINTS)
        for need_kind in _UNORDERED_TYPES:
            await self._send_current(need_kind, [name for of, name in needs if of is need_kind])

        needing = [(name, need) for name, new in update.items() if new for need in new.needs]

        def is_loaded() -> bool:
            while needing and (
                self._ledger.wants(*needing[-1][1]) or self.has_refused(kind, needing[-1][0])
            ):
                needing.pop()
            return not needing or nonce == self._refused_nonce

        # Start the timeout only once the proxy sends something, since it may just be slow.
        if not is_loaded() and nonce in self._ledger.unanswered:
            self._got_request.clear()
            await self._got_request.wait()
        await self._until(is_loaded, SUBSCRIBE_SECONDS)
        if any(resource and resource.warms_slowly for resource in update.values()):
            seconds = _FIRST_WARMING_SECONDS if self._is_starting else WARMING_SECONDS
            await self._until_answered(nonce, seconds)

    async def _until(self, condition: Callable[[], bool], seconds: float) -> None:
        if condition():
            return
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    self._got_request.clear()
                    await self._got_request.wait()

    async def _send_current(self, kind: XdsType, names: Collection[str]) -> None:
        if not names:
            return
        update = self._current(kind, names)
        if kind is XdsType.ENDPOINTS:
            # A new cluster warms until it gets endpoints, even none. A removed cluster keeps its
            # endpoints, because a reconnecting proxy uses it until its routes have moved.
            held = self._ledger.held[kind]
            update = {
                name: found or endpoints(name, ())
                for name, found in update.items()
                if found or name not in held
            }
        await self._send(kind, update)

    async def _send_in_batches(self, kind: XdsType, update: Update) -> str | None:
        """Sends an update as several responses, and returns the last nonce.

        Envoy parses a whole response before it applies any of it, and keeps that memory.

        Not for the wildcard types, since a starting Envoy takes their first response as complete.
        """
        nonce = None
        for batch in batches(update, BATCH_BYTES):
            nonce = await self._send(kind, batch) or nonce
        return nonce

    async def _send(self, kind: XdsType, update: Update, even_empty: bool = False) -> str | None:
        """Returns the nonce of the last response, if there was anything to send."""
        if not (update or even_empty):
            return None
        together = dict(self._ledger.missing(kind, update))
        # Secrets go one by one: a bad one fails its whole response, yet is ACKed when resent.
        alone = [
            name for name in together if kind is XdsType.SECRET or (kind, name) in self._send_alone
        ]
        self._send_alone.difference_update((kind, name) for name in alone)
        parts: list[dict[str, XdsResource | None]] = [{name: together.pop(name)} for name in alone]
        if together or even_empty:
            parts.append(together)
        responses = [self._ledger.respond(kind, part) for part in parts]
        if not responses:
            return None
        async with self._writing:
            for response in responses:
                await self._write(response)
        return responses[-1].nonce
