"""How a Gateway's `proxy` settings combine with its class's, and which it may not set."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import reduce
from typing import Any, TypeVar, get_args

from msgspec.structs import asdict, replace

from ferrule.model.proxy_options import networks, networks_outside
from ferrule.resources.base import Spec, field_value
from ferrule.resources.proxy_settings import (
    PodSettings,
    PrivilegedField,
    ProxySettings,
    ServiceSettings,
)

Part = TypeVar("Part", PodSettings, ServiceSettings)

# Well-known annotations by which other controllers give a Pod or its Secret more than Ferrule does.
_PRIVILEGED_ANNOTATION = re.compile(
    # Another network, or a chosen address.
    r"(k8s\.v1\.cni\.cncf\.io|v1\.multus-cni\.io|cni\.projectcalico\.org|k8s\.ovn\.org)/"
    r"|([^/]*\.)?ovn\.kubernetes\.io/"
    # A chosen program or volume, in an injected container.
    r"|sidecar\.istio\.io/(proxyImage|userVolume|bootstrapOverride)|inject\.istio\.io/"
    r"|config\.linkerd\.io/[a-z]+-image|dapr\.io/sidecar-image|vault\.hashicorp\.com/"
    # A cloud role, or a device of the node.
    r"|iam\.amazonaws\.com/|cdi\.k8s\.io/|io\.kubernetes\.cri-o\.|io\.katacontainers\."
    # A copy of the proxy's key, with which xDS gives out the listeners' keys.
    r"|(replicator\.v1\.mittwald\.de|reflector\.v1\.k8s\.emberstack\.com|kubed\.appscode\.com)/"
)
_SOURCE_RANGES = "service.beta.kubernetes.io/load-balancer-source-ranges"  # the field wins over it


def forbidden_annotations(keys: Iterable[str] | None, of_class: ProxySettings) -> list[str]:
    if "pod.annotations" in of_class.allow_gateway_fields:
        return []
    return sorted(filter(_PRIVILEGED_ANNOTATION.match, keys or ()))


def forbidden_fields(own: ProxySettings, of_class: ProxySettings) -> list[str]:
    """The privileged fields that a Gateway sets without its class's consent."""
    allowed: set[str] = {*of_class.allow_gateway_fields}
    if of_class.allow_gateway_image:
        allowed.add("image")
    if own.drain_seconds <= max(of_class.drain_seconds, ProxySettings().drain_seconds):
        allowed.add("drainTime")  # a longer one could hold up the draining of a node
    if not forbidden_annotations(own.pod.annotations, of_class):
        allowed.add("pod.annotations")
    allowed.update(_no_wider_exposure(own, of_class))
    return [
        path
        for path in get_args(PrivilegedField)
        if path not in allowed and reduce(field_value, path.split("."), own) is not None
    ]


def _no_wider_exposure(own: ProxySettings, of_class: ProxySettings) -> Iterator[str]:
    """The Service fields in which the Gateway is at least as restrictive as its class."""
    service = of_class.service
    if not (service.load_balancer_source_ranges or _SOURCE_RANGES in (service.annotations or {})):
        yield "service.loadBalancerSourceRanges"
    elif ranges := own.service.load_balancer_source_ranges:
        limit = networks(service.load_balancer_source_ranges or ())
        if not networks_outside(networks(ranges), limit):
            yield "service.loadBalancerSourceRanges"
    has_node_ports = service.allocate_load_balancer_node_ports is not False
    if has_node_ports or not own.service.allocate_load_balancer_node_ports:
        yield "service.allocateLoadBalancerNodePorts"
    # A node port goes around the load balancer, and whatever the class has set on it.
    is_open = has_node_ports and not (
        service.load_balancer_source_ranges or service.load_balancer_class or service.annotations
    )
    class_type = of_class.service_type or "LoadBalancer"
    if own.service_type in ("ClusterIP", class_type) or (class_type == "LoadBalancer" and is_open):
        yield "serviceType"


def without_fields(own: ProxySettings, paths: Collection[str]) -> ProxySettings | None:
    """The settings without these fields, or `None` if one of them may keep clients out."""
    if any(path == "patch" or path.startswith("service") for path in paths):
        return None

    def unset(part: Spec, prefix: str = "") -> dict[str, Any]:
        names = zip(part.__struct_fields__, part.__struct_encode_fields__, strict=True)
        return {name: None for name, field in names if prefix + field in paths}

    return replace(own, pod=replace(own.pod, **unset(own.pod, "pod.")), **unset(own))


def combined(own: ProxySettings, of_class: ProxySettings) -> ProxySettings:
    """Leaves out `patch`, since patches apply in turn and do not merge."""
    scaled_by = own if any(choice is not None for choice in own.scaling) else of_class
    merged = {
        "replicas": scaled_by.replicas,
        "autoscaling": scaled_by.autoscaling,
        "daemon_set": scaled_by.daemon_set,
        "pod": _part(own.pod, of_class.pod),
        "service": _part(own.service, of_class.service),
        "patch": None,
    }
    return replace(of_class, **_given(own) | merged)


def _given(settings: Spec) -> dict[str, Any]:
    return {name: value for name, value in asdict(settings).items() if value is not None}


def _part(own: Part, of_class: Part) -> Part:
    """Merges a Gateway's settings over its class's.

    The class's labels and annotations win, since one may keep a load balancer internal.
    """
    return replace(
        replace(of_class, **_given(own)),
        labels=(own.labels or {}) | (of_class.labels or {}),
        annotations=(own.annotations or {}) | (of_class.annotations or {}),
    )
