"""The settings of a hop's connection pool. Times are in milliseconds.

A route, a Service or a policy each sets only some fields of a `Pool`. A field at its default is
unset, and `merge_pools` takes it from the next source.
"""

from enum import Enum
from functools import lru_cache, reduce
from typing import Any, TypeVar

from msgspec.structs import astuple

from ferrule.model.base import Value


class Balancing(Enum):
    ROUND_ROBIN = "round robin"
    LEAST_REQUEST = "least request"
    RANDOM = "random"
    HASH = "hash"  # by the route's `ForwardingPolicy.hash_keys`


class CircuitBreakers(Value, frozen=True):
    """Limits that each proxy counts on its own. A limit is below 2**32, and 0 means unset."""

    connections: int = 0
    pending_requests: int = 0
    requests: int = 0
    retries: int = 0
    connections_per_server: int = 0


class HealthCheck(Value, frozen=True):
    """An HTTP check if it has a `path`, gRPC if it has a `grpc_service`, and otherwise TCP."""

    interval: int
    timeout: int
    unhealthy_after: int
    healthy_after: int
    path: str | None = None
    host: str = ""
    statuses: tuple[tuple[int, int], ...] = ()  # healthy ranges, end excluded; empty means 200
    port: tuple[int, str] | None = None  # number and name, to check another port of the Service
    grpc_service: str | None = None  # empty for the whole server


class OutlierDetection(Value, frozen=True):
    consecutive_errors: int
    ejection_time: int
    max_ejected_percent: int


class RetryBudget(Value, frozen=True):
    percent: int  # of the requests in the last `interval`
    min_concurrency: int
    interval: int


class SlowStart(Value, frozen=True):
    """Ramps up the traffic to a new endpoint. It needs round robin or least request."""

    window: int
    aggression: float
    least_percent: int


class Pool(Value, frozen=True):
    balancing: Balancing | None = None
    connect_timeout: int = 0
    idle_timeout: int | None = None  # of a connection; 0 turns the timeout off
    limits: CircuitBreakers = CircuitBreakers()
    health_check: HealthCheck | None = None
    slow_start: SlowStart | None = None
    ip_version: int | None = None  # resolve DNS names only to IPv4 (4) or only to IPv6 (6)
    outlier_detection: OutlierDetection | None = None
    retry_budget: RetryBudget | None = None
    prefers_same_zone: bool = False
    proxy_protocol: int | None = None  # the version of the header that starts each connection


UNSET_POOL = Pool()
DEFAULT_POOL = Pool(Balancing.ROUND_ROBIN, connect_timeout=5000)

PoolOrBreakers = TypeVar("PoolOrBreakers", Pool, CircuitBreakers)


@lru_cache(maxsize=256)  # so that the many hops with equal settings share one Pool
def merge_pools(*pools: Pool) -> Pool:
    """Takes each setting from the first pool that sets it, so list the most specific first."""
    return reduce(_merge, pools)


def _merge(specific: PoolOrBreakers, general: PoolOrBreakers) -> PoolOrBreakers:
    kind = type(specific)
    nothing_set = kind()
    if nothing_set in (specific, general):
        return general if specific == nothing_set else specific
    values: list[Any] = []
    for value, fallback, unset in zip(*map(astuple, (specific, general, nothing_set)), strict=True):
        if isinstance(value, CircuitBreakers):
            values.append(_merge(value, fallback))
        else:
            values.append(fallback if value == unset else value)
    return kind(*values)
