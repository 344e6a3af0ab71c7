"""The searchable list of all routes."""

import bisect
from collections import defaultdict
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from ferrule.incremental import World
from ferrule.inspect.describing import Describer, security_of
from ferrule.inspect.guards import guard_words
from ferrule.inspect.placement import placed_routes
from ferrule.inspect.steps import Steps
from ferrule.inspect.views import ListenerView, RuleView, View
from ferrule.inspect.words import match_words
from ferrule.model.actions import Closed
from ferrule.model.ports import Listener, StreamRoute
from ferrule.model.routes import Route
from ferrule.ref import Ref
from ferrule.translate.proxies import listeners_at, ports
from ferrule.translate.rule_states import broken_check, state_of
from ferrule.translate.translation import ListenerId

_Places = list[tuple[ListenerId, str]]  # each with a hostname


class _Found(NamedTuple):
    order: tuple[bool, str, Ref, str]
    route: Route | StreamRoute
    places: _Places


class Row(View):
    listeners: list[ListenerView]
    hosts: list[str]
    rule: RuleView


def _as_served(world: World, id: ListenerId, route: Route | StreamRoute) -> Route | StreamRoute:
    if isinstance(route, Route) and (check := broken_check(world, id)):
        return replace(route, action=Closed(check.reason, check.cause))
    return route


def _text_of(route: Route | StreamRoute, places: _Places) -> str:
    """What a search looks through."""
    if isinstance(route, StreamRoute):
        hops, parts = [each.hop for each in route.backends], []
    else:
        hops = [*route.hops()]
        parts = [route.rule, match_words(route.match), *(guard_words(g)[0] for g in route.guards)]
    parts += [f"{getattr(hop, 'server', '')} is:{security_of(hop)}" for hop in hops]
    parts += [f"{id.entrance.gateway.path} {id.name} {host}" for id, host in places]
    return f"{route.origin} is:{state_of(route)} {' '.join(parts)}".lower()


def search(world: World, query: str, most: int) -> Steps[tuple[int, list[Row]]]:
    """How many routes hold every word of the query, and the first of them. Closed ones lead."""
    places: defaultdict[Route | StreamRoute, _Places] = defaultdict(list)
    for id, hostname, route in placed_routes(world):
        places[_as_served(world, id, route)].append((id, hostname))
        yield
    terms, total, first = query.lower().split(), 0, list[_Found]()
    while places:
        route, at = places.popitem()
        text = _text_of(route, at) if terms else ""
        if all(term in text for term in terms):
            total += 1
            host, rule = min(hostname for _, hostname in at), getattr(route, "rule", "")
            order = state_of(route) != "closed", host, route.origin, rule
            bisect.insort_left(first, _Found(order, route, at), key=attrgetter("order"))
            del first[most:]
        yield
    describer, rows = Describer(world), []
    for _, route, at in first:
        rows.append(_row(describer, route, at))
        yield
    return total, rows


def _row(describer: Describer, route: Route | StreamRoute, places: _Places) -> Row:
    world, listeners = describer.world, []
    ids = sorted({id for id, _ in places}, key=str)
    for id in ids:
        for port in ports.get(world, id.entrance):
            (listener,) = listeners_at.get(world, (id.entrance, id.hostname)) or (
                Listener(id.hostname, None),
            )
            listeners.append(describer.listener(id, port.socket, listener))
    return Row(listeners, sorted({host for _, host in places}), describer.rule(ids[0], route))
