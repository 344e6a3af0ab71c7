"""Puts hosts that end in the same routes into one virtual host, which holds those routes once.

A request never falls from one virtual host to another, so a host needs the routes of every
wildcard that covers it. In a group, each host's own routes come first and test the Host header.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from ferrule.model.base import Value
from ferrule.model.hostnames import covering, is_wildcard
from ferrule.model.patches import applying_to
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.ports import Host
from ferrule.model.routes import Route

_FEWEST_SHARED = 8  # fewer routes cost less to copy than the tests of the Host header would
# A request is tested against every member's own routes, so a group may have only this many, or one
# for every `_SHARED_PER_OWN_ROUTE` shared routes. The second limit keeps the copies of the shared
# routes in proportion to the number of own routes.
_FEW_OWN_ROUTES = 16
_SHARED_PER_OWN_ROUTE = 4


class SplitHost(Value, frozen=True):
    own: tuple[Route, ...]
    shared: Host  # it has no name, so it is equal for the hosts that can share it


class HostGroup(Value, frozen=True):
    domains: tuple[str, ...]
    host: Host
    has_patched_listeners: bool = False


def split(host: Host, own: Collection[Route]) -> SplitHost:
    """Splits a host's routes into its own, and a tail that other hosts may share.

    The cut follows the last route of the objects that name this host. Any cut would route alike.
    """
    cut = len(host.routes)
    if cut and host.routes[-1] not in own:  # most hosts end in a route of their own
        origins = {route.origin for route in own}
        while cut and host.routes[cut - 1].origin not in origins:
            cut -= 1
    if len(host.routes) - cut < _FEWEST_SHARED:
        cut = 0
    return SplitHost(host.routes[:cut], replace(host, name="", routes=host.routes[cut:]))


def groups(hosts: Mapping[str, SplitHost], weight: Callable[[Host], int]) -> Iterator[HostGroup]:
    """`weight` says how many plain routes would take as much memory as these shared ones."""
    by_shared: defaultdict[Host, list[str]] = defaultdict(list)
    for name, host in hosts.items():
        by_shared[host.shared].append(name)
    for shared, names in by_shared.items():
        batches: Iterable[list[str]] = (names,)
        if len(names) > 1 and any(hosts[name].own for name in names):
            most = max(_FEW_OWN_ROUTES, weight(shared) // _SHARED_PER_OWN_ROUTE)
            batches = _batches(names, hosts, most)
        for members in batches:
            own = tuple(
                _only_for(name, route) if len(members) > 1 else route
                for name in members
                for route in hosts[name].own
            )
            whole = replace(shared, routes=own + shared.routes) if own else shared
            yield HostGroup(tuple(members), whole)


def _batches(
    names: Sequence[str], hosts: Mapping[str, SplitHost], most: int
) -> Iterator[list[str]]:
    wider = {pattern for name in names for pattern in covering(name) if pattern != name}
    batch: list[str] = []
    own_in_batch = 0
    for name in names:
        own = len(hosts[name].own)
        # A wildcard's test would also pass for a host under it that must not get its routes.
        # And a patch could replace a route's match, with its test of the Host header.
        is_patched = any(applying_to("Route", route.patches) for route in hosts[name].own)
        if own > most or (own and name in wider) or is_patched:
            yield [name]
            continue
        if own_in_batch + own > most:
            yield batch
            batch, own_in_batch = [], 0
        batch.append(name)
        own_in_batch += own
    if batch:
        yield batch


def _only_for(hostname: str, route: Route) -> Route:
    """Like Envoy's choice of a virtual host, the test ignores the letters' case and the port."""
    name = f".+{re.escape(hostname[1:])}" if is_wildcard(hostname) else re.escape(hostname)
    test = ("host", Pattern(Compare.REGEX, f"(?i)^{name}(?::[0-9]*)?"))
    return replace(route, match=replace(route.match, headers=(test, *route.match.headers)))
