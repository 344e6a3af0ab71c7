"""Static Envoy configurations: the least that serves each traffic, and the servers behind it."""

from bench.requests.traffic import (
    AUTH_HOST,
    AUTH_PORT,
    AUTH_TIMEOUT,
    BACKEND_PORT,
    CA,
    Traffic,
    certificate,
)
from tests.support.kuadrant.proxy import socket_at, static_cluster, typed

ADMIN_PORT = 18090  # of the servers


def _text(blob):
    return {"inline_string": blob.bytes().decode()}


def _tls(context, **fields):
    return {"name": "tls", "typed_config": typed(f"transport_sockets.tls.v3.{context}", **fields)}


def _key_pair(leaf):
    return {
        "certificate_chain": _text(leaf.cert_chain_pems[0]),
        "private_key": _text(leaf.private_key_pem),
    }


def _server_tls(host, *protocols):
    common = {"tls_certificates": [_key_pair(certificate(host))], "alpn_protocols": protocols}
    return _tls("DownstreamTlsContext", common_tls_context=common)


def _listener(address, port, domain, action, filters=(), tls=None):
    chain = [*filters, typed("filters.http.router.v3.Router")]
    host = {"name": "only", "domains": [domain], "routes": [{"match": {"prefix": "/"}, **action}]}
    manager = typed(
        "filters.network.http_connection_manager.v3.HttpConnectionManager",
        stat_prefix="http",
        route_config={"virtual_hosts": [host]},
        http_filters=[{"name": each["@type"], "typed_config": each} for each in chain],
    )
    filter_chain = {"filters": [{"name": "http", "typed_config": manager}], "transport_socket": tls}
    return {"address": socket_at(address, port), "filter_chains": [filter_chain]}


def _auth_cluster():
    name = {"san_type": "DNS", "matcher": {"exact": AUTH_HOST}}
    trust = {"trusted_ca": _text(CA.cert_pem), "match_typed_subject_alt_names": [name]}
    tls = _tls("UpstreamTlsContext", common_tls_context={"validation_context": trust})
    return static_cluster("auth", AUTH_PORT, http2_protocol_options={}, transport_socket=tls)


def minimal(kinds, host, port_offset):
    """One route and Envoy's defaults: no log, no normalisation, no header removed."""
    server = {"envoy_grpc": {"cluster_name": "auth"}, "timeout": AUTH_TIMEOUT}
    asking = typed("filters.http.ext_authz.v3.ExtAuthz", grpc_service=server)
    listeners = [
        _listener(
            *("127.0.0.1", traffic.port + port_offset, host, {"route": {"cluster": "app"}}),
            filters=[asking] if traffic is Traffic.AUTH else [],
            tls=_server_tls(host, "h2", "http/1.1") if traffic is Traffic.TLS else None,
        )
        for traffic in kinds
    ]
    clusters = [static_cluster("app", BACKEND_PORT), _auth_cluster()]
    return {"static_resources": {"listeners": listeners, "clusters": clusters}}


def tls_tunnels(address, port, hosts, identity):
    """Wraps connections in TLS with a client certificate, which h2load cannot present.

    `hosts` has the SNI for each port to listen on. Every handshake is a full one.
    """
    common = {
        "tls_certificates": [_key_pair(identity)],
        "tls_params": {"tls_maximum_protocol_version": "TLSv1_3"},
    }
    listeners, clusters = [], []
    for own_port, host in hosts.items():
        tcp = typed("filters.network.tcp_proxy.v3.TcpProxy", stat_prefix="tcp", cluster=host)
        chain = {"filters": [{"name": "tcp", "typed_config": tcp}]}
        listeners.append({"address": socket_at("127.0.0.1", own_port), "filter_chains": [chain]})
        tls = _tls("UpstreamTlsContext", sni=host, max_session_keys=0, common_tls_context=common)
        clusters.append(static_cluster(host, port, address, transport_socket=tls))
    return {"static_resources": {"listeners": listeners, "clusters": clusters}}


def servers(addresses):
    """The backend, and an auth server that allows everything."""
    # Two bytes that are also a CheckResponse whose status is OK.
    body = {"inline_string": "\n\0"}
    answer = {"direct_response": {"status": 200, "body": body}}
    # A direct response cannot be gRPC, so the auth server frames that of the backend.
    framing = typed(
        "filters.http.grpc_http1_reverse_bridge.v3.FilterConfig",
        content_type="text/plain",
        withhold_grpc_frames=True,
    )
    asking_backend = {"route": {"cluster": "app"}}
    listeners = [
        each
        for address in addresses
        for each in (
            _listener(address, BACKEND_PORT, "*", answer),
            _listener(
                address, AUTH_PORT, "*", asking_backend, [framing], _server_tls(AUTH_HOST, "h2")
            ),
        )
    ]
    clusters = [static_cluster("app", BACKEND_PORT)]
    return {
        "admin": {"address": socket_at("127.0.0.1", ADMIN_PORT)},
        "static_resources": {"listeners": listeners, "clusters": clusters},
    }
