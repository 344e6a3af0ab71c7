"""Builds the guards of one policy for one gateway. All routes under the policy share them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import World, derived
from ferrule.model.guards import (
    ApiKey,
    BasicAuth,
    BrokenGuard,
    Check,
    Credential,
    ExceptPath,
    Guard,
    IpFilter,
)
from ferrule.model.hops import Refused
from ferrule.resources import auth_methods
from ferrule.resources.auth_policy import AuthPolicy, AuthPolicySpec
from ferrule.resources.core import Secret
from ferrule.resources.rate_limit_policy import RateLimitPolicy
from ferrule.resources.status import Problem
from ferrule.resources.tls_policies import UrlTls
from ferrule.translate.base import guard_validation
from ferrule.translate.base.declared_headers import policy_headers
from ferrule.translate.base.diagnostics import Diagnostics, ProblemError
from ferrule.translate.base.guard_validation import identity_header
from ferrule.translate.base.inputs import decode_errors, find
from ferrule.translate.base.merge_rules import PolicyAttachment
from ferrule.translate.policies import any_method
from ferrule.translate.policies.methods import external_guard, jwt_guard
from ferrule.translate.policies.oidc import oidc_guards
from ferrule.translate.policies.rate_limits import limit_guard
from ferrule.translate.policies.rules import rules_guard
from ferrule.translate.upstreams.tls.key_pairs import date_problems, find_identity
from ferrule.translate.upstreams.tls.resolver import Consumer
from ferrule.translate.upstreams.tls.trust import verification_of


class ResolvedPolicy(NamedTuple):
    policy: Ref
    guards: tuple[Guard, ...] = ()
    problems: tuple[Problem, ...] = ()  # any of these closes what the policy covers
    disabled: bool = False
    certificate: auth_methods.ClientCertificate | None = None


def consumer_of(attachment: PolicyAttachment, gateway: Ref) -> Consumer:
    """The policy owns its hops, so that the owner of a route under it cannot change their TLS."""
    listener_set = attachment.target if attachment.target.kind == "ListenerSet" else None
    return Consumer(attachment.policy, None, gateway, "auth server", listener_set)


@derived
def _api_keys_in(world: World, ref: Ref) -> tuple[tuple[str, Credential], ...] | Problem:
    """A Secret's keys, cached since many policies may name it. The caller checks the grant."""
    secret = find(world, ref)
    if not isinstance(secret, Secret):
        return ()  # it has just been deleted, and the caller will find that out
    return Diagnostics().attempt(lambda: guard_validation.api_keys(secret))


@derived
def resolve_policy(world: World, key: tuple[PolicyAttachment, Ref]) -> ResolvedPolicy:
    attachment, gateway = key
    ref = attachment.policy
    policy = find(world, ref)
    if decode_error := decode_errors.get(world, ref):
        broken = BrokenGuard(policy_headers(world, ref), decided_by=ref)
        return ResolvedPolicy(ref, (broken,) if ref.kind == "AuthPolicy" else (), (decode_error,))
    if isinstance(policy, AuthPolicy):
        return _resolve_auth(world, consumer_of(attachment, gateway), policy.spec)
    if isinstance(policy, RateLimitPolicy):
        parts = (attachment.target.kind, attachment.target.name, attachment.section)
        try:
            guard = limit_guard(world, policy, gateway, "/".join(filter(None, parts)))
        except ProblemError as error:
            return ResolvedPolicy(ref, problems=(replace(error.problem, field="spec"),))
        return ResolvedPolicy(ref, (replace(guard, decided_by=ref),))
    return ResolvedPolicy(ref)  # it has just been deleted, or its kind has no guards


