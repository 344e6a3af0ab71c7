"""The clusters of log and trace collectors, and the tracer."""

from collections.abc import Iterable, Mapping
from typing import Any

from envoy.config.trace.v3.opentelemetry_pb2 import OpenTelemetryConfig
from envoy.extensions.tracers.opentelemetry.samplers.v3.trace_id_ratio_based_sampler_pb2 import (
    TraceIdRatioBasedSamplerConfig,
)

from ferrule.envoy import clusters
from ferrule.envoy.headers import literal
from ferrule.envoy.resource import XdsResource, digest, extension
from ferrule.model.hops import Address, Hop, Tls
from ferrule.model.tracing import SpanAttribute, Tracing

_SCHEME = "%REQ(X-FORWARDED-PROTO)%"
_SPAN_FORMATS = {
    "http.request.method": "%REQ(:METHOD)%",
    "http.request.method_original": "%REQ(:METHOD)%",
    "http.response.status_code": "%RESPONSE_CODE%",
    "user_agent.original": "%REQ(USER-AGENT)%",
    "url.scheme": _SCHEME,
    "url.path": "%PATH(NQ:ORIG_OR_PATH)%",
    "url.query": "%CEL(request.query)%",
    "url.full": f"{_SCHEME}://%REQ(:AUTHORITY)%%PATH(WQ:ORIG_OR_PATH)%",
    "client.address": "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%",
    "client.port": "%DOWNSTREAM_REMOTE_PORT%",
    "server.port": "%DOWNSTREAM_LOCAL_PORT%",
    "network.peer.address": "%DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT%",
    "network.peer.port": "%DOWNSTREAM_DIRECT_REMOTE_PORT%",
    "network.protocol.name": "http",
}


def _cluster_name(hop: Hop) -> str:
    """A name that survives a certificate rotation, so that the listeners using it do not drain."""
    security = hop.security
    trust = security.verification if isinstance(security, Tls) else None
    names = trust and (trust.server_name, trust.dns_names, trust.uris)
    return f"collector/{hop.server}/{digest(repr((hop.server, names)).encode())}"


def collector_resources(hop: Hop, addresses: Iterable[Address]) -> list[XdsResource]:
    name = _cluster_name(hop)
    cluster = clusters.cluster(hop, name)
    return [cluster] if hop.server.dns_names else [cluster, clusters.endpoints(name, addresses)]


def grpc_service(hop: Hop) -> dict[str, Any]:
    server = {"cluster_name": _cluster_name(hop), "authority": clusters.authority(hop)}
    return {"envoy_grpc": server}


def custom_tags(formats: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"tag": name, "value": value} for name, value in formats.items()]


def _format_of(attribute: SpanAttribute) -> str:
    if attribute.source == "literal":
        return literal(attribute.value)
    if attribute.source == "standard":
        return _SPAN_FORMATS[attribute.value]
    return f"%{'REQ' if attribute.source == 'request' else 'RESP'}({attribute.value})%"


def _sampler(settings: Tracing) -> dict[str, Any] | None:
    """The tracer's sampler, if it needs one.

    Without a sampler, the tracer follows a parent span's decision.
    """
    if settings.follows_parent:
        return None
    share = {"numerator": round(settings.percent * 10_000), "denominator": "MILLION"}
    name = "envoy.tracers.opentelemetry.samplers.trace_id_ratio_based"
    return extension(name, TraceIdRatioBasedSamplerConfig(sampling_percentage=share))


def tracing(settings: Tracing, tags: Mapping[str, str]) -> dict[str, Any]:
    headers = [{"key": name, "value": value} for name, value in settings.export_headers]
    tracer = OpenTelemetryConfig(
        grpc_service=grpc_service(settings.hop) | {"initial_metadata": headers},
        service_name=settings.service_name,
        sampler=_sampler(settings),
    )
    added = {attribute.name: _format_of(attribute) for attribute in settings.attributes}
    return {
        "provider": extension("envoy.tracers.opentelemetry", tracer),
        "random_sampling": {"value": settings.percent},
        "client_sampling": {"value": 0},  # or else x-client-trace-id would force a trace
        "custom_tags": custom_tags({**tags, **added}),
        "operation": settings.span_name,
    }
