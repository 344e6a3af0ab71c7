"""Lets rules match on the headers that a listener's auth server sets.

Envoy picks a route, and with it the filters to run, before any guard. So a request is routed twice.
A rule that tests such a header also tests `FILTERED_HEADER`, and so cannot match at first. Some
other route takes the request, runs the listener's guards, and has Envoy choose again.

The second route's own filters never run. So both routes must be bare: the listener's guards are
their only filters. The first also tests no header, so that it still matches the second time, and a
request can never fall to a route after it.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from ferrule.core.causes import Cause
from ferrule.model.actions import Closed, Forward
from ferrule.model.edits import Edits, HeaderEdits
from ferrule.model.guards import ExternalAuth, GrpcAuth
from ferrule.model.headers import FILTERED_HEADER
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.routes import Match, Route
from ferrule.model.traffic import Traffic
from ferrule.resources.status import Problem

_IS_FILTERED = (FILTERED_HEADER, Pattern(Compare.PRESENT))
_MARK = HeaderEdits(set=((FILTERED_HEADER, "1"),))
_UNMARK = Edits(HeaderEdits(remove=(FILTERED_HEADER,)))
# Other filters edit these between the two choices.
_EDITED_BY_PROXY = ("cookie", "x-forwarded-for", "x-request-id")

NOT_BARE = Problem(
    "ResolvedRefs",
    "UnsupportedValue",
    "A rule may match on what its listener's filter sets only if it has no guard, CORS, rewrite, "
    "session, compression, body limit, patch or policy for headers or error pages.",
    cause=Cause.AUTH,
)


def with_rerouting(
    route: Route, filters: Sequence[ExternalAuth], is_patched: bool = False
) -> Route | None:
    """Lets the route match on headers that the listener's auth sets. `None` if it cannot."""
    sets_any = any(isinstance(guard, GrpcAuth) for guard in filters)
    settable = {name for guard in filters for name in guard.headers_to_backend}
    if not (sets_any or settable) or isinstance(route.action, Closed):
        return route
    match, is_bare = route.match, _is_bare(route, filters) and not is_patched
    tests_request = bool(match.headers or match.query)
    if tests_request and (sets_any or _may_change(match, settable)):
        if not is_bare:
            return None
        match = replace(match, headers=(*match.headers, _IS_FILTERED))
    elif tests_request or not is_bare:
        return route
    guards = (*filters[:-1], replace(filters[-1], edits_before=_MARK))
    return replace(route, match=match, guards=guards, edits=route.edits.then(_UNMARK))


def is_second_choice(route: Route) -> bool:
    """Whether the route is reached only by routing again, after another route's filters ran."""
    return _IS_FILTERED in route.match.headers


def _may_change(match: Match, settable: set[str]) -> bool:
    """Whether the listener's filters could change the result of one of the header tests.

    A negated test always could, since the filters may remove a forged header.
    """
    return any(
        name in settable or name in _EDITED_BY_PROXY or test.negated or test.missing_is_empty
        for name, test in match.headers
    )


def _is_bare(route: Route, filters: Sequence[ExternalAuth]) -> bool:
    """Whether the route needs no filter but the listener's guards. Unknown settings need one."""
    if route.origin.kind in ("Ingress", "HTTPProxy"):  # they get more routes and guards later
        return False
    if isinstance(action := route.action, Forward):
        policy = action.forwarding
        if action.path or policy.session or policy.max_body_bytes or policy.upgrades is not None:
            return False
    if route.traffic and replace(route.traffic, settings=()) != Traffic():
        return False
    edits = Edits(route.edits.request, route.edits.response, route.edits.host)
    bare = Route(
        route.origin, route.rule, route.precedence, route.match, (*filters,), action, edits
    )
    return route == replace(
        bare,
        closed_status=route.closed_status,
        named_policies=route.named_policies,
        traffic=route.traffic,
    )
