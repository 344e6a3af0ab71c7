"""Finds the policies that apply to a route, and puts their guards on it or closes it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ferrule.core.causes import DISCOVERY_PENDING, Cause
from ferrule.core.ref import Ref
from ferrule.incremental import World, derived
from ferrule.model.actions import Closed, Redirect
from ferrule.model.guards import Guard, Oidc, Purpose, authenticates, choices
from ferrule.model.routes import Route
from ferrule.resources.auth_policy import AuthPolicy
from ferrule.resources.rate_limit_policy import RateLimitPolicy
from ferrule.resources.status import Problem
from ferrule.translate.base.declared_headers import policy_headers
from ferrule.translate.base.gateway_config import restrictions_of
from ferrule.translate.base.inputs import decode_errors
from ferrule.translate.base.merge_rules import Level, PolicyAttachment, adds_to_others
from ferrule.translate.base.placement import ListenerId
from ferrule.translate.base.policy_targets import (
    attachments_by_target,
    bucket_of,
    levels_over,
    listener_levels,
    merged,
    of_kind,
    route_levels,
)
from ferrule.translate.listeners.certificate_policies import (
    NEEDS_TLS,
    NO_PLAINTEXT,
    certificate_refusal,
)
from ferrule.translate.listeners.filters import ListenerFilters, listener_filters
from ferrule.translate.listeners.gateways import find_parent
from ferrule.translate.policies.oidc import login_routes
from ferrule.translate.policies.rate_limits import with_limits
from ferrule.translate.policies.resolved import ResolvedPolicy, resolve_policy
from ferrule.translate.policies.stubs import stubbed_policy


class EffectivePolicies(NamedTuple):
    auth: list[ResolvedPolicy]  # in the order in which they run
    limits: list[ResolvedPolicy]
    # The identity headers of overridden AuthPolicies, which the backend may still trust.
    overridden_headers: tuple[str, ...]
    refusals: list[Problem]  # any of these closes the route

    def is_waived_for(self, gateway: Ref) -> bool:
        """Whether a policy in the Gateway's own namespace disables auth."""
        disabling = (resolved.policy for resolved in self.auth if resolved.disabled)
        return any(policy.namespace == gateway.namespace for policy in disabling)

    def has_auth(self, guards: Iterable[Guard], origin: Ref, gateway: Ref) -> bool:
        """Whether a route with these guards meets `require.auth`.

        A guard that can admit an anonymous client counts only from the Gateway's namespace.
        """

        def counts(guard: Guard) -> bool:
            if (guard.decided_by or origin).namespace == gateway.namespace:
                return guard.purpose in (Purpose.AUTHENTICATION, Purpose.ADDRESS)
            return authenticates(guard) and not (guard.fail_open or guard.except_paths)

        if any(all(map(counts, group)) for group in choices(guards)):
            return True
        checks = [resolved.certificate for resolved in self.auth if resolved.certificate]
        return self.is_waived_for(gateway) or not all(check.optional for check in checks)


def _resolved(world: World, listener: ListenerId, attachment: PolicyAttachment) -> ResolvedPolicy:
    """A policy that covers the whole listener has stubs, so that its edits spare the routes."""
    inherited = (each.policy for level in listener_levels(world, listener) for each in level)
    resolve = stubbed_policy if attachment.policy in inherited else resolve_policy
    return resolve(world, (attachment, listener.gateway_port.gateway))


