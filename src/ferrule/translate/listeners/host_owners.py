"""The namespace that owns each host, who may share the host, and whose claim sets its TLS.

An owner keeps its host for as long as it claims it, and otherwise the oldest claim decides. A
wildcard rule also claims the names that it matches. A rule with no host claims nothing.

An object does not say when a host was added to it, so age alone would let an edit to an old object
evict the owner, and `managedFields` can be forged. Each process therefore remembers the owners that
it has served. In a cluster the leader also records them in ConfigMaps, for replicas and restarts.
"""

import math
import zlib
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import cast

from ferrule.core.ref import Ref
from ferrule.incremental import Entry, Index, Output, Table, World, derived, for_each
from ferrule.model.hostnames import ANY_HOST, covering, intersection, is_wildcard
from ferrule.model.ports import DownstreamTls
from ferrule.resources.contour import HTTPProxy
from ferrule.resources.core import ConfigMap
from ferrule.resources.grpc_route import GRPCRoute
from ferrule.resources.http_route import HTTPRoute
from ferrule.resources.ingress import Ingress
from ferrule.resources.routes import GatewayRoute
from ferrule.resources.stream_routes import TLSRoute
from ferrule.translate.base import grants
from ferrule.translate.base.gateway_config import shares_hosts
from ferrule.translate.base.host_claims import HostClaim, HostTls
from ferrule.translate.base.inputs import find, ingress_gateway, settings_of, table
from ferrule.translate.base.placement import ListenerId
from ferrule.translate.listeners.gateways import admits_namespace, attach, attachable_listeners_of
from ferrule.translate.listeners.httpproxy_hosts import proxy_claims
from ferrule.translate.listeners.ingress_hosts import ingress_claims
from ferrule.translate.listeners.ingress_ports import IngressPorts, ingress_ports_of
from ferrule.translate.upstreams.proxy_options import default_certificate_of


def _route_claims(world: World, ref: Ref) -> Iterator[tuple[HostClaim, ListenerId]]:
    """A Gateway API route's claims on the ports that it shares with Ingresses, by listener.

    Without them, an Ingress could take the host from a namespace that `allowedRoutes` keeps out.
    """
    ingress_ports = ingress_ports_of(world)
    if not isinstance(ingress_ports, IngressPorts):
        return
    route = find(world, ref)
    assert isinstance(route, GatewayRoute)
    for parent in route.spec.parent_refs:
        if parent.kind == "Gateway" and parent.seen_from(ref.namespace) != ingress_ports.gateway:
            continue
        attachment = attach(world, ref, route.hostnames, parent, "")
        for listener, hostnames in attachment.listeners if attachment else ():
            if listener.id.gateway_port in ingress_ports and listener.namespaces.from_ != "All":
                for name in (intersection(listener.id.hostname, own) for own in hostnames):
                    if name and name != ANY_HOST:
                        yield HostClaim(name, ref, route.age), listener.id


def listener_admits(world: World, id: ListenerId, namespace: str) -> bool:
    listeners = attachable_listeners_of(world, id.parent) or ()
    rules = (listener.namespaces for listener in listeners if listener.id == id)
    return any(admits_namespace(world, rule, id.parent.namespace, namespace) for rule in rules)


_RECORDS = 64  # a ConfigMap holds 1 MB at most, and is written whole

# By hostname: the owner in the configuration that this process last published.
served_owners: Table[str, str] = Table("served_owners")


def record_of(gateway: Ref, hostname: str) -> tuple[Ref, str]:
    """The ConfigMap and the key that hold a host's owner. A key cannot contain `*`."""
    number = zlib.crc32(hostname.encode()) % _RECORDS
    name = f"{gateway.name[:200].rstrip('.-')}-host-owners-{number:02}"
    return ConfigMap.named(gateway.namespace, name), hostname.replace("*", "_")


