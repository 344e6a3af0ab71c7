"""A listener for each port, a filter chain for each TLS hostname, and the clusters they name."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.envoy import chain_matcher, chains, listeners, quic, streams, telemetry
from ferrule.envoy.resource import XdsResource
from ferrule.incremental import Entry, Index, World, derived, for_each
from ferrule.model.certificates import Identity
from ferrule.model.hops import Hop
from ferrule.model.hostnames import ANY_HOST, is_wildcard
from ferrule.model.ports import FALLBACK, GatewayPort, Listener, Port, Socket, StreamRoute
from ferrule.model.proxy_options import ProxyOptions
from ferrule.translate.assembly.ports import listeners_at, listeners_on, ports
from ferrule.translate.listeners.index import gateways
from ferrule.translate.upstreams.proxy_options import proxy_options_of
from ferrule.translate.upstreams.servers import addresses_of
from ferrule.xds_cache.output import resources, serve

_exact_matches: Index[GatewayPort, bytes] = Index("exact_matches")
_wildcards: Index[GatewayPort, str] = Index("wildcards")
_quic_chains: Index[GatewayPort, bytes] = Index("quic_chains")


@derived
def _tls_port(world: World, gateway_port: GatewayPort) -> tuple[Socket, ProxyOptions, int] | None:
    """Only what chains need of a port, so that a new fallback certificate rebuilds no chain."""
    secure = (port for port in ports.get(world, gateway_port) if port.socket.secure)
    return next(((port.socket, port.proxy_options, port.http3_port) for port in secure), None)


@derived
def _tls_chain(_: World, parts: tuple[Socket, Listener, ProxyOptions, int]) -> XdsResource:
    return chains.tls_chain(*parts)


def _without_keys(listener: Listener) -> Listener:
    """Equal before and after a renewal, which then rebuilds no chain."""
    if (tls := listener.downstream_tls) is None:
        return listener
    blanks = tuple((ref, Identity(b"", b"", "", pair.key_type)) for ref, pair in tls.certificates)
    return replace(listener, downstream_tls=replace(tls, certificates=blanks))


@for_each(listeners_at, writes=[_exact_matches, _wildcards, _quic_chains, resources])
def _compile_chain(world: World, key: tuple[GatewayPort, str]) -> Iterator[Entry]:
    gateway_port, hostname = key
    if port := _tls_port(world, gateway_port):
        (socket, proxy_options, http3_port), (listener,) = port, listeners_at.get(world, key)
        tcp_chain = _tls_chain(world, (socket, _without_keys(listener), proxy_options, http3_port))
        for resource in chains.with_secrets(tcp_chain, listener):
            yield serve(gateway_port.gateway, resource)
        if http3_port and listener.suits_http3:
            chain, secrets = quic.chain(socket, listener, proxy_options)
            yield _quic_chains.entry(gateway_port, chain)
            yield from (serve(gateway_port.gateway, secret) for secret in secrets)
        if is_wildcard(hostname):
            yield _wildcards.entry(gateway_port, hostname)
        else:
            match = chain_matcher.exact_match(socket.port, hostname)
            yield _exact_matches.entry(gateway_port, match)


@for_each(ports, writes=[resources])
def _compile_port(world: World, gateway_port: GatewayPort) -> Iterator[Entry]:
    (port,) = ports.get(world, gateway_port)
    compile_port = _with_tls if port.socket.secure else _without_tls
    return map(partial(serve, gateway_port.gateway), compile_port(world, gateway_port, port))


def _with_tls(world: World, gateway_port: GatewayPort, port: Port) -> Iterator[XdsResource]:
    exact, wildcards = _exact_matches.get(world, gateway_port), _wildcards.get(world, gateway_port)
    matcher = chain_matcher.by_sni(
        gateway_port.port,
        exact,
        wildcards,
        port.fallback is not None,
        port.fallback_for_unknown_names,
    )
    yield from listeners.tls_listeners(port, matcher)
    if port.http3_port and (quic_chains := _quic_chains.get(world, gateway_port)):
        yield from quic.listeners(port, matcher, quic_chains)
    if port.fallback:
        fallback = Listener(FALLBACK, "http", port.fallback, port.patches)
        chain = chains.tls_chain(port.socket, fallback, port.proxy_options)
        yield from chains.with_secrets(chain, fallback)


def _without_tls(world: World, gateway_port: GatewayPort, port: Port) -> Iterator[XdsResource]:
    if port.serves_http:
        listener = Listener(ANY_HOST, "http", patches=port.patches)
    else:
        listener = next(iter(listeners_on(world, gateway_port).values()))
    yield from listeners.plain_listeners(port, listener)
    route = listener.serves
    if gateway_port.udp and isinstance(route, StreamRoute) and streams.is_weighted(route):
        addresses = (
            (
                backend,
                addresses_of(world, backend.hop.server) if isinstance(backend.hop, Hop) else (),
            )
            for backend in route.backends
        )
        yield from streams.weighted_cluster(route, addresses)


@for_each(gateways, writes=[resources])
def _compile_collectors(world: World, gateway: Ref) -> Iterator[Entry]:
    for hop in proxy_options_of(world, gateway).proxy_options.hops:
        for resource in telemetry.collector_resources(hop, addresses_of(world, hop.server)):
            yield serve(gateway, resource)
