"""Applies TrafficPolicies to routes, after their guards. It never touches a guard's hops.

From the most specific: the route itself, the policies on its rule, on the route, on its Service,
on its listener, and on its Gateway.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, TypeVar

from msgspec.structs import replace

from ferrule.core.copies import one_copy
from ferrule.core.ref import Ref
from ferrule.incremental import World, derived
from ferrule.model.actions import Backend, Closed, Forward, Mirror, Respond, Session, hops_of
from ferrule.model.hops import Hop, Protocol
from ferrule.model.patterns import Pattern
from ferrule.model.pools import Balancing
from ferrule.model.ports import StreamRoute
from ferrule.model.precedence import Precedence
from ferrule.model.routes import Route
from ferrule.model.traffic import Setting, Traffic
from ferrule.resources.auth_policy import AuthPolicy
from ferrule.resources.core import Service
from ferrule.resources.status import Problem
from ferrule.resources.traffic_policy import (
    BODY_LIMIT,
    HEADER_FIELDS,
    TrafficPolicy,
    XBackendTrafficPolicy,
)
from ferrule.translate.base.declared_headers import policy_headers
from ferrule.translate.base.inputs import table
from ferrule.translate.base.matches import EVERYTHING
from ferrule.translate.base.merge_rules import Level
from ferrule.translate.base.placement import ListenerId
from ferrule.translate.base.policy_targets import (
    attachments_by_target,
    levels_of,
    listener_levels,
    merged,
    of_kind,
    route_levels,
)
from ferrule.translate.policies import traffic_merge
from ferrule.translate.policies.patches import (
    has_route_patch,
    with_listener_patches,
    with_patches,
    with_stream_patches,
)
from ferrule.translate.policies.rerouting import NOT_BARE, with_rerouting
from ferrule.translate.policies.route_guards import Guarded, filters_on, guard_routes, has_no_policy
from ferrule.translate.policies.traffic_headers import with_header_edits, without_forgeries
from ferrule.translate.policies.traffic_merge import POOL_FIELDS, Merged, merge
from ferrule.translate.policies.traffic_settings import ResolvedTraffic, resolve_traffic

_Policies = Sequence[ResolvedTraffic]  # the most specific first
_Carrier = TypeVar("_Carrier", Backend, Mirror)
_KINDS = (TrafficPolicy.__name__, XBackendTrafficPolicy.__name__)


def _policies(world: World, levels: Sequence[Level]) -> list[ResolvedTraffic]:
    attachments = merged(world, TrafficPolicy, levels) + merged(
        world, XBackendTrafficPolicy, levels
    )
    return [resolve_traffic(world, ref) for ref in dict.fromkeys(a.policy for a in attachments)]


def _service_policies(world: World, hop: object) -> list[ResolvedTraffic]:
    if not isinstance(hop, Hop):
        return []
    return _policies(world, levels_of(world, hop.server.service, hop.server.port_name))


def _settings(*groups: _Policies) -> Iterator[Setting]:
    return (setting for group in groups for policy in group for setting in policy.settings)


def _with_pool(
    world: World, carrier: _Carrier, origin: Ref, own: _Policies, outer: _Policies
) -> tuple[_Carrier, list[Setting]]:
    """A backend or a mirror with its merged pool, and the settings that make that up."""
    if not isinstance(hop := carrier.hop, Hop):
        return carrier, []
    ranked = chain(
        traffic_merge.own_pool(hop, origin),
        _settings(own),
        traffic_merge.service_limits(hop),
        _settings(_service_policies(world, hop), outer),
    )
    settings: Merged = merge(setting for setting in ranked if setting.field in POOL_FIELDS)
    pool = traffic_merge.merged_pool(hop, settings)
    if (check := pool.health_check) and check.port:
        number, service = check.port[0], table(Service).get(world, hop.server.service)
        names = (port.name for port in service.spec.ports if port.port == number) if service else ()
        # No port is named "-", so the number is passed to Envoy as a port of the Pods.
        pool = replace(pool, health_check=replace(check, port=(number, next(iter(names), "-"))))
    return replace(carrier, hop=replace(hop, pool=one_copy(pool))), [*settings.values()]


def _cap_body_limit(world: World, settings: Merged, outer: Sequence[Level]) -> None:
    """Lowers a route's body limit to that of its Gateway or its ListenerSet."""
    for kind in ("ListenerSet", "Gateway"):
        levels = [level for level in outer if level[0].target.kind == kind]
        cap = merge(_settings(_policies(world, levels))).get(BODY_LIMIT)
        if cap and cap.value and not 0 < _bytes(settings[BODY_LIMIT]) <= _bytes(cap):
            settings[BODY_LIMIT] = cap


