"""Whether an edit removes protection: from an object itself, or by diverting guarded requests.

This works from the manifests alone. It only decides how long an edit is delayed or held, so it
ignores Gateways, headers and methods.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence, Set
from typing import TypeVar

from msgspec import json, to_builtins

from ferrule.core.ref import Ref
from ferrule.local.includes import Includes, outline_of
from ferrule.model.hostnames import covering, is_wildcard
from ferrule.resources.auth_policy import AuthPolicy
from ferrule.resources.base import Resource
from ferrule.resources.grpc_route import GRPCRoute
from ferrule.resources.http_route import HTTPRoute
from ferrule.resources.ingress import Ingress
from ferrule.resources.kinds import Decoded, Invalid, in_force
from ferrule.resources.placeholders import placeholder

Key = TypeVar("Key")
HostAndPath = tuple[str, str]


def weakens(before: Sequence[Decoded], after: Sequence[Decoded]) -> bool:
    """Whether a protection is lost, a waiver is gained, or a section that policies target goes."""
    kept = {item.ref for item in after if isinstance(item, Resource)}
    return bool(
        _protections(before, kept) - _protections(after, kept) or _waivers(after) - _waivers(before)
    )


def _protections(objects: Iterable[Decoded], with_sections: Set[Ref]) -> set[Hashable]:
    found: set[Hashable] = set()
    for item in objects:
        if isinstance(item, Invalid):  # what it protects is unknown, so any change may weaken it
            found.add((item.ref, item.problem))
            continue
        found.update((item.ref, protection) for protection in item.protections())
        if item.ref in with_sections:
            found.update((item.ref, "section", name) for name in item.sections())
    return found


def _waivers(objects: Iterable[Decoded]) -> set[Hashable]:
    valid = (item for item in objects if isinstance(item, Resource))
    return {(item.ref, waiver) for item in valid for waiver in item.waivers()}


class GuardedRoutes:
    """The hosts and paths of all routes that have auth."""

    def __init__(self) -> None:
        self._targets: Counter[Ref] = Counter()  # the number of AuthPolicies that target an object
        self._paths_by_route: dict[Ref, set[HostAndPath]] = {}
        self._paths: Counter[HostAndPath] = Counter()
        self._wildcard_prefixes: Counter[HostAndPath] = Counter()
        self._includes = Includes()

    def has_policy(self, ref: Ref) -> bool:
        return ref in self._targets

    def count_policies(self, added: Iterable[Decoded], removed: Iterable[Decoded]) -> set[Ref]:
        """Returns the policies' targets. The caller must `update` each of them."""
        gained, lost = [*_targets_of(added)], [*_targets_of(removed)]
        _recount(self._targets, gained, lost)
        return {*gained, *lost}

    def update(self, ref: Ref, route: Decoded | None, is_retargeted: bool) -> None:
        if ref.kind == "HTTPProxy":
            self._update_proxy(ref, route, is_retargeted)
        else:
            is_guarded = self.has_policy(ref) or _has_own_auth(route)
            self._set_paths(ref, _paths_of(route) if is_guarded else set())

    def _update_proxy(self, ref: Ref, proxy: Decoded | None, is_retargeted: bool) -> None:
        """An HTTPProxy's host, guard and prefixes also apply to those that it includes."""
        outline = outline_of(proxy)
        if outline == self._includes.outline(ref) and not is_retargeted:
            return
        former = self._includes.family(ref)
        self._includes.update(ref, outline)
        for member in former | self._includes.family(ref):
            routes = self._includes.own_routes(member, self.has_policy)
            self._set_paths(member, {(host, path) for host, path, guarded in routes if guarded})

    def are_diverted(self, removed: Sequence[Decoded], added: Sequence[Decoded]) -> bool:
        """Whether a guarded route loses a match, or an open one starts to take its requests."""
        # Of two definitions with one name, the first is in force.
        before, after = ({item.ref: item for item in reversed(side)} for side in (removed, added))
        for ref, route in before.items():
            if self.has_policy(ref) and _matches(route) - _matches(after.get(ref)):
                return True
        if not self._paths:
            return False
        new_targets = {*_targets_of(after.values())}

        def will_have_policy(ref: Ref) -> bool:
            return self.has_policy(ref) or ref in new_targets

        proxies = (ref for ref in (*before, *after) if ref.kind == "HTTPProxy")
        outlines = {ref: outline_of(after.get(ref)) for ref in proxies}
        for ref, outline in outlines.items():
            if outline == self._includes.outline(ref):
                continue
            old = {*self._includes.all_routes(ref, self.has_policy, {})}
            new = {*self._includes.all_routes(ref, will_have_policy, outlines)}
            if any(lost.is_guarded for lost in old - new) or any(
                self._overlaps(host, path) for host, path, guarded in new - old if not guarded
            ):
                return True
        return any(
            self._overlaps(*gained)
            for ref, route in after.items()
            if not (will_have_policy(ref) or _has_own_auth(route))
            for gained in _paths_of(route) - _paths_of(before.get(ref))
        )

    def _set_paths(self, ref: Ref, gained: set[HostAndPath]) -> None:
        lost = self._paths_by_route.pop(ref, set())
        if gained:
            self._paths_by_route[ref] = gained
        _recount(self._paths, gained, lost)
        _recount(self._wildcard_prefixes, _wildcard_prefixes(gained), _wildcard_prefixes(lost))

    def _overlaps(self, host: str, path: str) -> bool:
        """Whether a route for this host and path could take requests from a guarded one.

        It could by a longer path, or by a more specific host even where its path is shorter.
        """
        return any(
            any((wider, prefix) in self._paths for prefix in _prefixes(path))
            or (wider != host and (wider, path) in self._wildcard_prefixes)
            for wider in covering(host)
        )


