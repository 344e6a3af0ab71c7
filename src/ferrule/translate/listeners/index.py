"""Makes a listener of each host's TLS claim, and indexes all listeners by port and hostname."""

from collections.abc import Iterator
from itertools import takewhile
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import Entry, Index, Output, World, derived, for_each
from ferrule.model.hostnames import ANY_HOST, covering, covers
from ferrule.model.ports import DownstreamTls, GatewayPort, Listener
from ferrule.resources.gateway import Gateway
from ferrule.resources.listener_set import ListenerSet
from ferrule.translate.base.host_claims import HostClaim
from ferrule.translate.base.inputs import table
from ferrule.translate.base.placement import ListenerId
from ferrule.translate.listeners.certificate_policies import asks_for_certificates
from ferrule.translate.listeners.conflicts import conflict_of
from ferrule.translate.listeners.gateway_listeners import plan_of
from ferrule.translate.listeners.host_owners import (
    claimants,
    host_owner,
    hosts_exist,
    is_in_gateway_namespace,
    listener_admits,
    may_serve,
    tls_claims,
    winning_tls_claim,
)
from ferrule.translate.listeners.ingress_ports import IngressPorts, ingress_ports_of
from ferrule.translate.listeners.tls_parameters import with_gateway_settings
from ferrule.translate.upstreams.proxy_options import default_certificate_of
from ferrule.translate.upstreams.tls.key_pairs import date_problems


class SecurePlan(NamedTuple):
    id: ListenerId
    claim: HostClaim  # the one that sets the host's TLS
    listener: Listener | None  # `None` refuses the host's connections


@derived
def secure_plan(world: World, hostname: str) -> SecurePlan | None:
    """`None` unless a claim has won the hostname, also against the Gateway API's listeners."""
    ports, winner = ingress_ports_of(world), winning_tls_claim(world, hostname)
    if not isinstance(ports, IngressPorts) or winner is None or winner.tls is None:
        return None
    id = ports.secure_listener(hostname)
    if conflict_of(world, id, "HTTPS"):
        return None
    serves, downstream_tls = winner.tls
    if downstream_tls and winner.tls.lacks_only_certificate:
        default = default_certificate_of(world, ports.gateway)
        if default and not asks_for_certificates(world, id, downstream_tls):
            serves, downstream_tls = "http", replace(downstream_tls, certificates=(default,))
    elif downstream_tls and not (winner.exclusive or winner.is_default):
        downstream_tls = _with_valid_certificate(world, winner, downstream_tls)
    if downstream_tls:
        downstream_tls = with_gateway_settings(world, ports.gateway, downstream_tls)
    listener = Listener(hostname, "http" if serves == "http" else None, downstream_tls)
    return SecurePlan(id, winner, listener if serves else None)


def _with_valid_certificate(world: World, winner: HostClaim, tls: DownstreamTls) -> DownstreamTls:
    """Replaces a certificate outside its dates with one from an Ingress in the same namespace.

    The other settings stay those of the winning claim, so an expiry never drops client validation.
    """
    if _has_valid_certificate(world, tls):
        return tls
    for claim in sorted(tls_claims.get(world, winner.hostname), key=attrgetter("rank")):
        offered = claim.tls.downstream_tls if claim.tls else None
        may_substitute = claim.owner.namespace == winner.owner.namespace and not claim.exclusive
        if may_substitute and offered and _has_valid_certificate(world, offered):
            return replace(tls, certificates=offered.certificates)
    return tls


def _has_valid_certificate(world: World, downstream_tls: DownstreamTls) -> bool:
    secrets = (secret for secret, _ in downstream_tls.certificates)
    return any(not date_problems(world, secret, "", for_server=True) for secret in secrets)


# The gateways that need a proxy.
gateways: Output[Ref, bool] = Output("gateways")
gateway_ports: Index[Ref, GatewayPort] = Index("gateway_ports")
# By port and hostname: the listener that owns it, and whether it covers another listener's.
listener_hostnames: Index[tuple[GatewayPort, str], ListenerId] = Index("listener_hostnames")
narrower_hostnames: Index[tuple[GatewayPort, str], bool] = Index("narrower_hostnames")
# This omits broken listeners, which only reserve their hostnames.
served_listeners: Index[ListenerId, Listener] = Index("served_listeners")
served_ports: Index[GatewayPort, bool] = Index("served_ports")
https_ports: Index[Ref, int] = Index("https_ports")
_WRITES = (
    gateway_ports,
    https_ports,
    listener_hostnames,
    narrower_hostnames,
    served_listeners,
    served_ports,
)


