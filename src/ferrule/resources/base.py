"""The base classes of all kinds, object metadata, and helpers for validation."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence, Set
from datetime import datetime
from functools import cache
from typing import Annotated, Any, ClassVar, Self

from msgspec import Meta, Struct
from msgspec.structs import force_setattr

from ferrule.core.copies import one_copy
from ferrule.core.ref import Ref
from ferrule.resources.strings import NamespaceName, ObjectName

GATEWAY_GROUP = "gateway.networking.k8s.io"
EXPERIMENTAL_GROUP = "gateway.networking.x-k8s.io"
FERRULE_GROUP = "ferrule.dev"
SOLVER_LABEL = "acme.cert-manager.io/http01-solver"  # on cert-manager's routes and Ingresses

Age = tuple[float, str]
UNDATED = 2e11  # a timestamp after any real one, with room to order undated objects

_READ_ANNOTATIONS = re.compile(
    r"projectcontour\.io/|kubernetes\.io/ingress\.|(nginx\.)?ingress(class)?\.kubernetes\.io/"
    r"|service\.\w+\.openshift\.io/serving-cert-secret-name|openshift\.io/sa\.scc\.uid-range"
)


class Partial(Struct, frozen=True, rename="camel", gc=False):
    """A subset of an API type's fields. Unknown fields are ignored."""


class Spec(Partial, frozen=True, forbid_unknown_fields=True):
    """A complete API type. An unknown field is an error, since it may be a misspelled guard."""


class Metadata(Partial, frozen=True):
    name: ObjectName
    namespace: NamespaceName = "default"
    labels: dict[str, str] | None = None
    generation: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 1
    creation_timestamp: Annotated[datetime, Meta(tz=True)] | None = None

    def __post_init__(self) -> None:
        share(self, "namespace")


class AnnotatedMetadata(Metadata, frozen=True):
    """Keeps only the annotations that Ferrule reads, since others can be very large."""

    annotations: dict[str, str] | None = None

    @staticmethod
    def is_read(key: str) -> bool:
        return bool(_READ_ANNOTATIONS.match(key))

    def __post_init__(self) -> None:
        Metadata.__post_init__(self)
        if self.annotations is not None:
            annotations = self.annotations.items()
            kept = {key: value for key, value in annotations if self.is_read(key)}
            force_setattr(self, "annotations", kept or None)


class Resource(Partial, frozen=True):
    group: ClassVar[str] = ""
    versions: ClassVar[tuple[str, ...]] = ("v1",)
    namespaced: ClassVar[bool] = True
    plural: ClassVar[str]

    metadata: Metadata

    def __init_subclass__(cls) -> None:
        cls.plural = re.sub("(?<!a)y$", "ie", re.sub("(s|ch)$", r"\1e", cls.__name__.lower())) + "s"

    @classmethod
    def named(cls, namespace: str, name: str) -> Ref:
        return Ref(cls.__name__, namespace if cls.namespaced else "", name)

    @classmethod
    def is_relevant(cls, raw: dict[str, Any]) -> bool:
        """False if Ferrule should ignore this object, although it reads the kind."""
        return True

    @property
    def ref(self) -> Ref:
        return self.named(self.metadata.namespace, self.metadata.name)

    @property
    def age(self) -> Age:
        """Sorts the oldest first, then by name. An undated object is newer than any dated one."""
        created = self.metadata.creation_timestamp
        return one_copy((created.timestamp() if created else UNDATED, self.ref.path))

    def validate(self) -> None:
        """Raises `ValueError` for an invalid spec. Unlike `__post_init__`, skips placeholders."""

    def protections(self) -> Set[Hashable]:
        """The guards and TLS settings. An edit that removes one of them weakens the object."""
        return frozenset()

    def sections(self) -> Set[Hashable]:
        """The names that a policy's `sectionName` can target. A rename detaches the policy."""
        return frozenset()

    def waivers(self) -> Set[Hashable]:
        """The settings that switch protection off. An edit that adds one weakens the object."""
        return frozenset()


class FailClosedResource(Resource, frozen=True):
    """A route or a policy. Ignoring an invalid one could leave its traffic unguarded."""

    @classmethod
    def closed(cls, metadata: Metadata, spec: dict[str, Any]) -> Self:
        """A deny-all placeholder with the invalid spec's targets and matches.

        Raises `ValidationError` if those cannot be decoded either.
        """
        raise NotImplementedError


class at_field:  # noqa: N801 (named as in contextlib; a class is faster than @contextmanager)
    """Adds a field's path to any `ValueError` raised inside, in the format of msgspec's errors."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, ValueError):
            raise ValueError(f"{error} - at `$.{self._path}`") from None


def share(struct: Partial, *fields: str) -> None:
    """Interns these fields' values to save memory, since the decoder gives each object a copy."""
    for field in fields:
        if value := getattr(struct, field):
            force_setattr(struct, field, one_copy(value))


def keep_labels(resource: Resource, *keys: str) -> None:
    """Drops all labels but these, to save memory. Helm's labels can outweigh a small spec."""
    if labels := resource.metadata.labels:
        kept = {key: labels[key] for key in keys if key in labels}
        force_setattr(resource.metadata, "labels", kept or None)


def require(holds: object, message: str) -> None:
    if not holds:
        raise ValueError(message)


def require_unique(values: Iterable[Hashable], what: str) -> None:
    listed = [*values]
    if len(listed) > len({*listed}):
        value, count = next(pair for pair in Counter(listed).items() if pair[1] > 1)
        raise ValueError(f"{what} {value} appears {count} times")


def require_unique_names(items: Sequence[Any], what: str) -> None:
    if len(items) > 1:
        require_unique((item.name for item in items), what)


def require_union(struct: Partial, tag: str, field_by_tag: dict[str, str]) -> None:
    """Checks that the field which the tag selects is set, and the union's other fields are not."""
    attributes = _attribute_names(type(struct))
    for choice, field in field_by_tag.items():
        if getattr(struct, attributes[field]) is None:
            if choice == tag:
                raise ValueError(f"{tag} needs `{field}`")
        elif choice != tag:
            raise ValueError(f"`{field}` does not go with {tag}")


def field_value(struct: Partial, field: str) -> Any:
    """Looks a field up by the name that it has in a manifest."""
    return getattr(struct, _attribute_names(type(struct))[field])


@cache
def _attribute_names(shape: type[Partial]) -> dict[str, str]:
    return dict(zip(shape.__struct_encode_fields__, shape.__struct_fields__, strict=True))
