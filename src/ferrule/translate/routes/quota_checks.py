"""Translates each routing object, and refuses it if it or its namespace is too large.

Translation shares values between routes, so it is cheap even where the result is vast once it is
copied to every hostname and encoded. Each API checks beforehand for what would slow translation
itself. An included HTTPProxy is refused apart from its root, and counts for the root's namespace.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import filterfalse, groupby
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import Claim, World
from ferrule.model.ports import StreamRoute
from ferrule.model.routes import Route
from ferrule.resources.auth_policy import AuthPolicy
from ferrule.resources.contour import HTTPProxy
from ferrule.resources.envoy_patch import EnvoyPatch
from ferrule.resources.grpc_route import GRPCRoute
from ferrule.resources.http_route import HTTPRoute
from ferrule.resources.ingress import PROTECTING, Ingress
from ferrule.resources.rate_limit_policy import RateLimitPolicy
from ferrule.resources.routes import GatewayRoute
from ferrule.resources.status import IngressStatus, Problem, Report, RouteStatus, condition
from ferrule.resources.stream_routes import TCPRoute, TLSRoute, UDPRoute
from ferrule.translate.base.gateway_config import quotas_of
from ferrule.translate.base.inputs import decode_errors, find, table
from ferrule.translate.base.placement import Placement, Translation
from ferrule.translate.base.policy_targets import attachments_by_target, listener_levels, of_kind
from ferrule.translate.base.quotas import (
    QUOTA_EXCEEDED,
    beside_refused,
    past_namespace_size,
    past_object_size,
)
from ferrule.translate.listeners.index import served_hostname
from ferrule.translate.listeners.ingress_hosts import our_ingress
from ferrule.translate.listeners.ingress_ports import IngressPorts, ingress_ports_of
from ferrule.translate.routes.gateway_api.routes import refused_status, translate_route
from ferrule.translate.routes.httpproxy.trees import translate_proxy
from ferrule.translate.routes.ingress.ingresses import translate_ingress
from ferrule.translate.routes.ingress.neighbours import dropped_hosts
from ferrule.translate.routes.ingress.refused import ingress_refusal, refused_ingress
from ferrule.translate.routes.refusals import (
    closed_by,
    condensed,
    is_widened,
    room_for_closed,
    simplified,
)
from ferrule.translate.routes.sizes import least_size, size_of

ROUTING_KINDS = (HTTPRoute, GRPCRoute, TLSRoute, TCPRoute, UDPRoute, Ingress, HTTPProxy)
ROUTING_TABLES = tuple(table(kind) for kind in ROUTING_KINDS)

_MOST_KEPT = 512  # the most matches that a refused object keeps on one host
_GUARDING_KINDS = (AuthPolicy, RateLimitPolicy, EnvoyPatch)

# A Gateway, and the object whose routes these are: the routing object, or one that it includes.
Part = tuple[Ref, Ref]


class Measured(Struct, frozen=True, gc=False):
    """An object's translation, and the estimated bytes of each of its parts."""

    translation: Translation
    sizes: tuple[tuple[Part, int], ...]


def _translate(world: World, ref: Ref) -> Translation:
    """Translates the object with the code for its API."""
    found = find(world, ref)
    if isinstance(found, Ingress):
        refusal = ingress_refusal(world, ref)
        return refused_ingress(world, ref, refusal) if refusal else translate_ingress(world, ref)
    if isinstance(found, HTTPProxy):
        return translate_proxy(world, ref)
    if isinstance(found, GatewayRoute):
        return translate_route(world, ref, found)
    return Translation([], (), None)  # it has just been deleted


def _parts(ref: Ref, placements: Sequence[Placement]) -> dict[Part, list[Placement]]:
    """The placements, grouped by the Gateway and the object whose quota they count for."""
    parts = defaultdict(list)
    for placed in placements:
        routes = (placed.routes,) if isinstance(placed.routes, StreamRoute) else placed.routes
        origin = routes[0].origin if routes and ref.kind == "HTTPProxy" else ref
        parts[placed.listener.gateway_port.gateway, origin].append(placed)
    return parts


def measure(world: World, ref: Ref) -> Measured:
    """Translates the object, and estimates the size of each of its parts."""
    placements, services, report = _translate(world, ref)
    sizes = ((part, size_of(world, placed)) for part, placed in _parts(ref, placements).items())
    return Measured(Translation(placements, tuple(services), report), tuple(sizes))


def namespace_claims(world: World, ref: Ref, measured: Measured) -> Iterator[tuple[Ref, Claim]]:
    """What the object takes of its namespace's quota on each Gateway.

    One that is too large by itself takes only the size of its closed routes.
    """
    for part, size in measured.sizes:
        gateway, origin = part
        quotas = quotas_of(world, gateway)
        if problem := past_object_size(size, quotas):
            placed = _parts(ref, measured.translation.placements)[part]
            size = size_of(world, _refused(world, placed, problem, room_for_closed(quotas)))
        if owner := find(world, origin):
            yield gateway, Claim((owner.age, part), ref, size)


class Checked(NamedTuple):
    """An object's translation before and after the quotas, and why each part was refused."""

    asked: Translation  # the translation before any size quota
    served: Translation
    refusals: dict[Part, Problem]


