"""Decodes parsed manifests into typed objects, as strictly as `kubectl apply` does."""

import ast
import difflib
import re
from collections.abc import Iterator
from typing import Any, get_type_hints

from msgspec import ValidationError, convert

from ferrule.core.causes import Cause
from ferrule.core.ref import Ref
from ferrule.resources.base import (
    EXPERIMENTAL_GROUP,
    FERRULE_GROUP,
    GATEWAY_GROUP,
    AnnotatedMetadata,
    FailClosedResource,
    Metadata,
    Resource,
)
from ferrule.resources.kept import with_manifest
from ferrule.resources.kinds import KINDS, Decoded, Invalid
from ferrule.resources.mentions import mentions_in
from ferrule.resources.status import Problem
from ferrule.resources.strings import NamespaceName, describe_pattern

_UNKNOWN_FIELD = "unknown field"

_OWN_GROUPS = (GATEWAY_GROUP, FERRULE_GROUP)
# For an invalid object, only the bad field's name shows whether the error is in a guard.
_GUARD_FIELD = re.compile("(?i)auth|jwt|ipallow|ipdeny|source-range|clientvalidation")

_TOP_FIELDS = {"apiVersion", "kind", "metadata", "spec", "status"}
_METADATA_FIELDS = {
    *Metadata.__struct_encode_fields__,
    *("annotations", "deletionGracePeriodSeconds", "deletionTimestamp", "finalizers"),
    *("generateName", "managedFields", "ownerReferences", "resourceVersion", "selfLink", "uid"),
}
_LIST_FIELDS = {"apiVersion", "kind", "metadata", "items"}
_LIST_KINDS = tuple(f"{kind}List" for kind in ("", *KINDS))
# The fields that select a route's or a policy's traffic, by the names that users try for them.
_SCOPE_FIELDS = {
    **{field: field for field in ("metadata", "namespace", "spec", "targetRefs")},
    **{field: field for field in ("parentRefs", "hostnames", "rules", "matches", "path")},
    "hosts": "hostnames",
}


class UnreadableError(Exception):
    """An invalid object that may have a guard, but whose matches or targets cannot be decoded."""

    def __init__(self, message: str, field: str = "", ref: Ref | None = None) -> None:
        super().__init__(message)
        self.problem = Problem("Accepted", "Unreadable", message, field)
        self.ref = ref


def objects_in(document: Any) -> Iterator[tuple[str, Any]]:
    """Yields each object in a document, with its field path. Lists are flattened."""
    pending: list[Iterator[tuple[str, Any]]] = [iter([("", document)])]
    while pending:
        if (following := next(pending[-1], None)) is None:
            pending.pop()
            continue
        field, value = following
        if _is_list(value):
            field, value = join_fields(field, "items"), _typed_items(value)
        if isinstance(value, list):
            pending.append(_items(field, value))
        elif value is not None:
            yield field, value


def _items(field: str, values: list[Any]) -> Iterator[tuple[str, Any]]:
    return ((f"{field}[{index}]", value) for index, value in enumerate(values))


def _is_list(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and value.get("kind") in _LIST_KINDS
        and value.keys() <= _LIST_FIELDS
        and isinstance(value.get("items", []), list)
    )


def _typed_items(listing: dict[str, Any]) -> list[Any]:
    """The API server leaves the type out of a typed list's items."""
    kind = listing["kind"].removesuffix("List")
    implied = {"kind": kind, "apiVersion": listing.get("apiVersion")} if kind else {}
    return [implied | item if isinstance(item, dict) else item for item in listing.get("items", [])]


def join_fields(outer: str, inner: str) -> str:
    return f"{outer}.{inner}".strip(".")


def steps_of(field: str) -> list[str | int]:
    """The keys and indexes in a field's path."""
    return [name or int(index) for name, index in re.findall(r"([^.\[\]]+)|\[(\d+)\]", field)]


def is_unknown_field(problem: Problem) -> bool:
    return problem.message.endswith(f"{_UNKNOWN_FIELD}.")


def decode(raw: Any) -> Decoded | None:
    """Returns `None` for an object that Ferrule ignores."""
    group, version, kind_name = _type_of(raw)
    if _metadata_of(raw).get("namespace") == "":  # Helm templates often leave it empty
        raw = raw | {"metadata": raw["metadata"] | {"namespace": "default"}}
    kind = KINDS.get(kind_name)
    if kind and not kind.is_relevant(raw):
        return None
    if kind is None or kind.group != group:
        if kind and not group:
            raise UnreadableError(f"The group of {kind_name} is {kind.group}.", "apiVersion")
        if group not in _OWN_GROUPS:
            return None
        raise UnreadableError(f"{group} has no kind {kind_name}.", "kind")
    try:
        _check_envelope(raw, kind, version)
        resource = convert(raw, kind)
        resource.validate()
    except (ValidationError, ValueError) as error:
        return with_manifest(_invalid(raw, kind, error), raw)
    return resource


def _type_of(raw: Any) -> tuple[str, str, str]:
    if not isinstance(raw, dict):
        raise UnreadableError("This is not a Kubernetes object.")
    if raw.get("kind") in _LIST_KINDS:
        raise UnreadableError("A list holds its objects in an array `items`, and nothing else.")
    for field in ("apiVersion", "kind"):
        if not (raw.get(field) and isinstance(raw[field], str)):
            raise UnreadableError(f"This object has no `{field}`.")
    group, _, version = raw["apiVersion"].rpartition("/")
    if not group and version != "v1":
        raise UnreadableError("`apiVersion` must be v1, or group/version.", "apiVersion")
    return group, version, raw["kind"]


def _metadata_of(raw: dict[str, Any]) -> dict[str, Any]:
    metadata = raw.get("metadata")
    return metadata if isinstance(metadata, dict) else {}


