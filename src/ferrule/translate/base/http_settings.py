"""Combines the `http` settings of a Gateway and of its class."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import asdict

from ferrule.core.ref import Ref
from ferrule.model.http_options import HttpOptions
from ferrule.resources.http_settings import Http3, HttpSettings
from ferrule.resources.status import Problem
from ferrule.resources.strings import milliseconds
from ferrule.translate.base.gateway_config import Configs


def http_options(configs: Configs) -> HttpOptions:
    layers = (_fields(config.spec.http) for config in reversed(configs.layers))
    stated = {name: value for layer in layers for name, value in layer.items() if value is not None}
    return HttpOptions(**stated, http3=http3_of(configs) is not None)


def _fields(http: HttpSettings) -> dict[str, Any]:
    timeouts = http.timeouts
    durations = {
        "request_headers_timeout": timeouts.request_headers,
        "request_received_timeout": timeouts.request_received,
        "stream_idle_timeout": timeouts.stream_idle,
        "connection_idle_timeout": timeouts.connection_idle,
        "max_connection_duration": timeouts.max_connection_duration,
    }
    return {
        **{name: milliseconds(text) for name, text in durations.items() if text},
        **asdict(http.http2),
        "max_request_headers": http.max_request_headers,
        "max_request_headers_kib": http.max_request_headers_kib,
        "connection_buffer_kib": http.connection_buffer_kib,
        "request_id": http.request_id,
    }


def http3_of(configs: Configs) -> Http3 | None:
    """The HTTP/3 settings, or `None` if it is off.

    It is off with the PROXY protocol, which QUIC lacks: clients could bypass the balancer.
    """
    found = configs.configuring(lambda spec: spec.http.http3)
    return found[1] if found and found[1].enabled and not _needs_proxy_protocol(configs) else None


def _needs_proxy_protocol(configs: Configs) -> bool:
    found = configs.configuring(lambda spec: spec.client_address)
    return bool(found and found[1].proxy_protocol)


def http_problems(configs: Configs) -> Iterator[tuple[Ref, Problem]]:
    """The settings that can have no effect, each with the GatewayConfig that has it."""
    http3 = configs.configuring(lambda spec: spec.http.http3)
    if http3 and http3[1].enabled and _needs_proxy_protocol(configs):
        message = "HTTP/3 is off, since QUIC cannot carry `clientAddress.proxyProtocol`."
        yield http3[0], Problem("Accepted", "Conflicted", message, "spec.http.http3")
    request_id = configs.configuring(lambda spec: spec.http.request_id)
    address = configs.configuring(lambda spec: spec.client_address)
    trusts_proxies = address and address[1].trusted_proxies
    if request_id and request_id[1] == "KeepFromTrustedProxies" and not trusts_proxies:
        message = "No request ID is kept, since `clientAddress.trustedProxies` is empty."
        yield request_id[0], Problem("Accepted", "Conflicted", message, "spec.http.requestID")
