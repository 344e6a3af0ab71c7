"""Assembles each proxy's ports and hosts from listeners and placed routes."""

from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter

from msgspec.structs import replace

from ferrule.incremental import Entry, Output, World, for_each
from ferrule.model.hostnames import covering
from ferrule.model.ports import Entrance, Host, Listener, Port, Socket, StreamRoute
from ferrule.ref import Ref
from ferrule.resources.gateway import Gateway
from ferrule.translate.gateway_api.conflicts import family_of
from ferrule.translate.inputs import settings_of, table
from ferrule.translate.listeners import entrances, gateways, listener_hostnames, listeners_on
from ferrule.translate.routing import routes_at, streams_on
from ferrule.translate.translation import ListenerId

__all__ = ["bound_addresses", "gateways", "host_at", "ports", "ports_of"]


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


@for_each(listeners_on)
def _open_port(world: World, entrance: Entrance) -> Iterator[Entry]:
    by_id = dict(iter(listeners_on.get(world, entrance)))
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
            listeners[name] = replace(listener, hostname=name, serves=oldest)

    secure = family_of(world, entrance) == "TLS"
    socket = Socket(entrance.port, settings_of(world).port_offset, secure, entrance.udp)
    in_order = tuple(listeners[name] for name in sorted(listeners))
    yield ports.entry(entrance, Port(socket, bound_addresses(world, entrance.gateway), in_order))


def ports_of(world: World, gateway: Ref) -> list[Port]:
    in_order = sorted(entrances.get(world, gateway), key=attrgetter("port", "udp"))
    return [port for entrance in in_order for port in ports.get(world, entrance)]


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
    return Host(name, owner.hostname, tuple(routes))
