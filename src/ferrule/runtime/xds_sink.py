"""The sink that configures the proxies, and feeds their ACKs and NACKs back into the world."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from msgspec.structs import replace

from ferrule import xds_cache
from ferrule.admin import Live, Metrics
from ferrule.core.ref import Ref
from ferrule.discovery import Discovery
from ferrule.envoy.listeners import port_of
from ferrule.envoy.resource import opens_port
from ferrule.incremental import Pipeline, World
from ferrule.inspect import counts
from ferrule.passwords import Verifier
from ferrule.runtime.patch_blame import PatchBlame
from ferrule.runtime.reconciler import Reconciler
from ferrule.runtime.store import Commit
from ferrule.translate.base.inputs import ProxyState, nacks, proxy_states
from ferrule.translate.listeners.host_owners import host_owners, served_owners
from ferrule.xds.ledger import UNSUPPORTED_PROXY, AckState
from ferrule.xds.server import XdsServer, XdsTransport
from ferrule.xds_cache import passwords

# This sink needs Envoy's resources, the verifier's files, and counts for the page and the metrics.
SERVING = Pipeline(xds_cache.PIPELINE, passwords, counts)

_CANNOT_BIND = re.compile(r"cannot bind '.*:(\d+)': (.+)")


class XdsSink:
    def __init__(
        self, world: World, metrics: Metrics, relay: Callable[[Ref, AckState], None] | None = None
    ) -> None:
        """If there is a `relay`, it gets the proxies' ACK states in place of `take_ack_state`."""
        self.server = XdsServer(
            relay or self.take_ack_state, metrics.count_nack, metrics.propagation_seconds.observe
        )
        self._world = world
        self._has_input = asyncio.Event()
        self.discovery = Discovery(world, self._has_input.set)
        self._verifier = Verifier()
        self._has_started = False
        self._blame: PatchBlame | None = None  # once it runs
        self._ack_states: dict[Ref, AckState] = {}  # not yet in the world
        self._nacks: dict[Ref, dict[Ref, str]] = {}  # by Gateway, then by the object at fault

    def publish(self, commit: Commit) -> None:
        if self._blame:
            self._blame.before_publishing(self._is_in_sync)
        self._verifier.publish(commit.changes[passwords.password_files])
        self.server.publish(commit.changes[xds_cache.resources])
        self.discovery.take(commit.changes)
        for hostname, namespace in commit.changes[host_owners].items():
            self._world.put(served_owners, hostname, namespace)

    def _is_in_sync(self, gateway: Ref) -> bool:
        return any(of == gateway and in_sync for of, _, in_sync, _ in self.server.proxies())

    @asynccontextmanager
    async def serving(self, transport: XdsTransport) -> AsyncIterator[None]:
        """Serves xDS and the password verifier, on one address."""
        async with (
            self._verifier.service(transport) as verifier,
            self.server.serving(transport, verifier),
        ):
            yield

    async def run(self, reconciler: Reconciler) -> None:
        """Wakes the reconciler for each ACK state, and each answer of an OIDC provider."""
        blame = self._blame = PatchBlame(self._world, reconciler.store.last_accepted.patches)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.discovery.run())
            while await self._has_input.wait():
                async with reconciler.commit_lock:  # tracing a NACK reads derived values
                    self._has_input.clear()
                    while self._ack_states:
                        self._apply_ack_state(*self._ack_states.popitem(), blame)
                    reconciler.wake()

    async def first_build(self, reconciler: Reconciler) -> None:
        """Await this before serving xDS, or a proxy would drop routes."""
        reconciler.between_turns = self.discovery.start_before_commit
        await reconciler.catch_up()
        reconciler.between_turns = None
        await self.discovery.started()
        await reconciler.catch_up()
        self._has_started = True

    def live(self, reconciler: Reconciler) -> Live:
        """What the admin page shows."""
        lock = reconciler.commit_lock
        return Live(self._world, self.server.proxies, lambda: self._has_started, commit_lock=lock)

    def take_ack_state(self, gateway: Ref, state: AckState) -> None:
        self._ack_states[gateway] = state
        self._has_input.set()

    def _apply_ack_state(self, gateway: Ref, state: AckState, blame: PatchBlame) -> None:
        errors = {key: error for key, error in state.refusals if not _CANNOT_BIND.search(error)}
        of_patches = blame.take(gateway, state, errors)
        ports, others, by_object = [], [], dict[Ref, str]()
        for (kind, name), error in state.refusals:
            if (kind, name) == UNSUPPORTED_PROXY:
                others.append(error)
            elif opens_port(kind, name) and (bound := _CANNOT_BIND.search(error)):
                ports.append((port_of(name), f"Envoy cannot open port {bound[1]}: {bound[2]}."))
            elif (kind, name) not in of_patches:
                others.append(f"Envoy refused {kind.name.lower()} {name}: {error.strip()}.")
                culprits = xds_cache.blame(self._world, gateway, kind, name)
                by_object |= dict.fromkeys(culprits, others[-1])
        self._set_nacks(gateway, by_object)
        update_proxy_state(
            self._world,
            gateway,
            open_ports=frozenset(map(port_of, state.listeners)),
            refused_ports=tuple(ports),
            other_rejections=tuple(others),
        )

    def _set_nacks(self, gateway: Ref, by_object: dict[Ref, str]) -> None:
        before = self._nacks.pop(gateway, {})
        if by_object:
            self._nacks[gateway] = by_object
        for ref in before | by_object:
            messages = (found[ref] for found in self._nacks.values() if ref in found)
            self._world.put(nacks, ref, min(messages, default=None))


def update_proxy_state(world: World, gateway: Ref, **fields: object) -> None:
    state = replace(proxy_states.get(world, gateway) or ProxyState(), **fields)
    world.put(proxy_states, gateway, None if state == ProxyState() else state)
