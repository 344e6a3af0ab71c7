"""The whole configuration at a glance: counts for the metrics, and a searchable list of routes."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from ferrule.incremental import World
from ferrule.inspect.describing import Describer, security_of
from ferrule.inspect.guards import controls_access, guard_words
from ferrule.inspect.placement import placed_routes
from ferrule.inspect.views import ListenerView, RuleView, View
from ferrule.inspect.words import match_words
from ferrule.model.actions import Closed
from ferrule.model.hops import Refused
from ferrule.model.ports import Listener, StreamRoute
from ferrule.model.routes import Route
from ferrule.ref import Ref
from ferrule.translate.policies.certificates import NO_PLAINTEXT
from ferrule.translate.proxies import listeners_at, ports
from ferrule.translate.routing import hop_users
from ferrule.translate.translation import ListenerId

RULE_STATES = ("closed", "guarded", "open")


class Census(NamedTuple):
    """By gateway. A rule counts once, on however many listeners and hosts it is."""

    rules: Counter[tuple[Ref, str]]  # and by state
    hops: Counter[tuple[Ref, str]]  # and by security


class Row(View):
    listeners: list[ListenerView]
    hosts: list[str]
    rule: RuleView


def state_of(route: Route | StreamRoute) -> str:
    if isinstance(route, StreamRoute):
        return "open" if route.backends else "closed"
    if isinstance(route.action, Closed):
        return "guarded" if route.action == NO_PLAINTEXT else "closed"
    return "guarded" if route.guards and any(map(controls_access, route.guards)) else "open"


def _served_routes(world: World) -> Iterator[tuple[ListenerId, str, Route | StreamRoute]]:
    """A listener whose check of clients is broken closes all its routes."""
    broken = {
        key: Closed(check.reason)
        for key, (each,) in listeners_at.items(world)
        if each.termination and isinstance(check := each.termination.client_check, Refused)
    }
    for id, hostname, route in placed_routes(world):
        if broken and isinstance(route, Route) and (id.entrance, id.hostname) in broken:
            route = replace(route, action=broken[id.entrance, id.hostname])
        yield id, hostname, route


def census(world: World) -> Census:
    rules = {
        (listener.entrance.gateway, state_of(route), route.origin, getattr(route, "rule", ""))
        for listener, _, route in _served_routes(world)
    }
    return Census(
        Counter(each[:2] for each in rules),
        Counter((gateway, security_of(hop)) for (gateway, hop), _ in hop_users.items(world)),
    )


def _text_of(route: Route | StreamRoute, places: list[tuple[ListenerId, str]]) -> str:
    """What a search looks through."""
    if isinstance(route, StreamRoute):
        hops, parts = [each.hop for each in route.backends], []
    else:
        hops = [*route.hops()]
        parts = [route.rule, match_words(route.match), *(guard_words(g)[0] for g in route.guards)]
    parts += [f"{getattr(hop, 'server', '')} is:{security_of(hop)}" for hop in hops]
    parts += [f"{id.entrance.gateway.path} {id.name} {host}" for id, host in places]
    return f"{route.origin} is:{state_of(route)} {' '.join(parts)}".lower()


def search(world: World, query: str, most: int) -> tuple[int, list[Row]]:
    """How many routes hold every word of the query, and the first of them. Closed ones lead."""
    places: defaultdict[Route | StreamRoute, list[tuple[ListenerId, str]]] = defaultdict(list)
    for id, hostname, route in _served_routes(world):
        places[route].append((id, hostname))
    found = [*places]
    if terms := query.lower().split():
        texts = ((route, _text_of(route, at)) for route, at in places.items())
        found = [route for route, text in texts if all(term in text for term in terms)]

    def order(route: Route | StreamRoute) -> tuple[bool, str, Ref, str]:
        host = min(hostname for _, hostname in places[route])
        return state_of(route) != "closed", host, route.origin, getattr(route, "rule", "")

    describer, rows = Describer(world), []
    sockets = {entrance: port.socket for entrance, (port,) in ports.items(world)}
    for route in heapq.nsmallest(most, found, key=order):
        ids, listeners = sorted({id for id, _ in places[route]}, key=str), []
        for id in (each for each in ids if each.entrance in sockets):
            (listener,) = listeners_at.get(world, (id.entrance, id.hostname)) or (
                Listener(id.hostname, None),
            )
            listeners.append(describer.listener(id, sockets[id.entrance], listener))
        rule = describer.rule(ids[0], route)
        rows.append(Row(listeners, sorted({host for _, host in places[route]}), rule))
    return len(found), rows
