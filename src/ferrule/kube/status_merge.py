"""The status that an object should have, from our report and what it has now. No I/O."""

from typing import Any

import msgspec

from ferrule.kube.api import Json
from ferrule.resources.base import FERRULE_GROUP
from ferrule.resources.status import IngressStatus, LoadBalancer, Report

# The status lists that several controllers share, and the most entries that each may have.
_SHARED_LISTS = {"parents": 32, "ancestors": 16}
_MAX_MESSAGE_BYTES = 32_768
_ENTRY_NAMES = ("name", "parentRef", "ancestorRef", "controllerName")
_EMPTY: tuple[object, ...] = (None, "", [])


def status_patch(current: Json, report: Report | None, controller: str, now: str) -> Json:
    """The top-level fields that must change. With no report, Ferrule's entries are removed."""
    ours = _plain(msgspec.to_builtins(report.status)) if report else {}
    if report and isinstance(report.status, IngressStatus):
        del ours["conditions"]  # the API has no place for them
    if "loadBalancer" in ours:
        ours["loadBalancer"].setdefault("ingress", None)  # in a merge patch, null removes
    wanted = _with_condition_stamps(ours, current, report.generation, now) if report else {}
    for field, limit in _SHARED_LISTS.items():
        if field in wanted or field in current:
            before = current.get(field) or []
            # Our new entries come last, so they are the ones that a full list leaves out.
            entries = _merge_shared_list(before, wanted.get(field, []), controller)
            wanted[field] = entries[: max(limit, len(before))]
    return {field: new for field, new in wanted.items() if _differ(new, current.get(field))}


def readiness_patch(current: Json, patch: Json, now: str) -> Json:
    """The `Ready` condition of a ferrule.dev object, for its ancestors as `patch` leaves them.

    It is made from the entries of all controllers, so that each of them writes the same.
    """
    ancestors = patch.get("ancestors", current.get("ancestors")) or []
    before = current.get("conditions") or []
    conditions = [condition for ancestor in ancestors for condition in ancestor["conditions"]]
    generations = [condition["observedGeneration"] for condition in conditions]
    ready = [_ready(ancestors, conditions)] if generations else []
    wanted = _conditions(ready, before, min(generations, default=0), now)
    return {"conditions": wanted} if _differ(wanted, before) else {}


def _ready(ancestors: list[Json], conditions: list[Json]) -> Json:
    if failed := [condition for condition in conditions if condition["status"] == "False"]:
        messages = dict.fromkeys(condition.get("message", "") for condition in failed)
        status, reason, message = "False", failed[0]["reason"], " ".join(messages)
    elif any(ancestor["ancestorRef"].get("kind") == "Gateway" for ancestor in ancestors):
        status, reason, message = "True", "Accepted", ""
    else:  # some references are only resolved for a Gateway
        status, reason, message = "Unknown", "NotInUse", "No Gateway leads to its targets."
    return {"type": "Ready", "status": status, "reason": reason, "message": message}


def address_withdrawal(current: Json, ours: LoadBalancer) -> Json:
    """A patch that takes our address off an object that is no longer ours, and leaves any other."""
    is_ours = current.get("loadBalancer") == _plain(msgspec.to_builtins(ours))
    return {"loadBalancer": {"ingress": None}} if ours.ingress and is_ours else {}


def withdraws_programmed(current: Json, patch: Json) -> bool:
    """Whether an object that has not changed would stop being programmed."""

    def programmed(status: Json) -> Json:
        return next(
            (entry for entry in status.get("conditions", ()) if entry["type"] == "Programmed"), {}
        )

    before, after = programmed(current), programmed(patch)
    same_object = before.get("observedGeneration") == after.get("observedGeneration")
    return same_object and before.get("status") == "True" and after.get("status") != "True"


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(child) for key, child in value.items() if child is not None}
    return [*map(_plain, value)] if isinstance(value, list | tuple) else value


def _differ(one: Any, other: Any) -> bool:
    """Whether two values differ.

    Empty equals absent, since the API server may drop an empty field.
    """
    if one == other:
        return False
    if isinstance(one, dict) or isinstance(other, dict):
        one, other = one or {}, other or {}
        return any(_differ(one.get(key), other.get(key)) for key in one.keys() | other.keys())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) != len(other) or any(map(_differ, one, other))
    return one not in _EMPTY or other not in _EMPTY


def _name_of(entry: Json) -> list[Any]:
    return [entry.get(field) for field in _ENTRY_NAMES]


def _with_condition_stamps(ours: Json, current: Json, generation: int, now: str) -> Json:
    """Adds observedGeneration and lastTransitionTime to every condition, at any depth."""
    stamped = dict(ours)
    for field, entries in ours.items():
        before = current.get(field) or []
        if field == "conditions":
            stamped[field] = _conditions(entries, before, generation, now)
        elif isinstance(entries, list):
            stamped[field] = [
                _with_condition_stamps(entry, _counterpart(entry, before), generation, now)
                for entry in entries
            ]
    return stamped


def _counterpart(entry: Json, others: list[Json]) -> Json:
    return next((other for other in others if _name_of(other) == _name_of(entry)), {})


def _conditions(ours: list[Json], current: list[Json], generation: int, now: str) -> list[Json]:
    since = {(old["type"], old["status"]): old["lastTransitionTime"] for old in current}
    completed = []
    for new in ours:
        changed_at = since.get((new["type"], new["status"]), now)
        stamps = {"observedGeneration": generation, "lastTransitionTime": changed_at}
        completed.append(_shortened(new) | stamps)
    return completed + [old for old in current if _is_foreign(old["type"])]


def _shortened(condition: Json) -> Json:
    """The condition with its messages cut to the API's limit.

    The API server would refuse the whole status for one message that is too long.
    """
    shortened = dict(condition)
    if len(message := condition.get("message", "").encode()) > _MAX_MESSAGE_BYTES:
        shortened["message"] = message[: _MAX_MESSAGE_BYTES - 3].decode(errors="ignore") + "..."
    # Only an HTTPProxy's conditions have these.
    for details in condition.keys() & {"errors", "warnings"}:
        shortened[details] = [*map(_shortened, condition[details])]
    return shortened


def _is_foreign(condition_type: str) -> bool:
    return condition_type.rpartition("/")[0] not in ("", FERRULE_GROUP)


def _merge_shared_list(current: list[Json], ours: list[Json], controller: str) -> list[Json]:
    """Replaces our entries in a list that other controllers write too.

    Every entry keeps its place, or two controllers would reorder each other for ever.
    """
    unplaced, merged = list(ours), []
    for entry in current:
        if entry.get("controllerName") != controller:
            merged.append(entry)
        elif successor := _counterpart(entry, unplaced):
            unplaced.remove(successor)
            merged.append(successor)
    return merged + unplaced
