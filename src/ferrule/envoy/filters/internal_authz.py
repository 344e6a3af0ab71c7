"""Guards that run in an internal listener, which routes call by ext_authz.

Envoy rebuilds a route's filters at every update of its route table, and has a copy for each match,
host and port. That would reset rate-limit counters and JWKS caches. An internal listener is named
by its content, so its routes share that state, and keep it until the guard itself is edited.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.extensions.filters.http.ext_authz.v3.ext_authz_pb2 import ExtAuthz
from envoy.extensions.filters.http.router.v3.router_pb2 import Router
from envoy.extensions.filters.network.http_connection_manager.v3.http_connection_manager_pb2 import (  # noqa: E501
    HttpConnectionManager,
)
from envoy.extensions.http.original_ip_detection.custom_header.v3.custom_header_pb2 import (
    CustomHeaderConfig,
)
from google.protobuf.message import Message

from ferrule.envoy import pools
from ferrule.envoy.filters.parts import ALL_HEADERS, PRIVATE_HEADERS, Parts, any_of, request_header
from ferrule.envoy.headers import literal, overwrite
from ferrule.envoy.resource import (
    INTERNAL_AUTHZ_PREFIX,
    OFF,
    XdsResource,
    XdsType,
    digest,
    extension,
    seconds,
    serialise,
)
from ferrule.model.guards import Guard
from ferrule.model.headers import PRIVATE_PREFIX
from ferrule.model.hops import Protocol
from ferrule.model.pools import DEFAULT_POOL, Pool

BASE_TIMEOUT = 5000  # in ms, for the internal listener itself. The timeout of any server is added
ALLOW = {"direct_response": {"status": 200}}
# Envoy's default of 403 would make an outage look like a denial.
FAILURE_STATUS = {"code": "ServiceUnavailable"}

# With a gRPC content type, Envoy sends local errors as HTTP 200, which ext_authz reads as "allow".
_NEVER_SENT = ("content-type", "connection", "upgrade", "expect", "te", "transfer-encoding")
MAX_BYTES_ON_A_ROUTE = 4096
# A route can pass the client's address to an internal listener in this header.
CLIENT_HEADER = f"{PRIVATE_PREFIX}client"
_CLIENT_FROM_HEADER = extension("client", CustomHeaderConfig(header_name=CLIENT_HEADER))


class AuthzRequest(NamedTuple):
    """What a route sends to an internal listener, and which headers it copies from the response."""

    headers_to_add: Mapping[str, str]  # the values are format strings
    timeout: int
    allowed_headers: Sequence[str] | None = ()  # sent beside Authorization. `None`: all
    to_backend: Sequence[str] = ()
    to_client: Sequence[str] = ()  # if the request is allowed. A refusal keeps all its headers


def internal_listener(
    kind: str,
    filters: Sequence[Message],
    route: dict[str, Any],
    request: AuthzRequest,
    *,
    identity: str = "",
    local_replies: dict[str, Any] | None = None,
    **ext_authz_fields: Any,
) -> Parts:
    """Puts `filters` in an internal listener. `identity` tells apart two equal listeners."""
    manager = connection_manager(kind, filters, route, local_replies)
    name = f"{INTERNAL_AUTHZ_PREFIX}{kind}/{digest(serialise(manager) + identity.encode())}"
    resources = [listener_for(name, manager), internal_cluster(name, name)]
    return Parts([_ext_authz(name, request, ext_authz_fields)], resources)


def connection_manager(
    kind: str,
    filters: Sequence[Message],
    route: dict[str, Any],
    local_replies: dict[str, Any] | None = None,
) -> HttpConnectionManager:
    routes = [{"match": {"prefix": ""}, **route}]
    return HttpConnectionManager(
        stat_prefix=kind,
        route_config={
            "virtual_hosts": [{"name": kind, "domains": ["*"], "routes": routes}],
            "validate_clusters": OFF,
        },
        http_filters=[
            extension(str(number), config)
            for number, config in enumerate((*filters, Router(suppress_envoy_headers=True)))
        ],
        local_reply_config=local_replies,
        original_ip_detection_extensions=[_CLIENT_FROM_HEADER],
        generate_request_id=OFF,
        server_header_transformation="PASS_THROUGH",
        stream_idle_timeout=seconds(0),  # the calling route has the timeout
        http_protocol_options={"allow_custom_methods": True},  # a check has the client's method
        # Room for all that a client may send, and for what the route adds.
        max_request_headers_kb={"value": 8192},
        common_http_protocol_options={"max_headers_count": {"value": 1 << 16}},
    )


def listener_for(name: str, manager: HttpConnectionManager) -> XdsResource:
    listener = Listener(
        name=name,
        stat_prefix="internal_authz",
        internal_listener={},
        filter_chains=[{"filters": [extension("manager", manager)]}],
    )
    return XdsResource(XdsType.LISTENER, name, serialise(listener), is_internal=True)


def verifier(
    guard: Guard,
    header: str,
    filters: Sequence[Message],
    fetch_time: int = 0,
    local_replies: dict[str, Any] | None = None,
) -> Parts:
    """Places filters that verify one header.

    They run in an internal listener if they are large or fetch keys, and otherwise on the route.
    """
    if not fetch_time and sum(config.ByteSize() for config in filters) <= MAX_BYTES_ON_A_ROUTE:
        return Parts(filters)
    identity_headers = list(dict.fromkeys(guard.headers.sets))
    credential = {} if header == "authorization" else {header: request_header(header)}
    request = AuthzRequest(credential, BASE_TIMEOUT + fetch_time, to_backend=identity_headers)
    copies = [overwrite(name, request_header(name)) for name in identity_headers]
    route = ALLOW | {"response_headers_to_add": copies}
    return internal_listener("verifier", filters, route, request, local_replies=local_replies)


def also_sending(shared: Parts, header: str, text: str) -> Parts:
    """Tells a shared listener what differs between its guards. The header must be a private one."""
    (common,), call = shared.filters, ExtAuthz()
    assert isinstance(common, ExtAuthz)
    call.CopyFrom(common)
    call.http_service.authorization_request.headers_to_add.add(key=header, value=literal(text))
    return shared._replace(filters=[call])


def internal_cluster(name: str, listener: str, pool: Pool = DEFAULT_POOL) -> XdsResource:
    endpoint = {"address": {"envoy_internal_address": {"server_listener_name": listener}}}
    members = {"cluster_name": name, "endpoints": [{"lb_endpoints": [{"endpoint": endpoint}]}]}
    cluster = Cluster(name=name, load_assignment=members)
    cluster.MergeFrom(pools.cluster_settings(pool, Protocol.HTTP1))
    return XdsResource(XdsType.CLUSTER, name, serialise(cluster))


def authorization_request(headers: Mapping[str, str]) -> dict[str, Any]:
    return {"headers_to_add": [{"key": key, "value": value} for key, value in headers.items()]}


def _ext_authz(name: str, request: AuthzRequest, more: dict[str, Any]) -> Message:
    allowed = request.allowed_headers
    server = {"uri": "internal_authz", "cluster": name, "timeout": seconds(request.timeout / 1000)}
    return ExtAuthz(
        status_on_error=FAILURE_STATUS,
        allowed_headers=any_of((), ALL_HEADERS) if allowed is None else any_of(allowed),
        disallowed_headers=any_of(_NEVER_SENT, PRIVATE_HEADERS),
        http_service={
            "server_uri": server,
            "authorization_request": authorization_request(request.headers_to_add),
            "authorization_response": {
                "allowed_upstream_headers": any_of(request.to_backend),
                "allowed_client_headers_on_success": any_of(request.to_client),
            },
        },
        **more,
    )
