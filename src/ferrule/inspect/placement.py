"""Lists the routes that are served, and the objects that are unserved or closed."""

from collections.abc import Iterator

from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.inspect.closed_reasons import is_error
from ferrule.model.actions import Closed
from ferrule.model.ports import StreamRoute
from ferrule.model.routes import Route
from ferrule.translate.base.inputs import table
from ferrule.translate.base.placement import ListenerId
from ferrule.translate.listeners.index import served_hostname
from ferrule.translate.policies.stubs import with_full_guards
from ferrule.translate.routes.index import routes_at, streams_at
from ferrule.translate.routes.quota_checks import ROUTING_KINDS


def placed_routes(world: World) -> Iterator[tuple[ListenerId, str, Route | StreamRoute]]:
    """Yields each route once for each listener and hostname that serves it, in no order.

    The configuration may change between any two items.
    """
    for index in (routes_at, streams_at):
        for (listener, hostname), routes in index.items(world):
            served = served_hostname(listener, hostname)
            for route in [*routes]:
                full = with_full_guards(world, route) if isinstance(route, Route) else route
                yield listener, served, full


def unserved_routes(world: World) -> tuple[list[Ref], bool]:
    """The routing objects that no listener serves, and whether any object is served."""
    served = {
        ref
        for _, _, route in placed_routes(world)
        for ref in (route.origin, *getattr(route, "within", ()))
    }
    every = {ref for kind in ROUTING_KINDS for ref, _ in table(kind).items(world)}
    return sorted(every - served), bool(served)


def closed_routes(world: World) -> list[Ref]:
    """The objects with a rule that an error closes, and whose hops are therefore unknown."""
    return sorted(
        {
            route.origin
            for _, _, route in placed_routes(world)
            if isinstance(route, Route) and isinstance(route.action, Closed)
            if is_error(route.action)
        }
    )
