"""Reads what can be read of an invalid manifest, by undoing its errors one at a time."""

import copy
import logging
from typing import Any, NamedTuple

from msgspec import to_builtins

from ferrule.resources.base import Resource
from ferrule.resources.decode import UnreadableError, decode, is_unknown_field, steps_of
from ferrule.resources.kept import InvalidEdit
from ferrule.resources.kinds import Decoded, Invalid
from ferrule.resources.status import Problem

log = logging.getLogger("ferrule")

_MAX_ERRORS = 256
# The settings of a GatewayConfig that protect nothing, and can simply be left out.
_HARMLESS = ("http", "accessLogs", "tracing")
# The fields whose items have rules between them. Those errors name only `spec`.
_CHECKED_TOGETHER = ("listeners", "addresses", "accessLogs")
# An edit that adds an unreadable check of clients still meant to add one. These stand in for it,
# and admit nobody.
_NOTHING = {"group": "", "kind": "Invalid", "name": "none"}
_CLOSED = {
    "validation": {"caCertificateRefs": [_NOTHING]},
    "filters": {"requests": [{"type": "ExtensionRef", "extensionRef": _NOTHING}]},
}


class _Place(NamedTuple):
    """A value in a manifest, as `holder[step]`, and what the earlier version had there."""

    holder: Any
    step: str | int
    earlier: Any


class _Repair(NamedTuple):
    resource: Resource
    errors: list[tuple[Problem, str | int]]  # each with the field of the spec that was changed


def without_harmless_errors(config: Invalid) -> tuple[Resource, Problem] | None:
    """The GatewayConfig without its broken settings, if none of them could protect anything."""
    repair = _repair(config, {})
    if repair and repair.errors:
        problems = [problem for problem, _ in repair.errors]
        is_harmless = all(field in _HARMLESS for _, field in repair.errors)
        if is_harmless and not any(map(is_unknown_field, problems)):
            return repair.resource, problems[0]
    return None


def readable_part(edit: Decoded | None, earlier: Resource) -> Resource | None:
    """The edit, with the earlier version's value wherever it has an error."""
    if not isinstance(edit, Invalid):
        return edit
    repair = _repair(edit, _as_json(to_builtins(earlier)))
    return repair.resource if repair else None


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_json(child) for key, child in value.items() if child is not None}
    return [*map(_as_json, value)] if isinstance(value, list | tuple) else value


def _repair(invalid: Invalid, earlier: dict[str, Any]) -> _Repair | None:
    if not isinstance(invalid, InvalidEdit):
        return None
    manifest = copy.deepcopy(invalid.manifest)
    errors: list[tuple[Problem, str | int]] = []
    for _ in range(_MAX_ERRORS):
        try:
            decoded = decode(manifest)
        except UnreadableError as error:
            decoded = Invalid(invalid.ref, error.problem)
        except Exception:  # tenants write these objects, and one of them must not stop the rest
            log.exception("Cannot decode an object.", extra={"object": invalid.ref})
            return None
        if not isinstance(decoded, Invalid):
            return _Repair(decoded, errors) if decoded else None
        places = _places(manifest, earlier, decoded.problem)
        if len(places) < 2 or places[0].step != "spec":
            return None
        errors.append((decoded.problem, places[1].step))
        _undo(places, is_unknown_field(decoded.problem))
    return None


def _places(manifest: dict[str, Any], earlier: dict[str, Any], problem: Problem) -> list[_Place]:
    """The places from the manifest's root down to the value that must change."""
    places: list[_Place] = []
    holder: Any = manifest
    before: Any = earlier
    for step in steps_of(problem.field):
        try:
            value = holder[step]
        except (LookupError, TypeError):
            break
        if isinstance(step, int) and not isinstance(value, dict):
            break  # a list without its misspelt item would pass for a deliberately shorter one
        before = _counterpart(before, step, value)
        if step == "filters":  # they are undone together, and closed if the edit added one
            is_longer = _count_of_filters(value) > _count_of_filters(before)
            return [*places, _Place(holder, step, None if is_longer else before)]
        places.append(_Place(holder, step, before))
        holder = value
    if len(places) == 1 and isinstance(holder, dict):
        spec = before or {}
        edited = (key for key in _CHECKED_TOGETHER if holder.get(key) != spec.get(key))
        places += [_Place(holder, key, spec.get(key)) for key in edited][:1]
    return places


def _count_of_filters(filters: Any) -> int:
    listed = filters.get("requests") if isinstance(filters, dict) else filters
    return len(listed) if isinstance(listed, list) else 0


def _counterpart(earlier: Any, step: str | int, value: Any) -> Any:
    """Items of lists are matched by their name, or else their port."""
    if isinstance(earlier, dict):
        return earlier.get(step)
    if isinstance(earlier, list) and isinstance(value, dict):
        key = "name" if "name" in value else "port"
        items = (item for item in earlier if isinstance(item, dict) and key in item)
        return next((item for item in items if item[key] == value.get(key)), None)
    return None


def _undo(places: list[_Place], is_unknown: bool) -> None:
    holder, step, earlier = places[-1]
    value = holder.get(step) if isinstance(holder, dict) else holder[step]
    fallback = earlier if earlier is not None else _CLOSED.get(str(step))
    if fallback is not None and fallback != value:
        holder[step] = copy.deepcopy(fallback)
        return
    del holder[step]
    if holder == []:  # an empty list has a meaning of its own, such as to log nothing
        _undo(places[:-1], is_unknown=False)
    elif is_unknown and isinstance(siblings := places[-2].earlier, dict):
        # The bad field may be a misspelling of one that is now absent, so restore the absent ones.
        holder |= copy.deepcopy(siblings) | holder
