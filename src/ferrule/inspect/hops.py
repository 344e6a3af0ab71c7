"""Every way out of every proxy."""

import re
from collections.abc import Collection, Iterator
from typing import Any

import msgspec

from ferrule.incremental import World
from ferrule.inspect.describing import Describer, Use, consumer_of, guard_uses
from ferrule.inspect.views import HopView
from ferrule.model.actions import Closed, Forward, hops_of
from ferrule.model.hops import Hop, Refused
from ferrule.model.ports import StreamRoute
from ferrule.model.routes import Route
from ferrule.ref import Ref
from ferrule.resources.contour import HTTPProxy
from ferrule.resources.grpc_route import GRPCRoute
from ferrule.resources.http_route import HTTPRoute
from ferrule.resources.ingress import Ingress
from ferrule.resources.status import PolicyStatus, Report
from ferrule.resources.stream_routes import TCPRoute, TLSRoute, UDPRoute
from ferrule.translate.inputs import find, table
from ferrule.translate.policies.certificates import NO_PLAINTEXT
from ferrule.translate.reports import reports
from ferrule.translate.routing import gateways_of, hop_users, routes_at, streams_at
from ferrule.translate.tls.resolver import Consumer
from ferrule.translate.translation import ListenerId

_ROUTING_KINDS = (HTTPRoute, GRPCRoute, TLSRoute, TCPRoute, UDPRoute, Ingress, HTTPProxy)
# The reasons for which a hop is refused.
_REFUSALS = (
    "BackendNotFound",
    "BackendTLSRequired",
    "InvalidBackendTLS",
    "InvalidKind",
    "RefNotPermitted",
    "ServiceAnnotationInvalid",
    "ServiceUnresolvedReference",
)
_WITHOUT_HOPS = ("NoBackends", "Passthrough")  # reasons for a closed rule that hide no hop
_NOT_A_SERVER = re.compile(r"(?i)secret|certificate|filters\[\d+]$")
# By a part of the kind or the field that names the server. The first counts.
_ROLES = {
    "jwt": "JWKS",
    "oidc": "token endpoint",
    "extensionservice": "extension",
    "auth": "auth",
    "mirror": "mirror",
    "ratelimit": "rate limit",
    "accesslogs": "telemetry",
    "tracing": "telemetry",
}


def placed_routes(world: World) -> Iterator[tuple[ListenerId, str, Route | StreamRoute]]:
    """Each route, on each listener and under each hostname. In no order."""
    for index in (routes_at, streams_at):
        for (listener, hostname), routes in index.items(world):
            yield from ((listener, hostname, route) for route in routes)


def unserved_routes(world: World) -> tuple[list[Ref], bool]:
    """The routing objects that are on no listener, and whether any other is on one."""
    served = {
        ref
        for _, _, route in placed_routes(world)
        for ref in (route.origin, *getattr(route, "within", ()))
    }
    every = {ref for kind in _ROUTING_KINDS for ref, _ in table(kind).items(world)}
    return sorted(every - served), bool(served)


def closed_routes(world: World) -> list[Ref]:
    """The objects with a rule whose hops are unknown, since a fault closes it."""
    return sorted(
        {
            route.origin
            for _, _, route in placed_routes(world)
            if isinstance(route, Route) and isinstance(route.action, Closed)
            if route.action != NO_PLAINTEXT and route.action.reason not in _WITHOUT_HOPS
        }
    )


def _uses_of(consumer: Consumer, route: Route | StreamRoute) -> Iterator[Use]:
    if isinstance(route, StreamRoute):
        yield from (Use(consumer, "backend", hop) for hop in hops_of(route.backends))
    elif not isinstance(route.action, Closed):
        for guard in route.guards:
            yield from guard_uses(consumer, guard)
        if isinstance(action := route.action, Forward):
            yield from (Use(consumer, "backend", hop) for hop in hops_of(action.backends))
            yield from (Use(consumer, "mirror", each.hop) for each in action.delivery.mirrors)


def uses(world: World) -> list[Use]:
    """One for each gateway, consumer, role and hop."""
    found: dict[tuple[Ref, Ref, str, Hop | Refused], Use] = {}
    for listener, _, route in placed_routes(world):
        for use in _uses_of(consumer_of(listener, route), route):
            found.setdefault((use.consumer.gateway, use.consumer.owner, use.role, use.hop), use)
    for (gateway, hop), users in hop_users.items(world):
        for config in (each for each in users if each.kind == "GatewayConfig"):
            use = Use(Consumer(config, None, gateway, "telemetry"), "telemetry", hop)
            found[gateway, config, use.role, hop] = use
    return [*found.values()]


def _named_at(world: World, ref: Ref, field: str) -> str:
    """The server that an object names in one of its fields."""
    value: Any = msgspec.to_builtins(find(world, ref))
    try:
        for name, index in re.findall(r"(\w+)|\[(\d+)]", field):
            value = value[name or int(index)]
        value = value.get("service") or value.get("backendRef") or value
        port = value.get("port")
        port = port.get("number") or port.get("name") if isinstance(port, dict) else port
        return f"{value.get('namespace') or ref.namespace}/{value['name']}" + f":{port}" * bool(
            port
        )
    except (LookupError, TypeError, AttributeError):
        return field


def _gateways_of(world: World, ref: Ref, report: Report) -> Collection[Ref]:
    if not isinstance(report.status, PolicyStatus):
        return gateways_of.get(world, ref)
    named = (each.ancestor_ref.seen_from(ref.namespace) for each in report.status.ancestors)
    return [each for each in named if each.kind == "Gateway"]


def refused_hops(world: World) -> Iterator[HopView]:
    """A refused hop leaves no server in the model, only a problem on the object that names it."""
    for ref, (report,) in reports.items(world):
        for problem in report.problems if ref.kind not in ("Service", "XBackend") else ():
            if problem.reason in _REFUSALS and not _NOT_A_SERVER.search(problem.field):
                field = f"{ref.kind} {problem.field}".lower()
                role = next((each for key, each in _ROLES.items() if key in field), "backend")
                server = _named_at(world, ref, problem.field)
                for gateway in map(str, _gateways_of(world, ref, report)):
                    yield HopView(
                        gateway, str(ref), role, server, "refused", refusal=problem.message
                    )


def all_hops(world: World) -> list[tuple[HopView, Hop | None]]:
    """In order of gateway and consumer. A refused hop has only its view."""
    describer = Describer(world)
    rows = [(describer.hop(u), u.hop if isinstance(u.hop, Hop) else None) for u in uses(world)]
    rows += [(view, None) for view in refused_hops(world)]
    return sorted(rows, key=lambda row: _place(row[0]))


def _place(view: HopView) -> tuple[str, ...]:
    return view.gateway, view.consumer, view.role, view.server, view.security, str(view.decided_by)
