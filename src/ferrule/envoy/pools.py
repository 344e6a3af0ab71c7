"""The fields of a cluster that say how its connections are made, balanced and health-checked."""

from typing import Any

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.core.v3 import health_check_pb2
from envoy.extensions.load_balancing_policies.least_request.v3.least_request_pb2 import LeastRequest
from envoy.extensions.load_balancing_policies.random.v3.random_pb2 import Random
from envoy.extensions.load_balancing_policies.round_robin.v3.round_robin_pb2 import RoundRobin
from envoy.extensions.upstreams.http.v3.http_protocol_options_pb2 import HttpProtocolOptions

from ferrule.envoy import codecs
from ferrule.envoy.filters.newer_api import add_budget_interval
from ferrule.envoy.resource import extension, seconds
from ferrule.model.hops import Protocol
from ferrule.model.pools import Balancing, HealthCheck, OutlierDetection, Pool, SlowStart

# Envoy's own limit of 1,024 would refuse traffic that a busy service takes easily.
_CEILING = 100_000
# Envoy's own limit is three retries at once. This one lets every request of a lost endpoint move,
# and still keeps retries from multiplying the load on a Service that is failing as a whole.
_RETRY_BUDGET = {"budget_percent": {"value": 60}, "min_retry_concurrency": {"value": 256}}
# Probes keep a NAT from dropping an idle connection, and find an endpoint that has vanished.
_KEEPALIVE = {
    "keepalive_time": {"value": 60},
    "keepalive_interval": {"value": 10},
    "keepalive_probes": {"value": 3},
}


def protocol_options(protocol: Protocol, idle_timeout: int | None = None) -> Cluster:
    """A partial cluster, to be merged into another."""
    cluster, options = Cluster(), HttpProtocolOptions()
    if protocol is Protocol.HTTP2:
        options.explicit_http_config.http2_protocol_options.CopyFrom(codecs.HTTP2_WITH_SERVERS)
    elif idle_timeout is None:
        return cluster
    else:
        options.explicit_http_config.http_protocol_options.SetInParent()
    if idle_timeout is not None:
        options.common_http_protocol_options.idle_timeout.FromMilliseconds(idle_timeout)
    cluster.typed_extension_protocol_options[options.DESCRIPTOR.full_name].Pack(options)
    return cluster


def _circuit_breakers(pool: Pool) -> dict[str, Any]:
    limits, budget = pool.limits, _RETRY_BUDGET
    if own := pool.retry_budget:
        budget = {
            "budget_percent": {"value": own.percent},
            "min_retry_concurrency": {"value": own.min_concurrency},
        }
    overall = {
        "max_connections": {"value": limits.connections or _CEILING},
        "max_pending_requests": {"value": limits.pending_requests or _CEILING},
        "max_requests": {"value": limits.requests or _CEILING},
        "max_retries": {"value": limits.retries} if limits.retries else None,
        "retry_budget": None if limits.retries else budget,
    }
    per_server = limits.connections_per_server
    per_host = [{"max_connections": {"value": per_server}}] if per_server else []
    return {"thresholds": [overall], "per_host_thresholds": per_host}


def _health_check(check: HealthCheck, protocol: Protocol) -> health_check_pb2.HealthCheck:
    request = health_check_pb2.HealthCheck.HttpHealthCheck(
        path=check.path,
        host=check.host,
        codec_client_type="HTTP2" if protocol is Protocol.HTTP2 else "HTTP1",
        expected_statuses=[{"start": start, "end": end} for start, end in check.statuses],
    )
    is_grpc = check.grpc_service is not None
    call = {"service_name": check.grpc_service, "authority": check.host}
    return health_check_pb2.HealthCheck(
        interval=seconds(check.interval / 1000),
        # Envoy would otherwise wait a minute between checks until the first request.
        no_traffic_interval=seconds(check.interval / 1000),
        timeout=seconds(check.timeout / 1000),
        unhealthy_threshold={"value": check.unhealthy_after},
        healthy_threshold={"value": check.healthy_after},
        http_health_check=request if check.path else None,
        grpc_health_check=call if is_grpc else None,
        tcp_health_check=None if check.path or is_grpc else {},
    )


def _outlier_detection(detection: OutlierDetection) -> dict[str, Any]:
    time = detection.ejection_time / 1000
    return {
        "consecutive_5xx": {"value": detection.consecutive_errors},
        "base_ejection_time": seconds(time),
        "max_ejection_time": seconds(10 * time),
        "interval": seconds(min(time, 10)),  # an endpoint comes back only at one of these ticks
        "max_ejection_percent": {"value": detection.max_ejected_percent},
        "enforcing_success_rate": {"value": 0},  # Envoy would also eject by statistics
        "successful_active_health_check_uneject_host": {"value": False},
    }


def _slow_start(start: SlowStart) -> dict[str, Any]:
    return {
        "slow_start_window": seconds(start.window / 1000),
        "aggression": {"default_value": start.aggression, "runtime_key": "slow_start"},
        "min_weight_percent": {"value": start.least_percent},
    }


def _balancer(pool: Pool) -> dict[str, Any]:
    """The cluster's load-balancing fields.

    Only Envoy's extensions can keep all traffic in one zone. Its older fields spread it evenly.
    """
    balancing = pool.balancing or Balancing.ROUND_ROBIN
    name = "ring_hash" if balancing is Balancing.HASH else balancing.name.lower()
    ramp = {"slow_start_config": _slow_start(pool.slow_start)} if pool.slow_start else {}
    if not pool.prefers_same_zone:
        return {"lb_policy": name.upper()} | ({f"{name}_lb_config": ramp} if ramp else {})
    zones = {"min_cluster_size": {"value": 1}, "force_local_zone": {"min_size": {"value": 1}}}
    kind: Any = {"round_robin": RoundRobin, "least_request": LeastRequest, "random": Random}[name]
    config = kind(locality_lb_config={"zone_aware_lb_config": zones}, **ramp)
    policy = {"typed_extension_config": extension(f"envoy.load_balancing_policies.{name}", config)}
    return {"load_balancing_policy": {"policies": [policy]}}


def cluster_settings(pool: Pool, protocol: Protocol) -> Cluster:
    """A partial cluster, to be merged into another."""
    outliers = pool.outlier_detection
    cluster = Cluster(
        **_balancer(pool),
        outlier_detection=_outlier_detection(outliers) if outliers else None,
        # A connection that starts with one client's address is of no use once that client has left.
        connection_pool_per_downstream_connection=bool(pool.proxy_protocol),
        connect_timeout=seconds(pool.connect_timeout / 1000),
        per_connection_buffer_limit_bytes={"value": 32 << 10},
        upstream_connection_options={"tcp_keepalive": _KEEPALIVE},
        circuit_breakers=_circuit_breakers(pool),
    )
    cluster.MergeFrom(protocol_options(protocol, pool.idle_timeout))
    if pool.health_check:
        cluster.health_checks.append(_health_check(pool.health_check, protocol))
        cluster.ignore_health_on_host_removal = True
    if pool.health_check or outliers:
        # With most servers failing, Envoy would otherwise send requests to them all.
        cluster.common_lb_config.healthy_panic_threshold.value = 0
    if pool.retry_budget and not pool.limits.retries:
        budget = cluster.circuit_breakers.thresholds[0].retry_budget
        add_budget_interval(budget, pool.retry_budget.interval)
    return cluster
