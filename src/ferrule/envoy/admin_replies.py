"""Reads what Envoy's admin interface says of a running proxy."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct

from ferrule.envoy.render import Data
from ferrule.envoy.resource import XdsType
from ferrule.model.hops import Address

_FLAWS = {
    "failed_active_health_check": "failing its health check",
    "failed_outlier_check": "ejected",
    "pending_active_hc": "not yet checked",
    "pending_dynamic_removal": "being removed",
}
_TYPES = frozenset(XdsType)


def dynamic_resources(dump: Any) -> Iterator[Data]:
    """The resources in a `/config_dump` that came by xDS and are in use.

    Their versions are left out, since those are hashes of what may be a credential.
    """
    if isinstance(dump, list):
        for member in dump:
            yield from dynamic_resources(member)
    elif isinstance(dump, dict) and dump.get("@type") in _TYPES:
        yield dump
    elif isinstance(dump, dict):
        for key, member in dump.items():
            if not key.startswith(("static_", "inline_", "bootstrap", "draining_", "error_")):
                yield from dynamic_resources(member)


class Endpoint(Struct):
    """One endpoint, summed over the proxies. A backend with none has a row with no address."""

    backend: str
    address: str
    pod: str
    health: dict[str, int]  # how many proxies find it in each state
    requests: int = 0
    failures: int = 0  # those that got a 5xx or no response


def _hosts(clusters: Data) -> Iterator[tuple[tuple[str, str, str], str, Counter[str]]]:
    for cluster in clusters.get("cluster_statuses", ()):
        backend = cluster.get("observability_name", cluster["name"])
        if backend == cluster["name"].replace(":", "_"):  # an internal cluster, not a backend
            continue
        if "host_statuses" not in cluster:
            yield (backend, "", ""), "no endpoints", Counter()
        for host in cluster.get("host_statuses", ()):
            at, status = host["address"]["socket_address"], host["health_status"]
            address = Address(at["address"], at["port_value"]).authority
            state = next((words for flag, words in _FLAWS.items() if status.get(flag)), "healthy")
            counts = Counter({each["name"]: int(each.get("value", 0)) for each in host["stats"]})
            yield (backend, address, host.get("hostname", "")), state, counts


def endpoints(clusters_by_proxy: Mapping[str, Data]) -> list[Endpoint]:
    """Adds up the endpoints in each proxy's `/clusters`, where a backend may have several."""
    rows: dict[tuple[str, str, str], Endpoint] = {}
    for clusters in clusters_by_proxy.values():
        states: dict[tuple[str, str, str], str] = {}
        for key, state, counts in _hosts(clusters):
            row = rows.setdefault(key, Endpoint(*key, {}))
            # Without the router's dynamic statistics, `rq_error` leaves out 5xx responses.
            ended = counts["rq_total"] - counts["rq_active"] + counts["cx_connect_fail"]
            row.requests += ended
            row.failures += max(0, ended - counts["rq_success"])
            if states.get(key, "healthy") == "healthy":
                states[key] = state
        for key, state in states.items():
            rows[key].health[state] = rows[key].health.get(state, 0) + 1
    return [rows[key] for key in sorted(rows)]


def log_levels(reply: str) -> dict[str, str]:
    """By component, from the answer of `/logging`."""
    pairs = (line.strip().partition(": ") for line in reply.splitlines())
    return {component: level for component, _, level in pairs if level}
