"""Builds a RateLimitPolicy's guard, and places it among a route's auth guards."""

from collections.abc import Sequence

from msgspec.structs import replace

from ferrule.core.causes import Cause
from ferrule.core.ref import Ref
from ferrule.incremental import World, derived
from ferrule.model.guards import (
    ExternalAuth,
    GlobalRateLimit,
    Guard,
    Jwt,
    LocalRateLimit,
    RateLimit,
    counted_by,
)
from ferrule.model.hops import Refused
from ferrule.model.rate_limits import (
    Constant,
    Descriptor,
    Limiter,
    LocalLimit,
    PerClaim,
    PerClientAddress,
    PerHeader,
    Rate,
    Unit,
)
from ferrule.resources.rate_limit_policy import Limit, Per, RateLimitPolicy
from ferrule.resources.strings import milliseconds
from ferrule.translate.base.diagnostics import ProblemError, hop_problem
from ferrule.translate.base.gateway_config import configs_of, quotas_of
from ferrule.translate.base.guard_validation import claim, settable
from ferrule.translate.upstreams.proxy_options import config_hop


@derived
def limiter_of(world: World, gateway: Ref) -> Limiter | Refused:
    """The service that counts a gateway's global limits."""
    configured = configs_of(world, gateway).configuring(lambda spec: spec.rate_limit_service)
    if configured is None:
        message = f"A global limit needs a `rateLimitService` in the GatewayConfig of {gateway}."
        return Refused(gateway, "NoRateLimitService", message, Cause.SERVER)
    config, service = configured
    hop = config_hop(world, gateway, config, service.backend_ref, "rate limit service")
    if isinstance(hop, Refused):
        return hop
    return Limiter(hop, service.domain, milliseconds(service.timeout), service.fail_open)


def _key(per: Per) -> PerClientAddress | PerHeader | PerClaim:
    if per.header:
        name = "host" if per.header.lower() == "host" else settable(per.header)
        return PerHeader(f"header.{name}", name)
    if per.jwt_claim:
        return PerClaim(f"claim.{per.jwt_claim}", claim(per.jwt_claim))
    return PerClientAddress()


def _limit(limit: Limit) -> LocalLimit:
    return LocalLimit(Rate(limit.requests, Unit[limit.unit.upper()]), tuple(map(_key, limit.per)))


def within_key_quota(
    world: World, gateway: Ref, limits: Sequence[LocalLimit]
) -> tuple[LocalLimit, ...]:
    """Divides `quotas.rateLimitKeys` among the limits that count by a key."""
    keyed = sum(bool(limit.per) for limit in limits)
    share = max(quotas_of(world, gateway).rate_limit_keys // max(keyed, 1), 1)
    return tuple(replace(limit, max_keys=share) for limit in limits)


def limit_guard(world: World, policy: RateLimitPolicy, gateway: Ref, target: str) -> RateLimit:
    ref, spec = policy.ref, policy.spec
    limits = tuple(dict.fromkeys(map(_limit, spec.limits)))
    if spec.scope == "Local":
        return LocalRateLimit(target, within_key_quota(world, gateway, limits))
    limiter = limiter_of(world, gateway)
    if isinstance(limiter, Refused):
        raise ProblemError(hop_problem(limiter, "spec", "rate limit"))
    if spec.fail_open is not None:
        limiter = replace(limiter, fail_open=spec.fail_open)
    prefix = (Constant("policy", ref.path), Constant("target", target))
    descriptors = []
    for limit in limits:
        rate = Constant("limit", f"{limit.rate.requests}/{limit.rate.unit.name.lower()}")
        descriptors.append(Descriptor((*prefix, rate, *limit.per), limit.rate))
    return GlobalRateLimit(limiter, tuple(descriptors))


_CLAIMS = ":claims"  # a pseudo-header that stands for all the claims of a token


def with_limits(auth: Sequence[Guard], limits: Sequence[Guard], origin: Ref) -> tuple[Guard, ...]:
    """The auth guards and the rate limits, in the order in which they run.

    A limit runs after auth, so that it can count by the verified identity. See `_position`.
    """
    places = [(_position(limit, auth, origin), 0, limit) for limit in limits]
    places += [(index, 1, guard) for index, guard in enumerate(auth)]
    return tuple(guard for *_, guard in sorted(places, key=lambda place: place[:2]))


def _position(limit: Guard, auth: Sequence[Guard], origin: Ref) -> int:
    """The index of the guard that a limit runs before.

    A limit runs before a guard of another namespace that could change what it counts by.

    That is a guard that sets the header, or any after the limit's own namespace has verified it.
    """
    entries = counted_by(limit)
    keys = {entry.header for entry in entries if isinstance(entry, PerHeader)}
    keys |= {_CLAIMS for entry in entries if isinstance(entry, PerClaim)}
    is_verified = False
    for index, guard in enumerate(auth):
        if (guard.decided_by or origin).namespace == (limit.decided_by or origin).namespace:
            is_verified |= bool(keys & _verified_by(guard))
        elif is_verified or keys & _written_before(guard):
            return index
    return len(auth)


def _verified_by(guard: Guard) -> set[str]:
    claims = [_CLAIMS] if isinstance(guard, Jwt) else []
    return {*guard.headers.sets, *guard.headers.verifies, *claims}


def _written_before(guard: Guard) -> set[str]:
    if not isinstance(guard, ExternalAuth):
        return set()
    return {name for name, _ in guard.edits_before.set + guard.edits_before.add}
