"""An Envoy listener for each address and port. HTTP routes stay out, so none can drain it."""

from collections.abc import Iterable
from typing import Any

from envoy.config.listener.v3 import listener_pb2
from envoy.extensions.filters.listener.tls_inspector.v3.tls_inspector_pb2 import TlsInspector

from ferrule.envoy import http, streams, tls
from ferrule.envoy.chain_matcher import chain_matcher
from ferrule.envoy.client_address import READ_PROXY_HEADER
from ferrule.envoy.resource import OFF, Kind, Resource, extension, seconds, serialise
from ferrule.model.edge import Edge
from ferrule.model.hostnames import ANY_HOST
from ferrule.model.ports import FALLBACK, Listener, Port, Socket, StreamRoute

_READ_SNI = extension("envoy.filters.listener.tls_inspector", TlsInspector())


def port_of(listener_name: str) -> int:
    return int(listener_name.partition("@")[0])


def chains_of(port: Port) -> tuple[Listener, ...]:
    """What needs a filter chain."""
    if port.socket.udp:
        return ()
    if port.serves_http and not port.socket.secure:
        return (Listener(ANY_HOST, "http"),)
    fallback = [Listener(FALLBACK, "http", port.fallback)] if port.fallback else []
    return (*port.listeners, *fallback)


def encode_chain(socket: Socket, listener: Listener, edge: Edge) -> bytes:
    """As a listener with only this chain. Protobuf merges messages that are joined."""
    chain: dict[str, Any] = {"name": listener.hostname}  # with no filters, it closes connections
    if isinstance(listener.serves, StreamRoute):
        chain["filters"] = [streams.tcp_proxy(listener.serves, edge.logs)]
    elif listener.serves:
        chain["filters"] = [http.connection_manager(socket, listener, edge)]
    if listener.serves and listener.termination:
        serves_http = listener.serves == "http"
        chain["transport_socket"] = tls.downstream_socket(listener.termination, serves_http)
        chain["transport_socket_connect_timeout"] = seconds(10)
    return serialise(listener_pb2.Listener(filter_chains=[chain]))


def _tcp_fields(port: Port) -> dict[str, Any]:
    secure, senders = port.socket.secure, port.edge.proxy_protocol_senders
    hostnames = [each.hostname for each in chains_of(port)]
    return {
        # With it, two proxies could bind one port and each get some of the other's requests.
        "enable_reuse_port": OFF,
        "per_connection_buffer_limit_bytes": {"value": 32 << 10},
        "listener_filters": [READ_PROXY_HEADER] * bool(senders) + [_READ_SNI] * secure,
        "filter_chain_matcher": chain_matcher(hostnames, secure, senders),
    }


def _udp_fields(port: Port) -> dict[str, Any]:
    route = port.listeners[0].serves
    return {
        "listener_filters": [streams.udp_proxy(route if isinstance(route, StreamRoute) else None)]
    }


def listener(port: Port, address: str, encoded_chains: Iterable[bytes]) -> Resource:
    socket = port.socket
    name = f"{socket.port}@{address}{'/udp' * socket.udp}"
    bound = {
        "address": address,
        "port_value": socket.port + socket.offset,
        "protocol": "UDP" if socket.udp else "TCP",
        "ipv4_compat": address == "::" and "0.0.0.0" not in port.addresses,
    }
    fields = _udp_fields(port) if socket.udp else _tcp_fields(port)
    message = listener_pb2.Listener(name=name, address={"socket_address": bound}, **fields)
    return Resource(Kind.LISTENER, name, b"".join((serialise(message), *encoded_chains)))
