"""An HTTPRoute: its rules placed on each parent, and the status for that parent."""

from msgspec.structs import replace

from ferrule.incremental import World
from ferrule.model.routes import Closed
from ferrule.ref import Ref
from ferrule.resources.http_route import HTTPRoute
from ferrule.resources.status import (
    Condition,
    Conditions,
    ParentStatus,
    Problem,
    Report,
    RouteStatus,
    condition,
)
from ferrule.translate.gateway_api.attachment import attach
from ferrule.translate.gateway_api.rules import INVALID_RULE, RuleTranslation
from ferrule.translate.inputs import flaws, settings_of, table
from ferrule.translate.translation import Placement, Translation


def translate_http_route(world: World, ref: Ref) -> Translation:
    route = table(HTTPRoute).require(world, ref)
    flaw = flaws.get(world, ref)
    placements: list[Placement] = []
    services: set[tuple[Ref, Ref]] = set()
    parents: list[ParentStatus] = []
    all_problems = _route_problems(route)

    for number, parent in enumerate(route.spec.parent_refs):
        attachment = attach(world, ref, route.spec.hostnames, parent, f"spec.parentRefs[{number}]")
        if attachment is None:
            continue
        gateway = attachment.gateway
        rules = [RuleTranslation(world, route, i, gateway) for i in range(len(route.spec.rules))]
        routes = tuple(each for rule in rules for each in rule.routes)
        if flaw:
            routes = tuple(replace(each, action=Closed(flaw.reason)) for each in routes)
        problems = [each for each in (flaw, attachment.problem) if each] + _rule_problems(rules)
        accepted = all(each.condition != "Accepted" for each in problems)

        placements += [
            Placement(listener, hostnames, routes, accepted)
            for listener, hostnames in attachment.hostnames.items()
        ]
        if attachment.hostnames:
            services.update((gateway, service) for rule in rules for service in rule.services)
        parents.append(
            ParentStatus(parent, settings_of(world).controller_name, _conditions(problems))
        )
        all_problems += problems

    status = RouteStatus(tuple(parents))
    report = Report(route.metadata.generation, status, tuple(dict.fromkeys(all_problems)))
    return Translation(placements, services, report if parents or all_problems else None)


def _route_problems(route: HTTPRoute) -> list[Problem]:
    if route.spec.use_default_gateways == "None":
        return []
    message = "Ferrule has no default Gateways. Name one in parentRefs."
    return [Problem("Accepted", "UnsupportedValue", message, "spec.useDefaultGateways")]


def _rule_problems(rules: list[RuleTranslation]) -> list[Problem]:
    problems = [problem for rule in rules for problem in rule.problems]
    if all(rule.is_invalid for rule in rules):
        return [
            replace(each, condition="Accepted") if each.condition == INVALID_RULE else each
            for each in problems
        ]
    return problems


def _conditions(problems: list[Problem]) -> Conditions:
    accepted = condition("Accepted", problems)
    conditions = [accepted, condition("ResolvedRefs", problems)]
    dropped = [each for each in problems if each.condition == INVALID_RULE]
    if dropped and accepted.status == "True":
        # The specification fixes the start of this message.
        message = " ".join(f"Dropped Rule {each.field}: {each.message}" for each in dropped)
        conditions.append(Condition(INVALID_RULE, "True", dropped[0].reason, message))
    return tuple(conditions)
