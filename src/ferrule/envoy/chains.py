"""What a listener does with the connections for one hostname.

Envoy reloads a whole listener for any change to it, and keeps the old one while it drains. So
each chain of a TLS port is sent by FCDS (https://github.com/envoyproxy/envoy/issues/39141).
"""

from typing import Any

from envoy.config.listener.v3.listener_components_pb2 import FilterChain
from msgspec.structs import replace

from ferrule.envoy import http, quic, revocation, sni_binding, streams, tls
from ferrule.envoy.chain_matcher import chain_name
from ferrule.envoy.resource import XdsResource, XdsType, seconds, serialise
from ferrule.model.ports import Listener, Socket, StreamRoute
from ferrule.model.proxy_options import ProxyOptions


def filters(
    socket: Socket, listener: Listener, options: ProxyOptions, http3_port: int = 0
) -> list[dict[str, Any]]:
    """The network filters of a chain. A chain without any closes its connections."""
    if not listener.serves:
        return []
    check = sni_binding.check_of(listener)
    if isinstance(listener.serves, StreamRoute):
        return [streams.tcp_proxy(listener.serves, options.logs, check is not None)]
    alt_svc = [quic.alt_svc_filter(http3_port)] if http3_port and listener.suits_http3 else []
    manager = http.connection_manager(socket, listener, options, alt_svc)
    return [revocation.network_filter(check), manager] if check else [manager]


def tls_chain(
    socket: Socket, listener: Listener, proxy_options: ProxyOptions, http3_port: int = 0
) -> XdsResource:
    """A hostname's filter chain. It names its certificates, and holds no part of them."""
    name = chain_name(socket.port, listener.hostname)
    settings = listener.downstream_tls if listener.serves else None
    serves_http = listener.serves == "http"
    chain = FilterChain(
        name=name,
        filters=filters(socket, listener, proxy_options, http3_port),
        transport_socket=tls.downstream_socket(settings, serves_http) if settings else None,
        transport_socket_connect_timeout=seconds(10) if settings else None,
    )
    return XdsResource(XdsType.CHAIN, name, serialise(chain))


def with_secrets(chain: XdsResource, listener: Listener) -> list[XdsResource]:
    """The listener's chain, and the secrets that its handshakes need."""
    settings = listener.downstream_tls if listener.serves else None
    secrets = tls.server_secrets(settings) if settings else []
    if listener.serves == "http" and (check := sni_binding.check_of(listener)):
        secrets.append(tls.secret_resource(revocation.ca_ids_secret(check)))
    needs = tuple((secret.kind, secret.name) for secret in secrets)
    return [replace(chain, needs=needs), *secrets]
