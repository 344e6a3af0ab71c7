"""Translates the rules of an HTTPRoute or a GRPCRoute, before any policy applies."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise

from msgspec.structs import replace

from ferrule.core.copies import one_copy
from ferrule.model.actions import MILLION, Action, Backend, Closed, Forward, Mirror
from ferrule.model.edits import NO_EDITS, UNEDITED, Edits
from ferrule.model.guards import Guard
from ferrule.model.hops import Hop, Protocol
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.precedence import Precedence
from ferrule.model.routes import Match, Route
from ferrule.resources.base import Age
from ferrule.resources.filters import Filter
from ferrule.resources.grpc_route import GrpcMatch, GRPCRoute, GrpcRule, MetadataMatch
from ferrule.resources.http_route import (
    HeaderMatch,
    HTTPRoute,
    PathMatch,
    QueryParamMatch,
    RouteBackend,
    RouteMatch,
    RouteRule,
)
from ferrule.resources.status import Problem
from ferrule.translate.base.diagnostics import (
    ProblemError,
    forward_or_closed,
    unsupported,
    usable,
)
from ferrule.translate.base.external_auth import external_auth_of
from ferrule.translate.base.matches import EVERYTHING, PATH_ORDER, match_error, specificity, widened
from ferrule.translate.routes.gateway_api import filters
from ferrule.translate.routes.gateway_api.forwarding import BackendResolver, forwarding_of

# The condition that reports invalid rules, as long as the route also has a valid one.
PARTIALLY_INVALID = "PartiallyInvalid"
# The reason of the closed route for an unusable match. It is served only if the rule has a guard.
UNUSABLE_MATCH = "UnusableMatch"

_Filters = dict[str, Filter]  # by field path, in the order in which they run
_Backends = dict[str, RouteBackend]  # by field path
_UNRANKED = Precedence()


def translate_rules(route: HTTPRoute | GRPCRoute, resolver: BackendResolver) -> list[Route]:
    """Problems are recorded in the resolver's diagnostics."""
    rules = [_RuleTranslator(route, index, resolver) for index in range(len(route.spec.rules))]
    age = route.age
    routes = [translated for rule in rules for translated in rule.routes(age)]
    if not all(rule.is_invalid for rule in rules):
        problems = resolver.diagnostics.problems
        for position, problem in enumerate(problems):
            if problem.condition == "Accepted":
                problems[position] = replace(problem, condition=PARTIALLY_INVALID)
    return routes


def _by_field(parent: str, listed: Sequence[Filter]) -> _Filters:
    return {f"{parent}.filters[{number}]": filter for number, filter in enumerate(listed)}


