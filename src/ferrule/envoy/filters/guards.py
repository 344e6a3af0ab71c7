"""The HTTP filters that enforce a route's guards, and the resources that they refer to."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, assert_never

from msgspec.structs import replace

from ferrule.envoy import headers
from ferrule.envoy.filters import (
    any_method,
    credentials,
    external_auth,
    grpc_bodies,
    jwt,
    listener_auth,
    oidc,
    partial_names,
    rate_limits,
    rules,
)
from ferrule.envoy.filters.every_reading import set_apart, with_every_reading
from ferrule.envoy.filters.filter_chain import Filter, named
from ferrule.envoy.filters.parts import Parts, allow_only, edit_request, removals, require_headers
from ferrule.envoy.resource import XdsResource
from ferrule.model import guards as model
from ferrule.model.actions import Closed
from ferrule.model.base import Value
from ferrule.model.guards import (
    ExceptPath,
    ExternalAuth,
    Guard,
    Jwt,
    choices,
    controls_access,
    counted_claims,
    has_stubs,
)
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.routes import Route
from ferrule.urls.ambiguity import MAY_LEAVE_FOLDER
from ferrule.urls.readings import HAS_SEVERAL_READINGS, may_miss_in_a_reading
from ferrule.urls.repeated_slashes import HAS_REPEATED_SLASH

_Tests = tuple[tuple[str, Pattern], ...]

_HAS_SEVERAL_READINGS: _Tests = ((":path", Pattern(Compare.REGEX, HAS_SEVERAL_READINGS)),)


class _Enforcement(NamedTuple):
    filters: list[Filter]
    resources: list[XdsResource]


class Checks(Value, frozen=True):
    """All that decides the filters of a route's guards, for one kind of request."""

    guards: tuple[Guard, ...]
    skipped: tuple[Guard, ...] = ()
    identity_patterns: tuple[Pattern, ...] = ()
    asks_every_reading: bool = False


class Stubs:
    """Looks up what stubs stand for. This class itself is for routes that have none."""

    def enforcing(self, checks: Checks) -> list[Filter]:
        """The filters for guards among which are stubs. Some of the filters may be stubs too."""
        return enforcing(checks)

    def full(self, each: Filter) -> Filter:
        return each


NO_STUBS = Stubs()


def cases(route: Route, stubs: Stubs) -> Iterator[tuple[Route, list[Filter]]]:
    """The route for its exempt paths and then for all others, each with its guards' filters.

    Where an auth server is called, the paths that have several readings come first.
    """
    if isinstance(route.action, Closed):
        yield route, []
        return
    # Behind trusted proxies, Envoy picks the route while X-Forwarded-For still has what the client
    # sent. So that match is repeated once the header holds only the client's real address.
    of_address = [test for test in route.match.headers if test[0] == "x-forwarded-for"]
    first = named("X-Forwarded-For match", require_headers(of_address)) if of_address else []
    if not route.guards:  # most routes, which have only one case
        yield route, first + _unguarded(route.identity_patterns)
        return
    for variant in grpc_bodies.variants(route):
        yield from _cases(variant, first, stubs)


@lru_cache(maxsize=128)
def _unguarded(identity_patterns: tuple[Pattern, ...]) -> list[Filter]:
    return enforcing(Checks((), (), identity_patterns))


def _cases(route: Route, first: list[Filter], stubs: Stubs) -> Iterator[tuple[Route, list[Filter]]]:
    filters_for = stubs.enforcing if has_stubs(route.guards) else enforcing
    for tests, skipped in (*_exemptions(route.guards), ((), ())):
        case = _narrowed(route, tests)
        checks = Checks(route.guards, skipped, route.identity_patterns)
        if any(isinstance(guard, ExternalAuth) and guard not in skipped for guard in route.guards):
            thorough = filters_for(replace(checks, asks_every_reading=True))
            if HAS_REPEATED_SLASH in route.match.headers:  # so it need not test for such paths
                yield case, first + thorough
                continue
            yield _narrowed(case, _HAS_SEVERAL_READINGS), first + thorough
        yield case, first + filters_for(checks)


def _narrowed(route: Route, tests: _Tests) -> Route:
    if not tests:
        return route
    return replace(route, match=replace(route.match, headers=route.match.headers + tests))


def resources(guards: tuple[Guard, ...]) -> list[XdsResource]:
    # These need no resources, and building their filters to learn that would double their cost.
    if all(isinstance(guard, model.GrpcAuth | model.HttpAuth | model.IpFilter) for guard in guards):
        return []
    return _enforce(Checks(guards)).resources


def enforcing(checks: Checks) -> list[Filter]:
    return _enforce(checks).filters


