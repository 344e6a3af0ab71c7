"""A cluster for each distinct hop.

A cluster's name covers all that it is made from, so none is ever replaced in place, which would
fail requests: routes move to a new one. Hops with different TLS never share a pool.
"""

from collections.abc import Iterable
from typing import Any

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.endpoint.v3.endpoint_pb2 import ClusterLoadAssignment
from envoy.extensions.clusters.dns.v3.dns_cluster_pb2 import DnsCluster
from envoy.extensions.upstreams.http.v3.http_protocol_options_pb2 import HttpProtocolOptions

from ferrule.envoy import tls
from ferrule.envoy.resource import (
    FROM_ADS,
    Key,
    Kind,
    Resource,
    digest,
    extension,
    packed,
    seconds,
    serialise,
    socket_address,
)
from ferrule.model.hops import Address, Hop, Protocol, Refused, Tls

# No cluster has this name, so the traffic that is sent to it is refused.
NO_CLUSTER = "refused"

_OPTIONS = HttpProtocolOptions.DESCRIPTOR.full_name
HTTP2 = {_OPTIONS: packed(HttpProtocolOptions(explicit_http_config={"http2_protocol_options": {}}))}

# Envoy's own limit of 1,024 would refuse traffic that a busy service takes easily.
_CEILING = {"value": 100_000}
_COMMON = serialise(
    Cluster(
        connect_timeout=seconds(5),
        per_connection_buffer_limit_bytes={"value": 32 << 10},
        circuit_breakers={
            "thresholds": [
                dict.fromkeys(("max_connections", "max_pending_requests", "max_requests"), _CEILING)
            ]
        },
    )
)
_DNS = extension(
    "envoy.cluster.dns", DnsCluster(dns_lookup_family="V4_PREFERRED", respect_dns_ttl=True)
)


def cluster_name(hop: Hop) -> str:
    server, security = hop.server, hop.security
    secured = (security.verification, security.identity) if isinstance(security, Tls) else None
    variant = digest(
        repr(
            (server.service.kind, server.port_name, server.dns_names, hop.protocol, secured)
        ).encode()
    )
    return f"{server.service.path}/{server.port}/{'tls' if secured else 'plain'}/{variant}"


def name_for(hop: Hop | Refused) -> str:
    return cluster_name(hop) if isinstance(hop, Hop) else NO_CLUSTER


def cluster(hop: Hop) -> Resource:
    name, dns_names = cluster_name(hop), hop.server.dns_names
    needs: list[Key] = []
    fields: dict[str, Any]
    if dns_names:
        fields = {"cluster_type": _DNS, "load_assignment": _assignment(name, dns_names)}
    else:
        fields = {"type": "EDS", "eds_cluster_config": {"eds_config": FROM_ADS}}
        needs.append((Kind.ENDPOINTS, name))
    if hop.protocol is Protocol.HTTP2:
        fields["typed_extension_protocol_options"] = HTTP2
    if isinstance(hop.security, Tls):
        fields["transport_socket"] = tls.upstream_socket(hop.security, hop.protocol)
        needs += [
            (Kind.SECRET, tls.hop_secret_name(each)) for each in tls.materials_of(hop.security)
        ]
    body = serialise(Cluster(name=name, **fields)) + _COMMON  # protobuf merges what is joined
    return Resource(Kind.CLUSTER, name, body, tuple(needs), resolves_dns=bool(dns_names))


def members(addresses: Iterable[Address]) -> list[dict[str, Any]]:
    return [{"endpoint": {"address": socket_address(at.host, at.port)}} for at in addresses]


def _assignment(name: str, addresses: Iterable[Address]) -> Any:
    groups = [{"lb_endpoints": found}] if (found := members(addresses)) else []
    return ClusterLoadAssignment(cluster_name=name, endpoints=groups)


def endpoints(name: str, addresses: Iterable[Address]) -> Resource:
    return Resource(Kind.ENDPOINTS, name, serialise(_assignment(name, addresses)))
