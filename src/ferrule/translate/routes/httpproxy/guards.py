"""The guards that a root HTTPProxy sets for its host, and each route's overrides of them."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from ferrule.core.causes import Cause
from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.model import guards
from ferrule.model.guards import BrokenGuard, Check, ExternalAuth, GrpcAuth, Guard, Jwt
from ferrule.model.hops import Refused
from ferrule.model.rate_limits import (
    Constant,
    Descriptor,
    Entry,
    LocalLimit,
    PerClientAddress,
    PerHeader,
    Rate,
    Unit,
    WhenHeaders,
)
from ferrule.resources.contour.guards import (
    Authorization,
    DescriptorEntry,
    GlobalRateLimit,
    IpFilterPolicy,
    LocalRateLimit,
    SharedPolicies,
)
from ferrule.resources.contour.http_proxy import VirtualHost
from ferrule.resources.contour.routes import ProxyRoute
from ferrule.resources.status import Problem
from ferrule.translate.base import guard_validation
from ferrule.translate.base.contour_settings import contour_settings_of
from ferrule.translate.base.diagnostics import FieldCheck, reported_as
from ferrule.translate.policies.rate_limits import limiter_of
from ferrule.translate.routes.httpproxy.authorization import external_auth, jwt_of, with_context
from ferrule.translate.routes.httpproxy.conditions import header_test
from ferrule.translate.routes.httpproxy.defaults import global_auth
from ferrule.translate.routes.httpproxy.edits import header_values
from ferrule.translate.routes.httpproxy.services import Context

_HOST = "spec.virtualhost"

# A Problem takes the place of a broken guard, and closes the routes that it would have covered.
MaybeGuard = Guard | Problem | None


class HostGuards(NamedTuple):
    filters: dict[str, MaybeGuard]  # the IP filter and rate limits, which a route may replace
    auth: ExternalAuth | Problem | None
    auth_is_opt_in: bool
    providers: dict[str, Jwt | Problem]  # by name; the default provider is also under ""


def _filters(
    context: Context, scope: SharedPolicies, bucket: str, field: str
) -> dict[str, MaybeGuard]:
    local, shared = scope.rate_limit_policy.local, scope.rate_limit_policy.global_
    if not (local or shared or scope.ip_allow_policy or scope.ip_deny_policy):
        return {}
    kind = "VirtualHostError" if field == _HOST else "RouteError"
    check = FieldCheck(kind, "RateLimitPolicyNotValid", f"{field}.rateLimitPolicy")
    configured: dict[str, MaybeGuard] = {}
    if addresses := context.diagnostics.attempt(lambda: addresses_of(scope, field)):
        configured["addresses"] = addresses
    if local:
        configured["local"] = context.diagnostics.attempt(lambda: local_limit(local, bucket, check))
    if shared and (shared.disabled or shared.descriptors):
        limit = partial(global_limit, context.world, context.consumer.gateway, shared, check)
        configured["global"] = context.diagnostics.attempt(limit)
    return configured


def _host_auth(context: Context, own: Authorization | None) -> ExternalAuth | Problem | None:
    """The host's external auth: its own, or else the global one.

    As in Contour, a host that names no server uses the global one, and only its own `authPolicy`
    applies.
    """
    world, consumer, diagnostics = context
    shared, referenced = global_auth(world, consumer.gateway)
    if own and (own.extension_ref.name or not (shared or own.auth_policy.disabled)):
        return diagnostics.attempt(lambda: external_auth(context, own))
    diagnostics.referenced |= referenced
    if isinstance(shared, Problem):
        if not (own and own.auth_policy.disabled):
            diagnostics.problems.append(shared)
    elif shared and own:
        field = f"{_HOST}.authorization.authPolicy"
        bare = replace(shared, context=()) if isinstance(shared, GrpcAuth) else shared
        return diagnostics.attempt(partial(with_context, bare, own.auth_policy, field))
    return shared


@reported_as(cause=Cause.AUTH)
def host_guards(context: Context, host: VirtualHost) -> HostGuards:
    settings = contour_settings_of(context.world, context.consumer.gateway)
    auth = _host_auth(context, host.authorization)
    providers: dict[str, Jwt | Problem] = {}
    for number, provider in enumerate(host.jwt_providers):
        field = f"{_HOST}.jwtProviders[{number}]"
        FieldCheck("JWTVerificationError", "DuplicateProviderName", field).require(
            provider.name not in providers, f"Two providers are named {provider.name}."
        )
        FieldCheck("JWTVerificationError", "MultipleDefaultProvidersSpecified", field).require(
            not (provider.default and "" in providers), "Only one provider can be the default."
        )
        providers[provider.name] = context.diagnostics.attempt(
            partial(jwt_of, context, provider, field)
        )
        if provider.default:
            providers[""] = providers[provider.name]
    own = host.rate_limit_policy.global_
    if settings.default_global_rate_limit_policy and not (
        own and (own.disabled or own.descriptors)
    ):
        limits = replace(host.rate_limit_policy, global_=settings.default_global_rate_limit_policy)
        host = replace(host, rate_limit_policy=limits)
    filters = _filters(context, host, str(context.consumer.owner), _HOST)
    configured = host.authorization or settings.global_ext_auth
    is_opt_in = bool(configured and configured.auth_policy.disabled)
    return HostGuards(filters, auth, is_opt_in, providers)


def _uses_external_auth(host: HostGuards, route: ProxyRoute) -> bool:
    policy = route.auth_policy
    return bool(host.auth) and not (policy.disabled if policy else host.auth_is_opt_in)


def broken_guards(host: HostGuards, route: ProxyRoute) -> tuple[BrokenGuard, ...]:
    """Placeholders for the guards of a closed route, so that it still counts as guarded."""
    token = route.jwt_verification_policy
    has_jwt = token.require or ("" in host.providers and not token.disabled)
    has_filter = "addresses" in host.filters or route.ip_allow_policy or route.ip_deny_policy
    checks = [Check.ADDRESS] if has_filter else []
    checks += [
        Check.CREDENTIALS for is_asked in (has_jwt, _uses_external_auth(host, route)) if is_asked
    ]
    return (BrokenGuard(checks=tuple(checks)),) if checks else ()


@reported_as(cause=Cause.AUTH)
def _jwt(host: HostGuards, route: ProxyRoute, field: str) -> Jwt | Problem | None:
    policy, field = route.jwt_verification_policy, f"{field}.jwtVerificationPolicy"
    FieldCheck("JWTVerificationError", "InvalidJWTVerificationPolicy", field).require(
        not (policy.require and policy.disabled), "Set either `require` or `disabled`."
    )
    FieldCheck("JWTVerificationError", "JWTProviderNotDefined", field).require(
        not policy.require or policy.require in host.providers,
        f"The root HTTPProxy has no JWT provider named {policy.require}.",
    )
    return None if policy.disabled else host.providers.get(policy.require)


def _auth(host: HostGuards, route: ProxyRoute, field: str) -> ExternalAuth | Problem | None:
    if not _uses_external_auth(host, route):
        return None
    if (policy := route.auth_policy) and isinstance(host.auth, ExternalAuth):
        return with_context(host.auth, policy, f"{field}.authPolicy")
    return host.auth


def route_guards(
    context: Context, host: HostGuards, route: ProxyRoute, bucket: str, field: str
) -> Iterator[Guard | Problem]:
    """Cheap guards run first, so that a flood of requests does not reach an extension service."""
    filters = host.filters | _filters(context, route, bucket, field)
    if route.auth_policy and not route.auth_policy.disabled and host.auth is None:
        context.warn_ignored("The root HTTPProxy has no `authorization`.", f"{field}.authPolicy")
    in_order = (
        filters.get("addresses"),
        filters.get("local"),
        _jwt(host, route, field),
        _auth(host, route, field),
        filters.get("global"),
    )
    return filter(None, in_order)


def _networks(policies: tuple[IpFilterPolicy, ...], field: str) -> Iterator[guards.Network]:
    for number, policy in enumerate(policies):
        with FieldCheck("IPFilterError", "InvalidCIDR", f"{field}[{number}]").reporting():
            yield from guard_validation.networks([policy.cidr], of_peer=policy.source == "Peer")


@reported_as(cause=Cause.AUTH)
def addresses_of(scope: SharedPolicies, field: str) -> guards.IpFilter | None:
    allow = tuple(_networks(scope.ip_allow_policy, f"{field}.ipAllowPolicy"))
    deny = tuple(_networks(scope.ip_deny_policy, f"{field}.ipDenyPolicy"))
    FieldCheck("IPFilterError", "IncompatibleIPAddressFilters", f"{field}.ipDenyPolicy").require(
        not (allow and deny), "Set either `ipAllowPolicy` or `ipDenyPolicy`."
    )
    return guards.IpFilter(allow, deny) if allow or deny else None


def local_limit(spec: LocalRateLimit, bucket: str, check: FieldCheck) -> guards.LocalRateLimit:
    check.require(spec.requests + spec.burst < 2**32, "`burst` is too large.")
    headers = header_values(spec.response_headers_to_add, {}, check)
    plain = tuple((name, value) for name, value in headers if isinstance(value, str))
    check.require(plain == headers, "Ferrule refuses variables in `responseHeadersToAdd`.")
    rate = Rate(spec.requests, Unit[spec.unit.upper()])
    limit = LocalLimit(rate, burst=spec.burst)
    return guards.LocalRateLimit(bucket, (limit,), spec.response_status_code, plain)


def _entry(entry: DescriptorEntry, check: FieldCheck) -> Entry:
    def text(value: str) -> str:
        return check.matching("[ -~]+", value, "printable ASCII")

    found: list[Entry] = []
    if constant := entry.generic_key:
        found.append(Constant(text(constant.key or "generic_key"), text(constant.value)))
    if header := entry.request_header:
        name = check.matching(":?[-a-z0-9.]+", header.header_name.lower(), "a usable header name")
        found.append(PerHeader(text(header.descriptor_key), name, shared_when_absent=False))
    if match := entry.request_header_value_match:
        check.require(match.headers, "`requestHeaderValueMatch` needs `headers`.")
        tests = tuple(header_test(header, check) for header in match.headers)
        found.append(WhenHeaders(text(match.value), tests, match.expect_match))
    if entry.remote_address:
        found.append(PerClientAddress())
    check.require(len(found) == 1, "An entry of a descriptor needs exactly one field.")
    return found[0]


def global_limit(
    world: World, gateway: Ref, spec: GlobalRateLimit, check: FieldCheck
) -> guards.GlobalRateLimit | None:
    if spec.disabled:
        return None
    descriptors = tuple(
        Descriptor(tuple(_entry(entry, check) for entry in descriptor.entries))
        for descriptor in spec.descriptors
    )
    limiter = limiter_of(world, gateway)
    if isinstance(limiter, Refused):
        raise check.error(limiter.message)
    return guards.GlobalRateLimit(limiter, descriptors)
