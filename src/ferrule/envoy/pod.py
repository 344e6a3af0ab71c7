"""The files with which an Envoy starts in a Pod."""

from typing import Any, NamedTuple

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.route.v3.route_components_pb2 import FilterConfig
from envoy.extensions.filters.http.fault.v3.fault_pb2 import HTTPFault
from envoy.extensions.filters.http.router.v3.router_pb2 import Router
from envoy.extensions.filters.network.http_connection_manager.v3 import http_connection_manager_pb2
from envoy.extensions.transport_sockets.tls.v3.secret_pb2 import Secret
from envoy.extensions.transport_sockets.tls.v3.tls_pb2 import UpstreamTlsContext
from envoy.extensions.upstreams.http.v3.http_protocol_options_pb2 import HttpProtocolOptions
from envoy.service.discovery.v3.discovery_pb2 import DiscoveryResponse
from google.protobuf.json_format import MessageToJson

from ferrule.envoy.admin_access import ADMIN, POD_FILTER, POD_ROUTE
from ferrule.envoy.bootstrap import CONTROLLER, bootstrap, static_cluster
from ferrule.envoy.filters.parts import lua_filter
from ferrule.envoy.resource import extension, packed, seconds, socket_address

CONFIG_FOLDER = "/etc/ferrule/config"
CERTIFICATES_FOLDER = "/etc/ferrule/xds"
RUN_FOLDER = "/run/ferrule"
BOOTSTRAP_FILE = "bootstrap.json"
CERTIFICATE_FILE, KEY_FILE, CA_FILE = "proxy.crt", "proxy.key", "ca.crt"

CONTROLLER_IDENTITY = "controller.ferrule.internal"
DRAIN_HEADER = "x-ferrule-drain"
# For this long a stopping Pod takes new requests, while load balancers learn that it is going.
_NOTICE_SECONDS = 15

_BYTES_RELEASED_PER_SECOND = 8 << 20
_PROBES = "probes"  # pre_stop.lua calls this cluster, and `ADMIN`
_ADMIN_SOCKET = f"{RUN_FOLDER}/admin"
_PINGS = {"interval": seconds(20), "timeout": seconds(20)}
_HTTP2 = HttpProtocolOptions(
    # A connection for each stream, so that a new stream never uses a replaced certificate.
    common_http_protocol_options={"max_requests_per_connection": {"value": 1}},
    explicit_http_config={"http2_protocol_options": {"connection_keepalive": _PINGS}},
)
_LUA, _FAULT = "envoy.filters.http.lua", "envoy.filters.http.fault"
_PAUSE = HTTPFault(delay={"fixed_delay": seconds(0.5), "percentage": {"numerator": 100}})
_ENABLED = packed(FilterConfig(config={}))


class Drain(NamedTuple):
    token: str  # which the kubelet sends with its preStop hook
    seconds: int


def longest_stop(drain_seconds: int) -> int:
    """The most seconds that a Pod takes to stop: the notice, and then the whole drain time."""
    return min(_NOTICE_SECONDS, drain_seconds) + drain_seconds


def _mounted(file: str) -> dict[str, str]:
    return {"filename": f"{CERTIFICATES_FOLDER}/{file}"}


_WATCHED = {"watched_directory": {"path": CERTIFICATES_FOLDER}}
_KEY_PAIR = {"certificate_chain": _mounted(CERTIFICATE_FILE), "private_key": _mounted(KEY_FILE)}
_IDENTITY = Secret(name="identity", tls_certificate=_KEY_PAIR | _WATCHED)
_CONTROLLER_NAME = {"san_type": "DNS", "matcher": {"exact": CONTROLLER_IDENTITY}}
_ROOTS = {"trusted_ca": _mounted(CA_FILE), "match_typed_subject_alt_names": [_CONTROLLER_NAME]}
_TRUST = Secret(name="trust", validation_context=_ROOTS | _WATCHED)


def _from_file(secret: Secret) -> dict[str, Any]:
    """Only a secret that comes by SDS is read again when its files change."""
    source = {"path_config_source": {"path": f"{CONFIG_FOLDER}/{secret.name}.json"}}
    return {"name": secret.name, "sds_config": source}