def effective_policies(
    world: World, listener: ListenerId, levels: Sequence[Level], is_exempt: bool = False
) -> EffectivePolicies:
    """A route that `is_exempt` gets only the AuthPolicies that are mandatory."""

    def resolve(attachments: Iterable[PolicyAttachment]) -> list[ResolvedPolicy]:
        return list(dict.fromkeys(_resolved(world, listener, each) for each in attachments))

    applied = merged(world, AuthPolicy, levels)
    mandatory = [attachment for attachment in applied if adds_to_others(world, attachment)]
    overridable = [
        rivals
        for level in of_kind(AuthPolicy, levels)
        if (rivals := [attachment for attachment in level if attachment not in mandatory])
    ]
    if is_exempt:
        applied = mandatory
    elif overridable:
        # An invalid policy may have been meant to replace the winner, so it closes their target.
        applied += [rival for rival in overridable[0][1:] if decode_errors.get(world, rival.policy)]
    auth, limits = resolve(applied), resolve(merged(world, RateLimitPolicy, levels))
    refusals = [*_broken(auth, Cause.AUTH), *_broken(limits, Cause.OTHER), *_shared_callbacks(auth)]

    # A route's own policy does not allow plaintext on a host that asks for client certificates.
    opts_out = is_exempt or any(resolved.disabled for resolved in auth)
    outer = [] if opts_out else resolve(rivals[0] for rivals in overridable[1:])
    for resolved in (*auth, *outer):
        refusal = resolved.certificate and certificate_refusal(world, (listener, resolved.policy))
        if refusal and (resolved in auth or refusal == NEEDS_TLS):
            refusals.append(refusal)

    overridden = {rival.policy for rivals in overridable for rival in rivals}
    overridden -= {resolved.policy for resolved in auth}
    headers = {name for policy in overridden for name in policy_headers(world, policy)}
    return EffectivePolicies(auth, limits, tuple(sorted(headers)), refusals)


def _broken(policies: Iterable[ResolvedPolicy], cause: Cause) -> Iterator[Problem]:
    for resolved in policies:
        for problem in resolved.problems:
            message = f"{resolved.policy} is broken: {problem.message}"
            is_pending = problem.reason == DISCOVERY_PENDING
            reason = problem.reason if is_pending else f"Invalid{resolved.policy.kind}"
            yield Problem("ResolvedRefs", reason, message, cause=cause)


def _shared_callbacks(policies: Iterable[ResolvedPolicy]) -> Iterator[Problem]:
    """Refuses policies with the same `redirectPath`.

    If two OIDC guards shared a `redirectPath`, the first would reject the second's callback.
    """
    owners: dict[str, Ref] = {}
    for policy, guards, *_ in policies:
        for path in (guard.redirect_path for guard in guards if isinstance(guard, Oidc)):
            if (first := owners.setdefault(path, policy)) != policy:
                message = f"{policy} needs a `redirectPath` of its own: {first} has {path}."
                yield Problem("ResolvedRefs", "InvalidAuthPolicy", message, cause=Cause.AUTH)


class Guarded(NamedTuple):
    routes: Sequence[Route]
    problems: Sequence[Problem] = ()  # for the status of the routes' owner


@derived
def filters_on(world: World, id: ListenerId) -> ListenerFilters:
    if parent := find_parent(world, id.parent):
        for listener in parent.resource.spec.listeners:
            if listener.name == id.name:
                return listener_filters(world, parent, listener)
    return ListenerFilters()


@derived
def _has_no_policy(world: World, key: tuple[ListenerId, int]) -> bool:
    """Whether no policy targets this listener or this hash bucket. It costs a route one read."""
    listener, bucket = key
    return not (
        listener_levels(world, listener)
        or any(filters_on(world, listener))
        or attachments_by_target.has_group(world, bucket)
        or restrictions_of(world, listener.gateway_port.gateway).require.auth
    )


def has_no_policy(world: World, listener: ListenerId, routes: Sequence[Route]) -> bool:
    """If this is true, no policy covers the routes, except any on their backends."""
    owners = {owner for route in routes for owner in (route.origin, *route.within)}
    if any(route.named_policies for route in routes):
        return False
    return all(_has_no_policy(world, (listener, bucket_of(owner))) for owner in owners)


@derived
def _inherited_policies(world: World, key: tuple[ListenerId, bool]) -> EffectivePolicies:
    """The policies of every route on the listener that has none of its own."""
    listener, is_exempt = key
    return effective_policies(world, listener, listener_levels(world, listener), is_exempt)


