"""Keeps a route's guards from being passed by way of another route."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ferrule.incremental import World
from ferrule.model.actions import Closed, Forward, Respond, RewritePath
from ferrule.model.ports import Host
from ferrule.model.routes import Compare, Match, Pattern, Route
from ferrule.model.spellings import ambiguous_queries
from ferrule.translate.policies.identities import has_beliefs, unforgeable

AMBIGUOUS = Closed("AmbiguousRequest", 400)
_ENDS_IN_DOTS = (":path", Pattern(Compare.REGEX, r"[^?]*\.\.(?:[/;?]\C*)?"))


def among_siblings(world: World, host: Host) -> Host:
    routes = host.routes
    if any(each.match.query or _rewrites_into_folder(each) for each in routes):
        routes = tuple(_with_refusals(routes[::-1]))[::-1]
    if has_beliefs(world):
        routes = tuple(unforgeable(world, each) for each in routes)
    return host if routes is host.routes else replace(host, routes=routes)


def _with_refusals(last_first: Sequence[Route]) -> Iterator[Route]:
    """The proxy reads the first parameter of a name, as spelt, and a backend may read another.

    That matters only where a request that misses a route would meet other guards.
    """
    behind: set[object] = set()
    for route in last_first:
        yield route
        if route.match.takes_everything:
            behind.clear()
        barrier = route.guards, isinstance(route.action, Closed | Respond)
        if route.match.query and any(each != barrier for each in behind):
            for tests in (it for name, _ in route.match.query for it in ambiguous_queries(name)):
                yield _refusal(route, replace(route.match, query=()), *tests)
        if _rewrites_into_folder(route):
            yield _refusal(route, route.match, _ENDS_IN_DOTS)
        if route.guards or isinstance(route.action, Forward):
            behind.add(barrier)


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
