"""`ferrule serve`: every replica translates and serves xDS, and the leader also writes."""

import asyncio
import socket
import time
from collections.abc import Sequence

from ferrule.admin import Metrics, admin_server
from ferrule.admin.replica_state import ReplicaState, replica_state
from ferrule.core.ref import Ref
from ferrule.kube.accepted_record import AcceptedRecord
from ferrule.kube.ack_states import AckRelay
from ferrule.kube.addresses import AddressReport
from ferrule.kube.api import Api, Json
from ferrule.kube.authority import StoredAuthority
from ferrule.kube.discovery_record import DiscoveryRecord
from ferrule.kube.events import EventWriter
from ferrule.kube.host_owners import HostOwnerWriter
from ferrule.kube.lease import Lease
from ferrule.kube.logs import log
from ferrule.kube.options import Options
from ferrule.kube.provisioner import Provisioner
from ferrule.kube.selector_services import SelectorServices
from ferrule.kube.source import ClusterSource
from ferrule.kube.status import StatusWriter
from ferrule.kube.work import first_of, together
from ferrule.kube.xds_auth import MtlsTransport
from ferrule.model.hops import Address
from ferrule.resources.base import Resource
from ferrule.runtime.process import manage_heap, on_stop_signal
from ferrule.runtime.reconciler import Reconciler
from ferrule.runtime.store import Commit, ObjectStore
from ferrule.runtime.xds_sink import SERVING, XdsSink, update_proxy_state
from ferrule.translate.assembly.deployments import ProxyDeployment, deployments
from ferrule.translate.base.inputs import find_gateway
from ferrule.translate.base.placement import reports
from ferrule.translate.listeners.gateway_classes import find_class, is_ours
from ferrule.translate.listeners.host_owners import host_owners
from ferrule.translate.status.addresses import cluster_ips
from ferrule.xds.ledger import UNSUPPORTED_PROXY, AckState
from ferrule.xds.provisional import KEEP_SECONDS


