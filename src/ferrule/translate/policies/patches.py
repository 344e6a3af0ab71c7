"""Gives routes and their hops their EnvoyPatches, after every other policy.

Each patch is tried on the messages that it will edit, so that a route closes if one does not apply.
The trials are imported on first use: Envoy's API is slow to load, and most commands need none.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from jsonpointer import unescape
from msgspec import Struct
from msgspec.structs import asdict, replace

from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.model.actions import Closed, Forward
from ferrule.model.guards import has_stubs
from ferrule.model.hops import Hop, Refused
from ferrule.model.patches import Patch, Patches, applying_to, ordered
from ferrule.model.ports import Socket, StreamRoute
from ferrule.model.routes import Route
from ferrule.resources.status import Problem
from ferrule.translate.base.diagnostics import forward_or_closed
from ferrule.translate.base.gateway_config import quotas_of
from ferrule.translate.base.inputs import port_offset_of
from ferrule.translate.base.patches import (
    Attached,
    attached,
    broken,
    failure_words,
    has_patches,
    with_unknown_section,
)
from ferrule.translate.base.placement import ListenerId
from ferrule.translate.base.policy_targets import levels_of, listener_levels, route_levels
from ferrule.translate.base.quotas import past_object_size
from ferrule.translate.listeners.conflicts import family_of
from ferrule.translate.policies.route_guards import Guarded
from ferrule.translate.policies.stubs import with_full_guards

_PER_FILTER = "/typed_per_filter_config/"
_MEMORY_PER_BYTE = 12  # of a patch: it is encoded and parsed, for a route and its `//` variant


def patch_size(patches: Iterable[Patch]) -> int:
    """The bytes that one copy of each patch adds to an object's quota. A Gateway's are free."""
    return _MEMORY_PER_BYTE * sum(len(patch.text) for patch in patches if not patch.on_gateway)


def _with_hops(value: Any, patch: Callable[[Hop], Hop | Refused]) -> Any:
    """Replaces every hop within a value of the model."""
    if isinstance(value, Hop):
        return patch(value)
    if isinstance(value, Struct):
        fields = {name: _with_hops(field, patch) for name, field in asdict(value).items()}
        return replace(value, **fields)
    return tuple(_with_hops(each, patch) for each in value) if type(value) is tuple else value


def _with_known_filters(patch: Patch, beside: Patches) -> Patch:
    """Fails a patch that configures a filter which the listener lacks.

    Envoy ignores the settings for a filter that it does not run, though that may be a guard.
    """
    from ferrule.envoy.patches import trials

    for path in (path for path in patch.changed if path.startswith(_PER_FILTER)):
        name = unescape(path.removeprefix(_PER_FILTER))
        is_ours = name in trials.filter_names() or " #" in name  # a route's own are numbered
        if not (is_ours or any(f'"name": {json.dumps(name)}' in each.text for each in beside)):
            why = f"the listener has no filter named {name}, and no patch adds one"
            return replace(patch, changed=(), error=why)
    return patch


def _editing(route: Route, patches: Patches) -> Patches:
    """The patches that edit this route itself."""
    if isinstance(route.action, Closed):
        return ()
    forwards = isinstance(route.action, Forward)
    return tuple(p for p in applying_to("Route", patches) if forwards or not p.needs_backend)


class _Patcher:
    """Patches one route, and collects what fails."""

    def __init__(self, world: World, listener: ListenerId) -> None:
        self._world, self._port = world, listener.gateway_port
        self.problems: list[Problem] = []
        self.failed: list[Patch] = []

    def note(self, tried: Patches) -> Patches:
        failed = [patch for patch in tried if patch.error]
        self.failed += failed
        self.problems += (broken(patch.source, failure_words(patch)) for patch in failed)
        return tried

    def hop(self, hop: Hop, of_route: Patches = ()) -> Hop:
        world = self._world
        servers = [server for server, _ in hop.shares] or [hop.server]
        by_server = [
            attached(
                world,
                self._port.gateway,
                [
                    *levels_of(world, at.service, at.port_name),
                    with_unknown_section(world, at.service),
                ],
            )
            for at in servers
        ]
        self.problems += (refusal for each in by_server for refusal in each.refusals)
        own = ordered(patch for each in by_server for patch in each.patches)
        if any(each.patches != own for each in by_server):
            why = "the route has one cluster for this Service and for others"
            self.note(tuple(replace(patch, error=why) for patch in own))
        elif patches := applying_to("Cluster", ordered((*of_route, *own))):
            from ferrule.envoy.patches import trials

            return replace(hop, patches=self.note(trials.on_cluster(hop, patches)))
        return hop

    def backend(self, hop: Hop, of_route: Patches = ()) -> Hop | Refused:
        """A Service's broken patch closes only its own share of the requests."""
        known = len(self.problems)
        hop = self.hop(hop, of_route)
        for problem in self.problems[known:]:
            return Refused(None, problem.reason, problem.message, problem.cause)
        return hop

    def route(self, route: Route, patches: Patches) -> Patches:
        of_route, of_host = _editing(route, patches), applying_to("VirtualHost", patches)
        if not (of_route or of_host):
            return ()
        from ferrule.envoy.patches import trials

        world, port = self._world, self._port
        secure = family_of(world, port) == "TLS"
        socket = Socket(port.port, port_offset_of(world, port.gateway), secure)
        tried = trials.on_route(route, socket, of_route) if of_route else ()
        tried += trials.on_virtual_host(of_host)
        beside = (*patches, *(patch for hop in route.hops() for patch in hop.patches))
        return self.note(tuple(_with_known_filters(patch, beside) for patch in tried))


