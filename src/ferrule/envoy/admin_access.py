"""The part of Envoy's admin interface that `ferrule proxy` may use, and the ways to it.

A listener on a Unix socket passes on the requests that read, and those that set log levels. Under
`run`, only the user who started the proxy can open that socket. In a Pod, the metrics port leads
to it from the loopback address alone, which from outside takes a port-forward, and so RBAC.
"""

from collections.abc import Sequence
from typing import Any

from envoy.config.route.v3.route_components_pb2 import FilterConfig
from envoy.extensions.filters.http.fault.v3.fault_pb2 import HTTPFault
from envoy.extensions.filters.http.router.v3.router_pb2 import Router
from envoy.extensions.filters.network.http_connection_manager.v3 import http_connection_manager_pb2

from ferrule.envoy.filters.parts import lua_filter
from ferrule.envoy.resource import extension, packed, seconds

ADMIN = "admin"  # the cluster for Envoy's whole admin interface
OPERATOR = "operator"  # the listener for the permitted part, and the cluster for that listener
PREFIX = "/operator"
SECONDS_HEADER = "x-ferrule-seconds"  # until a log level reverts
# A route to an outside host that resolves to loopback would also connect from loopback. So a
# request must also carry the Pod's UID, which the proxy has in this environment variable.
UID_HEADER, UID_VARIABLE = "x-ferrule-pod-uid", "POD_UID"

_READS = ("/config_dump", "/clusters", "/stats/prometheus")
_NO_TIMEOUT = seconds(0)
_LUA = "envoy.filters.http.lua"


def operator_socket(admin_socket: str) -> str:
    return f"{admin_socket}-{OPERATOR}"


def _route(method: str, path: str) -> dict[str, Any]:
    is_method = {"name": ":method", "string_match": {"exact": method}}
    return {
        "match": {"path": f"{PREFIX}{path}", "headers": [is_method]},
        "route": {"cluster": ADMIN, "prefix_rewrite": path, "timeout": _NO_TIMEOUT},
    }


def listener(admin_socket: str, usual_levels: Sequence[str]) -> dict[str, Any]:
    """`usual_levels` are the queries of `/logging` that restore the log levels, in order."""
    routes = [*(_route("GET", path) for path in _READS), _route("POST", "/logging")]
    reverting = lua_filter(
        "revert_log_level",
        header=SECONDS_HEADER,
        cluster=OPERATOR,
        paths=[f"{PREFIX}/logging?{query}" for query in usual_levels],
    )
    delaying = HTTPFault(delay={"header_delay": {}, "percentage": {"numerator": 100}})
    manager = http_connection_manager_pb2.HttpConnectionManager(
        stat_prefix=OPERATOR,
        route_config={"virtual_hosts": [{"name": OPERATOR, "domains": ["*"], "routes": routes}]},
        http_filters=[
            extension(_LUA, reverting),
            extension("envoy.filters.http.fault", delaying),
            extension("envoy.filters.http.router", Router()),
        ],
        stream_idle_timeout=_NO_TIMEOUT,
    )
    network_filter = extension("envoy.filters.network.http_connection_manager", manager)
    return {
        "name": OPERATOR,
        "address": {"pipe": {"path": operator_socket(admin_socket)}},
        "ignore_global_conn_limit": True,
        "filter_chains": [{"filters": [network_filter]}],
    }


# For a Pod's metrics port. The filter is off for every other route.
POD_FILTER = extension(
    "port_forward", lua_filter("port_forward", header=UID_HEADER, variable=UID_VARIABLE)
) | {"disabled": True}
POD_ROUTE = {
    "match": {"prefix": f"{PREFIX}/"},
    "route": {"cluster": OPERATOR, "timeout": _NO_TIMEOUT},
    "typed_per_filter_config": {POD_FILTER["name"]: packed(FilterConfig(config={}))},
}