def _bytes(limit: Setting) -> int:
    assert isinstance(limit.value, int)
    return limit.value


def _forward(
    world: World, route: Route, action: Forward, settings: Merged, own: _Policies, outer: _Policies
) -> tuple[Forward, list[Setting]]:
    pooled = [_with_pool(world, backend, route.origin, own, outer) for backend in action.backends]
    backends = tuple(backend for backend, _ in pooled)
    session = settings.get("sessionPersistence")
    if session and isinstance(session.value, Session) and session.value.in_header and backends[1:]:
        del settings["sessionPersistence"]  # a header can name an endpoint, but not its backend
    hashes = any(hop.pool.balancing is Balancing.HASH for hop in hops_of(backends))
    if not hashes:
        settings.pop("loadBalancing.hashOn", None)
    forwarding = traffic_merge.merged_forwarding(action.forwarding, settings, hashes)
    mirrors = (_with_pool(world, m, route.origin, own, outer)[0] for m in forwarding.mirrors)
    forwarding = one_copy(replace(forwarding, mirrors=tuple(mirrors)))
    of_pools = [
        setting
        if all(setting in others for _, others in pooled) or not isinstance(backend.hop, Hop)
        else replace(setting, backend=backend.hop.server.service)
        for backend, of_pool in pooled
        for setting in of_pool
    ]
    return replace(action, backends=backends, forwarding=forwarding), of_pools


def _filters(settings: Merged, shown: Iterable[Setting]) -> Traffic:
    values: dict[str, Any] = {field: setting.value for field, setting in settings.items()}
    pages = (
        (int(field.removeprefix("errorPages.")), page)
        for field, page in values.items()
        if field.startswith("errorPages.")
    )
    return Traffic(
        values.get("compression"),
        tuple(sorted(pages)),
        values.get("grpcWeb", False),
        settings=tuple(sorted(dict.fromkeys(shown), key=lambda setting: setting.field)),
    )


def _header_settings(policies: _Policies) -> Iterator[Setting]:
    for policy in policies:
        sides = (policy.request_headers, policy.response_headers)
        for field, edits in zip(HEADER_FIELDS, sides, strict=True):
            if edits:
                yield Setting(field, edits, policy.policy)


def _identities(world: World, route: Route, levels: Sequence[Level]) -> Iterator[str | Pattern]:
    """The route's own identity headers. Those of other routes to its backend are handled later."""
    for guard in route.guards:
        yield from guard.headers.sets + guard.headers.replaces + guard.headers.verifies
        yield from guard.headers.sets_matching
    for attachment in chain.from_iterable(of_kind(AuthPolicy, levels)):
        yield from policy_headers(world, attachment.policy)


def _with_traffic(
    world: World, listener: ListenerId, route: Route, own_levels: list[Level]
) -> tuple[Route, list[Problem]]:
    action, outer_levels = route.action, listener_levels(world, listener)
    own, outer = _policies(world, own_levels), _policies(world, outer_levels)
    backends = action.backends if isinstance(action, Forward) else ()
    by_backend = [_service_policies(world, backend.hop) for backend in backends]
    policies = list(dict.fromkeys(chain(own, *by_backend, outer)))
    mirrors = action.forwarding.mirrors if isinstance(action, Forward) else ()
    if not (policies or any(_service_policies(world, mirror.hop) for mirror in mirrors)):
        return route, []
    problems = [_lost_removals(policy) for policy in policies if policy.lost_removals]
    if problems and not isinstance(action, Closed):
        route, by_backend = route.closed_by(*problems), []

    shown = [*_header_settings(policies)]
    if isinstance(action := route.action, Forward):
        stated = traffic_merge.own_forwarding(action.forwarding, route.origin)
        settings = merge(chain(stated, _settings(policies)))
        _cap_body_limit(world, settings, outer_levels)
        action, of_pools = _forward(world, route, action, settings, own, outer)
        route = replace(route, action=action)
        shown += [s for s in settings.values() if s.field not in POOL_FIELDS] + of_pools
    else:
        of_responses = ("compression", "errorPages.")
        settings = merge(s for s in _settings(policies) if s.field.startswith(of_responses))
        shown += settings.values()
    route = with_header_edits(route, _filters(settings, shown), own, by_backend, outer)
    route = without_forgeries(route, _identities(world, route, own_levels + outer_levels))
    return replace(route, traffic=one_copy(route.traffic)), problems


