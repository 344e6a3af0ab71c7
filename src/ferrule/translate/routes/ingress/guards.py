"""The guards that ingress-nginx's annotations ask for."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.model.guards import (
    BasicAuth,
    BrokenGuard,
    Check,
    Credential,
    Guard,
    IpFilter,
    LocalRateLimit,
)
from ferrule.model.hostnames import ANY_HOST
from ferrule.model.rate_limits import LocalLimit, PerClientAddress, Rate, Unit
from ferrule.resources.references import SecretRef
from ferrule.resources.status import Problem
from ferrule.translate.base.annotations import nginx
from ferrule.translate.base.annotations.defaults import nginx_settings
from ferrule.translate.base.annotations.parsers import cidrs, uses_host
from ferrule.translate.base.annotations.snippets.addresses import ip_filter, rules_of
from ferrule.translate.base.annotations.snippets.blocks import EMPTY, AddressRule, Block
from ferrule.translate.base.annotations.table import Annotations
from ferrule.translate.base.guard_validation import find_secret, htpasswd, text_in
from ferrule.translate.policies.rate_limits import within_key_quota
from ferrule.translate.routes.ingress.external_auth import external_auth
from ferrule.translate.upstreams.tls.resolver import Consumer

_LIMITED_STATUS = 503
_MAY_USE_HOST = (nginx.AUTH_URL, nginx.AUTH_SIGNIN, nginx.AUTH_SNIPPET, nginx.AUTH_REQUEST_REDIRECT)


def guards_by_host(
    world: World,
    consumer: Consumer,
    annotations: Annotations,
    servers: Mapping[str, Sequence[Block]],
    problems: list[Problem],
) -> dict[str, tuple[Guard, ...]]:
    """Each host's guards, in nginx's order. One that cannot be built adds a closing problem.

    `servers` has each host's `server-snippet`s, whose addresses apply if the Ingress lists none.
    """
    rate_limit = _rate_limit(world, consumer, annotations)
    password = _basic_auth(world, consumer.owner, annotations, problems)
    own_rules = _address_rules(annotations)
    blocked = None
    if own_rules and own_rules == _default_denials(world):
        # In nginx `block-cidrs` is outside the server, so it cannot displace a server's list.
        blocked, own_rules = ip_filter(own_rules), ()
    snippet = annotations.get(nginx.CONFIGURATION_SNIPPET) or EMPTY
    satisfies_any = annotations.get(nginx.SATISFY) == "any" or snippet.satisfies_any
    differs = any(uses_host(annotations.text(row)) for row in _MAY_USE_HOST)
    externals = {
        hostname: external_auth(world, consumer, annotations, hostname, problems)
        for hostname in (servers if differs else [ANY_HOST])
    }

    def guards_on(hostname: str) -> tuple[Guard, ...]:
        methods: list[Guard] = [
            *filter(None, (password, externals[hostname if differs else ANY_HOST]))
        ]
        is_any = satisfies_any and bool(methods)
        lists = [own_rules] if own_rules else inherited_rules(servers[hostname])
        oldest = servers[hostname][0] if servers[hostname] else EMPTY
        may_admit = own_rules or (oldest.addresses and not oldest.only_refuses)
        first, *others = lists if may_admit else [(), *lists]
        methods[:0] = filter(None, [ip_filter(first, is_any)])
        methods = _as_alternatives(methods) if is_any else methods
        return tuple(filter(None, (rate_limit, blocked, *map(ip_filter, others), *methods)))

    return {hostname: guards_on(hostname) for hostname in servers}


def inherited_rules(servers: Sequence[Block]) -> list[tuple[AddressRule, ...]]:
    return list(dict.fromkeys(tuple(block.addresses) for block in servers if block.addresses))


def _as_alternatives(methods: list[Guard]) -> list[Guard]:
    """The guards under `satisfy: any`. A list that only denies addresses still always applies."""
    denials = [guard for guard in methods if isinstance(guard, IpFilter) and not guard.allow]
    others = [guard for guard in methods if guard not in denials]
    return denials + [replace(guard, is_alternative=len(others) > 1) for guard in others]


def _address_rules(annotations: Annotations) -> tuple[AddressRule, ...]:
    allow = annotations.get(nginx.ALLOWLIST_SOURCE_RANGE)
    allow = allow or annotations.get(nginx.WHITELIST_SOURCE_RANGE) or ()
    deny = annotations.get(nginx.DENYLIST_SOURCE_RANGE) or ()
    snippet = annotations.get(nginx.CONFIGURATION_SNIPPET) or EMPTY
    return (*rules_of(allow, deny), *snippet.addresses)


def _default_denials(world: World) -> tuple[AddressRule, ...]:
    settings = nginx_settings(world, None)
    return _denials(settings.defaults.get("denylist-source-range", "")) if settings else ()


@lru_cache(maxsize=1)
def _denials(text: str) -> tuple[AddressRule, ...]:
    try:
        return rules_of((), cidrs(text))
    except ValueError:  # reported on each Ingress that gets it
        return ()


def _rate_limit(
    world: World, consumer: Consumer, annotations: Annotations
) -> LocalRateLimit | None:
    rates = {
        Unit.SECOND: annotations.get(nginx.LIMIT_RPS),
        Unit.MINUTE: annotations.get(nginx.LIMIT_RPM),
    }
    multiplier = annotations.get(nginx.LIMIT_BURST_MULTIPLIER) or 5
    # nginx lets one request through, and then its burst.
    limits = tuple(
        LocalLimit(Rate(rate, unit), (PerClientAddress(),), burst=rate * (multiplier - 1) + 1)
        for unit, rate in rates.items()
        if rate
    )
    if not limits:
        return None
    exempt = annotations.get(nginx.LIMIT_ALLOWLIST) or annotations.get(nginx.LIMIT_WHITELIST)
    limits = within_key_quota(world, consumer.gateway, limits)
    return LocalRateLimit(
        str(consumer.owner), limits, _LIMITED_STATUS, except_networks=exempt or ()
    )


def _basic_auth(
    world: World, owner: Ref, annotations: Annotations, problems: list[Problem]
) -> BasicAuth | BrokenGuard | None:
    def users_in(ref: SecretRef) -> Credential:
        secret = find_secret(world, owner, ref)
        if annotations.get(nginx.AUTH_SECRET_TYPE) != "auth-map":
            return htpasswd(text_in(secret, "auth"))
        names = secret.keys()
        return htpasswd("\n".join(f"{name}:{text_in(secret, name)}" for name in names))

    if not annotations.has(nginx.AUTH_TYPE, nginx.AUTH_SECRET):
        return None
    users = annotations.resolve(nginx.AUTH_SECRET, users_in, problems)
    if not annotations.has(nginx.AUTH_SECRET):
        problems.append(nginx.AUTH_TYPE.problem("needs auth-secret"))
    if not annotations.has(nginx.AUTH_TYPE):
        problems.append(nginx.AUTH_SECRET.problem("needs auth-type"))
    if users is None:
        return BrokenGuard(checks=(Check.CREDENTIALS,))
    return BasicAuth(users, annotations.get(nginx.AUTH_REALM) or "", namespace=owner.namespace)
