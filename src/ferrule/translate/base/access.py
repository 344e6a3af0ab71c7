"""Defines "guarded" and "open" for every report: whether a route refuses strangers.

A stranger is a client with no credentials, at an address that no list names.
"""

import functools
from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Network, collapse_addresses

from ferrule.model.guards import (
    AccessRule,
    Guard,
    IpFilter,
    Network,
    Rules,
    choices,
    controls_access,
)
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.routes import Match, Route
from ferrule.urls.matching import path_covers


def exemptions(guard: Guard) -> list[Pattern]:
    return [
        Pattern(Compare.PREFIX if path.is_prefix else Compare.EXACT, path.value)
        for path in guard.except_paths
    ]


def is_skipped(guard: Guard, match: Match) -> bool:
    """Whether the guard's `exceptPaths` cover every path that the match accepts."""
    return any(path_covers(path, match.path) for path in exemptions(guard))


def is_balancer_check(guard: Guard) -> bool:
    """Whether it only admits a trusted load balancer, through which any client can come."""
    source = guard.decided_by
    return isinstance(guard, IpFilter) and source is not None and source.kind == "GatewayConfig"


def _cover_all_addresses(networks: Iterable[Network]) -> bool:
    """Whether the networks together cover all of IPv4, or all of IPv6."""
    texts = [*map(str, networks)]
    v4 = collapse_addresses(IPv4Network(text, strict=False) for text in texts if ":" not in text)
    v6 = collapse_addresses(IPv6Network(text, strict=False) for text in texts if ":" in text)
    return any(network.prefixlen == 0 for family in (v4, v6) for network in family)


def refuses_strangers(guard: Guard, match: Match) -> bool:
    """Whether the guard keeps unknown clients from this match. Auth with `failOpen` counts."""
    if is_skipped(guard, match) or is_balancer_check(guard):
        return False
    if isinstance(guard, IpFilter):
        return restricts_addresses(guard)
    if isinstance(guard, Rules):
        return any(_guards_whole_match(rule, match) for rule in guard.access_rules)
    return controls_access(guard)


def _guards_whole_match(rule: AccessRule, match: Match) -> bool:
    has_paths = not rule.paths or any(path_covers(path, match.path) for path in rule.paths)
    has_methods = not rule.methods or match.method in rule.methods
    refusing = (
        not isinstance(need, IpFilter) or restricts_addresses(need) for need in rule.requirements
    )
    return has_paths and has_methods and (any(refusing) if rule.needs_all else all(refusing))


@functools.lru_cache(maxsize=256)  # one policy's list may be on thousands of routes
def restricts_addresses(guard: IpFilter) -> bool:
    if guard.allow:
        return not _cover_all_addresses(guard.allow)
    return _cover_all_addresses(guard.deny)


def is_guarded(route: Route) -> bool:
    """Considers only the route's own guards, and not its listener's client validation."""
    return any(
        all(refuses_strangers(guard, route.match) for guard in group)
        for group in choices(route.guards)
    )
