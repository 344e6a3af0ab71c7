"""`server-alias`, as more rules: nginx serves all of a host's paths under each of its aliases."""

from collections.abc import Callable, Iterable
from itertools import chain

from msgspec.structs import replace

from ferrule.resources.ingress import Ingress, IngressRule, IngressTls
from ferrule.translate.base.quotas import Quotas, past_matches
from ferrule.translate.listeners.ingress_limits import DroppedHosts, Trimmed, within_host_quota

_MAX_ALIASES = 64  # for each host


def served_aliases(names: Iterable[str]) -> tuple[str, ...]:
    """Those of one host's aliases that fit the limit, in order."""
    return tuple(sorted({*names})[:_MAX_ALIASES])


def _path_count(rule: IngressRule) -> int:
    return len(rule.http.paths) if rule.http else 1


def with_aliases(
    ingress: Ingress, aliases_of: Callable[[str], Iterable[str]], quotas: Quotas
) -> Ingress | Trimmed:
    """Adds a copy of each rule for each alias, unless the copies would be past a quota."""
    spec = ingress.spec
    hosts = dict.fromkeys(rule.host for rule in spec.rules)
    aliases = {host: [name for name in aliases_of(host) if name not in hosts] for host in hosts}
    if not any(aliases.values()):
        return ingress
    paths = sum(_path_count(rule) * (1 + len(aliases[rule.host])) for rule in spec.rules)
    if refusal := past_matches(paths, quotas):
        return Trimmed(ingress, refusal, DroppedHosts.of(chain(*aliases.values())))
    rules = [replace(rule, host=alias) for rule in spec.rules for alias in aliases[rule.host]]
    # An alias has its host's certificate, unless an entry names it.
    named = {name for entry in spec.tls for name in entry.hosts}
    tls = [
        IngressTls(unnamed, entry.secret_name)
        for host in hosts
        if (unnamed := tuple(name for name in aliases[host] if name not in named))
        for entry in spec.tls
        if host in entry.hosts or f"*.{host.partition('.')[2]}" in entry.hosts
    ]
    spec = replace(spec, rules=(*spec.rules, *rules), tls=(*spec.tls, *tls))
    return within_host_quota(replace(ingress, spec=spec), quotas)
