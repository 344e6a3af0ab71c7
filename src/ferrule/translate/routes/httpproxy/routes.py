"""Translates one HTTPProxy's routes at one position in a tree of includes, in Contour's order."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import World, derived, evict_when_stale
from ferrule.model.actions import Action, Closed, Forward, ReplacePath
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.precedence import Precedence
from ferrule.model.routes import Match, Route
from ferrule.resources.contour import HTTPProxy
from ferrule.resources.contour.common import HeaderCondition, MatchCondition, QueryCondition
from ferrule.resources.contour.routes import ProxyRoute
from ferrule.resources.status import Problem
from ferrule.translate.base import matches
from ferrule.translate.base.contour_settings import contour_settings_of
from ferrule.translate.base.diagnostics import Diagnostics
from ferrule.translate.base.host_claims import one_label
from ferrule.translate.base.inputs import decode_errors
from ferrule.translate.base.placement import Placement
from ferrule.translate.listeners.httpproxy_hosts import our_proxy
from ferrule.translate.routes.host_placement import place_routes
from ferrule.translate.routes.httpproxy.actions import action_of
from ferrule.translate.routes.httpproxy.conditions import (
    joined_conditions,
    narrowed,
    regex_start,
    unchecked,
)
from ferrule.translate.routes.httpproxy.edits import edits_of
from ferrule.translate.routes.httpproxy.guards import broken_guards, route_guards
from ferrule.translate.routes.httpproxy.hosts import HostSettings, RootHost, host_of
from ferrule.translate.routes.httpproxy.includes import Visit
from ferrule.translate.routes.httpproxy.services import Context
from ferrule.translate.routes.refusals import condensed
from ferrule.translate.upstreams.tls.resolver import Consumer

# Breaks a tie with an HTTPRoute or Ingress of the same age and name, whose rules count from 0.
_BEFORE_OTHER_KINDS = -1


class Branch(NamedTuple):
    placements: tuple[Placement, ...] = ()
    problems: tuple[Problem, ...] = ()
    referenced: frozenset[Ref] = frozenset()


@evict_when_stale
@derived
def _with_both_endings(world: World, visit: Visit) -> frozenset[str]:
    """Each path /a for which the visit's proxy has both /a and /a/."""
    proxy = our_proxy(world, visit.ref)
    paths = {
        narrowed(visit.match, route.conditions, "", Diagnostics(), False).match.path.value
        for route in (proxy.spec.routes if proxy else ())
    }
    counts = Counter(path.rstrip("/") for path in paths)
    return frozenset(path for path, count in counts.items() if count > 1)


@evict_when_stale
@derived
def branch_of(world: World, visit: Visit) -> Branch:
    """Cached, so that a change to one HTTPProxy translates none of the others again.

    It is evicted when stale, so an edit is translated only after `walk` has checked its quotas.
    """
    host, proxy = host_of(world, visit.root), our_proxy(world, visit.ref)
    if host is None or proxy is None or isinstance(host.settings, Problem):
        return Branch()
    diagnostics = Diagnostics()
    if visit.refusal:
        diagnostics.problems.append(visit.refusal)
        routes = condensed([*_refused_routes(host, visit, proxy, Closed.by(visit.refusal))])
    else:
        routes = [*_Translator(world, host, host.settings, visit, diagnostics).routes(proxy)]
    if not routes:
        return Branch()
    may_permit = not contour_settings_of(world, host.ingress_ports.gateway).disable_permit_insecure
    insecure = {
        str(index)
        for index, route in enumerate(proxy.spec.routes)
        if route.permit_insecure and may_permit
    }

    def upgrade(route: Route) -> int | None:
        return 301 if host.claim.tls and route.rule not in insecure else None

    placements, problems = place_routes(world, host.ingress_ports, host.claim, routes, upgrade)
    return Branch(
        tuple(placements), (*diagnostics.problems, *problems), frozenset(diagnostics.referenced)
    )


def _refused_routes(
    host: RootHost, visit: Visit, proxy: HTTPProxy, closed: Closed
) -> Iterator[Route]:
    """Closed routes for a proxy that is past a quota.

    Each ranks no lower than the route or the include that it replaces.
    """
    for entry in proxy.spec.routes + proxy.spec.includes:
        match = unchecked(visit.match, entry.conditions)
        route = bare_route(host, Visit(visit.chain), "include", match, closed)
        written = (*visit.conditions, *entry.conditions)
        if match.path.compare is Compare.REGEX:
            path = regex_start(visit.match, entry.conditions)
            route = replace(route, match=replace(route.match, path=path))
        if tests := sum(bool(each.header or each.query_parameter) for each in written):
            rank = replace(route.precedence, any_method=False, header_count=-tests)
            route = replace(route, precedence=rank)
        yield route


def bare_route(host: RootHost, visit: Visit, rule: str, match: Match, action: Action) -> Route:
    """A route with no guards or edits. It ranks as in Contour, but a closed route wins ties."""
    precedence = replace(
        specificity(match, visit.conditions),
        age=host.claim.age,
        rule=_BEFORE_OTHER_KINDS,
        conditions=condition_order(visit.conditions),
        is_serving=not isinstance(action, Closed),
        listing=listing_order(visit.position, int(rule) if rule.isdigit() else 0),
    )
    named = replace(match, headers=match.headers + one_label(host.claim.hostname))
    return Route(visit.ref, rule, precedence, named, (), action, within=visit.chain[1:])


