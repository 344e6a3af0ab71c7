"""Routes and virtual hosts.

Each is serialised once, wrapped in a message of its parent's type. Protobuf merges concatenated
messages, so a parent is rebuilt from its children's cached bytes.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from envoy.config.route.v3.route_components_pb2 import Route as EnvoyRoute
from envoy.config.route.v3.route_components_pb2 import RouteList, RouteMatch, VirtualHost
from envoy.config.route.v3.route_pb2 import RouteConfiguration
from msgspec.structs import replace

from ferrule.core.causes import Cause
from ferrule.envoy import (
    actions,
    internal_redirects,
    lifetimes,
    matchers,
    metrics,
    retries,
    sni_binding,
)
from ferrule.envoy.filters import (
    body_limit,
    cors,
    dot_segments,
    guards,
    oidc,
    route_edits,
    sessions,
    sharing,
    traffic,
)
from ferrule.envoy.filters.filter_chain import Filter
from ferrule.envoy.filters.guards import NO_STUBS, Stubs
from ferrule.envoy.filters.sharing import NO_CHAIN, Chain, Usage
from ferrule.envoy.headers import LISTENER_HEADER, SHARD_HEADER
from ferrule.envoy.host_groups import HostGroup
from ferrule.envoy.patches import patched
from ferrule.envoy.patches.documents import PatchError
from ferrule.envoy.resource import XdsResource, XdsType, millionths, seconds, serialise, varint
from ferrule.model.actions import MILLION, Closed, Forward, Respond
from ferrule.model.base import Value
from ferrule.model.guards import controls_access
from ferrule.model.patches import applying_to
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.ports import Host, Socket
from ferrule.model.routes import Match, Route
from ferrule.urls.dot_segments import may_make_dot_segment
from ferrule.urls.repeated_slashes import RepeatedSlashes, route_variants

_STATED_HTTPS = ("x-forwarded-proto", Pattern(Compare.EXACT, "https"))
_HOST_HAS_PORT = (":authority", Pattern(Compare.REGEX, ".*:[0-9]+"))
_DEFAULT_RETRIES = serialise(VirtualHost(**retries.VIRTUAL_HOST_FIELDS))
_VIRTUAL_HOST_TAG = b"\x12"  # protobuf's tag of RouteConfiguration.virtual_hosts
_COMMON = serialise(
    RouteConfiguration(
        ignore_port_in_host_matching=True,
        # Servlet containers read /admin;x as /admin, so it must meet the guard of /admin.
        ignore_path_parameters_in_path_matching=True,
        request_headers_to_remove=[SHARD_HEADER, LISTENER_HEADER, "x-envoy-external-address"],
    )
)


class Encoding(Value, frozen=True):
    """What a route's bytes depend on, besides the route."""

    socket: Socket
    inherited: Chain
    slashes: RepeatedSlashes = RepeatedSlashes.SECOND_ROUTE
    in_match_tree: bool = False

    @property
    def parent(self) -> type[RouteList | VirtualHost]:
        return RouteList if self.in_match_tree else VirtualHost


@lru_cache(maxsize=256)  # many hosts have the same matches
def _matcher(match: Match, *more_headers: tuple[str, Pattern]) -> RouteMatch:
    headers = [*match.headers, *more_headers]
    if match.method:
        headers.append((":method", Pattern(Compare.EXACT, match.method)))
    return RouteMatch(
        **matchers.path_matcher(match.path),
        runtime_fraction=None if match.share == MILLION else millionths(match.share),
        headers=matchers.header_matchers(headers),
        query_parameters=matchers.query_matchers(match.query),
    )


def _filters(route: Route, guarding: list[Filter]) -> list[Filter]:
    """All the filters that the route runs, in order."""
    action, checks = route.action, []
    before, after = traffic.around_guards(route.traffic)
    if isinstance(action, Closed):
        return before + after
    before = before + route_edits.replacing_errors(route.error_service)
    after = after + route_edits.editing(route.edits)
    if isinstance(action, Forward) and may_make_dot_segment(route):
        fields = actions.forward(action, route.match, route.edits)
        checks += dot_segments.filters(fields["route"]["regex_rewrite"])
    return [*checks, *before, *oidc.session_filters(route, guarding), *after]


def filter_usage(routes: Iterable[Route], stubs: Stubs) -> Usage:
    counted = (route for route in routes if not route.precedence.is_login)
    lists = (_filters(*case) for route in counted for case in guards.cases(route, stubs))
    return sharing.usage_of(filter(None, lists))


def common_filters(usage: Usage, routes: Iterable[Route]) -> Usage:
    """The filters to share. OIDC's callback and logout routes are seldom used, and do not count."""
    return sharing.common(usage, sum(not route.precedence.is_login for route in routes))


def _forward(
    route: Route, action: Forward, config: dict[str, Any], socket: Socket
) -> dict[str, Any]:
    fields = actions.forward(action, route.match, route.edits, socket.stream_idle_timeout)
    if any(map(controls_access, route.guards)):
        bound = seconds(lifetimes.STREAM_SECONDS)
        fields["route"]["max_stream_duration"] = {"max_stream_duration": bound}
    config = config | sessions.per_route(action.forwarding.session, socket.secure)
    config |= actions.shared_cookie_rules(action, route.edits)
    return fields | {"typed_per_filter_config": config}


