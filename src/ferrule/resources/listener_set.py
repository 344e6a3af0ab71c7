"""ListenerSet."""

from collections.abc import Hashable, Set

from ferrule.resources.base import GATEWAY_GROUP, Resource, Spec
from ferrule.resources.gateway import Listeners, require_distinct_listeners
from ferrule.resources.references import ObjectRef
from ferrule.resources.strings import Group, Kind


class GatewayRef(ObjectRef, frozen=True, kw_only=True):
    group: Group = GATEWAY_GROUP
    kind: Kind = "Gateway"


class ListenerSetSpec(Spec, frozen=True):
    parent_ref: GatewayRef
    listeners: Listeners

    def __post_init__(self) -> None:
        require_distinct_listeners(self.listeners)


class ListenerSet(Resource, frozen=True):
    group = GATEWAY_GROUP

    spec: ListenerSetSpec

    def sections(self) -> Set[Hashable]:
        return {listener.name for listener in self.spec.listeners}

    def protections(self) -> Set[Hashable]:
        spec = self.spec
        return {(spec.parent_ref, each.port, each.hostname) for each in spec.listeners if each.tls}
