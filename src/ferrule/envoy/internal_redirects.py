"""Follows a backend's redirect inside the proxy, where that is as safe as a client's own request.

Envoy routes the request again as it left for the backend, and repeats no early header mutation. So
nothing computes its scope key or tests its path, and it has whatever the first route added.

The first route therefore keeps the private headers, and names its host in one more. That host gets
a copy of each route, guards included, which matches only such a request for a plain path of its
own. Envoy may follow a redirect only to a copy, and hands any other to the client.
"""

import re
from typing import Any

from envoy.config.route.v3.route_pb2 import RouteConfiguration
from envoy.extensions.internal_redirect.allow_listed_routes.v3 import (
    allow_listed_routes_config_pb2 as allow_listed,
)
from msgspec.structs import replace

from ferrule.envoy.headers import LISTENER_HEADER, SHARD_HEADER, overwrite
from ferrule.envoy.resource import extension, serialise
from ferrule.model.actions import FollowRedirects, Forward
from ferrule.model.edits import Edits, HeaderEdits, RequestHeader, Template
from ferrule.model.headers import PRIVATE_PREFIX, asserts_client
from ferrule.model.hostnames import is_wildcard
from ferrule.model.patches import applying_to
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.ports import Host, Socket
from ferrule.model.routes import Route

TARGET_NAME = "internal redirect"  # of every copy, so that the list of allowed routes stays short

_HOST_HEADER = f"{PRIVATE_PREFIX}redirect-host"
_SAVED = {SHARD_HEADER: f"{SHARD_HEADER}-saved", LISTENER_HEADER: f"{LISTENER_HEADER}-saved"}
_LEFT_OVER = (_HOST_HEADER, *_SAVED.values(), "x-envoy-original-url")

# Envoy tests a target before it normalises the path, so only a path with one reading may match.
_CHARACTER = "[-_~,=:@+0-9a-zA-Z]|%20|%[89a-fA-F][0-9a-fA-F]"
_SEGMENT = f"(?:{_CHARACTER})(?:{_CHARACTER}|[.])*"
_PLAIN_PATH = Pattern(Compare.REGEX, f"/(?:{_SEGMENT}/)*(?:{_SEGMENT})?(?:[?][!-~]*)?")
# The first route may have translated gRPC-Web, and the second would not translate the response.
_NOT_GRPC = Pattern(Compare.REGEX, "application/grpc.*", negated=True, missing_is_empty=True)

# Part of a route table. A table's removals come after a route's edits, and before its additions.
KEEP_PRIVATE_HEADERS = serialise(
    RouteConfiguration(
        request_headers_to_add=[
            overwrite(name, f"%REQ({saved})%") for name, saved in _SAVED.items()
        ]
    )
)


def policy(redirects: FollowRedirects) -> dict[str, Any]:
    only_copies = allow_listed.AllowListedRoutesConfig(allowed_route_names=[TARGET_NAME])
    name = "envoy.internal_redirect_predicates.allow_listed_routes"
    return {
        "max_internal_redirects": {"value": redirects.limit},
        "redirect_response_codes": redirects.statuses,
        "predicates": [extension(name, only_copies)],
    }


def asks_to_follow(route: Route) -> bool:
    return isinstance(route.action, Forward) and route.action.forwarding.redirects is not None


def has_targets(host: Host) -> bool:
    return bool(host.routes) and host.routes[0].is_redirect_target


def with_targets(host: Host, socket: Socket, trusts_proxies: bool) -> Host:
    """Adds the copies of the host's routes that an internal redirect may land on.

    Where following is unsafe, routes lose their redirect policy instead. That is so on a wildcard,
    whose names have different scope keys; with a patch, which could replace a copy's match; and
    behind trusted proxies, whose address Envoy would take for the client's the second time.
    """
    is_patched = any(applying_to("Route", route.patches) for route in host.routes)
    is_safe = not (is_wildcard(host.name) or is_patched or trusts_proxies)
    routes = [_following(route, host.name if is_safe else None) for route in host.routes]
    if not any(map(asks_to_follow, routes)):
        return replace(host, routes=tuple(routes))
    scheme, default_port = ("https", 443) if socket.secure else ("http", 80)
    ports = "|".join(map(str, sorted({default_port, socket.port, socket.port + socket.offset})))
    authority = f"(?i){re.escape(host.name)}(?::(?:{ports}))?"
    tests = (
        (_HOST_HEADER, Pattern(Compare.EXACT, host.name)),
        (":scheme", Pattern(Compare.EXACT, scheme)),
        (":authority", Pattern(Compare.REGEX, authority)),
        (":path", _PLAIN_PATH),
        ("content-type", _NOT_GRPC),
    )
    return replace(host, routes=(*(_target(route, tests) for route in routes), *routes))


def _following(route: Route, hostname: str | None) -> Route:
    action = route.action
    if not (isinstance(action, Forward) and action.forwarding.redirects):
        return route
    if hostname is None or route.may_add_request_headers or _hides_client(route):
        forwarding = replace(action.forwarding, redirects=None)
        return replace(route, action=replace(action, forwarding=forwarding))
    saving = ((saved, Template((RequestHeader(name),))) for name, saved in _SAVED.items())
    marks = HeaderEdits(set=((_HOST_HEADER, hostname), *saving))
    return replace(route, edits=route.edits.then(Edits(marks)))


def _hides_client(route: Route) -> bool:
    """Whether it removes a header that the next route may test, and that no client can omit."""
    removed = (name for edits in route.request_edits() for name in edits.remove)
    return any(asserts_client(name) or name == "x-forwarded-proto" for name in removed)


def _target(route: Route, tests: tuple[tuple[str, Pattern], ...]) -> Route:
    return replace(
        route,
        match=replace(route.match, headers=tests + route.match.headers),
        edits=Edits(HeaderEdits(remove=_LEFT_OVER)).then(route.edits),
        is_redirect_target=True,
    )