def _variants(route: Route, config: dict[str, Any], socket: Socket) -> Iterator[dict[str, Any]]:
    """Envoy's routes for one of ours. A redirect needs several if its port can vary."""
    action, name = route.action, f"{route.origin} rule {route.rule}"
    if isinstance(action, Closed):
        name = f"{name} (closed: {action.reason})"
    if route.is_redirect_target:
        name = internal_redirects.TARGET_NAME
    common: dict[str, Any] = {"name": name, "match": _matcher(route.match)}
    common["metadata"] = metrics.route_metadata(route.origin)
    if isinstance(action, Closed):
        response = {"direct_response": {"status": action.status}}
        yield common | {"typed_per_filter_config": config} | response
        return
    config = config | cors.per_route(route.cors)
    if isinstance(action, Forward):
        yield common | _forward(route, action, config, socket)
        return
    common["typed_per_filter_config"] = config
    common |= actions.header_fields(route.edits)
    if isinstance(action, Respond):
        body = {"inline_string": action.body} if action.body else None
        yield common | {"direct_response": {"status": action.status, "body": body}}
        return
    bare = actions.redirect(action, route.match, socket, host_has_port=False)
    ported = actions.redirect(action, route.match, socket, host_has_port=True)
    if action.infers_port and not (socket.secure or action.scheme or action.port):
        # If a balancer ended TLS, the client's port is not this listener's.
        elsewhere = {"match": _matcher(route.match, _STATED_HTTPS)}
        yield common | elsewhere | {"redirect": bare | {"port_redirect": None}}
    if ported != bare:
        yield common | {"match": _matcher(route.match, _HOST_HAS_PORT), "redirect": ported}
    yield common | {"redirect": bare}


def _filter_config(
    route: Route, guarding: list[Filter], inherited: Chain, stubs: Stubs
) -> dict[str, Any]:
    config = sharing.route_config(_filters(route, guarding), inherited, stubs.full)
    if not isinstance(route.action, Forward):
        return config
    limit = route.action.forwarding.max_body_bytes
    return config | body_limit.per_route(limit, inherited.body_limit)


def _envoy_routes(
    route: Route, socket: Socket, inherited: Chain, stubs: Stubs
) -> list[dict[str, Any]]:
    variants = [
        variant
        for pinned in sessions.sticky_routes(route, socket.secure)
        for case, guarding in guards.cases(pinned, stubs)
        for variant in _variants(case, _filter_config(case, guarding, inherited, stubs), socket)
    ]
    return list(map(cors.varying_by_origin, variants)) if route.cors else variants


def standalone(route: Route, socket: Socket) -> list[EnvoyRoute]:
    """What a patch sees: Envoy's routes with all their own filters, whatever their neighbours."""
    return [EnvoyRoute(**fields) for fields in _envoy_routes(route, socket, NO_CHAIN, NO_STUBS)]


def _patched_routes(route: Route, socket: Socket, inherited: Chain) -> list[EnvoyRoute]:
    unpatched = (each for it in route_variants(route) for each in standalone(it, socket))
    messages = [patched(each, "Route", route.patches) for each in unpatched]
    skipping = sharing.skipping_all(inherited)
    if isinstance(route.action, Forward) and not route.action.forwarding.max_body_bytes:
        skipping |= body_limit.per_route(0, inherited.body_limit)
    for message in messages:
        message.MergeFrom(EnvoyRoute(typed_per_filter_config=skipping))
    return messages


def encode_route(route: Route, encoding: Encoding, stubs: Stubs) -> bytes:
    socket, inherited = encoding.socket, encoding.inherited
    if (
        route.patches
        and applying_to("Route", route.patches)
        and not isinstance(route.action, Closed)
    ):
        try:
            return serialise(encoding.parent(routes=_patched_routes(route, socket, inherited)))
        # Translation has dry-run the patch. If that missed a fault, only this route closes.
        except PatchError:
            route = replace(route, action=Closed("InvalidEnvoyPatch", Cause.OTHER))
    variants = route_variants(route, encoding.slashes)
    routes = [each for it in variants for each in _envoy_routes(it, socket, inherited, stubs)]
    return serialise(encoding.parent(routes=routes))


def encode_first_routes(host: Host, encoding: Encoding, *more: dict[str, Any]) -> bytes:
    """A host's first routes: those that refuse connections not meant for it, and then `more`."""
    refusals = sni_binding.refusals(host) if encoding.socket.secure else []
    for refusal in refusals:
        skipping = sharing.skipping_all(encoding.inherited)
        refusal.setdefault("typed_per_filter_config", {}).update(skipping)
    return serialise(encoding.parent(routes=[*refusals, *more])) if refusals or more else b""


def host_settings() -> VirtualHost:
    """What a patch sees of a virtual host."""
    return VirtualHost.FromString(_DEFAULT_RETRIES)


def encode_host(
    group: HostGroup, config: dict[str, Any], encoded_routes: Iterable[bytes]
) -> tuple[bytes, ...]:
    """A virtual host, in pieces. Joining them would copy every route."""
    head = serialise(
        VirtualHost(
            name=group.domains[0],
            domains=group.domains,
            request_headers_to_add=[retries.BY_METHOD],
            typed_per_filter_config=config,
        )
    )
    settings = _DEFAULT_RETRIES
    if group.host.patches:
        # Protobuf keeps the last value of a key, and the shared filters must be those of `config`.
        own = patched(host_settings(), "VirtualHost", group.host.patches)
        settings = serialise(own) + serialise(VirtualHost(typed_per_filter_config=config))
    routes = (settings, *encoded_routes)
    return _VIRTUAL_HOST_TAG + varint(len(head) + sum(map(len, routes))) + head, *routes


def route_table(name: str, encoded_hosts: Iterable[bytes], chain: Chain = NO_CHAIN) -> XdsResource:
    head = RouteConfiguration(name=name, typed_per_filter_config=sharing.table_config(chain))
    return XdsResource(XdsType.ROUTES, name, (serialise(head), _COMMON, *encoded_hosts))
