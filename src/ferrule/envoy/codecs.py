"""How the proxy speaks HTTP/1 and HTTP/2, with clients and with servers."""

from typing import Any

from envoy.config.core.v3.protocol_pb2 import Http1ProtocolOptions, Http2ProtocolOptions

# Envoy's own limit is 100, which a response that sets many cookies exceeds.
MAX_HEADERS = 1000
MAX_RESPONSE_HEADERS_KB = 128

# Envoy has no wildcard for upgrades, and answers 403 to one that is neither passed on nor ignored.
_UPGRADES = (
    "websocket",
    "spdy/3.1",  # kubectl exec, attach and port-forward
    "tcp",  # Docker's and Podman's attach
    "derp",  # Tailscale's relays
    "tailscale-control-protocol",
)
UPGRADE_CONFIGS = [{"upgrade_type": name} for name in _UPGRADES]
# These offer to carry more HTTP requests, which no guard would see. So the offer is ignored.
_IGNORED_UPGRADES = [{"prefix": start, "ignore_case": True} for start in ("tls/", "h2", "http/")]

_STREAMS = 100
# The flow-control window. A stream can send one window per round trip, and Envoy buffers up to one
# window for it.
_STREAM_WINDOW = 1 << 20


def _http2(connection_window: int) -> Http2ProtocolOptions:
    return Http2ProtocolOptions(
        max_concurrent_streams={"value": _STREAMS},
        initial_stream_window_size={"value": _STREAM_WINDOW},
        initial_connection_window_size={"value": connection_window},
    )


HTTP2_WITH_CLIENTS = _http2(4 * _STREAM_WINDOW)
# Clients share a connection to a server, so slow ones must not be able to use up its window.
HTTP2_WITH_SERVERS = _http2(_STREAMS * _STREAM_WINDOW)


def http1_with_clients(listener_hostname: str) -> Http1ProtocolOptions:
    """Downstream HTTP/1 options.

    An HTTP/1.0 request with no Host is for the listener's hostname, if that is an exact name.
    """
    is_exact = listener_hostname[:1].isalnum()
    return Http1ProtocolOptions(
        accept_http_10=True,
        allow_custom_methods=True,  # such as QUERY and LIST. `scope_key.py` refuses ambiguous ones
        default_host_for_http_10=listener_hostname if is_exact else "localhost",
        ignore_http_11_upgrade=_IGNORED_UPGRADES,
    )


def route_upgrades(allowed: tuple[str, ...] | None) -> list[dict[str, Any]]:
    """Makes a route allow these upgrades in place of the listener's."""
    if allowed is None:
        return []
    differing = sorted({*allowed} ^ {*_UPGRADES})
    return [{"upgrade_type": name, "enabled": {"value": name in allowed}} for name in differing]
