"""The patches that make Istio and Envoy Gateway use our version of a cluster of Kuadrant's.

Istio never patches a cluster that another filter has added, and of two with one name it keeps the
first. So our EnvoyFilter adds the whole cluster again, ahead of Kuadrant's. Envoy Gateway applies
patches in order, so our EnvoyPatchPolicy follows Kuadrant's and sets the fields that differ.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ferrule.core.ref import Ref
from ferrule.kuadrant.clusters import Cluster
from ferrule.resources.base import GATEWAY_GROUP
from ferrule.resources.envoy_gateway import CLUSTER_TYPE, EnvoyPatchPolicy
from ferrule.resources.istio import EnvoyFilter

Filter = EnvoyFilter | EnvoyPatchPolicy
FILTER_KINDS = (EnvoyFilter, EnvoyPatchPolicy)


class Addition(NamedTuple):
    source: Filter | None  # `None` for a cluster that Kuadrant has yet to add
    cluster: Cluster
    match: dict[str, Any] | None = None

    @property
    def priority(self) -> int:
        return self.source.spec.priority if self.source else 0


Replaced = Sequence[tuple[Addition, Cluster]]


def spec_of(kind: str, gateway: Ref, replaced: Replaced) -> dict[str, Any]:
    target = {"group": GATEWAY_GROUP, "kind": gateway.kind, "name": gateway.name}
    write = _filter_spec if kind == EnvoyFilter.__name__ else _policy_spec
    return write(target, replaced)


def _filter_spec(target: dict[str, str], replaced: Replaced) -> dict[str, Any]:
    proxies: dict[str, Any] = {"targetRefs": [target]}
    for (source, _, _), _ in replaced:
        if isinstance(source, EnvoyFilter) and not source.spec.target_refs:
            proxies = {"workloadSelector": source.spec.workload_selector}  # as older Kuadrants do
    patches = [
        {
            "applyTo": "CLUSTER",
            **({"match": added.match} if added.match else {}),
            "patch": {"operation": "ADD", "value": cluster},
        }
        for added, cluster in replaced
    ]
    priority = min(added.priority for added, _ in replaced) - 1
    return {"priority": priority, **proxies, "configPatches": patches}


def _policy_spec(target: dict[str, str], replaced: Replaced) -> dict[str, Any]:
    patches = [
        {
            "type": CLUSTER_TYPE,
            "name": cluster["name"],
            "operation": {"op": "add", "path": f"/{field}", "value": value},
        }
        for added, cluster in replaced
        for field, value in cluster.items()
        if value != added.cluster.get(field)
    ]
    priority = max(added.priority for added, _ in replaced) + 1
    return {"priority": priority, "targetRef": target, "type": "JSONPatch", "jsonPatches": patches}


def may_override(other: Filter, name: str, our_priority: int) -> bool:
    """Whether somebody else's filter may take the place of our settings for a cluster."""
    adds = any(cluster.get("name") == name for cluster, _ in other.added_clusters())
    if isinstance(other, EnvoyFilter):
        return adds and other.spec.priority <= our_priority
    sets_tls = any(
        patch.name == name and patch.operation.path.startswith("/transport_socket")
        for patch in other.spec.json_patches
    )
    return adds or (sets_tls and other.spec.priority >= our_priority)
