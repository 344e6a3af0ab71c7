"""An Envoy listener for each address and port. Routes come by RDS, so no edit drains it."""

from collections.abc import Iterable, Iterator
from typing import Any

from envoy.config.listener.v3 import listener_pb2
from envoy.extensions.filters.listener.tls_inspector.v3.tls_inspector_pb2 import TlsInspector

from ferrule.envoy import chain_matcher, chains, resource, streams
from ferrule.envoy.client_address import READ_PROXY_HEADER
from ferrule.envoy.patches import patched
from ferrule.envoy.resource import FCDS_WARMUP, OFF, XdsResource, XdsType, extension, serialise
from ferrule.model.ports import Listener, Port, StreamRoute

_READ_SNI = extension("envoy.filters.listener.tls_inspector", TlsInspector())
# However long its chains take to come, a port must not open without them.
_FCDS = listener_pb2.Listener.FcdsConfig(config_source=resource.FROM_ADS_PATIENTLY)


def port_of(listener_name: str) -> int:
    return int(listener_name.partition("@")[0])


def tls_listeners(port: Port, by_sni: dict[str, Any]) -> Iterator[XdsResource]:
    listener = _tcp_listener(port, filters=[], matcher=by_sni)
    listener.MergeFrom(listener_pb2.Listener(listener_filters=[_READ_SNI], fcds_config=_FCDS))
    return _on_each_address(port, listener)


def fcds_warmup(chain_names: Iterable[str]) -> XdsResource:
    """An unused listener that makes Envoy load filter chains before a port refers to them."""
    names = sorted(chain_names)
    listener = listener_pb2.Listener(
        name=FCDS_WARMUP,
        internal_listener={},
        filter_chains=[{"name": chain_matcher.OWN_CHAIN}],
        filter_chain_matcher=chain_matcher.referring_to(names),
        fcds_config=_FCDS,
    )
    needs = tuple((XdsType.CHAIN, name) for name in names)
    return XdsResource(XdsType.LISTENER, FCDS_WARMUP, serialise(listener), needs)


def plain_listeners(port: Port, listener: Listener) -> Iterator[XdsResource]:
    """The listeners of a port without TLS. With no SNI to choose by, each has one filter chain."""
    if port.socket.udp:
        route = listener.serves if isinstance(listener.serves, StreamRoute) else None
        udp_proxy = streams.udp_proxy(route)
        config = {"downstream_socket_config": streams.UDP_SOCKET}
        udp = listener_pb2.Listener(listener_filters=[udp_proxy], udp_listener_config=config)
        return _on_each_address(port, udp)
    filters = chains.filters(port.socket, listener, port.proxy_options)
    return _on_each_address(port, _tcp_listener(port, filters, matcher=None))


def _tcp_listener(
    port: Port, filters: list[dict[str, Any]], matcher: dict[str, Any] | None
) -> listener_pb2.Listener:
    senders = port.proxy_options.proxy_protocol_senders
    buffer_kib = port.proxy_options.http.connection_buffer_kib or 32
    return listener_pb2.Listener(
        # With reuse, two proxies could bind one port and each get some of the other's requests.
        enable_reuse_port=OFF,
        # Workers share that one socket, and the first to wake would take most of its connections.
        connection_balance_config={"exact_balance": {}},
        per_connection_buffer_limit_bytes={"value": buffer_kib << 10},
        listener_filters=[READ_PROXY_HEADER] if senders else [],
        filter_chains=[{"name": chain_matcher.OWN_CHAIN, "filters": filters}],
        filter_chain_matcher=chain_matcher.only_from(senders, matcher) if senders else matcher,
    )


def _on_each_address(port: Port, listener: listener_pb2.Listener) -> Iterator[XdsResource]:
    listener = patched(listener, "Listener", port.patches)
    socket, bound = port.socket, listener.address.socket_address
    bound.port_value = socket.port + socket.offset
    bound.protocol = bound.UDP if socket.udp else bound.TCP
    for address in port.addresses:
        listener.name = f"{socket.port}@{address}{'/udp' * socket.udp}"
        bound.address = address
        bound.ipv4_compat = port.also_takes_ipv4(address)
        yield XdsResource(XdsType.LISTENER, listener.name, serialise(listener))
