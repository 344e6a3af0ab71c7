"""Strips from clients' requests the identity headers that a backend trusts.

If a route's auth sets a header for a backend, the namespace's other routes to that backend strip
it. If that route is in the backend's own namespace, every namespace's routes do. So one tenant
cannot have a header stripped from another's requests. Two Services count as one backend if one's
selector contains the other's, since they then share Pods.

A root HTTPProxy can include another namespace's proxy without its consent. So the root's headers
are recorded for the root's namespace alone, unless that is the Gateway's namespace.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, combinations, islice
from typing import NamedTuple

from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import Entry, Index, World
from ferrule.model.actions import Closed, Forward
from ferrule.model.edits import Edits, HeaderEdits
from ferrule.model.guards import Guard
from ferrule.model.patterns import Pattern
from ferrule.model.routes import Route
from ferrule.resources.core import Service
from ferrule.translate.base.declared_headers import (
    HeaderName,
    mentions_from,
    object_headers,
    policy_headers,
)
from ferrule.translate.base.guard_validation import removable
from ferrule.translate.base.inputs import table
from ferrule.translate.base.placement import Translation
from ferrule.translate.base.policy_targets import attachments_by_target
from ferrule.translate.policies.rerouting import NOT_BARE, is_second_choice
from ferrule.translate.policies.traffic_headers import without_forgeries

_Selector = tuple[tuple[str, str], ...]
_Headers = defaultdict[tuple[str, Ref], set[HeaderName]]  # by the routes' namespace, and backend
_MAX_WIDER_SELECTORS = 62  # enough for a selector of six labels


class _Pods(NamedTuple):
    namespace: str
    selector: _Selector
    is_partial: bool = False  # only some of the selected Pods trust the header


# By the routes' namespace, and by the backend or its Pods.
_trusted: Index[tuple[str, Ref | _Pods], HeaderName] = Index(
    "trusted", sparse_by=lambda key: key[0]
)
# Lets a host skip its routes altogether while no namespace has a trusted header.
_any_trusted: Index[None, bool] = Index("any_trusted")
TRUSTED_HEADER_INDEXES = (_trusted, _any_trusted)


class _Root(NamedTuple):
    """A routing object. For included routes, it is their root HTTPProxy."""

    ref: Ref
    gateway_namespaces: Collection[str]

    def namespace_for(self, included: Ref) -> str:
        """The namespace under which the root's headers are recorded for an included object."""
        is_trusted = self.ref.namespace in self.gateway_namespaces
        return included.namespace if is_trusted else self.ref.namespace


def _backends(route: Route) -> set[Ref]:
    return {hop.server.service for hop in replace(route, guards=()).hops()}


def _selector(world: World, backend: Ref) -> _Selector:
    service = table(Service).get(world, backend)
    return tuple(sorted((service.spec.selector or {}).items())) if service else ()


def _wider(selector: _Selector) -> Iterator[_Selector]:
    """The selectors that have a subset of these labels, and so also select these Pods."""
    parts = (part for size in range(1, len(selector)) for part in combinations(selector, size))
    return islice(parts, _MAX_WIDER_SELECTORS)


def _removed(guards: Sequence[Guard]) -> set[str]:
    return {name for guard in guards for name in (*guard.identity_headers, *guard.also_removes)}


def _consumed_headers(route: Route) -> Iterator[str]:
    """The headers that the route's guards read from the client, and then remove or replace."""
    for guard in route.guards:
        yield from guard.headers.consumes + guard.headers.replaces


def _guard_headers(guards: Sequence[Guard]) -> set[HeaderName]:
    replaced = (name for guard in guards for name in guard.headers.replaces)
    return {*removable((*_removed(guards), *replaced))}


def _targeting_headers(world: World, ref: Ref) -> set[HeaderName]:
    """The headers of every policy on the object or its sections, even an overridden one."""
    attachments = attachments_by_target.get(world, ref)
    return {name for attachment in attachments for name in policy_headers(world, attachment.policy)}


def _own_headers(world: World, root: _Root, route: Route) -> set[HeaderName]:
    """An included route's headers from policies in its own namespace or in the Gateway's."""
    trusted = {route.origin.namespace, *root.gateway_namespaces}
    guards = [
        guard
        for guard in route.guards
        if guard.decided_by and guard.decided_by.namespace in trusted
    ]
    proxies = (proxy for proxy in (route.origin, *route.within) if proxy.namespace in trusted)
    return _guard_headers(guards).union(*(_targeting_headers(world, proxy) for proxy in proxies))


