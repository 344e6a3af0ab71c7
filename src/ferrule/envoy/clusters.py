"""A cluster for each distinct hop.

Updating a cluster in place fails requests. So its name has a hash of its settings, and on a
change the routes move to a new cluster. Hops with different TLS never share connections.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from typing import Any

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.endpoint.v3.endpoint_pb2 import ClusterLoadAssignment
from envoy.extensions.clusters.dns.v3.dns_cluster_pb2 import DnsCluster
from envoy.extensions.transport_sockets.proxy_protocol.v3 import upstream_proxy_protocol_pb2
from envoy.extensions.transport_sockets.raw_buffer.v3.raw_buffer_pb2 import RawBuffer
from msgspec.structs import replace

from ferrule.envoy import cluster_stats, pools, resource, tls
from ferrule.envoy.patches import patched
from ferrule.envoy.resource import Key, XdsResource, XdsType, extension, serialise, socket_address
from ferrule.model.hops import Address, Hop, Protocol, Refused, Server, Tls
from ferrule.model.pools import DEFAULT_POOL, Pool, merge_pools

# No cluster has this name, so the traffic that is sent to it is refused.
NO_CLUSTER = "refused"

_DNS_FAMILIES = {None: "V4_PREFERRED", 4: "V4_ONLY", 6: "V6_ONLY"}
EDS_FROM_ADS = {"eds_config": resource.FROM_ADS}

AddressLookup = Callable[[Server], Iterable[Address]]


@lru_cache(maxsize=1024)  # its cluster and then its routes ask, and one object may have this many
def cluster_name(hop: Hop) -> str:
    server, security = hop.server, hop.security
    secured = None
    if isinstance(security, Tls):
        secured = (security.verification, security.identity, security.parameters)
    # Stating a default must not split a Service's connections, or its circuit breakers' counts.
    pool = None if (filled := merge_pools(hop.pool, DEFAULT_POOL)) == DEFAULT_POOL else filled
    destination = (server.service.kind, server.port_name, server.dns_names, hop.shares)
    patches = (patch.text for patch in hop.patches)
    variant = _variant((destination, hop.protocol, secured, pool, *patches))
    return f"{server.service.path}/{server.port}/{'tls' if secured else 'plain'}/{variant}"


@lru_cache(maxsize=256)  # most hops differ only in their Service
def _variant(settings: tuple[Hashable, ...]) -> str:
    return resource.digest(repr(settings).encode())


def name_for(hop: Hop | Refused) -> str:
    return cluster_name(hop) if isinstance(hop, Hop) else NO_CLUSTER


def authority(hop: Hop) -> str:
    """The `Host` of the requests that the proxy itself sends over this hop."""
    if isinstance(hop.security, Tls) and hop.security.verification.server_name:
        return hop.security.verification.server_name
    if hop.server.dns_names:
        return hop.server.dns_names[0].host.removesuffix(".")
    return f"{hop.server.service.name}.{hop.server.service.namespace}.svc"


@lru_cache(maxsize=64)
def _encoded_pool(pool: Pool, protocol: Protocol) -> bytes:
    return serialise(pools.cluster_settings(merge_pools(pool, DEFAULT_POOL), protocol))


def _pool_of(hop: Hop) -> Pool:
    """The hop's pool, with a Host for its health check.

    Envoy's default is the cluster's name, which is not a valid host.
    """
    check = hop.pool.health_check
    if check is None or check.host:
        return hop.pool
    return replace(hop.pool, health_check=replace(check, host=authority(hop)))


def _with_proxy_protocol(message: Cluster, version: int) -> None:
    """The header goes before any TLS, so its transport socket wraps the cluster's own."""
    plain = extension("envoy.transport_sockets.raw_buffer", RawBuffer())
    wrapper = upstream_proxy_protocol_pb2.ProxyProtocolUpstreamTransport(
        config={"version": f"V{version}"},
        transport_socket=message.transport_socket if message.transport_socket.name else plain,
    )
    socket = extension("envoy.transport_sockets.upstream_proxy_protocol", wrapper)
    message.transport_socket.CopyFrom(Cluster(transport_socket=socket).transport_socket)