@lru_cache(maxsize=128)  # a Gateway's policy gives all its routes the same guards
def _enforce(checks: Checks) -> _Enforcement:
    guards, skipped = checks.guards, checks.skipped
    if has_stubs(guards):
        raise ValueError("A guard's stub has no settings to enforce.")
    claims = counted_claims(guards)
    running = [_with_claim_headers(guard, claims) for guard in guards if guard not in skipped]
    # Only the last limit sends x-ratelimit-* headers, or a client would get several of each.
    last_limit = next((guard for guard in reversed(running) if not controls_access(guard)), None)
    forged = [name for guard in guards for name in (*guard.headers.sets, *guard.also_removes)]
    first, last = partial_names.around(checks.identity_patterns, guards)
    filters = named("forged headers", edit_request(removals(forged)) + first)
    needed: list[XdsResource] = []
    for methods in choices(running):
        tried, (first_of_last, *_) = any_method.split(methods)
        own_rules = rules.rules_after(first_of_last, running) if tried else None
        before, after = any_method.around_last(methods, own_rules) if tried else ([], [])
        for guard in methods:
            reporting, copies = rules.reporting(guard, running)
            parts = _with_extra_calls(
                guard, _parts(reporting, guard is last_limit), checks.asks_every_reading
            )
            if tried:
                parts = (any_method.as_optional if guard in tried else any_method.as_last)(
                    reporting, parts
                )
            filters += named("any method", before if guard is first_of_last else [])
            filters += _filters_around(guard, parts) + named("identity headers", copies)
            needed += parts.resources
        filters += named("any method", after)
    consumed = [rate_limits.claim_header(claim) for claim in claims]
    consumed += [name for guard in guards for name in guard.headers.consumes]
    consumed += [name for guard in skipped for name in guard.headers.replaces]
    filters += named("consumed headers", edit_request(removals(consumed)) + last)
    return _Enforcement(set_apart(filters) if checks.asks_every_reading else filters, needed)


def _with_extra_calls(guard: Guard, parts: Parts, asks_every_reading: bool) -> Parts:
    if isinstance(guard, model.GrpcAuth):
        parts = listener_auth.without_routing_edits(guard, parts)
    if asks_every_reading and isinstance(guard, ExternalAuth):
        parts = with_every_reading(guard, parts)
    return grpc_bodies.with_exact_body(guard, parts) if isinstance(guard, model.GrpcAuth) else parts


def _filters_around(guard: Guard, parts: Parts) -> list[Filter]:
    """The guard's filters, with those that prepare the request for it and clean up after it."""
    label = f"{guard.kind} of {guard.decided_by or 'the route'}"
    own = named(label, parts.filters, parts.route_config)
    if isinstance(guard, ExternalAuth):
        before, after = external_auth.around(guard)
        after += listener_auth.rerouting(guard)
        edits = edit_request(headers.mutations(guard.edits_before))
        return named("edits", edits + before) + own + named("edits", after)
    return named("token", jwt.finding_token(guard)) + own if isinstance(guard, Jwt) else own


def _parts(guard: Guard, reports_quota: bool) -> Parts:
    match guard:
        case model.IpFilter():
            return credentials.addresses(guard)
        case model.ClientCertificate():
            return Parts([allow_only(rules.ANY_CERTIFICATE)])
        case model.BasicAuth():
            return credentials.basic(guard)
        case model.ApiKey():
            return credentials.api_key(guard)
        case model.Jwt():
            return jwt.parts(guard)
        case model.Oidc():
            return oidc.parts(guard)
        case model.GrpcAuth():
            return external_auth.over_grpc(guard)
        case model.HttpAuth():
            return external_auth.over_http(guard)
        case model.ForwardAuth():
            return external_auth.forward(guard)
        case model.Rules():
            return rules.parts(guard)
        case model.LocalRateLimit():
            return rate_limits.local(guard, reports_quota)
        case model.GlobalRateLimit():
            return rate_limits.remote(guard, reports_quota)
        case model.BrokenGuard():
            return Parts([allow_only({"not_id": {"any": True}})])
        case _:
            assert_never(guard)


def _with_claim_headers(guard: Guard, claims: Sequence[str]) -> Guard:
    """Makes a JWT guard copy the claims that rate limits count by into private headers."""
    if not (claims and isinstance(guard, Jwt)):
        return guard
    more = tuple((claim, rate_limits.claim_header(claim)) for claim in claims)
    providers = (replace(old, claim_headers=old.claim_headers + more) for old in guard.providers)
    return replace(guard, providers=tuple(providers))


_IS_UNAMBIGUOUS: _Tests = (
    (":path", Pattern(Compare.REGEX, "[!-~]*")),
    (":path", Pattern(Compare.REGEX, MAY_LEAVE_FOLDER, negated=True)),
)
_PATHS_IN_A_REGEX = 8  # a path is 1,024 characters at most, and Envoy caps a regex's size


def _skips(path: ExceptPath, guard: Guard) -> bool:
    prefixes = (f"{wider.value.rstrip('/')}/" for wider in guard.except_paths if wider.is_prefix)
    return path in guard.except_paths or f"{path.value}/".startswith(tuple(prefixes))


def _path_regex(path: ExceptPath) -> str:
    """A URL's path holds no backslash, so it cannot end RE2's quoting early."""
    if path.is_prefix:
        return rf"\Q{path.value.rstrip('/')}\E(?:[/?].*)?"
    return rf"\Q{path.value}\E(?:\?.*)?"


def _exemptions(guards: Sequence[Guard]) -> Iterator[tuple[_Tests, tuple[Guard, ...]]]:
    """Header tests, each with the guards that a matching request skips. The first match wins."""
    by_skipped: dict[tuple[Guard, ...], list[ExceptPath]] = defaultdict(list)
    for path in dict.fromkeys(path for guard in guards for path in guard.except_paths):
        skipped = (guard for guard in guards if _skips(path, guard))
        if not may_miss_in_a_reading(Pattern(Compare.EXACT, path.value)):
            by_skipped[tuple(skipped)].append(path)
    # Narrower paths go first: they skip every guard that a wider path skips, and maybe more.
    for group in sorted(by_skipped, key=len, reverse=True):
        paths = by_skipped[group]
        for start in range(0, len(paths), _PATHS_IN_A_REGEX):
            listed = "|".join(map(_path_regex, paths[start : start + _PATHS_IN_A_REGEX]))
            yield ((":path", Pattern(Compare.REGEX, listed)), *_IS_UNAMBIGUOUS), group
