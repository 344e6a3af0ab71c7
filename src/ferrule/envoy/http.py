"""The HTTP connection manager, with defaults for a proxy that faces the internet."""

from collections.abc import Sequence
from typing import Any

from envoy.config.core.v3.protocol_pb2 import HttpProtocolOptions
from envoy.extensions.filters.http.router.v3.router_pb2 import Router
from envoy.extensions.filters.network.http_connection_manager.v3 import (
    http_connection_manager_pb2 as hcm,
)
from envoy.extensions.http.early_header_mutation.header_mutation.v3 import header_mutation_pb2

from ferrule.envoy import (
    access_log,
    client_address,
    codecs,
    http_options,
    lifetimes,
    metrics,
    revocation,
    scope_key,
    sni_binding,
)
from ferrule.envoy.filters import any_method, body_limit, cookies, cors, filter_chain, sessions
from ferrule.envoy.headers import SHARD_HEADER, overwrite
from ferrule.envoy.patches import patched
from ferrule.envoy.resource import OFF, ON, extension, seconds
from ferrule.envoy.telemetry import tracing
from ferrule.model.ports import Listener, Socket
from ferrule.model.proxy_options import ProxyOptions

_NAME = "envoy.filters.network.http_connection_manager"

# Envoy's own error text names addresses and certificates, which clients must not see.
_NO_DETAILS = {"inline_string": "The server behind this gateway could not be reached.\n"}
_UNREACHABLE = hcm.ResponseMapper(
    filter={"response_flag_filter": {"flags": ["UF", "UC", "UR", "LR", "UPE"]}}, body=_NO_DETAILS
)
# Envoy answers 507 if a body outgrows its buffer while a retry is pending, though no disk is full.
_RETRY_ABANDONED = hcm.ResponseMapper(
    filter={"status_code_filter": {"comparison": {"value": {"default_value": 507}}}},
    status_code={"value": 503},
    body=_NO_DETAILS,
)


def _router(loggers: Sequence[dict[str, Any]] = ()) -> dict[str, Any]:
    """Its name appears in the access log. Its dynamic stats are per cluster, and are excluded."""
    router = Router(suppress_envoy_headers=True, dynamic_stats=OFF, upstream_log=loggers)
    return extension("router", router)


def _protocol_options(listener: Listener) -> HttpProtocolOptions:
    options = HttpProtocolOptions(
        idle_timeout=seconds(3600),
        max_headers_count={"value": codecs.MAX_HEADERS},
        # CGI-style servers would read x_user as x-user.
        headers_with_underscores_action=HttpProtocolOptions.DROP_HEADER,
    )
    if sni_binding.check_of(listener):
        options.max_connection_duration.FromSeconds(lifetimes.CHECKED_CONNECTION_SECONDS)
        options.max_stream_duration.FromSeconds(lifetimes.STREAM_SECONDS)
    return options


def _early_mutation(socket: Socket, listener: Listener, options: ProxyOptions) -> dict[str, Any]:
    mutations = client_address.early_mutations(options, socket)
    mutations += http_options.set_aside_request_id(options)
    key = scope_key.header_format(socket.port, listener.hostname)
    mutations.append({"append": overwrite(SHARD_HEADER, key)})
    if socket.secure:
        mutations += sni_binding.mutations(listener)
    name = "envoy.http.early_header_mutation.header_mutation"
    return extension(name, header_mutation_pb2.HeaderMutation(mutations=mutations))


def connection_manager(
    socket: Socket,
    listener: Listener,
    options: ProxyOptions,
    first_filters: Sequence[dict[str, Any]] = (),
    *,
    over_quic: bool = False,
) -> dict[str, Any]:
    filters = [
        *first_filters,
        *http_options.restore_request_id(options),
        *client_address.http_filters(options),
        cors.HTTP_FILTER,
        cookies.HTTP_FILTER,
        body_limit.HTTP_FILTER,
        *filter_chain.HTTP_FILTERS,
        sessions.HTTP_FILTER,
        *(revocation.HTTP_FILTERS if sni_binding.check_of(listener) else []),
        _router(metrics.attempt_loggers(options.metrics)),
    ]
    manager = hcm.HttpConnectionManager(
        stat_prefix="gateway",
        scoped_routes=scope_key.SCOPED_ROUTES,
        early_header_mutation_extensions=[_early_mutation(socket, listener, options)],
        http_filters=filters,
        common_http_protocol_options=_protocol_options(listener),
        upgrade_configs=codecs.UPGRADE_CONFIGS,
        scheme_header_transformation=client_address.fixed_scheme(options, socket),
        server_name="ferrule",
        server_header_transformation="APPEND_IF_ABSENT",
        local_reply_config=hcm.LocalReplyConfig(
            mappers=[
                _RETRY_ABANDONED,
                _UNREACHABLE,
                any_method.REFUSED_IN_AN_OUTAGE,
                *sni_binding.unknown_host_mappers(listener),
            ]
        ),
        access_log=access_log.request_logs(options.logs) + metrics.request_loggers(options.metrics),
        tracing=tracing(options.tracing, access_log.SPAN_TAGS) if options.tracing else None,
        max_request_headers_kb={"value": 60},
        request_headers_timeout=seconds(10),
        stream_idle_timeout=seconds(lifetimes.IDLE_STREAM_SECONDS),
        http_protocol_options=codecs.http1_with_clients(listener.hostname),
        http2_protocol_options=codecs.HTTP2_WITH_CLIENTS,
        # Dot segments are resolved, but slashes are data to S3, npm and GitLab. Requests whose
        # slashes could lead past a guard are refused by routes, on the hosts where that can happen.
        normalize_path=ON,
        path_with_escaped_slashes_action=hcm.HttpConnectionManager.KEEP_UNCHANGED,
        strip_trailing_host_dot=True,
        **client_address.detection(options),
        **sni_binding.forwarded_details(listener),
    )
    http_options.apply(options.http, manager)
    if over_quic:
        manager.codec_type = manager.HTTP3
    return extension(_NAME, patched(manager, "HTTPConnectionManager", listener.patches))


def scope_subscriber() -> dict[str, Any]:
    """A connection manager that serves nothing. It keeps the shared SRDS subscription open."""
    manager = hcm.HttpConnectionManager(
        stat_prefix="scopes", scoped_routes=scope_key.SCOPED_ROUTES, http_filters=[_router()]
    )
    return extension(_NAME, manager)
