"""Hostname patterns: an exact name, `*.suffix` for any depth under it, or `*` for every host."""

from collections.abc import Mapping
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import TypeVar

ANY_HOST = "*"

T = TypeVar("T")

# Those that /etc/hosts commonly has.
_LOOPBACK_NAMES = {"localhost", "localhost.localdomain", "ip6-localhost", "ip6-loopback"}


def ip_of(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def is_local(host: str) -> bool:
    """Whether the host is localhost, or a loopback, link-local or unspecified address."""
    address = ip_of(host.removesuffix("."))
    if address is None:
        name = host.removesuffix(".")
        return name in _LOOPBACK_NAMES or name.endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_link_local or address.is_unspecified


def is_wildcard(pattern: str) -> bool:
    return pattern.startswith("*")


def covers(wider: str, pattern: str) -> bool:
    return wider == pattern or (is_wildcard(wider) and pattern.endswith(wider[1:]))


def intersection(one: str, other: str) -> str | None:
    if covers(one, other):
        return other
    return one if covers(other, one) else None


@lru_cache(maxsize=16)  # assembling a host asks several times
def covering(pattern: str) -> tuple[str, ...]:
    """Every pattern that covers this one, the most specific first, itself included."""
    if pattern == ANY_HOST:
        return (ANY_HOST,)
    patterns, suffix = [pattern], pattern.removeprefix("*.")
    while suffix := suffix.partition(".")[2]:
        patterns.append(f"*.{suffix}")
    return *patterns, ANY_HOST


def most_specific(by_pattern: Mapping[str, T], name: str) -> T | None:
    return next((by_pattern[key] for key in covering(name) if key in by_pattern), None)