def _policies_of(
    world: World, listener: ListenerId, route: Route, is_exempt: bool
) -> EffectivePolicies:
    if own := route_levels(world, route):
        levels = own + listener_levels(world, listener)
        return effective_policies(world, listener, levels, is_exempt)
    return _inherited_policies(world, (listener, is_exempt))


def guard_routes(world: World, listener: ListenerId, routes: Sequence[Route]) -> Guarded:
    """The routes of one object on one listener, with the guards that policies put on them.

    The routes for OIDC's callback and logout paths are appended.
    """
    if has_no_policy(world, listener, routes):
        return Guarded(routes)
    gateway = listener.gateway_port.gateway
    requires_auth = restrictions_of(world, gateway).require.auth
    filters = filters_on(world, listener)
    guarded: list[Route] = []
    problems: list[Problem] = []
    for route in routes:
        # An ACME challenge skips auth, since a CA has no credentials, unless auth is required.
        is_exempt = route.is_acme_challenge and not requires_auth
        effective = _policies_of(world, listener, route, is_exempt)
        route = _with_guards(route, effective, filters.guards)
        refusals = [*(replace(found, field="") for found in filters.problems), *effective.refusals]
        if requires_auth and not refusals and not isinstance(route.action, Closed):
            refusals = [*_missing_auth(gateway, route, effective)]
        errors = [refusal for refusal in refusals if refusal != NEEDS_TLS]
        if errors:
            route = route.closed_by(*errors)
        elif refusals and not isinstance(route.action, Redirect):
            route = replace(route, action=NO_PLAINTEXT)
        guarded.append(route)
        problems += errors
    return Guarded([*guarded, *login_routes(guarded)], list(dict.fromkeys(problems)))


def _with_guards(route: Route, effective: EffectivePolicies, first: Sequence[Guard]) -> Route:
    auth = [guard for resolved in effective.auth for guard in resolved.guards]
    limits = [guard for resolved in effective.limits for guard in resolved.guards]
    guards = with_limits([*first, *auth, *route.guards], limits, route.origin)
    if not (guards or effective.overridden_headers):
        return route
    return replace(route, guards=guards, overridden_headers=effective.overridden_headers)


def _missing_auth(gateway: Ref, route: Route, effective: EffectivePolicies) -> Iterator[Problem]:
    if not effective.has_auth(route.guards, route.origin, gateway):
        yield _auth_required(
            f"{gateway} requires auth, and rule {route.rule} has none. Add an AuthPolicy. "
            "`disabled`, `failOpen`, `exceptPaths` and addresses count only in the Gateway's "
            "namespace."
        )


def _auth_required(message: str) -> Problem:
    return Problem("ResolvedRefs", "AuthRequired", message, cause=Cause.AUTH)


def stream_refusal(world: World, listener: ListenerId, route: Ref) -> Problem | None:
    """Why a TCP, TLS or UDP route must be closed: a guard applies to it, but guards need HTTP."""
    if _has_no_policy(world, (listener, bucket_of(route))):
        return None
    gateway = listener.gateway_port.gateway
    levels = levels_over(world, listener, [(route, "")])
    effective = effective_policies(world, listener, levels)
    # A policy on a whole Gateway or ListenerSet covers only its HTTP routes, unless mandatory.
    binding = {
        attachment.policy
        for level in levels
        for attachment in level
        if attachment.section or attachment.target == route or adds_to_others(world, attachment)
    }
    for resolved in (*effective.auth, *effective.limits):
        if resolved.policy in binding and not resolved.disabled:
            return _auth_required(f"{resolved.policy} cannot guard a TCP, TLS or UDP route.")
    if restrictions_of(world, gateway).require.auth and not effective.is_waived_for(gateway):
        message = f"{gateway} requires auth, which TCP, TLS and UDP routes do not support."
        return _auth_required(message)
    return None