def _prefixes(path: str) -> Iterator[str]:
    return (path[: end + 1] for end in range(len(path)))


def _wildcard_prefixes(paths: Iterable[HostAndPath]) -> Iterator[HostAndPath]:
    return ((host, part) for host, path in paths if is_wildcard(host) for part in _prefixes(path))


def _recount(counts: Counter[Key], gained: Iterable[Key], lost: Iterable[Key]) -> None:
    """Unlike Counter's `-=`, this does not visit the keys that stay."""
    for key in gained:
        counts[key] += 1
    for key in lost:
        counts[key] -= 1
        if not counts[key]:
            del counts[key]


def _targets_of(objects: Iterable[Decoded]) -> Iterator[Ref]:
    for policy in map(in_force, objects):
        if isinstance(policy, AuthPolicy):
            yield from (ref.seen_from(policy.ref.namespace) for ref in policy.spec.target_refs)


def _has_own_auth(route: Decoded | None) -> bool:
    if isinstance(route, Ingress):
        return any("auth" in key or "source-range" in key for key in route.annotations)
    return isinstance(route, HTTPRoute) and bool(route.protections())


def _matches(route: Decoded | None) -> set[Hashable]:
    """The values that select the route's traffic. Its placeholder keeps exactly those fields."""
    resource = in_force(route)
    closed = placeholder(type(resource), to_builtins(resource)) if resource else None
    spec = to_builtins(closed).get("spec", {}) if closed else {}
    return {
        (field, json.encode(part))
        for field, value in spec.items()
        for part in (value if isinstance(value, list | tuple) else [value])
    }


def _paths_of(route: Decoded | None) -> set[HostAndPath]:
    """The hosts and paths that a route serves.

    An HTTPProxy has none: only its includes, taken together, say where it serves.
    """
    resource = in_force(route)
    if isinstance(resource, Ingress):
        return {(host or "*", entry.path or "/") for host, entry, _ in resource.paths()}
    if isinstance(resource, HTTPRoute):
        matches = (match.path for rule in resource.spec.rules for match in rule.effective_matches)
        paths = {"/" if path.type == "RegularExpression" else path.value for path in matches}
    elif isinstance(resource, GRPCRoute):
        paths = {"/"}
    else:
        return set()
    return {(host, path) for host in resource.hostnames or ("*",) for path in paths}
