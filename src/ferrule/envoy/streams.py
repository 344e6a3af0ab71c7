"""The filters that forward whole TCP connections and UDP datagrams."""

from collections.abc import Iterable, Sequence
from typing import Any

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.endpoint.v3.endpoint_pb2 import ClusterLoadAssignment
from envoy.extensions.filters.network.tcp_proxy.v3.tcp_proxy_pb2 import TcpProxy
from envoy.extensions.filters.udp.udp_proxy.v3 import route_pb2, udp_proxy_pb2

from ferrule.envoy import clusters, lifetimes, pools, retries
from ferrule.envoy.access_log import stream_logs
from ferrule.envoy.resource import XdsResource, XdsType, extension, seconds, serialise
from ferrule.model.actions import Backend, hops_of
from ferrule.model.hops import Address, Hop, Protocol
from ferrule.model.pools import DEFAULT_POOL, Balancing
from ferrule.model.ports import StreamRoute
from ferrule.model.proxy_options import Logs

_DISCARD = Address("127.0.0.1", 9)
# Envoy would drop every datagram of over 1,500 bytes, such as a large DNS answer.
UDP_SOCKET = {"max_rx_datagram_size": {"value": 65_535}}


def tcp_proxy(route: StreamRoute, logs: Logs, checks_clients: bool) -> dict[str, Any]:
    shares = [
        {"name": clusters.name_for(backend.hop), "weight": backend.weight}
        for backend in route.backends
    ]
    max_duration = seconds(lifetimes.STREAM_SECONDS) if checks_clients else None
    hashes = any(hop.pool.balancing is Balancing.HASH for hop in hops_of(route.backends))
    proxy = TcpProxy(
        stat_prefix="gateway",
        weighted_clusters={"clusters": shares or [{"name": clusters.NO_CLUSTER, "weight": 1}]},
        hash_policy=[{"source_ip": {}}] if hashes else [],
        access_log=stream_logs(logs, str(route.origin)),
        max_connect_attempts={"value": retries.CONNECT_ATTEMPTS},
        max_downstream_connection_duration=max_duration,
    )
    return extension("envoy.filters.network.tcp_proxy", proxy)


def is_weighted(route: StreamRoute) -> bool:
    """Whether the backends must be joined in one cluster, since the UDP proxy takes only one."""
    return len(route.backends) > 1


def _udp_cluster_name(route: StreamRoute) -> str:
    if is_weighted(route):
        return f"{route.origin.path}/udp"
    return clusters.name_for(route.backends[0].hop) if route.backends else clusters.NO_CLUSTER


def udp_proxy(route: StreamRoute | None) -> dict[str, Any]:
    cluster = _udp_cluster_name(route) if route else clusters.NO_CLUSTER
    action = extension("route", route_pb2.Route(cluster=cluster))
    config = udp_proxy_pb2.UdpProxyConfig(
        stat_prefix="gateway",
        matcher={"on_no_match": {"action": action}},
        upstream_socket_config=UDP_SOCKET,
    )
    return extension("envoy.filters.udp_listener.udp_proxy", config)


def weighted_cluster(
    route: StreamRoute, addresses: Iterable[tuple[Backend, Sequence[Address]]]
) -> tuple[XdsResource, XdsResource]:
    """One cluster for several UDP backends, and its endpoints.

    Each backend is a weighted locality. A refused backend's datagrams go to the discard port.
    """
    name = _udp_cluster_name(route)
    cluster = Cluster(name=name, type=Cluster.EDS, eds_cluster_config=clusters.EDS_FROM_ADS)
    cluster.MergeFrom(pools.cluster_settings(DEFAULT_POOL, Protocol.UDP))
    cluster.common_lb_config.locality_weighted_lb_config.SetInParent()
    groups = []
    for number, (backend, found) in enumerate(addresses):
        members = clusters.lb_endpoints(found if isinstance(backend.hop, Hop) else [_DISCARD])
        groups.append(clusters.locality(number, backend.weight, members))
    endpoints = ClusterLoadAssignment(cluster_name=name, endpoints=groups)
    return (
        XdsResource(XdsType.CLUSTER, name, serialise(cluster), needs=((XdsType.ENDPOINTS, name),)),
        XdsResource(XdsType.ENDPOINTS, name, serialise(endpoints)),
    )