def _incumbent(world: World, hostname: str, claimants: set[str]) -> str | None:
    """The namespace that last owned the host, if it still claims it.

    This reads a ConfigMap, so call it only for a host that several namespaces claim.
    """
    gateway, known = ingress_gateway(world), [served_owners.get(world, hostname)]
    if gateway and settings_of(world).in_cluster:
        ref, key = record_of(gateway, hostname)
        if record := table(ConfigMap).get(world, ref):
            known.insert(0, record.data.get(key))
    return next((namespace for namespace in known if namespace in claimants), None)


hosts_exist: Index[None, bool] = Index("hosts_exist")
# The next three are keyed by hostname, and include the claims that lose.
claims: Index[str, HostClaim] = Index("claims")
tls_claims: Index[str, HostClaim] = Index("tls_claims")
# The namespaces that could own the host. These change far less often than a busy host's claims.
claimants: Index[str, str] = Index("claimants")
# By wildcard: the namespaces whose Gateway API routes claim it, for any number of labels.
_route_wildcards: Index[str, str] = Index("route_wildcards")
_route_listeners: Index[HostClaim, ListenerId] = Index("route_listeners")


@for_each(table(Ingress), table(HTTPProxy), writes=[claimants, claims, hosts_exist, tls_claims])
def _claim_hosts(world: World, ref: Ref) -> Iterator[Entry]:
    found = ingress_claims(world, ref) if ref.kind == "Ingress" else proxy_claims(world, ref)
    if found is None:  # the object is of another class
        return
    yield hosts_exist.entry(None, True)
    for claim in found:
        yield claims.entry(claim.hostname, claim._replace(tls=None))
        if claim.tls:
            yield tls_claims.entry(claim.hostname, claim)
        if claim.can_own:
            yield claimants.entry(claim.hostname, claim.owner.namespace)


@for_each(hosts_exist, writes=[tls_claims])
def _claim_default_certificate(world: World, _: None) -> Iterator[Entry]:
    """The Gateway claims the TLS of every name, ahead of any Ingress that has no host."""
    gateway = ingress_gateway(world)
    if gateway and (certificate := default_certificate_of(world, gateway)):
        tls = HostTls("http", DownstreamTls((certificate,)))
        claim = HostClaim(ANY_HOST, gateway, (-math.inf, ""), tls=tls, can_own=False)
        yield tls_claims.entry(ANY_HOST, claim)


@for_each(
    table(HTTPRoute),
    table(GRPCRoute),
    table(TLSRoute),
    writes=[_route_listeners, _route_wildcards, claimants, claims],
)
def _claim_for_route(world: World, ref: Ref) -> Iterator[Entry]:
    for claim, listener in set(_route_claims(world, ref)):
        yield _route_listeners.entry(claim, listener)
        yield claims.entry(claim.hostname, claim)
        yield claimants.entry(claim.hostname, ref.namespace)
        if is_wildcard(claim.hostname):
            yield _route_wildcards.entry(claim.hostname, ref.namespace)


def _wildcard_over(hostname: str) -> str | None:
    """The one wildcard that covers the name, as an Ingress's or HTTPProxy's star is one label."""
    parent = hostname.partition(".")[2]
    return f"*.{parent}" if parent and not is_wildcard(hostname) else None


def _route_wildcards_over(world: World, hostname: str) -> list[str]:
    return [name for name in covering(hostname)[1:-1] if _route_wildcards.get(world, name)]


def _owning_claims(world: World, hostname: str) -> list[HostClaim]:
    return [claim for claim in claims.get(world, hostname) if claim.can_own]


def _oldest(rivals: Iterable[HostClaim]) -> str:
    return min(rivals, key=attrgetter("rank")).owner.namespace


@derived
def _wildcard_owner(world: World, hostname: str) -> str | None:
    """The owner among the claims on this exact wildcard, ignoring wider ones."""
    namespaces = claimants.get(world, hostname)
    if len(namespaces) < 2:
        return next(iter(namespaces), None)
    return _incumbent(world, hostname, {*namespaces}) or _oldest(_owning_claims(world, hostname))


