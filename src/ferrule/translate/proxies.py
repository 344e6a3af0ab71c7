"""Assembles each proxy's ports and hosts from listeners and placed routes."""

from collections.abc import Iterable, Iterator
from operator import attrgetter

from msgspec.structs import replace

from ferrule.incremental import Entry, Index, Output, World, derived, for_each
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
)
from ferrule.model.routes import Route
from ferrule.ref import Ref
from ferrule.translate.client_certificates import admission_of, fallback_on, with_every_check
from ferrule.translate.edges import edge_of
from ferrule.translate.gateway_api.conflicts import family_of
from ferrule.translate.hosting.claims import is_challenge
from ferrule.translate.hosting.holders import tls_holder
from ferrule.translate.inputs import bound_addresses, port_offset_of
from ferrule.translate.listeners import (
    entrances,
    gateways,
    listener_hostnames,
    open_entrances,
    served_listeners,
)
from ferrule.translate.policies import among_siblings
from ferrule.translate.policies.certificates import NO_PLAINTEXT
from ferrule.translate.routing import routes_at, streams_at
from ferrule.translate.translation import ListenerId

__all__ = [
    "gateways",
    "host_at",
    "listeners_at",
    "listeners_on",
    "ports",
    "ports_of",
    "withheld_hostnames",
]


def _owner_of(world: World, entrance: Entrance, name: str) -> tuple[ListenerId, list[str]] | None:
    """The most specific listener over a name, and the patterns under which its routes count."""
    patterns = []
    for pattern in covering(name):
        patterns.append(pattern)
        for owner in listener_hostnames.get(world, (entrance, pattern)):
            return owner, patterns
    return None


_stream_hostnames: Index[tuple[Entrance, str], bool] = Index()


@for_each(streams_at)
def _place_stream_hostname(_: World, key: tuple[ListenerId, str]) -> Iterator[Entry]:
    yield _stream_hostnames.entry((key[0].entrance, key[1]), True)


def _listener_for(world: World, entrance: Entrance, name: str) -> Listener | None:
    """A hostname has one if it is a listener's own, or if a stream route serves it."""
    found = _owner_of(world, entrance, name)
    if found is None:
        return None
    owner, patterns = found
    for stated in served_listeners.get(world, owner):
        listener = with_every_check(world, owner, stated)
        rivals = (streams_at.get(world, (owner, each)) for each in patterns)
        if listener.serves == "http" or not (routes := next(filter(None, rivals), None)):
            return listener if name == owner.hostname else None
        oldest = min(routes, key=attrgetter("precedence"))
        is_broken = isinstance(admission_of(listener, has_fallback=False).client_check, Refused)
        return replace(listener, hostname=name, serves=None if is_broken else oldest)
    return Listener(name, None) if name == owner.hostname else None


# By entrance and hostname.
listeners_at: Index[tuple[Entrance, str], Listener] = Index()
_hostnames_on: Index[Entrance, str] = Index()
_serves_http: Index[Entrance, bool] = Index()


@for_each(listener_hostnames, _stream_hostnames)
def _listen(world: World, key: tuple[Entrance, str]) -> Iterator[Entry]:
    if listener := _listener_for(world, *key):
        yield listeners_at.entry(key, listener)
        yield _hostnames_on.entry(*key)
        if listener.serves == "http":
            yield _serves_http.entry(key[0], True)


def listeners_on(world: World, entrance: Entrance) -> dict[str, Listener]:
    """By hostname. Whatever reads this pays for every change to any of them."""
    names = sorted(_hostnames_on.get(world, entrance))
    return {name: each for name in names for each in listeners_at.get(world, (entrance, name))}


ports: Output[Entrance, Port] = Output()


@for_each(open_entrances)
def _open_port(world: World, entrance: Entrance) -> Iterator[Entry]:
    gateway, secure = entrance.gateway, family_of(world, entrance) == "TLS"
    serves_http = bool(_serves_http.get(world, entrance))
    port = Port(
        Socket(entrance.port, port_offset_of(world, gateway), secure, entrance.udp),
        bound_addresses(world, gateway),
        serves_http,
        edge_of(world, gateway).edge,
        fallback_on(world, entrance) if secure and serves_http else None,
    )
    yield ports.entry(entrance, port)


@derived
def _has_fallback(world: World, entrance: Entrance) -> bool | None:
    """`None` unless the port serves HTTPS. A renewed fallback certificate stops here."""
    https = (it for it in ports.get(world, entrance) if it.socket.secure and it.serves_http)
    return next((each.fallback is not None for each in https), None)


# By entrance and listener's hostname, for those that are not ordinary.
_admissions: Index[tuple[Entrance, str], Admission] = Index()
# One read of this spares the hosts of most gateways all reads of `_admissions`.
_has_admissions: Index[Ref, bool] = Index()
# By plaintext entrance: hostnames that need a host of their own there, only to be closed.
withheld_hostnames: Index[tuple[Entrance, str], bool] = Index()


@for_each(listeners_at)
def _note_admission(world: World, key: tuple[Entrance, str]) -> Iterator[Entry]:
    (listener,), has_fallback = listeners_at.get(world, key), _has_fallback(world, key[0])
    if has_fallback is not None and (admission := admission_of(listener, has_fallback)) != ORDINARY:
        yield _admissions.entry(key, admission)
        yield _has_admissions.entry(key[0].gateway, True)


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


def host_at(world: World, entrance: Entrance, name: str, shadowed: bool = True) -> Host | None:
    """The most specific listener serves a host, with its routes for any name that covers it.

    No request passes a catch-all route. Without `shadowed`, the wider names behind one are not
    even read, so that their routes change at no cost to this host.
    """
    found = _owner_of(world, entrance, name)
    if found is None:
        return None
    owner, patterns = found
    routes: list[Route] = []
    for pattern in patterns:
        routes += sorted(routes_at.get(world, (owner, pattern)), key=attrgetter("precedence"))
        if not shadowed and routes and routes[-1].match.takes_everything:
            break
    host = Host(name, owner.hostname, tuple(routes))
    if _has_admissions.get(world, entrance.gateway):
        host = _admitting(world, entrance, host)
    return among_siblings(world, host)
