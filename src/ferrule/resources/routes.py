"""What the kinds of route share."""

from collections import defaultdict
from collections.abc import Hashable, Set
from typing import Annotated, Any, Literal

from msgspec import Meta

from ferrule.resources.base import (
    GATEWAY_GROUP,
    SOLVER_LABEL,
    FailClosedResource,
    Spec,
    at_field,
    keep_labels,
    require,
    require_unique,
    share,
)
from ferrule.resources.references import BackendRef, ParentRef
from ferrule.resources.strings import Hostname

ParentRefs = Annotated[tuple[ParentRef, ...], Meta(max_length=32)]
Hostnames = Annotated[tuple[Hostname, ...], Meta(max_length=16)]


class WeightedBackend(BackendRef, frozen=True, kw_only=True):
    weight: Annotated[int, Meta(ge=0, le=1_000_000)] = 1


class RouteSpec(Spec, frozen=True, kw_only=True):
    parent_refs: ParentRefs = ()
    use_default_gateways: Literal["All", "None"] = "None"

    def __post_init__(self) -> None:
        share(self, "parent_refs")


class GatewayRoute(FailClosedResource, frozen=True):
    group = GATEWAY_GROUP

    spec: Any  # a `RouteSpec` with `rules`

    def __post_init__(self) -> None:
        keep_labels(self, SOLVER_LABEL)

    @property
    def hostnames(self) -> tuple[str, ...]:
        return getattr(self.spec, "hostnames", ())

    def sections(self) -> Set[Hashable]:
        return {rule.name for rule in self.spec.rules if rule.name}

    def validate(self) -> None:
        with at_field("spec.parentRefs"):
            _require_distinct(self.spec.parent_refs)
        with at_field("spec.rules"):
            require_unique((rule.name for rule in self.spec.rules if rule.name), "rule name")
            matches = sum(len(getattr(rule, "matches", ())) for rule in self.spec.rules)
            require(matches <= 128, "a route takes 128 matches at most")


def _require_distinct(parents: ParentRefs) -> None:
    if len(parents) < 2:
        return
    sections = defaultdict(list)
    for parent in parents:
        target = (parent.group, parent.kind, parent.namespace, parent.name)
        sections[target].append((parent.section_name, parent.port))
    for (*_, name), named in sections.items():
        alike = len({(bool(section), bool(port)) for section, port in named}) == 1
        require(
            alike and len(set(named)) == len(named),
            f"references to parent {name} must each give a different `sectionName` or `port`",
        )