def _claims_over(world: World, hostname: str) -> Iterator[HostClaim]:
    """The claims on a name itself, and those on wildcards that match it."""
    yield from _owning_claims(world, hostname)
    if wildcard := _wildcard_over(hostname):
        yield from _owning_claims(world, wildcard)
    for wider in _route_wildcards_over(world, hostname):
        yield from (
            claim for claim in claims.get(world, wider) if _route_listeners.get(world, claim)
        )


@derived
def host_owner(world: World, hostname: str) -> str | None:
    """A namespace, or `None` for a host that nobody has claimed."""
    wildcards = _route_wildcards_over(world, hostname)
    wider = {namespace for name in wildcards for namespace in _route_wildcards.get(world, name)}
    if (nearest := _wildcard_over(hostname)) and (owner := _wildcard_owner(world, nearest)):
        wildcards.insert(0, nearest)
        wider.add(owner)
    namespaces = {*wider, *claimants.get(world, hostname)}
    if len(namespaces) < 2:
        return next(iter(namespaces), None)
    all_claims = _claims_over(world, hostname)
    # Until a name had a claim of its own, the owner of a wildcard over it was serving it.
    return (
        _incumbent(world, hostname, namespaces)
        or next(filter(None, (_incumbent(world, name, wider) for name in wildcards)), None)
        or _oldest(claim for claim in all_claims if claim.owner.namespace in namespaces)
    )


# By claimed hostname.
host_owners: Output[str, str] = Output("host_owners")


@for_each(claimants, writes=[host_owners])
def _publish_owner(world: World, hostname: str) -> Iterator[Entry]:
    yield host_owners.entry(hostname, cast("str", host_owner(world, hostname)))


@derived
def _has_consent(world: World, key: tuple[str, Ref]) -> bool:
    hostname, guest = key
    gateway = ingress_gateway(world)
    if gateway and shares_hosts(world, gateway):
        return True
    owner = host_owner(world, hostname)
    owning = [claim for claim in _claims_over(world, hostname) if claim.owner.namespace == owner]
    if any(not grants.missing_grant(world, guest, claim.owner) for claim in owning):
        return True
    # Where only Gateway API routes have the host, their listeners' `allowedRoutes` is consent too.
    listeners = [_route_listeners.get(world, claim) for claim in owning]
    return all(listeners) and all(
        listener_admits(world, id, guest.namespace) for ids in listeners for id in ids
    )


def may_serve(world: World, hostname: str, ref: Ref) -> bool:
    """Whether an Ingress or a root HTTPProxy may be given any of a host's requests."""
    if hostname == ANY_HOST or host_owner(world, hostname) in (None, ref.namespace):
        return True
    return _has_consent(world, (hostname, ref._replace(name="")))


def is_in_gateway_namespace(world: World, ref: Ref) -> bool:
    gateway = ingress_gateway(world)
    return gateway is not None and gateway.namespace == ref.namespace


def _first_claim(world: World, hostname: str, rivals: Iterable[HostClaim]) -> HostClaim | None:
    """The oldest claim from the namespace that owns the host, or else the oldest of all."""
    owner = host_owner(world, hostname)
    return min(rivals, key=lambda claim: (claim.owner.namespace != owner, claim.rank), default=None)


@derived
def _exclusive_owner(world: World, hostname: str) -> Ref | None:
    """The root HTTPProxy that has the host to itself, if its claim comes first."""
    # Gateway API routes are left out, because they can share a host with anything.
    allowed = (
        claim
        for claim in claims.get(world, hostname)
        if claim.owner.kind in ("Ingress", "HTTPProxy") and may_serve(world, hostname, claim.owner)
    )
    first = _first_claim(world, hostname, allowed)
    return first.owner if first and first.exclusive else None


def is_admitted(world: World, claim: HostClaim) -> bool:
    expected = claim.owner if claim.exclusive else None
    return may_serve(world, claim.hostname, claim.owner) and (
        _exclusive_owner(world, claim.hostname) == expected
    )


@derived
def winning_tls_claim(world: World, hostname: str) -> HostClaim | None:
    """The claim that sets the host's TLS."""
    admitted = (claim for claim in tls_claims.get(world, hostname) if is_admitted(world, claim))
    return _first_claim(world, hostname, admitted)
