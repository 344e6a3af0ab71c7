"""The options for all ports of a proxy: client address detection, logs, metrics and tracing."""

from collections.abc import Iterable
from ipaddress import collapse_addresses, ip_network
from typing import Any, Literal

from ferrule.model.base import Value
from ferrule.model.guards import Network
from ferrule.model.hops import Hop
from ferrule.model.http_options import DEFAULT_HTTP, HttpOptions
from ferrule.model.tracing import Tracing

LogFormat = Literal["text", "json"]


def networks(texts: Iterable[str]) -> tuple[Network, ...]:
    parsed = (ip_network(text, strict=False) for text in texts)
    return tuple(Network(str(cidr.network_address), cidr.prefixlen) for cidr in parsed)


def networks_outside(networks: Iterable[Network], others: Iterable[Network]) -> list[Network]:
    """Those of `networks` that `others`, taken together, do not contain."""
    parsed: list[Any] = [ip_network(str(other), strict=False) for other in others]
    merged = {v: [*collapse_addresses(n for n in parsed if n.version == v)] for v in (4, 6)}

    def is_inside(network: Any) -> bool:
        return any(map(network.subnet_of, merged[network.version]))

    return [cidr for cidr in networks if not is_inside(ip_network(str(cidr), strict=False))]


class Sampling(Value, frozen=True):
    """The share of responses to log, for a range of statuses. Status 0 stands for no response."""

    first: int
    last: int
    percent: float


class LogEntries(Value, frozen=True):
    """Which requests a destination logs, and with which fields."""

    fields: tuple[str, ...] | None = None  # None: the default ones
    request_headers: tuple[str, ...] = ()
    response_headers: tuple[str, ...] = ()
    sampling: tuple[Sampling, ...] | None = None  # None: every request


class LogCollector(Value, frozen=True):
    hop: Hop
    protocol: Literal["envoy", "otlp"]
    source: str  # the name under which the collector files these logs
    takes_queries: bool = False  # whether the logged path includes the query string
    entries: LogEntries = LogEntries()


class Logs(Value, frozen=True):
    stdout: LogFormat | None
    collectors: tuple[LogCollector, ...] = ()
    stdout_entries: LogEntries = LogEntries()


class Metrics(Value, frozen=True):
    requests: bool = True
    latency: bool = True
    labels: tuple[str, ...] = ("Backend", "Namespace", "Route")


class ProxyOptions(Value, frozen=True):
    logs: Logs
    tracing: Tracing | None = None
    trusted_proxies: tuple[Network, ...] = ()  # their X-Forwarded-For is trusted
    proxy_protocol_senders: tuple[Network, ...] = ()  # if there are any, only they may connect
    http: HttpOptions = DEFAULT_HTTP
    metrics: Metrics = Metrics()

    @property
    def hops(self) -> list[Hop]:
        return [sink.hop for sink in (*self.logs.collectors, self.tracing) if sink]
