"""Places a Gateway API route on the listeners of its parents, and reports its status for each."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from ferrule.core.copies import one_copy
from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.model.actions import Closed
from ferrule.model.ports import StreamRoute
from ferrule.model.routes import Match, Route
from ferrule.resources.grpc_route import GRPCRoute, GrpcRule
from ferrule.resources.http_route import HTTPRoute, RouteRule
from ferrule.resources.references import ParentRef
from ferrule.resources.routes import GatewayRoute
from ferrule.resources.status import (
    Condition,
    ParentStatus,
    Problem,
    Report,
    RouteStatus,
    condition,
)
from ferrule.resources.stream_routes import L4Route
from ferrule.translate.base.acme import has_solver_label, only_for_challenges
from ferrule.translate.base.diagnostics import ANNOTATIONS_HONOURED, Diagnostics
from ferrule.translate.base.gateway_config import quotas_of
from ferrule.translate.base.host_claims import is_among_challenges
from ferrule.translate.base.inputs import decode_errors, find, nack_problems, settings_of
from ferrule.translate.base.placement import ListenerId, Placement, Translation
from ferrule.translate.base.quotas import past_matches, past_object_size, past_regex_work
from ferrule.translate.base.regex_work import cheapest, regex_work, regexes_in
from ferrule.translate.listeners.gateways import Attachment, attach
from ferrule.translate.policies.route_guards import stream_refusal
from ferrule.translate.policies.traffic import apply_policies, with_stream_traffic
from ferrule.translate.routes.gateway_api import filters
from ferrule.translate.routes.gateway_api.forwarding import BackendResolver
from ferrule.translate.routes.gateway_api.rules import (
    PARTIALLY_INVALID,
    UNUSABLE_MATCH,
    matches_of,
    translate_rules,
)
from ferrule.translate.routes.refusals import (
    closed_by,
    condensed,
    room_for_closed,
    simplified,
    with_match,
    without_regexes,
)
from ferrule.translate.routes.sizes import least_size
from ferrule.translate.upstreams.tls.resolver import Consumer

_REGEX_WORK_IF_REFUSED = 8  # a refused route may use 1/8 of the quota, to keep its plain regexes


class _Rules(NamedTuple):
    """A route's rules under one parent, before the policies of any listener apply."""

    routes: list[Route] | StreamRoute
    diagnostics: Diagnostics


def translate_route(world: World, ref: Ref, route: GatewayRoute) -> Translation:
    decode_error = decode_errors.get(world, ref)
    placements: list[Placement] = []
    services: set[tuple[Ref, Ref]] = set()
    parents: list[ParentStatus] = []
    all_problems: list[Problem] = []
    if route.spec.use_default_gateways != "None":
        message = "Ferrule has no default Gateways. Name one in parentRefs."
        all_problems.append(
            Problem("Accepted", "UnsupportedValue", message, "spec.useDefaultGateways")
        )
    # A hop's TLS depends on the parent, and on whether the listener passes TLS through.
    translated: dict[tuple[Ref, bool], _Rules] = {}

    attachments = [
        attach(world, ref, route.hostnames, parent_ref, f"spec.parentRefs[{number}]")
        for number, parent_ref in enumerate(route.spec.parent_refs)
    ]

    for parent_ref, attachment in zip(route.spec.parent_refs, attachments, strict=True):
        if attachment is None:
            continue
        parent, gateway, listeners, _ = attachment
        problems = [*filter(None, (decode_error, attachment.problem))]
        # Even with no listener, the status must say whether the rules' references resolve.
        for passthrough in sorted({listener.passthrough for listener, _ in listeners}) or [False]:
            if (parent, passthrough) not in translated:
                translated[parent, passthrough] = _within_size(
                    world,
                    _translate_rules(world, ref, attachment, passthrough),
                    gateway,
                    attachments,
                )
            diagnostics = translated[parent, passthrough].diagnostics
            problems += diagnostics.problems
            services.update((gateway, backend) for backend in diagnostics.referenced if listeners)
        served = []
        for listener, hostnames in listeners:
            rules = translated[parent, listener.passthrough]
            routes, policy_problems = _with_policies(world, listener.id, rules.routes)
            served.append((listener.id, hostnames, routes))
            problems += policy_problems
        accepted = all(problem.condition != "Accepted" for problem in problems)
        placements += (Placement(*placed, attached=accepted) for placed in served)
        problems += nack_problems(world, ref)
        controller = settings_of(world).controller_name
        parents.append(_parent_status(parent_ref, controller, tuple(problems)))
        all_problems += problems

    status = RouteStatus(tuple(parents))
    report = one_copy(Report(route.metadata.generation, status, tuple(dict.fromkeys(all_problems))))
    return Translation(placements, services, report if parents or all_problems else None)


def _translate_rules(world: World, ref: Ref, attachment: Attachment, passthrough: bool) -> _Rules:
    route, gateway = find(world, ref), attachment.gateway
    listener_set = attachment.parent if attachment.parent != gateway else None
    is_solver = isinstance(route, HTTPRoute) and _is_solver(route)
    consumer = Consumer(ref, None, gateway, listener_set=listener_set, is_acme_solver=is_solver)
    resolver = BackendResolver(world, consumer)
    if isinstance(route, L4Route):
        backends = resolver.stream_backends(route, passthrough)
        return _Rules(StreamRoute(ref, route.age, backends), resolver.diagnostics)
    assert isinstance(route, HTTPRoute | GRPCRoute)
    if refusal := _refusal(world, route, gateway):
        resolver.diagnostics.problems.append(refusal)
        return _Rules([*_refused_rules(world, route, gateway, refusal)], resolver.diagnostics)
    routes = translate_rules(route, resolver)
    if is_solver:
        routes = [replace(each, is_acme_challenge=True) for each in routes]
        routes = [only_for_challenges(world, gateway, each) for each in routes]
    if decode_error := decode_errors.get(world, ref):
        routes = [placeholder.closed_by(decode_error) for placeholder in routes]
    return _Rules(routes, resolver.diagnostics)


