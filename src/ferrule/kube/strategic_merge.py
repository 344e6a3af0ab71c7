"""Kubernetes's strategic merge patch, for workloads and Services. No I/O.

The API server can apply one only to an object that exists, and a Pod must be right from the start.
"""

from typing import Any

_DIRECTIVE = "$patch"
# The lists that are merged item by item, and the field that identifies an item.
_MERGE_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "env": "name",
    "volumes": "name",
    "imagePullSecrets": "name",
    "volumeMounts": "mountPath",
    "topologySpreadConstraints": "topologyKey",
    ("containers", "ports"): "containerPort",
    ("spec", "ports"): "port",
}


def patched(original: Any, patch: Any, path: tuple[str, str] = ("", "")) -> Any:
    """The result of a strategic merge patch.

    `path` has the names of this field's parent and of the field. Neither input is changed.
    """
    key = _MERGE_KEYS.get(path) or _MERGE_KEYS.get(path[1])
    if key and _is_list_of_objects(patch):
        return _merged_list(original if _is_list_of_objects(original) else [], patch, key, path)
    if not isinstance(patch, dict):
        return patch
    directive = patch.get(_DIRECTIVE)
    if directive == "delete":
        return {}
    merged = dict(original) if isinstance(original, dict) and directive != "replace" else {}
    for name, value in patch.items():
        if value is None:
            merged.pop(name, None)
        elif (name, value) != (_DIRECTIVE, "replace"):
            merged[name] = patched(merged.get(name), value, (path[1], name))
    return merged


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, dict) for item in value)


def _merged_list(original: Any, patch: Any, key: str, path: tuple[str, str]) -> list[Any]:
    """Merges items by their `key`. New ones go last, so that Envoy stays the first container."""
    replace_all = {_DIRECTIVE: "replace"}
    items = [] if replace_all in patch else list(original)
    for change in (change for change in patch if change != replace_all):
        found = (at for at, item in enumerate(items) if _is_named_by(change, item, key))
        at = next(found, len(items))
        before = items[at] if at < len(items) else {}
        is_deleted = change.get(_DIRECTIVE) == "delete"
        items[at : at + 1] = [] if is_deleted else [patched(before, change, path)]
    return items


def _is_named_by(change: dict[str, Any], item: dict[str, Any], key: str) -> bool:
    """Whether a patch's list item refers to this item.

    Unlike Kubernetes, this can tell HTTP/3's UDP port from the TCP port of the same number.
    """
    protocol = item.get("protocol", "TCP")
    return bool(item.get(key) == change.get(key) and protocol == change.get("protocol", protocol))
