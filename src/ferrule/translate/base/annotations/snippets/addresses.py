"""nginx's `allow` and `deny`, of which the first that matches decides, as an address filter."""

from collections.abc import Sequence
from functools import lru_cache
from ipaddress import ip_network
from typing import Any

from ferrule.model.guards import IpFilter, Network
from ferrule.resources.base import require
from ferrule.translate.base.annotations.snippets.blocks import AddressRule
from ferrule.translate.base.guard_validation import networks

EVERY_ADDRESS = networks(("0.0.0.0/0", "::/0"))

_MAX_STEPS = 100_000
_MAX_PIECES = 1024
_DENY_ALL = tuple(AddressRule(False, network) for network in EVERY_ADDRESS)


def rules_of(allow: Sequence[Network], deny: Sequence[Network]) -> tuple[AddressRule, ...]:
    """The rules that ingress-nginx writes for an allowlist and a denylist."""
    rules = [AddressRule(False, network) for network in deny]
    rules += (AddressRule(True, network) for network in allow)
    return (*rules, *(_DENY_ALL if allow else ()))


@lru_cache(maxsize=64)  # every Ingress of a host has the rules of its `server-snippet`
def ip_filter(rules: tuple[AddressRule, ...], is_alternative: bool = False) -> IpFilter | None:
    """The guard for a block's `allow` and `deny` rules, if they refuse anyone.

    With `satisfy: any`, only an address that a rule allows passes without another method.
    """
    if is_alternative and any(rule.allows for rule in rules):
        rules += _DENY_ALL
    ends = (n for n in range(len(rules)) if rules[n : n + len(_DENY_ALL)] == _DENY_ALL)
    end = next(ends, None)
    listed = rules[:end]
    allow = () if end is None else tuple(rule.network for rule in listed if rule.allows)
    if end is not None and not allow:
        return IpFilter(deny=EVERY_ADDRESS)
    deny = _denied(listed)
    return IpFilter(allow, deny) if allow or deny else None


def _denied(rules: Sequence[AddressRule]) -> tuple[Network, ...]:
    """The networks to deny.

    In a filter `deny` wins, so each denied network loses what an earlier rule has allowed.
    """
    last_denial = max((n for n, rule in enumerate(rules) if not rule.allows), default=-1)
    allowed: list[Any] = []
    denied: list[Any] = []
    steps = splits = 0
    for allows, network in rules[: last_denial + 1]:
        parsed = ip_network(str(network))
        if allows:
            allowed.append(parsed)
            continue
        pieces = [parsed]
        for earlier in allowed:
            steps += len(pieces)
            require(steps <= _MAX_STEPS, "its `allow` and `deny` alternate too often")
            pieces = [rest for piece in pieces for rest in _without(piece, earlier)]
        denied += pieces
        splits += max(len(pieces) - 1, 0)
        require(splits <= _MAX_PIECES, "its `allow` and `deny` overlap too often")
    return tuple(Network(str(each.network_address), each.prefixlen) for each in denied)


def _without(whole: Any, part: Any) -> list[Any]:
    if whole.version != part.version or not whole.overlaps(part):
        return [whole]
    return [] if whole.subnet_of(part) else sorted(whole.address_exclude(part))
