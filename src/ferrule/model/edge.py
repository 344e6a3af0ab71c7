"""What holds on all ports of a proxy: who the client is, and where requests are recorded."""

import ipaddress
from collections.abc import Iterable
from typing import Literal

from ferrule.model.base import Value
from ferrule.model.guards import Network
from ferrule.model.hops import Hop

LogFormat = Literal["text", "json"]


def networks(texts: Iterable[str]) -> tuple[Network, ...]:
    parsed = (ipaddress.ip_network(text, strict=False) for text in texts)
    return tuple(Network(str(each.network_address), each.prefixlen) for each in parsed)


class LogCollector(Value, frozen=True):
    hop: Hop
    protocol: Literal["envoy", "otlp"]
    source: str  # what the collector knows this proxy by
    takes_queries: bool = False


class Logs(Value, frozen=True):
    stdout: LogFormat | None
    collectors: tuple[LogCollector, ...] = ()


class Tracing(Value, frozen=True):
    hop: Hop
    service_name: str
    percent: float


class Edge(Value, frozen=True):
    logs: Logs
    tracing: Tracing | None = None
    trusted_proxies: tuple[Network, ...] = ()  # their X-Forwarded-For is believed
    proxy_protocol_senders: tuple[Network, ...] = ()  # if there are any, only they may connect

    @property
    def hops(self) -> list[Hop]:
        return [each.hop for each in (*self.logs.collectors, self.tracing) if each]
