"""A listener and its secrets for each port, and the clusters that listeners name."""

from collections.abc import Iterator

from ferrule.compiler.output import serve
from ferrule.envoy import listeners, streams, telemetry, tls
from ferrule.envoy.resource import Resource
from ferrule.incremental import Entry, World, derived, for_each
from ferrule.model.edge import Edge
from ferrule.model.hops import Hop
from ferrule.model.ports import Entrance, Listener, Socket, StreamRoute
from ferrule.ref import Ref
from ferrule.translate.edges import edge_of
from ferrule.translate.endpoints import addresses_of
from ferrule.translate.proxies import gateways, ports


@derived
def _chain(_: World, key: tuple[Socket, Listener, Edge]) -> tuple[bytes, list[Resource]]:
    """With its secrets. A port may have thousands, and a change is to one of them."""
    termination = key[1].termination
    return listeners.encode_chain(*key), tls.server_secrets(termination) if termination else []


@for_each(ports)
def _compile_port(world: World, entrance: Entrance) -> Iterator[Entry]:
    (port,) = ports.get(world, entrance)
    chains = [_chain(world, (port.socket, each, port.edge)) for each in listeners.chains_of(port)]
    encoded = [chain for chain, _ in chains]
    made = [listeners.listener(port, address, encoded) for address in port.addresses]
    made += (secret for _, secrets in chains for secret in secrets)
    route = port.listeners[0].serves
    if entrance.udp and isinstance(route, StreamRoute) and streams.is_divided(route):
        addresses = (
            (each, addresses_of(world, each.hop.server) if isinstance(each.hop, Hop) else ())
            for each in route.backends
        )
        made += streams.divided_cluster(route, addresses)
    for resource in made:
        yield serve(entrance.gateway, resource)


@for_each(gateways)
def _compile_collectors(world: World, gateway: Ref) -> Iterator[Entry]:
    for hop in edge_of(world, gateway).edge.hops:
        for resource in telemetry.collector_resources(hop, addresses_of(world, hop.server)):
            yield serve(gateway, resource)
