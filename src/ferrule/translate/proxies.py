"""Assembles each proxy's ports and hosts from listeners and placed routes."""

from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter

from ferrule.incremental import Entry, Index, Output, World, for_each
from ferrule.model.hostnames import covering
from ferrule.model.ports import Entrance, Host, Port, Socket
from ferrule.ref import Ref
from ferrule.resources.gateway import Gateway
from ferrule.translate.gateway_api.gateways import doors_of, plan_of
from ferrule.translate.inputs import settings_of, table
from ferrule.translate.routing import routes_at

# The gateways that need a proxy.
gateways: Output[Ref, bool] = Output()
ports: Output[Entrance, Port] = Output()
# By entrance and hostname, the name of the listener that owns it.
listener_hostnames: Index[tuple[Entrance, str], str] = Index()


@for_each(table(Gateway))
def _open_ports(world: World, ref: Ref) -> Iterator[Entry]:
    plan = plan_of(world, ref)
    if plan is None or plan.problems:
        return
    yield gateways.entry(ref, True)
    served = defaultdict(list)
    for listener in plan.listeners:
        entrance, hostname, name = listener.door.id
        if listener.owns_hostname:
            yield listener_hostnames.entry((entrance, hostname), name)
        if listener.served:
            served[entrance, listener.secure].append(listener.served)
    for (entrance, secure), listeners in served.items():
        socket = Socket(entrance.port, settings_of(world).port_offset, secure)
        listeners.sort(key=attrgetter("hostname"))
        yield ports.entry(entrance, Port(socket, plan.addresses, tuple(listeners)))


def ports_of(world: World, gateway: Ref) -> list[Port]:
    entrances = sorted(
        {door.id.entrance for door in doors_of(world, gateway)}, key=attrgetter("port")
    )
    return [port for entrance in entrances for port in ports.get(world, entrance)]


def host_at(world: World, entrance: Entrance, name: str) -> Host | None:
    """The most specific listener serves a host, with its routes for any name that covers it."""
    patterns = list(covering(name))
    owners = (each for each in patterns if listener_hostnames.get(world, (entrance, each)))
    owner = next(owners, None)
    if owner is None:
        return None
    routes = (
        route
        for pattern in patterns[: patterns.index(owner) + 1]
        for route in sorted(
            routes_at.get(world, (entrance, owner, pattern)), key=attrgetter("precedence")
        )
    )
    return Host(name, owner, tuple(routes))
