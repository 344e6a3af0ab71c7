"""Keeps a route's guards from being passed by way of another route."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ferrule.incremental import World
from ferrule.model.actions import Closed, Forward, Respond
from ferrule.model.ports import Host
from ferrule.model.routes import Route
from ferrule.model.spellings import ambiguous_queries
from ferrule.translate.policies.identities import has_beliefs, unforgeable

AMBIGUOUS_QUERY = Closed("AmbiguousQuery", 400)


def among_siblings(world: World, host: Host) -> Host:
    routes = host.routes
    if any(each.match.query for each in routes):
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
        barrier = route.guards, isinstance(route.action, Closed | Respond)
        if route.match.query and any(each != barrier for each in behind):
            yield from _refusals(route)
        if route.guards or isinstance(route.action, Forward):
            behind.add(barrier)


def _refusals(route: Route) -> Iterator[Route]:
    for name in dict(route.match.query):
        for tests in ambiguous_queries(name):
            match = replace(route.match, headers=route.match.headers + tests, query=())
            yield Route(route.origin, route.rule, route.precedence, match, (), AMBIGUOUS_QUERY)