class Replica:
    def __init__(self, api: Api, options: Options) -> None:
        store = ObjectStore(options.settings, SERVING)
        self._world = store.world
        self._metrics = Metrics()
        self._source = ClusterSource(api, store, options.watched_namespaces, self._see)
        self._xds = XdsSink(store.world, self._metrics, relay=self._relay_ack_state)
        self._reconciler = Reconciler(self._source, [self._xds, self], self._metrics)
        self._api = api
        self._options = options
        self.deployments: dict[Ref, ProxyDeployment] = {}
        self._terminating: set[Ref] = set()
        self._is_ready = False
        self._ready_since = 0.0
        self._provisioner: Provisioner | None = None
        self._status = StatusWriter(api, options.settings.controller_name)
        self._events = EventWriter(api, options.settings.controller_name)
        self._host_owners = HostOwnerWriter(api, options.settings.ingress.gateway)
        self._selector_services = SelectorServices(api)
        self._discovery_record = DiscoveryRecord(
            api, options.namespace, f"{options.name}-oidc", self._xds.discovery
        )
        self._accepted = AcceptedRecord(api, options.namespace, options.name, self._restore)
        store.on_accepted = self._accepted.take
        self._authority = StoredAuthority(api, options.namespace, f"{options.name}-ca")
        self._authority.on_change = lambda: self._review(*self.deployments)
        listening = Address(*options.xds_address)
        self._transport = MtlsTransport(listening.authority, self._authority, self.deployments)
        self._acks = AckRelay(self._transport, self._xds.take_ack_state)
        # The other replicas read the leader's address from the Lease.
        address = Address(options.pod_ip, listening.port).authority
        self._identity = f"{socket.gethostname()}@{address}"
        self._lease = Lease(api, options.namespace, options.name, self._identity)

    async def run(self) -> None:
        stopping = asyncio.Event()
        on_stop_signal(stopping.set)
        host, port = self._options.admin_address
        reconciler, live = self._reconciler, self._xds.live(self._reconciler)
        async with admin_server(host, port, lambda: self._is_ready, self._metrics, live):
            await first_of(
                stopping.wait(),
                manage_heap(),
                self._note_own_state(),
                self._source.watch(reconciler.wake, reconciler.commit_lock),
                self._source.old_controllers.run(),
                self._authority.run(),
                self._accepted.watch.run(),
                self._xds.run(reconciler),
                reconciler.run(),
                self._serve(),
            )
            await self._lease.release()

    async def _serve(self) -> None:
        await self._discovery_record.restore()
        await self._accepted.watch.listed.wait()
        await self._xds.first_build(self._reconciler)
        await self._authority.loaded.wait()
        async with self._xds.serving(self._transport):
            self._is_ready, self._ready_since = True, time.monotonic()
            log.info("Serving xDS.", extra={"gateways": len(self.deployments)})
            await together(
                self._lease.contend(self._lead),
                self._acks.relay(self._other_leader),
                self._discovery_record.catch_up(),
            )

    async def _lead(self) -> None:
        self._provisioner = Provisioner(self._api, self._options, self._authority, self)
        self._metrics.leader.set(1)
        try:
            await together(
                self._provisioner.run(),
                self._host_owners.run(),
                self._selector_services.run(),
                self._discovery_record.run(),
                self._accepted.run(),
                self._write_status(self._provisioner),
            )
        finally:
            self._provisioner = None
            self._metrics.leader.set(0)

    async def _write_status(self, provisioner: Provisioner) -> None:
        await provisioner.has_exposed_all.wait()
        await self._reconciler.catch_up()
        await together(self._status.run(), self._events.run())

    async def _note_own_state(self) -> None:
        while True:
            leader = self._lease.holder.partition("@")[0] if self._other_leader() else None
            self._world.put(replica_state, None, ReplicaState(leader, self._lease.is_out_of_reach))
            await asyncio.sleep(1)

    def _other_leader(self) -> str | None:
        holder = self._lease.holder
        return holder.partition("@")[2] if holder != self._identity else None

    def _restore(self, ref: Ref, accepted: Sequence[Resource]) -> None:
        self._source.store.last_accepted.restore(ref, accepted)
        self._reconciler.wake()

    def _see(self, ref: Ref, raw: Json | None) -> None:
        self._status.see(ref, raw)
        self._events.see(ref, raw)
        self._selector_services.see(ref, raw)
        if ref.kind == "Gateway":
            is_terminating = raw and "deletionTimestamp" in raw["metadata"]
            (self._terminating.add if is_terminating else self._terminating.discard)(ref)

    def publish(self, commit: Commit) -> None:
        changes, refs = commit
        for gateway, deployment in changes[deployments].items():
            if deployment:
                self.deployments[gateway] = deployment
            else:
                self.deployments.pop(gateway, None)
                update_proxy_state(self._world, gateway, open_ports=frozenset())
        self._status.take(changes[reports])
        self._events.take(changes[reports])
        self._source.old_controllers.take(changes[reports])
        self._selector_services.take(changes[reports])
        self._host_owners.take(changes[host_owners])
        self._review(*changes[deployments])
        unserved = (ref for ref in refs if ref not in self.deployments)
        if self._provisioner and any(ref.kind in ("Gateway", "GatewayClass") for ref in unserved):
            self._provisioner.review_leftovers()

    def _review(self, *gateways: Ref) -> None:
        if self._provisioner:
            self._provisioner.review(*gateways)

    def _relay_ack_state(self, gateway: Ref, state: AckState) -> None:
        for (kind, name), error in state.refusals:
            if (kind, name) == UNSUPPORTED_PROXY:
                log.error("A proxy is not supported.", extra={"object": gateway, "error": error})
                continue
            about = {"object": gateway, "resource": f"{kind.name.lower()} {name}", "error": error}
            log.warning("A proxy refused a resource.", extra=about)
        self._acks.take(gateway, state)

    def is_disowned(self, gateway: Ref) -> bool:
        """Whether the Gateway was deleted, or now belongs to another controller."""
        found = find_gateway(self._world, gateway)
        if found is None:
            return True
        gateway_class = find_class(self._world, found.spec.gateway_class_name)
        return gateway_class is not None and not is_ours(self._world, gateway_class)

    def is_terminating(self, gateway: Ref) -> bool:
        return gateway in self._terminating

    def awaits_discovery(self, gateway: Ref) -> bool:
        """Whether new Pods would close routes that the running ones may still keep open."""
        is_early = time.monotonic() - self._ready_since < KEEP_SECONDS
        return is_early and gateway in self._xds.discovery.awaiting

    def report_addresses(self, gateway: Ref, report: AddressReport) -> None:
        state = report._asdict()
        self._world.put(cluster_ips, gateway, state.pop("cluster_ips") or None)
        update_proxy_state(self._world, gateway, **state)
        self._reconciler.wake()
