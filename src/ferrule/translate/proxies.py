"""Assembles each proxy's ports and hosts from listeners and placed routes."""

from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter

from msgspec.structs import replace

from ferrule.incremental import Entry, Index, Output, World, for_each
from ferrule.model.hostnames import covering
from ferrule.model.ports import Entrance, Host, Listener, Port, Socket, StreamRoute
from ferrule.ref import Ref
from ferrule.resources.gateway import Gateway
from ferrule.resources.listener_set import ListenerSet
from ferrule.translate.gateway_api.conflicts import family_of
from ferrule.translate.gateway_api.listeners import plan_of
from ferrule.translate.inputs import settings_of, table
from ferrule.translate.routing import routes_at, streams_on
from ferrule.translate.translation import ListenerId

# The gateways that need a proxy.
gateways: Output[Ref, bool] = Output()
entrances: Index[Ref, Entrance] = Index()
# By entrance and hostname: the listener that owns it, and whether others lie under it.
listener_hostnames: Index[tuple[Entrance, str], ListenerId] = Index()
narrower_hostnames: Index[tuple[Entrance, str], bool] = Index()
# A listener that is served, or `None` for one that only keeps its hostname from others.
_listeners_on: Index[Entrance, tuple[ListenerId, Listener | None]] = Index()


@for_each(table(Gateway), table(ListenerSet))
def _place_listeners(world: World, ref: Ref) -> Iterator[Entry]:
    plan = plan_of(world, ref)
    if plan is None or plan.problems:
        return
    yield gateways.entry(plan.gateway, True)
    for each in plan.listeners:
        if not each.owns_hostname:
            continue
        id = each.door.id
        yield listener_hostnames.entry((id.entrance, id.hostname), id)
        for wider in list(covering(id.hostname))[1:]:
            yield narrower_hostnames.entry((id.entrance, wider), True)
        listener = Listener(
            id.hostname, "http" if "HTTP" in each.protocol else None, each.termination
        )
        yield _listeners_on.entry(id.entrance, (id, listener if each.is_served else None))
        if each.is_served:
            yield entrances.entry(plan.gateway, id.entrance)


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


@for_each(_listeners_on)
def _open_port(world: World, entrance: Entrance) -> Iterator[Entry]:
    by_id = dict(iter(_listeners_on.get(world, entrance)))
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
