"""Tries a route's patches again once its host has edited it, as by stripping a trusted header."""

from msgspec.structs import replace

from ferrule.incremental import World, derived
from ferrule.model.actions import Closed
from ferrule.model.hostnames import covering
from ferrule.model.patches import applying_to
from ferrule.model.ports import GatewayPort, Host, Socket
from ferrule.model.routes import Route
from ferrule.translate.assembly.ports import http_socket
from ferrule.translate.base.patches import broken, failure_words, has_patches
from ferrule.translate.base.placement import ListenerId
from ferrule.translate.routes.index import routes_at


def _is_patched(route: Route) -> bool:
    return not isinstance(route.action, Closed) and bool(applying_to("Route", route.patches))


@derived
def _has_patched_route(world: World, key: tuple[ListenerId, str]) -> bool:
    return any(map(_is_patched, routes_at.get(world, key)))


def may_have_patched_routes(world: World, listener: ListenerId, hostname: str) -> bool:
    return any(_has_patched_route(world, (listener, name)) for name in covering(hostname))


@derived
def _retried(_: World, key: tuple[Route, Socket]) -> Route:
    from ferrule.envoy.patches import trials  # Envoy's API is slow to load

    route, socket = key
    tried = trials.on_served_route(route, socket, applying_to("Route", route.patches))
    failed = {patch.key: patch for patch in tried if patch.error}
    if not failed:
        return route
    route = replace(route, patches=tuple(failed.get(each.key, each) for each in route.patches))
    return route.closed_by(*(broken(each.source, failure_words(each)) for each in failed.values()))


def with_patches_retried(world: World, gateway_port: GatewayPort, host: Host) -> Host:
    """Closes each route that a patch no longer fits, and leaves the error on that patch."""
    if not (has_patches(world) and any(map(_is_patched, host.routes))):
        return host
    if (socket := http_socket(world, gateway_port)) is None:
        return host
    routes = (_retried(world, (it, socket)) if _is_patched(it) else it for it in host.routes)
    return replace(host, routes=tuple(routes))