@for_each(table(Gateway), table(ListenerSet), writes=[gateways, *_WRITES])
def _place_listeners(world: World, ref: Ref) -> Iterator[Entry]:
    plan = plan_of(world, ref)
    if plan is None or plan.problems:
        return
    yield gateways.entry(plan.gateway, True)
    for planned in plan.listeners:
        if planned.owns_hostname:
            id, tls = planned.attachable.id, planned.downstream_tls
            serves_http = planned.attachable.serves_http
            listener = Listener(id.hostname, "http" if serves_http else None, tls)
            yield from _entries(id, listener if planned.is_served else None)


@for_each(hosts_exist, writes=[gateways, *_WRITES])
def _place_plain_listener(world: World, _: None) -> Iterator[Entry]:
    if isinstance(ports := ingress_ports_of(world), IngressPorts):
        yield gateways.entry(ports.gateway, True)
        if not conflict_of(world, ports.plain_listener, "HTTP"):
            yield from _entries(ports.plain_listener, Listener(ANY_HOST, "http"))


@for_each(tls_claims, writes=_WRITES)
def _place_secure_listener(world: World, hostname: str) -> Iterator[Entry]:
    if plan := secure_plan(world, hostname):
        yield from _entries(plan.id, plan.listener)


def _entries(id: ListenerId, listener: Listener | None) -> Iterator[Entry]:
    yield listener_hostnames.entry((id.gateway_port, id.hostname), id)
    for wider in covering(id.hostname)[1:]:
        yield narrower_hostnames.entry((id.gateway_port, wider), True)
    if listener:
        yield served_listeners.entry(id, listener)
        yield served_ports.entry(id.gateway_port, True)
        yield gateway_ports.entry(id.gateway_port.gateway, id.gateway_port)
        if listener.serves == "http" and listener.downstream_tls:
            yield https_ports.entry(id.gateway_port.gateway, id.gateway_port.port)


def _listeners_over(world: World, gateway_port: GatewayPort, name: str) -> Iterator[ListenerId]:
    """The listeners whose hostnames cover this name, the most specific first."""
    for pattern in covering(name):
        yield from listener_hostnames.get(world, (gateway_port, pattern))


def _may_terminate(world: World, id: ListenerId, hostname: str) -> bool:
    """Whether the listener admits the host's owner, or has TLS that the owner consents to."""
    if id.name:
        owner = host_owner(world, hostname)
        on_gateway = id.parent == id.gateway_port.gateway
        return on_gateway and owner is not None and listener_admits(world, id, owner)
    claim = winning_tls_claim(world, id.hostname)
    return claim is not None and (
        is_in_gateway_namespace(world, claim.owner) or may_serve(world, hostname, claim.owner)
    )


# By port and hostname: the listener that serves an owned host under another namespace's wildcard
# certificate. The host gets a copy of that listener, or else SNI would select the wildcard.
borrowed_listeners: Index[tuple[GatewayPort, str], ListenerId] = Index("borrowed_listeners")


@for_each(claimants, writes=[borrowed_listeners])
def _bypass_foreign_tls(world: World, hostname: str) -> Iterator[Entry]:
    ports = ingress_ports_of(world)
    if not isinstance(ports, IngressPorts):
        return
    for skipped, id in enumerate(_listeners_over(world, ports.https, hostname)):
        is_trusted = id.hostname == hostname or _may_terminate(world, id, hostname)
        if is_trusted and skipped:
            yield borrowed_listeners.entry((ports.https, hostname), id)
        if is_trusted or id.name:
            return


def chain_over(world: World, gateway_port: GatewayPort, name: str) -> tuple[str, ListenerId] | None:
    """The hostname of the filter chain that this SNI selects, and the listener behind it."""
    id = next(_listeners_over(world, gateway_port, name), None)
    if id is None:
        return None
    if not id.name and id.hostname != ANY_HOST:  # only a wildcard's TLS claim is ever bypassed
        for pattern in takewhile(lambda wider: wider != id.hostname, covering(name)):
            for borrowed in borrowed_listeners.get(world, (gateway_port, pattern)):
                return pattern, borrowed
    return id.hostname, id


def listener_over(world: World, gateway_port: GatewayPort, name: str) -> ListenerId | None:
    """The most specific listener for a hostname, other than another tenant's wildcard."""
    chain = chain_over(world, gateway_port, name)
    return chain[1] if chain else None


def served_hostname(listener: ListenerId, hostname: str) -> str:
    """The narrower of a route's hostname and its listener's."""
    return listener.hostname if covers(hostname, listener.hostname) else hostname
