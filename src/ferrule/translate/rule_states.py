"""Whether each rule is closed, guarded or open, and how many of each an object has."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal

from ferrule.incremental import Entry, Index, World, derived
from ferrule.model.actions import Closed
from ferrule.model.guards import controls_access
from ferrule.model.hops import Refused
from ferrule.model.ports import StreamRoute
from ferrule.model.routes import Route
from ferrule.ref import Ref
from ferrule.translate.client_certificates import with_every_check
from ferrule.translate.listeners import served_listeners
from ferrule.translate.policies.certificates import NO_PLAINTEXT
from ferrule.translate.translation import ListenerId, Placement

RuleState = Literal["closed", "guarded", "open"]

# By gateway and state. A member is a number of rules, so objects of one size share it.
rule_counts: Index[tuple[Ref, RuleState], int] = Index()


@derived
def broken_check(world: World, id: ListenerId) -> Refused | None:
    """A listener's check of clients, if it is broken. That closes all its routes."""
    for listener in served_listeners.get(world, id):
        termination = with_every_check(world, id, listener).termination
        if termination and isinstance(termination.client_check, Refused):
            return termination.client_check
    return None


def state_of(route: Route | StreamRoute) -> RuleState:
    if isinstance(route, StreamRoute):
        return "open" if route.backends else "closed"
    if isinstance(route.action, Closed):
        return "guarded" if route.action == NO_PLAINTEXT else "closed"
    return "guarded" if route.guards and any(map(controls_access, route.guards)) else "open"


def count_rules(world: World, placements: Iterable[Placement]) -> Iterator[Entry]:
    """A rule counts once for a state, on however many listeners and hosts its object puts it."""
    rules: set[tuple[Ref, RuleState, Ref, str]] = set()
    for listener, _, routes, _ in placements:
        gateway = listener.entrance.gateway
        if isinstance(routes, StreamRoute):
            rules.add((gateway, state_of(routes), routes.origin, ""))
            continue
        is_broken = broken_check(world, listener)
        for route in routes:
            state = "closed" if is_broken else state_of(route)
            rules.add((gateway, state, route.origin, route.rule))
    for key, count in Counter(each[:2] for each in rules).items():
        yield rule_counts.entry(key, count)