def apply_quotas(world: World, ref: Ref, measured: Measured, denials: Iterable[Claim]) -> Checked:
    """Closes each part that is too large, or for which its namespace has no room."""
    asked = measured.translation
    denied = {claim.rank[-1] for claim in denials}
    refusals = dict(_beside_dropped_hosts(world, ref, asked.placements))
    for part, size in measured.sizes:
        quotas = quotas_of(world, part[0])
        if problem := past_object_size(size, quotas):
            refusals[part] = problem
        elif part in denied:
            refusals[part] = past_namespace_size(ref.namespace, size, quotas)
    if not refusals:
        return Checked(asked, _without_needless_closing(world, ref, asked), refusals)
    placements = []
    for part, placed in _parts(ref, asked.placements).items():
        room = room_for_closed(quotas_of(world, part[0]), is_namespace_full=part in denied)
        placements += _refused(world, placed, refusals[part], room) if part in refusals else placed
    report = asked.report and _refused_report(world, ref, asked.report, refusals)
    served = Translation(placements, asked.services, report)
    return Checked(asked, _without_needless_closing(world, ref, served), refusals)


def _beside_dropped_hosts(
    world: World, ref: Ref, placements: Sequence[Placement]
) -> Iterator[tuple[Part, Problem]]:
    """Refuses the parts that could serve a host which a quota has taken from an Ingress.

    Nothing closes such a host, and its own namespace's routes may lead to its guarded backends.
    """
    for ingress, dropped in sorted(dropped_hosts.get(world, ref.namespace)):
        ports = ingress_ports_of(world)
        is_guarded = ingress != ref and _may_have_guards(world, ingress, ())
        if not (is_guarded and isinstance(ports, IngressPorts)):
            continue
        for part, placed in _parts(ref, placements).items():
            shared = (each for each in placed if each.listener.gateway_port in ports)
            names = (served_hostname(at, name) for at, own, *_ in shared for name in own)
            if any(map(dropped.overlap, names)):
                yield part, beside_refused(ingress)


def _without_needless_closing(world: World, ref: Ref, translation: Translation) -> Translation:
    """Drops the widened routes of a refused object that has no guard.

    They would take requests from its neighbours, and protect nothing. An HTTPProxy, which has no
    report here, keeps its own: they stay within its host, or within what its root gave it.
    """
    placements, services, report = translation
    if not (report and any(each.reason == QUOTA_EXCEEDED for each in report.problems)):
        return translation
    if _may_have_guards(world, ref, placements):
        return translation
    exact = [
        placed._replace(routes=(*filterfalse(is_widened, placed.routes),))
        if isinstance(placed.routes, tuple)
        else placed
        for placed in placements
    ]
    return Translation(exact, services, report)


def _may_have_guards(world: World, ref: Ref, placements: Sequence[Placement]) -> bool:
    """Whether the object, a policy on it or one on its listeners asks for any protection."""
    ingress = our_ingress(world, ref) if ref.kind == "Ingress" else None
    if decode_errors.get(world, ref) or (
        ingress and any(map(PROTECTING.search, ingress.annotations))
    ):
        return True
    listeners = {placed.listener for placed in placements}
    levels = [level for listener in listeners for level in listener_levels(world, listener)]
    levels.append([*attachments_by_target.get(world, ref)])
    routes = (
        route for each in placements if isinstance(each.routes, tuple) for route in each.routes
    )
    return any(of_kind(kind, levels) for kind in _GUARDING_KINDS) or any(
        route.guards or route.named_policies for route in routes
    )


def _refused(
    world: World, placements: Sequence[Placement], problem: Problem, room: int
) -> list[Placement]:
    """Closed placements in place of these, with the most exact matches that fit in `room` bytes."""
    streams, closed = [], []
    in_order = sorted(placements, key=lambda placed: placed[:2])
    for (listener, hostnames), together in groupby(in_order, key=lambda placed: placed[:2]):
        routes: list[Route] = []
        for placed in together:
            if isinstance(placed.routes, StreamRoute):
                stream = replace(placed.routes, backends=())
                streams.append(Placement(listener, hostnames, stream, attached=False))
            else:
                routes += closed_by(placed.routes, problem)
        if routes:
            closed.append((listener, hostnames, routes))

    def placed_as(change: Callable[[Sequence[Route]], Sequence[Route]]) -> list[Placement]:
        return [Placement(at, names, (*change(routes),), False) for at, names, routes in closed]

    most = max((len(routes) for *_, routes in closed), default=0)
    copies = sum(least_size(len(routes), len(names)) for _, names, routes in closed)
    if most <= _MOST_KEPT and copies <= room:
        for change in (list, simplified):
            if size_of(world, kept := placed_as(change)) <= room:
                return streams + kept
    return streams + placed_as(condensed)


def _refused_report(
    world: World, ref: Ref, report: Report, refusals: dict[Part, Problem]
) -> Report:
    """The report with the refusals first among its problems, and in its conditions."""
    status, problems = report.status, (*dict.fromkeys(refusals.values()), *report.problems)
    if isinstance(status, RouteStatus):
        by_gateway = {gateway: problem for (gateway, _), problem in refusals.items()}
        status = refused_status(world, ref, status, by_gateway)
    elif isinstance(status, IngressStatus):
        conditions = tuple(condition(each.type, problems) for each in status.conditions)
        status = replace(status, conditions=conditions)
    return replace(report, status=status, problems=problems)