def cluster(hop: Hop, name: str | None = None) -> XdsResource:
    name, dns_names = name or cluster_name(hop), hop.server.dns_names
    needs: list[Key] = []
    if dns_names:
        family = _DNS_FAMILIES[hop.pool.ip_version]
        dns = DnsCluster(dns_lookup_family=family, respect_dns_ttl=True)
        message = Cluster(name=name, cluster_type=extension("envoy.cluster.dns", dns))
        message.load_assignment.CopyFrom(_assignment(name, hop, lambda server: server.dns_names))
    else:
        message = Cluster(name=name, type=Cluster.EDS, eds_cluster_config=EDS_FROM_ADS)
        needs.append((XdsType.ENDPOINTS, name))
    message.alt_stat_name = cluster_stats.backend_name(hop)
    if hop.shares:
        message.common_lb_config.locality_weighted_lb_config.SetInParent()
    if isinstance(hop.security, Tls):
        message.MergeFrom(Cluster(transport_socket=tls.upstream_socket(hop.security, hop.protocol)))
        secrets = map(tls.hop_secret_name, tls.materials_of(hop.security))
        needs += ((XdsType.SECRET, secret) for secret in secrets)
    if hop.pool.proxy_protocol:
        _with_proxy_protocol(message, hop.pool.proxy_protocol)
    pool = _encoded_pool(_pool_of(hop), hop.protocol)
    body = resource.merged(serialise(message), pool, cluster_stats.matcher(hop))
    warms_slowly = bool(dns_names or hop.pool.health_check)
    if hop.patches:
        message = patched(Cluster.FromString(body), "Cluster", hop.patches)
        body, warms_slowly = serialise(message), bool(dns_names or message.health_checks)
    return XdsResource(
        XdsType.CLUSTER, name, body, tuple(needs), warms_slowly, is_patched=bool(hop.patches)
    )


def lb_endpoints(addresses: Iterable[Address]) -> list[dict[str, Any]]:
    """Logs, metrics and the admin interface show an endpoint's `hostname`."""
    return [
        {"endpoint": {"address": socket_address(at.host, at.port), "hostname": at.pod}}
        for at in addresses
    ]


def _server_endpoints(hop: Hop, server: Server, addresses: AddressLookup) -> list[dict[str, Any]]:
    serving = list(addresses(server))
    found, check = lb_endpoints(serving), hop.pool.health_check
    if check and check.port:
        number, name = check.port
        ports = {at.host: at.port for at in addresses(Server(server.service, number, name))}
        for at, member in zip(serving, found, strict=True):
            member["endpoint"]["health_check_config"] = {"port_value": ports.get(at.host, number)}
    return found


def locality(number: int, weight: int, members: list[dict[str, Any]]) -> dict[str, Any]:
    """A locality, which is how a cluster divides its traffic by weight."""
    weighted = {"locality": {"zone": str(number)}, "load_balancing_weight": {"value": weight}}
    return weighted | {"lb_endpoints": members}


def _zones(hop: Hop, addresses: AddressLookup) -> list[dict[str, Any]]:
    """One group of endpoints, or one for each zone if the hop prefers the proxy's own."""
    members = _server_endpoints(hop, hop.server, addresses)
    if not hop.pool.prefers_same_zone:
        return [{"lb_endpoints": members}]
    by_zone = defaultdict(list)
    for at, member in zip(addresses(hop.server), members, strict=True):
        by_zone[at.zone].append(member)
    return [{"locality": {"zone": zone}, "lb_endpoints": by_zone[zone]} for zone in sorted(by_zone)]


def _assignment(name: str, hop: Hop, addresses: AddressLookup) -> ClusterLoadAssignment:
    groups = [
        locality(number, weight, _server_endpoints(hop, server, addresses))
        for number, (server, weight) in enumerate(hop.shares)
    ] or _zones(hop, addresses)
    filled = [group for group in groups if group["lb_endpoints"]]
    return ClusterLoadAssignment(cluster_name=name, endpoints=filled)


def endpoints(name: str, addresses: Iterable[Address]) -> XdsResource:
    groups = [{"lb_endpoints": found}] if (found := lb_endpoints(addresses)) else []
    assignment = ClusterLoadAssignment(cluster_name=name, endpoints=groups)
    return XdsResource(XdsType.ENDPOINTS, name, serialise(assignment))


def hop_endpoints(name: str, hop: Hop, addresses: AddressLookup) -> XdsResource:
    return XdsResource(XdsType.ENDPOINTS, name, serialise(_assignment(name, hop, addresses)))