def _controller(host: str, port: int) -> Cluster:
    tls = UpstreamTlsContext(
        sni=CONTROLLER_IDENTITY,
        max_session_keys={"value": 0},  # a resumed session would keep the old certificate
        common_tls_context={
            "tls_params": {"tls_maximum_protocol_version": "TLSv1_3"},
            "alpn_protocols": ["h2"],
            "tls_certificate_sds_secret_configs": [_from_file(_IDENTITY)],
            "validation_context_sds_secret_config": _from_file(_TRUST),
        },
    )
    socket = extension("envoy.transport_sockets.tls", tls)
    cluster = static_cluster(CONTROLLER, socket_address(host, port))
    cluster.MergeFrom(Cluster(type=Cluster.STRICT_DNS, transport_socket=socket))
    cluster.typed_extension_protocol_options[_HTTP2.DESCRIPTOR.full_name].Pack(_HTTP2)
    return cluster


def _probes(bind: str, port: int, drain: Drain) -> dict[str, Any]:
    """The listener for the kubelet's probes.

    Envoy serves no listener until it has a full configuration, so any answer means ready.
    """
    ok = {"direct_response": {"status": 200}}
    from_kubelet = [{"name": DRAIN_HEADER, "string_match": {"exact": drain.token}}]
    routes = [
        {"match": {"path": "/ready"}, **ok},
        {"match": {"path": "/stats/prometheus"}, "route": {"cluster": ADMIN}},
        POD_ROUTE,
        {
            "match": {"path": "/drain", "headers": from_kubelet},
            "typed_per_filter_config": {_LUA: _ENABLED},
            **ok,
        },
        {"match": {"path": "/pause"}, "typed_per_filter_config": {_FAULT: _ENABLED}, **ok},
    ]
    most = longest_stop(drain.seconds)
    pre_stop = lua_filter("pre_stop", least=most - drain.seconds, most=most)
    filters = [extension(*it) | {"disabled": True} for it in ((_LUA, pre_stop), (_FAULT, _PAUSE))]
    manager = http_connection_manager_pb2.HttpConnectionManager(
        stat_prefix="probes",
        route_config={"virtual_hosts": [{"name": "probes", "domains": ["*"], "routes": routes}]},
        http_filters=[*filters, POD_FILTER, extension("envoy.filters.http.router", Router())],
        request_headers_timeout=seconds(10),
        stream_idle_timeout=seconds(most + 60),  # the hook is silent until it answers
    )
    address = socket_address(bind, port)
    address["socket_address"]["ipv4_compat"] = bind == "::"
    network_filter = extension("envoy.filters.network.http_connection_manager", manager)
    return {
        "name": _PROBES,
        "stat_prefix": _PROBES,
        "address": address,
        "ignore_global_conn_limit": True,
        "bypass_overload_manager": True,  # or the kubelet would restart a proxy that sheds load
        "filter_chains": [{"filters": [network_filter]}],
    }


def config_files(
    node_id: str, controller: tuple[str, int], bind: str, probe_port: int, drain: Drain
) -> dict[str, str]:
    """The content of `CONFIG_FOLDER`."""
    config = bootstrap(node_id, _controller(*controller), _ADMIN_SOCKET)
    config.static_resources.clusters.append(
        static_cluster(_PROBES, socket_address("127.0.0.1", probe_port))
    )
    config.static_resources.listeners.add(**_probes(bind, probe_port, drain))
    # Envoy would otherwise never return freed memory. This adds up to a second to its exit.
    config.memory_allocator_manager.bytes_to_release = _BYTES_RELEASED_PER_SECOND
    messages = {BOOTSTRAP_FILE: config} | {
        f"{secret.name}.json": DiscoveryResponse(resources=[packed(secret)])
        for secret in (_IDENTITY, _TRUST)
    }
    return {
        file: MessageToJson(message, preserving_proto_field_name=True, sort_keys=True)
        for file, message in messages.items()
    }
