"""Assembles each proxy's ports and hosts from listeners and placed routes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import attrgetter

from msgspec.structs import replace

from ferrule.incremental import Entry, Index, Output, World, for_each
from ferrule.model.actions import Closed, Redirect
from ferrule.model.hops import Refused
from ferrule.model.hostnames import covering
from ferrule.model.ports import (
    ORDINARY,
    Admission,
    Entrance,
    Host,
    Listener,
    Port,
    Socket,
    StreamRoute,
)
from ferrule.model.routes import Route
from ferrule.ref import Ref
from ferrule.resources.gateway import Gateway
from ferrule.translate.client_certificates import admission_of, fallback_on, with_every_check
from ferrule.translate.edges import edge_of
from ferrule.translate.gateway_api.conflicts import family_of
from ferrule.translate.hosting.claims import is_challenge
from ferrule.translate.hosting.holders import tls_holder
from ferrule.translate.inputs import port_offset_of, settings_of, table
from ferrule.translate.listeners import entrances, gateways, listener_hostnames, listeners_on
from ferrule.translate.policies.certificates import NO_PLAINTEXT
from ferrule.translate.routing import routes_at, streams_on
from ferrule.translate.translation import ListenerId

__all__ = ["bound_addresses", "gateways", "host_at", "ports", "ports_of", "withheld_hostnames"]


def bound_addresses(world: World, gateway: Ref) -> tuple[str, ...]:
    """In a cluster, a Gateway's addresses are its Service's, and the proxy binds none of them."""
    settings = settings_of(world)
    found = None if settings.in_cluster else table(Gateway).get(world, gateway)
    stated = (each.value or settings.bind for each in (found.spec.addresses if found else ()))
    return tuple(dict.fromkeys(stated)) or (settings.bind,)


def _owner_of(world: World, entrance: Entrance, name: str) -> tuple[ListenerId, list[str]] | None:
    """The most specific listener over a name, and the patterns under which its routes count."""
    patterns = []
    for pattern in covering(name):
        patterns.append(pattern)
        for owner in listener_hostnames.get(world, (entrance, pattern)):
            return owner, patterns
    return None


ports: Output[Entrance, Port] = Output()
# By entrance and listener's hostname, for those that are not ordinary.
_admissions: Index[tuple[Entrance, str], Admission] = Index()
# One read of this spares the hosts of most gateways all reads of `_admissions`.
_has_admissions: Index[Ref, bool] = Index()
# By plaintext entrance: hostnames that need a host of their own there, only to be closed.
withheld_hostnames: Index[tuple[Entrance, str], bool] = Index()


@for_each(listeners_on)
def _open_port(world: World, entrance: Entrance) -> Iterator[Entry]:
    by_id = {
        id: with_every_check(world, id, each) if each and each.termination else each
        for id, each in listeners_on.get(world, entrance)
    }
    if not any(by_id.values()):
        return
    listeners = {id.hostname: each or Listener(id.hostname, None) for id, each in by_id.items()}
    streams: defaultdict[tuple[ListenerId, str], list[StreamRoute]] = defaultdict(list)
    for id, hostname, route in streams_on.get(world, entrance):
        streams[id, hostname].append(route)
    for name in {hostname for _, hostname in streams}:
        owner, patterns = _owner_of(world, entrance, name) or (None, [])
        rivals = (streams[owner, each] for each in patterns if owner and (owner, each) in streams)
        if owner and (listener := by_id[owner]) and (routes := next(rivals, None)):
            oldest = min(routes, key=attrgetter("precedence"))
            is_broken = isinstance(admission_of(listener, None).client_check, Refused)
            listeners[name] = replace(listener, hostname=name, serves=None if is_broken else oldest)

    secure = family_of(world, entrance) == "TLS"
    socket = Socket(entrance.port, port_offset_of(world, entrance.gateway), secure, entrance.udp)
    in_order = tuple(listeners[name] for name in sorted(listeners))
    gateway = entrance.gateway
    port = Port(socket, bound_addresses(world, gateway), in_order, edge_of(world, gateway).edge)
    if secure and port.serves_http:
        port = replace(port, fallback=fallback_on(world, entrance))
        for each in in_order:
            if (admission := admission_of(each, port.fallback)) != ORDINARY:
                yield _admissions.entry((entrance, each.hostname), admission)
                yield _has_admissions.entry(gateway, True)
    yield ports.entry(entrance, port)


@for_each(_admissions)
def _withhold_from_plaintext(world: World, key: tuple[Entrance, str]) -> Iterator[Entry]:
    (admission,) = _admissions.get(world, key)
    for entrance in entrances.get(world, key[0].gateway) if admission.client_check else ():
        if family_of(world, entrance) == "HTTP":
            yield withheld_hostnames.entry((entrance, key[1]), True)


def ports_of(world: World, gateway: Ref) -> list[Port]:
    in_order = sorted(entrances.get(world, gateway), key=attrgetter("port", "udp"))
    return [port for entrance in in_order for port in ports.get(world, entrance)]


def _admission_at(world: World, entrance: Entrance, name: str) -> Admission:
    found = _owner_of(world, entrance, name)
    admissions = _admissions.get(world, (entrance, found[0].hostname)) if found else ()
    return next(iter(admissions), ORDINARY)


def _needing_certificates(world: World, plain: Entrance, host: Host) -> Iterator[Route]:
    for entrance in entrances.get(world, plain.gateway):
        found = _owner_of(world, entrance, host.name)
        if not (found and _admission_at(world, entrance, host.name).client_check):
            continue
        holder = None if found[0].name else tls_holder(world, found[0].hostname)
        for route in host.routes:
            tenant = (route.origin, *route.within)[-1].namespace
            if not holder or holder.binds(host.name, tenant):
                yield route
        if holder and (owner := _owner_of(world, plain, host.name)):
            yield from routes_at.get(world, (owner[0], holder.hostname))


def _admitting(world: World, entrance: Entrance, host: Host) -> Host:
    """A host that asks for certificates on one port is closed to plaintext on all."""
    admission = _admission_at(world, entrance, host.name)
    routes: Iterable[Route] = host.routes
    if isinstance(admission.client_check, Refused):
        closed = Closed(admission.client_check.reason)
        routes = (replace(each, action=closed) for each in routes)
    elif family_of(world, entrance) == "HTTP":
        withheld = set(_needing_certificates(world, entrance, host))
        routes = (
            replace(each, action=NO_PLAINTEXT)
            if each in withheld and not (isinstance(each.action, Redirect) or is_challenge(each))
            else each
            for each in routes
        )
    return replace(host, routes=tuple(routes), admission=admission)


def host_at(world: World, entrance: Entrance, name: str) -> Host | None:
    """The most specific listener serves a host, with its routes for any name that covers it."""
    found = _owner_of(world, entrance, name)
    if found is None:
        return None
    owner, patterns = found
    routes = (
        route
        for pattern in patterns
        for route in sorted(routes_at.get(world, (owner, pattern)), key=attrgetter("precedence"))
    )
    host = Host(name, owner.hostname, tuple(routes))
    return (
        _admitting(world, entrance, host) if _has_admissions.get(world, entrance.gateway) else host
    )