class _Translator(NamedTuple):
    world: World
    host: RootHost
    settings: HostSettings
    visit: Visit
    diagnostics: Diagnostics

    def routes(self, proxy: HTTPProxy) -> Iterator[Route]:
        decode_error, outer = decode_errors.get(self.world, proxy.ref), self.visit.match
        for index, configured in enumerate(proxy.spec.routes):
            field = f"spec.routes[{index}].conditions"
            match, unusable = narrowed(outer, configured.conditions, field, self.diagnostics, False)
            conditions = joined_conditions(self.visit.conditions, configured.conditions, unusable)
            visit = self.visit._replace(conditions=conditions)
            make = partial(self._route, visit, configured, index, match)
            known = decode_error or unusable
            built: Route | Problem = self.diagnostics.attempt(make) if known is None else known
            if isinstance(built, Problem):
                closed = bare_route(self.host, visit, str(index), match, Closed.by(built))
                yield replace(closed, guards=broken_guards(self.settings.guards, configured))
            else:
                yield from self._with_and_without_slash(visit, built, match)

    def _route(self, visit: Visit, spec: ProxyRoute, index: int, match: Match) -> Route | Problem:
        world, host, settings, _, diagnostics = self
        field, rule = f"spec.routes[{index}]", str(index)
        context = Context(world, Consumer(visit.ref, rule, host.ingress_ports.gateway), diagnostics)
        edits = edits_of(spec, visit.ref.namespace, field)
        action = action_of(context, spec, match.path, edits, field)
        bucket = f"{visit.root} {visit.ref} {match}"  # names its rate limits, in any route order
        guards = []
        for guard in route_guards(context, settings.guards, spec, bucket, field):
            if isinstance(guard, Problem):
                return guard
            guards.append(guard)
        route = bare_route(host, visit, rule, match, action)
        route = replace(route, guards=tuple(guards), edits=edits, cors=settings.cors)
        if spec.internal_redirect_policy and route.may_add_request_headers:
            message = "The client gets each redirect, since the route has auth or sets a header."
            context.warn_ignored(message, f"{field}.internalRedirectPolicy")
        return route

    def _with_and_without_slash(self, visit: Visit, route: Route, match: Match) -> Iterator[Route]:
        """Splits a prefix rewrite into /a/ and /a, so that it neither doubles nor loses a slash."""
        action, old = route.action, match.path.value.rstrip("/")
        if not (
            old and isinstance(action, Forward) and isinstance(action.path, ReplacePath)
        ) or old in _with_both_endings(self.world, self.visit):
            yield route
            return
        new = action.path.value.rstrip("/")
        for part, (prefix, replacement) in enumerate([(f"{old}/", f"{new}/"), (old, new or "/")]):
            narrower = replace(match, path=Pattern(Compare.STARTS, prefix))
            forward = replace(action, path=ReplacePath(replacement, prefix_only=True))
            twin = bare_route(self.host, visit, route.rule, narrower, forward)
            # The added slash must not lift it over a route with more conditions.
            precedence = replace(max(twin.precedence, route.precedence), variant=part)
            yield replace(route, precedence=precedence, match=twin.match, action=forward)


def specificity(match: Match, conditions: Sequence[MatchCondition]) -> Precedence:
    """Comparable with the precedence of Gateway API routes, which may share the host."""
    path = match.path
    if path.compare is Compare.STARTS:
        path = Pattern(Compare.PREFIX, path.value)
    others = tuple(test for test in match.headers if test[0] != ":method")
    method = "stated" if others != match.headers else None
    rank = matches.specificity(Match(path, method, others, match.query))
    if path.compare is not Compare.REGEX:
        return rank
    # Contour sorts regexes by their text as written, in reverse, before it looks at any header.
    # Texts of equal length sort as their bytes do when read as one integer.
    text = (_written_path(conditions) or path.value).encode()
    return replace(rank, path_length=-len(text), regex_text=-int.from_bytes(text))


def _written_path(conditions: Sequence[MatchCondition]) -> str:
    paths = (condition.prefix or condition.exact or condition.regex for condition in conditions)
    return re.sub("//+", "/", "".join(paths))


def condition_order(conditions: Sequence[MatchCondition]) -> tuple[Any, ...]:
    """Decides between routes that are equally specific. The lowest wins.

    Contour sorts each route's conditions and compares them in turn, headers first. It leaves
    conditions on the method out of that, so they come last here.
    """
    headers = sorted(_header_key(condition.header) for condition in conditions if condition.header)
    parameters = filter(None, (condition.query_parameter for condition in conditions))
    return (
        tuple(key for key in headers if key[0] != ":method"),
        tuple(sorted(map(_query_key, parameters))),
        tuple(key for key in headers if key[0] == ":method"),
    )


def _header_key(test: HeaderCondition) -> tuple[Any, ...]:
    """A sort key. The name counts as it is written, so `X-B` comes before `x-a`."""
    is_negated = bool(test.notexact or test.notcontains or test.notpresent)
    values = (test.exact or test.notexact, test.regex, test.contains or test.notcontains)
    return test.name, *_kind_and_value(values), is_negated, test.ignore_case


def _query_key(test: QueryCondition) -> tuple[Any, ...]:
    values = (test.exact, test.regex, test.prefix, test.suffix, test.contains)
    return test.name, *_kind_and_value(values), test.ignore_case


def _kind_and_value(values: Sequence[str]) -> tuple[int, str]:
    """The position of the first value that is set, and that value.

    `values` has one for each kind of test, in Contour's order. A test of presence has none.
    """
    return next(((kind, value) for kind, value in enumerate(values) if value), (len(values), ""))


def listing_order(includes: Sequence[int], route: int) -> tuple[tuple[int, int], ...]:
    """Among routes with the same conditions, Contour keeps the last that it reads.

    It reads a proxy's includes in order, and then the proxy's own routes.
    """
    return *((1, -number) for number in includes), (0, -route)
