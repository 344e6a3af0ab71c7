"""Ferrule's filter for each of Kuadrant's Gateways: an EnvoyFilter, or an EnvoyPatchPolicy."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from ferrule.core.ref import Ref
from ferrule.incremental import Entry, Index, Output, Pipeline, World, for_each
from ferrule.kuadrant import clusters, expected, status
from ferrule.kuadrant.clusters import Cluster, Level, outcome_of
from ferrule.kuadrant.patches import FILTER_KINDS, Addition, Filter, may_override, spec_of
from ferrule.kuadrant.status import Use, policy_uses
from ferrule.resources import kinds
from ferrule.resources.authorino import Authorino
from ferrule.resources.core import Service
from ferrule.resources.envoy_gateway import EnvoyPatchPolicy
from ferrule.resources.gateway import Gateway, GatewayClass
from ferrule.resources.istio import EnvoyFilter
from ferrule.resources.kuadrant import Kuadrant
from ferrule.resources.references import ReferenceGrant
from ferrule.resources.tls_policies import BackendTLSOverride, BackendTLSPolicy
from ferrule.translate.base.inputs import Settings, find, table
from ferrule.translate.pipeline import TRANSLATION

# The kinds that plans depend on, besides the Secrets and ConfigMaps that these refer to.
KINDS = (
    *(*FILTER_KINDS, Kuadrant, Authorino, Service, GatewayClass, Gateway),
    *(BackendTLSPolicy, BackendTLSOverride, ReferenceGrant),
)
# Under the controller's name, `sync` and a controller would remove each other's status.
SETTINGS = Settings(controller_name="ferrule.dev/kuadrant-sync", in_cluster=True)

# Our filters must not carry Kuadrant's labels, or Kuadrant deletes them as its own orphans.
OUR_LABELS = {"app.kubernetes.io/managed-by": "ferrule"}
_KUADRANT_LABELS = {"kuadrant.io/managed": "true"}
_NAME_PREFIX = "ferrule-tls-"


class Note(NamedTuple):
    level: Level
    cluster: str
    message: str


class Plan(NamedTuple):
    gateway: Ref
    encoded: bytes  # the manifest as JSON, since an output must be hashable
    notes: tuple[Note, ...]
    namespaces: frozenset[str]  # of the servers

    @property
    def manifest(self) -> dict[str, Any] | None:
        """`None` where all of Kuadrant's clusters stay as they are."""
        return msgspec.json.decode(self.encoded, type=dict[str, Any] | None)


def is_ours(ref: Ref, labels: dict[str, str] | None) -> bool:
    return ref.name.startswith(_NAME_PREFIX) and OUR_LABELS.items() <= (labels or {}).items()


def _is_kuadrants(found: Filter) -> bool:
    return _KUADRANT_LABELS.items() <= (found.metadata.labels or {}).items()


def _filters(world: World, *refs: Ref) -> Iterator[Filter]:
    return (found for ref in refs if isinstance(found := find(world, ref), Filter))


# For a Gateway and a kind of filter: the filters that are not ours, and the Gateway itself if its
# class takes that kind.
_sources: Index[tuple[Ref, str], Ref] = Index("filter_sources")
# Keyed by Ferrule's filter.
plans: Output[Ref, Plan] = Output("plans")


@for_each(table(EnvoyFilter), table(EnvoyPatchPolicy), writes=[_sources])
def _index_filter(world: World, ref: Ref) -> Iterator[Entry]:
    for found in _filters(world, ref):
        if not is_ours(ref, found.metadata.labels):
            yield from (_sources.entry((gateway, ref.kind), ref) for gateway in found.gateways())


@for_each(table(Gateway), writes=[_sources])
def _index_gateway(world: World, ref: Ref) -> Iterator[Entry]:
    if kind := expected.patch_kind(world, ref):
        yield _sources.entry((ref, kind), ref)


def _kuadrants_clusters(filters: list[Filter], awaited: list[Cluster]) -> dict[str, Addition]:
    """Kuadrant's clusters by name. Those that it has written override those that are expected."""
    theirs = {cluster["name"]: Addition(None, cluster) for cluster in awaited}
    for found in filter(_is_kuadrants, reversed(filters)):
        for cluster, match in found.added_clusters():
            if (name := str(cluster.get("name"))) in clusters.PURPOSES:
                theirs[name] = Addition(found, cluster, match)
    return theirs


@for_each(_sources, writes=[plans, policy_uses])
def _plan(world: World, key: tuple[Ref, str]) -> Iterator[Entry]:
    gateway, kind = key
    sources = _sources.get(world, key)
    filters = sorted(_filters(world, *sources), key=lambda found: (found.spec.priority, found.age))
    awaited = [*expected.expected_clusters(world, kind)] if gateway in sources else []
    theirs = _kuadrants_clusters(filters, awaited)

    notes: list[Note] = []
    replaced: list[tuple[Addition, Cluster]] = []
    for name, added in sorted(theirs.items()):
        outcome = outcome_of(world, gateway, added.cluster, on_istio=kind == EnvoyFilter.__name__)
        if added.source or outcome.replacement:
            notes.append(Note(outcome.level, name, outcome.message))
        if outcome.replacement:
            replaced.append((added, outcome.replacement))
        for rank, target in enumerate(outcome.targets):
            problems = outcome.problems if rank == 0 else ()
            yield policy_uses.entry(target.policy, Use(gateway, target, problems))
    if not notes:
        return

    ref = Ref(kind, gateway.namespace, _NAME_PREFIX + gateway.name)
    manifest = None
    if replaced:
        spec = spec_of(kind, gateway, replaced)
        manifest = _manifest(ref, spec)
        for _, cluster in replaced:
            notes += _conflicts(cluster["name"], spec["priority"], filters)
    servers = filter(None, (clusters.destination(added.cluster) for added in theirs.values()))
    namespaces = frozenset(service.namespace for service, _ in servers)
    yield plans.entry(ref, Plan(gateway, msgspec.json.encode(manifest), tuple(notes), namespaces))


def _conflicts(name: str, priority: int, filters: list[Filter]) -> Iterator[Note]:
    for other in filters:
        if not _is_kuadrants(other) and may_override(other, name, priority):
            message = f"{other.ref} also adds this cluster or its TLS, and may win. Delete it."
            yield Note(Level.ERROR, name, message)


def _manifest(ref: Ref, spec: dict[str, Any]) -> dict[str, Any]:
    kind = kinds.KINDS[ref.kind]
    return {
        "apiVersion": f"{kind.group}/{kind.versions[0]}",
        "kind": ref.kind,
        "metadata": {"name": ref.name, "namespace": ref.namespace, "labels": OUR_LABELS},
        "spec": spec,
    }


KUADRANT = Pipeline(TRANSLATION, expected, _index_filter, _index_gateway, _plan, status)
