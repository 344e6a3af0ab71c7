"""Finds the EnvoyPatch for which Envoy refuses a resource, and withdraws it.

Envoy does not say which part of a route table is wrong. So the patches in a refused resource are
withdrawn one by one, the likeliest first, until Envoy accepts it. The last of them is to blame, and
the others return. The first is nearly always right, since it is the one that has just changed.

A Gateway's patch that a proxy has accepted is no suspect. It may be a guard, and a fault in one
tenant's route must not lift it from all the others, even for a moment.
"""

import re
from collections.abc import Callable

from ferrule import xds_cache
from ferrule.core.ref import Ref
from ferrule.envoy.resource import Key
from ferrule.incremental import World
from ferrule.resources.status import Problem
from ferrule.runtime.last_accepted.patches import PatchVersions, Version
from ferrule.translate.base.patches import has_patches
from ferrule.xds.ledger import AckState

_LONGEST_ERROR = 600  # Envoy may quote a whole route table, with its credentials

# By refused resource: what has been withdrawn, in order. `None` if that did not help.
_Searches = dict[Key, list[Version] | None]


def _cause(error: str) -> str:
    """Envoy's error, without the message that it prints before a failed constraint."""
    return error.rpartition("Proto constraint validation failed")[2].strip(" .\n")[:_LONGEST_ERROR]


def _words(text: str) -> set[str]:
    """The text's words, in one spelling.

    Envoy spells a field as `max_age` in some errors, and as `MaxAge` in others.
    """
    return set(re.findall(r"[a-z0-9]{4,}", text.lower().replace("_", "")))


def _suspicion(version: Version, cause: str) -> tuple[int, int, bool, Ref]:
    """Ranks suspects: the newest, then the closest to Envoy's error, then a route's patch."""
    text = " ".join(item.text for item in version.patch.spec.patches) if version.patch else ""
    in_common = len(_words(text) & _words(cause))
    return version.arrival, in_common, not version.is_on_gateway, version.decoded.ref


class PatchBlame:
    def __init__(self, world: World, versions: PatchVersions) -> None:
        self._world, self._versions = world, versions
        self._searches: dict[Ref, _Searches] = {}  # by Gateway
        self._published: list[Version] = []  # the unproven versions of the last commit

    def before_publishing(self, is_in_sync: Callable[[Ref], bool]) -> None:
        """A proxy that is in sync now has accepted all of the previous commit."""
        for version in (version for version in self._published if not version.refusal):
            targets = version.patch.spec.target_refs if version.patch else ()
            refs = (target.seen_from(version.decoded.ref.namespace) for target in targets)
            version.is_proven = all(is_in_sync(ref) for ref in refs if ref.kind == "Gateway")
        self._published = [version for version in self._versions.unproven() if not version.problem]

    def take(self, gateway: Ref, state: AckState, errors: dict[Key, str]) -> set[Key]:
        """Returns those of these refusals that a patch accounts for, so that no route is blamed."""
        if not (has_patches(self._world) or self._searches):
            return set()
        searches = self._searches.pop(gateway, {})
        for key in searches.keys() - errors.keys():
            self._versions.retry((searches.pop(key) or [])[:-1])
        current = {
            key
            for key, version in state.refused_versions
            for resource in xds_cache.resources.get(self._world, (gateway, *key))
            if resource.version == version
        }
        for key in sorted(current & errors.keys()):
            self._search(gateway, key, errors[key], searches)
        if searches:
            self._searches[gateway] = searches
        replaced = {key for key, _ in state.refused_versions} - current
        return replaced | {key for key, withdrawn in searches.items() if withdrawn}

    def _search(self, gateway: Ref, key: Key, error: str, searches: _Searches) -> None:
        """Withdraws one more patch from a resource that is still refused."""
        withdrawn = searches.setdefault(key, [])
        refs = xds_cache.patches_in(self._world, gateway, *key)
        if withdrawn is None:
            return
        if changing := sorted(refs & self._versions.pending):  # it is about to be replaced
            if not withdrawn:
                withdrawn.extend(filter(None, map(self._versions.served, changing[:1])))
            return
        in_force = filter(None, map(self._versions.served, refs))
        suspects = [version for version in in_force if not version.is_proven]
        if not suspects:
            self._versions.retry(withdrawn)
            searches[key] = None if withdrawn else []
            return
        cause = _cause(error)
        suspect = max(suspects, key=lambda version: _suspicion(version, cause))
        ref, message = suspect.decoded.ref, f"Envoy rejects it: {cause}."
        problem = Problem("Accepted", "RefusedByProxy", message, "spec.patches")
        self._versions.refuse(suspect, problem, among=refs - {ref})
        # A route is in one table for each port, so this may fix other refused resources too.
        for other, found in searches.items():
            if found is not None and ref in xds_cache.patches_in(self._world, gateway, *other):
                found[:] = [*(each for each in found if each is not suspect), suspect]
