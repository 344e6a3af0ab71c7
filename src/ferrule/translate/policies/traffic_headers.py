"""Combines the header edits of a route's TrafficPolicies with the route's own.

The more specific edit of a header wins, except that nothing can set a header that a Gateway
removes. No policy may set a header that carries an identity: its edits run after the guards, so it
could forge one.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import reduce

from msgspec.structs import replace

from ferrule.model.actions import Forward
from ferrule.model.edits import NO_EDITS, Edits, HeaderEdits
from ferrule.model.patterns import Pattern
from ferrule.model.routes import Route
from ferrule.model.traffic import Traffic
from ferrule.translate.policies.traffic_settings import ResolvedTraffic
from ferrule.urls.matching import passes

_Policies = Sequence[ResolvedTraffic]  # the most specific first


def _sum(policies: _Policies) -> Edits:
    request = reduce(HeaderEdits.then, (p.request_headers for p in reversed(policies)), NO_EDITS)
    response = reduce(HeaderEdits.then, (p.response_headers for p in reversed(policies)), NO_EDITS)
    return Edits(request, response)


def _not_setting(edits: Edits, request: Collection[str], response: Collection[str] = ()) -> Edits:
    return replace(
        edits,
        request=edits.request.not_setting(request),
        response=edits.response.not_setting(response),
    )


def _with_backend_edits(route: Route, edit: Callable[[int, Edits], Edits]) -> Route:
    if not isinstance(action := route.action, Forward):
        return route
    backends = (replace(b, edits=edit(n, b.edits)) for n, b in enumerate(action.backends))
    return replace(route, action=replace(action, backends=tuple(backends)))


def with_header_edits(
    route: Route,
    traffic: Traffic,
    own: _Policies,
    by_backend: Sequence[_Policies],
    outer: _Policies,
) -> Route:
    """`own` are the policies on the route, and `outer` those on its listener and its Gateway."""
    is_alike = len({tuple(policies) for policies in by_backend}) == 1
    shared = _sum([*own, *(by_backend[0] if is_alike else ()), *outer])
    if by_backend and not is_alike:
        # A backend's edits run last, so they leave out the headers that more specific ones name.
        specific = _sum(own).then(route.edits)
        extras = [
            Edits(
                edits.request.without(specific.request.names),
                edits.response.without(specific.response.names),
            )
            for edits in map(_sum, by_backend)
        ]
        names = sorted({name for edits in extras for name in edits.request.written})
        traffic = replace(traffic, backend_headers=tuple(names))
        route = _with_backend_edits(route, lambda number, edits: extras[number].then(edits))

    final = _sum(outer)
    request, response = (set(e.remove) - e.written for e in (final.request, final.response))
    if request or response:
        shared = _not_setting(shared, request, response)
        route = replace(route, edits=_not_setting(route.edits, request, response))
        route = _with_backend_edits(route, lambda _, edits: _not_setting(edits, request, response))

    # A response meets the route's edits before any filter. So for the route's edit of a header to
    # win, the policies' edits of that header must join it.
    backends = route.action.backends if isinstance(route.action, Forward) else ()
    contested = route.edits.response.names.union(*(b.edits.response.names for b in backends))
    unshared = shared.response.without(shared.response.names - contested)
    traffic = replace(
        traffic,
        request_headers=shared.request,
        response_headers=shared.response.without(contested),
    )
    edits = Edits(response=unshared).then(route.edits) if unshared else route.edits
    return replace(route, edits=edits, traffic=traffic)


def without_forgeries(route: Route, identities: Iterable[str | Pattern]) -> Route:
    """Drops the policies' edits that would set one of these identity headers."""
    traffic = route.traffic
    if not (traffic and (written := {*traffic.request_headers.written, *traffic.backend_headers})):
        return route
    tests = list(identities)
    # CGI-style servers read x_user as x-user.
    exact = {name.replace("_", "-") for name in tests if isinstance(name, str)}
    patterns = [test for test in tests if isinstance(test, Pattern)]
    forged = {
        name
        for name in written
        if (dashed := name.replace("_", "-")) in exact
        or any(passes(pattern, text) for pattern in patterns for text in (name, dashed))
    }
    if not forged:
        return route
    if on_backends := forged.intersection(traffic.backend_headers):
        route = _with_backend_edits(route, lambda _, edits: _not_setting(edits, on_backends))
    edits = traffic.request_headers.not_setting(forged)
    dropped = tuple(sorted({*traffic.forgeries, *forged}))
    return replace(route, traffic=replace(traffic, request_headers=edits, forgeries=dropped))