def _closed_headers(
    world: World, root: _Root, origin: Ref, names: set[HeaderName], services: Collection[Ref]
) -> Iterator[tuple[str, Ref, set[HeaderName]]]:
    """The identity headers of closed routes, by namespace and backend.

    A closed route has no backends left, so its headers count for all that its object names.

    The object may also have lost rules and includes, so the policies on those count too.
    """
    names = names | _targeting_headers(world, origin)
    if not names and origin.kind != "HTTPProxy":
        return
    yield from ((root.namespace_for(origin), backend, names) for backend in services)
    for ref, mentions in mentions_from(world, origin).items():
        own = _targeting_headers(world, ref)
        for backend in mentions.backends:
            yield root.namespace_for(ref), backend, names
            yield ref.namespace, backend, own


def _declared(
    world: World, root: _Root, routes: Sequence[Route], services: Collection[Ref]
) -> _Headers:
    is_closed = any(isinstance(route.action, Closed) for route in routes)
    has_shared = is_closed or root.ref.kind != "HTTPRoute"
    shared = object_headers(world, root.ref, is_closed) if has_shared else set()
    headers: _Headers = defaultdict(set)
    closed: defaultdict[Ref, set[HeaderName]] = defaultdict(set)
    for route in routes:
        from_guards = _guard_headers(route.guards) if route.guards else ()
        names = shared.union(route.overridden_headers, from_guards)
        if isinstance(route.action, Closed):
            closed[route.origin] |= names
        elif names:
            namespace = root.namespace_for(route.origin)
            is_foreign = namespace != route.origin.namespace
            own = _own_headers(world, root, route) if is_foreign else set()
            for backend in _backends(route):
                headers[namespace, backend] |= names
                headers[route.origin.namespace, backend] |= own
    for origin, names in closed.items():
        for namespace, backend, more in _closed_headers(world, root, origin, names, services):
            headers[namespace, backend] |= more
    return headers


def index_trusted_headers(world: World, ref: Ref, translation: Translation) -> Iterator[Entry]:
    """Records the identity headers that one routing object sets for each of its backends."""
    placements = translation.placements
    http_routes = (placed.routes for placed in placements if isinstance(placed.routes, tuple))
    if not (routes := list(chain.from_iterable(http_routes))):
        return
    services = [backend for _, backend in translation.services]
    root = _Root(ref, {placed.listener.gateway_port.gateway.namespace for placed in placements})
    for (namespace, backend), names in _declared(world, root, routes, services).items():
        if not names:
            continue
        yield _any_trusted.entry(None, True)
        keys: list[Ref | _Pods] = [backend]
        if selector := _selector(world, backend):
            keys.append(_Pods(backend.namespace, selector))
            keys += (_Pods(backend.namespace, wider, is_partial=True) for wider in _wider(selector))
        yield from (_trusted.entry((namespace, key), name) for key in keys for name in names)


def has_trusted_headers(world: World) -> bool:
    return bool(_any_trusted.get(world, None))


def _trusted_by(world: World, namespace: str, backend: Ref) -> Iterator[HeaderName]:
    keys: list[Ref | _Pods] = [backend]
    if selector := _selector(world, backend):
        keys.append(_Pods(backend.namespace, selector, is_partial=True))
        keys += (_Pods(backend.namespace, labels) for labels in (selector, *_wider(selector)))
    return (name for key in keys for name in _trusted.get(world, (namespace, key)))


def strip_trusted_headers(world: World, route: Route) -> Route:
    """Makes the route remove the identity headers that other routes set for its backends.

    It reads what all routes have recorded, so call it only from a later stage.
    """
    if not isinstance(route.action, Forward):
        return route
    root = route.within[-1] if route.within else route.origin
    names = {
        name
        for backend in _backends(route)
        for namespace in {root.namespace, route.origin.namespace, backend.namespace}
        if _trusted.has_group(world, namespace)
        for name in _trusted_by(world, namespace, backend)
    }
    route = without_forgeries(route, names)
    if patterns := sorted((name for name in names if isinstance(name, Pattern)), key=repr):
        if is_second_choice(route):  # only a filter can remove by pattern
            return route.closed_by(NOT_BARE)
        route = replace(route, identity_patterns=tuple(patterns))
    return _removing(route, [name for name in names if isinstance(name, str)])


def _removing(route: Route, names: Collection[str]) -> Route:
    """Removes the headers from a client's request before any guard could set them."""
    if not names:
        return route
    forgeable = tuple(sorted({*names} - {*_consumed_headers(route)} - _removed(route.guards)))
    if not forgeable:
        return route
    if not route.guards or is_second_choice(route):
        return replace(route, edits=Edits(HeaderEdits(remove=forgeable)).then(route.edits))
    first, *others = route.guards
    first = replace(first, also_removes=first.also_removes + forgeable)
    return replace(route, guards=(first, *others))
