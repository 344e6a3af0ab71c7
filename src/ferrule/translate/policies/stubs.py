"""Stubs: the guards that routes inherit from a listener's policy, without their settings.

A stub has all that decides how a route is translated, such as its kind, headers, exempt paths and
servers. It lacks what only its own filters need, such as addresses, keys and rates. So an edit of
those leaves every route equal. Whoever needs the settings calls `full_guards`.
"""

from typing import Any, assert_never

from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import World, derived
from ferrule.model import guards as model
from ferrule.model.guards import Credential, Guard, GuardSource, IpFilter, Network, has_stubs
from ferrule.model.rate_limits import Constant, Descriptor, LocalLimit, Rate, Unit
from ferrule.model.routes import Route
from ferrule.translate.base.access import restricts_addresses
from ferrule.translate.base.inputs import find
from ferrule.translate.base.merge_rules import PolicyAttachment
from ferrule.translate.base.policy_targets import attachments_of
from ferrule.translate.policies.resolved import ResolvedPolicy, resolve_policy

_NO_SECRET = Credential("")
_NO_RATE = Rate(0, Unit.SECOND)
_EVERYONE = (Network("0.0.0.0", 0), Network("::", 0))


def _blanks(guard: Guard) -> dict[str, Any]:
    """The fields that a stub lacks, and what it has in their place. It keeps every other field."""
    match guard:
        case IpFilter():
            return {"allow": (), "deny": _EVERYONE if restricts_addresses(guard) else ()}
        case model.BasicAuth():
            return {"users": _NO_SECRET}
        case model.ApiKey():
            return {"keys": ()}
        case model.Jwt():
            return {"providers": tuple(dict.fromkeys(map(_blank_provider, guard.providers)))}
        case model.Oidc():
            texts = ("issuer", "client_id", "authorization_url", "token_url", "end_session_url")
            return dict.fromkeys(texts, "") | {"client_secret": _NO_SECRET, "scopes": ()}
        case model.GrpcAuth():
            return {"context": (), "timeout": 0}
        case model.HttpAuth():
            return {"context": (), "timeout": 0, "path_prefix": ""}
        case model.ForwardAuth():
            return {"context": (), "timeout": 0, "path": "", "sign_in_url": ()}
        case model.Rules():
            return {"access_rules": tuple(map(_blank_rule, guard.access_rules))}
        case model.LocalRateLimit():
            keys = dict.fromkeys(key for limit in guard.limits for key in limit.per)
            return {"limits": (LocalLimit(_NO_RATE, tuple(keys)),)}
        case model.GlobalRateLimit():
            entries = dict.fromkeys(it for it in guard.entries if not isinstance(it, Constant))
            return {"descriptors": (Descriptor(tuple(entries)),)}
        case model.ClientCertificate() | model.BrokenGuard():
            return {}
        case _:
            assert_never(guard)


def _blank_provider(provider: model.JwtProvider) -> model.JwtProvider:
    keys = provider.keys
    blank = model.RemoteKeys(keys.hop, "") if isinstance(keys, model.RemoteKeys) else _NO_SECRET
    return replace(provider, issuer="", audiences=(), keys=blank, required_claims=())


def _blank_rule(rule: model.AccessRule) -> model.AccessRule:
    needs = (
        replace(need, **_blanks(need)) if isinstance(need, IpFilter) else replace(need, values=())
        for need in rule.requirements
    )
    return replace(rule, requirements=tuple(needs))


@derived
def stubbed_policy(world: World, key: tuple[PolicyAttachment, Ref]) -> ResolvedPolicy:
    """Like `resolve_policy`, with stubs.

    They refer to the policy's first target that gives the same guards. So two stubs are equal if
    their guards are, however many listeners and routes the policy targets.
    """
    attachment, gateway = key
    resolved, policy = resolve_policy(world, key), find(world, attachment.policy)
    if resolved.problems or policy is None:
        return resolved
    targets = sorted(attachments_of(policy))
    same = (each for each in targets if resolve_policy(world, (each, gateway)) == resolved)
    if (first := next(same, None)) is None:
        return resolved
    source = GuardSource(first.policy, first.target, first.section, gateway)
    stubs = (
        replace(guard, stub_of=(source, position), **_blanks(guard))
        for position, guard in enumerate(resolved.guards)
    )
    return resolved._replace(guards=tuple(stubs))


def guards_from(world: World, source: GuardSource) -> tuple[Guard, ...]:
    if (policy := find(world, source.policy)) is None:
        return ()
    attachment = PolicyAttachment(policy.age, source.policy, source.target, source.section)
    return resolve_policy(world, (attachment, source.gateway)).guards


def _full_guard(world: World, guard: Guard) -> Guard:
    """Keeps what translation has changed in the stub, such as the headers that it also removes."""
    if guard.stub_of is None:
        return guard
    source, position = guard.stub_of
    for full in guards_from(world, source)[position : position + 1]:
        if type(full) is type(guard):
            settings = {field: getattr(full, field) for field in _blanks(guard)}
            return replace(guard, stub_of=None, **settings)
    return model.BrokenGuard(decided_by=source.policy)  # an edit has just removed this guard


@derived
def _full_guards(world: World, guards: tuple[Guard, ...]) -> tuple[Guard, ...]:
    return tuple(_full_guard(world, guard) for guard in guards)


def full_guards(world: World, guards: tuple[Guard, ...]) -> tuple[Guard, ...]:
    """The guards, with the present settings in each stub."""
    return _full_guards(world, guards) if has_stubs(guards) else guards


def with_full_guards(world: World, route: Route) -> Route:
    guards = full_guards(world, route.guards)
    return route if guards is route.guards else replace(route, guards=guards)
