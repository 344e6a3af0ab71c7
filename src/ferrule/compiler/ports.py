"""A listener and its secrets for each port."""

from collections.abc import Iterator

from ferrule.compiler.output import serve
from ferrule.envoy import listeners, streams, tls
from ferrule.incremental import Entry, World, for_each
from ferrule.model.hops import Hop
from ferrule.model.ports import Entrance, StreamRoute
from ferrule.translate.endpoints import addresses_of
from ferrule.translate.inputs import settings_of
from ferrule.translate.proxies import ports


@for_each(ports)
def _compile_port(world: World, entrance: Entrance) -> Iterator[Entry]:
    (port,) = ports.get(world, entrance)
    log_format = settings_of(world).log_format
    made = [listeners.listener(port, address, log_format) for address in port.addresses]
    for listener in port.listeners:
        if listener.termination:
            made += tls.server_secrets(listener.termination)
        route = listener.serves
        if entrance.udp and isinstance(route, StreamRoute) and streams.is_divided(route):
            addresses = (
                (each, addresses_of(world, each.hop.server) if isinstance(each.hop, Hop) else ())
                for each in route.backends
            )
            made += streams.divided_cluster(route, addresses)
    for resource in made:
        yield serve(entrance.gateway, resource)