def _attached_to(world: World, listener: ListenerId, route: Route) -> Attached:
    levels = [*route_levels(world, route), *listener_levels(world, listener)]
    levels.append(with_unknown_section(world, route.origin))
    return attached(world, listener.gateway_port.gateway, levels)


def _edits_guards(world: World, listener: ListenerId, route: Route, patches: Patches) -> bool:
    """Whether a patch sees the guards' filters or their servers, which stubs would not do for."""
    if not has_stubs(route.guards):
        return False
    hops = (hop for guard in route.guards for hop in guard.hops)
    patched_hops = (_Patcher(world, listener).hop(hop).patches for hop in hops)
    return bool(_editing(route, patches)) or any(patched_hops)


def _patched(world: World, listener: ListenerId, route: Route) -> tuple[Route, list[Problem]]:
    patches, refusals = _attached_to(world, listener, route)
    if route.precedence.is_login:
        patches, refusals = applying_to("VirtualHost", patches), []
    whole, backends = _Patcher(world, listener), _Patcher(world, listener)
    whole.problems += refusals
    action = route.action
    if isinstance(action, Forward):
        patched = _with_hops(action.backends, lambda hop: backends.backend(hop, patches))
        mirrors = _with_hops(action.forwarding.mirrors, backends.backend)
        kept = tuple(mirror for mirror in mirrors if isinstance(mirror.hop, Hop))
        forwarding = replace(action.forwarding, mirrors=kept)
        action = forward_or_closed(replace(action, backends=patched, forwarding=forwarding))
        route = replace(route, action=action)
    if _edits_guards(world, listener, route, patches):
        route = with_full_guards(world, route)
    if not isinstance(action, Closed):
        guards, error_service = _with_hops((route.guards, route.error_service), whole.hop)
        route = replace(route, guards=guards, error_service=error_service)
    tried = whole.route(route, patches)
    if whole.problems and not isinstance(action, Closed):
        route = route.closed_by(*whole.problems)
    # A failed patch stays on the route, which is how its own status learns of the failure.
    failed = (patch for patch in whole.failed + backends.failed if patch not in tried)
    return replace(route, patches=(*tried, *failed)), whole.problems + backends.problems


def unmatched_patches(
    world: World, gateway: Ref, owner: Ref, routes: Sequence[Route]
) -> list[Problem]:
    """The patches on a whole object that find nothing to edit in any of its routes."""
    if any(isinstance(route.action, Closed | Forward) for route in routes):
        return []
    matched = {patch.key for route in routes for patch in route.patches}
    return [
        broken(p.source, f"patches[{p.index}] matches nothing in {owner}.")
        for p in attached(world, gateway, levels_of(world, owner)).patches
        if p.key not in matched
    ]


def has_route_patch(world: World, listener: ListenerId, route: Route) -> bool:
    return has_patches(world) and bool(
        applying_to("Route", _attached_to(world, listener, route).patches)
    )


def _within_size(world: World, listener: ListenerId, guarded: Guarded) -> Guarded:
    """Closes the routes before their patches are tried, if those alone are past the quota."""
    served = (route for route in guarded.routes if not isinstance(route.action, Closed))
    patches = (patch for route in served for patch in _attached_to(world, listener, route).patches)
    quotas = quotas_of(world, listener.gateway_port.gateway)
    problem = past_object_size(patch_size(applying_to("Route", patches)), quotas, is_whole=False)
    if problem is None:
        return guarded
    closed = [route.closed_by(problem) for route in guarded.routes]
    return Guarded(closed, [*guarded.problems, problem])


def with_patches(world: World, listener: ListenerId, guarded: Guarded) -> Guarded:
    if not (guarded.routes and has_patches(world)):
        return guarded
    guarded = _within_size(world, listener, guarded)
    results = [_patched(world, listener, route) for route in guarded.routes]
    routes = [route for route, _ in results]
    origin, gateway = routes[0].origin, listener.gateway_port.gateway
    # An Ingress or an HTTPProxy comes here in parts, so it is checked later, once all are placed.
    is_whole = origin.kind in ("HTTPRoute", "GRPCRoute")
    unmatched = unmatched_patches(world, gateway, origin, routes) if is_whole else []
    if unmatched:
        routes = [route.closed_by(*unmatched) for route in routes]
    found = (problem for _, problems in results for problem in problems)
    return Guarded(routes, [*dict.fromkeys((*guarded.problems, *found, *unmatched))])


def with_listener_patches(world: World, listener: ListenerId, route: Route | None) -> Route | None:
    """Patches the hops of a listener's own route, so that it shares other routes' clusters."""
    if route is None or not has_patches(world):
        return route
    patcher = _Patcher(world, listener)
    route = replace(route, guards=_with_hops(route.guards, patcher.hop))
    return route.closed_by(*patcher.problems) if patcher.problems else route


def with_stream_patches(
    world: World, listener: ListenerId, route: StreamRoute, owners: Iterable[Ref]
) -> StreamRoute:
    if not has_patches(world):
        return route
    levels = [level for owner in owners for level in levels_of(world, owner)]
    levels += [*listener_levels(world, listener), with_unknown_section(world, route.origin)]
    patches, refusals = attached(world, listener.gateway_port.gateway, levels)
    if refusals:
        return replace(route, backends=())
    # Only an Ingress or an HTTPProxy can get here with a patch for HTTP, which may be a guard.
    if of_http := [p for p in patches if p.apply_to != "Cluster" and not p.on_gateway]:
        why = "it forwards TCP, and so has only a Cluster"
        return replace(route, backends=(), patches=tuple(replace(p, error=why) for p in of_http))
    patcher = _Patcher(world, listener)
    backends = _with_hops(route.backends, lambda hop: patcher.backend(hop, patches))
    return replace(route, backends=backends, patches=tuple(patcher.failed))
