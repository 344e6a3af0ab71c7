"""Resolves listener conflicts over a protocol or a hostname. The Gateway wins, then the oldest."""

from collections.abc import Collection, Iterator
from typing import TypeVar

from ferrule.core.ref import Ref
from ferrule.incremental import Entry, Index, World, derived, for_each
from ferrule.model.hostnames import ANY_HOST
from ferrule.model.ports import GatewayPort
from ferrule.resources.base import Age
from ferrule.resources.gateway import Gateway
from ferrule.resources.listener_set import ListenerSet
from ferrule.translate.base.inputs import table
from ferrule.translate.base.placement import ListenerId
from ferrule.translate.listeners.gateways import as_attachable, find_parent
from ferrule.translate.listeners.host_owners import hosts_exist, tls_claims, winning_tls_claim
from ferrule.translate.listeners.ingress_ports import IngressPorts, ingress_ports_of

T = TypeVar("T")
_Rank = tuple[int, Age]
_GATEWAY, _INGRESS_PORTS, _TENANT = range(3)

# Protocols of one family can share a port.
FAMILIES = {"HTTP": "HTTP", "HTTPS": "TLS", "TLS": "TLS", "TCP": "TCP", "UDP": "UDP"}

_families: Index[GatewayPort, str] = Index("families")
_family_claims: Index[GatewayPort, tuple[_Rank, str]] = Index("family_claims")
# By port, protocol family and hostname.
_hostnames: Index[tuple[GatewayPort, str, str], tuple[_Rank, ListenerId]] = Index("hostname_claims")


def _claim_family(gateway_port: GatewayPort, rank: _Rank, family: str) -> Iterator[Entry]:
    yield _families.entry(gateway_port, family)
    yield _family_claims.entry(gateway_port, (rank, family))


@for_each(table(Gateway), table(ListenerSet), writes=[_families, _family_claims, _hostnames])
def _claim(world: World, ref: Ref) -> Iterator[Entry]:
    parent = find_parent(world, ref)
    if parent is None or not parent.allowed:
        return
    rank = (_GATEWAY if ref.kind == "Gateway" else _TENANT, parent.resource.age)
    for listener in parent.resource.spec.listeners:
        if family := FAMILIES.get(listener.protocol):
            id = as_attachable(parent, listener).id
            yield from _claim_family(id.gateway_port, rank, family)
            yield _hostnames.entry((id.gateway_port, family, id.hostname), (rank, id))


@for_each(hosts_exist, writes=[_families, _family_claims, _hostnames])
def _claim_ingress_ports(world: World, _: None) -> Iterator[Entry]:
    if isinstance(ingress_ports := ingress_ports_of(world), IngressPorts):
        rank = (_INGRESS_PORTS, (0.0, ""))
        yield from _claim_family(ingress_ports.http, rank, "HTTP")
        yield from _claim_family(ingress_ports.https, rank, "TLS")
        plain = ingress_ports.plain_listener
        yield _hostnames.entry((ingress_ports.http, "HTTP", ANY_HOST), (rank, plain))


@for_each(tls_claims, writes=[_hostnames])
def _claim_secure_host(world: World, hostname: str) -> Iterator[Entry]:
    ingress_ports, oldest = ingress_ports_of(world), winning_tls_claim(world, hostname)
    if isinstance(ingress_ports, IngressPorts) and oldest:
        claim = ((_TENANT, oldest.age), ingress_ports.secure_listener(hostname))
        yield _hostnames.entry((ingress_ports.https, "TLS", hostname), claim)


def _winner(claims: Collection[tuple[_Rank, T]]) -> T | None:
    """Returns `None` if the highest-ranked object makes conflicting claims."""
    best = min((rank for rank, _ in claims), default=None)
    first = [value for rank, value in claims if rank == best]
    return first[0] if len(first) == 1 else None


@derived
def family_of(world: World, gateway_port: GatewayPort) -> str | None:
    """Which family of protocols wins the port. Claims are ranked only if they disagree."""
    if len(families := _families.get(world, gateway_port)) == 1:
        return next(iter(families))
    return _winner(_family_claims.get(world, gateway_port))


def conflict_of(world: World, id: ListenerId, protocol: str) -> tuple[str, str] | None:
    """Returns a reason and a message that does not name the winner, who may be another tenant."""
    family, port = FAMILIES[protocol], id.gateway_port.port
    if family_of(world, id.gateway_port) != family:
        message = f"Port {port} is also claimed for a protocol other than {protocol}."
        return "ProtocolConflict", message
    if _winner(_hostnames.get(world, (id.gateway_port, family, id.hostname))) != id:
        return "HostnameConflict", f"Another listener claims {id.hostname} on port {port}."
    return None


def keeps_hostname(world: World, id: ListenerId, protocol: str) -> bool:
    """Whether the listener reserves its hostname, even in a conflict, so no wildcard serves it."""
    family = FAMILIES[protocol]
    claims = _hostnames.get(world, (id.gateway_port, family, id.hostname))
    first = min(claims, key=lambda claim: (claim[0], claim[1].name), default=None)
    return family_of(world, id.gateway_port) == family and first is not None and first[1] == id
