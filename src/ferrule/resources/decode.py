"""From a parsed manifest to typed objects, as strictly as `kubectl apply` would take it."""

import ast
import difflib
import re
from collections.abc import Iterator
from typing import Any

from msgspec import ValidationError, convert

from ferrule.ref import Ref
from ferrule.resources.base import FERRULE_GROUP, GATEWAY_GROUP, Guarding, Metadata, Resource
from ferrule.resources.kinds import KINDS, Decoded, Invalid
from ferrule.resources.status import Problem
from ferrule.resources.strings import EXPECTED

_UNSUPPORTED_KINDS = ("GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute", "ListenerSet")
_OWN_GROUPS = (GATEWAY_GROUP, FERRULE_GROUP)

_TOP_FIELDS = {"apiVersion", "kind", "metadata", "spec", "status"}
_METADATA_FIELDS = {
    *Metadata.__struct_encode_fields__,
    *("annotations", "deletionGracePeriodSeconds", "deletionTimestamp", "finalizers"),
    *("generateName", "managedFields", "ownerReferences", "resourceVersion", "selfLink", "uid"),
}
# The fields that say which traffic a route or a policy is about.
_AIMING_FIELDS = ("namespace", "spec", "parentRefs", "hostnames", "rules", "matches", "targetRefs")


class UnreadableError(Exception):
    """An object that may have held a guard, for traffic that cannot be made out."""

    def __init__(self, message: str, field: str = "", ref: Ref | None = None) -> None:
        super().__init__(message)
        self.problem = Problem("Accepted", "Unreadable", message, field)
        self.ref = ref


def objects_in(document: Any, field: str = "") -> Iterator[tuple[str, Any]]:
    """Each object of a document with the path to it, lists unpacked."""
    if isinstance(document, list):
        for index, item in enumerate(document):
            yield from objects_in(item, f"{field}[{index}]")
    elif isinstance(document, dict) and _is_list(document):
        kind = document["kind"].removesuffix("List")
        # The API server leaves the type out of a typed list's items.
        implied = {"kind": kind, "apiVersion": document.get("apiVersion")} if kind else {}
        for path, item in objects_in(document.get("items"), join_fields(field, "items")):
            yield path, implied | item if isinstance(item, dict) else item
    elif document is not None:
        yield field, document


def _is_list(document: dict[str, Any]) -> bool:
    kind = document.get("kind")
    return isinstance(kind, str) and kind.endswith("List") and "spec" not in document


def join_fields(outer: str, inner: str) -> str:
    return f"{outer}.{inner}".strip(".")


def decode(raw: Any) -> Decoded | None:
    """`None` for a kind that is not Ferrule's business."""
    group, version, kind_name = _type_of(raw)
    kind = KINDS.get(kind_name)
    if kind is None or kind.group != group:
        if group not in _OWN_GROUPS:
            return None
        if kind_name not in _UNSUPPORTED_KINDS:
            raise UnreadableError(f"{group} has no kind {kind_name}.", "kind")
        problem = Problem("Accepted", "Unsupported", f"Ferrule does not serve {kind_name}.", "kind")
        return Invalid(_ref_of(raw), problem)
    try:
        _check_envelope(raw, kind, version)
        resource = convert(raw, kind)
        resource.validate()
    except (ValidationError, ValueError) as error:
        return _invalid(raw, kind, error)
    return resource


def _type_of(raw: Any) -> tuple[str, str, str]:
    if not isinstance(raw, dict):
        raise UnreadableError("This is not a Kubernetes object.")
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
    namespace, name = str(metadata.get("namespace", "default")), str(metadata.get("name", "?"))
    return KINDS.get(raw["kind"], Resource).named(namespace, name)._replace(kind=raw["kind"])


def _check_envelope(raw: dict[str, Any], kind: type[Resource], version: str) -> None:
    if version not in kind.versions:
        raise ValueError(f"Expected version {kind.versions[0]} - at `$.apiVersion`")
    if _metadata_of(raw).get("namespace") == "":  # as templates leave it
        del raw["metadata"]["namespace"]
    for stray in sorted(_metadata_of(raw).keys() - _METADATA_FIELDS):
        raise ValueError(f"Object contains unknown field `{stray}` - at `$.metadata`")
    if kind.group in _OWN_GROUPS:
        for stray in sorted(raw.keys() - _TOP_FIELDS):
            raise ValueError(f"Object contains unknown field `{stray}`")


def _invalid(raw: dict[str, Any], kind: type[Resource], error: Exception) -> Invalid:
    ref = _ref_of(raw)
    problem = Problem("Accepted", "Invalid", *explain(error))
    if not issubclass(kind, Guarding):
        return Invalid(ref, problem)
    try:
        return Invalid(ref, problem, _closed(raw, kind, ref))
    except (ValidationError, ValueError) as aim_error:
        message, field = explain(aim_error, "spec")
        raise UnreadableError(message, field, ref) from None


def _closed(raw: dict[str, Any], kind: type[Guarding], ref: Ref) -> Guarding:
    spec = raw.get("spec")
    _refuse_misspelt_aim(raw, ref)
    if not isinstance(spec, dict):
        raise UnreadableError("This object has no `spec`.", ref=ref)
    try:
        metadata = convert(_metadata_of(raw), Metadata)
    except ValidationError:
        metadata = Metadata(ref.name, ref.namespace)
    return kind.closed(metadata, spec)


def _refuse_misspelt_aim(raw: dict[str, Any], ref: Ref) -> None:
    """A stray `hostname` or a misplaced `rules` would close the wrong traffic, or none."""
    spec = raw.get("spec")
    rules = spec.get("rules") if isinstance(spec, dict) else None
    places = [
        ("", raw, {"spec"}),
        ("metadata", raw.get("metadata"), {"namespace", "name"}),
        ("spec", spec, {"parentRefs", "hostnames", "rules", "targetRefs"}),
    ]
    if isinstance(rules, list):
        places += [(f"spec.rules[{i}]", rule, {"matches", "name"}) for i, rule in enumerate(rules)]
    for path, mapping, in_place in places:
        for key in sorted(mapping.keys() - in_place if isinstance(mapping, dict) else ()):
            for meant in difflib.get_close_matches(key, _AIMING_FIELDS, n=1, cutoff=0.8):
                fault = "misplaced field." if key == meant else f"did you mean `{meant}`?"
                field = join_fields(path, key)
                raise UnreadableError(f"{field}: {fault}", field, ref)


def explain(error: Exception, under: str = "") -> tuple[str, str]:
    """A validation error as a sentence, and the path of the field at fault."""
    text, _, path = str(error).partition(" - at `")
    field = join_fields(under, path.rpartition("$")[2].strip("`.").replace("[...]", ""))
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", text, re.DOTALL):
        text, field = "unknown field", join_fields(field, unknown[1])
    elif missing := re.fullmatch(r"Object missing required field (.*)", text):
        text = f"{missing[1]} is required"
    elif pattern := re.fullmatch(r"Expected `str` matching regex (.*)", text):
        text = f"expected {EXPECTED[ast.literal_eval(pattern[1])]}"
    else:
        text = re.sub("^(Expected|Invalid)", lambda word: word[0].lower(), text)
    return f"{field}: {text}." if field else f"{text}.", field
