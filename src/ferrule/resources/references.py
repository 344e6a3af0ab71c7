"""References between objects, and the grant that lets one cross a namespace."""

from collections.abc import Hashable, Iterable, Set
from typing import Annotated, Any, Generic, TypeVar

from msgspec import Meta, convert, field

from ferrule.core.copies import one_copy
from ferrule.core.ref import Ref
from ferrule.resources.base import GATEWAY_GROUP, Partial, Resource, Spec, require, share
from ferrule.resources.strings import (
    Group,
    KindName,
    NamespaceName,
    Port,
    ReferencedName,
    SectionName,
)

Target = TypeVar("Target")


class LocalRef(Spec, frozen=True):
    group: Group
    kind: KindName
    name: ReferencedName

    def __post_init__(self) -> None:
        share(self, "group", "kind")


class ObjectRef(Spec, frozen=True, kw_only=True):
    group: Group
    kind: KindName
    name: ReferencedName
    namespace: NamespaceName | None = None

    def __post_init__(self) -> None:
        share(self, "group", "kind", "namespace")

    def seen_from(self, namespace: str) -> Ref:
        return one_copy(Ref(self.kind, self.namespace or namespace, self.name))


class SecretRef(ObjectRef, frozen=True, kw_only=True):
    group: Group = ""
    kind: KindName = "Secret"


class BackendRef(ObjectRef, frozen=True, kw_only=True):
    group: Group = ""
    kind: KindName = "Service"
    port: Port | None = None

    @property
    def is_service(self) -> bool:
        return (self.group, self.kind) == ("", "Service")

    def __post_init__(self) -> None:
        ObjectRef.__post_init__(self)
        require(self.port or not self.is_service, "a reference to a Service needs a `port`")


class ParentRef(ObjectRef, frozen=True, kw_only=True):
    group: Group = GATEWAY_GROUP
    kind: KindName = "Gateway"
    section_name: SectionName | None = None
    port: Port | None = None


class _PolicyScope(Partial, Generic[Target], frozen=True):
    target_refs: Annotated[tuple[Target, ...], Meta(min_length=1)]


def targets_in(spec: dict[str, Any], shape: type[Target]) -> tuple[Target, ...]:
    """The `targetRefs` of a policy's spec, which may be invalid in every other way."""
    return convert(spec, _PolicyScope[shape]).target_refs  # type: ignore[valid-type]


def per_target(targets: Iterable[Hashable], settings: Iterable[Hashable]) -> set[Hashable]:
    """Pairs each setting with each target.

    A policy with no targets counts too, since a rule may name it in a filter.
    """
    covered = [*targets] or [None]
    return {(target, setting) for setting in settings for target in covered}


class GrantFrom(Spec, frozen=True):
    group: Group
    kind: KindName
    namespace: NamespaceName


class GrantTo(Spec, frozen=True):
    group: Group
    kind: KindName
    name: ReferencedName | None = None


class ReferenceGrantSpec(Spec, frozen=True):
    to: Annotated[tuple[GrantTo, ...], Meta(min_length=1, max_length=16)]
    from_: Annotated[tuple[GrantFrom, ...], Meta(min_length=1, max_length=16)] = field(name="from")


class ReferenceGrant(Resource, frozen=True):
    group = GATEWAY_GROUP
    versions = ("v1", "v1beta1", "v1alpha2")

    spec: ReferenceGrantSpec

    def protections(self) -> Set[Hashable]:
        # If a truncated file loses `name`, the grant covers every object of the kind.
        return {target for target in self.spec.to if target.name}