def _ref_of(raw: dict[str, Any]) -> Ref:
    metadata = _metadata_of(raw)
    namespace, name = (
        str(value) if isinstance(value, str | int | float) else "?"
        for value in (metadata.get("namespace", "default"), metadata.get("name"))
    )
    return KINDS.get(raw["kind"], Resource).named(namespace, name)._replace(kind=raw["kind"])


def _check_envelope(raw: dict[str, Any], kind: type[Resource], version: str) -> None:
    if version not in kind.versions:
        raise ValueError(f"Expected version {kind.versions[0]} - at `$.apiVersion`")
    for unknown in sorted(_metadata_of(raw).keys() - _METADATA_FIELDS):
        raise ValueError(f"Object contains unknown field `{unknown}` - at `$.metadata`")
    if kind.group in (*_OWN_GROUPS, EXPERIMENTAL_GROUP) or issubclass(kind, FailClosedResource):
        for unknown in sorted(raw.keys() - _TOP_FIELDS):
            raise ValueError(f"Object contains unknown field `{unknown}`")


def _invalid(raw: dict[str, Any], kind: type[Resource], error: Exception) -> Invalid:
    ref = _ref_of(raw)
    message, field = explain(error)
    cause = Cause.AUTH if _GUARD_FIELD.search(field) else Cause.OTHER
    problem = Problem("Accepted", "Invalid", message, field, cause)
    if not issubclass(kind, FailClosedResource):
        return Invalid(ref, problem)
    try:
        return Invalid(ref, problem, _closed(raw, kind, ref), mentions_in(raw, ref.namespace))
    except (ValidationError, ValueError) as scope_error:
        message, field = explain(scope_error, "spec")
        raise UnreadableError(message, field, ref) from None


def _closed(raw: dict[str, Any], kind: type[FailClosedResource], ref: Ref) -> FailClosedResource:
    spec = raw.get("spec")
    _refuse_misspelled_scope(raw, ref)
    if not isinstance(spec, dict):
        raise UnreadableError("This object has no `spec`.", ref=ref)
    return kind.closed(_salvaged_metadata(raw, kind, ref), spec)


def _salvaged_metadata(raw: dict[str, Any], kind: type[FailClosedResource], ref: Ref) -> Metadata:
    """Metadata for a placeholder. The namespace must be valid, since it selects the traffic."""
    if not isinstance(raw.get("metadata"), dict):
        raise UnreadableError("This object has no `metadata`.", "metadata", ref)
    try:
        convert(raw["metadata"].get("namespace", "default"), NamespaceName)
    except ValidationError as error:
        raise UnreadableError(*explain(error, "metadata.namespace"), ref) from None
    shape: type[Metadata] = get_type_hints(kind)["metadata"]
    metadata = raw["metadata"]
    if isinstance(annotations := metadata.get("annotations"), dict):
        # Annotations set an Ingress's class and path syntax, so convert them to strings.
        texts = {
            str(k): v if isinstance(v, str) else str(v).lower() for k, v in annotations.items()
        }
        metadata = metadata | {"annotations": texts}
    try:
        return convert(metadata, shape)
    except ValidationError:
        if issubclass(shape, AnnotatedMetadata) and isinstance(annotations, dict):
            return shape(ref.name, ref.namespace, annotations=metadata["annotations"])
        return shape(ref.name, ref.namespace)


def _refuse_misspelled_scope(raw: dict[str, Any], ref: Ref) -> None:
    """Raises for a typo such as `hostname`, with which a placeholder would close the wrong
    traffic."""
    spec = raw.get("spec")
    rules = spec.get("rules") if isinstance(spec, dict) else None
    parents = "parentRef" if ref.kind == "ListenerSet" else "parentRefs"
    patches = ["patches"] if ref.kind == "EnvoyPatch" else []  # it resembles `matches`
    places = [
        ("", raw, {"metadata", "spec"}),
        ("metadata", raw.get("metadata"), {"namespace", "name"}),
        ("spec", spec, {parents, "hostnames", "rules", "targetRefs", *patches}),
    ]
    if isinstance(rules, list) and ref.kind != "AuthPolicy":  # its rules do not set its scope
        own = {"host", "http"} if ref.kind == "Ingress" else {"matches", "name"}
        places += [(f"spec.rules[{i}]", rule, own) for i, rule in enumerate(rules)]
    for path, mapping, in_place in places:
        for key in sorted(mapping.keys() - in_place if isinstance(mapping, dict) else ()):
            for close in difflib.get_close_matches(key, _SCOPE_FIELDS, n=1, cutoff=0.8):
                meant = _SCOPE_FIELDS[close]
                hint = "misplaced field." if key == meant else f"did you mean `{meant}`?"
                field = join_fields(path, key)
                raise UnreadableError(f"{field}: {hint}", field, ref)


def explain(error: Exception, under: str = "") -> tuple[str, str]:
    """Rewords a msgspec error as a sentence, and returns it with the path of the bad field."""
    text, _, path = str(error).partition(" - at `")
    field = join_fields(under, path.partition("$")[2].strip("`.").replace("[...]", ""))
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", text, re.DOTALL):
        text, field = _UNKNOWN_FIELD, join_fields(field, unknown[1])
    elif missing := re.fullmatch(r"Object missing required field (.*)", text):
        text = f"{missing[1]} is required"
    elif pattern := re.fullmatch(r"Expected `str` matching regex (.*)", text):
        text = f"expected {describe_pattern(ast.literal_eval(pattern[1]))}"
    else:
        text = re.sub("^(Expected|Invalid)", lambda word: word[0].lower(), text)
    return f"{field}: {text}." if field else f"{text}.", field
