"""A Gateway's addresses, from its Service. No I/O."""

from typing import NamedTuple

from ferrule.kube.api import Json

_MAX_ADDRESSES = 16  # the limit on a Gateway's status.addresses


class AddressReport(NamedTuple):
    addresses: tuple[str, ...] = ()
    address_error: tuple[str, str] | None = None
    pod_failure: tuple[str, str] | None = None
    cluster_ips: tuple[str, ...] = ()


# For a Gateway that is no longer served but keeps its Service. Ferrule still writes its status.
LEFT_OVER = AddressReport((), ("Pending", "The Gateway's class does not exist."))


def address_report(
    service: Json | None,
    requested: tuple[str, ...],
    failure: str | None,
    node_ips: tuple[str, ...] | None,
) -> AddressReport:
    """The Gateway's addresses, or why it has none.

    `failure` is why an object could not be written, or why no Pod runs. `node_ips` is None unless
    the proxies listen on their nodes' ports.
    """
    assigned = _assigned(service, node_ips)[:_MAX_ADDRESSES] if service else ()
    error = None
    if failure:
        error = "NoResources", failure
    elif service and (unmet := _unmet(service, requested, assigned)):
        error = "AddressNotUsable", unmet
    elif not assigned:
        error = "AddressNotAssigned", "The Gateway's Service has no address yet."
    cluster_ips = tuple(service["spec"].get("clusterIPs", ())) if service else ()
    return AddressReport(assigned, error, cluster_ips=cluster_ips)


def _assigned(service: Json, node_ips: tuple[str, ...] | None) -> tuple[str, ...]:
    if service["spec"]["type"] != "LoadBalancer":
        return tuple(service["spec"].get("clusterIPs", ())) if node_ips is None else node_ips
    entries = service.get("status", {}).get("loadBalancer", {}).get("ingress", ())
    return tuple(filter(None, (entry.get("ip") or entry.get("hostname") for entry in entries)))


def _unmet(service: Json, requested: tuple[str, ...], assigned: tuple[str, ...]) -> str | None:
    if set(requested) <= set(assigned):
        return None
    if service["spec"]["type"] != "LoadBalancer":
        return "A static address needs a Service of type LoadBalancer."
    if len(requested) > 1:
        return "A Service can ask for only one static address."
    return f"The load balancer has not assigned {requested[0]}."