def _lost_removals(policy: ResolvedTraffic) -> Problem:
    message = f"{policy.policy} is broken, and may be meant to remove a header."
    causes = " ".join(problem.message for problem in policy.problems)
    return Problem("ResolvedRefs", "InvalidTrafficPolicy", f"{message} {causes}")


def _may_have_traffic_policy(
    world: World, listener: ListenerId, routes: Sequence[Route], services: Iterable[Ref]
) -> bool:
    owners = {owner for route in routes for owner in (route.origin, *route.within)}
    on_targets = (attachments_by_target.get(world, target) for target in (*owners, *services))
    attached = (each.policy for each in chain(*listener_levels(world, listener), *on_targets))
    named = (policy for route in routes for policy in route.named_policies)
    return any(policy.kind in _KINDS for policy in chain(attached, named))


def apply_policies(world: World, listener: ListenerId, routes: Sequence[Route]) -> Guarded:
    """The routes of one object on one listener, under all the policies that cover them."""
    services = {hop.server.service for route in routes for hop in route.hops()}
    if has_no_policy(world, listener, routes) and not any(
        attachments_by_target.get(world, service) for service in services
    ):
        return Guarded(routes)
    guarded = guard_routes(world, listener, routes)
    routes, problems = guarded.routes, iter(guarded.problems)
    if _may_have_traffic_policy(world, listener, routes, services):
        results = [_with_traffic(world, listener, r, route_levels(world, r)) for r in routes]
        problems = chain(problems, *(found for _, found in results))
        routes = [route for route, _ in results]
    if filters := filters_on(world, listener).guards:
        rerouted = [with_rerouting(r, filters, has_route_patch(world, listener, r)) for r in routes]
        problems = chain(problems, [NOT_BARE] if None in rerouted else [])
        routes = [new or old.closed_by(NOT_BARE) for new, old in zip(rerouted, routes, strict=True)]
    return with_patches(world, listener, Guarded(routes, list(dict.fromkeys(problems))))


def with_stream_traffic(
    world: World, listener: ListenerId, route: StreamRoute, owners: Iterable[Ref]
) -> StreamRoute:
    """Applies policies' pool settings, and EnvoyPatches, to a TCP or TLS route.

    `owners` are the route's object and any HTTPProxies that include it, the nearest first. As with
    auth, a policy on a whole Gateway or ListenerSet is meant only for its HTTP routes.
    """
    if any(hop.protocol is Protocol.UDP for hop in hops_of(route.backends)):
        return route
    owners = [*owners]
    own = _policies(world, [level for ref in owners for level in levels_of(world, ref)])
    on_listener = [level for level in listener_levels(world, listener) if level[0].section]
    outer = _policies(world, on_listener)
    backends = (_with_pool(world, b, route.origin, own, outer)[0] for b in route.backends)
    return with_stream_patches(world, listener, replace(route, backends=tuple(backends)), owners)


@derived
def not_found_route(world: World, key: tuple[ListenerId, bool]) -> Route | None:
    """A 404 route that runs a listener's filters and policies, which Envoy's own 404 does not.

    The key says whether the host has an open route. If it has none, the auth server's cluster might
    not exist.
    """
    listener, has_open_route = key
    filters = filters_on(world, listener).guards if has_open_route else ()
    outer = _policies(world, listener_levels(world, listener))
    settings = merge(s for s in _settings(outer) if s.field == "errorPages.404")
    if not (filters or settings or any(policy.response_headers for policy in outer)):
        return None
    route = Route(listener.parent, "not found", Precedence(), EVERYTHING, filters, Respond(404))
    rerouted = with_rerouting(_with_traffic(world, listener, route, own_levels=[])[0], filters)
    return with_listener_patches(world, listener, rerouted)


@derived
def gateway_body_limit(world: World, gateway: Ref) -> int:
    """The limit that most of a Gateway's routes have, or 0."""
    limit = merge(_settings(_policies(world, levels_of(world, gateway)))).get(BODY_LIMIT)
    return _bytes(limit) if limit else 0
