"""Splits a port's hosts over route tables, so that Envoy rebuilds one small table for a change.

Envoy picks a scope by a hash of the request's host, and `shard_of` computes the same hash. Every
table also holds the wildcard hosts. A shard with no exact host shares the port's wildcard table.
Where the wildcard hosts are large, several shards share a table, so that there are fewer copies.

Envoy's expressions can only match regexes, so each bit of the hash is a parity that a regex can
test: whether an odd number of the characters at even (or odd) positions lie in a fixed set.
"""

import functools
import operator
from collections.abc import Iterable
from typing import NamedTuple

from envoy.config.route.v3.scoped_route_pb2 import ScopedRouteConfiguration

from ferrule.envoy.resource import XdsResource, XdsType, serialise
from ferrule.model.routes import Route
from ferrule.urls.repeated_slashes import route_variants

_BITS = 4
SHARDS = range(1 << 2 * _BITS)
# The scopes of the two tables in `refusing_tables.py`.
AMBIGUOUS, MISDIRECTED = len(SHARDS), len(SHARDS) + 1

_COPIES_ALLOWED = 4096  # copies of wildcard routes on a port: about 16 MiB of Envoy's memory
_BYTES_LIKE_A_ROUTE = 1024  # this much configuration takes about as much memory as a plain route

# A Gray code keeps each bit's set to a few ranges, and so each regex under Envoy's size limit.
_ALPHABET = "-.0123456789abcdefghijklmnopqrstuvwxyz"
_CODES = {char: (i % 16) ^ (i % 16 >> 1) for i, char in enumerate(_ALPHABET)}


def is_exact_name(hostname: str) -> bool:
    return set(hostname) <= _CODES.keys()


def shard_of(hostname: str) -> int:
    even, odd = (
        functools.reduce(operator.xor, map(_CODES.__getitem__, hostname[start::2]), 0)
        for start in (0, 1)
    )
    return even | odd << _BITS


def _one_of(characters: Iterable[str]) -> str:
    """A regex that lists both cases, since (?i) would add Unicode's and make it too large."""
    return "[{}]".format("".join(char + char.upper() * char.isalpha() for char in characters))


def _odd_parity(bit: int, start: int) -> str:
    hit = _one_of(char for char in _ALPHABET if _CODES[char] >> bit & 1)
    miss = _one_of(char for char in _ALPHABET if not _CODES[char] >> bit & 1)
    skip = "[--9a-zA-Z]"
    even_count = f"(?:{miss}{skip}|{hit}{skip}(?:{miss}{skip})*{hit}{skip})*"
    return f"^{skip * start}{even_count}{hit}(?:{skip}{miss})*{skip}?(?::|$)"


# `shard_of` in CEL.
EXPRESSION = "+".join(
    f"(request.host.matches('{_odd_parity(bit, start)}')?{1 << start * _BITS + bit}:0)"
    for start in (0, 1)
    for bit in range(_BITS)
)


class Table(NamedTuple):
    number: int
    out_of: int = len(SHARDS)

    @property
    def shards(self) -> range:
        return SHARDS[self.number :: self.out_of]


def weight(routes: Iterable[Route], encoded_bytes: int) -> int:
    """How many plain routes would take as much of Envoy's memory."""
    variants = sum(len(route_variants(route)) for route in routes)
    return variants + encoded_bytes // _BYTES_LIKE_A_ROUTE


def table_count(wildcard_weight: int, exact_hosts: int) -> int:
    """How many route tables a port gets.

    Each table copies the wildcard hosts. This is the most tables for which those copies are few, or
    in proportion to the exact hosts. It is a power of two, so it seldom changes.
    """
    affordable = max(_COPIES_ALLOWED, exact_hosts) // max(wildcard_weight, 1)
    return min(1 << max(affordable.bit_length() - 1, 0), len(SHARDS))


def table_name(port: int, table: Table | None) -> str:
    """The name includes the number of tables, so that resharding edits no table that is in use."""
    if table is None:
        return f"{port}/wildcards"
    suffix = "" if table.out_of == len(SHARDS) else f"/{table.out_of}"
    return f"{port}/{table.number}{suffix}"


def parse_table_name(name: str) -> tuple[int, Table | None]:
    port, *numbers = name.split("/")
    return int(port), Table(*map(int, numbers)) if numbers[0].isdigit() else None


@functools.lru_cache(maxsize=1024)  # Gateways with the same ports mostly have the same scopes
def _scope(key: str, table: str) -> XdsResource:
    scope = ScopedRouteConfiguration(
        name=key, route_configuration_name=table, key={"fragments": [{"string_key": key}]}
    )
    return XdsResource(XdsType.SCOPE, key, serialise(scope), needs=((XdsType.ROUTES, table),))


def scope(port: int, shard: int, table: str) -> XdsResource:
    return _scope(f"{port}/{shard}", table)


def keepalive_scope(table: str) -> XdsResource:
    """A scope that no request selects. It preloads a table, so a switch to that gives no 404."""
    return _scope(f"keepalive/{table}", table)