def _resolve_auth(world: World, consumer: Consumer, spec: AuthPolicySpec) -> ResolvedPolicy:
    ref = consumer.owner
    guards: list[Guard] = []
    diagnostics = Diagnostics()
    builders = dict(_auth_builders(world, consumer, spec))
    if spec.has_alternatives:
        builders = any_method.builders(spec, builders)
    for field, build in builders.items():
        if not isinstance(built := diagnostics.attempt(build, field=field), Problem):
            guards += built
    if problems := diagnostics.problems:
        checks = tuple(
            Check.ADDRESS if problem.field == "spec.addresses" else Check.CREDENTIALS
            for problem in problems
        )
        guards.append(BrokenGuard(policy_headers(world, ref), checks))
    except_paths = tuple(
        ExceptPath(path.value.rstrip("/") or "/", is_prefix=True)
        if path.type == "PathPrefix"
        else ExceptPath(path.value, is_prefix=False)
        for path in spec.except_paths
    )
    owned = tuple(replace(guard, decided_by=ref, except_paths=except_paths) for guard in guards)
    return ResolvedPolicy(ref, owned, tuple(problems), spec.disabled, spec.client_certificate)


def _auth_builders(
    world: World, consumer: Consumer, spec: AuthPolicySpec
) -> Iterator[tuple[str, Callable[[], list[Guard]]]]:
    """Each method's field and builder, in the order in which the guards run.

    The cheapest comes first. The auth server is last, so it sees the headers that the others set.
    """
    if addresses := spec.addresses:
        lists = (addresses.allow, addresses.deny)
        yield "spec.addresses", lambda: [IpFilter(*map(guard_validation.networks, lists))]
    if basic := spec.basic:
        yield "spec.basic", lambda: [_basic_guard(world, consumer.owner, basic)]
    if api_key := spec.api_key:
        yield "spec.apiKey", lambda: [_api_key_guard(world, consumer.owner, api_key)]
    if oidc := spec.oidc:
        has_claim_rules = any(rule.required_claims for rule in spec.access_rules)
        yield "spec.oidc", lambda: [*oidc_guards(world, consumer, oidc, has_claim_rules)]
    if jwt := spec.jwt:
        yield "spec.jwt", lambda: [jwt_guard(world, consumer, jwt)]
    if external := spec.external:
        has_exemptions = bool(spec.except_paths) or spec.has_alternatives
        yield "spec.external", lambda: [external_guard(world, consumer, external, has_exemptions)]
    if spec.access_rules:
        yield "spec.rules", lambda: [rules_guard(spec)]


def _basic_guard(world: World, policy: Ref, basic: auth_methods.Basic) -> BasicAuth:
    text = guard_validation.secret_text(world, policy, basic.secret_ref, ".htpasswd")
    users = guard_validation.htpasswd(text)
    user_header = basic.user_header and identity_header(basic.user_header)
    return BasicAuth(users, policy.name, user_header, policy.namespace)


def _api_key_guard(world: World, policy: Ref, api_key: auth_methods.ApiKey) -> ApiKey:
    secret = guard_validation.find_secret(world, policy, api_key.secret_ref)
    keys = _api_keys_in(world, secret.ref)
    if isinstance(keys, Problem):
        raise ProblemError(keys)
    client_header = api_key.client_header and identity_header(api_key.client_header)
    return ApiKey(keys, guard_validation.arriving(api_key.header), client_header)


def _tls_settings(policy: AuthPolicy) -> Iterator[tuple[str, UrlTls | None]]:
    spec = policy.spec
    if spec.external:
        yield "spec.external.tls", spec.external.tls
    if spec.oidc:
        yield "spec.oidc.tls", spec.oidc.tls
    for index, provider in enumerate(spec.jwt.providers if spec.jwt else ()):
        yield f"spec.jwt.providers[{index}].jwks.tls", provider.jwks.tls


def stale_tls_problems(world: World, policy: AuthPolicy) -> Iterator[Problem]:
    """The policy's TLS problems that close nothing, such as one expired CA among several."""
    namespace = policy.ref.namespace
    for field, tls in _tls_settings(policy):
        if tls and tls.validation:
            usable, stale = verification_of(world, namespace, tls.validation, f"{field}.validation")
            yield from stale if usable else ()
        secret = tls.client_certificate_ref if tls else None
        if secret and not isinstance(
            find_identity(world, policy.ref, secret, for_server=False), Refused
        ):
            where = f"{field}.clientCertificateRef"
            yield from date_problems(world, secret.seen_from(namespace), where, for_server=False)
