"""Why a route is closed. The model keeps only a reason, and the rest is in the objects' status."""

import re

from ferrule.incremental import World
from ferrule.model.actions import Closed
from ferrule.model.guards import Unmade, controls_access
from ferrule.model.ports import StreamRoute
from ferrule.model.routes import Route
from ferrule.ref import Ref
from ferrule.resources.status import Problem
from ferrule.translate.policies.certificates import NO_PLAINTEXT
from ferrule.translate.policies.siblings import AMBIGUOUS
from ferrule.translate.reports import reports

_NO_PROBLEM_REPORTED = {
    "NoBackends": "The rule has no backend with any weight. Give it one.",
    NO_PLAINTEXT.reason: "The host asks for client certificates, so it takes only https://.",
    AMBIGUOUS.reason: (
        "A backend could read this request in another way. Give each parameter that the rule "
        "tests once, named as it is there. Escape nothing that its regular expression excludes, "
        "and put no two dots in a path that it rewrites."
    ),
}
# A route that is closed for its auth may have only a reason or a field to show for it.
_ABOUT_AUTH = re.compile(r"(?i)auth|jwt|ipallow|ipdeny|source-range")
_AUTH_FAULTS = (
    "InvalidAuthPolicy",
    "AuthRequired",
    "InvalidClientCheck",
    "ClientCertificateRequired",
)


def problems_of(world: World, ref: Ref) -> list[Problem]:
    return [problem for report in reports.get(world, ref) for problem in report.problems]


def causes_of(world: World, route: Route) -> list[Problem]:
    """The problems for which a route is closed."""
    reason = route.action.reason if isinstance(route.action, Closed) else None
    holders = (route.origin, *route.within)
    alike = [p for ref in holders for p in problems_of(world, ref) if p.reason == reason]
    return [p for p in alike if p.field.startswith(f"spec.rules[{route.rule}]")] or alike


def has_broken_auth(world: World, route: Route) -> bool:
    if not isinstance(route.action, Closed):
        return False
    fields = (each.field for each in causes_of(world, route))
    is_unmade = any(isinstance(each, Unmade) for each in route.guards)
    return is_unmade or route.action.reason in _AUTH_FAULTS or any(map(_ABOUT_AUTH.search, fields))


def is_closed_for_auth(world: World, route: Route) -> bool:
    has_guards = isinstance(route.action, Closed) and any(map(controls_access, route.guards))
    return has_guards or has_broken_auth(world, route)


def route_advice(world: World, route: Route, reason: str) -> tuple[str, ...]:
    """Why it is closed, and what to change."""
    if reason in _NO_PROBLEM_REPORTED:
        return (_NO_PROBLEM_REPORTED[reason],)
    problems = causes_of(world, route) or problems_of(world, route.origin)
    messages = dict.fromkeys(each.message for each in problems)
    return tuple(messages) or (f"{reason}. `ferrule check` names the object at fault.",)


def stream_advice(world: World, route: StreamRoute) -> tuple[str, ...]:
    messages = (each.message for each in problems_of(world, route.origin))
    return tuple(messages) or (_NO_PROBLEM_REPORTED["NoBackends"],)
