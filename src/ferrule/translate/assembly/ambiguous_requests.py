"""Keeps a request from bypassing a route's guards through another route of the same host.

Envoy and a backend may parse a URL differently. Where that could put a request on a route with
other guards, extra routes answer it with 400.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from operator import attrgetter

from msgspec.structs import replace

from ferrule.core.causes import Cause
from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.model.actions import Closed, Forward, Redirect, Respond
from ferrule.model.guards import Guard
from ferrule.model.patches import applying_to, sources
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.ports import Host
from ferrule.model.routes import Match, Route
from ferrule.translate.base.matches import EVERYTHING
from ferrule.translate.policies.trusted_headers import has_trusted_headers, strip_trusted_headers
from ferrule.urls.percent_encoding import PATH, QUERY, ambiguous_queries
from ferrule.urls.readings import SLASH_IN_PARAMETER, common_start, may_miss_in_a_reading
from ferrule.urls.regex_rewrite import loosened

AMBIGUOUS = Closed("AmbiguousRequest", Cause.AMBIGUOUS, 400)
_LONGEST_START = 64  # paths with this many bytes in common are assumed to overlap
_ACCESS_IF_FORWARDED = attrgetter("guards", "patches", "action.__class__")

# A route's guards, whether the proxy keeps its requests from any backend, and its EnvoyPatches,
# any of which may be a guard.
_Access = tuple[tuple[Guard, ...], bool, tuple[Ref, ...]]
# The first route of a group, and the first whose access rules differ from that one's.
_Nearest = list[tuple[_Access, int]]


def without_bypasses(world: World, host: Host) -> Host:
    routes = host.routes
    # A root HTTPProxy ends in a plain 404, which is no route's rival.
    serving = routes[:-1] if routes and _is_plain_404(routes[-1]) else routes
    if len(serving) > 1 and _differ_in_access(serving):
        routes = tuple(_with_refusals(routes))
    if has_trusted_headers(world):
        routes = tuple(strip_trusted_headers(world, route) for route in routes)
    return host if routes is host.routes else replace(host, routes=routes)


def _is_plain_404(route: Route) -> bool:
    return isinstance(route.action, Respond) and not _is_more_than_404(route)


def _differ_in_access(routes: Sequence[Route]) -> bool:
    # Runs for each change to a crowded host, whose forwarding routes fall into a few kinds.
    kinds = dict(zip(map(_ACCESS_IF_FORWARDED, routes), routes, strict=True))
    others = (route for route in routes if not isinstance(route.action, Forward))
    return len({*map(_access, chain(kinds.values(), others))}) > 1


def _access(route: Route) -> _Access:
    action = route.action
    demands_tls = isinstance(action, Redirect) and action.scheme == "https"
    patches = sources(applying_to("Route", route.patches)) if route.patches else ()
    return route.guards, demands_tls or isinstance(action, Closed | Respond), patches


class _LaterRoutes:
    """Positions of routes, by the prefixes of their paths.

    Two overlap only if one prefix starts the other. Routes are added from the last to the first.
    """

    def __init__(self, lengths: set[int]) -> None:
        self._lengths = lengths  # the lengths of all the path prefixes
        self._at: defaultdict[bytes, _Nearest] = defaultdict(list)
        self._under: defaultdict[bytes, _Nearest] = defaultdict(list)

    def add(self, start: bytes, access: _Access, position: int) -> None:
        shorter = (self._under[start[:length]] for length in self._lengths if length < len(start))
        for nearest in (self._at[start], *shorter):
            others = [found for found in nearest if found[0] != access]
            nearest[:] = [(access, position), *others[:1]]

    def first_unlike(self, start: bytes, access: _Access) -> int | None:
        """The first route that overlaps this start, and has other access rules."""
        above = (self._at.get(start[:length]) for length in self._lengths if length <= len(start))
        overlapping = chain.from_iterable(filter(None, (self._under.get(start), *above)))
        return min((position for other, position in overlapping if other != access), default=None)


def _may_serve(route: Route) -> bool:
    return bool(route.guards) or isinstance(route.action, Forward)


def _is_more_than_404(route: Route) -> bool:
    """Whether the route does more than answer an unguarded 404, as a missing route would."""
    return bool(route.guards) or route.action != Respond(404)


def _rivals(routes: Sequence[Route], counts: Callable[[Route], bool]) -> Iterator[tuple[int, int]]:
    """Pairs each route with the first later one that has other guards and could get its requests.

    Yields their positions, starting from the last route. The later one must pass `counts`.
    """
    starts = [common_start(route.match.path)[:_LONGEST_START] for route in routes]
    lengths = {*map(len, starts)}
    later = _LaterRoutes(lengths)
    for position, route in reversed([*enumerate(routes)]):
        start, access = starts[position], _access(route)
        if route.match.takes_everything:
            later = _LaterRoutes(lengths)
        elif (rival := later.first_unlike(start, access)) is not None:
            yield position, rival
        if counts(route):
            later.add(start, access, position)


def _with_refusals(routes: Sequence[Route]) -> Iterator[Route]:
    before: defaultdict[int, list[Route]] = defaultdict(list)
    first_with_path = None
    for position, rival in _rivals(routes, _may_serve):
        route = routes[position]
        loose = _loosened(route.match)
        before[position] += _ambiguous_matches(route, loose.path)
        # Refuse the loose match just before the rival. Until then, the request may still match a
        # route with equal guards.
        if loose != route.match:
            before[rival].append(_refusal(route, loose))
        if loose.path.is_loose:
            first_with_path = position
    if first_with_path is not None:
        refusal = _refusal(routes[first_with_path], EVERYTHING, _on_path(SLASH_IN_PARAMETER))
        before[first_with_path].append(refusal)
    contested = {position for position, _ in _rivals(routes, _is_more_than_404)}
    for position, route in enumerate(routes):
        yield from before.get(position, ())
        yield replace(route, matches_only_as_sent=True) if position in contested else route


def _loosened(match: Match) -> Match:
    query = tuple((name, loosened(test, QUERY)) for name, test in match.query)
    return replace(match, path=loosened(match.path, PATH), query=query)


def _ambiguous_matches(route: Route, loose_path: Pattern) -> Iterator[Route]:
    """400s for requests that match the route, but that a backend could read differently."""
    # Envoy matches the first parameter with exactly this name. A backend may read another one.
    for name, _ in route.match.query:
        for tests in ambiguous_queries(name):
            yield _refusal(route, replace(route.match, path=loose_path, query=()), *tests)
    if regex := may_miss_in_a_reading(route.match.path):
        yield _refusal(route, route.match, _on_path(regex))


def _on_path(regex: str) -> tuple[str, Pattern]:
    return ":path", Pattern(Compare.REGEX, regex)


def _refusal(route: Route, match: Match, *tests: tuple[str, Pattern]) -> Route:
    tested = replace(match, headers=match.headers + tests)
    return Route(
        route.origin, route.rule, route.precedence, tested, (), AMBIGUOUS, matches_only_as_sent=True
    )
