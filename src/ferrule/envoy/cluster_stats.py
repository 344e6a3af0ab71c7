"""The few statistics that a proxy keeps for each backend."""

from envoy.config.metrics.v3.stats_pb2 import StatsMatcher

from ferrule.envoy.filters.newer_api import stats_matcher_field
from ferrule.model.hops import Hop


def backend_name(hop: Hop) -> str:
    """The label of a hop's cluster. Envoy splits the name of a statistic at its dots."""
    servers = [server for server, _ in hop.shares] or [hop.server]
    return "+".join(server.service.path for server in servers).replace(".", "_")


def matcher(hop: Hop) -> bytes:
    """The serialised fields of a Cluster that choose which of its statistics are kept."""
    kept = ["membership_healthy", "upstream_rq_retry", "upstream_cx_connect_fail"]
    if hop.pool.health_check or hop.pool.outlier_detection:
        kept.append("membership_total")
    if hop.pool.outlier_detection:
        kept += ("outlier_detection.ejections_active", "outlier_detection.ejections_enforced_total")
    # A prefix that ends in a dot also matches the name before that dot. With any other kind of
    # pattern, Envoy stores the name of each statistic that it rejects, at 6 KB a cluster.
    backend = backend_name(hop)
    patterns = [{"prefix": f"cluster.{backend}.{name}."} for name in kept]
    return stats_matcher_field(StatsMatcher(inclusion_list={"patterns": patterns}))
