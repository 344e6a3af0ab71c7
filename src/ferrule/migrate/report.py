"""Judges each host of a trial: served as before, served differently, or closed."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.inspect.closed_reasons import is_error, problems_of, route_advice, stream_advice
from ferrule.inspect.placement import placed_routes
from ferrule.migrate.plan import Plan, content_ref
from ferrule.model.actions import Closed
from ferrule.model.ports import StreamRoute
from ferrule.resources.status import Problem
from ferrule.translate.base.gateway_config import configs_of
from ferrule.translate.base.host_claims import claimant_of, claims_its_host
from ferrule.translate.listeners.host_owners import claims

Verdict = Literal["closed", "different", "same"]
VERDICTS: tuple[Verdict, ...] = ("closed", "different", "same")  # the gravest first


class Reason(NamedTuple):
    verdict: Verdict
    ref: Ref
    text: str


class HostReport(NamedTuple):
    hostname: str
    verdict: Verdict  # a host is closed if any of its paths is
    objects: list[Ref]
    reasons: list[Reason]


def host_reports(world: World, plan: Plan) -> list[HostReport]:
    objects: dict[str, set[Ref]] = defaultdict(set)
    reasons: dict[str, list[Reason]] = defaultdict(list)
    for hostname, found in claims.items(world):
        owners = {claim.owner for claim in found if claim.owner.kind in ("Ingress", "HTTPProxy")}
        if owners:
            objects[hostname] |= owners
    for _, hostname, route in placed_routes(world):
        if not claims_its_host(route):
            continue
        advice: tuple[str, ...] = ()
        if isinstance(route, StreamRoute):
            advice = () if route.backends else stream_advice(world, route)
        else:
            objects[hostname] |= {route.origin, claimant_of(route)}
            if isinstance(route.action, Closed) and is_error(route.action):
                advice = route_advice(world, route, route.action)
        reasons[hostname] += (Reason("closed", route.origin, text) for text in advice)
    for other, hostnames in plan.hosts_of_others.items():
        for hostname in hostnames:
            objects[hostname].add(other)

    reports = []
    for hostname, refs in objects.items():
        closing = sorted(set(reasons[hostname]))
        said = {(reason.ref, reason.text) for reason in closing}
        others = {other for ref in refs for other in _reasons_of(world, plan, ref)}
        every = sorted([*closing, *(r for r in others if (r.ref, r.text) not in said)])
        reports.append(
            HostReport(hostname, every[0].verdict if every else "same", sorted(refs), every)
        )
    return sorted(reports, key=lambda report: (VERDICTS.index(report.verdict), report.hostname))


def own_problems(world: World, plan: Plan) -> list[str]:
    """The problems of the manifests that the migration adds."""
    refs = (content_ref(content) for content, _ in plan.manifests())
    found = [(plan.gateway, problem) for problem in configs_of(world, plan.gateway).problems]
    found += ((ref, problem) for ref in refs for problem in problems_of(world, ref))
    return [f"{ref}: {problem.message}" for ref, problem in found]


def _reasons_of(world: World, plan: Plan, ref: Ref) -> Iterator[Reason]:
    yield from (Reason("different", ref, text) for text in plan.differences.get(ref, ()))
    if why := plan.denied.get(ref):
        yield Reason("closed", ref, why)
    for problem in problems_of(world, ref):
        if not plan.is_as_before(ref, problem):
            yield Reason("closed" if _refuses_host(problem) else "different", ref, problem.message)


def _refuses_host(problem: Problem) -> bool:
    """Whether the problem refuses a whole host, which leaves no closed route to show it."""
    return problem.reason in ("HostConflict", "DuplicateVhost", "NoIngressGateway")
