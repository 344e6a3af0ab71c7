"""Describes a listed rule: briefly as a row, and fully as its details."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ferrule.incremental import World
from ferrule.inspect import Steps
from ferrule.inspect.closed_reasons import listener_problems, problems_of
from ferrule.inspect.describing import Describer
from ferrule.inspect.health import Fault
from ferrule.inspect.overview import Entry, Place
from ferrule.inspect.paging import in_order
from ferrule.inspect.sharing import sharing_words
from ferrule.inspect.views import ListenerView, RuleView, View
from ferrule.inspect.words import match_words
from ferrule.model.ports import GatewayPort, Listener, Socket, StreamRoute
from ferrule.model.routes import Route
from ferrule.translate.assembly.ports import listeners_at, ports
from ferrule.translate.assembly.virtual_hosts import stubbed_host_at
from ferrule.translate.base.host_claims import claims_its_host
from ferrule.translate.base.placement import ListenerId
from ferrule.translate.routes.rule_states import RuleState, closed_listener


class Row(View):
    """A rule in some of its places. `rule` describes the first of them that serves content."""

    id: str
    state: RuleState
    listeners: list[ListenerView]
    hosts: list[str]
    matches: list[str]
    rule: RuleView
    faults: tuple[Fault, ...]


class Details(View):
    variants: list[Row]  # one for each way in which the rule treats requests. None if it is gone
    faults: list[Fault]
    problems: list[str]  # of the rule's object


def rows_of(world: World, entries: Iterable[Entry]) -> Steps[list[Row]]:
    rows, builder = [], _RowBuilder(world)
    for entry in entries:
        rows.append((yield from builder.row(entry, entry.places)))  # noqa: PERF401 (it yields)
    return rows


def details_of(world: World, entries: Sequence[Entry]) -> Steps[Details]:
    """The details of one rule, given all its entries."""
    variants, builder = [], _RowBuilder(world)
    for entry in entries:
        alike: defaultdict[object, list[Place]] = defaultdict(list)
        for place in (yield from in_order(entry.places, _order)):
            alike[_treatment(place.route)].append(place)
            yield
        for places in alike.values():
            variants.append((yield from builder.row(entry, places)))  # noqa: PERF401 (it yields)
    faults = sorted({fault for entry in entries for fault in entry.faults})
    origins = {entry.places[0].route.origin for entry in entries}
    problems = (problem.message for origin in origins for problem in problems_of(world, origin))
    return Details(variants, faults, [*dict.fromkeys(problems)])


def _order(place: Place) -> tuple[object, ...]:
    route, id = place.route, place.listener
    match = match_words(route.match) if isinstance(route, Route) else ""
    return place.defers, -id.gateway_port.port, id.hostname, id.name, match


def _treatment(route: Route | StreamRoute) -> object:
    if isinstance(route, StreamRoute):
        return route
    return route.guards, route.action, route.edits, route.traffic, route.patches


class _RowBuilder:
    def __init__(self, world: World) -> None:
        self._world = world
        self._describer = Describer(world)
        self._sharing: dict[tuple[GatewayPort, str], tuple[str, ...]] = {}

    def row(self, entry: Entry, places: Sequence[Place]) -> Steps[Row]:
        places = yield from in_order(places, _order)
        listeners: dict[ListenerId, ListenerView] = {}
        hosts, matches, shared = set[str](), set[str](), set[str]()
        for place in places:
            id, route = place.listener, place.route
            if id not in listeners:
                listeners[id] = self._listener(id)
            hosts.add(place.hostname)
            if isinstance(route, Route):
                matches.add(match_words(route.match))
            if claims_its_host(route):
                if (host := (id.gateway_port, place.hostname)) not in self._sharing:
                    self._sharing[host] = yield from _sharing_on(self._world, *host)
                shared.update(self._sharing[host])
            yield
        rule = self._rule(places[0])
        rule.shared_hosts = tuple(sorted(shared))
        views, in_words = [*listeners.values()], sorted(matches) or [rule.match]
        return Row(entry.id, entry.state, views, sorted(hosts), in_words, rule, entry.faults)

    def _rule(self, place: Place) -> RuleView:
        id, route = place.listener, place.route
        closed = closed_listener(self._world, id)
        if not (closed and isinstance(route, Route)):
            return self._describer.rule(id, route)
        if causes := listener_problems(self._world, id):
            rule = RuleView(str(route.origin), route.rule, match_words(route.match), "not served")
            return replace(rule, closed=tuple(causes))
        return self._describer.rule(id, replace(route, action=closed))

    def _listener(self, id: ListenerId) -> ListenerView:
        world, port = self._world, id.gateway_port
        socket = next((it.socket for it in ports.get(world, port)), Socket(port.port, 0, False))
        found = listeners_at.get(world, (port, id.hostname))
        view = self._describer.listener(id, socket, next(iter(found), Listener(id.hostname, None)))
        if listener_problems(world, id):
            view.protocol = ""  # a listener that is not served has no protocol
        return view


def _sharing_on(world: World, gateway_port: GatewayPort, hostname: str) -> Steps[tuple[str, ...]]:
    for listener in listeners_at.get(world, (gateway_port, hostname)):
        if isinstance(listener.serves, StreamRoute):
            return (yield from sharing_words(world, hostname, [listener.serves]))
    host = stubbed_host_at(world, gateway_port, hostname, shadowed=False)
    return (yield from sharing_words(world, hostname, host.routes if host else ()))
