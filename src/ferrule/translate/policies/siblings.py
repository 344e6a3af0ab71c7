"""Keeps a route's guards from being passed by way of another route."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from urllib.parse import unquote_to_bytes

from msgspec.structs import replace

from ferrule.incremental import World
from ferrule.model.actions import Closed, Forward, Respond, RewritePath
from ferrule.model.guards import Guard
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.ports import Host
from ferrule.model.routes import Match, Route
from ferrule.model.spellings import ambiguous_queries
from ferrule.translate.policies.identities import has_beliefs, unforgeable

AMBIGUOUS = Closed("AmbiguousRequest", 400)
# A segment of the path starts or ends with two dots.
_HAS_DOTS = (":path", Pattern(Compare.REGEX, r"[^?]*(?:/\.\.\C*|\.\.(?:[/;?]\C*)?)"))
_LONGEST_START = 64  # paths that agree this far are taken to share requests

# What a request meets on a route: its guards, and whether it ends at the proxy.
_Barrier = tuple[tuple[Guard, ...], bool]


def among_siblings(world: World, host: Host) -> Host:
    routes = host.routes
    if any(each.match.query for each in routes) and len({*map(_barrier, routes)}) > 1:
        routes = tuple(_refusing_ambiguous_queries(routes[::-1]))[::-1]
    if any(map(_rewrites_into_folder, routes)):
        routes = tuple(_refusing_dots(routes))
    if has_beliefs(world):
        routes = tuple(unforgeable(world, each) for each in routes)
    return host if routes is host.routes else replace(host, routes=routes)


def _barrier(route: Route) -> _Barrier:
    return route.guards, isinstance(route.action, Closed | Respond)


def _start(route: Route) -> bytes:
    """How the path of every request that it takes begins."""
    path = route.match.path
    return b"" if path.compare is Compare.REGEX else unquote_to_bytes(path.value)[:_LONGEST_START]


class _Barriers:
    """By path. Two paths share a request only if one starts with the other."""

    def __init__(self, asked_lengths: set[int]) -> None:
        self._asked_lengths = asked_lengths  # of the starts that `differ_from` will be given
        self._at: defaultdict[bytes, set[_Barrier]] = defaultdict(set)
        self._under: defaultdict[bytes, set[_Barrier]] = defaultdict(set)

    def add(self, route: Route) -> None:
        start, barrier = _start(route), _barrier(route)
        self._at[start].add(barrier)
        for length in self._asked_lengths:
            if length < len(start):
                self._under[start[:length]].add(barrier)

    def differ_from(self, route: Route) -> bool:
        start, own = _start(route), {_barrier(route)}
        above = (self._at[start[:length]] for length in range(len(start) + 1))
        return not all(each <= own for each in (self._under[start], *above))


def _refusing_ambiguous_queries(last_first: Sequence[Route]) -> Iterator[Route]:
    """The proxy reads the first parameter of a name, as spelt, and a backend may read another.

    That matters only where a request that misses a route could meet other guards.
    """
    lengths = {len(_start(each)) for each in last_first if each.match.query}
    behind = _Barriers(lengths)
    for route in last_first:
        yield route
        if route.match.takes_everything:
            behind = _Barriers(lengths)
        if route.match.query and behind.differ_from(route):
            for tests in (it for name, _ in route.match.query for it in ambiguous_queries(name)):
                yield _refusal(route, replace(route.match, query=()), *tests)
        if route.guards or isinstance(route.action, Forward):
            behind.add(route)


def _refusing_dots(routes: Sequence[Route]) -> Iterator[Route]:
    for route in routes:
        if _rewrites_into_folder(route):
            yield _refusal(route, route.match, _HAS_DOTS)
        yield route


def _rewrites_into_folder(route: Route) -> bool:
    """Cut within a segment, /img../admin becomes /static/../admin, which nothing normalises."""
    path = route.action.path if isinstance(route.action, Forward) else None
    if path is None:
        return False
    if isinstance(path, RewritePath):
        first, *rest = path.replacement
        return bool(rest) and (first != "/" or len(rest) > 1)
    cuts = route.match.path.compare is Compare.STARTS and not route.match.path.value.endswith("/")
    return cuts and path.value.endswith("/") and path.value != "/"


def _refusal(route: Route, match: Match, *tests: tuple[str, Pattern]) -> Route:
    tested = replace(match, headers=match.headers + tests)
    return Route(route.origin, route.rule, route.precedence, tested, (), AMBIGUOUS)
