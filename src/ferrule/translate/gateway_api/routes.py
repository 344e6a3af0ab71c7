"""A route of any kind: its rules placed on each parent, and the status for that parent."""

from typing import NamedTuple

from msgspec.structs import replace

from ferrule.incremental import World
from ferrule.model.actions import Closed
from ferrule.model.ports import StreamRoute
from ferrule.model.routes import Route
from ferrule.ref import Ref
from ferrule.resources import stream_routes
from ferrule.resources.grpc_route import GRPCRoute
from ferrule.resources.http_route import HTTPRoute
from ferrule.resources.routes import GatewayRoute
from ferrule.resources.status import (
    Condition,
    Conditions,
    ParentStatus,
    Problem,
    Report,
    RouteStatus,
    condition,
)
from ferrule.translate.gateway_api.attachment import Attachment, attach
from ferrule.translate.gateway_api.references import References
from ferrule.translate.gateway_api.rules import (
    DROPPED,
    INVALID_RULE,
    RuleTranslator,
    refusal_status,
)
from ferrule.translate.gateway_api.streams import stream_backends
from ferrule.translate.inputs import flaws, refusal_of, settings_of
from ferrule.translate.policies import guard_routes, stream_refusal
from ferrule.translate.tls.resolver import Consumer
from ferrule.translate.translation import ListenerId, Placement, Translation


class _Rules(NamedTuple):
    """A route's rules under one parent."""

    by_listener: dict[ListenerId, tuple[Route, ...] | StreamRoute]
    problems: list[Problem]


def translate_route(world: World, route: GatewayRoute) -> Translation:
    ref = route.ref
    flaw = flaws.get(world, ref)
    placements: list[Placement] = []
    services: set[tuple[Ref, Ref]] = set()
    parents: list[ParentStatus] = []
    all_problems = _route_problems(route)

    for number, parent in enumerate(route.spec.parent_refs):
        attachment = attach(world, ref, route.hostnames, parent, f"spec.parentRefs[{number}]")
        if attachment is None:
            continue
        noted = [_references(world, ref, rule.name, attachment) for rule in route.spec.rules]
        if isinstance(route, HTTPRoute | GRPCRoute):
            rules = _http_rules(world, route, attachment, noted, flaw)
        else:
            assert isinstance(route, stream_routes.StreamRoute)
            rules = _stream_rules(world, route, attachment, noted)
        problems = [each for each in (flaw, attachment.problem) if each] + rules.problems
        accepted = all(each.condition != "Accepted" for each in problems)
        problems += refusal_of(world, ref)

        placements += [
            Placement(door.id, hostnames, rules.by_listener[door.id], accepted)
            for door, hostnames in attachment.doors
        ]
        if attachment.doors:
            services.update((attachment.gateway, each) for rule in noted for each in rule.backends)
        parents.append(
            ParentStatus(parent, settings_of(world).controller_name, _conditions(problems))
        )
        all_problems += problems

    status = RouteStatus(tuple(parents))
    report = Report(route.metadata.generation, status, tuple(dict.fromkeys(all_problems)))
    return Translation(placements, services, report if parents or all_problems else None)


def _references(world: World, route: Ref, rule: str | None, attachment: Attachment) -> References:
    listener_set = attachment.parent if attachment.parent != attachment.gateway else None
    return References(world, Consumer(route, rule, attachment.gateway, listener_set=listener_set))


def _http_rules(
    world: World,
    route: HTTPRoute | GRPCRoute,
    attachment: Attachment,
    noted: list[References],
    flaw: Problem | None,
) -> _Rules:
    routes: list[Route] = []
    for index, references in enumerate(noted):
        routes += RuleTranslator(route, index, references).routes()
    if flaw:
        closed = Closed(flaw.reason, refusal_status(route))
        routes = [replace(each, action=closed) for each in routes]
    problems = [problem for rule in noted for problem in rule.problems]
    if all(any(each.condition == INVALID_RULE for each in rule.problems) for rule in noted):
        problems = [
            replace(each, condition="Accepted") if each.condition == INVALID_RULE else each
            for each in problems
        ]
    rules = _Rules({}, problems)
    for door, _ in attachment.doors:
        guarded = guard_routes(world, door.id, routes)
        kept = (each for each in guarded.routes if each.guards or each.action != DROPPED)
        rules.by_listener[door.id] = tuple(kept)
        rules.problems.extend(guarded.problems)
    return rules


def _stream_rules(
    world: World, route: stream_routes.StreamRoute, attachment: Attachment, noted: list[References]
) -> _Rules:
    rules = _Rules({}, [])
    if not attachment.doors:
        stream_backends(route, noted, passthrough=False)  # for the status of its references
    for door, _ in attachment.doors:
        backends = stream_backends(route, noted, door.passthrough)
        if refusal := stream_refusal(world, door.id, route.ref):
            rules.problems.append(refusal)
        rules.by_listener[door.id] = StreamRoute(route.ref, route.age, () if refusal else backends)
    rules.problems.extend(problem for rule in noted for problem in rule.problems)
    return rules


def _route_problems(route: GatewayRoute) -> list[Problem]:
    if route.spec.use_default_gateways == "None":
        return []
    message = "Ferrule has no default Gateways. Name one in parentRefs."
    return [Problem("Accepted", "UnsupportedValue", message, "spec.useDefaultGateways")]


def _conditions(problems: list[Problem]) -> Conditions:
    accepted = condition("Accepted", problems)
    conditions = [accepted, condition("ResolvedRefs", problems)]
    dropped = [each for each in dict.fromkeys(problems) if each.condition == INVALID_RULE]
    if dropped and accepted.status == "True":
        # The specification fixes the start of this message.
        message = " ".join(f"Dropped Rule {each.field}: {each.message}" for each in dropped)
        conditions.append(Condition(INVALID_RULE, "True", dropped[0].reason, message))
    return tuple(conditions)
