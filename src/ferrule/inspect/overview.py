"""Lists every rule with its state, its faults and the words that find it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.inspect import Steps, patches
from ferrule.inspect.closed_reasons import closing_messages
from ferrule.inspect.describing import security_of
from ferrule.inspect.guards import guard_words
from ferrule.inspect.health import Fault, Health, needed_hops
from ferrule.inspect.paging import in_order
from ferrule.inspect.placement import placed_routes
from ferrule.inspect.words import match_words, server_words
from ferrule.model.actions import Forward
from ferrule.model.hops import Hop, Refused
from ferrule.model.ports import StreamRoute
from ferrule.model.routes import Route
from ferrule.translate.base.access import refuses_strangers
from ferrule.translate.base.placement import ListenerId
from ferrule.translate.listeners.index import served_listeners
from ferrule.translate.routes.rule_states import (
    Exposure,
    RuleState,
    exposure_of,
    is_configured,
    rule_of,
    states_of,
)


# `Place` and `Entry` are numerous and form no cycles, so the collector need not track them.
class Place(Struct, gc=False):
    """One match of a rule, on one listener and under one hostname."""

    listener: ListenerId
    hostname: str
    route: Route | StreamRoute
    state: RuleState
    defers: bool  # it only refuses or redirects plaintext, so the rule's other places decide


class Entry(Struct, gc=False):
    """A rule of one gateway. It has an entry for each state that it is in somewhere."""

    id: str  # the same in every state, and on every replica
    state: RuleState
    places: tuple[Place, ...]
    faults: tuple[Fault, ...]
    tags: tuple[str, ...]  # what a search for `is:TAG` matches
    text: str  # what a search for other words matches
    order: str


class Listing(NamedTuple):
    entries: list[Entry]  # closed ones, then unhealthy ones, and then by host
    counts: Counter[str]  # by tag


def list_rules(world: World) -> Steps[Listing]:
    health = Health(world)
    yield from health.prepare()
    rules: defaultdict[str, list[Place]] = defaultdict(list)
    for listener, hostname, route in placed_routes(world):
        place = Place(listener, hostname, route, *exposure_of(world, listener, hostname, route))
        if place.state == "closed" or is_configured(route):
            gateway, origin = listener.gateway_port.gateway, route.origin
            rules[f"{gateway.path}/{origin.kind}/{origin.path}/{rule_of(route)}"].append(place)
        yield
    entries, counts = [], Counter[str]()
    while rules:
        id, places = rules.popitem()
        for state, found in _by_state(places).items():
            entries.append((yield from _entry(world, health, id, state, found)))
            counts.update(entries[-1].tags)
    return Listing((yield from in_order(entries, attrgetter("order"))), counts)


def _by_state(places: list[Place]) -> dict[RuleState, list[Place]]:
    """A redirect to HTTPS takes the state of the rule that it leads to."""
    states = states_of({Exposure(*pair) for pair in {(at.state, at.defers) for at in places}})
    by_state = defaultdict(list)
    for place in places:
        follows = place.defers and place.state not in states
        by_state[max(states) if follows else place.state].append(place)
    return by_state


def _entry(
    world: World, health: Health, id: str, state: RuleState, places: list[Place]
) -> Steps[Entry]:
    faults, tags, words = set[Fault](), {str(state)}, set[str]()
    described = None
    for place in places:
        faults.update(health.faults(place.listener, place.hostname, place.route))
        words.add(place.hostname)
        words.update(_listener_words(world, place.listener))
        if place.route is not described:
            described = place.route
            tags.update(_tags(described))
            words.update(_route_words(world, described))
        if patched_by := patches.of_rule(world, place.listener, place.route):
            tags.add("patched")
            words.update(patched_by)
        yield
    tags.update(tag for fault in faults for tag in (fault.kind, "unhealthy"))
    text = "\n".join([*words, *(fault.message for fault in faults)]).lower()
    urgency = 0 if state == "closed" else 1 if faults else 2
    host = min(place.hostname for place in places)
    order = f"{urgency} {host} {id.rpartition('/')[0]} {rule_of(places[0].route):>4} {state}"
    return Entry(id, state, tuple(places), tuple(sorted(faults)), tuple(tags), text, order)


def _hops(route: Route | StreamRoute) -> list[Hop | Refused]:
    action = route.action if isinstance(route, Route) else None
    mirrors = action.forwarding.mirrors if isinstance(action, Forward) else ()
    return [*needed_hops(route), *(mirror.hop for mirror in mirrors)]


def _tags(route: Route | StreamRoute) -> Iterator[str]:
    yield from map(security_of, _hops(route))
    for guard in route.guards if isinstance(route, Route) else ():
        if guard.fail_open and isinstance(route, Route) and refuses_strangers(guard, route.match):
            yield "fail-open"
        if guard.except_paths:
            yield "exempt"


def _listener_words(world: World, id: ListenerId) -> Iterator[str]:
    yield f"{id.gateway_port.gateway} {id.parent} {id.name} :{id.gateway_port.port}"
    for listener in served_listeners.get(world, id):
        if listener.downstream_tls:
            yield from (str(secret) for secret, _ in listener.downstream_tls.certificates)


def _route_words(world: World, route: Route | StreamRoute) -> Iterator[str]:
    objects: list[Ref | None] = [route.origin]
    for hop in _hops(route):
        if isinstance(hop, Hop):
            objects.append(hop.security.decided_by)
            yield server_words(hop)
        else:
            objects.append(hop.decided_by)
    if isinstance(route, Route):
        yield from (route.rule, match_words(route.match), *closing_messages(world, route))
        yield from (" ".join(guard_words(guard)) for guard in route.guards)
        objects += [*route.within, *route.named_policies]
        objects += [guard.decided_by for guard in route.guards]
        objects += [setting.set_by for setting in route.traffic.settings] if route.traffic else []
    yield from map(str, filter(None, objects))
