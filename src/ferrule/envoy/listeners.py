"""An Envoy listener for each address and port. HTTP routes stay out, so none can drain it."""

from typing import Any

from envoy.config.listener.v3 import listener_pb2
from envoy.extensions.filters.listener.tls_inspector.v3.tls_inspector_pb2 import TlsInspector

from ferrule.envoy import http, streams, tls
from ferrule.envoy.resource import (
    OFF,
    Kind,
    Resource,
    extension,
    seconds,
    serialise,
)
from ferrule.model.hostnames import ANY_HOST
from ferrule.model.ports import Listener, LogFormat, Port, Socket, StreamRoute

_READ_SNI = extension("envoy.filters.listener.tls_inspector", TlsInspector())
_ALL_HOSTS = Listener(ANY_HOST, "http")


def port_of(listener_name: str) -> int:
    return int(listener_name.partition("@")[0])


def _chain(socket: Socket, listener: Listener, log_format: LogFormat) -> dict[str, Any]:
    chain: dict[str, Any] = {"name": listener.hostname}
    if listener.hostname != ANY_HOST:
        chain["filter_chain_match"] = {"server_names": [listener.hostname]}
    if listener.serves is None:  # a chain with no filters closes its connections
        return chain
    if isinstance(listener.serves, StreamRoute):
        chain["filters"] = [streams.tcp_proxy(listener.serves, log_format)]
    else:
        chain["filters"] = [http.connection_manager(socket, listener, log_format)]
    if listener.termination:
        serves_http = listener.serves == "http"
        chain["transport_socket"] = tls.downstream_socket(listener.termination, serves_http)
        chain["transport_socket_connect_timeout"] = seconds(10)
    return chain


def _tcp_fields(port: Port, log_format: LogFormat) -> dict[str, Any]:
    socket = port.socket
    chains = (_ALL_HOSTS,) if port.serves_http and not socket.secure else port.listeners
    return {
        # With it, two proxies could bind one port and each get some of the other's requests.
        "enable_reuse_port": OFF,
        "per_connection_buffer_limit_bytes": {"value": 32 << 10},
        "listener_filters": [_READ_SNI] if socket.secure else [],
        "filter_chains": [_chain(socket, each, log_format) for each in chains],
    }


def _udp_fields(port: Port) -> dict[str, Any]:
    route = port.listeners[0].serves
    return {
        "listener_filters": [streams.udp_proxy(route if isinstance(route, StreamRoute) else None)]
    }


def listener(port: Port, address: str, log_format: LogFormat) -> Resource:
    socket = port.socket
    name = f"{socket.port}@{address}{'/udp' * socket.udp}"
    bound = {
        "address": address,
        "port_value": socket.port + socket.offset,
        "protocol": "UDP" if socket.udp else "TCP",
        "ipv4_compat": address == "::" and "0.0.0.0" not in port.addresses,
    }
    fields = _udp_fields(port) if socket.udp else _tcp_fields(port, log_format)
    message = listener_pb2.Listener(name=name, address={"socket_address": bound}, **fields)
    return Resource(Kind.LISTENER, name, serialise(message))
