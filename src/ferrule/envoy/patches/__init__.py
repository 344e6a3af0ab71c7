"""Applies patches to Envoy's messages.

`documents` edits a message's JSON form, `constraints` checks the result, and `trials` builds the
messages that a value of the model will become, so that translation can try its patches first.
"""

import contextlib
import copy
import json
from collections.abc import Container, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, TypeVar

from google.protobuf import json_format
from google.protobuf.message import Message
from msgspec.structs import replace

from ferrule.envoy.filters.newer_api import as_dict, message_class, parse_dict
from ferrule.envoy.patches.constraints import check
from ferrule.envoy.patches.documents import (
    Document,
    PatchError,
    changed_paths,
    edited,
    top_level_names,
)
from ferrule.envoy.resource import serialise
from ferrule.model.patches import ApplyTo, Patches, applying_to

M = TypeVar("M", bound=Message)

# Ferrule's resources refer to each other by these fields, or share them. A patch does not see them.
_RESERVED: dict[ApplyTo, tuple[str, ...]] = {
    "Listener": ("name", "address", "filter_chains", "filter_chain_matcher", "fcds_config"),
    "HTTPConnectionManager": ("scoped_routes", "rds", "route_config"),
    "VirtualHost": ("name", "domains", "routes", "matcher"),
    "Route": (),
    "Cluster": ("name", "type", "cluster_type", "eds_cluster_config"),
}


def patched(message: M, apply_to: ApplyTo, patches: Patches) -> M:
    """Raises `PatchError` if one does not apply. Translation has marked those, to be skipped."""
    if not (patches := applying_to(apply_to, patches)):
        return message
    kind = message.DESCRIPTOR.full_name
    reached = _reached(kind, tuple(patch.text for patch in patches))
    body = _part(message, reached)
    for patch in patches:
        body, _ = _apply(kind, reached, body, apply_to, patch.text)
    result = copy.copy(message)
    for name in reached:
        result.ClearField(name)
    result.MergeFromString(body)
    return result


def try_patches(messages: Sequence[Message], patches: Patches) -> Patches:
    """Applies patches to messages of one type, and records on each its changes or its error."""
    kind, results = messages[0].DESCRIPTOR.full_name, []
    reached = _reached(kind, tuple(patch.text for patch in patches))
    bodies = [_part(message, reached) for message in messages]
    for patch in patches:
        try:
            edits = [_apply(kind, reached, body, patch.apply_to, patch.text) for body in bodies]
        except PatchError as error:
            results.append(replace(patch, error=str(error)))
        else:
            bodies = [body for body, _ in edits]
            changed = {path for _, paths in edits for path in paths}
            results.append(replace(patch, changed=tuple(sorted(changed))))
    return tuple(results)


@lru_cache(maxsize=64)
def _reached(full_name: str, texts: tuple[str, ...]) -> frozenset[str]:
    """The top-level fields that these patches read or write, and the others in their oneofs."""
    names = {name for text in texts for name in top_level_names(json.loads(text))}
    fields: Any = message_class(full_name).DESCRIPTOR.fields
    named = [field for field in fields if {field.name, field.camelcase_name} & names]
    oneofs = (field.containing_oneof.fields for field in named if field.containing_oneof)
    return frozenset(field.name for field in chain(named, *oneofs))


def _part(message: Message, names: Container[str]) -> bytes:
    """The message with only these fields. Most routes agree in them, and share one result."""
    fields = {field.name: value for field, value in message.ListFields() if field.name in names}
    return serialise(type(message)(**fields))


@lru_cache(maxsize=256)
def _apply(
    full_name: str, reached: frozenset[str], body: bytes, apply_to: ApplyTo, text: str
) -> tuple[bytes, tuple[str, ...]]:
    """Patches the `reached` fields of a message, and returns them with the paths that changed.

    It replaces only the fields that change, since JSON drops those that the bindings lack.
    """
    kind = message_class(full_name)
    message, reserved = kind.FromString(body), _RESERVED[apply_to]
    document = json.loads(json.dumps(as_dict(message)))  # an `Any` comes as an OrderedDict
    before = {name: value for name, value in document.items() if name not in reserved}
    after = _with_router_last(edited(before, json.loads(text)))
    fields = sorted(name for name in before | after if before.get(name) != after.get(name))
    for name in fields:
        if name in reserved:
            raise PatchError(f"`{name}` is Ferrule's to set")
        if name not in kind.DESCRIPTOR.fields_by_name:
            raise PatchError(f"a {apply_to} has no field `{name}`")
    with _as_patch_error():
        parse_dict(after, kind())  # this finds two members of one oneof
        for name in fields:
            message.ClearField(name)
        parse_dict({name: after[name] for name in fields if name in after}, message)
        _finish(message, reached.difference(reserved))
    if "circuit_breakers" in fields:
        _keep_budget_intervals(kind.FromString(body), message)
    return serialise(message), tuple(changed_paths(before, after))


def _keep_budget_intervals(before: Any, after: Any) -> None:
    """The bindings lack a retry budget's interval, so it is copied to the budget that remains."""
    budgets = {each.priority: each.retry_budget for each in before.circuit_breakers.thresholds}
    for threshold in after.circuit_breakers.thresholds:
        if threshold.HasField("retry_budget") and threshold.priority in budgets:
            unknown = budgets[threshold.priority]
            for field, _ in unknown.ListFields():
                unknown.ClearField(field.name)
            threshold.retry_budget.MergeFrom(unknown)


@contextlib.contextmanager
def _as_patch_error() -> Iterator[None]:
    try:
        yield
    except (json_format.Error, TypeError, ValueError, AttributeError, KeyError) as error:
        # After its first line, protobuf's error lists every field of the message.
        cause = str(error).partition("\n")[0].rstrip(". ")
        raise PatchError(f"the result is not valid: {cause}") from None


def _with_router_last(document: Document) -> Document:
    """No filter may follow the router, so one that is appended goes before it."""
    if not isinstance(filters := document.get("http_filters"), list):
        return document
    in_order = sorted(filters, key=lambda f: isinstance(f, dict) and f.get("name") == "router")
    return document | {"http_filters": in_order}


def _finish(message: Any, only: Container[str] | None = None) -> None:
    """Checks every nested message, and repacks each `Any` deterministically.

    Envoy would drain a listener whose bytes changed when the controller restarted.
    """
    if message.DESCRIPTOR.full_name == "google.protobuf.Any":
        if message.type_url:
            inner = message_class(message.TypeName()).FromString(message.value)
            _finish(inner)
            message.value = serialise(inner)
        return
    check(message, only)
    for field, value in message.ListFields():
        if field.message_type:
            is_map = field.message_type.GetOptions().map_entry
            for member in value.values() if is_map else value if field.is_repeated else [value]:
                if isinstance(member, Message):
                    _finish(member)
