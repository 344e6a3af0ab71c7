"""A RateLimitPolicy's guard."""

from msgspec.structs import replace

from ferrule.causes import Cause
from ferrule.incremental import World, derived
from ferrule.model.guards import (
    Constant,
    Descriptor,
    GlobalRateLimit,
    Limiter,
    LocalLimit,
    LocalRateLimit,
    PerClaim,
    PerClientAddress,
    PerHeader,
    Rate,
    RateLimit,
    Unit,
)
from ferrule.model.hops import Refused
from ferrule.ref import Ref
from ferrule.resources.rate_limit_policy import Limit, Per, RateLimitPolicy
from ferrule.resources.strings import milliseconds
from ferrule.translate.config_hops import config_hop
from ferrule.translate.configs import configs_of
from ferrule.translate.policies.materials import GuardError, claim, settable


@derived
def limiter_of(world: World, gateway: Ref) -> Limiter | Refused:
    """The service that counts a gateway's global limits."""
    stated = configs_of(world, gateway).stating(lambda spec: spec.rate_limit_service)
    if stated is None:
        message = f"A global limit needs a `rateLimitService` in the GatewayConfig of {gateway}."
        return Refused(gateway, "NoRateLimitService", message, Cause.SERVER)
    config, service = stated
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


def _limit(stated: Limit) -> LocalLimit:
    return LocalLimit(
        Rate(stated.requests, Unit[stated.unit.upper()]), tuple(map(_key, stated.per))
    )


def limit_guard(world: World, policy: RateLimitPolicy, gateway: Ref, target: str) -> RateLimit:
    ref, spec = policy.ref, policy.spec
    limits = tuple(dict.fromkeys(map(_limit, spec.limits)))
    if spec.scope == "Local":
        return LocalRateLimit(target, limits)
    limiter = limiter_of(world, gateway)
    if isinstance(limiter, Refused):
        raise GuardError(limiter.reason, limiter.message, "rate limit")
    if spec.fail_open is not None:
        limiter = replace(limiter, fail_open=spec.fail_open)
    named = (Constant("policy", ref.path), Constant("target", target))
    descriptors = (
        Descriptor((*named, Constant("limit", _written(each.rate)), *each.per), each.rate)
        for each in limits
    )
    return GlobalRateLimit(limiter, tuple(descriptors))


def _written(rate: Rate) -> str:
    return f"{rate.requests}/{rate.unit.name.lower()}"
