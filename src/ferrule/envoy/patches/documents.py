"""Edits the JSON form of a message, by RFC 6902 or by merging."""

import copy
import re
from collections.abc import Iterator
from typing import Any

import jsonpatch
from jsonpointer import JsonPointer, JsonPointerException

Document = dict[str, Any]

_BY_NAME = "name="
_MAX_COPIES = 8  # each `copy` can double the document
_DEPTH_SHOWN = 2
# These fields hold guards, and the edits that keep a client from forging an identity.
_GUARDING = (
    "http_filters",
    "request_headers_to_add",
    "request_headers_to_remove",
    "typed_per_filter_config",
)


class PatchError(Exception):
    """A patch does not apply. The message quotes nothing of the document, which may have keys."""


def edited(document: Document, edit: Document | list[Document]) -> Document:
    if isinstance(edit, dict):
        merged: Document = _merged(document, edit)
        return merged
    if sum(operation["op"] == "copy" for operation in edit) > _MAX_COPIES:
        raise PatchError(f"it has more than {_MAX_COPIES} copy operations")
    document = copy.deepcopy(document)
    for operation in edit:
        subject = f"{operation['op']} {operation['path']}"
        try:
            jsonpatch.apply_patch(document, [_resolved(document, operation)], in_place=True)
        except jsonpatch.JsonPatchTestFailed:
            raise PatchError(f"{subject} fails") from None
        except (jsonpatch.JsonPatchException, JsonPointerException, TypeError, LookupError):
            raise PatchError(f"{subject} finds no such place") from None
    return document


def top_level_names(edit: Document | list[Document]) -> set[str]:
    if isinstance(edit, dict):
        return set(edit)
    return {each[key].split("/")[1] for each in edit for key in ("path", "from") if key in each}


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in new:
            _require_one_spelling(old, name)
        return old | {name: _merged(old.get(name), value) for name, value in new.items()}
    return old + new if isinstance(old, list) and isinstance(new, list) else new


def _require_one_spelling(holder: Document, name: str) -> None:
    """Protobuf also reads camelCase, and would let `filterChain` replace `filter_chain`."""
    snake_case = re.sub("(?<=[a-z0-9])([A-Z])", r"_\1", name).lower()
    if "_" in snake_case and snake_case != name and snake_case in holder:
        raise PatchError(f"write `{name}` as `{snake_case}`")


def _check_addition(document: Document, pointer: JsonPointer) -> None:
    """RFC 6902 lets `add` overwrite, so a patch written for a bare route would drop its guards."""
    holder, name = pointer.to_last(document)[0], pointer.parts[-1]
    if not isinstance(holder, dict):
        return
    _require_one_spelling(holder, name)
    old = holder.get(name)
    if pointer.parts[0] in _GUARDING and old and isinstance(old, dict | list):
        raise PatchError(
            f"add {pointer.path} would drop what is there, which may be a guard: "
            "use `merge`, add inside it, or say `replace`"
        )


def _resolved(document: Document, operation: Document) -> Document:
    pointers = {
        key: _with_indexes(document, operation[key]) for key in ("path", "from") if key in operation
    }
    *parents, last = pointers["path"].parts
    if operation["op"] == "add" and parents:
        # Protobuf leaves an empty list or map out, though one can be added to.
        holder = JsonPointer.from_parts(parents[:-1]).resolve(document)
        if isinstance(holder, dict):
            _require_one_spelling(holder, parents[-1])
            holder.setdefault(parents[-1], [] if last in ("-", "0") else {})
    if operation["op"] == "add":
        _check_addition(document, pointers["path"])
    return operation | {key: pointer.path for key, pointer in pointers.items()}


def _with_indexes(document: Document, path: str) -> JsonPointer:
    """Finds each `name=X` in its list. A filter's index varies with the Gateway's settings."""
    parts: list[str] = []
    for part in JsonPointer(path).parts:
        items = part.startswith(_BY_NAME) and JsonPointer.from_parts(parts).resolve(document)
        if isinstance(items, list):
            name = part.removeprefix(_BY_NAME)
            named = [
                at for at, it in enumerate(items) if isinstance(it, dict) and it.get("name") == name
            ]
            part = str(named[0])
        parts.append(part)
    return JsonPointer.from_parts(parts)


def changed_paths(
    before: Document, after: Document, parents: tuple[str, ...] = ()
) -> Iterator[str]:
    for name in before | after:
        old, new, path = before.get(name), after.get(name), (*parents, name)
        if old is None and new:
            old = {}
        if isinstance(old, dict) and isinstance(new, dict) and len(path) < _DEPTH_SHOWN:
            yield from changed_paths(old, new, path)
        elif old != new:
            yield JsonPointer.from_parts(path).path
