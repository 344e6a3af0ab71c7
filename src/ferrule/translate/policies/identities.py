"""The headers that a backend takes for a guard's word. No route to it lets a client send them.

A namespace's routes speak for its other routes to the same backend. Those in the backend's own
namespace speak for all, so no tenant can take a header from another's requests.
"""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from ferrule.incremental import Entry, Index, World
from ferrule.model.actions import Closed, Forward
from ferrule.model.edits import Edits, HeaderEdits
from ferrule.model.guards import ApiKey, ExternalAuth
from ferrule.model.routes import Route
from ferrule.ref import Ref
from ferrule.translate.policies.materials import removable
from ferrule.translate.translation import Translation

# By the routes' namespace, and the backend.
_believed: Index[tuple[str, Ref], str] = Index()
# The namespaces in that index, and `None`: one read of these spares most hosts all the others.
_has_believers: Index[str | None, bool] = Index()


def _backends(route: Route) -> set[Ref]:
    return {hop.server.service for hop in replace(route, guards=()).hops()}


def _removed(route: Route) -> set[str]:
    return {name for each in route.guards for name in (*each.identity_headers, *each.also_removes)}


def _consumed(route: Route) -> Iterator[str]:
    """What its guards must read as the client sent it, and then keep from the backend."""
    for guard in route.guards:
        if isinstance(guard, ApiKey):
            yield guard.header
        elif isinstance(guard, ExternalAuth):
            yield from guard.replaced_headers


def beliefs(translation: Translation) -> Iterator[Entry]:
    """A closed route no longer says where it leads, so it speaks for all that its object names."""
    told: set[tuple[str, Ref | None, str]] = set()
    for placement in translation.placements:
        for route in placement.routes if isinstance(placement.routes, tuple) else ():
            if route.guards and (names := [*removable(_removed(route))]):
                backends = [None] if isinstance(route.action, Closed) else _backends(route)
                told.update((route.origin.namespace, to, name) for to in backends for name in names)
    for namespace, backend, name in told:
        yield from (_has_believers.entry(each, True) for each in (None, namespace))
        for each in [backend] if backend else (named for _, named in translation.services):
            yield _believed.entry((namespace, each), name)


def has_beliefs(world: World) -> bool:
    return bool(_has_believers.get(world, None))


def unforgeable(world: World, route: Route) -> Route:
    """It must be called only after all routes are translated."""
    if not isinstance(route.action, Forward):
        return route
    names = {
        name
        for backend in _backends(route)
        for namespace in {route.origin.namespace, backend.namespace}
        if _has_believers.get(world, namespace)
        for name in _believed.get(world, (namespace, backend))
    }
    return removing(route, names)


def removing(route: Route, names: Collection[str]) -> Route:
    """Takes the headers from a client's request, before any guard could set them."""
    forgeable = tuple(sorted({*names} - {*_consumed(route)} - _removed(route))) if names else ()
    if not forgeable:
        return route
    if not route.guards:
        return replace(route, edits=Edits(HeaderEdits(remove=forgeable)).then(route.edits))
    first, *others = route.guards
    first = replace(first, also_removes=first.also_removes + forgeable)
    return replace(route, guards=(first, *others))
