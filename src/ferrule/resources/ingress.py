"""Ingress and IngressClass."""

import re
from collections.abc import Hashable, Iterator, Set
from typing import Annotated, Any, Literal, Self

from msgspec import Meta, convert

from ferrule.resources.base import (
    SOLVER_LABEL,
    AnnotatedMetadata,
    FailClosedResource,
    Metadata,
    Partial,
    Resource,
    Spec,
    keep_labels,
    require,
)
from ferrule.resources.strings import HOSTNAME, ControllerName, ObjectName, ReferencedName

NETWORKING_GROUP = "networking.k8s.io"
CLASS_ANNOTATIONS = ("projectcontour.io/ingress.class", "kubernetes.io/ingress.class")

# The annotations that guard traffic or secure it have one of these in their names.
PROTECTING = re.compile("auth|ssl|tls|source-range|limit-|protocol|allow-http|snippet")


class IngressClassSpec(Spec, frozen=True):
    controller: ControllerName
    parameters: dict[str, str] | None = None


class IngressClass(Resource, frozen=True):
    group = NETWORKING_GROUP
    namespaced = False

    metadata: AnnotatedMetadata
    spec: IngressClassSpec

    @property
    def is_default(self) -> bool:
        annotations = self.metadata.annotations or {}
        return annotations.get("ingressclass.kubernetes.io/is-default-class") == "true"


class ServiceBackendPort(Spec, frozen=True):
    name: str = ""
    number: Annotated[int, Meta(ge=0, le=65535)] = 0

    def __post_init__(self) -> None:
        require(bool(self.name) != bool(self.number), "a port needs either `name` or `number`")


class ServiceBackend(Spec, frozen=True):
    name: ObjectName
    port: ServiceBackendPort


class ResourceBackend(Spec, frozen=True):
    kind: ReferencedName
    name: ReferencedName
    api_group: str | None = None


class IngressBackend(Spec, frozen=True):
    service: ServiceBackend | None = None
    resource: ResourceBackend | None = None

    def __post_init__(self) -> None:
        one = bool(self.service) != bool(self.resource)
        require(one, "a backend needs either `service` or `resource`")


class PathScope(Partial, frozen=True, kw_only=True):
    path: str = ""
    path_type: Literal["Exact", "Prefix", "ImplementationSpecific"] = "ImplementationSpecific"

    def __post_init__(self) -> None:
        is_free = self.path_type == "ImplementationSpecific"
        require(self.path.startswith("/") or (is_free and not self.path), "a path starts with /")


class IngressPath(PathScope, frozen=True, kw_only=True, forbid_unknown_fields=True):
    path_type: Literal["Exact", "Prefix", "ImplementationSpecific"]
    backend: IngressBackend

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.path_type != "ImplementationSpecific":
            for part in ("//", "/./", "/../", "%2f", "%2F"):
                require(part not in self.path, f"a path must not contain {part}")
            require(not self.path.endswith(("/.", "/..")), "a path must not end in /. or /..")


class HttpPaths(Spec, frozen=True):
    paths: Annotated[tuple[IngressPath, ...], Meta(min_length=1)]


class IngressRule(Spec, frozen=True):
    host: str = ""
    http: HttpPaths | None = None

    def __post_init__(self) -> None:
        is_name = len(self.host) <= 253 and re.fullmatch(f"|{HOSTNAME}", self.host)
        require(is_name, f"{self.host!r} is not a lower-case host name without a port")
        require(not self.host.replace(".", "").isdigit(), "a host is a DNS name, not an address")


class IngressTls(Spec, frozen=True):
    hosts: tuple[str, ...] = ()
    secret_name: str = ""

    def __post_init__(self) -> None:
        for host in self.hosts:  # not by their type, since msgspec would hold the GIL for them all
            is_name = len(host) <= 253 and re.fullmatch(HOSTNAME, host)
            require(is_name, f"{host!r} is not a lower-case host name without a port")


class IngressSpec(Spec, frozen=True):
    ingress_class_name: ObjectName | None = None
    default_backend: IngressBackend | None = None
    tls: tuple[IngressTls, ...] = ()
    rules: tuple[IngressRule, ...] = ()

    def __post_init__(self) -> None:
        require(self.rules or self.default_backend, "an Ingress needs `rules` or `defaultBackend`")


class _PathsScope(Partial, frozen=True):
    paths: tuple[PathScope, ...] = ()


class _RuleScope(Partial, frozen=True, forbid_unknown_fields=True):
    host: str = ""
    http: _PathsScope = _PathsScope()


class _TlsScope(IngressTls, frozen=True, forbid_unknown_fields=False):
    """Ignores unknown fields."""


class _Scope(Partial, frozen=True):
    ingress_class_name: str | None = None
    default_backend: Any = None
    tls: tuple[_TlsScope, ...] = ()
    rules: tuple[_RuleScope, ...] = ()


_NOWHERE = IngressBackend(resource=ResourceBackend("Closed", "closed"))


class Ingress(FailClosedResource, frozen=True):
    group = NETWORKING_GROUP

    metadata: AnnotatedMetadata
    spec: IngressSpec

    def __post_init__(self) -> None:
        keep_labels(self, SOLVER_LABEL)

    @property
    def annotations(self) -> dict[str, str]:
        return self.metadata.annotations or {}

    def paths(self) -> Iterator[tuple[str, IngressPath, str]]:
        """Yields the host (or ""), the path and the field path of each path in the rules."""
        for index, rule in enumerate(self.spec.rules):
            for number, path in enumerate(rule.http.paths if rule.http else ()):
                yield rule.host, path, f"spec.rules[{index}].http.paths[{number}]"

    @classmethod
    def closed(cls, metadata: Metadata, spec: dict[str, Any]) -> Self:
        scope = convert(spec, _Scope)
        rules = tuple(
            IngressRule(rule.host, HttpPaths(tuple(map(_closed_path, rule.http.paths or _ALL))))
            for rule in scope.rules
        )
        tls = tuple(IngressTls(tls.hosts, tls.secret_name) for tls in scope.tls)
        default = _NOWHERE if scope.default_backend else None
        assert isinstance(metadata, AnnotatedMetadata)
        return cls(metadata, IngressSpec(scope.ingress_class_name, default, tls, rules))

    def protections(self) -> Set[Hashable]:
        guards = [item for item in self.annotations.items() if PROTECTING.search(item[0])]
        places = [None, *((host, path.path) for host, path, _ in self.paths())]
        secured = {host for tls in self.spec.tls for host in tls.hosts or ("*",)}
        return secured | {(annotation, place) for annotation in guards for place in places}


_ALL = (PathScope(),)


def _closed_path(scope: PathScope) -> IngressPath:
    return IngressPath(path=scope.path, path_type=scope.path_type, backend=_NOWHERE)
