"""An Envoy listener for each address and port. No route is part of it, so none can drain it."""

from typing import Any

from envoy.config.listener.v3 import listener_pb2
from envoy.extensions.filters.listener.tls_inspector.v3.tls_inspector_pb2 import TlsInspector

from ferrule.envoy import http, tls
from ferrule.envoy.resource import (
    OFF,
    Kind,
    Resource,
    extension,
    seconds,
    serialise,
    socket_address,
)
from ferrule.model.hostnames import ANY_HOST
from ferrule.model.ports import Listener, LogFormat, Port, Socket

_READ_SNI = extension("envoy.filters.listener.tls_inspector", TlsInspector())
_ALL_HOSTS = Listener(ANY_HOST, certificates=())


def port_of(listener_name: str) -> int:
    return int(listener_name.partition("@")[0])


def _chain(socket: Socket, listener: Listener, log_format: LogFormat) -> dict[str, Any]:
    chain: dict[str, Any] = {
        "name": listener.hostname,
        "filters": [http.connection_manager(socket, listener, log_format)],
    }
    if listener.hostname != ANY_HOST:
        chain["filter_chain_match"] = {"server_names": [listener.hostname]}
    if socket.secure:
        chain["transport_socket"] = tls.downstream_socket(listener)
        chain["transport_socket_connect_timeout"] = seconds(10)
    return chain


def listener(port: Port, address: str, log_format: LogFormat) -> Resource:
    socket = port.socket
    name = f"{socket.port}@{address}"
    chains = port.listeners if socket.secure else (_ALL_HOSTS,)
    message = listener_pb2.Listener(
        name=name,
        address=socket_address(address, socket.port + socket.offset),
        # With it, two proxies could bind one port and each get some of the other's requests.
        enable_reuse_port=OFF,
        per_connection_buffer_limit_bytes={"value": 32 << 10},
        listener_filters=[_READ_SNI] if socket.secure else [],
        filter_chains=[_chain(socket, each, log_format) for each in chains],
    )
    return Resource(Kind.LISTENER, name, serialise(message))
