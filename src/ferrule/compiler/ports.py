"""A listener for each port, a filter chain for each TLS hostname, and the clusters they name."""

from collections.abc import Iterator

from ferrule.compiler.output import serve
from ferrule.envoy import chain_matcher, chains, listeners, streams, telemetry
from ferrule.envoy.resource import Resource
from ferrule.incremental import Entry, Index, World, derived, for_each
from ferrule.model.edge import Edge
from ferrule.model.hops import Hop
from ferrule.model.hostnames import ANY_HOST, is_wildcard
from ferrule.model.ports import FALLBACK, Entrance, Listener, Port, Socket, StreamRoute
from ferrule.ref import Ref
from ferrule.translate.edges import edge_of
from ferrule.translate.endpoints import addresses_of
from ferrule.translate.listeners import gateways
from ferrule.translate.proxies import listeners_at, listeners_on, ports

_exact_matches: Index[Entrance, bytes] = Index()
_wildcards: Index[Entrance, str] = Index()


@derived
def _tls_port(world: World, entrance: Entrance) -> tuple[Socket, Edge] | None:
    """All that a chain needs of its port, so that a renewed fallback certificate reaches none."""
    return next(
        ((it.socket, it.edge) for it in ports.get(world, entrance) if it.socket.secure), None
    )


@for_each(listeners_at)
def _compile_chain(world: World, key: tuple[Entrance, str]) -> Iterator[Entry]:
    entrance, hostname = key
    if port := _tls_port(world, entrance):
        (socket, edge), (listener,) = port, listeners_at.get(world, key)
        yield from (serve(entrance.gateway, it) for it in chains.tls_chain(socket, listener, edge))
        if is_wildcard(hostname):
            yield _wildcards.entry(entrance, hostname)
        else:
            yield _exact_matches.entry(entrance, chain_matcher.exact_match(socket.port, hostname))


@for_each(ports)
def _compile_port(world: World, entrance: Entrance) -> Iterator[Entry]:
    (port,) = ports.get(world, entrance)
    compile_port = _with_tls if port.socket.secure else _without_tls
    return (serve(entrance.gateway, each) for each in compile_port(world, entrance, port))


def _with_tls(world: World, entrance: Entrance, port: Port) -> Iterator[Resource]:
    exact, wildcards = _exact_matches.get(world, entrance), _wildcards.get(world, entrance)
    matcher = chain_matcher.by_sni(entrance.port, exact, wildcards, port.fallback is not None)
    yield from listeners.tls_listeners(port, matcher)
    if port.fallback:
        fallback = Listener(FALLBACK, "http", port.fallback)
        yield from chains.tls_chain(port.socket, fallback, port.edge)


def _without_tls(world: World, entrance: Entrance, port: Port) -> Iterator[Resource]:
    if port.serves_http:
        listener = Listener(ANY_HOST, "http")
    else:
        listener = next(iter(listeners_on(world, entrance).values()))
    yield from listeners.plain_listeners(port, listener)
    route = listener.serves
    if entrance.udp and isinstance(route, StreamRoute) and streams.is_divided(route):
        addresses = (
            (each, addresses_of(world, each.hop.server) if isinstance(each.hop, Hop) else ())
            for each in route.backends
        )
        yield from streams.divided_cluster(route, addresses)


@for_each(gateways)
def _compile_collectors(world: World, gateway: Ref) -> Iterator[Entry]:
    for hop in edge_of(world, gateway).edge.hops:
        for resource in telemetry.collector_resources(hop, addresses_of(world, hop.server)):
            yield serve(gateway, resource)