class _RuleTranslator:
    def __init__(self, route: HTTPRoute | GRPCRoute, index: int, resolver: BackendResolver) -> None:
        self._route = route
        self._index = index
        self._rule: RouteRule | GrpcRule = route.spec.rules[index]
        self._field = f"spec.rules[{index}]"
        self._resolver = resolver
        self._namespace = resolver.owner.namespace
        self._protocol = Protocol.HTTP2 if isinstance(route, GRPCRoute) else None
        self._closed_status = 503 if isinstance(route, GRPCRoute) else 500
        self.is_invalid = False

    def routes(self, age: Age) -> Iterator[Route]:
        splits = list(self._splits())
        for number, (match, rank) in enumerate(matches_of(self._rule)):
            precedence = replace(rank, age=age, rule=self._index, match=number)
            if message := match_error(match):
                error = unsupported(message, f"{self._field}.matches[{number}]")
                closed = self._closed(error.problem, UNUSABLE_MATCH)
                yield replace(closed, match=widened(match), precedence=precedence)
                continue
            for variant, (share, route) in enumerate(splits):
                limited = match if share == MILLION else replace(match, share=share)
                ranked = replace(precedence, variant=variant) if variant else precedence
                yield replace(route, match=limited, precedence=ranked)

    def _splits(self) -> Iterator[tuple[int, Route]]:
        """Yields routes, each with the cumulative share of the requests that it matches.

        Envoy can only edit headers per backend. With other backend filters, each needs a route.
        """
        rule_filters = _by_field(self._field, self._rule.filters)
        backends = {
            f"{self._field}.backendRefs[{number}]": backend
            for number, backend in enumerate(self._rule.backend_refs)
        }
        weights = [backend.weight for backend in backends.values()]
        with_filters = [backend for backend in backends.values() if backend.filters]
        if not any(weights) or all(map(filters.only_edits_headers, with_filters)):
            yield MILLION, self._route_to(backends, rule_filters)
            return
        bounds = pairwise(MILLION * upto // sum(weights) for upto in accumulate(weights, initial=0))
        for (field, backend), (start, end) in zip(backends.items(), bounds, strict=True):
            chain = rule_filters | _by_field(field, backend.filters)
            route = self._route_to({field: replace(backend, filters=())}, chain, start)
            if backend.weight:
                yield end, route

    def _new_route(self, action: Action, guards: tuple[Guard, ...]) -> Route:
        """An unnamed rule goes by its index, with a # if another rule has that as its name."""
        index, status = one_copy(str(self._index)), self._closed_status
        name = self._rule.name or (f"#{index}" if index in self._route.sections() else index)
        return Route(
            self._resolver.owner, name, _UNRANKED, EVERYTHING, guards, action, closed_status=status
        )

    def _closed(self, problem: Problem, reason: str | None = None) -> Route:
        """Records the problem, and returns a route that it closes."""
        problem = replace(problem, field=problem.field or self._field)
        self._resolver.diagnostics.problems.append(problem)
        self.is_invalid |= problem.condition == "Accepted"
        reason = reason or problem.reason
        closed = Closed(reason, problem.cause, self._closed_status, (problem.message,))
        chain, namespace = self._rule.all_filters, self._namespace
        guards = filters.broken_guards(self._resolver.world, chain, namespace)
        policies = filters.named_policies(chain, namespace)
        return replace(self._new_route(closed, guards), named_policies=policies)

    def _route_to(self, backends: _Backends, chain: _Filters, share_before: int = 0) -> Route:
        try:
            action = self._action(backends, chain, share_before)
            guards, edits = self._guards_and_edits(chain)
        except ProblemError as error:
            return self._closed(error.problem)
        route = self._new_route(action, guards)
        if not chain:
            return route
        cors = [filters.cors_of(filter.cors) for filter in chain.values() if filter.cors]
        policies = filters.named_policies(chain.values(), self._namespace)
        return replace(route, edits=edits, cors=cors[-1] if cors else None, named_policies=policies)

    def _guards_and_edits(self, chain: _Filters) -> tuple[tuple[Guard, ...], Edits]:
        """Filters run in order, so request header edits before an auth filter become part of it."""
        guards, edits = [], UNEDITED
        for field, filter in chain.items():
            if extension := filter.extension_ref:
                filters.require_policy(self._resolver.world, extension, self._namespace, field)
            edits = edits.then(filters.edits_of(filter))
            if auth := filter.external_auth:
                where = f"{field}.externalAuth.backendRef"
                protocol = Protocol.HTTP2 if auth.protocol == "GRPC" else None
                hop = self._resolver.hop(self._rule.name, auth.backend_ref, where, protocol, "auth")
                server = usable(hop, "auth", where)
                guards.append(external_auth_of(auth, server, edits.request))
                edits = replace(edits, request=NO_EDITS)
        return tuple(guards), edits

    def _action(self, backends: _Backends, chain: _Filters, share_before: int) -> Action:
        rule, resolve = self._rule.name, self._resolver.hop
        path, mirrors, weighted = None, [], []
        for field, filter in chain.items():
            if filter.request_redirect:
                return filters.redirect_of(filter.request_redirect)
            if filter.url_rewrite:
                path = filters.rewrite_of(filter.url_rewrite.path) or path
            if mirror := filter.request_mirror:
                where = f"{field}.requestMirror.backendRef"
                hop = resolve(rule, mirror.backend_ref, where, self._protocol, "mirror")
                if isinstance(hop, Hop):  # a refused mirror is dropped, and the rule still serves
                    mirrors.append(Mirror(hop, filters.share_of(mirror), share_before))
        for field, backend in backends.items():
            hop = resolve(rule, backend, field, self._protocol)
            if backend.weight:
                edits = filters.all_edits_of(backend.filters) if backend.filters else UNEDITED
                weighted.append(Backend(hop, backend.weight, edits))
        forwarding = forwarding_of(
            self._resolver.world, self._route, self._index, tuple(mirrors), self._closed_status
        )
        return one_copy(forward_or_closed(Forward(tuple(weighted), path, forwarding)))


_COMPARE = {
    "Exact": Compare.EXACT,
    "PathPrefix": Compare.PREFIX,
    "RegularExpression": Compare.REGEX,
}


def _pattern(match: PathMatch | HeaderMatch | MetadataMatch | QueryParamMatch) -> Pattern:
    return Pattern(_COMPARE[match.type], match.value)


def _path(match: PathMatch) -> Pattern:
    if match.type == "PathPrefix":
        return Pattern(Compare.PREFIX, match.value.rstrip("/") or "/")
    return _pattern(match)


def _headers(matches: Iterable[HeaderMatch | MetadataMatch]) -> tuple[tuple[str, Pattern], ...]:
    headers: dict[str, Pattern] = {}
    for header in matches:  # if names differ only in case, the first one counts
        headers.setdefault(header.name.lower(), _pattern(header))
    return tuple(headers.items())


@lru_cache(maxsize=256)  # a route asks twice, and many routes have the same matches
def _http_match(spec: RouteMatch) -> tuple[Match, Precedence]:
    query = tuple((param.name, _pattern(param)) for param in spec.query_params)
    match = Match(_path(spec.path), spec.method, _headers(spec.headers), query)
    return EVERYTHING if match == EVERYTHING else match, specificity(match)


def _grpc_match(spec: GrpcMatch) -> tuple[Match, Precedence]:
    headers = _headers(spec.headers)
    if spec.method is None:
        match = Match(EVERYTHING.path, headers=headers)
        return match, specificity(match)
    service, method = spec.method.service or "", spec.method.method or ""
    if spec.method.type == "RegularExpression":
        service_regex, method_regex = (
            f"(?:{regex.removeprefix('^').removesuffix('$') or '[^/]+'})"
            for regex in (service, method)
        )
        path = Pattern(Compare.REGEX, f"/{service_regex}/{method_regex}")
    elif service:
        literal = f"/{service.lstrip('.')}/{method}".rstrip("/")
        path = Pattern(Compare.EXACT if method else Compare.PREFIX, literal)
    else:
        path = Pattern(Compare.REGEX, f"/[^/]+/{method}")
    # These rank as HTTP regexes do, above prefixes. The longer service, then method, wins.
    rank = Precedence(
        path_type=PATH_ORDER.index(Compare.REGEX),
        path_length=-len(service),
        grpc_method_length=-len(method),
        header_count=-len(headers),
    )
    return Match(path, headers=headers), rank


def matches_of(rule: RouteRule | GrpcRule) -> list[tuple[Match, Precedence]]:
    if isinstance(rule, RouteRule):
        return [_http_match(spec) for spec in rule.effective_matches]
    return [_grpc_match(spec) for spec in rule.matches or (GrpcMatch(),)]
