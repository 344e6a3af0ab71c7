"""Compares an object with what it should be, leaving to others the fields that we never set.

The patches are merge patches, which replace a list whole. Server-side apply would keep a port or
a container that someone had added.
"""

from typing import Any

import msgspec

from ferrule.envoy.resource import digest
from ferrule.kube.api import Json

_RECORD = "ferrule.dev/applied"
_SELECTOR = "selector"  # ours alone: with one more key, it would select no Pod


def recorded(wanted: Json) -> Json:
    """With an annotation that tells later which fields were ours, and whether any has changed."""
    record = {
        "digest": digest(msgspec.json.encode(wanted, order="sorted")),
        "fields": _keys(wanted),
    }
    note = {_RECORD: msgspec.json.encode(record, order="sorted").decode()}
    metadata = wanted["metadata"]
    return wanted | {"metadata": metadata | {"annotations": metadata["annotations"] | note}}


def holds(actual: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        fields = actual if isinstance(actual, dict) else {}
        return all(
            fields.get(key) == value if key == _SELECTOR else holds(fields.get(key), value)
            for key, value in wanted.items()
        )
    if isinstance(wanted, list):
        return len(actual or ()) == len(wanted) and all(map(holds, actual or (), wanted))
    return bool(actual == wanted)


def repair(actual: Json, wanted: Json) -> Json:
    """The patch that sets our fields, and removes those that we no longer want."""
    try:
        before = msgspec.json.decode(actual["metadata"]["annotations"][_RECORD])["fields"]
    except (LookupError, TypeError, ValueError, RecursionError):
        before = {}
    patch: Json = _with_removals(wanted, before)
    if selector := wanted.get("spec", {}).get(_SELECTOR):
        patch["spec"][_SELECTOR] = _with_removals(selector, actual["spec"].get(_SELECTOR))
    patch["metadata"]["uid"] = actual["metadata"]["uid"]  # fails on another of the same name
    return patch


def _keys(value: Any) -> Json:
    return {key: _keys(each) for key, each in value.items()} if isinstance(value, dict) else {}


def _with_removals(wanted: Any, before: Any) -> Any:
    if not isinstance(wanted, dict):
        return wanted
    before = before if isinstance(before, dict) else {}
    kept = {key: _with_removals(each, before.get(key)) for key, each in wanted.items()}
    return dict.fromkeys(before) | kept