def _within_size(
    world: World, rules: _Rules, gateway: Ref, attachments: Sequence[Attachment | None]
) -> _Rules:
    """Refuses the rules early, before policies apply, if their number alone is over the quota."""
    if isinstance(rules.routes, StreamRoute):
        return rules
    listeners = (
        at for each in attachments if each and each.gateway == gateway for at in each.listeners
    )
    per_route = sum(least_size(1, len(hostnames)) for _, hostnames in listeners)
    quotas = quotas_of(world, gateway)
    if problem := past_object_size(per_route * len(rules.routes), quotas, is_whole=False):
        rules.diagnostics.problems.append(problem)
        closed = simplified(closed_by(rules.routes, problem))
        fits = per_route * len(closed) <= room_for_closed(quotas)
        return rules._replace(routes=closed if fits else condensed(closed))
    return rules


def _matches(route: HTTPRoute | GRPCRoute) -> list[Match]:
    rules: Sequence[RouteRule | GrpcRule] = route.spec.rules
    return [match for rule in rules for match, _ in matches_of(rule)]


def _refusal(world: World, route: HTTPRoute | GRPCRoute, gateway: Ref) -> Problem | None:
    quotas, matches = quotas_of(world, gateway), _matches(route)
    regexes = (regex for match in matches for regex in regexes_in(match))
    return past_matches(len(matches), quotas) or past_regex_work(
        regex_work(regexes, quotas.regex_work), quotas
    )


def _refused_rules(
    world: World, route: HTTPRoute | GRPCRoute, gateway: Ref, problem: Problem
) -> Iterator[Route]:
    regexes = (regex for match in _matches(route) for regex in regexes_in(match))
    usable = cheapest(regexes, quotas_of(world, gateway).regex_work // _REGEX_WORK_IF_REFUSED)
    ref, status = route.ref, 503 if isinstance(route, GRPCRoute) else 500
    closed = Closed.by(problem, status=status)
    rules: Sequence[RouteRule | GrpcRule] = route.spec.rules
    for index, rule in enumerate(rules):
        guards = filters.broken_guards(world, rule.all_filters, ref.namespace)
        policies = filters.named_policies(rule.all_filters, ref.namespace)
        for number, (match, rank) in enumerate(matches_of(rule)):
            precedence = replace(rank, age=route.age, rule=index, match=number)
            refused = Route(ref, rule.name or str(index), precedence, match, guards, closed)
            refused = replace(refused, closed_status=status, named_policies=policies)
            yield with_match(refused, without_regexes(match, usable))


def refused_status(
    world: World, ref: Ref, status: RouteStatus, by_gateway: Mapping[Ref, Problem]
) -> RouteStatus:
    """The status of a route that was translated, and then refused on these Gateways."""
    route, parents = find(world, ref), []
    assert isinstance(route, GatewayRoute)
    for parent in status.parents:
        attachment = attach(world, ref, route.hostnames, parent.parent_ref, "")
        if attachment and attachment.listeners and (why := by_gateway.get(attachment.gateway)):
            others = (c for c in parent.conditions if c.type not in ("Accepted", PARTIALLY_INVALID))
            parent = replace(parent, conditions=(condition("Accepted", [why]), *others))
        parents.append(parent)
    return RouteStatus(tuple(parents))


def _is_solver(route: HTTPRoute) -> bool:
    """Whether the route solves ACME challenges.

    Anyone can set cert-manager's label, so it counts only on challenges with no filters.
    """
    return has_solver_label(route) and all(
        is_among_challenges(match.path) and not [*rule.all_filters]
        for rule in route.spec.rules
        for match, _ in matches_of(rule)
    )


def _with_policies(
    world: World, listener: ListenerId, routes: list[Route] | StreamRoute
) -> tuple[tuple[Route, ...] | StreamRoute, Sequence[Problem]]:
    if isinstance(routes, StreamRoute):
        if refusal := stream_refusal(world, listener, routes.origin):
            return replace(routes, backends=()), [refusal]
        return with_stream_traffic(world, listener, routes, [routes.origin]), []
    guarded = apply_policies(world, listener, routes)
    served = (route for route in guarded.routes if route.guards or not _is_unusable(route))
    return tuple(served), guarded.problems


def _is_unusable(route: Route) -> bool:
    return isinstance(route.action, Closed) and route.action.reason == UNUSABLE_MATCH


@lru_cache(maxsize=256)  # most routes of a Gateway have an equal status, and can share one object
def _parent_status(
    parent: ParentRef, controller: str, problems: tuple[Problem, ...]
) -> ParentStatus:
    accepted = condition("Accepted", problems)
    conditions = [accepted, condition("ResolvedRefs", problems)]
    dropped = [error for error in dict.fromkeys(problems) if error.condition == PARTIALLY_INVALID]
    if dropped and accepted.status == "True":
        # Gateway API requires this message to start with "Dropped Rule".
        message = " ".join(f"Dropped Rule {error.field}: {error.message}" for error in dropped)
        conditions.append(Condition(PARTIALLY_INVALID, "True", dropped[0].reason, message))
    if (annotations := condition(ANNOTATIONS_HONOURED, problems)).status == "False":
        conditions.append(annotations)
    return ParentStatus(parent, controller, tuple(conditions))
